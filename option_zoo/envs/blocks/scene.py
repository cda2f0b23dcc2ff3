"""Gymnasium-Robotics' pick-and-place scene, with a second block and a marker for each goal."""

from importlib.resources import files

import mujoco
import numpy as np

from option_zoo.envs.robotics import register_robotics

SUBSTEPS = 20
# Where the stock tasks start the gripper, and the height of a block that rests on the table.
HOME, RESTING, SIDE = np.array([1.3419, 0.7491, 0.5347]), 0.4249, 0.05
DOWNWARD = (1.0, 0.0, 1.0, 0.0)
COLOURS = {"red": (0.85, 0.15, 0.1), "blue": (0.1, 0.35, 0.9)}
# The other links never reach the table, and their contacts would double the cost of a step.
_TOUCHING = ("gripper", "wrist", "forearm")


def build_model(blocks: int) -> mujoco.MjModel:
    """With one block, the other floats unseen and untouched, so that the joints are the same."""
    register_robotics()
    assets = files("gymnasium_robotics") / "envs/assets/fetch"
    spec = mujoco.MjSpec.from_file(str(assets / "pick_and_place.xml"))
    spec.delete(spec.body("object0"))
    spec.delete(spec.site("target0"))
    for geom in spec.body("robot0:mocap").geoms:
        geom.rgba = (0, 0, 0, 0)
    for geom in spec.body("robot0:base_link").find_all("geom"):
        if not any(part in geom.name for part in _TOUCHING):
            geom.contype = geom.conaffinity = 0
    cube = {"type": mujoco.mjtGeom.mjGEOM_BOX, "size": [SIDE / 2] * 3}
    for row, (name, colour) in enumerate(COLOURS.items()):
        present = int(row < blocks)
        block = spec.worldbody.add_body(
            name=name, pos=(1.15, 0.5 + 0.5 * row, RESTING), gravcomp=1 - present
        )
        block.add_joint(name=name, type=mujoco.mjtJoint.mjJNT_FREE, damping=0.01)
        block.add_geom(
            **cube, mass=2, rgba=(*colour, present), contype=present, conaffinity=present
        )
        marker = spec.worldbody.add_body(name=f"{name} goal", mocap=True)
        marker.add_site(**cube, rgba=(*colour, 0.25 * present))
    model = spec.compile()
    model.eq_data[0, :7] = (0, 0, 0, 0, 0, 0, 1)  # As the stock tasks set the hand's weld.
    return model


def home(model: mujoco.MjModel) -> mujoco.MjData:
    """The arm at rest with its gripper at `HOME`, brought there as the stock tasks bring it."""
    data = mujoco.MjData(model)
    data.joint("robot0:slide0").qpos, data.joint("robot0:slide1").qpos = 0.405, 0.48
    mujoco.mj_forward(model, data)
    data.mocap_pos[0] = data.site("robot0:grip").xpos + np.array([-0.498, 0.005, -0.231])
    data.mocap_quat[0] = DOWNWARD
    mujoco.mj_step(model, data, 10 * SUBSTEPS)
    return data
