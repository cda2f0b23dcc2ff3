"""The commands can do what Python can."""

import json
import sys

import pytest
from tiny import Corridor, left_and_right, same_tensors

from option_zoo import load_policy
from option_zoo.cli.adapting import bounds_from, fields_from
from option_zoo.methods import Motion

MINE = """
import gymnasium as gym
from tiny import Corridor

def make(goal=2.0):
    return Corridor(goal)

class Tilt:
    def __init__(self, by=1.0):
        self.by = by

    def update(self, policy, episodes):
        return {name: 0 * each + self.by for name, each in policy.high_level_weights().items()}

gym.register("Mine-v0", make)
"""


@pytest.fixture
def mine(cli, tmp_path, monkeypatch):
    """Runs a command on saved options, in a folder that holds a module of the user's."""
    (tmp_path / "mine.py").write_text(MINE)
    left_and_right().save(tmp_path / "o")
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    yield lambda *flags, **status: cli("adapt", "./o", "--out", "p", *flags, **status)
    sys.modules.pop("mine", None)
    sys.modules["gymnasium"].registry.pop("Mine-v0", None)


@pytest.mark.parametrize("name", ["mine:make", "mine:Mine-v0"])
def test_every_command_takes_an_environment_of_the_users(name, mine, cli):
    env = ("--env", name, "--env-arg", "goal=-2")
    assert json.loads(mine(*env, "--json"))["method"] == "natural_gradient"
    assert same_tensors(load_policy("./p"), left_and_right().adapt(Corridor(-2)))
    assert json.loads(cli("evaluate", "./p", *env, "--json"))["mean_return"] > 1.3
    assert "Wrote" in cli("plot", "paths", "./p", *env, "--out", "p.png")


def test_a_function_on_record_runs_only_with_consent(mine, cli):
    mine("--env", "mine:make", "--env-arg", "goal=-2")
    assert "--allow-import" in cli("evaluate", "./p", status=1)
    assert json.loads(cli("evaluate", "./p", "--allow-import", "--json"))["mean_return"] > 1.3


def test_settings_fields_and_bounds(mine):
    mine(
        *("--env", "mine:make", "--method", "motion", "--method-arg", "sharpness=2"),
        *("--fields", "x=0:1", "--bounds", "-3,3", "--episodes", 3),
    )
    same = {"fields": {"x": slice(0, 1)}, "bounds": (-3, 3), "episodes": 3}
    policy = left_and_right().adapt(Corridor(), method=Motion(sharpness=2), **same)
    assert same_tensors(load_policy("./p"), policy)


def test_a_method_of_the_users(mine):
    mine("--env", "mine:make", "--method", "mine:Tilt", "--method-arg", "by=3", "--episodes", 2)
    policy = load_policy("./p")
    assert policy.method == "Tilt"
    assert (policy.high_level_weights()["weight_0"] == 3).all()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--method", "general", "--method-arg", "hodl=2"), "Did you mean 'hold'"),
        (("--method", "mine:Nothing"), "has no 'Nothing'"),
        (("--method", "mine:Tilt", "--method-arg", "x=1"), "Cannot make the method"),
        (("--bounds", "wide"), "bounds must be (low, high)"),
        (("--fields", "x=0:9"), "within 2 values"),
        (("--env", "yours:make"), "Cannot import 'yours'"),
        (("--env", "mine:"), "Cannot make the environment"),
    ],
)
def test_a_wrong_flag_names_the_cause(flags, message, mine):
    assert message in mine("--env", "mine:make", *flags, status=1)


def test_the_ways_to_write_fields_and_bounds():
    assert fields_from(["a, b=key", "c=0:2,d = body[ -3: ],e=[:1]"]) == {
        "a": "a",
        "b": "key",
        "c": slice(0, 2),
        "d": ("body", slice(-3, None)),
        "e": slice(None, 1),
    }
    assert bounds_from(["[0,1],[2,3]"]) == ([0, 1], [2, 3])
    assert bounds_from(["a=-1,1", "b=[0,2]"]) == {"a": (-1, 1), "b": [0, 2]}


def test_methods_are_at_hand_after_a_plain_import():
    import subprocess

    code = "import option_zoo; option_zoo.methods.Graph(goal_radius=1); option_zoo.methods.General"
    subprocess.run([sys.executable, "-c", code], check=True)
