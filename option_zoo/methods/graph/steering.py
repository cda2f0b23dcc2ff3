"""What each option does, and so which of them best heads for a waypoint."""

import math
from typing import Any

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array
from option_zoo.rollout.goals import HEADING, KEYS
from option_zoo.runtime.bearing import Bearing
from option_zoo.runtime.features import Difference
from option_zoo.runtime.spec.parts import Feature

# The gain in logit for an option that heads one spacing more directly for the waypoint.
SHARPNESS = 10.0
DISTANCES = (0.12, 0.7, 2.5)  # In spacings: all but there, near, and far.


class Effects:
    """Each option's velocity, by regressing the agent's on the options of the last few steps."""

    def __init__(self, options: int, lag: float) -> None:
        self.steps, self._decay, self._gram = 0, lag / (1 + lag), np.eye(options)
        self._moment: Any = 0.0
        self._squares: Any = 1e-30

    def add(self, options: Array, moves: Array) -> None:
        """One episode: its options [T], and how far the agent moved at each step, [T, G]."""
        active = np.eye(len(self._gram))[options]
        recent = scipy.signal.lfilter([1 - self._decay], [1, -self._decay], active, 0)
        self._gram += recent.T @ recent
        self._moment = self._moment + recent.T @ moves
        self._squares = self._squares + np.square(moves).sum(0, dtype=float)
        self.steps += len(options)

    def velocities(self, size: int) -> Array:
        """[K, size], in distance a step."""
        return np.linalg.solve(self._gram, self._moment + np.zeros((len(self._gram), size)))

    def explained(self, size: int) -> float:
        """The share of the squared movement in the first columns that it accounts for."""
        fitted = self.velocities(len(self._squares)) * self._moment
        return float(fitted[:, :size].sum() / self._squares[:size].sum())


class Straight:
    """Each option moves one way in the world. `probes` are the ways in which to explore,
    `turning` the steps that it may take before the agent starts to go a new way, and `longest`
    those after which an explorer must choose again.
    """

    turning, longest = 0.0, math.inf
    feature: Feature = Difference(fields=(KEYS[1], KEYS[0]))

    def __init__(self, velocities: Array, spacing: float) -> None:
        """Walls slow some options more than others, so all but the slow count as equally fast."""
        speeds = np.linalg.norm(velocities, axis=1, keepdims=True)
        self.speed, self.count = float(speeds.max()), len(velocities)
        self.probes = velocities / speeds.clip(0.4 * self.speed + 1e-30)
        self.weights = SHARPNESS / spacing * self.probes.T

    def choose(self, offset: Array, heading: Array) -> int:
        return int(self.probes.dot(offset).argmax())


class Turning:
    """Each option moves and turns in the body's frame. `velocities` are ahead, left and yaw.

    The best one most shortens the time that it would then take to turn and go straight.
    """

    probes = np.array([(math.cos(k * math.pi / 4), math.sin(k * math.pi / 4)) for k in range(8)])

    def __init__(self, velocities: Array, spacing: float) -> None:
        self._moves, self._spins = velocities[:, :2] @ (1, 1j), velocities[:, 2]
        self.speed, self.count = float(abs(self._moves).max()), len(velocities)
        self._spacing, self._spin = spacing, abs(self._spins).max() + 1e-30
        self._while = 0.5 * spacing / (self.speed + 1e-30)  # The steps to look ahead.
        self.turning = min(0.75 * math.pi / self._spin, 10 * self._while)
        self.longest = 0.5 / self._spin  # A sampled option can last for half a turn or more.
        distances = tuple(spacing * each for each in DISTANCES)
        self.feature = Bearing(
            fields=(KEYS[1], KEYS[0], HEADING), directions=24, distances=distances
        )
        gains = self._gains(self.feature.centres())
        self.weights = SHARPNESS * (gains - gains.max(1, keepdims=True)).clip(-2)

    def _time(self, offsets: Array) -> Array:
        """What is left to go, by the best option, after turning until it points nearly there."""
        left = (abs(offsets) - 2 * DISTANCES[0] * self._spacing).clip(0)[..., None]
        angles = abs(np.angle(offsets[..., None] * self._moves.conj()))
        turns = np.linspace(0, 1, 9)[:, None, None, None] * angles
        rest = (angles - turns).clip(max=1.4)
        crabbing = (np.cos(rest) + 2.5 * np.tan(rest) * np.sin(rest) + 0.5 * np.sin(rest)) * left
        times = turns / self._spin + crabbing / (abs(self._moves) + 1e-30)
        return times.min((0, 3))

    def _gains(self, offsets: Array) -> Array:
        """[N, K]: the steps that each option saves, as a share of those that it takes."""
        turned = np.exp(1j * self._spins * self._while)
        after = (offsets[:, None] - self._moves * self._while * np.sqrt(turned)) / turned
        effort = abs(self._moves) / (self.speed + 1e-30) + abs(self._spins) / self._spin
        return (self._time(offsets[:, None]) - self._time(after)) / (
            self._while + 1e-30
        ) - 0.05 * effort

    def choose(self, offset: Array, heading: Array) -> int:
        own = complex(*offset) * facing(heading[None])[0].conjugate()
        near = abs(np.log((own or 1e-30) / self.feature.centres()))
        return int(self.weights[near.argmin()].argmax())


def facing(headings: Array) -> Array:
    """Unit complex numbers, from angles [N, 1] or from cosines and sines [N, 2]."""
    return np.exp(1j * headings[:, 0]) if headings.shape[1] == 1 else headings @ (1, 1j)


def in_body_frame(moves: Array, before: Array, after: Array) -> Array:
    """[T, 3]: ahead, left and the angle turned, given the headings."""
    before, after = facing(before), facing(after)
    own = moves @ (1, 1j) * before.conj()
    return np.column_stack([own.real, own.imag, np.angle(after * before.conj())])
