"""A MuJoCo model as the meshes that the page draws."""

import base64
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from option_zoo.base import Array
from option_zoo.rollout.introspection import core_attribute

SHOWN_GROUPS = 3  # As in MuJoCo's own viewer.
STUCK = 1e6  # A damping that holds a joint still, as it does the Fetch's base.
_SIDES, _RINGS = 20, 6  # Of a round shape, and of each half of a sphere.
_KIND = mujoco.mjtGeom
_GREY = (0.62, 0.65, 0.72, 1)
_UNSET = (0.5, 0.5, 0.5, 1)  # A colour that leaves it to the material.


def simulation_of(env: gym.Env[Any, Any]) -> tuple[mujoco.MjModel, mujoco.MjData] | None:
    core = getattr(env.unwrapped, "point_env", env.unwrapped)  # Gymnasium-Robotics' PointMaze.
    model = core_attribute(core, "model")
    data = core_attribute(core, "data") if isinstance(model, mujoco.MjModel) else None
    return (model, data) if isinstance(data, mujoco.MjData) else None


def robot_bodies(model: mujoco.MjModel) -> Array:
    """Flags for the bodies of the tree that has the most joints."""
    roots = model.body_rootid[model.jnt_bodyid]
    return model.body_rootid == np.bincount(roots, minlength=1).argmax()


def free_joint(model: mujoco.MjModel) -> int | None:
    """That of the robot, if it is not fixed to the world."""
    free = model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)
    return next(iter(np.flatnonzero(free & robot_bodies(model)[model.jnt_bodyid]).tolist()), None)


def roams(model: mujoco.MjModel) -> bool:
    """Whether the robot is free, or slides with nothing to hold it."""
    slides = (model.jnt_type == int(mujoco.mjtJoint.mjJNT_SLIDE)) & ~model.jnt_limited.astype(bool)
    loose = model.dof_damping[model.jnt_dofadr] < STUCK
    own = robot_bodies(model)[model.jnt_bodyid]
    return free_joint(model) is not None or bool((slides & loose & own).any())


class Shapes:
    """What is visible of a model. Fixed sites and mocap bodies mark goals, and may be left out."""

    def __init__(self, model: mujoco.MjModel, sites: bool, mocap: bool) -> None:
        self.model, self._meshes = model, dict[Any, int]()
        self.meshes: list[dict[str, str]] = []
        self.shapes: list[dict[str, Any]] = []
        wanted = (model.body_mocapid[model.geom_bodyid] < 0) | mocap
        self._geoms = [i for i in np.flatnonzero(wanted) if self._add(model.geom(i))]
        wanted = (model.body_weldid[model.site_bodyid] > 0) | sites
        self._sites = [i for i in np.flatnonzero(wanted) if self._add(model.site(i))]
        self._bodies = self._bare_bodies()
        for body in self._bodies:
            self._add_inertia(model.body(body))

    def poses(self, data: mujoco.MjData) -> list[list[float]]:
        """Each shape's position, and its rotation row by row."""
        geoms = np.hstack([data.geom_xpos, data.geom_xmat])[self._geoms]
        sites = np.hstack([data.site_xpos, data.site_xmat])[self._sites]
        bodies = np.hstack([data.xipos, data.ximat])[self._bodies]
        return (
            np.nan_to_num(np.vstack([geoms, sites, bodies]), posinf=0, neginf=0).round(4).tolist()
        )

    def _bare_bodies(self) -> list[int]:
        """All of the robot's, if most have nothing to show, as when its meshes are gone."""
        model = self.model
        own = np.flatnonzero(robot_bodies(model) & (model.body_mass > 0))
        shown = np.append(model.geom_bodyid[self._geoms], model.site_bodyid[self._sites])
        return own.tolist() if 2 * np.isin(own, shown).sum() < len(own) else []

    def _add_inertia(self, body: Any) -> None:
        """As a box with its mass and inertia."""
        halves = np.sqrt(1.5 * (body.inertia.sum() - 2 * body.inertia).clip(0) / body.mass)
        self.shapes.append(
            {"mesh": len(self.meshes), "colour": _GREY, "floor": False, "moves": True}
        )
        self.meshes.append(_packed(*_box(*halves)))

    def _add(self, part: Any) -> bool:
        model, kind, colour = self.model, _KIND(part.type.item()), part.rgba
        if part.matid >= 0 and np.array_equal(colour, _UNSET):
            colour = model.mat_rgba[part.matid.item()]
        if part.group >= SHOWN_GROUPS or not colour[3]:
            return False
        source = part.dataid.item() if kind in _STORED else None
        if (key := (kind, source, *part.size)) not in self._meshes:
            self._meshes[key] = len(self.meshes)
            mesh = _PRIMITIVES[kind](*part.size) if source is None else _STORED[kind](model, source)
            self.meshes.append(_packed(*mesh))
        body = part.bodyid.item()
        self.shapes.append(
            {
                "mesh": self._meshes[key],
                "colour": colour.astype(float).round(3).tolist(),
                "floor": kind == _KIND.mjGEOM_PLANE,
                "moves": bool(model.body_weldid[body] and model.body_mocapid[body] < 0),
            }
        )
        return True


def _packed(vertices: Array, faces: Array, normals: Array | None = None) -> dict[str, str]:
    """A mesh with no normals is shaded face by face."""
    normals = np.zeros_like(vertices) if normals is None else normals
    arrays = {
        "vertices": np.hstack([vertices, normals]).astype("<f4"),
        "faces": faces.astype("<u4"),
    }
    return {name: base64.b64encode(x.tobytes()).decode() for name, x in arrays.items()}


def _sheet(rows: int, columns: int) -> Array:
    """The triangles between a grid of vertices."""
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    return (corner + np.array([0, 1, columns + 1, 0, columns + 1, columns])).reshape(-1, 3)


def _turned(outline: Array) -> Array:
    """Points (radius, z), turned round the z axis."""
    angles = np.linspace(0, 2 * np.pi, _SIDES + 1)
    radius, z = np.asarray(outline, float).T[:, :, None]
    return np.dstack([radius * np.cos(angles), radius * np.sin(angles), z + 0 * angles])


def _rounded(radii: tuple[float, float, float], half_length: float = 0.0) -> tuple[Array, ...]:
    """An ellipsoid whose halves are drawn apart along z."""
    latitudes = np.linspace([-np.pi / 2, 0], [0, np.pi / 2], _RINGS + 1).T.ravel()
    unit = _turned(np.column_stack([np.cos(latitudes), np.sin(latitudes)]))
    vertices = unit * radii
    vertices[..., 2] += np.repeat([-half_length, half_length], _RINGS + 1)[:, None]
    return vertices.reshape(-1, 3), _sheet(*unit.shape[:2]), (unit / radii).reshape(-1, 3)


def _cylinder(radius: float, half: float, _: float) -> tuple[Array, ...]:
    vertices = _turned(np.array([(0, -half), (radius, -half), (radius, half), (0, half)]))
    return vertices.reshape(-1, 3), _sheet(*vertices.shape[:2])


def _box(*halves: float) -> tuple[Array, ...]:
    ring = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1), (1, 1)])
    levels = ((0, -1), (1, -1), (1, 1), (0, 1))
    corners = [(*width * corner, z) for width, z in levels for corner in ring]
    return np.array(corners) * halves, _sheet(len(levels), len(ring))


def _plane(*_: float) -> tuple[Array, ...]:
    """It collides everywhere, whatever its size. The page keeps it under the camera."""
    return np.array([(x, y, 0) for y in (-1, 1) for x in (-1, 1)]), _sheet(2, 2)


def _mesh(model: mujoco.MjModel, i: int) -> tuple[Array, ...]:
    vertices = model.mesh_vert[model.mesh_vertadr[i] :][: model.mesh_vertnum[i]]
    return vertices, model.mesh_face[model.mesh_faceadr[i] :][: model.mesh_facenum[i]]


def _terrain(model: mujoco.MjModel, i: int) -> tuple[Array, ...]:
    rows, columns = model.hfield_nrow[i], model.hfield_ncol[i]
    x, y = np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows))
    heights = model.hfield_data[model.hfield_adr[i] :][: rows * columns]
    vertices = np.column_stack([x.ravel(), y.ravel(), heights]) * model.hfield_size[i, :3]
    return vertices, _sheet(rows, columns)


_PRIMITIVES: dict[Any, Any] = {
    _KIND.mjGEOM_PLANE: _plane,
    _KIND.mjGEOM_SPHERE: lambda radius, *_: _rounded((radius,) * 3),
    _KIND.mjGEOM_CAPSULE: lambda radius, half, _: _rounded((radius,) * 3, half),
    _KIND.mjGEOM_ELLIPSOID: lambda *radii: _rounded(radii),
    _KIND.mjGEOM_CYLINDER: _cylinder,
    _KIND.mjGEOM_BOX: _box,
}
_STORED = {_KIND.mjGEOM_MESH: _mesh, _KIND.mjGEOM_SDF: _mesh, _KIND.mjGEOM_HFIELD: _terrain}
