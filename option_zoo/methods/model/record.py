"""The steps that the method has seen, which go into the policy so that it can go on later."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.base.errors import Misfit
from option_zoo.learning.hindsight import check_rewards, infos_of
from option_zoo.rollout.episodes import Episodes, join
from option_zoo.rollout.goals import Goals
from option_zoo.rollout.introspection import AnyEnv
from option_zoo.runtime.spec.skills import SkillModel
from option_zoo.runtime.spec.spaces import Field, ObservationSpec

MOST_STEPS, MOST_VALUES = 100_000, 10_000_000  # The latest are kept.
SUPPOSED, EACH_BATCH = 1500, 500  # Steps with another goal.
NEAREST, FARTHEST = 0.1, 30.0  # In strides, of such a goal.


class Record:
    """Its episodes observe only the `columns` of `fields`. `steps` counts all that it was given.

    It has `goals` for as long as the environment's `compute_reward` explains the rewards.
    """

    def __init__(
        self,
        spec: ObservationSpec,
        fields: dict[str, Field],
        env: AnyEnv | None,
        state: dict[str, Array],
        options: int,
    ) -> None:
        self.columns, self.goals = spec.columns(*fields), None
        self._most = min(MOST_STEPS, MOST_VALUES // len(self.columns))
        self._batches: list[Episodes] = []
        self._supposed: list[Episodes] = []
        if env is not None:
            with suppress(Misfit):
                self.goals = Goals(env, "Hindsight", spec)
        if "model_steps" in state and np.array_equal(state.get("model_columns", ()), self.columns):
            self._batches.append(_unpacked(state["model_steps"], len(self.columns), options))
        self.steps = sum(len(each.rewards) for each in self._batches)

    def add(self, episodes: Episodes, skills: SkillModel, rng: np.random.Generator) -> None:
        self._batches.append(self._narrowed(episodes))
        self.steps += len(episodes.rewards)
        if self.goals is None:
            return
        try:
            check_rewards(self.goals, episodes)
            if sum(map(len, self._supposed)) < SUPPOSED:
                supposed = _with_other_goals(self.goals, episodes, skills.stride, rng)
                self._supposed.append(self._narrowed(supposed))
        except Misfit:
            self.goals, self._supposed = None, []

    def _narrowed(self, episodes: Episodes) -> Episodes:
        return replace(
            episodes,
            observations=episodes.observations[:, self.columns],
            final_observations=episodes.final_observations[:, self.columns],
            actions=np.zeros(len(episodes.rewards)),
            infos=(),
        )

    def episodes(self) -> Episodes:
        while sum(len(each.rewards) for each in self._batches[1:]) >= self._most:
            del self._batches[0]
        return join(self._batches)

    def supposed(self) -> Episodes | None:
        """Single steps, as they would have been with other goals."""
        return join(self._supposed) if self._supposed else None

    def state(self) -> dict[str, Array]:
        if not self._batches:
            return {}
        episodes = self.episodes()
        parts = [episodes.observations, episodes.next_observations, episodes.options]
        parts += episodes.rewards, episodes.last.astype(int) + episodes.terminated
        rows = np.column_stack(parts)[-self._most :]
        return {"model_steps": rows, "model_columns": np.array(self.columns)}


def _unpacked(rows: Array, size: int, options: int) -> Episodes:
    """A row is the values before and after a step, its option, its reward, and 1 if its episode
    was cut there or 2 if it ended.
    """
    sound = rows.ndim == 2 and rows.shape[1] == 2 * size + 3 and rows[-1, -1] in (1, 2)
    if not sound or not np.isin(rows[:, -3], range(options)).all():
        raise OptionZooError(
            "This policy's state is not one that the method 'model' wrote. Start again from the "
            "checkpoint."
        )
    last, count = np.flatnonzero(rows[:, -1]), len(rows)
    return Episodes(
        observations=rows[:, :size],
        actions=np.zeros(count),
        options=rows[:, -3].astype(np.int64),
        decided=np.ones(count, bool),
        rewards=rows[:, -2].astype(float),
        lengths=np.diff(last, prepend=-1),
        final_observations=rows[last, size : 2 * size],
        ended_by_task=rows[last, -1] == 2,
        out_of_budget=np.zeros(len(last), bool),
    )


def _with_other_goals(
    goals: Goals, episodes: Episodes, stride: float, rng: np.random.Generator
) -> Episodes:
    rows = rng.integers(len(episodes.rewards), size=EACH_BATCH)
    before, after = episodes.observations[rows], episodes.next_observations[rows]
    achieved, infos = after[:, goals.achieved], infos_of(episodes)[rows]
    ways = rng.standard_normal(achieved.shape) * (np.arange(achieved.shape[1]) < 2)
    lengths = stride * NEAREST * (FARTHEST / NEAREST) ** rng.random((EACH_BATCH, 1))
    desired = achieved + ways * lengths / np.linalg.norm(ways, axis=1, keepdims=True)
    before[:, goals.desired] = after[:, goals.desired] = desired
    return Episodes(
        observations=before,
        actions=episodes.actions[rows],
        options=episodes.options[rows],
        decided=np.ones(EACH_BATCH, bool),
        rewards=goals.rewards(achieved, desired, infos),
        lengths=np.ones(EACH_BATCH, int),
        final_observations=after,
        ended_by_task=goals.terminated(achieved, desired, infos),
        out_of_budget=np.zeros(EACH_BATCH, bool),
    )
