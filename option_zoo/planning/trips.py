"""Trips through imagined clutter, which the skill model makes under a `Detour`'s own features."""

from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import Array
from option_zoo.planning.clutter import Clutter
from option_zoo.runtime.detour import Detour
from option_zoo.runtime.features import Select, reader
from option_zoo.runtime.heads import DiscreteAction
from option_zoo.runtime.interpolation import Lattice
from option_zoo.runtime.networks import Mlp
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.skills import SkillModel
from option_zoo.runtime.spec.spaces import Entry, Field, ObservationSpec
from option_zoo.runtime.terminations import FixedLength

LOOKS = 2  # In each decision.
MOST_RAYS = 24  # Of more, it imagines so many.
RAY_LENGTH = 0.6, 1.6  # In reaches.
# How much more the moves scatter than was measured, and the share by which a trip's may be off.
SCATTER, MISJUDGED = 1.5, 0.12
LONGEST, ARRIVED = 110, 0.12  # Decisions; reaches.


class Moment(NamedTuple):
    """The perceptron's inputs, the table's logits, and flags for where only those count."""

    inputs: Array
    planned: Array
    clear: Array


class Outcome(NamedTuple):
    """The least gap on the way, beyond the clearance and in reaches; and how the trip ended."""

    gap: Array
    arrived: Array
    cut: Array


class Trips:
    """`table` is the network's table. A trip that has ended starts again on a new floor."""

    def __init__(
        self, network: Detour, table: Array, skills: SkillModel, rows: int, rng: np.random.Generator
    ) -> None:
        self._skills, self._rng = skills, rng
        self._layout = layout = _imagined(network, skills)
        own: Any = layout.high_level
        self._reach, self._rays = own.sensor.reach, np.exp(1j * np.array(own.sensor.rays, "f"))
        self._read, self._pieces = reader(NUMPY, own, layout), own.pieces(NUMPY)
        self._table = Lattice.build(own, NUMPY, {"weight_0": table})
        self._remember = own.sensor.remember(NUMPY, layout, {})
        self._coast = layout.slots_of(own.inputs[0])["coast"]
        self._memory = [i for run in layout.slots_of(own.sensor).values() for i in run]
        self._floor = Clutter(rows, self._reach, own.sensor.clearance, rng)
        self._seen = np.zeros((rows, layout.observation.size + layout.recalled), np.float32)
        self._place, self._age = np.zeros(rows, np.complex64), np.zeros(rows, int)
        self._heading, self._lengths = np.zeros((2, rows), np.float32)
        self._gains = np.ones((rows, 3), np.float32)
        self._restart(np.arange(rows))

    def _restart(self, rows: Array) -> None:
        rng, count, columns = self._rng, len(rows), self._layout.observation.columns
        self._floor.renew(rows)
        self._seen[rows], self._place[rows], self._age[rows] = 0, 0, 0
        self._heading[rows] = rng.uniform(-np.pi, np.pi, count)
        self._lengths[rows] = self._reach * rng.uniform(*RAY_LENGTH, count)
        self._gains[rows] = rng.uniform(1 - MISJUDGED, 1 + MISJUDGED, (count, 3))
        self._seen[rows, columns("goal")[0]] = self._floor.goals[rows].real
        self._seen[rows, columns("goal_heading")[0]] = rng.uniform(-np.pi, np.pi, count)

    def _look(self) -> None:
        ranges = self._floor.ranges(self._place, np.exp(1j * self._heading)[:, None] * self._rays)
        self._seen[:, :3] = np.column_stack([self._place.real, self._place.imag, self._heading])
        self._seen[:, 6 : 6 + len(self._rays)] = np.minimum(ranges, self._lengths[:, None])

    def moment(self) -> Moment:
        self._look()
        features = self._read(self._seen)
        inputs, clear = self._pieces(features)
        return Moment(inputs, self._table(features, np.zeros(len(features), int)), clear[:, 0])

    def advance(self, options: Array, fatal: float) -> Outcome:
        """After a `moment`. A gap of `fatal` or less ends a trip."""
        skills, steps = self._skills, self._skills.hold / LOOKS
        moves, aims, spreads = (
            np.array(x, "f")[options] for x in (skills.moves, skills.coasts, skills.spreads)
        )
        kept = np.float32((np.array(skills.lags) / np.add(1, skills.lags)) ** steps)
        noise, gaps = SCATTER * spreads * self._rng.standard_normal(moves.shape, "f"), []
        for look in range(LOOKS):
            if look:
                self._look()
            self._seen[:, self._memory] = self._remember(self._seen, None, None)
            spent = (self._seen[:, self._coast] - aims) * (1 - kept)
            self._seen[:, self._coast] -= spent
            ahead, left, turn = (((moves + noise) / LOOKS + spent) * self._gains).T
            self._place += (ahead + 1j * left) * np.exp(1j * (self._heading + turn / 2))
            self._heading += turn
            gaps.append(self._floor.gaps(self._place) / self._reach)
        self._age += 1
        gap, arrived = np.min(gaps, 0), abs(self._floor.goals - self._place) < ARRIVED * self._reach
        outcome = Outcome(gap, arrived, self._age >= LONGEST)
        self._restart(np.flatnonzero((gap <= fatal) | arrived | outcome.cut))
        return outcome


def _imagined(network: Detour, skills: SkillModel) -> Architecture:
    """The same network, over nothing but the pose, the goal's pose and the ranges."""
    sensor, pose = network.sensor, network.inputs[0]
    rays = np.sort(np.angle(np.exp(1j * np.array(sensor.rays))))
    rays = rays[np.linspace(0, len(rays) - 1, min(len(rays), MOST_RAYS)).round().astype(int)]
    sizes = {"position": 2, "heading": 1, "goal": 2, "goal_heading": 1, "ranges": len(rays)}
    names = {role: role for role in sizes if getattr(pose, role, None)}
    memory = max(sensor.memory * LOOKS // skills.hold, 1)
    sensor = sensor.replace(
        position="position", heading="heading", ranges="ranges", rays=rays.tolist(), memory=memory
    )
    table = Lattice(inputs=(pose.replace(**names),), knots=network.knots)
    return Architecture(
        observation=ObservationSpec(
            entries=[Entry(key=name, shape=(size,)) for name, size in sizes.items()],
            fields={name: Field(key=name, stop=size) for name, size in sizes.items()},
        ),
        action=DiscreteAction(size=1),
        option_names=[str(i) for i in range(len(skills.moves))],
        sub_policy=Mlp(inputs=(Select(fields=("heading",)),)),
        termination=FixedLength(steps=skills.hold),
        high_level=Detour.around(table, sensor, network.hidden),
        chooser={"kind": "plain"},
    )
