"""Measuring, storing and showing a skill model."""

import json

import gymnasium as gym
import numpy as np
import pytest
from tiny import Corridor, left_and_right
from tiny_carts import COMMANDS, LAG, SPEEDS, Cart, drives
from tiny_goals import POINT_RECIPE, Point, compass

from option_zoo import OptionZooError, load, load_policy, make_env
from option_zoo.planning.survey import body_radius
from option_zoo.training import train


@pytest.mark.parametrize("heading", [1, 2])
def test_it_finds_the_carts_own_speeds_lag_and_noise(heading):
    env = Cart(heading=heading, noise=0.005)
    skills = drives(env).survey(env, steps=3000, hold=4).config.skills
    assert (skills.frame, skills.hold, skills.radius, env.steps) == ("body", 4, None, 3000)
    np.testing.assert_allclose(skills.moves, 4 * SPEEDS * COMMANDS, atol=0.015)
    np.testing.assert_allclose(skills.lags, LAG, rtol=0.15)
    np.testing.assert_allclose(skills.spreads, 0.005 * 4**0.5, rtol=0.35)


def test_options_that_move_one_way_in_the_world_and_a_vector_environment():
    envs = gym.vector.SyncVectorEnv([lambda: Point(size=2, length=40)] * 3)
    skills = compass(envs.envs[0]).survey(envs, steps=600).config.skills
    assert (skills.frame, skills.hold, skills.lags) == ("world", 5, (0, 0, 0))
    np.testing.assert_allclose(skills.moves, [*np.eye(2, 3), *-np.eye(2, 3)], atol=0.01)


def test_a_wall_does_not_slow_the_model():
    class Fenced(Cart):
        def step(self, action):
            result = super().step(action)
            self.place = self.place.clip(-2, 2)
            return self._observe(), *result[1:]

    skills = drives(env := Fenced()).survey(env, steps=4000, hold=4).config.skills
    assert skills.moves[1][0] == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        (Cart(heading=0), {}, "explains only .* observe 'heading'"),
        (Cart(achieved_goal=0), {}, "observed as 'achieved_goal' or 'position'"),
        (Cart(achieved_goal=3), {}, "must have 2 values, not 3"),
        (Cart(length=1), {}, "only 0 whole decisions"),
        (Cart(), {"steps": 100}, "steps must be a whole number of at least 280"),
        (Cart(), {"hold": 0}, "hold must be"),
    ],
)
def test_what_cannot_be_surveyed(env, arguments, message):
    with pytest.raises(OptionZooError, match=message):
        drives(env).survey(env, **{"steps": 1000} | arguments)


def test_a_robot_on_a_line_is_refused_before_any_step():
    with pytest.raises(OptionZooError, match="for a robot on a floor"):
        left_and_right().survey(env := Corridor())
    assert env.resets == 0


def test_the_radius_is_that_of_the_whole_robot():
    # The ant's legs are two segments of 0.2 √2 and one of 0.4 √2, with a radius of 0.08.
    assert body_radius(make_env("AntMaze_UMaze-v5")) == pytest.approx(0.8 * 2**0.5 + 0.08, 1e-3)
    assert 0.35 < body_radius(make_env("option_zoo/Go2-v0")) < 0.4  # It is 0.7 m long.


def test_the_commands_survey_show_and_plan(cli):
    drives(Cart()).save("bare")
    env = "--env", "tiny_carts:Cart"
    assert "has no skill model" in cli("plan", "./bare", *env, "--out", "policy", status=1)
    assert "ahead -0.5 ±" in cli("survey", "./bare", *env, "--steps", "2000", "--out", "known")
    assert "decisions of 2 steps, in the body's frame" in cli("info", "./known")
    cli("plan", "./known", *env, "--out", "policy")
    assert load_policy("./policy").evaluate(Cart(), episodes=3).success_rate == 1


def test_a_stored_model_must_fit_the_options(tmp_path):
    drives(env := Cart()).survey(env, steps=1000).save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    for key in ("moves", "spreads"):
        config["skills"][key].pop()
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(OptionZooError, match="a row for each option"):
        load(tmp_path)


def test_a_finished_run_is_extended_by_the_phase(tmp_path):
    recipe = tmp_path / "recipe.toml"
    text = POINT_RECIPE.replace("[model]", "env_kwargs = { size = 2 }\n[model]\ninitial_lean = 3")
    recipe.write_text(text := text.replace("updates = 14", "updates = 1"))
    first = train(recipe, tmp_path / "first", progress=False)
    before, phase = tmp_path / "first/checkpoint", '[[phases]]\nkind = "skill_model"\nsteps = 800\n'
    with pytest.raises(OptionZooError, match="add phases at the end"):
        train(recipe, tmp_path / "none", extend=before)
    recipe.write_text(text.replace("[[phases]]", phase + "[[phases]]"))
    with pytest.raises(OptionZooError, match="must be the last phase"):
        train(recipe, tmp_path / "none")
    recipe.write_text(text + phase)
    with pytest.raises(OptionZooError, match="Cannot extend point@v1 .* seed was 0"):
        train(recipe, tmp_path / "none", extend=before, seed=1)
    second = train(recipe, tmp_path / "second", extend=before, progress=False).config
    whole = train(recipe, tmp_path / "whole", progress=False).config
    assert second.weights_sha256 == whole.weights_sha256 == first.config.weights_sha256
    assert second.skills == whole.skills
    assert second.skills.moves[0][0] > 0.9 > -0.9 > second.skills.moves[1][0]
    assert second.provenance.phases[0] == first.config.provenance.phases[0]
    assert second.provenance.steps == whole.provenance.steps
    other = train(
        recipe, tmp_path / "other", extend=before, overrides={"adaptation.method": "model"}
    )
    assert other.config.adaptation.method == "model"
