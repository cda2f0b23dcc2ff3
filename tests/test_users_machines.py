"""Results do not depend on how the caller has set up the process, and we leave it as it was."""

import csv
import hashlib
import json
import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import safetensors.numpy
import torch
from marks import slow_except
from safetensors.numpy import load_file
from tiny import Corridor, File, left_and_right, same_tensors

from option_zoo import OptionZooError, load, load_policy, make_env
from option_zoo.pictures.figures import option_legend, panels, save
from option_zoo.storage.folder import read_config
from option_zoo.storage.parsing import read_toml
from option_zoo.storage.results import read_results
from option_zoo.storage.zoo import bundled
from option_zoo.training import train

pytestmark = pytest.mark.filterwarnings("ignore:(The budget was|The visited)")


@contextmanager
def doubles():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@contextmanager
def strict_numpy():
    with np.errstate(all="raise"):
        yield
        assert set(np.geterr().values()) == {"raise"}


HABITS = {
    "doubles": doubles,
    "strict_numpy": strict_numpy,
    "another_device": lambda: torch.device("meta"),
    "autocast": lambda: torch.autocast("cpu"),
    "inference": torch.inference_mode,
}


@pytest.mark.parametrize("habit", slow_except(HABITS, "doubles", "inference"))
@pytest.mark.usefixtures("unjudged")
def test_the_callers_settings_change_no_result(habit, corridor_recipe, corridor_run, tmp_path):
    def work():
        ant, maze = load("antmaze-famp-3opt@v1"), make_env("option_zoo/AntMaze-v0", task=0)
        policies = [options.adapt(Corridor(), steps=300, method=x) for x in ("gradient", "general")]
        policies.append(ant.adapt(maze, episodes=4, max_episode_steps=20))
        policies[1].save(tmp_path / "p")
        (policy := load_policy(tmp_path / "p")).export_onnx(tmp_path / "c.onnx")
        numbers = [
            policy.predict([1, 0], deterministic=True)[0],
            File(tmp_path / "c.onnx")([1, 0])["action"],
            policy.evaluate(Corridor(), episodes=2).returns,
            ant.termination(maze.reset(seed=0)[0]).numpy(),
            ant.action_distribution(maze.reset(seed=0)[0]).mean.numpy(),
        ]
        return policies, np.concatenate(numbers, None)

    options = left_and_right()
    expected = work()
    before = dict(os.environ), torch.get_rng_state(), np.random.get_state()[1]
    with HABITS[habit]():
        found = work()
        train(corridor_recipe, tmp_path / "run", progress=False)
    assert all(map(same_tensors, found[0], expected[0]))
    np.testing.assert_array_equal(found[1], expected[1])
    assert same_tensors(load(tmp_path / "run/checkpoint"), load(corridor_run / "checkpoint"))
    assert dict(os.environ) == before[0]
    assert torch.equal(torch.get_rng_state(), before[1])
    assert np.array_equal(np.random.get_state()[1], before[2])


@pytest.mark.parametrize("encoding", slow_except(["cp1252", "ascii"], "ascii"))
def test_output_in_a_narrow_encoding(encoding, tmp_path):
    def run(*arguments):
        env = os.environ | {"PYTHONIOENCODING": encoding, "LC_ALL": "C", "PYTHONUTF8": "0"}
        command = [sys.executable, "-m", "option_zoo", *arguments]
        return subprocess.run(command, env=env, capture_output=True, check=True).stdout

    assert b"taxi-famp-4opt" in run("info", "taxi-famp-4opt")
    (tmp_path / "x.toml").write_bytes(run("recipe", "famp", "--env", "Pendulum-v1"))
    assert read_toml(tmp_path / "x.toml")["phases"]


def test_a_name_never_becomes_a_formula():
    results = read_results(folder := bundled()["taxi-famp-4opt"][1], read_config(folder))
    runs = [run.replace(group="=SUM(1,2)") for run in results.runs]
    table = results.replace(runs=runs).to_csv().decode()
    assert {row["group"] for row in csv.DictReader(table.splitlines())} == {"'=SUM(1,2)"}


def test_an_escape_code_in_a_name_stays_out_of_warnings(tmp_path, recwarn):
    figure, _ = panels(["a"])
    option_legend(figure, ["\x1b[31mred"])
    save(figure, tmp_path / "f.png")
    assert not any("\x1b" in str(each.message) for each in recwarn)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["?[31mred"]


def test_a_renamed_tensor_is_named_both_ways(tmp_path):
    left_and_right().save(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    name = min(tensors)
    tensors["stray"] = tensors.pop(name)
    (tmp_path / "model.safetensors").write_bytes(data := safetensors.numpy.save(tensors))
    config = json.loads((tmp_path / "config.json").read_bytes())
    config["weights_sha256"] = hashlib.sha256(data).hexdigest()
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(OptionZooError, match=f"(?=.*{name})(?=.*stray)"):
        load(tmp_path)
