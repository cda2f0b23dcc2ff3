"""The Go2 as a MuJoCo model with position servos: our own, or one from a file."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from option_zoo.base import OptionZooError, suggest
from option_zoo.base.paths import Source, user_path
from option_zoo.envs.go2 import figures
from option_zoo.envs.go2.figures import BONE, JOINTS, LEGS, Link
from option_zoo.envs.legged.robot import Box

# "fast" is for training gaits: only the feet collide, and only the knees have dry friction.
TIMESTEPS = {"exact": 0.005, "fast": 0.01}
_SHAPE = mujoco.mjtGeom
_GREY, _DARK = (0.7, 0.72, 0.77, 1), (0.15, 0.15, 0.17, 1)


def build(walls: Sequence[Box], physics: str, xml_file: Source | None) -> mujoco.MjModel:
    if physics not in TIMESTEPS:
        raise OptionZooError(f"Unknown physics {physics!r}. {suggest(str(physics), TIMESTEPS)}")
    try:
        spec = _own(physics == "fast", bool(walls)) if xml_file is None else _from_file(xml_file)
        for leg in LEGS:
            for joint in JOINTS:
                servo = spec.add_actuator(
                    name=f"{leg}_{joint.name}", trntype=mujoco.mjtTrn.mjTRN_JOINT
                )
                servo.set_to_position(kp=figures.KP, kv=figures.KD)
                servo.target, servo.ctrllimited = f"{servo.name}_joint", False
                servo.forcelimited, servo.forcerange = True, (-joint.torque, joint.torque)
        _furnish(spec, walls)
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


def _own(fast: bool, walled: bool) -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    spec.compiler.degree, option = False, spec.option
    option.timestep = TIMESTEPS["fast" if fast else "exact"]
    option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.cone, option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
    if fast:
        option.solver, option.iterations, option.tolerance = mujoco.mjtSolver.mjSOL_PGS, 8, 1e-4
        off = mujoco.mjtDisableBit
        option.disableflags = off.mjDSBL_ISLAND | off.mjDSBL_MIDPHASE | off.mjDSBL_SENSOR
    spec.visual.global_.bvactive = 0

    def shape(body: Any, kind: Any, **settings: Any) -> None:
        """It touches the world, but not the robot."""
        if walled or not fast:
            body.add_geom(
                type=kind, contype=0, conaffinity=1, friction=(0.3, 0, 0), rgba=_GREY, **settings
            )

    trunk = _link(spec.worldbody, "base_link", figures.TRUNK, 1, 1)
    trunk.add_freejoint()
    shape(trunk, _SHAPE.mjGEOM_BOX, size=figures.TRUNK_BOX)
    shape(trunk, _SHAPE.mjGEOM_SPHERE, size=(figures.HEAD_RADIUS, 0, 0), pos=figures.HEAD)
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
        contact = {"contype": 0, "conaffinity": 1, "priority": 1, "condim": 4}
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


def _furnish(spec: mujoco.MjSpec, walls: Sequence[Box]) -> None:
    """The floor, the walls, a light, and last a mark for the goal."""
    world, solid = spec.worldbody, {"contype": 1, "conaffinity": 0}
    checks = {"builtin": mujoco.mjtBuiltin.mjBUILTIN_CHECKER, "width": 64, "height": 64}
    tints = {"rgb1": (0.82, 0.84, 0.86), "rgb2": (0.7, 0.73, 0.76)}
    spec.add_texture(name="tiles", type=mujoco.mjtTexture.mjTEXTURE_2D, **checks, **tints)
    material = spec.add_material(name="tiles", texuniform=True, texrepeat=(2, 2))
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "tiles"
    world.add_geom(type=_SHAPE.mjGEOM_PLANE, size=(0, 0, 1), material="tiles", **solid)
    for x, y, half in walls:
        box = {"pos": (x, y, 0.25), "size": (half, half, 0.25), "friction": (0.3, 0, 0)}
        world.add_geom(type=_SHAPE.mjGEOM_BOX, rgba=(0.45, 0.5, 0.6, 1), priority=2, **box, **solid)
    world.add_light(dir=(0.3, 0.3, -1), type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
    disc = {"size": (0.3, 0.002, 0), "rgba": (0.9, 0.3, 0.2, 1), "contype": 0, "conaffinity": 0}
    world.add_body(mocap=True).add_geom(type=_SHAPE.mjGEOM_CYLINDER, mass=0, **disc)
