"""What a run takes from the options that it starts from, besides their weights."""

from pathlib import Path

from option_zoo.base import OptionZooError
from option_zoo.rollout.names import positions
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.config import Config
from option_zoo.runtime.spec.robot import Robot
from option_zoo.runtime.spec.sensors import Sensor
from option_zoo.storage.folder import RECIPE
from option_zoo.storage.zoo import postures_of, sensors_of

from .folder import Position, check_same_training
from .recipe import Recipe, read_recipe


def check_motors(start: Config, robot: Robot) -> None:
    """Weights are taken as they are, so each output must drive the motor that it drove before."""
    old, new = start.robot.actuators, robot.actuators
    if (order := positions(new, old)) and order != sorted(order):
        raise OptionZooError(
            f"{start.name} drives its motors in the order {list(old)}, and the recipe's "
            f"environment takes {list(new)}. List them in the first order there, or import the "
            "options for that environment with from_policies."
        )


def position_after(folder: Path, start: Config, recipe: Recipe) -> Position:
    """Where the run that made a checkpoint ended. `recipe` must be that run's, with more phases.

    It may name another method to adapt by, if none of those phases used the old one.
    """
    name, origin = f"{start.name}@v{start.version}", start.provenance
    if not 0 < (done := len(origin.phases)) < len(recipe.phases):
        raise OptionZooError(
            f"{name} has been through {done} phases, and the recipe has {len(recipe.phases)}. To "
            "extend a checkpoint, add phases at the end of its own recipe."
        )
    old = read_recipe(folder / RECIPE)
    same = recipe.replace(name=old.name, version=old.version, phases=recipe.phases[:done])
    same_method = recipe.adaptation.method == old.adaptation.method
    if not same_method and not any(phase.uses_rule for phase in old.phases):
        same = same.replace(adaptation=old.adaptation)
    check_same_training(old, same, f"extend {name}")
    return Position(
        phase=done,
        rule=start.adaptation.settings if same_method else None,
        initialised_from=origin.initialised_from,
        commits=origin.commit.split("+") if origin.commit else (),
        log=[{"phase": i, "update": 0, **dict(each)} for i, each in enumerate(origin.phases)],
    )


def sensors_for(recipe: Recipe, layout: Architecture, start: Config | None) -> dict[str, Sensor]:
    """The recipe's, and those of `start` where it gives none."""
    if start is None:
        return recipe.sensors
    same = _same_fields(start, layout)
    return {name: each for name, each in sensors_of(start).items() if name in same} | recipe.sensors


def with_postures(layout: Architecture, start: Config) -> Architecture:
    """With those of `start`, unless the recipe gives its own."""
    postures, same = postures_of(start), _same_fields(start, layout)
    if layout.postures is not None or (start.architecture.postures is None and not postures):
        return layout
    renamed = dict(zip(start.architecture.option_names, layout.option_names, strict=True))
    return layout.replace(
        postures={
            name: each.replace(options=[renamed[option] for option in each.options])
            for name, each in postures.items()
            if same.issuperset(each.fields)
        }
    )


def _same_fields(start: Config, layout: Architecture) -> set[str]:
    old, new = start.architecture.observation.fields, layout.observation.fields
    return {name for name in old if old[name] == new.get(name)}
