"""What a run takes from the options that it starts from, besides their weights."""

from typing import Any

from option_zoo.base import OptionZooError
from option_zoo.rollout.names import positions
from option_zoo.runtime.spec.architecture import Architecture
from option_zoo.runtime.spec.config import Config
from option_zoo.runtime.spec.robot import Robot
from option_zoo.storage.zoo import postures_of, sensors_of

from .recipe import Recipe


def check_motors(start: Config, robot: Robot) -> None:
    """Weights are taken as they are, so each output must drive the motor that it drove before."""
    old, new = start.robot.actuators, robot.actuators
    if (order := positions(new, old)) and order != sorted(order):
        raise OptionZooError(
            f"{start.name} drives its motors in the order {list(old)}, and the recipe's "
            f"environment takes {list(new)}. List them in the first order there, or import the "
            "options for that environment with from_policies."
        )


def described(recipe: Recipe, layout: Architecture, start: Config | None) -> dict[str, Any]:
    """The recipe's `sensors` and `postures`, and those of `start` where it gives none."""
    if start is None:
        return {"sensors": recipe.sensors, "postures": recipe.postures}
    old, new = start.architecture.observation.fields, layout.observation.fields
    same = {name for name in old if old[name] == new.get(name)}
    sensors = {name: each for name, each in sensors_of(start).items() if name in same}
    postures = recipe.postures
    if postures is None and (start.postures is not None or postures_of(start)):
        renamed = dict(zip(start.architecture.option_names, layout.option_names, strict=True))
        postures = {
            name: each.replace(options=[renamed[option] for option in each.options])
            for name, each in postures_of(start).items()
            if each.orientation in same
        }
    return {"sensors": sensors | recipe.sensors, "postures": postures}
