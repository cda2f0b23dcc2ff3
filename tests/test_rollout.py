import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from tiny import Corridor, left_and_right

from option_zoo import OptionZooError


class Countdown(Corridor):
    """Observes (steps so far, steps in all). Even lengths terminate and odd ones are truncated."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._length = 2 + (seed or 0) % 5
        return np.float32([0, self._length]), {}

    def step(self, action):
        done = super().step(action)[3]
        even = self._length % 2 == 0
        obs = np.float32([self._time, self._length])
        return obs, 1.0, done and even, done and not even, {"is_success": done and even}


def vector(count, mode=AutoresetMode.NEXT_STEP, make=Countdown):
    return SyncVectorEnv([make] * count, autoreset_mode=mode)


@pytest.mark.parametrize(
    "make",
    [
        Countdown,
        *(lambda mode=mode: vector(3, mode) for mode in AutoresetMode),
        lambda: vector(9),
        lambda: AsyncVectorEnv([Countdown] * 2),
    ],
)
def test_no_transition_spans_a_reset(make):
    options, env = left_and_right(), make()
    options.model.termination.bias_0.fill_(-30)
    result = options.adapt(env, episodes=0).evaluate(env, episodes=5, seed=0)
    env.close()
    batch = result.episodes
    assert batch.lengths.tolist() == result.returns.tolist() == [2, 3, 4, 5, 6]
    assert batch.observations[:, 0].tolist() == batch.time.tolist()
    assert (batch.next_observations == batch.observations + np.array([1, 0])).all()
    assert batch.decided.tolist() == batch.first.tolist()
    assert np.flatnonzero(batch.terminated).tolist() == [1, 8, 19]
    assert np.flatnonzero(batch.truncated).tolist() == [4, 13]
    assert [info["is_success"] for info in batch.infos] == batch.terminated.tolist()
    assert (result.success_rate, result.termination_rate) == (0.6, 0)


@pytest.mark.parametrize("count", [1, 3, 8])
def test_updates_do_not_depend_on_the_number_of_environments(count):
    env = vector(count, make=Corridor)
    history = left_and_right().adapt(env, episodes=10).history
    assert [row["episodes"] for row in history] == [4, 8, 10]
    assert history[-1]["steps"] == sum(each.steps for each in env.envs)
    assert history[-1]["steps"] - history[-1]["surplus_steps"] == 200


@pytest.mark.parametrize(("count", "expected"), [(1, 205), (3, 204), (8, 200)])
def test_surplus_steps_count_against_the_budget(count, expected):
    env = vector(count, make=Corridor)
    history = left_and_right().adapt(env, steps=205).history
    assert history[-1]["steps"] == sum(each.steps for each in env.envs) == expected


class Reusing(gym.ObservationWrapper):
    buffer = np.zeros(2, np.float32)

    def observation(self, observation):
        self.buffer[:] = observation
        return self.buffer


@pytest.mark.parametrize(
    "make", [lambda: Reusing(Countdown()), lambda: SyncVectorEnv([Countdown], copy=False)]
)
def test_an_environment_may_reuse_its_array(make):
    env = make()
    batch = left_and_right().adapt(env, episodes=0).evaluate(env, episodes=2).episodes
    assert batch.observations[:, 0].tolist() == [0, 1, 0, 1, 2]


def test_success_at_any_step_and_discounting():
    class Visits(Countdown):
        def step(self, action):
            return *super().step(action)[:4], {"success": self._time == 3}

    policy = left_and_right().adapt(Corridor(), episodes=0)
    result = policy.evaluate(Visits(), episodes=4, discount=0.5)
    assert result.success_rate == 0.75
    assert result.returns.tolist() == [1.5, 1.75, 1.875, 1.9375]
    assert policy.evaluate(Corridor(), deterministic=True).success_rate is None
    assert policy.evaluate(Corridor(), deterministic=True).option_usage.tolist() == [1, 0]


@pytest.mark.parametrize("batched", [False, True])
def test_an_endless_episode_names_the_argument_that_cuts_it(batched, monkeypatch):
    monkeypatch.setattr("option_zoo.rollout.collector.LONGEST_UNLIMITED_EPISODE", 50)

    def make(wrap=lambda env: env):
        return (
            vector(2, make=lambda: wrap(Corridor(length=-1)))
            if batched
            else wrap(Corridor(length=-1))
        )

    policy = left_and_right().adapt(make(), episodes=0)
    with pytest.raises(OptionZooError, match="max_episode_steps"):
        policy.adapt(make())
    assert policy.evaluate(make(), max_episode_steps=60).episodes.lengths.tolist() == [60] * 10
    limited = make(lambda env: gym.wrappers.TimeLimit(env, 70))
    assert policy.evaluate(limited, episodes=1).episodes.lengths.tolist() == [70]
