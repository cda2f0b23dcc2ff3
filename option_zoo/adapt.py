"""The adaptation loop: the one place that steps a user's environment and counts the budget."""

import math
import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from option_zoo.base import OptionZooError, warn, whole_number
from option_zoo.base.progress import progress_bar
from option_zoo.base.seeds import draw_seeds, generator
from option_zoo.base.threads import one_thread
from option_zoo.envs.introspection import AnyEnv
from option_zoo.envs.repeats import counting_repeats
from option_zoo.methods import Method, make_rule
from option_zoo.methods.protocol import Update
from option_zoo.methods.settings import MethodSettings
from option_zoo.model.view import PolicyView
from option_zoo.rollout.collector import Collector
from option_zoo.rollout.diagnostics import Diagnostics
from option_zoo.rollout.episodes import Episodes, with_recall
from option_zoo.rollout.logs import read_logs
from option_zoo.runtime.actor import Actor
from option_zoo.spec.config import HistoryRow
from option_zoo.storage.zoo import Source

P = TypeVar("P", bound=PolicyView)
AnyMethod = str | Method | MethodSettings | None


@dataclass(frozen=True)
class Budget:
    """One of the two is infinite."""

    episodes: float
    steps: float

    @classmethod
    def of(cls, episodes: int | None, steps: int | None, default_episodes: int) -> "Budget":
        if steps is None:
            count = default_episodes if episodes is None else episodes
            return cls(whole_number("episodes", count), math.inf)
        if episodes is not None:
            raise OptionZooError("Give the budget as episodes or as steps, not both.")
        return cls(math.inf, whole_number("steps", steps))


def begin(policy: PolicyView, method: AnyMethod, env: AnyEnv | None, seed: int) -> Method:
    """What is to learn in this call."""
    if method is None or isinstance(method, str):
        method = make_rule(policy.config.adaptation, method)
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


def learn(policy: P, method: Method, batch: Episodes, surplus_steps: int = 0) -> P:
    """One update and its row of history."""
    change = method.update(_copy(policy), batch)
    if isinstance(change, Mapping) and all(isinstance(w, Tensor) for w in change.values()):
        change = Update(change)
    if not isinstance(change, Update):
        raise OptionZooError(
            "The method's update must return tensors by name, like policy.high_level_weights(); "
            f"got {change!r:.60}."
        )
    history, hierarchy = policy.config.history, change.applied(policy.hierarchy)
    before = dict(history[-1]) if history else {}
    finished = batch.returns()[~batch.out_of_budget]
    row = HistoryRow(
        episodes=before.get("episodes", 0) + len(batch),
        steps=before.get("steps", 0) + len(batch.rewards) + surplus_steps,
        surplus_steps=before.get("surplus_steps", 0) + surplus_steps,
        mean_return=float(finished.mean()) if len(finished) else None,
    )
    config = policy.config.replace(architecture=hierarchy.architecture, history=(*history, row))
    return type(policy)(config, hierarchy)


@torch.inference_mode(False)
@torch.enable_grad()
def update(
    policy: P,
    source: Episodes | Source | Sequence[Source],
    method: AnyMethod,
) -> P:
    """One update on episodes that were collected elsewhere."""
    learner, layout = begin(policy, method, None, 0), policy.config.architecture
    check_sampled, size = getattr(learner, "check_sampled", None), layout.observation.size
    paths: Any = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(source, Episodes):
        batch, sizes = source, (size, size + layout.recalled)
        if batch.observations.shape[1] not in sizes or batch.options.max() >= layout.count:
            raise OptionZooError(
                f"These episodes are not this policy's, which has {size} observed values and "
                f"{layout.count} options."
            )
    elif (
        isinstance(paths, Sequence)
        and paths
        and all(isinstance(p, str | os.PathLike) for p in paths)
    ):
        batch = read_logs(paths, policy.config, policy.id if check_sampled else None)
    else:
        raise OptionZooError(f"Expected Episodes or the paths of logs, not {source!r:.60}.")
    batch = with_recall(batch, layout) if batch.observations.shape[1] == size else batch
    diagnostics = Diagnostics(layout)
    with one_thread():
        if check_sampled:
            check_sampled(policy, batch)
        policy = learn(policy, learner, batch)
    diagnostics.see(batch)
    diagnostics.report(getattr(learner, "other_rewards", ()))
    return policy


@torch.inference_mode(False)
@torch.enable_grad()
def adapt(
    policy: P,
    env: AnyEnv,
    budget: Budget,
    seed: int | None,
    method: AnyMethod,
    max_episode_steps: int | None,
    progress: bool,
    callback: Callable[[dict[str, Any]], object] | None,
) -> P:
    """`policy` is already bound to `env`."""
    seed = secrets.randbits(63) if seed is None else whole_number("seed", seed)
    learner = begin(policy, method, env, seed)
    size = getattr(learner, "episodes_per_update", None)
    size = make_rule(policy.config.adaptation).episodes_per_update if size is None else size
    size = whole_number("The method's episodes_per_update", size, 1)
    if callback is not None and not callable(callback):
        raise OptionZooError(f"callback must be a function of one history row, not {callback!r}.")
    collector = Collector(env, max_episode_steps, budget.steps, getattr(learner, "stop", None))
    diagnostics, episodes = (
        Diagnostics(policy.config.architecture, getattr(learner, "uses_rewards", True)),
        0,
    )
    unit = "episode" if math.isinf(budget.steps) else "step"
    total = int(min(budget.episodes, budget.steps))
    try:
        with one_thread(), progress_bar("adapting", total, unit, progress) as bar:
            while episodes < budget.episodes and not collector.exhausted:
                # Keyed by the update's number, so adapting in two calls equals adapting in one.
                rng = generator(seed, len(policy.config.history))
                actor = Actor(policy.hierarchy, rng, steer=getattr(learner, "steer", None))
                agent = learner.wrap_agent(actor, rng) if hasattr(learner, "wrap_agent") else actor
                seeds = draw_seeds(rng, int(min(size, budget.episodes - episodes)))
                steps, surplus = collector.steps, collector.surplus_steps
                with counting_repeats(env) as calls:
                    batch = collector.collect(agent, seeds)
                if not episodes and calls.repeats != policy.config.robot.action_repeats:
                    policy = _with_repeats(policy, calls.repeats)
                episodes += len(batch)
                diagnostics.see(batch)
                policy = learn(policy, learner, batch, collector.surplus_steps - surplus)
                row = policy.config.history[-1].model_dump()
                done = len(batch) if unit == "episode" else collector.steps - steps
                bar.advance(done, row["mean_return"])
                if callback is not None:
                    callback(row)
    except BaseException as error:
        error.policy = policy  # type: ignore[attr-defined]
        raise
    diagnostics.report(getattr(learner, "other_rewards", ()))
    return policy


def _with_repeats(policy: P, repeats: int) -> P:
    before = policy.config.robot
    robot = before.replace(action_repeats=repeats)
    if robot.control_period is not None:
        warn(
            f"Each action lasts {repeats} steps of the environment, so the control period is "
            f"{robot.control_period:g} s, not {before.control_period:g} s."
        )
    return type(policy)(policy.config.replace(robot=robot), policy.hierarchy)
