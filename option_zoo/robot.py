"""What an environment says about its robot: period, names, mass and wrappers. Never its task."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv, VectorWrapper
from pydantic import PositiveFloat, PositiveInt

from option_zoo.errors import OptionZooError
from option_zoo.model.spaces import action_of
from option_zoo.schema import Schema

AnyEnv = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]

# Wrappers with a `step` of their own that pass observations and actions through as they are.
_HARMLESS = {
    "Autoreset",
    "ClipReward",
    "DictInfoToList",
    "HumanRendering",
    "Monitor",
    "NormalizeReward",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
    "TransformReward",
}


class Robot(Schema):
    """`wrappers` are those that may change observations or actions, outermost first.

    `dt` is the period inside them, and each action lasts `action_repeats` such periods.
    """

    dt: PositiveFloat | None = None
    action_repeats: PositiveInt = 1
    actuators: tuple[str, ...] = ()
    joints: tuple[str, ...] = ()
    mass: float | None = None
    wrappers: tuple[str, ...] = ()
    wrappers_still_updating: tuple[str, ...] = ()

    @property
    def control_period(self) -> float | None:
        return self.dt and round(self.dt * self.action_repeats, 9)

    def filled_from(self, known: "Robot") -> "Robot":
        """What an environment does not tell is taken to be as before."""
        return self.replace(
            dt=self.dt or known.dt,
            action_repeats=known.action_repeats if self.wrappers == known.wrappers else 1,
            actuators=known.actuators if _unnamed(self.actuators) else self.actuators,
        )


def _unnamed(names: tuple[str, ...]) -> bool:
    return names == tuple(f"action_{i}" for i in range(len(names)))


def spaces_of(env: Any) -> tuple[gym.Space[Any], gym.Space[Any]]:
    """The observation and action spaces of one environment."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    if not isinstance(env, gym.Env):
        advice = f" Make one with option_zoo.make_env({env!r})." if isinstance(env, str) else ""
        raise OptionZooError(
            f"Expected a Gymnasium Env or VectorEnv, not {type(env).__name__}.{advice}"
        )
    if not (hasattr(env, "observation_space") and hasattr(env, "action_space")):
        raise OptionZooError("The environment must set observation_space and action_space.")
    return env.observation_space, env.action_space


def _layers(env: Any) -> Iterator[Any]:
    """Wrappers from the outside in, into the first member of a SyncVectorEnv, then the core."""
    yield env
    if isinstance(env, gym.Wrapper | VectorWrapper):
        yield from _layers(env.env)
    elif isinstance(env, gym.vector.SyncVectorEnv):
        yield from _layers(env.envs[0])


def time_limit(env: AnyEnv) -> int | None:
    for layer in _layers(env):
        for limit in (
            getattr(layer, "_max_episode_steps", None),
            getattr(layer, "max_episode_steps", None),
            getattr(layer.spec, "max_episode_steps", None) if layer is env else None,
        ):
            if limit is not None:
                return limit
    return None


def _may_change_signals(layer: Any) -> bool:
    if not isinstance(layer, gym.Wrapper | VectorWrapper) or type(layer).__name__ in _HARMLESS:
        return False
    steps = (gym.Wrapper, gym.RewardWrapper, VectorWrapper, gym.vector.VectorRewardWrapper)
    return all(type(layer).step is not base.step for base in steps)


def _core_attribute(core: Any, name: str) -> Any:
    if isinstance(core, gym.vector.AsyncVectorEnv):
        return core.get_attr(name)[0] if core.call("has_wrapper_attr", name)[0] else None
    return getattr(getattr(core, "ant_env", core), name, None)  # Gymnasium-Robotics' AntMaze.


def describe_robot(env: AnyEnv) -> Robot:
    layers = list(_layers(env))
    period, model = (_core_attribute(layers[-1], name) for name in ("dt", "model"))
    action = action_of(spaces_of(env)[1])
    count = action.size if action.kind == "box" else 1
    facts: dict[str, Any] = {"actuators": [f"action_{i}" for i in range(count)]}
    if hasattr(model, "actuator_trnid"):
        facts["joints"] = joints = [model.joint(i).name for i in range(model.njnt)]
        facts["mass"] = round(float(model.body_mass.sum()), 6)
        for i in range(count if model.nu == count else 0):
            driven = joints[model.actuator_trnid[i, 0]] if model.actuator_trntype[i] == 0 else ""
            facts["actuators"][i] = model.actuator(i).name or driven or f"action_{i}"
    if len(set(facts["actuators"])) < count:  # Several actuators drive one joint.
        facts["actuators"] = [f"action_{i}" for i in range(count)]
    changing = [layer for layer in layers if _may_change_signals(layer)]
    return Robot(
        dt=round(period, 9) if isinstance(period, float) and period > 0 else None,
        wrappers=tuple(type(layer).__name__ for layer in changing),
        wrappers_still_updating=tuple(
            type(layer).__name__ for layer in changing if getattr(layer, "update_running_mean", 0)
        ),
        **facts,
    )


@dataclass
class _Calls:
    outer: int = 0
    inner: int = 0

    @property
    def repeats(self) -> int:
        """Rounded up, since the end of an episode can cut a repeat short."""
        return max(1, math.ceil(self.inner / max(self.outer, 1) - 0.05))


@contextmanager
def counting_repeats(env: AnyEnv) -> Iterator[_Calls]:
    """Count the core's steps for each step through the wrappers, which `dt` cannot know."""
    layers, calls = list(_layers(env)), _Calls()
    outermost = next(filter(_may_change_signals, layers), None)
    watched = {} if outermost is None else {"outer": outermost, "inner": layers[-1]}
    own_steps = {name: vars(layer).get("step") for name, layer in watched.items()}

    def counted(name: str, step: Any) -> Any:
        def call(action: Any) -> Any:
            setattr(calls, name, getattr(calls, name) + 1)
            return step(action)

        return call

    for name, layer in watched.items():
        layer.step = counted(name, layer.step)
    try:
        yield calls
    finally:
        for name, layer in watched.items():
            del layer.step
            if own_steps[name] is not None:
                layer.step = own_steps[name]


def differences(trained: Robot, found: Robot) -> list[str]:
    """How `found` differs from `trained`, in what both of them tell."""
    notes = []
    for name, unit in (("control_period", "s"), ("mass", "kg")):
        old, new = getattr(trained, name), getattr(found, name)
        if old and new and not math.isclose(old, new, rel_tol=0.01):
            notes.append(f"its {name.replace('_', ' ')} is {new:g} {unit}, not {old:g} {unit}")
    for name in ("actuators", "joints"):
        old, new = getattr(trained, name), getattr(found, name)
        if old != new and not _unnamed(old) and not _unnamed(new):
            notes.append(f"its {name} are {list(new)}, not {list(old)}")
    if found.wrappers != trained.wrappers:
        notes.append(
            f"its wrappers that may change observations or actions are {list(found.wrappers)}, "
            f"not {list(trained.wrappers)}"
        )
    return notes
