"""The starter recipes, and the verdict with which `train` ends."""

import json
import tomllib

import pytest
from tiny import Corridor, left_and_right, make_options, wrap
from tiny_goals import Point

from option_zoo import Options
from option_zoo.cli import main
from option_zoo.training.base.family import Family
from option_zoo.training.run.recipe import read_recipe
from option_zoo.training.verdict import judge


@pytest.mark.slow
def test_the_unedited_starter_learns_a_family_but_for_its_length(cli, tmp_path):
    family = [
        "--tasks",
        "[{goal=-3.0}, {goal=3.0}]",
        "--validation",
        "[{'goal': 1.5}, {'goal': -2}]",
    ]
    (tmp_path / "r.toml").write_text(
        cli("recipe", "famp", "--env", "tiny:Corridor", *family), "utf-8"
    )
    short = ["phases.0.updates=1", "phases.0.batches_per_update=20", "phases.1.updates=1"]
    printed = cli("train", "r.toml", "--out", "run", "--json", *(f"--set={x}" for x in short))
    verdict = json.loads(printed)["verdict"]
    assert (verdict["differ"], verdict["helps"]) == (True, True)
    assert "On 2 validation tasks" in verdict["sentences"][1]


def test_without_a_family_it_asks_for_one_and_still_prints_a_recipe(capsys):
    with pytest.raises(SystemExit):
        main(["recipe", "famp", "--env", "tiny:Corridor"])
    out, err = capsys.readouterr()
    assert "--tasks" in err
    assert tomllib.loads(out)["tasks"]["train"] == [{}]


@pytest.mark.parametrize(
    ("tasks", "message"),
    [("goal=1", "a table of keyword"), ("[1, 2]", "a table of"), ("[{}, {gaol=1}]", "gaol")],
)
def test_a_mistyped_family_is_refused(cli, tasks, message):
    assert message in cli("recipe", "famp", "--env", "tiny:Corridor", "--tasks", tasks, status=1)


def test_starters_fit_the_spaces(cli):
    lake, goal = (
        tomllib.loads(cli("recipe", algorithm, "--env", env))
        for algorithm, env in (("famp", "FrozenLake-v1"), ("moc-her", "tiny_goals:Point"))
    )
    assert (lake["model"]["options"], lake["adaptation"]["method"]) == (4, "planner")
    assert goal["model"]["options"] == 6
    assert "desired_goal" not in str(goal["model"]["sub_policy"])


def verdict_on(options, path, steps=30_000, **overrides):
    origin = options.config.provenance.replace(steps=steps)
    options = Options(options.config.replace(provenance=origin), options.hierarchy)
    recipe = read_recipe(path, overrides)
    return judge(options, recipe, Family(recipe.tasks.env, {}))


def test_twins_are_named_with_what_to_change(corridor_recipe):
    twins = left_and_right()
    twins.model.sub_policy.bias_0[:] = 2
    verdict = verdict_on(wrap(twins.model, twins.config.robot), corridor_recipe)
    assert (verdict.differ, verdict.helps) == (False, False)
    assert "option_0 and option_1 act alike" in verdict.sentences[0]
    assert "initial_lean" in verdict.sentences[2]


def test_one_task_that_one_option_solves_calls_for_a_family(corridor_recipe):
    verdict = verdict_on(left_and_right(), corridor_recipe, **{"tasks.train": [{"goal": 9}]})
    assert (verdict.differ, verdict.helps) == (True, False)
    assert verdict.returns["the best option alone"] == pytest.approx(3.7, abs=0.2)
    assert "one training task" in verdict.sentences[2]


def test_a_reward_that_never_came_is_named(corridor_recipe):
    tasks = {"env": "tiny_goals:Point", "train": [{"radius": 1e-6}]}
    verdict = verdict_on(make_options(Point()), corridor_recipe, tasks=tasks)
    assert "never varied" in verdict.sentences[2]


def test_no_verdict_is_made_up(corridor_recipe):
    assert verdict_on(make_options(Corridor()), corridor_recipe, steps=100).helps is None
    broken = verdict_on(left_and_right(), corridor_recipe, **{"tasks.validation": [{"gaol": 1}]})
    assert broken.helps is None
    assert "gaol" in broken.sentences[0]
