"""What a wrapper does to the actions and observations that pass through it."""

import copy
import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.rollout.introspection import spaces_of
from option_zoo.rollout.locating import usable_entries
from option_zoo.rollout.stand_in import Trial, try_wrapper

Place = tuple[str, int]  # A value of an observation: its entry's key, and its index there.

SETTLING_STEPS = 12  # For delays and filters to catch up with a steady signal.
MOST_CHOICES = 16  # Of a discrete space, that are tried.
NOISE = 0.1  # A made-up value that changes by less than this share is still the same quantity.


class Drive(NamedTuple):
    """Action i arrives as `offset[i] + scale[i] ×` itself, in the action `target[i]` within.

    The scale and the offset are NaN where they could not be measured.
    """

    target: Array
    scale: Array
    offset: Array

    @classmethod
    def straight(cls, count: int) -> "Drive":
        return cls(np.arange(count), np.ones(count), np.zeros(count))

    def after(self, outer: "Drive") -> "Drive":
        """Both together, where actions pass `outer` first."""
        target, scale, offset = (each[outer.target] for each in self)
        return Drive(target, scale * outer.scale, offset + scale * outer.offset)


class Passage(NamedTuple):
    """`drive` is None where actions cannot be followed. `distorts` says that it is not all that
    happens to them, as with a delay or noise.

    `sources` has the place within of each value that moves, and None for each that is changed.
    Other values stay where they are, or are the wrapper's own. A wrapper that is `transparent`
    sets a task and nothing else: it may add values, drop entries and choose the goal.
    """

    drive: Drive | None
    distorts: bool
    repeats: int
    sources: Mapping[Place, Place | None]
    transparent: bool


def passage_of(wrapper: Any) -> Passage:
    inner_observations, inner_actions = spaces_of(wrapper.env)
    observations, actions = spaces_of(wrapper)
    first, then = _made_up(inner_observations, 0), _made_up(inner_observations, 1)
    usual = _usual_actions(actions, inner_actions)
    tried = _actions_to_try(usual)
    trials = [try_wrapper(wrapper, first, then, action) for action in tried]
    straight = Drive.straight(tried[0].size)
    untouched = all(_explains(straight, *each) for each in zip(tried, trials, strict=True))
    drive = straight if untouched else _follow(wrapper, then, usual, inner_actions)
    distorts = bool(trials[0].sent) and not (drive and _explains(drive, tried[0], trials[0]))
    if drive and distorts:
        drive = _unmeasured(drive, actions, inner_actions)

    given = _values(inner_observations, then if trials[0].finished else first)
    shown = _values(observations, trials[0].shown)
    goals = _own_goals(wrapper, then, tried[0], given, shown)
    shown = {place: value for place, value in shown.items() if place not in goals}
    common = shown.keys() & given.keys()
    intact = bool(common) and all(shown[place] == given[place] for place in common)
    sources: dict[Place, Place | None] = {}
    if not intact:
        settled = try_wrapper(wrapper, then, then, tried[0], 10 * SETTLING_STEPS)
        sources = _trace(_values(inner_observations, then), _values(observations, settled.shown))
        sources = {place: source for place, source in sources.items() if place not in goals}
    repeats = max(len(trials[0].sent), 1)
    harmless = untouched and intact and repeats == 1 and usual == actions
    transparent = harmless and all(trial.finished for trial in trials)
    return Passage(drive, distorts, repeats, sources, transparent)


def _made_up(space: Any, seed: int) -> Any:
    """An observation whose numbers all differ, and are large enough to show any clipping."""
    rng = np.random.default_rng(seed)

    def draw(part: Any) -> Any:
        if isinstance(part, gym.spaces.Dict):
            return {key: draw(each) for key, each in part.spaces.items()}
        if isinstance(part, gym.spaces.Tuple):
            return tuple(map(draw, part.spaces))
        if not _continuous(part):
            part = copy.deepcopy(part)
            part.seed(int(rng.integers(2**31)))
            with suppress(NotImplementedError):  # A space of the user's own may have no samples.
                return part.sample()
            return None
        wide = rng.uniform(5, 20, part.shape) * rng.choice((-1, 1), part.shape)
        low, high = _ends(part)
        within = low + (high - low) * rng.uniform(0.05, 0.95, part.shape)
        return np.where((part.low < wide) & (wide < part.high), wide, within).astype(part.dtype)

    return draw(space)


def _continuous(space: Any) -> bool:
    return isinstance(space, gym.spaces.Box) and np.issubdtype(space.dtype, np.floating)


def _ends(space: Any) -> tuple[Array, Array]:
    """A Box's limits, with near ones in place of any that are infinite, or as good as infinite."""
    low, high = space.low.astype(float), space.high.astype(float)
    low = np.where(low > -1e30, low, np.minimum(high, 1) - 2)
    return low, np.where(high < 1e30, high, low + 2)


def _usual_actions(space: Any, inner: Any) -> Any:
    """Where a wrapper takes any action, as ClipAction does, those are tried that fit within it."""
    free = _continuous(space) and not (space.bounded_below | space.bounded_above).any()
    return inner if free and _continuous(inner) and inner.shape == space.shape else space


def _actions_to_try(space: Any) -> list[Array]:
    if isinstance(space, gym.spaces.Discrete):
        return list(space.start + np.arange(min(space.n, MOST_CHOICES)))
    if not _continuous(space):
        return [np.asarray(_made_up(space, 0))]
    low, high = _ends(space)
    shares = np.linspace(0.97, 0.04, low.size).reshape(low.shape)
    return [(low + (high - low) * shares).astype(space.dtype)]


def _explains(drive: Drive, action: Array, trial: Trial) -> bool:
    if not trial.sent or any(each.size != action.size for each in trial.sent):
        return False
    expected = drive.offset + drive.scale * np.ravel(action)
    slack = 1e-5 * np.abs(expected).max()
    return np.allclose(np.array(trial.sent)[:, drive.target], expected, 0, slack)


def _follow(wrapper: Any, observation: Any, space: Any, inner: Any) -> Drive | None:
    """Swing one action at a time across its range, and see which one within follows it."""
    if not (_continuous(space) and _continuous(inner)):
        return None
    low, high = (each.ravel() for each in _ends(space))
    count = len(low)
    if count != math.prod(inner.shape):
        return None
    arrived = []
    for row in (low, *np.where(np.eye(count, dtype=bool), high, low)):
        action = row.reshape(space.shape).astype(space.dtype)
        sent = try_wrapper(wrapper, observation, observation, action, SETTLING_STEPS).sent
        if not sent or sent[-1].size != count:
            return None
        arrived.append(sent[-1])
    swings = np.array(arrived[1:]) - arrived[0]
    target = np.abs(swings).argmax(1)
    main = swings[np.arange(count), target]
    alone = np.abs(main) > 0.8 * np.abs(swings).sum(1)
    if not alone.all() or len(set(target)) < count:
        return None
    scale = main / (high - low)
    return Drive(target, scale, arrived[0][target] - scale * low)


def _unmeasured(drive: Drive, space: Any, inner: Any) -> Drive:
    """Noise or a filter spoils the measurement. The units stay if the limits do."""
    ends = np.reshape([inner.low, inner.high], (2, -1))[:, drive.target]
    kept = np.allclose([space.low.ravel(), space.high.ravel()], ends)
    scale = np.full(len(drive.target), 1 if kept else np.nan)
    return Drive(drive.target, scale, 0 * scale)


def _values(space: Any, observation: Any) -> dict[Place, float]:
    """Nothing, for an observation that cannot be read."""
    with suppress(OptionZooError):
        if observation is not None:
            return {
                place_in(entry.key, i): value
                for entry in usable_entries(space, set())[0]
                for i, value in enumerate(entry.flatten(observation).ravel().tolist())
            }
    return {}


def place_in(key: str, index: int) -> Place:
    return key or "observation", index


def _own_goals(
    wrapper: Any, then: Any, action: Array, given: dict[Place, float], shown: dict[Place, float]
) -> set[Place]:
    """The values of goals that it sets itself, whatever the goals within are."""
    places = {x for x in given.keys() & shown.keys() if x[0].startswith("desired_")}
    if not isinstance(then, dict) or all(shown[x] == given[x] for x in places):
        return set()
    other = _made_up(spaces_of(wrapper.env)[0], 2)
    moved = {key: other[key] if key.startswith("desired_") else then[key] for key in then}
    before, after = (
        _values(spaces_of(wrapper)[0], try_wrapper(wrapper, each, each, action).shown)
        for each in (then, moved)
    )
    return {place for place in places if before.get(place, math.nan) == after.get(place)}


def _trace(given: dict[Place, float], shown: dict[Place, float]) -> dict[Place, Place | None]:
    counts = Counter(given.values())
    homes = {value: place for place, value in given.items() if counts[value] == 1}
    rearranged = not shown.keys() & given.keys()
    sources: dict[Place, Place | None] = {}
    for place, value in shown.items():
        if value in homes:
            sources[place] = homes[value]
        elif rearranged or (
            place in given and not math.isclose(value, given[place], rel_tol=NOISE)
        ):
            sources[place] = None
    return {place: source for place, source in sources.items() if source != place}
