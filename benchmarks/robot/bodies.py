"""Simulated Go2s, for the loop to drive directly or through DDS."""

import numpy as np

from option_zoo.cli.rehearsal import SimulatedGo2
from option_zoo.envs.go2.model import build
from option_zoo.envs.legged.bodies import tilted
from option_zoo.envs.legged.robot import Scenery
from option_zoo.hardware import Reading

# Uniform, within ± these: noise at each reading, and a bias for the run.
NOISE = {"orientation": 0.05, "gyro": 0.2, "joint_angles": 0.01, "joint_velocities": 1.5}
BIAS = {"orientation": 0.02, "gyro": 0.0, "joint_angles": 0.02, "joint_velocities": 0.0}
SIZES = {"orientation": 2, "gyro": 3, "joint_angles": 12, "joint_velocities": 12}


class NoisyGo2(SimulatedGo2):
    """`xml` is Unitree's model, in place of ours."""

    def __init__(self, seed, friction=None, xml=None):
        super().__init__(build(Scenery(), "exact", xml))
        if friction is not None:
            self.model.geom_friction[:, 0] = friction
        self._rng = np.random.default_rng(seed)
        self._bias = {name: self._draw(name, BIAS) for name in SIZES}

    def _draw(self, name, sizes):
        return self._rng.uniform(-sizes[name], sizes[name], SIZES[name])

    def read(self):
        exact = super().read()
        errors = {name: self._bias[name] + self._draw(name, NOISE) for name in SIZES}
        lean = errors.pop("orientation")
        fields = {name: exact.fields[name] + error for name, error in errors.items()}
        fields["orientation"] = tilted(exact.fields["orientation"][None], lean[None])[0]
        return Reading(exact.time, fields)

    def send(self, targets, kp, kd):
        super().send(targets - self._bias["joint_angles"], kp, kd)
