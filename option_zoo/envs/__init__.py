"""Our tasks, registered with Gymnasium on import, and `make_env`."""

from typing import Any

import gymnasium as gym

from option_zoo.errors import OptionZooError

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
