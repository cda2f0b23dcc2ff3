"""From a recipe to a new model, with every check that can be made before training."""

import torch

from option_zoo.errors import OptionZooError
from option_zoo.methods import make_rule
from option_zoo.model.config import Mlp, Select
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.initial import initialise
from option_zoo.model.spaces import entries_of
from option_zoo.robot import AnyEnv, Robot, describe_robot, spaces_of

from .family import Family, Task
from .recipe import Model, Recipe
from .symmetry import Symmetry
from .team import Team
from .trainer import Workshop


def set_up(
    recipe: Recipe, family: Family, team: Team, device: torch.device
) -> tuple[Workshop, Robot]:
    tasks = recipe.tasks
    with family.make(tasks.train[0]) as env:
        layout = recipe.model or _spaces_only(env)
        model = OptionsModel(layout.architecture(env))
        robot, spaces = _named(describe_robot(env), layout.actuator_names), spaces_of(env)
    # Find a bad task or keyword now, and not after the phases before it have run.
    trials: list[tuple[Task, Task]] = [(task, {}) for task in tasks.train[1:]]
    for task, extra in trials + [(tasks.train[0], each.env_kwargs) for each in recipe.phases]:
        with family.make(task, **extra) as env:
            if spaces_of(env) != spaces:
                raise OptionZooError(
                    f"Tasks must share their spaces, but {task} has {spaces_of(env)} and "
                    f"{tasks.train[0]} has {spaces}."
                )
    initialise(model, layout.initial_std, layout.initial_termination, recipe.seed)
    rule, *others = (make_rule(recipe.adaptation, n) for n in (None, *recipe.adaptation.others))
    for each in (rule, *others):
        each.check(model)
    shop = Workshop(model.to(device), rule, family, tasks.train, tasks.max_episode_steps, team)
    shop.other_rules = tuple(others)
    if layout.symmetry is not None:
        shop.symmetry = Symmetry(layout.symmetry, model)
        shop.symmetry.tie()
    for phase in recipe.phases:
        phase.check(shop)
    return shop, robot


def _spaces_only(env: AnyEnv) -> Model:
    """Stands in where a flat baseline, which has its own networks, needs no model."""
    linear = Mlp(inputs=(Select(fields=(entries_of(spaces_of(env)[0])[0].key or "observation",)),))
    return Model(options=1, sub_policy=linear, termination=linear, high_level=linear)


def _named(robot: Robot, actuators: tuple[str, ...]) -> Robot:
    if actuators and not len(set(actuators)) == len(actuators) == len(robot.actuators):
        raise OptionZooError(f"actuator_names must give {len(robot.actuators)} different names.")
    return robot.replace(actuators=actuators or robot.actuators)
