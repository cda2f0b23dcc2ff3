"""Our tasks, registered with Gymnasium on import, and `make_env`."""

import re
from typing import Any

import gymnasium as gym

from option_zoo.base import OptionZooError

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
    """`gymnasium.make`, with Gymnasium-Robotics registered and working."""
    if not id.startswith("option_zoo/"):
        from option_zoo.envs.robotics import register_robotics

        register_robotics()
    try:
        return gym.make(id, **kwargs)
    except (gym.error.Error, ModuleNotFoundError, TypeError) as error:
        raise OptionZooError(f"Cannot make the environment {id!r}: {error}") from error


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
