"""Learning how a moving thing answers the robot, and how it gets in the robot's way."""

import numpy as np
import scipy  # It loads each of its parts at their first use.

from option_zoo.base import Array
from option_zoo.methods.model.networks import Network, held_out
from option_zoo.methods.model.scenes import Scenes, unit
from option_zoo.runtime.spec.skills import SkillModel

LASSO = 0.05
MOST_ERRATIC = 0.5  # The share of a thing's squared moves that may be left unexplained.
NEAR = 3.0  # Strides.
SOLID = 0.98  # A thing is in the way if it leaves less than this share of the robot's errors.


class _Encounter:
    """The robot and a thing, turned and mirrored so that all encounters look alike.

    Options that act in the world's frame are alike only after quarter turns.
    """

    def __init__(self, skills: SkillModel, scenes: Scenes, point: int, move: Array) -> None:
        apart = (scenes.points[:, point] - scenes.position) / (NEAR * skills.stride)
        bearing = np.angle(apart)
        if skills.frame == "world":
            bearing = np.round(bearing / (np.pi / 2)) * np.float32(np.pi / 2)
        self._turn = unit(-bearing)
        self._side = np.where((apart * self._turn).imag < -1e-4, np.float32(-1), np.float32(1))
        distance, velocity = abs(apart), scenes.velocities[:, point] * skills.hold
        close = np.exp(-distance * distance)
        vectors = [apart / (distance + 0.1), apart * close, move, velocity]
        self.inputs = np.vstack([*map(self.inward, vectors), np.minimum(distance, 3), close])

    def inward(self, vector: Array) -> Array:
        turned = vector * self._turn
        return np.array([turned.real, turned.imag * self._side])

    def outward(self, pair: Array) -> Array:
        return (pair[0] + 1j * pair[1] * self._side) * self._turn.conj()


class Thing:
    """The scene's point of this number. Moves are those of one decision, in the world's frame.

    `erratic` says that its moves cannot be foreseen.
    """

    def __init__(self, point: int, skills: SkillModel, rng: np.random.Generator) -> None:
        self.point, self._skills, self._rng = point, skills, rng
        self._networks: dict[str, Network] = {}
        self._solid = self.erratic = False

    def _network(self, name: str, inputs: Array, outputs: int) -> Network:
        if name not in self._networks:
            self._networks[name] = Network(inputs, outputs, 32, 0.05, self._rng)
        return self._networks[name]

    def fit_motion(self, scenes: Scenes, move: Array, shift: Array, updates: int) -> None:
        """Whether it moves and, if so, by what `shift`, given the robot's `move`."""
        met = _Encounter(self._skills, scenes, self.point, move)
        moves = abs(shift) >= 0.05 * np.quantile(abs(shift), 0.999)
        self._pace, share = float(abs(shift[moves]).mean()) or 1.0, moves.mean()
        target = met.inward(shift) / self._pace

        def slope(outputs: Array, rows: Array) -> Array:
            whether = scipy.special.expit(3 * outputs[0]) - moves[rows]
            return np.vstack([whether, moves[rows] * (outputs[1:] - target[:, rows]) / share])

        network = self._network("motion", met.inputs, 3)
        network.fit(met.inputs, slope, np.arange(len(move)), moves, updates, LASSO, self._rng)
        errors = network(met.inputs[:, moves])[1:] - target[:, moves]
        self._spread = float(np.sqrt(np.square(errors).mean()))
        self.erratic = bool(np.square(errors).sum() > MOST_ERRATIC * np.square(target).sum())

    def fit_blocking(self, scenes: Scenes, expected: Array, error: Array, updates: int) -> None:
        """How the robot's move differs from the `expected` one, near the thing."""
        met = _Encounter(self._skills, scenes, self.point, expected)
        target, test = met.inward(error) / self._skills.stride, held_out(len(error))
        network = self._network("blocking", met.inputs, 2)
        close = met.inputs[-1] > 0.2
        network.fit(
            met.inputs,
            lambda outputs, rows: outputs - target[:, rows],
            np.flatnonzero(~test),
            close,
            updates,
            LASSO,
            self._rng,
        )
        left = np.square(network(met.inputs[:, test]) - target[:, test]).sum()
        self._solid = bool(left < SOLID * np.square(target[:, test]).sum())

    def deflection(self, scenes: Scenes, expected: Array) -> Array:
        if not self._solid:
            return 0 * expected
        met = _Encounter(self._skills, scenes, self.point, expected)
        return met.outward(self._networks["blocking"](met.inputs)) * self._skills.stride

    def shift(self, scenes: Scenes, move: Array, noise: Array) -> Array:
        """`noise` is two standard normal draws for each scene, [2, N]."""
        if "motion" not in self._networks:  # No episode has lasted a whole decision.
            return 0 * move
        met = _Encounter(self._skills, scenes, self.point, move)
        outputs = self._networks["motion"](met.inputs)
        chance = scipy.special.expit(3 * outputs[0])
        return self._pace * chance * met.outward(outputs[1:] + self._spread * noise)
