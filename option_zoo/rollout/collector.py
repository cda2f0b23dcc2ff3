"""Collecting episodes from an `Env` or a `VectorEnv`. Nothing here learns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from option_zoo.base import Array, OptionZooError, whole_number
from option_zoo.base.seeds import draw_seeds
from option_zoo.rollout.agent import Agent
from option_zoo.rollout.episodes import Episodes, join
from option_zoo.rollout.introspection import AnyEnv, time_limit
from option_zoo.rollout.simulators import Many, One, refuse_non_finite, width_of
from option_zoo.runtime.actor import Actor, as_columns

# With no known time limit, a longer episode is taken for one that will never end.
LONGEST_UNLIMITED_EPISODE = 10_000


class Rollout:
    """Episodes under way, a row for each. `advance` is the one place that steps an environment."""

    def __init__(
        self, env: AnyEnv, agent: Agent, seeds: Sequence[Any], task: Array, options: Any = None
    ) -> None:
        self.simulator: Any = Many(env, agent) if isinstance(env, VectorEnv) else One(env, agent)
        obs = self.simulator.reset(seeds, options)
        refuse_non_finite(agent.observation, obs, 0.0, 0)
        self.seen = np.pad(obs, [(0, 0), (0, agent.recalled)])
        self.live, self.task, self.time = np.arange(len(obs)), task, 0
        self.option, self.memory = np.full(len(obs), -1), agent.memory(len(obs))
        self.rows: list[tuple[Any, ...]] = []
        self._ends: list[tuple[Array, ...]] = []

    def advance(self, agent: Agent, decided: Array) -> Array:
        """Act under `option`, which was `decided` just now or not. Flags the episodes that end."""
        if agent.admit is not None:
            decided = decided | agent.admit(self.seen, self.task, self.option)
        seen, action = self.seen, agent.act(self.seen, self.option)
        sent, self.time = agent.for_env(action), self.time + 1
        obs, self.rewards, self._terminated, ended, info = self.simulator.step(
            sent, self.live, self.time
        )
        self.rows.append((info, self.live, seen, action, self.option.copy(), decided, self.rewards))
        if agent.remember is not None:
            obs = np.hstack([obs, agent.remember(seen, as_columns(action), self.option[:, None])])
        self.seen = obs
        return ended

    def close(self, rows: Array, cut: Array) -> None:
        """End the record of these episodes. Those that are `cut` had not finished."""
        steps = np.full(len(rows), len(self.rows))
        self._ends.append(
            tuple(x[rows] for x in (self.live, steps, self.seen, self._terminated, cut))
        )

    def drop(self, rows: Array) -> None:
        for name in ("live", "seen", "task", "option", "memory"):
            setattr(self, name, getattr(self, name)[~rows])

    def restart(self, rows: Array) -> None:
        obs = self.simulator.restart(rows)[rows]
        self.seen[rows] = np.pad(obs, [(0, 0), (0, self.seen.shape[1] - obs.shape[1])])
        self.option[rows] = -1

    def episodes(self) -> tuple[Episodes, Array]:
        """Hand over the record in the order of the environments, and that of each episode."""
        infos, *columns = zip(*self.rows, strict=True)
        owner, *steps = map(np.concatenate, columns[:-1])
        steps.append(np.fromiter(chain.from_iterable(columns[-1]), np.float64))
        order, times = (
            owner.argsort(kind="stable"),
            np.repeat(range(len(infos)), list(map(len, columns[0]))),
        )
        ends = list(map(np.concatenate, zip(*self._ends, strict=True)))
        env, stop, *endings = (each[ends[0].argsort(kind="stable")] for each in ends)
        *acted, rewards = (each.take(order, 0) for each in steps)
        lengths = np.diff(owner[order].searchsorted(env) + stop, prepend=0)
        self.rows, self._ends = [], []
        infos = self.simulator.infos(infos, times[order], owner[order])
        return Episodes(*acted, rewards, lengths, *endings, infos), env  # type: ignore[call-arg, arg-type]


@dataclass
class Collector:
    """Runs whole episodes in one environment and counts every step that it takes.

    An episode is cut short at `max_episode_steps`, when `stop` says so, or when `steps` reaches
    `budget`. `surplus_steps` are those of vector environments that had no episode to run.
    """

    env: AnyEnv
    max_episode_steps: int | None = None
    budget: float = math.inf
    stop: Callable[[Array], Array] | None = None
    steps: int = 0
    surplus_steps: int = 0

    def __post_init__(self) -> None:
        if self.max_episode_steps is not None:
            self.max_episode_steps = whole_number("max_episode_steps", self.max_episode_steps, 1)
        self._width = width_of(self.env)
        self._unlimited = self.max_episode_steps is None and time_limit(self.env) is None

    @property
    def exhausted(self) -> bool:
        return self.steps + self._width > self.budget

    def collect(self, actor: Agent, seeds: Sequence[int], tasks: Array | None = None) -> Episodes:
        """One episode for each reset seed, in order, until the budget runs out.

        Episode i runs in environment i modulo their number, under high-level policy `tasks[i]`.
        Taking whichever episodes finish first would favour the short ones.
        """
        tasks = np.zeros(len(seeds), np.int64) if tasks is None else tasks
        batches = []
        for start in range(0, len(seeds), self._width):
            if self.exhausted:
                break
            part = slice(start, start + self._width)
            batches.append(self._run(actor, seeds[part], tasks[part]))
        return join(batches)

    def _refuse_endless(self, time: int) -> None:
        if self._unlimited:
            raise OptionZooError(
                f"An episode has run for {time:,} steps, and the environment has no known time "
                "limit. Pass max_episode_steps= to say how long an episode may be."
            )

    def _run(self, agent: Agent, seeds: Sequence[int], task: Array) -> Episodes:
        """Reset every environment, then run one episode in each of the first `len(seeds)`."""
        run, width, stop = Rollout(self.env, agent, seeds, task), self._width, self.stop
        run.option, decided = agent.start(run.seen, task, run.memory), np.ones(len(seeds), bool)
        limit = LONGEST_UNLIMITED_EPISODE if self._unlimited else self.max_episode_steps
        while True:
            done = run.advance(agent, decided)
            self.steps += width
            self.surplus_steps += width - len(done)
            if stop is not None:
                done = done | stop(run.seen)
            if run.time == limit and not done.all():
                self._refuse_endless(run.time)
                done = np.ones_like(done)
            if (spent := self.steps + width > self.budget) or (
                done[0] if width == 1 else done.any()
            ):
                run.close(done | spent, ~done)
                if spent or done.all():
                    return run.episodes()[0]
                run.drop(done)
            decided = agent.carry_on(run.seen, run.task, run.option, run.memory)


class Stream:
    """Keeps episodes running across calls to `take`. `returns` are those of the whole episodes."""

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        actor: Actor,
        task: Array,
        max_episode_steps: int | None,
        rng: np.random.Generator,
    ) -> None:
        self._run = Rollout(env, actor, draw_seeds(rng, env.num_envs), task)
        self._limit = max_episode_steps or time_limit(env) or LONGEST_UNLIMITED_EPISODE
        # First episodes end at random times, or all would be at the same stage in every batch.
        self._cut = rng.integers(1, self._limit + 1, env.num_envs)
        self._time, self._return = np.zeros((2, env.num_envs))
        self.returns: list[float] = []

    def take(self, actor: Actor, steps: int) -> tuple[Episodes, Array, Array]:
        """Pieces of episodes, the task of each, and the option before each step or else −1."""
        run, carried = self._run, self._run.option.copy()
        for step in range(1, steps + 1):
            ended = run.advance(actor, actor.resume(run.seen, run.task, run.option, run.memory))
            self._time += 1
            self._return += run.rewards
            whole = ended | (self._time >= self._limit)
            done = whole | (self._time >= self._cut)
            if done.any() or step == steps:
                run.close(done | (step == steps), ~whole)
            if done.any():
                self.returns += self._return[whole].tolist()
                self._return[done], self._time[done], self._cut[done] = 0, 0, self._limit
                run.restart(done)
        pieces, envs = run.episodes()
        previous = pieces.previous_options
        previous[::steps] = carried
        return pieces, run.task[envs], previous
