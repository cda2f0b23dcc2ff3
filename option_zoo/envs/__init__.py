"""Our tasks, registered with Gymnasium on import, and `make_env`."""

import inspect
import re
from typing import Any

import gymnasium as gym

from option_zoo.base import OptionZooError
from option_zoo.base.importing import ORIGIN, imported

gym.register(
    "option_zoo/AntMaze-v0",
    entry_point="option_zoo.envs.ant_maze:AntMazeEnv",
    vector_entry_point="option_zoo.envs.ant_maze:AntMazeVectorEnv",
    max_episode_steps=1000,
)
gym.register(
    "option_zoo/AntRoom-v0",
    entry_point="option_zoo.envs.ant_room:AntRoomEnv",
    vector_entry_point="option_zoo.envs.ant_room:AntRoomVectorEnv",
    max_episode_steps=400,
)
gym.register(
    "option_zoo/Go2-v0",
    entry_point="option_zoo.envs.go2:go2",
    vector_entry_point="option_zoo.envs.go2:go2_batch",
)
gym.register(
    "option_zoo/FetchBlocks-v0",
    entry_point="option_zoo.envs.blocks:blocks",
    vector_entry_point="option_zoo.envs.blocks:Blocks",
    max_episode_steps=150,
)
gym.register(
    "option_zoo/Taxi-v0",
    entry_point="option_zoo.envs.taxi:TaxiEnv",
    vector_entry_point="option_zoo.envs.taxi:TaxiVectorEnv",
    max_episode_steps=1500,
)
gym.register(
    "option_zoo/ChangedFetch-v0",
    entry_point="option_zoo.envs.fetch:changed_fetch",
    max_episode_steps=50,
)


def make_env(id: str, **kwargs: Any) -> gym.Env[Any, Any]:
    """`gymnasium.make`, with Gymnasium-Robotics registered and working.

    `id` may also be `module:function`, for a function of your own that returns an environment.
    """
    if not id.startswith("option_zoo/"):
        from option_zoo.envs.robotics import register_robotics

        register_robotics()
    function = imported(id) if ":" in id else None
    try:
        env = gym.make(id, **kwargs) if function is None else _call(function, id, kwargs)
    except (gym.error.Error, ModuleNotFoundError, TypeError) as error:
        raise OptionZooError(f"Cannot make the environment {id!r}: {error}") from error
    if env.render_mode not in (None, "human"):
        from option_zoo.envs.rendering import render_without_display

        render_without_display(env)
    return env


def _call(function: Any, id: str, kwargs: dict[str, Any]) -> gym.Env[Any, Any]:
    given, mode = dict(kwargs), None
    try:
        inspect.signature(function).bind(**given)
    except TypeError:  # MuJoCo's environments can be told how to render afterwards.
        mode = given.pop("render_mode", None)
    env: Any = function(**given)
    if not isinstance(env, gym.Env):
        raise OptionZooError(f"{id} must return a Gymnasium Env, not {env!r:.60}.")
    if mode in env.metadata.get("render_modes", ()):
        env.unwrapped.render_mode = mode
    vars(env)[ORIGIN] = id, kwargs
    return env


def outside_reach(id: str, keywords: Any) -> str | None:
    """What making this environment would do beyond simulating: something to ask the user about."""
    if ":" in id:
        return f"import and run {id!r}"
    if isinstance(keywords, str):
        plain = re.fullmatch(r"[^/\\:~]*|option_zoo/\w+-v\d+", keywords)
        return None if plain else f"pass the environment {keywords!r:.80}, a file or a module"
    parts = list(keywords.values()) if isinstance(keywords, dict) else keywords
    found = (outside_reach(id, x) for x in parts) if isinstance(parts, list | tuple) else ()
    return next(filter(None, found), None)
