"""Options that read their command from a field, which a person may fill in."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from option_zoo.base import Array
from option_zoo.runtime.spec.architecture import Architecture


class Joystick(NamedTuple):
    """The columns of an option's command in the flat observation, and its range."""

    columns: list[int]
    low: Array
    high: Array


def _command_fields(layout: Architecture) -> dict[int, str]:
    fields = (layout.sub_policy.command_field(option, layout) for option in range(layout.count))
    return {option: name for option, name in enumerate(fields) if name is not None}


def joysticks(layout: Architecture) -> dict[int, Joystick]:
    """By option. A limit that is not known is taken to be 1 from zero, or from the other limit."""
    found = {}
    for option, name in _command_fields(layout).items():
        ranges = layout.sub_policy.command_ranges(option)
        assert ranges is not None
        low, high = ranges.limits()
        low = np.where(np.isfinite(low), low, np.minimum(high, 0) - 1)
        high = np.where(np.isfinite(high), high, np.maximum(low, 0) + 1)
        found[option] = Joystick(layout.observation.columns(name), low, high)
    return found


def with_command_keys(env: gym.Env[Any, Any], layout: Architecture) -> gym.Env[Any, Any]:
    """With zeros under each key that holds a command, and that `env` does not offer."""
    spec, space = layout.observation, env.observation_space
    if not isinstance(space, gym.spaces.Dict):
        return env
    keys = {spec.fields[name].key for name in _command_fields(layout).values()} - set(space)
    zeros = {
        x.key: np.zeros(x.shape, np.float32) for x in spec.entries if x.key in keys and not x.path
    }
    if not zeros:
        return env
    boxes = {key: gym.spaces.Box(-np.inf, np.inf, x.shape) for key, x in zeros.items()}
    wider = gym.spaces.Dict([*space.items(), *boxes.items()])
    return gym.wrappers.TransformObservation(env, lambda obs: {**obs, **zeros}, wider)
