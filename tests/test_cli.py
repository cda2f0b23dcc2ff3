import csv
import json
import shutil
import subprocess
import sys

import pytest
from tiny import Corridor, same_tensors

from option_zoo import load, load_policy, make_env
from option_zoo.cli.arguments import key_values
from option_zoo.envs.taxi import TaxiEnv

TAXI = "taxi-famp-4opt"
HEAVY = {"torch", "mujoco", "onnx", "onnxruntime", "huggingface_hub", "matplotlib"}


@pytest.mark.parametrize(
    "code",
    [
        "import option_zoo, gymnasium; gymnasium.spec('option_zoo/AntMaze-v0')",
        "from option_zoo.cli import main; main(['--help'])",
        "from option_zoo.cli import main; main(['list'])",
        f"from option_zoo.cli import main; main(['info', '{TAXI}'])",
    ],
)
def test_quick_answers_import_nothing_heavy(code):
    report = "import atexit, sys; atexit.register(lambda: print('\\n', *sys.modules))"
    output = subprocess.check_output([sys.executable, "-c", f"{report}; {code}"], text=True)
    modules = set(output.splitlines()[-1].split())
    assert "option_zoo" in modules
    assert not HEAVY & modules


def test_the_runtime_never_imports_training():
    code = (
        f"import option_zoo, sys; option_zoo.load('{TAXI}').adapt(option_zoo.make_env("
        "'option_zoo/Taxi-v0'), episodes=1); sys.exit('option_zoo.training' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_list_and_info(cli):
    assert [row["name"] for row in json.loads(cli("list", "TAXI*", "--json"))] == [TAXI]
    assert load(TAXI).config.weights_sha256 in cli("info", TAXI)
    assert json.loads(cli("info", TAXI, "--json"))["results"]["scores"]


def test_adapt_evaluate_export_and_learn_from_logs(cli, tmp_path):
    cli("adapt", TAXI, "--task", 4, "--episodes", 60, "--seed", 3, "--out", "policy")
    env = make_env("option_zoo/Taxi-v0", task=4)
    policy = load(TAXI).adapt(env, episodes=60, seed=3)
    assert same_tensors(load_policy(tmp_path / "policy"), policy)
    assert json.loads(cli("evaluate", "./policy", "--json")) == policy.evaluate(env).summary()

    cli("export", "./policy", "--out", "c.onnx", "--noise", "all", "--metadata", "kp=[1,2]")
    assert json.loads(cli("info", "c.onnx", "--json"))["user"] == {"kp": [1, 2]}
    assert "noise [1, 3]" in cli("info", "c.onnx")
    assert "success rate      100%" in cli("evaluate", "c.onnx", "--log", "log.csv")
    cli("adapt", "./policy", "--logs", "log.csv", "--out", "policy")
    assert load_policy(tmp_path / "policy").history[-1]["episodes"] == 70
    again = ("adapt", "./policy", "--logs", "log.csv", "--out", "b")
    assert "another policy" in cli(*again, "--method", "gradient", status=1)


def test_an_interrupted_adaptation_is_saved_beside_an_earlier_one(cli, tmp_path, monkeypatch):
    cli("adapt", TAXI, "--episodes", 0, "--out", "policy")
    resets, reset = iter(range(6)), TaxiEnv.reset

    def interrupted(self, **kwargs):
        if next(resets, None) is None:
            raise KeyboardInterrupt
        return reset(self, **kwargs)

    monkeypatch.setattr(TaxiEnv, "reset", interrupted)
    assert "policy-partial" in cli("adapt", TAXI, "--out", "policy", status=130)
    assert load_policy(tmp_path / "policy").history == []
    assert load_policy(tmp_path / "policy-partial").history[-1]["episodes"] == 6


def test_benchmark_follows_the_protocol(cli, corridor_run, tmp_path):
    shutil.copytree(corridor_run, tmp_path / "run")
    flags = ("--episodes", "0,6,8,12", "--allow-import")
    cli("benchmark", "run/after-0-warm_start", *flags)
    assert "After warm_start only" in cli(
        "benchmark", "run/checkpoint", *flags, "--before", "run/after-0-warm_start"
    )
    with (tmp_path / "run/checkpoint/results.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["group"] == "test"]
    assert len(rows) == 4 * 3
    options, env = load(tmp_path / "run/checkpoint"), Corridor(2.5)
    for row in rows:
        assert row["seed"] in ("100", "101", "102")
        policy = options.adapt(env, episodes=int(row["episodes"]), seed=int(row["seed"]))
        expected = policy.evaluate(env, episodes=4, seed=1000).mean_return
        assert float(row["mean_return"]) == pytest.approx(expected, abs=1e-6)
    assert "After warm_start only" in (tmp_path / "run/checkpoint/README.md").read_text()


@pytest.mark.slow
def test_benchmarking_in_two_processes_gives_the_same(cli, tmp_path):
    flags = ("--episodes", 2, "--tasks", "test", "--seeds", 1, "--json")
    assert cli("benchmark", TAXI, *flags) == cli("benchmark", TAXI, *flags, "--jobs", 2)
    assert (tmp_path / f"{TAXI}-results/results.json").is_file()


@pytest.mark.parametrize("env", ["Pendulum-v1", "FrozenLake-v1", "FetchReach-v4", "tiny:Corridor"])
def test_the_starter_recipe_trains(env, cli, tmp_path):
    (tmp_path / "r.toml").write_text(cli("recipe", "famp", "--env", env), encoding="utf-8")
    small = ["tasks.max_episode_steps=5", "phases.1.updates=1", "phases.1.tasks_per_update=1"]
    small += [f"phases.0.{key}=1" for key in ("updates", "envs_per_task", "batches_per_update")]
    cli("train", "r.toml", "--out", "run", *(f"--set={each}" for each in small))
    algorithm = load(tmp_path / "run/checkpoint").config.provenance.algorithm
    assert algorithm == "warm_start + famp + sharpen"


def test_values_as_people_type_them():
    typed = ["a=1e6", "b = (8, 24)", "c=[{x=1}]", "d=True", "e=false", "f=fast", "g=a=b", "h="]
    expected = [1e6, (8, 24), [{"x": 1}], True, False, "fast", "a=b", ""]
    assert list(key_values(typed).values()) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "taxi-famp"], f"Did you mean '{TAXI}'"),
        (["info", "missing.onnx"], "Cannot read"),
        (
            ["adapt", TAXI, "--out", "p", "--env", "option_zoo/AntMaze-v0"],
            "Try 'antmaze-famp-3opt'",
        ),
        (["adapt", TAXI, "--out", "p", "--env", "Nothing-v0"], "Cannot make"),
        (["adapt", TAXI, "--out", "p", "--env-arg", "task"], "KEY=VALUE"),
        (["adapt", TAXI, "--out", "p", "--logs", "a.csv", "--task", "1"], "--task has no meaning"),
        (["evaluate", TAXI, "--action-delay", "1"], "except for an exported"),
        (["export", TAXI, "--out", "controller"], "must end in .onnx"),
        (["export", TAXI, "--out", "c.onnx", "--action-scale", "1;2"], "takes numbers"),
        (["benchmark", TAXI, "--episodes", "ten"], "whole numbers"),
        (["benchmark", TAXI, "--tasks", "tests"], "Did you mean 'test'"),
        (["train", "taxi-famp", "--out", "run"], "neither a file nor a bundled recipe"),
        (["publish", TAXI, "just-a-name"], "OWNER/REPO"),
    ],
)
def test_a_mistake_prints_one_message(arguments, message, cli, tmp_path):
    error = cli(*arguments, status=1)
    assert message in error
    assert error.startswith("Error: ")
    assert error.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_info_names_the_method_that_made_a_policy_and_its_postures(cli):
    env = make_env("option_zoo/Go2-v0")
    load("go2-famp-7opt").adapt(env, episodes=0, method="general").save("policy")
    lines = [" ".join(line.split()) for line in cli("info", "./policy").splitlines()]
    assert "adapts by general" in lines
    assert any(line.startswith("posture upright a tilt of 0 to 66 degrees") for line in lines)
