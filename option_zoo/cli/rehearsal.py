"""The driver of `run --robot sim`: our model of the Go2, lying on an open floor."""

import time
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from option_zoo.base import Array
from option_zoo.envs.go2.model import build
from option_zoo.envs.legged.robot import Scenery
from option_zoo.hardware import Driver, Reading
from option_zoo.hardware.go2.body import DAMPING, GO2
from option_zoo.hardware.pace import LOCKSTEP_TICK


class SimulatedGo2(Driver):
    """Each command moves it on by one tick. It senses only what the real one does."""

    body = replace(GO2, buttons={})

    def __init__(self, model: Any = None) -> None:
        self.model = build(Scenery()) if model is None else model
        self.model.opt.timestep = LOCKSTEP_TICK
        self.data = mujoco.MjData(self.model)
        joints = self.model.actuator_trnid[:, 0]
        self._angles, self._speeds = self.model.jnt_qposadr[joints], self.model.jnt_dofadr[joints]
        self.data.qpos[2], self.data.qpos[self._angles] = 0.12, GO2.lying

    def read(self) -> Reading:
        qpos, qvel = self.data.qpos.copy(), self.data.qvel.copy()
        fields = {
            "orientation": qpos[3:7],
            "gyro": qvel[3:6],
            "joint_angles": qpos[self._angles],
            "joint_velocities": qvel[self._speeds],
        }
        return Reading(time.monotonic(), fields)

    def send(self, targets: Array, kp: Array, kd: Array) -> None:
        self.data.ctrl, self.model.actuator_gainprm[:, 0] = targets, kp
        self.model.actuator_biasprm[:, 1], self.model.actuator_biasprm[:, 2] = -kp, -kd
        mujoco.mj_step(self.model, self.data)

    def make_safe(self) -> None:
        self.send(np.zeros(12), np.zeros(12), np.full(12, DAMPING))
