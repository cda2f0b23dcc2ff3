"""Unitree's own MuJoCo model under a PD loop at its timestep. It shares no code with training."""

import mujoco
import numpy as np
from protocol import JOINTS, KD, KP, PERIOD, POSE, TORQUES

SIDE, CELL = 16, 0.25  # Of the rough ground, and between its random heights, in metres.


class Robot:
    def __init__(self, path, condition):
        spec = mujoco.MjSpec.from_file(path)
        for each in (*(x for x in spec.geoms if x.meshname), *spec.meshes, *spec.sensors):
            spec.delete(each)
        for motor, limit in zip(spec.actuators, TORQUES, strict=True):
            motor.set_to_position(kp=KP, kv=KD)
            motor.ctrllimited, motor.forcelimited, motor.forcerange = False, True, (-limit, limit)
        if condition.bumps:
            count = round(SIDE / CELL)
            heights = np.random.default_rng(0).random(count * count)
            size = (SIDE / 2, SIDE / 2, condition.bumps, 0.1)
            spec.add_hfield(name="ground", nrow=count, ncol=count, size=size, userdata=heights)
            spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname="ground")
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
        spec.body("base_link").mass += condition.payload
        for name in ("FR", "FL", "RR", "RL") if condition.friction else ():
            spec.geom(name).friction[0] = condition.friction
        # On a slope, the world keeps its floor and gravity tilts.
        self._tilt = np.array([np.cos(condition.slope / 2), 0, np.sin(condition.slope / 2), 0])
        spec.option.gravity = 9.81 * np.array(
            [np.sin(condition.slope), 0, -np.cos(condition.slope)]
        )
        self.model, self._height = spec.compile(), 0.33 + condition.bumps
        self.data, self._substeps = mujoco.MjData(self.model), round(PERIOD / spec.option.timestep)
        joints = [self.model.joint(f"{name}_joint") for name in JOINTS]
        self._angles = np.array([joint.qposadr[0] for joint in joints])
        self._speeds = np.array([joint.dofadr[0] for joint in joints])
        self._feet = [self.model.geom(name).id for name in ("FR", "FL", "RR", "RL")]

    def reset(self, rng):
        mujoco.mj_resetData(self.model, self.data)
        yaw = rng.uniform(-np.pi, np.pi)
        self.data.qpos[:7] = (
            *rng.uniform(-1, 1, 2),
            self._height,
            np.cos(yaw / 2),
            0,
            0,
            np.sin(yaw / 2),
        )
        self.data.qpos[self._angles] = POSE

    def push(self, velocity):
        self.data.qvel[:2] += velocity

    def sense(self):
        qpos, qvel, orientation = self.data.qpos, self.data.qvel, np.zeros(4)
        mujoco.mju_mulQuat(orientation, self._tilt, qpos[3:7])
        return np.concatenate([orientation, qvel[3:6], qpos[self._angles], qvel[self._speeds]])

    def advance(self, targets):
        self.data.ctrl = targets
        mujoco.mj_step(self.model, self.data, self._substeps)

    def measure(self):
        data = self.data
        spin, soles = data.xmat[1, 6:] @ data.qvel[3:6], data.geom_xpos[self._feet, 2] - 0.022
        return data.qvel[:2], [spin], data.qvel[self._speeds], data.actuator_force, soles
