"""The adaptation loop: the one place that steps a user's environment and counts the budget."""

import math
import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from option_zoo.determinism import draw_seeds, generator, one_thread
from option_zoo.diagnostics import Watch
from option_zoo.episodes import Episodes
from option_zoo.errors import OptionZooError, warn, whole_number
from option_zoo.logs import read_logs
from option_zoo.methods import Learner, Method, Modeller, make_rule
from option_zoo.methods.graph import Mapper
from option_zoo.methods.likelihood import Batch
from option_zoo.methods.on_policy import check_sampled
from option_zoo.methods.rule import Rule
from option_zoo.methods.settings import Settings
from option_zoo.model.actor import Actor
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.policy import Policy
from option_zoo.progress import progress_bar
from option_zoo.robot import AnyEnv, counting_repeats
from option_zoo.rollout import Collector
from option_zoo.storage.config import HistoryRow
from option_zoo.storage.zoo import Source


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


def begin(
    policy: Policy, method: str | Method | Settings | None, env: AnyEnv | None, seed: int
) -> Learner:
    if method is None or isinstance(method, str):
        method = make_rule(policy.config.adaptation, method)
    if isinstance(method, Settings):
        method.check(policy.model)
        return method.begin(policy, env, seed)
    if isinstance(method, type) or not isinstance(method, Method):
        raise OptionZooError(
            f"method must be a name or an object with update(policy, episodes), not {method!r}."
        )
    return method


def learn(policy: Policy, method: Learner, batch: Episodes, surplus_steps: int = 0) -> Policy:
    """One update and its row of history. A method gets a copy, so it cannot touch the options."""
    weights = method.update(Policy(policy.config, policy.model), batch)
    tensors = isinstance(weights, Mapping) and all(isinstance(w, Tensor) for w in weights.values())
    if not tensors and not (isinstance(method, Modeller) and isinstance(weights, OptionsModel)):
        raise OptionZooError(
            "The method's update must return tensors by name, like policy.high_level_weights(); "
            f"got {weights!r:.60}."
        )
    before = policy.history[-1] if policy.config.history else {}
    finished = batch.returns()[~batch.out_of_budget]
    row = HistoryRow(
        episodes=before.get("episodes", 0) + len(batch),
        steps=before.get("steps", 0) + len(batch.rewards) + surplus_steps,
        surplus_steps=before.get("surplus_steps", 0) + surplus_steps,
        mean_return=float(finished.mean()) if len(finished) else None,
    )
    return policy._after_update(weights, row)


def update(
    policy: Policy,
    source: Episodes | Source | Sequence[Source],
    method: str | Method | Settings | None,
) -> Policy:
    """One update on episodes that were collected elsewhere."""
    learner = begin(policy, method, None, 0)
    paths: Any = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(source, Episodes):
        batch, size = source, policy.config.architecture.observation.size
        if batch.observations.shape[1] != size or batch.options.max() >= policy.model.count:
            raise OptionZooError(
                f"These episodes are not this policy's, which has {size} observed values and "
                f"{policy.model.count} options."
            )
    elif (
        isinstance(paths, Sequence)
        and paths
        and all(isinstance(p, str | os.PathLike) for p in paths)
    ):
        batch = read_logs(paths, policy.config, policy.id if isinstance(learner, Rule) else None)
    else:
        raise OptionZooError(f"Expected Episodes or the paths of logs, not {source!r:.60}.")
    watch = Watch(policy.config.architecture)
    with one_thread():
        if isinstance(learner, Rule):
            check_sampled(policy.model, Batch.of(batch), learner.needs_sampled_actions)
        policy = learn(policy, learner, batch)
    watch.see(batch)
    watch.report(getattr(learner, "other_rewards", ()))
    return policy


def adapt(
    policy: Policy,
    env: AnyEnv,
    budget: Budget,
    seed: int | None,
    method: str | Method | Settings | None,
    max_episode_steps: int | None,
    progress: bool,
    callback: Callable[[dict[str, Any]], object] | None,
) -> Policy:
    """`policy` is already bound to `env`."""
    seed = secrets.randbits(63) if seed is None else whole_number("seed", seed)
    learner = begin(policy, method, env, seed)
    size = getattr(learner, "episodes_per_update", None)
    size = make_rule(policy.config.adaptation).episodes_per_update if size is None else size
    size = whole_number("The method's episodes_per_update", size, 1)
    if callback is not None and not callable(callback):
        raise OptionZooError(f"callback must be a function of one history row, not {callback!r}.")
    collector = Collector(env, max_episode_steps, budget.steps, getattr(learner, "stop", None))
    watch, episodes = Watch(policy.config.architecture, maps=isinstance(learner, Mapper)), 0
    unit = "episode" if math.isinf(budget.steps) else "step"
    total = int(min(budget.episodes, budget.steps))
    try:
        with one_thread(), progress_bar("adapting", total, unit, progress) as bar:
            while episodes < budget.episodes and not collector.exhausted:
                # Keyed by the update's number, so adapting in two calls equals adapting in one.
                rng = generator(seed, len(policy.config.history))
                actor = Actor(policy.model, rng, steer=getattr(learner, "steer", None))
                agent = learner.explorer(actor, rng) if isinstance(learner, Mapper) else actor
                seeds = draw_seeds(rng, int(min(size, budget.episodes - episodes)))
                steps, surplus = collector.steps, collector.surplus_steps
                with counting_repeats(env) as calls:
                    batch = collector.collect(agent, seeds)
                if not episodes and calls.repeats != policy.config.robot.action_repeats:
                    policy = _with_repeats(policy, calls.repeats)
                episodes += len(batch)
                watch.see(batch)
                policy = learn(policy, learner, batch, collector.surplus_steps - surplus)
                row = policy.history[-1]
                done = len(batch) if unit == "episode" else collector.steps - steps
                bar.advance(done, row["mean_return"])
                if callback is not None:
                    callback(row)
    except BaseException as error:
        error.policy = policy  # type: ignore[attr-defined]
        raise
    watch.report(getattr(learner, "other_rewards", ()))
    return policy


def _with_repeats(policy: Policy, repeats: int) -> Policy:
    before = policy.config.robot
    robot = before.replace(action_repeats=repeats)
    if robot.control_period is not None:
        warn(
            f"Each action lasts {repeats} steps of the environment, so the control period is "
            f"{robot.control_period:g} s, not {before.control_period:g} s."
        )
    return Policy(policy.config.replace(robot=robot), policy.model)
