"""Which method `adapt` takes when none is named."""

import re
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from test_motion import MOTION
from tiny import Corridor, left_and_right, same_tensors
from tiny_tasks import Chase, blind_compass, gained

import option_zoo
from option_zoo import (
    Options,
    OptionZooError,
    OptionZooWarning,
    Policy,
    load,
    load_policy,
    make_env,
)
from option_zoo.methods import General
from option_zoo.runtime.spec.config import Adaptation
from option_zoo.storage.zoo import locate


def with_method(options, method, **settings):
    adaptation = Adaptation(method=method, episodes=24, settings=settings)
    return Options(options.config.replace(adaptation=adaptation), options.hierarchy)


class Spot(Corridor):
    """Pays 1 a step near the goal, and otherwise nothing."""

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, float(abs(obs[0] - self._goal) < 0.5), *rest


def test_the_checkpoints_own_method_stays_where_it_suits(capsys):
    policy = with_method(left_and_right(), "motion", **dict(MOTION)).adapt(Corridor(), episodes=30)
    assert policy.method == "motion"
    assert "Adapting by 'motion', the checkpoint's own" in capsys.readouterr().err


def test_a_sparse_reward_takes_motion_to_general(capsys):
    env = Spot(goal=-2, length=120)
    policy = with_method(left_and_right(), "motion").adapt(env, steps=5000)
    assert policy.method == "general"
    assert "'general'. The reward is sparse" in capsys.readouterr().err
    assert env.steps == policy.history[-1]["steps"] == 5000
    assert policy.evaluate(env, deterministic=True).mean_return > 90


def test_a_named_method_stays_and_warns():
    with pytest.warns(OptionZooWarning, match="sparse.*Try the method 'general'"):
        policy = left_and_right().adapt(Spot(length=120), episodes=3, method="motion")
    assert policy.method == "motion"


@pytest.mark.parametrize("method", ["graph", "planner"])
def test_a_method_that_refuses_the_task_gives_way(method, capsys):
    policy = with_method(blind_compass(), method).adapt(Chase(), steps=3000)
    assert f"Adapting by 'general'. The method '{method}' needs" in capsys.readouterr().err
    assert gained(policy) > 0.8


def test_entries_that_no_network_reads_take_a_rule_to_general():
    assert gained(blind_compass().adapt(Chase(), steps=4000)) > 0.8


def test_an_entry_that_does_not_matter_changes_nothing():
    noise = np.random.default_rng(0)
    space = gym.spaces.Dict(
        observation=Corridor().observation_space, hum=gym.spaces.Box(0, 1, (3,))
    )
    env = gym.wrappers.TransformObservation(
        Corridor(), lambda obs: {"observation": obs, "hum": noise.random(3)}, space
    )
    assert same_tensors(left_and_right().adapt(env), left_and_right().adapt(Corridor()))


def test_an_error_that_is_no_misfit_is_not_hidden():
    env = make_env("option_zoo/Taxi-v0", task=5)
    policy = load("taxi-famp-4opt").adapt(env, episodes=3)
    policy.hierarchy.tensors["experience.sum_counts"][0, 0, 0] = -1
    with pytest.raises(OptionZooError, match="This policy is damaged"):
        policy.adapt(env)


def test_settings_that_were_not_given_come_from_the_checkpoint():
    options = with_method(blind_compass(), "general", hold=7, discount=0.5)
    with warnings.catch_warnings(action="ignore"):
        policy = options.adapt(Chase(), episodes=2, method=General(discount=0.75))
    assert policy.method_state()["schedule"][:2].tolist() == [7, 0.75]


def test_logs_go_to_general_where_the_checkpoints_own_method_cannot_read_them():
    start = with_method(blind_compass(), "graph").adapt(Chase(), episodes=0, method="general")
    start = Policy(start.config.replace(method=None), start.hierarchy)
    assert start.update(start.evaluate(Chase(), episodes=70).episodes).method == "general"


def test_a_checkpoint_that_names_hindsight_adapts_by_general():
    assert '"hindsight"' in (locate("fetchreach-mocher-2opt") / "config.json").read_text()
    assert load_policy("fetchreach-mocher-2opt").method == "general"


def test_no_learner_is_asked_what_it_has():
    """But for users' own methods, in their adapter. The rest of `rollout` probes environments."""
    package = Path(option_zoo.__file__).parent
    files = [*package.glob("adapt/**/*.py"), *package.glob("methods/**/*.py")]
    probe = re.compile(
        r"\b(getattr|hasattr|__getattr__|isinstance(?=\((self._)?(learner|method)))\("
    )
    assert [file.name for file in files if probe.search(file.read_text("utf-8"))] == ["users.py"]


@pytest.mark.parametrize(
    ("scale", "method", "episodes"), [(1e-3, "planner", 10), (1e4, "gradient", 300)]
)
def test_the_scale_of_taxis_rewards_does_not_matter(scale, method, episodes):
    options, plain = load("taxi-famp-4opt"), make_env("option_zoo/Taxi-v0", task=4)
    scaled = gym.wrappers.TransformReward(plain, lambda reward: reward * scale)
    policy = options.adapt(scaled, method=method, episodes=episodes)
    assert policy.evaluate(plain).success_rate == 1
