"""From a recipe to a new model, with every check that can be made before training."""

import torch

from option_zoo.errors import OptionZooError
from option_zoo.methods import make_rule
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.initial import initialise
from option_zoo.robot import Robot, describe_robot, spaces_of

from .family import Family, Task
from .recipe import Recipe
from .symmetry import Symmetry
from .team import Team
from .trainer import Workshop


def set_up(
    recipe: Recipe, family: Family, team: Team, device: torch.device
) -> tuple[Workshop, Robot]:
    tasks = recipe.tasks
    with family.make(tasks.train[0]) as env:
        model = OptionsModel(recipe.model.architecture(env))
        robot, spaces = _named(describe_robot(env), recipe.model.actuator_names), spaces_of(env)
    # Find a bad task or keyword now, and not after the phases before it have run.
    trials: list[tuple[Task, Task]] = [(task, {}) for task in tasks.train[1:]]
    for task, extra in trials + [(tasks.train[0], each.env_kwargs) for each in recipe.phases]:
        with family.make(task, **extra) as env:
            if spaces_of(env) != spaces:
                raise OptionZooError(
                    f"Tasks must share their spaces, but {task} has {spaces_of(env)} and "
                    f"{tasks.train[0]} has {spaces}."
                )
    initialise(model, recipe.model.initial_std, recipe.model.initial_termination, recipe.seed)
    rule = make_rule(recipe.adaptation)
    rule.check(model)
    shop = Workshop(model.to(device), rule, family, tasks.train, tasks.max_episode_steps, team)
    if recipe.model.symmetry is not None:
        shop.symmetry = Symmetry(recipe.model.symmetry, model)
        shop.symmetry.tie()
    for phase in recipe.phases:
        phase.check(shop)
    return shop, robot


def _named(robot: Robot, actuators: tuple[str, ...]) -> Robot:
    if actuators and not len(set(actuators)) == len(actuators) == len(robot.actuators):
        raise OptionZooError(f"actuator_names must give {len(robot.actuators)} different names.")
    return robot.replace(actuators=actuators or robot.actuators)
