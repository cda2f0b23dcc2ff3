"""The layers of an environment: its wrappers, its spaces and its time limit."""

import re
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv, VectorWrapper

from option_zoo.base import OptionZooError
from option_zoo.base.importing import ORIGIN

AnyEnv = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]

# Wrappers that change neither the robot nor what it is paid for.
_BYSTANDERS = {
    "Autoreset",
    "DictInfoToList",
    "EndOnDivergence",
    "HumanRendering",
    "Monitor",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
}
# Those with a `step` of their own that pass observations and actions through as they are.
_HARMLESS = _BYSTANDERS | {"ClipReward", "NormalizeReward", "TransformReward"}


def spaces_of(env: Any) -> tuple[gym.Space[Any], gym.Space[Any]]:
    """The observation and action spaces of one environment."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    if not isinstance(env, gym.Env):
        advice = f" Make one with option_zoo.make_env({env!r})." if isinstance(env, str) else ""
        if hasattr(env, "step_wait"):
            advice = " For Stable-Baselines3's VecEnv, pass one of its .envs, or use gym.make_vec."
        raise OptionZooError(
            f"Expected a Gymnasium Env or VectorEnv, not {type(env).__name__}.{advice}"
        )
    if not (hasattr(env, "observation_space") and hasattr(env, "action_space")):
        raise OptionZooError("The environment must set observation_space and action_space.")
    return env.observation_space, env.action_space


def layers_of(env: Any) -> Iterator[Any]:
    """Wrappers from the outside in, into the first member of a SyncVectorEnv, then the core."""
    yield env
    if isinstance(env, gym.Wrapper | VectorWrapper):
        yield from layers_of(env.env)
    elif isinstance(env, gym.vector.SyncVectorEnv):
        yield from layers_of(env.envs[0])


def origin_of(env: gym.Env[Any, Any]) -> tuple[str, dict[str, Any]] | None:
    """The id and arguments that made it."""
    spec = env.unwrapped.spec
    return vars(env).get(ORIGIN) or (None if spec is None else (spec.id, spec.kwargs))


def time_limit(env: AnyEnv) -> int | None:
    for layer in layers_of(env):
        for limit in (
            getattr(layer, "_max_episode_steps", None),
            getattr(layer, "max_episode_steps", None),
            getattr(layer.spec, "max_episode_steps", None) if layer is env else None,
        ):
            if limit is not None:
                return limit
    return None


def may_change_signals(layer: Any) -> bool:
    return isinstance(layer, gym.Wrapper | VectorWrapper) and _changes_signals(type(layer))


def _changes_signals(wrapper: Any) -> bool:
    steps = (gym.Wrapper, gym.RewardWrapper, VectorWrapper, gym.vector.VectorRewardWrapper)
    return wrapper.__name__ not in _HARMLESS and all(wrapper.step is not x.step for x in steps)


def remote_wrappers(env: Any) -> dict[str, bool]:
    """Those in an AsyncVectorEnv's processes that change signals, and whether each still adapts.

    They are known only by the names that a wrapper prints.
    """
    if not isinstance(env, gym.vector.AsyncVectorEnv):
        return {}
    classes: list[Any] = [gym.Wrapper]
    for each in classes:
        classes += each.__subclasses__()
    changing = {each.__name__ for each in classes if _changes_signals(each)}
    names = re.findall(r"<(\w+)", env.call("__str__")[0])
    updating = bool(core_attribute(env, "update_running_mean"))
    return {x: updating and "Normalize" in x for x in names if x in changing}


def core_attribute(core: Any, name: str) -> Any:
    if isinstance(core, gym.vector.AsyncVectorEnv):
        return core.get_attr(name)[0] if core.call("has_wrapper_attr", name)[0] else None
    return getattr(getattr(core, "ant_env", core), name, None)  # Gymnasium-Robotics' AntMaze.


def attribute_of(env: AnyEnv, name: str) -> Any:
    """That of the outermost layer that has it, or None."""
    found = (getattr(layer, name, None) for layer in layers_of(env))
    return next((value for value in found if value is not None), None)


def task_wrappers(env: AnyEnv) -> list[str]:
    """The names of those that may change the task or the robot, outermost first."""
    wrappers = (x for x in layers_of(env) if isinstance(x, gym.Wrapper | VectorWrapper))
    return [name for x in wrappers if (name := type(x).__name__) not in _BYSTANDERS]
