"""What the page shows of the world: a MuJoCo scene, rendered frames, or a mark on a bare floor."""

import base64
import io
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from PIL import Image

from option_zoo.base import Array, OptionZooError, warn
from option_zoo.pictures.frames import frame_of
from option_zoo.planning.roles import as_angles, columns_of
from option_zoo.rollout.introspection import attribute_of
from option_zoo.runtime.spec.spaces import ObservationSpec
from option_zoo.view.fields import Places
from option_zoo.view.shapes import Shapes, free_joint, roams, robot_bodies, simulation_of

_MARK = """<mujoco><worldbody><geom type="plane" size="0 0 1"/>
<body><freejoint/><geom size="{radius}" rgba="0.3 0.33 0.4 1"/></body></worldbody></mujoco>"""


class Stage:
    """This one shows nothing. A tab is sent `scenery` again only if it is another object."""

    scenery: dict[str, Any] = {}  # noqa: RUF012

    def picture(self, obs: Array) -> dict[str, Any]:
        return {}


class Frames(Stage):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._env, self._works = env, True

    def picture(self, obs: Array) -> dict[str, Any]:
        if not self._works:
            return {}
        try:
            frame = frame_of(self._env)
        except OptionZooError as error:
            self._works = False
            warn(f"The page shows no picture. {error}")
            return {}
        data = io.BytesIO()
        Image.fromarray(frame.astype(np.uint8)).convert("RGB").save(data, "JPEG", quality=92)
        return {"image": base64.b64encode(data.getvalue()).decode()}


class _Scene(Stage):
    """It poses a copy of the state, so that looking never changes a simulation."""

    def _build(self, model: mujoco.MjModel, sites: bool, mocap: bool) -> None:
        self._shapes, self._data = Shapes(model, sites, mocap), mujoco.MjData(model)
        self._robot = robot_bodies(model)[model.geom_bodyid]
        mujoco.mj_kinematics(model, self._data)
        reach = np.linalg.norm(self._data.geom_xpos[self._robot] - self._focus(), axis=1)
        joints = np.linalg.norm(self._data.xpos[robot_bodies(model)] - self._focus(), axis=1)
        radius = (
            max((reach + model.geom_rbound[self._robot]).max(initial=0), joints.max())
            or model.stat.extent
        )
        fixed = model.geom_rbound[model.body_weldid[model.geom_bodyid] == 0]
        self.scenery = {
            "meshes": self._shapes.meshes,
            "shapes": self._shapes.shapes,
            "radius": float(radius),
            "roams": roams(model),
            "walled": bool((fixed > radius).any()),
        }

    def _focus(self) -> Array:
        places = self._data.geom_xpos[self._robot]
        return np.nan_to_num(places.mean(0), posinf=0, neginf=0) if len(places) else np.zeros(3)

    def _posed(self) -> dict[str, Any]:
        mujoco.mj_kinematics(self._shapes.model, self._data)
        return {"poses": self._shapes.poses(self._data), "focus": self._focus().round(3).tolist()}


class Simulation(_Scene):
    """An observed goal replaces the fixed sites, which some tasks move only as they render."""

    def __init__(self, env: gym.Env[Any, Any], spec: ObservationSpec) -> None:
        self._env, self._sites = env, not Places.of(spec).goal
        self._model = None

    def picture(self, obs: Array) -> dict[str, Any]:
        model, data = simulation_of(self._env)  # type: ignore[misc]
        if model is not self._model:  # A reset may compile another.
            self._model = model
            self._build(model, self._sites, mocap=True)
        for name in ("qpos", "mocap_pos", "mocap_quat"):
            getattr(self._data, name)[:] = getattr(data, name)
        return self._posed()


class Puppet(_Scene):
    """A free robot, posed as it was observed. A value that is not finite leaves the last pose."""

    def __init__(self, model: mujoco.MjModel, spec: ObservationSpec, joints: list[int]) -> None:
        self._build(model, sites=False, mocap=False)
        self._root = self._data.joint(free_joint(model)).qpos
        self._angles = model.jnt_qposadr[joints]
        self._position = Places.of(spec).position
        self._height = self._position[2:] or columns_of(spec, "height", 1)
        self._orientation = columns_of(spec, "orientation", 4)
        self._heading = columns_of(spec, "heading", 1, 2)
        self._joints = columns_of(spec, "joint_angles", len(joints))
        self._floors = np.flatnonzero(model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE))

    def picture(self, obs: Array) -> dict[str, Any]:
        def read(columns: list[int]) -> Array | None:
            return obs[columns].astype(float) if columns and abs(obs[columns]).max() < 1e9 else None

        if (place := read(self._position)) is not None:
            self._root[:2] = place[:2]
        if (angles := read(self._joints)) is not None:
            self._data.qpos[self._angles] = angles
        if (orientation := read(self._orientation)) is not None:
            self._root[3:] = orientation
        if (heading := read(self._heading)) is not None:
            self._face(as_angles(heading[None])[0])
        if (height := read(self._height)) is not None:
            self._root[2] = height[0]
        elif len(self._floors):
            self._stand()
        return self._posed()

    def _face(self, heading: float) -> None:
        """Odometry's heading and an IMU's need not agree, and the path follows the first."""
        w, x, y, z = self._root[3:]
        half = (heading - np.arctan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z)) / 2
        turn = np.array([np.cos(half), 0, 0, np.sin(half)])
        mujoco.mju_mulQuat(self._root[3:], turn, self._root[3:].copy())

    def _stand(self) -> None:
        model, data = self._shapes.model, self._data
        mujoco.mj_kinematics(model, data)
        self._root[2] -= min(
            mujoco.mj_geomDistance(model, data, self._floors[0], geom, 1e3, None)
            for geom in np.flatnonzero(self._robot)
        )


def live_stage(env: gym.Env[Any, Any], spec: ObservationSpec) -> Stage:
    if simulation_of(env) is not None:
        return Simulation(env, spec)
    return Frames(env) if env.render_mode == "rgb_array" else _mark(spec)


def replay_stage(env: gym.Env[Any, Any] | None, spec: ObservationSpec) -> Stage:
    """The environment lends its model, and is neither reset nor stepped."""
    if env is None or (simulation := simulation_of(env)) is None:
        return _mark(spec)
    model = simulation[0]
    root, own = free_joint(model), np.flatnonzero(robot_bodies(model)[model.jnt_bodyid])
    in_model = {model.joint(i).name: i for i in own.tolist() if i != root}
    order = attribute_of(env, "joint_names") or ()
    named = len(order) and set(order) <= in_model.keys()
    joints = [in_model[name] for name in order] if named else own[own != root].tolist()
    if root is None or not columns_of(spec, "joint_angles", len(joints)):
        return _mark(spec)
    return Puppet(model, spec, joints)


def _mark(spec: ObservationSpec) -> Stage:
    if not (position := Places.of(spec).position):
        return Stage()
    radius = 0.15 if len(position) == 2 else 0.02  # A body on a floor, or a hand in space.
    return Puppet(mujoco.MjModel.from_xml_string(_MARK.format(radius=radius)), spec, [])
