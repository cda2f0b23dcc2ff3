"""The ways in which a person may reach into an environment. Each is None where it has none."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from option_zoo.base import Array
from option_zoo.rollout.introspection import attribute_of, core_attribute
from option_zoo.view.shapes import free_joint, simulation_of

Handle = Callable[[Array], None]


def goal_handle(env: gym.Env[Any, Any], observed: Array) -> Handle | None:
    """Its own `set_goal`. Or its attribute `goal`, if that is the goal that was `observed`."""
    if not len(observed):
        return None
    if callable(own := attribute_of(env, "set_goal")):
        return own
    core: Any = env.unwrapped
    held = vars(core).get("goal")
    alike = isinstance(held, np.ndarray) and held.shape == observed.shape
    if not alike or not np.allclose(held, observed, atol=1e-5):
        return None

    def set_goal(goal: Array) -> None:
        core.goal = goal.astype(core.goal.dtype)

    return set_goal


def push_handle(env: gym.Env[Any, Any]) -> Handle | None:
    """Its own `push`. Or a change in the velocity of a MuJoCo robot that is free to move."""
    if callable(own := attribute_of(env, "push")):
        return own
    simulation = simulation_of(env)
    if simulation is None or free_joint(simulation[0]) is None:
        return None

    def push(velocity: Array) -> None:
        model, data = (core_attribute(env.unwrapped, name) for name in ("model", "data"))
        data.joint(free_joint(model)).qvel[:2] += velocity

    return push
