"""Collecting episodes from an `Env` or a `VectorEnv`. Nothing here learns."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from option_zoo.arrays import Array
from option_zoo.episodes import Episodes, join
from option_zoo.errors import OptionZooError, whole_number
from option_zoo.model.spaces import BoxAction, DiscreteAction, ObservationSpec
from option_zoo.robot import AnyEnv, time_limit

# With no known time limit, a longer episode is taken for one that will never end.
LONGEST_UNLIMITED_EPISODE = 10_000


class Agent(Protocol):
    """What acts in a rollout. `model.actor.Actor` documents the calls."""

    observation: ObservationSpec
    action: BoxAction | DiscreteAction
    option_count: int

    def memory(self, rows: int) -> Array: ...

    def start(self, obs: Array, task: Array, memory: Array) -> Array: ...

    def carry_on(self, obs: Array, task: Array, option: Array, memory: Array) -> Array: ...

    def act(self, obs: Array, option: Array) -> Array: ...

    def for_env(self, actions: Array) -> Array: ...


def check_finite(spec: ObservationSpec, obs: Array, rewards: Any, step: int) -> None:
    """Refuse non-finite observations [N, D] or rewards. `step` counts from 1; 0 is the reset."""
    if not np.isfinite(obs).all():
        row, column = np.argwhere(~np.isfinite(obs))[0]
        what = f"{obs[row, column]} in {spec.describe(column)}"
    elif not np.isfinite(rewards).all():
        what = f"a reward of {np.extract(~np.isfinite(rewards), rewards)[0]}"
    else:
        return
    raise OptionZooError(
        f"The environment returned {what} {f'at step {step}' if step else 'at the reset'} of an "
        "episode. Expected finite values: check it for a simulation that has blown up."
    )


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
        self._width = self.env.num_envs if isinstance(self.env, VectorEnv) else 1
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
            if isinstance(self.env, VectorEnv):
                batches.append(self._run_vector(self.env, actor, seeds[part], tasks[part]))
            else:
                batches.append(self._run_single(self.env, actor, seeds[start], tasks[part]))
        return join(batches)

    def _at_limit(self, time: int) -> bool:
        if self._unlimited and time >= LONGEST_UNLIMITED_EPISODE:
            raise OptionZooError(
                f"An episode has run for {time:,} steps, and the environment has no known time "
                "limit. Pass max_episode_steps= to say how long an episode may be."
            )
        return time == self.max_episode_steps

    def _run_single(self, env: gym.Env[Any, Any], actor: Agent, seed: int, task: Array) -> Episodes:
        """The same episode as `_run_vector` on one row, with a third of the bookkeeping."""
        spec = actor.observation
        as_action = env.action_space.dtype.type if env.action_space.dtype else np.asarray
        obs = spec.flatten(env.reset(seed=seed)[0])[None].copy()
        check_finite(spec, obs, 0.0, 0)
        option = actor.start(obs, task, memory := actor.memory(1))
        decided, rows = True, []
        while True:
            action = actor.act(obs, option)
            raw, reward, terminated, truncated, info = env.step(as_action(actor.for_env(action)[0]))
            self.steps += 1
            rows.append((obs, action, option[0], decided, float(reward), info.copy()))
            obs = spec.flatten(raw)[None].copy()  # An environment may reuse its array.
            if not math.isfinite(obs.sum() + rows[-1][4]):
                check_finite(spec, obs, reward, len(rows))
            done = terminated or truncated or self._at_limit(len(rows))
            done = done or (self.stop is not None and self.stop(obs)[0])
            if done or self.exhausted:
                break
            decided = actor.carry_on(obs, task, option, memory)[0]
        observations, actions, options, decisions, rewards, infos = zip(*rows, strict=True)
        return Episodes(
            observations=np.concatenate(observations),
            actions=np.concatenate(actions),
            options=np.array(options),
            decided=np.array(decisions),
            rewards=np.array(rewards),
            lengths=np.array([len(rows)]),
            final_observations=obs,
            ended_by_task=np.array([terminated], bool),
            out_of_budget=np.array([not done]),
            infos=infos,
        )

    def _run_vector(
        self, env: VectorEnv[Any, Any, Any], actor: Agent, seeds: Sequence[int], task: Array
    ) -> Episodes:
        """Reset every environment, then run one episode in each of the first `len(seeds)`."""
        spec, count = actor.observation, len(seeds)
        mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        every_seed: Any = [*seeds, *range(seeds[-1] + 1, seeds[-1] + 1 + env.num_envs - count)]
        live = np.arange(count)
        obs = spec.flatten(env.reset(seed=every_seed)[0])[live]
        check_finite(spec, obs, 0.0, 0)
        option = actor.start(obs, task, memory := actor.memory(count))
        decided = np.ones(count, bool)
        sent = _idle_actions(env, actor)
        final, (ended_by_task, out_of_budget) = np.empty_like(obs), np.zeros((2, count), bool)
        rows, infos = [], []
        while len(live):
            action = actor.act(obs, option)
            sent[live] = actor.for_env(action)
            raw, rewards, terminated, truncated, info = env.step(sent.copy())
            self.steps += env.num_envs
            self.surplus_steps += env.num_envs - len(live)
            rows.append((live, obs, action, option.copy(), decided, rewards[live]))
            infos.append(info)
            ended = terminated | truncated
            obs, done = spec.flatten(raw).take(live, 0), ended[live]
            if mode is AutoresetMode.SAME_STEP:
                for row in np.flatnonzero(done):
                    obs[row] = spec.flatten(info["final_obs"][live[row]])
            elif mode is AutoresetMode.DISABLED and ended.any():
                env.reset(options={"reset_mask": ended})
            check_finite(spec, obs, rows[-1][-1], len(rows))
            if self.stop is not None:
                done |= self.stop(obs)
            if not done.all() and self._at_limit(len(rows)):
                done[:] = True
            if self.exhausted:
                out_of_budget[live] = ~done
                done[:] = True
            if np.count_nonzero(done):
                final[live[done]], ended_by_task[live[done]] = obs[done], terminated[live[done]]
                live, obs, task, option, memory = (
                    each[~done] for each in (live, obs, task, option, memory)
                )
            decided = actor.carry_on(obs, task, option, memory)
        owner, *columns = map(np.concatenate, zip(*rows, strict=True))
        order = owner.argsort(kind="stable")
        times = np.repeat(np.arange(len(rows)), [len(row[0]) for row in rows])
        observations, actions, options, decisions, rewards = (c.take(order, 0) for c in columns)
        return Episodes(
            observations=observations,
            actions=actions,
            options=options,
            decided=decisions,
            rewards=rewards.astype(np.float64),
            lengths=np.bincount(owner),
            final_observations=final,
            ended_by_task=ended_by_task,
            out_of_budget=out_of_budget,
            infos=_VectorInfos(infos, times[order], owner[order]),
        )


def _idle_actions(env: VectorEnv[Any, Any, Any], actor: Agent) -> Array:
    """Valid actions for environments that have no episode to run."""
    space = actor.action
    if isinstance(space, BoxAction):
        idle = actor.for_env(np.tile(space.neutral(), (env.num_envs, 1)))
    else:
        idle = np.full(env.num_envs, space.first)
    return idle.astype(env.single_action_space.dtype)


class _VectorInfos(Sequence[Mapping[str, Any]]):
    """Each step's own `info`, cut from the vector environment's only when it is asked for."""

    def __init__(self, infos: list[dict[str, Any]], times: Array, envs: Array) -> None:
        self._infos, self._times, self._envs = infos, times, envs

    def __len__(self) -> int:
        return len(self._times)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        info = _unbatch(self._infos[self._times[index]], self._envs[index])
        return info.get("final_info", info)


def _unbatch(infos: Mapping[str, Any], env: int) -> dict[str, Any]:
    return {
        key: _unbatch(value, env) if isinstance(value, dict) else value[env]
        for key, value in infos.items()
        if not key.startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][env])
    }
