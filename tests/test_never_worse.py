"""No method of ours hands back a policy that is worse than its start, and the check is cheap."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from tiny import Corridor, left_and_right, wrap
from tiny_goals import Point, compass
from tiny_tasks import Chase, blind_compass, gained

from option_zoo import OptionZooWarning, evaluate_onnx, load, load_policy, make_env
from option_zoo.adapt.outcomes import Outcome, paired_gain, unpaired_gain
from option_zoo.adapt.settling import Settling
from option_zoo.adapt.support import supported
from option_zoo.adapt.trials import Trials
from option_zoo.methods import General, Gradient, Graph, NaturalGradient, Update, make_rule
from option_zoo.methods.contract import Task, Travel
from option_zoo.runtime.actor import Actor
from option_zoo.runtime.spec.config import Adaptation

KEPT = "keeps the starting policy"


def acts_alike(first, second):
    a, b = first.high_level_weights(), second.high_level_weights()
    return a.keys() == b.keys() and all((a[name] == b[name]).all() for name in a)


def success(policy, env, episodes=3):
    return policy.evaluate(env, episodes=episodes, seed=500, deterministic=True).success_rate


def expert(env):
    options = compass(env)
    options.model.high_level.weight_0[0] = 50 * options.model.sub_policy.bias_0.T
    return wrap(options.model, options.config.robot).adapt(env, episodes=0)


@pytest.fixture(scope="module")
def taxi():
    env = make_env("option_zoo/Taxi-v0", task=5)
    return env, load("taxi-famp-4opt").adapt(env, progress=False)


@pytest.mark.filterwarnings("ignore::option_zoo.OptionZooWarning")
@pytest.mark.parametrize("method", ["general", "gradient", "natural_gradient", "planner"])
def test_the_optimal_taxi_survives_every_method(method, taxi):
    env, start = taxi
    logged = start.evaluate(env, episodes=8).episodes
    assert success(start, env) == 1
    assert success(start.adapt(env, method=method, steps=2500), env) == 1
    assert success(start.update(logged, method=method), env) == 1


def test_a_planner_with_no_counts_goes_on_choosing_as_its_start_did(taxi):
    env, planned = taxi
    forgetful = Update(planned.high_level_weights(), {}).applied(planned.hierarchy)
    start = type(planned)(planned.config.replace(architecture=forgetful.architecture), forgetful)
    assert success(start.adapt(env, episodes=1, method="planner"), env, 20) == 1


@pytest.mark.parametrize("budget", [{"steps": 300}, {"steps": 3000}, {"episodes": 2}])
@pytest.mark.parametrize("method", [General(learning_rate=1e-9), Graph(hold=1, trial_steps=2)])
def test_a_poor_result_is_withheld_even_from_a_named_method(method, budget):
    start = expert(env := Point(size=2, radius=0.3))
    with pytest.warns(OptionZooWarning):
        result = start.adapt(env, method=method, **budget)
    assert acts_alike(result, start)
    ((unit, total),) = budget.items()
    assert result.history[-1][unit] == total


def test_a_gradient_that_wrecks_the_policy_is_withheld():
    start = left_and_right().adapt(Corridor(), episodes=80)
    noise = np.random.default_rng(0)

    class Reversed(Gradient):
        def step(self, model, high_level, *rest):
            return {name: -abs(noise.normal()) * each for name, each in high_level.items()}

    for episodes in (4, 8):  # The first is never run, and the second is.
        with warnings.catch_warnings(action="ignore"):
            result = start.adapt(Corridor(), episodes=episodes, method=Reversed(), seed=1)
        assert result.evaluate(Corridor()).mean_return > 1.3


def test_one_untried_choice_is_too_many_on_a_route_that_always_succeeded(taxi):
    env, planned = taxi
    forgetful = Update(planned.high_level_weights(), {}).applied(planned.hierarchy)
    start = type(planned)(planned.config.replace(architecture=forgetful.architecture), forgetful)
    logged, weights = start.evaluate(env, episodes=1).episodes, forgetful.part("high_level")
    detour = weights["weight_0"].copy()
    state = logged.observations[0, forgetful.architecture.observation.columns("state")].argmax()
    detour[0, state] = -detour[0, state]
    new = Update({"weight_0": detour}).applied(forgetful)
    assert supported(forgetful, new, logged) is not new


def test_a_step_size_that_nobody_chose_does_not_end_exploration():
    env = gym.wrappers.TransformReward(Corridor(), lambda reward: 1000 * reward)
    start = left_and_right().adapt(env, episodes=0)
    start = type(start)(start.config.replace(adaptation=Adaptation()), start.hierarchy)
    seen = start.evaluate(env).episodes.observations

    def least_probability(method):
        return start.adapt(env, episodes=4, method=method).option_logits(seen).softmax(1).min()

    assert least_probability(Gradient(step_size=1.0)) < 0.01
    assert 0.05 < least_probability("gradient") < 0.5


@pytest.mark.parametrize("method", ["gradient", "natural_gradient", "motion"])
def test_less_than_one_episode_changes_nothing(method):
    env = make_env("option_zoo/AntMaze-v0", task=3)
    start = load("antmaze-famp-3opt").adapt(env, episodes=0)
    with pytest.warns(OptionZooWarning, match="budget was too small"):
        assert acts_alike(start.adapt(env, steps=150, method=method), start)


def test_an_interrupted_call_hands_back_no_worse_a_policy():
    def stop(row):
        if row["steps"] > 1500:
            raise KeyboardInterrupt

    start = expert(env := Point(size=2, radius=0.3))
    with pytest.raises(KeyboardInterrupt) as caught:
        start.adapt(env, method=General(learning_rate=1e-9), callback=stop)
    assert acts_alike(caught.value.policy, start)


def test_what_a_withheld_result_learned_is_saved_and_used(tmp_path):
    policy = blind_compass().adapt(Chase(), episodes=0)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(3):  # Two episodes leave no room for a trial.
            policy.adapt(Chase(), episodes=2, method="general").save(tmp_path / "p")
            policy = load_policy(tmp_path / "p")
    assert policy.config.architecture.high_level.linear
    assert policy.method_state()["schedule"][2] == 6 * 24
    policy = policy.adapt(Chase(), steps=3000)
    assert policy.method_state()["schedule"][2] == 6 * 24 + 3000
    assert gained(policy) > 0.8


def test_a_withheld_graph_is_extended_by_the_next_call():
    start, method = expert(env := Point(size=2, radius=0.3)), Graph(hold=3, trial_steps=16)
    with pytest.warns(OptionZooWarning, match=KEPT):
        first = start.adapt(env, episodes=2, method=method)
        second = first.adapt(env, episodes=2, method=method)
    before, after = (each.method_state()["graph_points"] for each in (first, second))
    assert len(after) >= len(before) > 1
    np.testing.assert_array_equal(after[: len(before)], before)


def test_general_replaces_a_policy_only_from_logs_that_try_every_option():
    uniform = blind_compass().adapt(Chase(), episodes=0, fields=["mark", "place"])
    decided = uniform.adapt(Chase(), episodes=400, method=NaturalGradient(discount=0.5, ridge=1))
    assert gained(decided) > 0.8
    with pytest.warns(OptionZooWarning, match="hardly try the options"):
        logged = decided.evaluate(Chase(), episodes=80).episodes
        assert acts_alike(decided.update(logged, method="general"), decided)


@pytest.mark.slow
def test_good_logs_do_not_ruin_the_go2(tmp_path):
    env, start = make_env("option_zoo/Go2-v0"), load_policy("go2-famp-7opt")
    start.export_onnx(tmp_path / "c.onnx", noise="options")
    evaluate_onnx(tmp_path / "c.onnx", env, episodes=4, log=tmp_path / "good.csv")
    with pytest.warns(OptionZooWarning, match=KEPT):
        new = start.update(tmp_path / "good.csv", method="general")
    assert acts_alike(new, start)
    assert len(new.method_state()["real"])


def test_an_update_goes_part_of_the_way_where_the_whole_is_unsupported():
    start = expert(env := Point(size=2, radius=0.3))
    logged, weights = start.evaluate(env).episodes, start.high_level_weights()["weight_0"]

    def result(factor):
        new = Update({"weight_0": factor * weights, "bias_0": np.zeros((1, 4), "f")})
        found = supported(start.hierarchy, new.applied(start.hierarchy), logged)
        return found and found.part("high_level")["weight_0"].max() / weights.max().item()

    assert result(2) == pytest.approx(2)
    assert result(-2) == pytest.approx(0.25)  # A quarter of the way keeps the sign.
    assert result(-100) is None


def test_no_trial_is_spent_on_a_method_that_runs_the_policy_itself():
    env = Corridor()
    rows = left_and_right().adapt(env, episodes=24).history
    assert [row["episodes"] for row in rows] == [4, 8, 12, 16, 20, 24]


def test_a_start_that_earns_nothing_costs_one_trial_and_the_result_one():
    env = Point(size=2, radius=0.3, length=40)
    rows = compass(env, 1).adapt(env, steps=2000, method=Graph(hold=5, trial_steps=40)).history
    assert [row["success_rate"] for row in rows if "policy_return" in row] == [0, 1]


def test_a_clear_gain_takes_three_pairs():
    seeds = []

    class Watched(Chase):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    blind_compass().adapt(Watched(), steps=3000, method="general")
    assert len(seeds) - len(set(seeds)) == 3


def test_one_lucky_episode_does_not_replace_a_start_that_earns_something():
    trials = Trials(1, None)
    trials.start, trials.new = {0: Outcome(700, None)}, {0: Outcome(1400, None)}
    assert not trials.favour_new()
    trials.start[1], trials.new[1] = Outcome(650, None), Outcome(1300, None)
    assert trials.favour_new()


def test_the_successes_of_a_light_explorer_settle_a_tie_but_excuse_no_failure():
    won, lost = Outcome(1, True), Outcome(0, False)
    trials = Trials(1, None)
    trials.start, trials.new = {0: won}, {0: won}
    assert not trials.favour_new()
    trials.see_learners([won] * 3)
    assert trials.favour_new()
    trials.new[0] = lost
    assert not trials.favour_new()


@pytest.mark.parametrize(
    ("total", "steps", "favoured"), [(9.9, 60, True), (9.9, 99, False), (8, 60, False)]
)
def test_earning_the_same_sooner_is_better(total, steps, favoured):
    trials = Trials(1, None)
    trials.start, trials.new = (
        {0: Outcome(10, True, steps=100)},
        {0: Outcome(total, True, steps=steps)},
    )
    assert trials.favour_new() == favoured


def test_trials_run_in_a_vector_environment_within_its_budget():
    envs = gym.vector.SyncVectorEnv([lambda: Point(size=2, radius=0.3)] * 3)
    start = expert(envs.envs[0])
    with pytest.warns(OptionZooWarning, match=KEPT):
        result = start.adapt(envs, steps=2000, method=General(learning_rate=1e-9))
    assert acts_alike(result, start)
    assert result.history[-1]["steps"] == 1998


def test_gains_by_hand():
    before, after = ([Outcome(x, None) for x in each] for each in ([1, 3, 2], [2, 8, 2]))
    # The guess is 8 / 4. The gains 1, 5 and 0 deviate by 14 in squares, and the groups by 2 + 24.
    assert paired_gain(before, after) == pytest.approx((2, 2**0.5, 6**0.5, 3))
    assert unpaired_gain(before, after) == pytest.approx((2, 2, 6**0.5, 3))


def test_a_trial_ends_soon_at_its_goal_but_waits_out_a_stall():
    actor = Actor(compass(Point(size=2)).hierarchy, None)
    agent = Settling(actor, Travel(slice(0, 2), slice(2, 4), response_steps=5))
    seen = np.float32([[1, 1, 1, 1, 0, 0], [1, 1, 5, 1, 0, 0]])
    agent.start(seen, np.zeros(2, int), agent.memory(2))
    assert np.argmax([agent.stop(seen) for _ in range(50)], 0).tolist() == [9, 24]


@pytest.mark.parametrize(("method", "most"), [("graph", 250), ("model", 350)])
def test_a_trial_of_the_go2_outlasts_a_half_turn_on_the_spot(method, most):
    policy, task = load_policy("go2-famp-7opt"), Task(make_env("option_zoo/Go2-v0"))
    travel = make_rule(policy.config.adaptation, method).start(policy, task, 0).traits.travel
    agent, layout = Settling(Actor(policy.hierarchy, None), travel), policy.config.architecture
    seen = np.ones((1, layout.observation.size + layout.recalled), np.float32)
    seen[:, travel.goal] = 3
    agent.start(seen, np.zeros(1, int), agent.memory(1))
    assert np.pi / 0.02 < [agent.stop(seen).item() for _ in range(most)].index(True)
