"""The MuJoCo model of the maze ant, built from the `ant.xml` that Gymnasium installs."""

from importlib.resources import files

import mujoco

from option_zoo.base import OptionZooError, suggest
from option_zoo.envs.mazes import ARENA, BLOCK_HALF_SIZE, START, Maze, cell_centre

CONTROL_PERIOD = 0.025

# Integrator and substeps. "fast" is for training: it costs an eighth of "exact", on which we score.
PHYSICS = {
    "exact": (mujoco.mjtIntegrator.mjINT_RK4, 5),
    "fast": (mujoco.mjtIntegrator.mjINT_EULER, 2),
}


def build_model(maze: Maze, physics: str) -> mujoco.MjModel:
    """Every maze gives a model of the same size, so that one batch can step them all."""
    if physics not in PHYSICS:
        raise OptionZooError(f"Unknown physics {physics!r}. {suggest(str(physics), PHYSICS)}")
    spec = mujoco.MjSpec.from_file(str(files("gymnasium") / "envs/mujoco/assets/ant.xml"))
    spec.option.integrator, substeps = PHYSICS[physics]
    spec.option.timestep = CONTROL_PERIOD / substeps
    for geom in spec.geoms:
        geom.density *= 41.27
    torso = spec.body("torso")
    torso.pos = (*START, 0.6)
    torso.add_geom(
        name="head",
        type=mujoco.mjtGeom.mjGEOM_SPHERE,
        size=(0.25, 0, 0),
        pos=(0.4, 0, 0.25),
        density=0.41,
    )
    spec.geom("floor").size = (60, 60, 1)
    spec.texture("texplane").rgb1 = (0.65, 0.65, 0.65)  # A calmer floor than black and white.

    def add_box(centre: tuple[float, float, float], half_x: float, half_y: float) -> None:
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            pos=centre,
            size=(half_x, half_y, 5),
            conaffinity=1,
            rgba=(0.45, 0.5, 0.6, 0.5),
        )

    for x, y in zip(*ARENA, strict=True):
        add_box((x, 0, 5), 0.3, 24)
        add_box((24, y, 5), 24, 0.3)
    for cell in range(9):
        add_box(
            (*cell_centre(cell), -100 if cell in maze.cells else 5),
            BLOCK_HALF_SIZE,
            BLOCK_HALF_SIZE,
        )
    spec.worldbody.add_site(pos=(*maze.goal, 0.5), size=(1, 1, 1), rgba=(0.1, 0.8, 0.2, 0.8))
    return spec.compile()
