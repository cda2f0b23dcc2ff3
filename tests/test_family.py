"""How training makes the environments of a family of tasks."""

import gymnasium as gym
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from tiny import Corridor

from option_zoo.training.base.family import Family


class Corridors(SyncVectorEnv):
    """A user's own vector environment."""

    task_keywords = ("goal",)

    def __init__(self, num_envs, tasks, autoreset_mode, length):
        makers = [lambda task=task: Corridor(length=length, **task) for task in tasks]
        super().__init__(makers, autoreset_mode=autoreset_mode)


@pytest.mark.parametrize(
    ("env", "tasks", "made"),
    [
        ("option_zoo/Taxi-v0", [{"task": 1}, {"task": 2}], "TaxiVectorEnv"),
        ("option_zoo/Taxi-v0", [{"task": 1}, {"max_episode_steps": 9}], "SyncVectorEnv"),
        (
            "option_zoo/AntMaze-v0",
            [{"task": 1}, {"cells": [3], "goal": (8, 0)}],
            "AntMazeVectorEnv",
        ),
        ("option_zoo/AntRoom-v0", [{"layout": 1}, {}], "AntRoomVectorEnv"),
        ("option_zoo/Go2-v0", [{"distance": (1, 2)}, {"goal_speed": 0.1}], "Navigation"),
        ("option_zoo/FetchBlocks-v0", [{"task": "stack"}] * 2, "Blocks"),
        ("option_zoo/FetchBlocks-v0", [{"task": "stack"}, {"task": "single"}], "SyncVectorEnv"),
        ("option_zoo/FetchBlocks-v0", [{"id": "FetchReach-v4"}] * 2, "FetchVectorEnv"),
        ("CartPole-v1", [{}, {}], "SyncVectorEnv"),  # Its vector form always resets itself.
    ],
)
def test_tasks_share_a_batch_where_the_environment_says_that_they_can(env, tasks, made):
    batch = Family(env, {}).make_vector(tasks)
    assert type(batch).__name__ == made
    assert (batch.num_envs, batch.metadata["autoreset_mode"]) == (2, AutoresetMode.DISABLED)


@pytest.mark.parametrize("name", ["Corridors-v0", "test_family:Corridors-v0"])
def test_a_users_environment_says_so_in_the_same_way(name, monkeypatch):
    spec = EnvSpec("Corridors-v0", "tiny:Corridor", vector_entry_point=Corridors)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    batch = Family(name, {"length": 7}).make_vector([{"goal": 1}, {"goal": -1}])
    assert isinstance(batch, Corridors)
    assert (batch.get_attr("_goal"), batch.get_attr("_length")) == ((1, -1), (7, 7))
