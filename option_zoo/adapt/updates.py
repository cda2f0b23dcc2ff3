"""Learning from episodes that were collected elsewhere, such as a robot's logs."""

from collections.abc import Mapping
from typing import Any

from option_zoo.adapt.diagnostics import Diagnostics
from option_zoo.adapt.outcomes import finished_among, outcomes_of
from option_zoo.adapt.records import P, next_row, with_weights, withheld
from option_zoo.adapt.support import supported
from option_zoo.base import OptionZooError, warn
from option_zoo.base.process import own_settings
from option_zoo.logs.cutting import Reward
from option_zoo.logs.reading import read_logs
from option_zoo.methods import AnyMethod, start_learner
from option_zoo.methods.contract import Task
from option_zoo.rollout.episodes import Episodes, with_recall
from option_zoo.runtime.hierarchy import Hierarchy


@own_settings()
def update(
    policy: P,
    source: Any,
    method: AnyMethod,
    columns: Mapping[Any, str] | None = None,
    reward: Reward | None = None,
) -> P:
    """One update, which goes only as far as the episodes support."""
    learner = start_learner(method, policy, Task(), 0, lambda sentence: None)
    start = policy.hierarchy
    if isinstance(source, Episodes):
        if columns is not None or reward is not None:
            raise OptionZooError("columns and reward are for logs, not for Episodes.")
        batch, count = _fitted(source, start), len(source)
    else:
        # A break in a log makes two stretches of one episode, so `count` may be the smaller.
        steps, count, known = read_logs(source, policy, learner.traits.on_policy, columns, reward)
        policy = type(policy)(policy.config.replace(logs=known), start)
        if steps is None:
            return policy
        batch = steps
    diagnostics = Diagnostics(start)
    diagnostics.see(batch)
    finished = finished_among(outcomes_of(batch), batch)
    row = next_row(policy, count, len(batch.rewards), 0, finished)
    change = learner.update(policy, batch)
    policy = with_weights(policy, change.applied(start), learner, row)
    last = learner.finish(policy) or change
    new = last.applied(policy.hierarchy)
    warned = diagnostics.report(learner.traits, last.doubt)
    result: Hierarchy | None = new
    if learner.traits.guarded:
        result = None if last.doubt else supported(start, new, batch)
    if result is None and not warned:
        warn(
            "Adapting keeps the starting policy, since these episodes hardly try the options "
            "that a new one would choose. Log more of them, with noise='options'."
        )
    return with_weights(policy, result or withheld(start, new, last.spare), learner)


def _fitted(batch: Episodes, hierarchy: Hierarchy) -> Episodes:
    """As this policy would have seen them."""
    layout = hierarchy.architecture
    size, width = layout.observation.size, batch.observations.shape[1]
    if width not in (size, size + layout.recalled) or batch.options.max() >= layout.count:
        raise OptionZooError(
            f"These episodes are not this policy's, which has {size} observed values and "
            f"{layout.count} options."
        )
    return with_recall(batch, hierarchy) if width == size else batch
