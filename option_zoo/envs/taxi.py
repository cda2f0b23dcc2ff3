"""`option_zoo/Taxi-v0`: the FAMP paper's taxi, which sees neither its passenger nor its goal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from option_zoo.base import Array, OptionZooError, whole_number
from option_zoo.envs.batched import BatchedEnv, tasks_per_env

# Places are (row, column), counted from 0.
WALLS = frozenset({(0, 2), (1, 2), (4, 1), (5, 1), (4, 3), (5, 3)})
STANDS = ((0, 0), (5, 0), (5, 4), (0, 5))
MOVES = ((0, 0), (0, -1), (0, 1), (1, 0), (-1, 0), (0, 0))
PICK_UP_OR_DROP_OFF = 5
_STAND_COLOURS = ((240, 150, 150), (240, 230, 140), (150, 180, 240), (150, 220, 150))
_ONE_HOT = np.eye(72, dtype=np.float32)


def encode(place: tuple[int, int], aboard: bool) -> int:
    return 36 * aboard + 6 * place[1] + place[0]


def decode(state: int) -> tuple[tuple[int, int], bool]:
    return (state % 6, state % 36 // 6), state >= 36


@dataclass(frozen=True)
class Trip:
    """One task: stands by number, and its dynamics as tables over (state, action)."""

    passenger: int | None
    goal: int
    start_state: int
    successor: Array
    delivered: Array


def make_trip(task: int = 0) -> Trip:
    return _trip(whole_number("task", task, 0, 59))


@cache
def _trip(task: int) -> Trip:
    goal = task % 4
    if task < 48:
        start, passenger = task // 12, (goal + task // 4 % 3 + 1) % 4
    else:
        start, passenger = (goal + (task - 48) // 4 + 1) % 4, None
    successor = np.empty((72, 6), np.int64)
    for state in range(72):
        (row, column), aboard = decode(state)
        for action, (down, right) in enumerate(MOVES):
            place = (row + down, column + right)
            free = min(place) >= 0 and max(place) < 6 and place not in WALLS
            successor[state, action] = encode(place, aboard) if free else state
    if passenger is not None:
        stand = STANDS[passenger]
        successor[encode(stand, False), PICK_UP_OR_DROP_OFF] = encode(stand, True)
    delivered = np.zeros((72, 6), bool)
    delivered[encode(STANDS[goal], True), PICK_UP_OR_DROP_OFF] = True
    return Trip(passenger, goal, encode(STANDS[start], passenger is None), successor, delivered)


def _draw(trip: Trip, state: int) -> Array:
    """The grid: a black taxi, a purple passenger, and a black frame around the goal."""
    image = np.full((6, 48, 6, 48, 3), 200, np.uint8)

    def square(place: tuple[int, int], margin: int, colour: Any) -> None:
        image[place[0], margin:-margin, place[1], margin:-margin] = colour

    for row, column in np.ndindex(6, 6):
        square((row, column), 1, 90 if (row, column) in WALLS else 255)
    square(STANDS[trip.goal], 1, 0)
    for stand, colour in zip(STANDS, _STAND_COLOURS, strict=True):
        square(stand, 4, colour)
    taxi, aboard = decode(state)
    square(taxi, 11, 20)
    square(taxi if aboard or trip.passenger is None else STANDS[trip.passenger], 18, (170, 60, 200))
    return image.reshape(288, 288, 3)


def _spaces() -> tuple[gym.spaces.Box, gym.spaces.Discrete[Any]]:
    return gym.spaces.Box(0, 1, (72,)), gym.spaces.Discrete(6)


class TaxiEnv(gym.Env[Array, Any]):
    """Fetch a passenger and deliver them. `task` runs from 0 to 59."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, task: int = 0, render_mode: str | None = None) -> None:
        self.trip = make_trip(task)
        self.observation_space, self.action_space = _spaces()
        self.render_mode = render_mode
        self._state = self.trip.start_state

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self.trip.start_state
        return _ONE_HOT[self._state].copy(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if action not in range(6):
            raise OptionZooError(f"Taxi's actions are 0 to 5, not {action!r}.")
        done = bool(self.trip.delivered[self._state, int(action)])
        self._state = self.trip.successor[self._state, int(action)]
        reward = 2.0 if done else -0.1
        return _ONE_HOT[self._state].copy(), reward, done, False, {"is_success": done}

    def render(self) -> Any:
        return None if self.render_mode is None else _draw(self.trip, self._state)


class TaxiVectorEnv(BatchedEnv):
    """Many taxis as table look-ups. `tasks` gives each its own `task`."""

    metadata = TaxiEnv.metadata
    task_keywords = ("task",)

    def __init__(
        self,
        num_envs: int = 1,
        task: int = 0,
        tasks: Sequence[Mapping[str, Any]] | None = None,
        max_episode_steps: int = 1500,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(num_envs, *_spaces(), max_episode_steps, autoreset_mode, render_mode)
        self._trips = [make_trip(**each) for each in tasks_per_env(num_envs, {"task": task}, tasks)]
        self._successor = np.stack(
            [trip.successor for trip in self._trips], dtype=np.int8, casting="unsafe"
        )
        self._delivered = np.stack([trip.delivered for trip in self._trips])
        self._start = np.array([trip.start_state for trip in self._trips])
        self._state = self._start.copy()
        self._offsets = np.arange(num_envs) * 72

    def _restart(self, envs: Array) -> None:
        self._state[envs] = self._start[envs]

    def _advance(self, actions: Array) -> tuple[Array, Array, dict[str, Any]]:
        if actions.shape != (self.num_envs,) or actions.min() < 0 or actions.max() > 5:
            raise OptionZooError(f"Expected {self.num_envs} actions from 0 to 5, not {actions}.")
        entry = (self._offsets + self._state) * 6 + actions
        done = self._delivered.take(entry)
        self._state = self._successor.take(entry)
        return np.where(done, 2.0, -0.1), done, {"is_success": done.copy()}

    def _observe(self) -> Array:
        return _ONE_HOT.take(self._state, axis=0)

    def render(self) -> Any:
        return None if self.render_mode is None else tuple(map(_draw, self._trips, self._state))
