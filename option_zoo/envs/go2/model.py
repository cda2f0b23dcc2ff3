"""The Go2 as a MuJoCo model with position servos: our own, or one from a file."""

from itertools import product
from typing import Any

import mujoco
import numpy as np

from option_zoo.base import Array, OptionZooError, suggest
from option_zoo.base.paths import Source, user_path
from option_zoo.envs.go2 import figures
from option_zoo.envs.go2.figures import BONE, JOINTS, LEGS, Link
from option_zoo.envs.legged.robot import Scenery
from option_zoo.envs.legged.scenery import furnish

# The last two are for training, and only their knees have dry friction. In "fast" only the feet
# meet the floor. In "tumbling" everything does, and the limbs meet each other too.
TIMESTEPS = {"exact": 0.005, "fast": 0.01, "tumbling": 0.01}
_SHAPE = mujoco.mjtGeom
_GREY, _DARK = (0.7, 0.72, 0.77, 1), (0.15, 0.15, 0.17, 1)


def build(
    scenery: Scenery,
    physics: str = "exact",
    xml_file: Source | None = None,
    kp: Array | float = figures.KP,
    kd: Array | float = figures.KD,
) -> mujoco.MjModel:
    if physics not in TIMESTEPS:
        raise OptionZooError(f"Unknown physics {physics!r}. {suggest(str(physics), TIMESTEPS)}")
    try:
        spec = _own(physics, bool(scenery.walls)) if xml_file is None else _from_file(xml_file)
        gains = np.broadcast(kp, kd, figures.POSE)
        for (leg, joint), (stiffness, damping, _) in zip(product(LEGS, JOINTS), gains, strict=True):
            servo = spec.add_actuator(name=f"{leg}_{joint.name}", trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=stiffness, kv=damping)
            servo.target, servo.ctrllimited = f"{servo.name}_joint", False
            servo.forcelimited, servo.forcerange = True, (-joint.torque, joint.torque)
        furnish(spec, scenery)
        model = spec.compile()
        for leg in LEGS:
            model.geom(leg), model.body(f"{leg}_calf")
    except (ValueError, KeyError) as error:
        raise OptionZooError(
            f"{xml_file} is not a model of the Go2 with Unitree's names: {error!s:.300}"
        ) from None
    model.geom_rbound[[model.geom(leg).id for leg in LEGS]] += 0.1  # Room for bumps.
    return model


def _from_file(path: Source) -> mujoco.MjSpec:
    """Its physics and contacts are kept. Meshes, which only show, and any scene are not."""
    spec = mujoco.MjSpec.from_file(str(user_path(path)))
    unwanted = [x for x in spec.geoms if x.type == _SHAPE.mjGEOM_MESH or x.parent == spec.worldbody]
    for each in (*unwanted, *spec.meshes, *spec.sensors, *spec.keys, *spec.actuators):
        spec.delete(each)
    for geom in spec.geoms:
        geom.group = 0
        if geom.name.removesuffix("_foot_collision").removesuffix("_foot") in LEGS:
            geom.name = geom.name[:2]
    return spec


def _own(physics: str, walled: bool) -> mujoco.MjSpec:
    spec, fast, tumbling = mujoco.MjSpec(), physics != "exact", physics == "tumbling"
    collides = {"contype": 2 * tumbling, "conaffinity": 3}
    spec.compiler.degree, option = False, spec.option
    option.timestep = TIMESTEPS[physics]
    option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.cone, option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
    if fast:
        option.tolerance = 1e-3
        off = mujoco.mjtDisableBit
        option.disableflags = off.mjDSBL_ISLAND | off.mjDSBL_MIDPHASE | off.mjDSBL_SENSOR
    spec.visual.global_.bvactive = 0

    def shape(body: Any, kind: Any, **settings: Any) -> None:
        if walled or physics != "fast":
            # Frictionless against the robot itself: the floor has the higher `condim`.
            body.add_geom(
                type=kind, condim=1, friction=(0.3, 0, 0), rgba=_GREY, **collides, **settings
            )

    trunk = _link(spec.worldbody, "base_link", figures.TRUNK, 1, 1)
    trunk.add_freejoint()
    shape(trunk, _SHAPE.mjGEOM_BOX, size=figures.TRUNK_BOX)
    shape(trunk, _SHAPE.mjGEOM_SPHERE, size=(figures.HEAD_RADIUS, 0, 0), pos=figures.HEAD)
    shape(trunk, _SHAPE.mjGEOM_SPHERE, size=(figures.CHIN_RADIUS, 0, 0), pos=figures.CHIN)
    for leg, front, left in zip(LEGS, figures.FRONT, figures.LEFT, strict=True):
        hip = _link(trunk, f"{leg}_hip", figures.HIP, front, left)
        thigh = _link(hip, f"{leg}_thigh", figures.THIGH, 1, left)
        calf = _link(thigh, f"{leg}_calf", figures.CALF, 1, left)
        for body, joint in zip((hip, thigh, calf), JOINTS, strict=True):
            body.add_joint(
                name=f"{body.name}_joint",
                axis=joint.axis,
                range=joint.front if front > 0 else joint.rear,
                armature=figures.ARMATURE,
                damping=figures.DAMPING,
                frictionloss=figures.JOINT_FRICTION * (body is calf or not fast),
            )
        shape(hip, _SHAPE.mjGEOM_CAPSULE, size=(0.046, 0, 0), fromto=(0, 0, 0, 0, 0.055 * left, 0))
        shape(thigh, _SHAPE.mjGEOM_CAPSULE, size=(0.017, 0, 0), fromto=(0, 0, 0, 0, 0, -BONE))
        shape(calf, _SHAPE.mjGEOM_CAPSULE, size=(0.012, 0, 0), fromto=(0, 0, 0, 0.015, 0, -0.17))
        contact = collides | {"priority": 1, "condim": 4}
        foot = {"size": (figures.FOOT, 0, 0), "pos": (-0.002, 0, -BONE), "rgba": _DARK}
        calf.add_geom(name=leg, friction=(0.8, 0.02, 0), **contact, **foot)
    return spec


def _link(parent: Any, name: str, link: Link, front: int, left: int) -> Any:
    """Mirrored, where a sign is −1."""
    flip = np.array([front, left, 1])
    return parent.add_body(
        name=name,
        pos=link.place * flip,
        explicitinertial=True,
        mass=link.mass,
        ipos=link.centre * flip,
        iquat=np.multiply(link.axes, (1, left, front, front * left)),
        inertia=link.inertia,
    )
