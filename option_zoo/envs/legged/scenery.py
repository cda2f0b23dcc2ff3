"""The floor and what stands on it, in a MuJoCo model."""

import mujoco

from option_zoo.envs.legged.robot import Scenery

PAVEMENT, DEPTH = 1.5, 0.5  # A pavement's width, and that of the road between two; its thickness.
POST_HEIGHT = 0.6
_SHAPE = mujoco.mjtGeom
_SOLID, _FOR_SHOW = {"contype": 1, "conaffinity": 0}, {"contype": 0, "conaffinity": 0}
_STONE = (0.45, 0.5, 0.6, 1)


def furnish(spec: mujoco.MjSpec, scenery: Scenery) -> None:
    """The bodies that a task moves are the pavements, then the posts, and last the goal's mark."""
    world = spec.worldbody
    checks = {"builtin": mujoco.mjtBuiltin.mjBUILTIN_CHECKER, "width": 64, "height": 64}
    tints = {"rgb1": (0.82, 0.84, 0.86), "rgb2": (0.7, 0.73, 0.76)}
    spec.add_texture(name="tiles", type=mujoco.mjtTexture.mjTEXTURE_2D, **checks, **tints)
    material = spec.add_material(name="tiles", texuniform=True, texrepeat=(2, 2))
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "tiles"
    world.add_geom(
        name="floor", type=_SHAPE.mjGEOM_PLANE, size=(0, 0, 1), material="tiles", **_SOLID
    )
    for x, y, half in scenery.walls:
        box = {"pos": (x, y, 0.25), "size": (half, half, 0.25), "friction": (0.3, 0, 0)}
        world.add_geom(type=_SHAPE.mjGEOM_BOX, rgba=_STONE, priority=2, **box, **_SOLID)
    world.add_light(dir=(0.3, 0.3, -1), type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
    for _ in range(scenery.pavements):
        slab = {"pos": (0, 0, -DEPTH / 2), "size": (PAVEMENT / 2, 20, DEPTH / 2)}
        body = world.add_body(mocap=True, pos=(0, 0, -DEPTH))
        body.add_geom(type=_SHAPE.mjGEOM_BOX, mass=0, rgba=(0.6, 0.6, 0.58, 1), **slab, **_SOLID)
    for radius in scenery.posts:
        post = {"pos": (0, 0, POST_HEIGHT / 2), "size": (radius, POST_HEIGHT / 2, 0)}
        body = world.add_body(mocap=True)
        body.add_geom(type=_SHAPE.mjGEOM_CYLINDER, mass=0, rgba=_STONE, **post, **_FOR_SHOW)
    disc = {"size": (0.3, 0.002, 0), "rgba": (0.9, 0.3, 0.2, 1)}
    world.add_body(mocap=True).add_geom(type=_SHAPE.mjGEOM_CYLINDER, mass=0, **disc, **_FOR_SHOW)
