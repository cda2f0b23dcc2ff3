import csv
import math

import gymnasium as gym
import pytest
import torch
from tiny import Corridor
from tiny_goals import POINT_RECIPE, REPLAY_PHASE, Line, Point

from option_zoo import OptionZooError
from option_zoo.learning.maths import option_critic as moc
from option_zoo.training import train

T = torch.tensor


@pytest.fixture
def trained(tmp_path):
    (path := tmp_path / "point.toml").write_text(POINT_RECIPE)
    return lambda **overrides: train(path, tmp_path / "run", overrides=overrides, progress=False)


def success(options, env):
    policy = options.adapt(env, episodes=0)
    return policy.evaluate(env, episodes=40, deterministic=True).success_rate


def test_arrival_and_update_weights_by_hand():
    odds = moc.arrival(T([0.4, 0.4]), T([[0.25, 0.75]] * 2), previous=T([0, -1]))
    torch.testing.assert_close(odds, T([[0.6 + 0.1, 0.3], [0.25, 0.75]]))
    weights = moc.update_weights(odds, T([1, 0]), eta=0.9)
    torch.testing.assert_close(weights, T([[0.63, 0.37], [0.325, 0.675]]))
    assert moc.update_weights(odds, T([1, 0]), eta=0).tolist() == [[0, 1], [1, 0]]


def test_the_successor_ratio_by_hand():
    # Option 0 acted and 1 followed: the odds are 0.2 × 0.75 from 0, and 0.5 + 0.5 × 0.75 from 1.
    ratio = moc.successor_ratio(T([[0.2, 0.5]]), T([[0.25, 0.75]]), T([0]), T([1]))
    torch.testing.assert_close(ratio, T([[1, 0.875 / 0.15]]))


@pytest.mark.parametrize(
    ("ratio", "advantage", "objective", "slope"),
    [
        (1.1, 2, 2.2, 2),
        (1.5, 2, 2.4, 0),
        (0.5, 2, 1.0, 2),
        (1.1, -2, -2.2, -2),
        (0.5, -2, -1.6, 0),
        (5.0, -2, -2.4, 0),  # PPO would give −10, with a slope of −2.
    ],
)
def test_the_policy_loss_by_hand(ratio, advantage, objective, slope):
    ratios = T([[ratio, 1.0]], requires_grad=True)
    loss = moc.policy_loss(ratios, T([float(advantage)]), T([[0.25, 0.75]]), clip=0.2)
    loss.backward()
    assert -loss.item() == pytest.approx(0.25 * objective + 0.75 * advantage)
    assert (-ratios.grad[0]).tolist() == pytest.approx([0.25 * slope, 0.75 * advantage])


def test_the_value_loss_by_hand():
    loss = moc.value_loss(T([[1.0, 5.0]]), T([2.0]), T([[0.5, 7.0]]), T([[0.4, 0.6]]))
    assert loss.item() == pytest.approx((0.4 * 0.5 * 1 + 0.6 * 2 * 9) / 2)


def test_the_choice_loss_gives_the_papers_two_gradients():
    beta, mu, q = T([0.4], requires_grad=True), T([[0.25, 0.75]], requires_grad=True), T([[1.0, 3]])
    moc.choice_loss(moc.arrival(beta, mu, T([0])), q).backward()
    assert beta.grad.item() == pytest.approx(1 - 2.5)  # Q(s, ω̄) − V(s)
    assert mu.grad[0].tolist() == pytest.approx([-0.4, -1.2])  # −β Q
    arrival = moc.value_on_arrival(T([[0.4, 1.0]]), mu.detach(), q)
    assert arrival[0].tolist() == pytest.approx([0.6 * 1 + 0.4 * 2.5, 2.5])


def test_hindsight_solves_a_sparse_task(trained):
    assert success(trained(), Point()) > 0.9


def test_plain_moc_does_not(trained):
    assert success(trained(**{"phases.0.copies": 0}), Point()) < 0.1


def test_replay_solves_it_too_with_a_buffer_that_wraps(trained):
    assert success(trained(phases=[REPLAY_PHASE]), Point()) > 0.9


def test_discrete_actions_and_single_option_updates(trained):
    options = trained(**{"tasks.env": "tiny_goals:Line", "phases.0.eta": 0})
    assert success(options, Line()) > 0.9


def test_a_family_is_relabelled_by_each_tasks_own_reward(trained):
    tasks = [{"radius": 0.15}, {"radius": 0.4, "ends": True}]
    assert success(trained(**{"tasks.train": tasks}), Point(radius=0.4)) > 0.9


def test_the_std_keeps_under_its_ceiling(trained):
    ceiling = {"start": 0.4, "end": 0.1, "updates": 4}
    options = trained(**{"phases.0.updates": 2, "phases.0.std_ceiling": ceiling})
    assert options.model.log_std.max() == pytest.approx(math.log(0.2))


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class NoRewardFunction(gym.Env):
    observation_space, action_space = Point().observation_space, Point().action_space


def doubled():
    return Doubled(Point())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"tasks.env": "test_moc:NoRewardFunction"}, "compute_reward.*has none"),
        ({"tasks.env": "test_moc:doubled"}, "reward of -2 where compute_reward gives -1"),
        ({"tasks.env": "tiny_goals:Line", "phases": [REPLAY_PHASE]}, "bounded Box"),
        ({"phases.0.strategy": "futur"}, "'future', 'final' or 'episode'"),
        ({"phases": [{"kind": "famp", "updates": 1}]}, "Set inner_method"),
        (
            {"phases": [{**REPLAY_PHASE, "emphasis": [dict(field="goal", distance=1, weight=1)]}]},  # noqa: C408
            "Unknown field 'goal'",
        ),
    ],
)
def test_what_cannot_work_is_refused_before_training(overrides, message, trained, tmp_path):
    with pytest.raises(OptionZooError, match=message):
        trained(**overrides)
    assert not (tmp_path / "run").exists()


def test_an_environment_with_no_goals_is_refused(corridor_recipe, tmp_path, cli):
    with pytest.raises(OptionZooError, match="needs a goal environment"):
        train(corridor_recipe, tmp_path, overrides={"phases": [{"kind": "moc", "updates": 1}]})
    error = cli("recipe", "moc-her", "--env", f"tiny:{Corridor.__name__}", status=1)
    assert "needs a goal environment" in error


def run_the_starter(cli, tmp_path, updates):
    """Returns the logged return of each update."""
    recipe = cli("recipe", "moc-her", "--env", "tiny_goals:Point", "--env-arg", "size=2")
    (tmp_path / "r.toml").write_text(recipe, "utf-8")
    short = [f"phases.0.updates={updates}", "phases.0.rounds=25"]
    short += ["phases.0.learning_rate=0.005", "phases.0.batch_size=64", "phases.0.critic_width=32"]
    cli("train", "r.toml", "--out", "run", *(f"--set={each}" for each in short))
    cli("benchmark", "run/checkpoint", "--allow-import", "--seeds", "0", "--steps", "0")
    with (tmp_path / "run/log.csv").open() as log:
        return [float(row["return"]) for row in csv.DictReader(log)]


def test_the_starter_recipe_trains_and_is_scored(cli, tmp_path):
    assert len(run_the_starter(cli, tmp_path, 2)) == 2
    assert "| option_1 alone |" in (tmp_path / "run/checkpoint/README.md").read_text("utf-8")


@pytest.mark.slow
def test_the_starter_recipe_learns(cli, tmp_path):
    returns = run_the_starter(cli, tmp_path, 24)
    assert returns[-1] > returns[0] + 2


@pytest.mark.parametrize(
    "phase", [{"kind": "moc"}, pytest.param(REPLAY_PHASE, marks=pytest.mark.slow)]
)
def test_a_deliberation_cost_makes_options_last(phase, tmp_path):
    (path := tmp_path / "point.toml").write_text(POINT_RECIPE)
    rates, short = [], {"updates": 12, "episodes_per_update": 10, "learning_rate": 0.02}
    for cost in (0, 5):
        phases = [phase | short | {"deliberation_cost": cost}]
        options = train(path, tmp_path / str(cost), overrides={"phases": phases}, progress=False)
        rates.append(options.adapt(Point(), episodes=0).evaluate(Point()).termination_rate)
    assert rates[1] < rates[0] / 2
