"""Poses in which a robot comes to lie."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from option_zoo.base import Array

SETTLING, MARGIN = 1.2, 0.08  # Seconds; and metres from the floor to the lowest shape's centre.
LIMP_DAMPING = 3.0
ROLLS = np.pi * np.array([1, 0.5, -0.5, 0])  # On its back, on either side, and on its belly.


def attitude(roll: float, pitch: float) -> Array:
    quaternion = np.zeros(4)
    mujoco.mju_euler2Quat(quaternion, (roll, pitch, 0), "XYZ")
    return quaternion


def dropped(model: mujoco.MjModel, count: int, rng: np.random.Generator) -> Array:
    """[count, nq]. Each falls a little way with random joints, which it holds or lets go limp."""
    batch, data = Batch(model, count, 1), mujoco.MjData(model)
    joints = model.actuator_trnid[:, 0]
    angles, own = model.jnt_qposadr[joints], model.body_rootid[model.geom_bodyid] == 1
    for number in range(count):
        roll, pitch = rng.uniform(-0.7, 0.7, 2)
        data.qpos[:7] = 0, 0, 2, *attitude(roll + rng.choice(ROLLS), pitch)
        while True:  # Until no limb passes through another.
            data.qpos[angles] = rng.uniform(*model.jnt_range[joints].T)
            mujoco.mj_fwdPosition(model, data)
            if not data.ncon:
                break
        data.qpos[2] -= data.geom_xpos[own, 2].min() - MARGIN
        batch.qpos[number], batch.ctrl[number] = data.qpos, data.qpos[angles]
    limp = rng.random(count) < 0.5
    batch.expand("actuator_gainprm")[limp, :, 0] = 0
    batch.expand("actuator_biasprm")[limp, :, 1:3] = 0, -LIMP_DAMPING
    batch.step(nstep=round(SETTLING / model.opt.timestep))
    return batch.qpos.copy()
