"""Which method `adapt` takes when none is named, and what it says of the result."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from test_motion import MOTION
from tiny import Corridor, left_and_right, same_tensors, wrap
from tiny_goals import Point, compass
from tiny_tasks import Chase, blind_compass, gained

from option_zoo import Options, OptionZooWarning, load, load_policy, make_env
from option_zoo.methods import General
from option_zoo.methods.trials import Scores, Settling, Trials
from option_zoo.pictures import curves
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.spec.config import Adaptation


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


@pytest.mark.parametrize("method", ["graph", "hindsight", "planner"])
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
    with pytest.warns(OptionZooWarning, match="may not be the robot"):
        assert same_tensors(left_and_right().adapt(env), left_and_right().adapt(Corridor()))


def test_history_and_the_plot_show_the_policy_apart_from_its_exploration(tmp_path):
    policy = blind_compass().adapt(Chase(), steps=4000, method=General(exploration=1))
    rows = policy.history
    assert np.mean([row["mean_return"] for row in rows[-8:] if "policy_return" not in row]) < 0.2
    assert rows[-1]["policy_return"] > 0.6
    policy.save(tmp_path)
    figure = curves.adaptation([tmp_path])
    assert figure.axes[0].lines[0].get_ydata()[-1] == rows[-1]["policy_return"]


def test_a_legend_stays_on_the_page(tmp_path):
    maze = [[1] * 12, *[[1] + [0] * 10 + [1]] * 10, [1] * 12]
    env = make_env("AntMaze_UMaze-v5", maze_map=maze)
    with warnings.catch_warnings(action="ignore"):
        load("antmaze-v5-famp-4opt").adapt(env, steps=300).save(tmp_path)
    figure = curves.adaptation([tmp_path])
    figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().width <= figure.bbox.width


def expert(env):
    options = compass(env)
    options.model.high_level.weight_0[0] = 50 * options.model.sub_policy.bias_0.T
    return wrap(options.model, options.config.robot)


def test_a_policy_that_measured_worse_is_not_handed_back_unless_the_method_was_named():
    env, poor = Point(size=2, radius=0.3), {"learning_rate": 1e-9}
    options = with_method(expert(env), "general", **poor)
    options = Options(options.config, options.hierarchy)
    with pytest.warns(OptionZooWarning, match="keeps its starting weights"):
        kept = options.adapt(env, steps=3000)
    assert same_tensors(kept, options)
    assert kept.history[-1]["steps"] == 3000
    with pytest.warns(OptionZooWarning, match="has not beaten the starting policy"):
        assert not same_tensors(options.adapt(env, steps=3000, method=General(**poor)), options)


@pytest.mark.parametrize(
    ("paired", "unbeaten", "worse"),
    [([2, 3, 4, 5], False, False), ([1, 2.1, 2.8, 4], True, False), ([-1, 0, 1, 2], True, True)],
)
def test_pairs_of_trials_by_hand(paired, unbeaten, worse):
    scores = Scores(first=[1, 2, 3, 4], paired=paired)
    assert (scores.unbeaten, scores.worse) == (unbeaten, worse)


def test_one_pair_among_ties_neither_condemns_a_policy_nor_hides_its_gain():
    ties = [0] * 7
    assert not Scores(first=[*ties, 350], paired=[*ties, 220]).worse
    assert not Scores(first=[*ties, 0], paired=[*ties, 220]).unbeaten


def test_a_trial_ends_soon_at_its_goal_but_waits_out_a_stall():
    actor = Actor(compass(Point(size=2)).hierarchy, None)
    agent = Settling(actor, Trials(1, position=slice(0, 2), goal=slice(2, 4), patience=10))
    seen = np.float32([[1, 1, 1, 1, 0, 0], [1, 1, 5, 1, 0, 0]])
    agent.start(seen, np.zeros(2, int), agent.memory(2))
    assert np.argmax([agent.stop(seen) for _ in range(50)], 0).tolist() == [9, 39]


def test_a_budget_too_small_to_change_anything_warns():
    with pytest.warns(OptionZooWarning, match="budget was too small"):
        load("fetchreach-mocher-2opt").adapt(make_env("FetchReach-v4"), episodes=2)


def test_the_closing_line_is_of_the_policy(cli):
    text = cli(
        "adapt",
        "antmaze-v5-famp-4opt",
        "--env",
        "AntMaze_UMaze-v5",
        "--steps",
        4000,
        "--out",
        "p",
        "--quiet",
    )
    assert load_policy("./p").method == "graph"
    assert load_policy("./p").history[-1]["policy_return"] > 100, text
    assert "to 0," not in text


@pytest.mark.filterwarnings("ignore:This may not be the robot")
def test_the_scale_of_taxis_rewards_does_not_matter_or_warns():
    options, plain = load("taxi-famp-4opt"), make_env("option_zoo/Taxi-v0", task=4)
    small = gym.wrappers.TransformReward(plain, lambda reward: reward / 1000)
    assert options.adapt(small).evaluate(plain).success_rate == 1
    large = gym.wrappers.TransformReward(plain, lambda reward: reward * 100)
    with pytest.warns(OptionZooWarning) as caught:
        options.adapt(large, method="gradient", episodes=30)
    assert "in proportion to the reward" in str(caught[0].message)
