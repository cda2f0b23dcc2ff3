"""The method 'model': its parts against known answers, and learning on tiny tasks."""

import warnings
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from marks import slow_except
from tiny_carts import Cart, drives
from tiny_errands import Moat, Noisy, Round, Shepherd, Stray, Tour, Wall

from option_zoo import OptionZooError, evaluate_onnx, load_policy
from option_zoo.methods import Model
from option_zoo.methods.model.formula import fit_formula
from option_zoo.methods.model.measures import Columns
from option_zoo.methods.model.rules import fit_rules, surprises
from option_zoo.methods.model.scenes import decided, speeds, steps_of
from option_zoo.methods.model.trees import fit_tree
from option_zoo.rollout.episodes import Episodes, as_seen_by
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.scene import Point


@pytest.fixture(scope="module")
def options():
    return drives(env := Cart()).survey(env, steps=2000)


def on(env, options):
    """The cart's options and skill model, for an environment with other entries."""
    own = drives(env)
    return type(own)(own.config.replace(skills=options.config.skills), own.hierarchy)


def score(policy, env, episodes=10):
    return policy.evaluate(env, episodes=episodes, seed=50, deterministic=True)


@pytest.fixture(scope="module")
def shepherd(options):
    return on(env := Shepherd(), options).adapt(env, steps=1500, method=Model(practice=80))


@pytest.fixture(scope="module")
def mapper(options):
    return options.adapt(Wall(), steps=3000, progress=False)


def test_a_formula_is_found_exactly_and_holds_beyond_the_data():
    def reward(factors, inputs):
        return 2 * factors[1] + 5 * (inputs[0] < 0.3) - factors[2] * np.maximum(inputs[2] - 0.6, 0)

    rng = np.random.default_rng(0)
    (factors, inputs), (new_factors, new_inputs) = rng.random((2, 2, 4, 2000), np.float32)
    factors[0] = new_factors[0] = 1
    formula = fit_formula(factors, inputs, reward(factors, inputs))
    new_factors[1:] *= 5
    errors = abs(formula(new_factors, 3 * new_inputs) - reward(new_factors, 3 * new_inputs))
    assert len(formula.terms) == 4 and np.quantile(errors, 0.99) < 0.3


def test_a_tree_finds_a_rule_and_makes_none_of_chance():
    rng = np.random.default_rng(0)
    columns = Columns(rng.random((5, 6000), np.float32), np.ones(5, bool))
    happened = (columns.values[1] < 0.1) & (columns.values[3] > 0.8)
    tree, new = fit_tree(columns, happened), rng.random((5, 2000))
    assert np.mean(tree.chances[tree.leaves(new)] == (new[1] < 0.1) & (new[3] > 0.8)) > 0.995
    assert fit_tree(columns, rng.random(6000) < 0.002).chances.max() < 0.2


def test_an_ending_in_place_of_an_event_shares_its_rule():
    distance = np.random.default_rng(0).random((1, 4000), np.float32)
    there = distance[0] < 0.02
    ended = there & (there.cumsum() % 4 == 0)
    (jump, ending), left = fit_rules(
        Columns(distance, np.ones(1, bool)), [there & ~ended], ended, 3.0 * there
    )
    assert jump.final == pytest.approx(0.25, abs=0.02) and not ending.tree.chances.any()
    chances, pay = jump.foresee([np.array([[0.01, 0.5]])], 4)
    assert chances.tolist() == [1, 0] and pay[0] == pytest.approx(3, abs=0.01)
    assert abs(left).max() < 0.01


def test_endings_that_were_only_learned_by_heart_are_surprises():
    state = Columns(np.random.default_rng(0).random((6, 3000), np.float32), np.ones(6, bool))
    for ended, count in ((state.values[2] < 0.004, 0), (np.arange(3000) % 500 == 499, 6)):
        rules, _ = fit_rules(state, [], ended, np.zeros(3000))
        assert surprises(rules, state.values[:, ended], 5) == count


def test_a_decision_is_the_sum_of_its_steps(options):
    skills = options.config.skills
    chosen, blank = np.repeat([1, 5, 3], skills.hold), np.zeros(3 * skills.hold)
    episodes = Episodes(
        blank, blank, chosen, blank, blank, np.array([len(blank)]), *[blank[:1]] * 3
    )
    coast = np.zeros((1, 3), np.float32)
    for option, steps in zip((1, 5, 3), np.split(speeds(skills, episodes), 3), strict=True):
        move, coast = decided(skills, coast, np.array([option]))
        np.testing.assert_allclose(move[0], steps.sum(0), atol=1e-6)


def test_entries_are_sorted_by_how_they_change(shepherd):
    (scene,) = shepherd.config.architecture.high_level.inputs
    starts = np.cumsum(
        [0] + [shepherd.config.architecture.observation.count(x) for x in scene.fields]
    )
    at = dict(zip(scene.fields, starts.tolist(), strict=False))
    assert (scene.position, scene.heading) == (at["achieved_goal"], (at["heading"],))
    assert set(scene.points) == {
        Point(x=at["sheep"], moving=True),
        Point(x=at["gate"], frame="body"),
    }
    assert set(scene.others) == {at["flag"], at["clock"]}


SAYINGS = {"from 0": lambda i: [i], "from 1": lambda i: [i + 1], "by flags": lambda i: np.eye(3)[i]}


@pytest.mark.parametrize("saying", slow_except(SAYINGS, "from 1"))
def test_it_goes_to_the_point_that_another_entry_picks(options, saying, tmp_path):
    env = Round(SAYINGS[saying])
    policy = on(env, options).adapt(env, steps=3000, progress=False)
    ((*cases,),) = policy.config.architecture.high_level.inputs[0].picks
    assert [SAYINGS[saying](x.point)[x.other] for x in cases] == [x.value for x in cases]
    assert len(cases) == 3 and (earned := score(policy, env).mean_return) > 3
    policy.export_onnx(tmp_path / "policy.onnx", wrappers_in_controller=True)
    exported = evaluate_onnx(tmp_path / "policy.onnx", env, episodes=10, seed=50)
    assert exported.mean_return == pytest.approx(earned, rel=0.1)


def test_it_imagines_the_scenes_that_the_policy_sees(shepherd):
    layout, episodes = shepherd.config.architecture, score(shepherd, Shepherd(), 2).episodes
    scene = layout.high_level.inputs[0]
    for gain in (scene.gain, 0.3):
        own = scene.replace(gain=gain)
        other = layout.replace(high_level=layout.high_level.replace(inputs=(own,)))
        seen = as_seen_by(shepherd.hierarchy._replace(architecture=other), episodes).observations
        columns = layout.observation.columns(*scene.fields)
        narrow = replace(
            episodes,
            observations=episodes.observations[:, columns],
            final_observations=episodes.final_observations[:, columns],
        )
        scenes = steps_of(own, shepherd.config.skills, narrow).before
        imagined = own.replace(centre=(0, 0)).expander(NUMPY)(scenes.view(own))
        np.testing.assert_allclose(imagined, own.build(NUMPY, other)(seen), atol=2e-3)


@pytest.mark.slow
def test_a_network_learns_a_task_with_entries_of_every_sort(options):
    own = on(env := Shepherd(), options)
    start = own.adapt(env, episodes=0)
    policy = own.adapt(env, steps=8000, method=Model(practice=400))
    assert score(policy, env).mean_return > 0.5 * score(start, env).mean_return


@pytest.mark.parametrize("origin", [(0, 0), (50, -50)])
def test_it_tours_goals_wherever_the_origin_is(options, origin):
    policy = options.adapt(env := Tour(origin=origin), steps=2000, progress=False)
    assert policy.config.architecture.high_level.kind == "lattice"
    assert score(policy, env).episodes.ended_by_task.mean() >= 0.9


@pytest.mark.slow
def test_optimism_finds_a_detour_that_nothing_pays_for(options):
    policy = options.adapt(env := Moat(), steps=3000, progress=False)
    assert np.median(score(policy, env).returns) > 4  # Of 4.75. Stopping at the ditch earns 0.75.


def test_it_learns_a_wall_by_bumping_into_it(mapper, options):
    assert score(options.plan(Wall()), Wall()).mean_return < 0.3
    assert score(mapper, Wall()).mean_return >= 0.9


@pytest.mark.parametrize(("name", "task"), [("mapper", Wall), ("shepherd", Shepherd)])
def test_a_policy_is_saved_and_exported_with_its_options_whole(request, tmp_path, name, task):
    policy = request.getfixturevalue(name)
    policy.save(tmp_path / "policy")
    again = load_policy(tmp_path / "policy")
    for key, tensor in drives(task()).hierarchy.option_tensors().items():
        np.testing.assert_array_equal(again.hierarchy.tensors[key], tensor)
    again.export_onnx(tmp_path / "policy.onnx", wrappers_in_controller=True)
    exported = evaluate_onnx(tmp_path / "policy.onnx", task(), episodes=4, seed=50)
    assert exported.mean_return == pytest.approx(score(policy, task(), 4).mean_return, rel=0.1)


def test_it_goes_on_from_its_stored_steps(mapper):
    later = mapper.adapt(Wall(), steps=400, progress=False)
    assert len(later.method_state()["model_steps"]) == 3400
    assert later.method == "model" and score(later, Wall()).mean_return >= 0.9


def test_it_learns_from_episodes_that_were_collected_elsewhere(options):
    start = options.adapt(env := Tour(), episodes=0)
    policy = start.update(start.evaluate(env, episodes=60, deterministic=False).episodes)
    assert policy.method == "model"
    assert score(policy, env).episodes.ended_by_task.mean() >= 0.9


@pytest.mark.parametrize(("matters", "method"), [(False, "model"), (True, "general")])
def test_an_entry_that_it_cannot_foresee_hands_over_only_if_it_matters(options, matters, method):
    env = Noisy(matters)
    with warnings.catch_warnings(action="ignore"):
        policy = on(env, options).adapt(env, steps=2600, progress=False)
    assert policy.method == method
    assert (policy.config.architecture.termination.kind == "paced") == (method == "model")


def test_one_ending_is_not_blamed_on_its_place(options):
    policy = options.adapt(Stray(), steps=1500, progress=False)
    assert policy.config.architecture.high_level.kind == "lattice"


def test_a_robot_that_is_slow_to_change_its_velocity_has_met_no_wall(options):
    env = Tour()
    env.cart.lag *= 1.5
    policy = options.adapt(env, steps=1000, progress=False)
    assert policy.config.architecture.chooser.kind == "plain"


@pytest.mark.slow
def test_walls_are_remembered_once_they_are_avoided(options):
    assert score(options.adapt(Wall(), steps=12_000, progress=False), Wall()).mean_return >= 0.9


@pytest.mark.slow
def test_a_vector_environment_will_do(options):
    policy = options.adapt(gym.vector.SyncVectorEnv([Wall] * 3), steps=6000, progress=False)
    assert score(policy, Wall()).mean_return >= 0.8


def test_what_it_lacks_is_named(options):
    with pytest.raises(OptionZooError, match="needs a skill model"):
        drives(Cart()).adapt(Cart(), method="model")
    with pytest.raises(OptionZooError, match="needs 'heading'"):
        on(env := Cart(heading=0), options).adapt(env, method=Model())
    with pytest.raises(OptionZooError, match="needs the robot's position"):
        on(env := Cart(achieved_goal=0, desired_goal=0), options).adapt(env, method="model")


@pytest.mark.parametrize("steps", [1, 30, 300, 700])
def test_a_small_budget_is_kept_to(options, steps):
    with warnings.catch_warnings(action="ignore"):
        on(env := Shepherd(), options).adapt(env, steps=steps, method=Model(practice=5))
    assert env.cart.steps == steps
