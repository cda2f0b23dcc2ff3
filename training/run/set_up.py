"""From a recipe to a new model, with every check that can be made before training."""

from typing import Any

import torch

from option_zoo.base import OptionZooError
from option_zoo.learning.model.hierarchy import OptionsModel
from option_zoo.methods import make_rule
from option_zoo.rollout.introspection import AnyEnv, spaces_of
from option_zoo.rollout.robots import describe_robot
from option_zoo.runtime.features import Select
from option_zoo.runtime.hierarchy import Hierarchy
from option_zoo.runtime.networks import Mlp
from option_zoo.runtime.spec.robot import Robot
from option_zoo.runtime.spec.spaces import entries_of, leaves_of

from ..base.family import Family, Task
from ..base.symmetry import Symmetry
from ..base.team import Team
from ..base.trainer import Context
from .recipe import Model, Recipe


def set_up(
    recipe: Recipe, family: Family, team: Team, device: torch.device
) -> tuple[Context, Robot]:
    tasks = recipe.tasks
    with family.make(tasks.train[0]) as env:
        layout = recipe.model or _spaces_only(env)
        model = OptionsModel(Hierarchy.new(layout.architecture(env, recipe.postures)))
        robot, spaces = _named(describe_robot(env), layout.actuator_names), spaces_of(env)
    # Find a bad task or keyword now, and not after the phases before it have run.
    trials: list[tuple[Task, Task]] = [(task, {}) for task in tasks.train[1:]]
    for task, extra in trials + [(tasks.train[0], each.env_kwargs) for each in recipe.phases]:
        with family.make(task, **extra) as env:
            if not _offers(spaces_of(env), spaces):
                raise OptionZooError(
                    f"Tasks must share their spaces, but {task} has {spaces_of(env)} and "
                    f"{tasks.train[0]} has {spaces}."
                )
    model.initialise(layout.initial_std, layout.initial_termination, recipe.seed)
    if layout.initial_lean:
        model.lean(layout.initial_lean)
    rule, *others = (make_rule(recipe.adaptation, n) for n in (None, *recipe.adaptation.others))
    for each in (rule, *others):
        each.check(model.architecture)
    context = Context(model.to(device), rule, family, tasks.train, tasks.max_episode_steps, team)
    context.other_rules = tuple(others)
    context.check_fields(*recipe.sensors, label="field in [sensors]")
    for name, sensor in recipe.sensors.items():
        if not sensor.fits(size := model.architecture.observation.count(name)):
            raise OptionZooError(f"The lists of sensors.{name} must each have {size} entries.")
    if layout.symmetry is not None:
        context.symmetry = Symmetry(layout.symmetry, model)
        context.symmetry.tie()
    for phase in recipe.phases:
        phase.check(context)
    return context, robot


def _offers(found: tuple[Any, Any], wanted: tuple[Any, Any]) -> bool:
    """A Dict may have further entries, which the model does not read unless it looks for them."""
    ours, theirs = ({key: part for key, _, part in leaves_of(x[0])} for x in (wanted, found))
    return found[1] == wanted[1] and all(theirs.get(key) == part for key, part in ours.items())


def _spaces_only(env: AnyEnv) -> Model:
    """Stands in where a flat baseline, which has its own networks, needs no model."""
    linear = Mlp(inputs=(Select(fields=(entries_of(spaces_of(env)[0])[0].key or "observation",)),))
    return Model(options=1, sub_policy=linear, termination=linear, high_level=linear)


def _named(robot: Robot, actuators: tuple[str, ...]) -> Robot:
    if actuators and not len(set(actuators)) == len(actuators) == len(robot.actuators):
        raise OptionZooError(f"actuator_names must give {len(robot.actuators)} different names.")
    return robot.replace(actuators=actuators or robot.actuators)
