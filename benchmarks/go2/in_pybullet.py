"""The Go2's URDF in PyBullet, under a PD loop at 500 Hz, with the simulator's defaults."""

import numpy as np
import pybullet as bullet
from protocol import JOINTS, KD, KP, POSE, TORQUES


class Robot:
    def __init__(self, path, condition):
        bullet.connect(bullet.DIRECT)
        bullet.setGravity(0, 0, -9.81)
        bullet.setTimeStep(0.002)
        floor = bullet.createMultiBody(0, bullet.createCollisionShape(bullet.GEOM_PLANE))
        bullet.changeDynamics(floor, -1, lateralFriction=1)
        flags = bullet.URDF_USE_INERTIA_FROM_FILE | bullet.URDF_IGNORE_VISUAL_SHAPES
        self._id = robot = bullet.loadURDF(path, flags=flags | bullet.URDF_MERGE_FIXED_LINKS)
        known = {
            bullet.getJointInfo(robot, i)[1].decode(): i for i in range(bullet.getNumJoints(robot))
        }
        self._joints = [known[f"{name}_joint"] for name in JOINTS]
        bullet.setJointMotorControlArray(
            robot, self._joints, bullet.VELOCITY_CONTROL, forces=[0] * 12
        )
        self._inertial = bullet.getDynamicsInfo(robot, -1)[3:5]  # PyBullet's frame for the base.

    def reset(self, rng):
        start = (0, 0, 0.33), bullet.getQuaternionFromEuler((0, 0, rng.uniform(-np.pi, np.pi)))
        bullet.resetBasePositionAndOrientation(
            self._id, *bullet.multiplyTransforms(*start, *self._inertial)
        )
        bullet.resetBaseVelocity(self._id, (0, 0, 0), (0, 0, 0))
        for joint, angle in zip(self._joints, POSE, strict=True):
            bullet.resetJointState(self._id, joint, angle, 0)

    def push(self, velocity):
        bullet.resetBaseVelocity(
            self._id, np.add(bullet.getBaseVelocity(self._id)[0], (*velocity, 0))
        )

    def _state(self):
        return np.array([each[:2] for each in bullet.getJointStates(self._id, self._joints)]).T

    def sense(self):
        pose = bullet.getBasePositionAndOrientation(self._id)
        q = bullet.multiplyTransforms(*pose, *bullet.invertTransform(*self._inertial))[1]
        gyro = bullet.getBaseVelocity(self._id)[1] @ np.reshape(
            bullet.getMatrixFromQuaternion(q), (3, 3)
        )
        return np.concatenate([np.roll(q, 1), gyro, *self._state()])

    def advance(self, targets):
        for _ in range(10):
            angles, speeds = self._state()
            self._torques = (KP * (targets - angles) - KD * speeds).clip(-TORQUES, TORQUES)
            bullet.setJointMotorControlArray(
                self._id, self._joints, bullet.TORQUE_CONTROL, forces=self._torques
            )
            bullet.stepSimulation()

    def measure(self):
        velocity, spin = bullet.getBaseVelocity(self._id)
        return velocity[:2], spin[2:], self._state()[1], self._torques, np.zeros(4)  # No soles.
