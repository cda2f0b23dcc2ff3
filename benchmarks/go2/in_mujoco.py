"""Unitree's own MuJoCo model under a PD loop at its timestep. It shares no code with training."""

import mujoco
import numpy as np
from piloting import PERIOD
from protocol import JOINTS, KD, KP, POSE, TORQUES, Condition

SIDE, CELL = 16, 0.25  # Of the rough ground, and between its random heights, in metres.
KERB_AT = 1.2  # Along x.


class Robot:
    def __init__(self, path, condition=Condition()):  # noqa: B008
        spec = mujoco.MjSpec.from_file(str(path))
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
        if condition.kerb:
            middle = KERB_AT + 10 * np.sign(condition.kerb), 0, abs(condition.kerb) - 0.5
            spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=(10, 20, 0.5), pos=middle)
        spec.body("base_link").mass += condition.payload
        for name in ("FR", "FL", "RR", "RL") if condition.friction else ():
            spec.geom(name).friction[0] = condition.friction
        # On a slope, the world keeps its floor and gravity tilts.
        self._tilt = np.array([np.cos(condition.slope / 2), 0, np.sin(condition.slope / 2), 0])
        spec.option.gravity = 9.81 * np.array(
            [np.sin(condition.slope), 0, -np.cos(condition.slope)]
        )
        self.model, self._height = spec.compile(), 0.33 + condition.bumps - min(condition.kerb, 0)
        self.data, self._substeps = mujoco.MjData(self.model), round(PERIOD / spec.option.timestep)
        joints = [self.model.joint(f"{name}_joint") for name in JOINTS]
        self._angles = np.array([joint.qposadr[0] for joint in joints])
        self._speeds = np.array([joint.dofadr[0] for joint in joints])
        self._feet = [self.model.geom(name).id for name in ("FR", "FL", "RR", "RL")]

    def reset(self, rng, pose=None):
        """`pose` is x, y and the heading."""
        mujoco.mj_resetData(self.model, self.data)
        yaw = rng.uniform(-np.pi, np.pi)
        x, y, yaw = (*rng.uniform(-1, 1, 2), yaw) if pose is None else pose
        self.data.qpos[:7] = x, y, self._height, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)
        self.data.qpos[self._angles] = POSE

    def drop(self, roll, rng):
        """From just above the floor, with random joints, which it holds until it has settled."""
        model, data = self.model, self.data
        mujoco.mj_resetData(model, data)
        angles = roll, rng.uniform(-0.7, 0.7), rng.uniform(-np.pi, np.pi)
        mujoco.mju_euler2Quat(data.qpos[3:7], angles, "XYZ")
        data.qpos[2] = 1
        while True:
            data.qpos[7:] = rng.uniform(*model.jnt_range[1:].T)
            mujoco.mj_fwdPosition(model, data)
            if not data.ncon:
                break
        data.qpos[2] -= data.geom_xpos[model.geom_bodyid > 0, 2].min() - 0.08
        data.ctrl = data.qpos[self._angles]
        mujoco.mj_step(model, data, round(1.2 / model.opt.timestep))

    @property
    def place(self):
        return self.data.qpos[:2].copy()

    def knock(self, strength):
        """To its left or, if `strength` is negative, to its right, and high on its side."""
        self.data.qvel[:3] += 2 * strength * self.data.xmat[1, 1::3] + (0, 0, 1)
        self.data.qvel[3] -= 12 * strength

    def push(self, velocity):
        self.data.qvel[:2] += velocity

    def sense(self):
        qpos, qvel, orientation = self.data.qpos, self.data.qvel, np.zeros(4)
        mujoco.mju_mulQuat(orientation, self._tilt, qpos[3:7])
        return np.concatenate([orientation, qvel[3:6], qpos[self._angles], qvel[self._speeds]])

    def advance(self, targets):
        """`fastest` then holds each joint's greatest speed on the way."""
        self.data.ctrl, speeds = targets, np.zeros((self._substeps, self.model.nv))
        for row in speeds:
            mujoco.mj_step(self.model, self.data)
            row[:] = self.data.qvel
        self.fastest = abs(speeds).max(0)[self._speeds]

    def measure(self):
        data = self.data
        spin, soles = data.xmat[1, 6:] @ data.qvel[3:6], data.geom_xpos[self._feet, 2] - 0.022
        return data.qvel[:2], [spin], data.qvel[self._speeds], data.actuator_force, soles
