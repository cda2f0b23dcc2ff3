"""One update of a policy by a method, and learning from episodes that were collected elsewhere."""

from collections.abc import Mapping
from typing import Any, TypeVar

from torch import Tensor

from option_zoo.base import OptionZooError
from option_zoo.base.process import own_settings
from option_zoo.learning.view import PolicyView
from option_zoo.logs.cutting import Reward
from option_zoo.logs.reading import read_logs
from option_zoo.methods import Method, make_rule
from option_zoo.methods.choice import GENERAL, name_of
from option_zoo.methods.protocol import Update
from option_zoo.methods.settings import MethodSettings
from option_zoo.rollout.diagnostics import Diagnostics
from option_zoo.rollout.episodes import Episodes, with_recall
from option_zoo.rollout.introspection import AnyEnv
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.spec.config import HistoryRow

P = TypeVar("P", bound=PolicyView)
AnyMethod = str | Method | MethodSettings | None


def resolve(policy: PolicyView, method: AnyMethod) -> Any:
    """With no method named, a policy that 'general' made stays with it."""
    if method is None and policy.config.method == GENERAL:
        method = GENERAL
    named = method is None or isinstance(method, str)
    return make_rule(policy.config.adaptation, method) if named else method  # type: ignore[arg-type]


def begin(policy: PolicyView, method: Any, env: AnyEnv | None, seed: int) -> Method:
    """What is to learn in this call."""
    if hasattr(method, "for_task") and not isinstance(method, type):
        method = method.for_task(_copy(policy), env, seed)
    if isinstance(method, type) or not isinstance(method, Method):
        raise OptionZooError(
            f"method must be a name or an object with update(policy, episodes), not {method!r}."
        )
    return method


def _copy(policy: P) -> P:
    """For a method, which then cannot touch the options."""
    return type(policy)(policy.config, policy.hierarchy)


def named(policy: P, method: Any) -> P:
    """With a record of the method."""
    other = None if (name := name_of(method)) == policy.config.adaptation.method else name
    return type(policy)(policy.config.replace(method=other), policy.hierarchy)


def ask(policy: PolicyView, learner: Method, batch: Episodes) -> Update:
    change = learner.update(_copy(policy), batch)
    if isinstance(change, Mapping) and all(isinstance(w, Tensor) for w in change.values()):
        change = Update(change)
    if not isinstance(change, Update):
        raise OptionZooError(
            "The method's update must return tensors by name, like policy.high_level_weights(); "
            f"got {change!r:.60}."
        )
    return change


def with_weights(policy: P, hierarchy: Hierarchy, *rows: HistoryRow) -> P:
    history = (*policy.config.history, *rows)
    config = policy.config.replace(architecture=hierarchy.architecture, history=history)
    return type(policy)(config, hierarchy)


def finished(policy: P, learner: Any) -> P:
    if not hasattr(learner, "finish"):
        return policy
    return with_weights(policy, learner.finish(_copy(policy)).applied(policy.hierarchy))


def row_for(
    policy: PolicyView, batch: Episodes, surplus_steps: int = 0, policy_return: float | None = None
) -> HistoryRow:
    before = dict(policy.config.history[-1]) if policy.config.history else {}
    returns = batch.returns()[~batch.out_of_budget]
    return HistoryRow(
        episodes=before.get("episodes", 0) + len(batch),
        steps=before.get("steps", 0) + len(batch.rewards) + surplus_steps,
        surplus_steps=before.get("surplus_steps", 0) + surplus_steps,
        mean_return=float(returns.mean()) if len(returns) else None,
        policy_return=policy_return,
    )


@own_settings()
def update(
    policy: P,
    source: Any,
    method: AnyMethod,
    columns: Mapping[Any, str] | None = None,
    reward: Reward | None = None,
) -> P:
    """One update on episodes that were collected elsewhere."""
    method = resolve(policy, method)
    learner, layout = begin(policy, method, None, 0), policy.config.architecture
    check_sampled, size = getattr(learner, "check_sampled", None), layout.observation.size
    if isinstance(source, Episodes):
        batch, count = source, len(source)
        if columns is not None or reward is not None:
            raise OptionZooError("columns and reward are for logs, not for Episodes.")
        width = batch.observations.shape[1]
        if width not in (size, size + layout.recalled) or batch.options.max() >= layout.count:
            raise OptionZooError(
                f"These episodes are not this policy's, which has {size} observed values and "
                f"{layout.count} options."
            )
        batch = with_recall(batch, policy.hierarchy) if width == size else batch
    else:
        steps, count, known = read_logs(source, policy, bool(check_sampled), columns, reward)
        policy = type(policy)(policy.config.replace(logs=known), policy.hierarchy)
        if steps is None:
            return policy
        batch = steps
    diagnostics = Diagnostics(policy.hierarchy, learner)
    if check_sampled:
        check_sampled(policy, batch)
    diagnostics.see(batch)
    change = ask(policy, learner, batch)
    row = row_for(policy, batch)
    row = row.replace(episodes=row.episodes - len(batch) + count)  # A break makes two of one.
    policy = with_weights(policy, change.applied(policy.hierarchy), row)
    policy = finished(named(policy, method), learner)
    diagnostics.report(change.doubt)
    return policy
