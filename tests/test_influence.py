"""`info`'s ranking of a policy's inputs."""

import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from marks import slow_except
from tiny import make_options, wrap


class Cue(gym.Env):
    """Pays for moving the way that one sensor says. The other three are noise, of any size."""

    observation_space = Dict(body=Box(-1, 1, (1,)), sensors=Box(-np.inf, np.inf, (4,)))
    action_space = Box(-1, 1, (1,))

    def __init__(self, telling=2):
        self._telling = telling

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._time = 0
        return self._observe(), {}

    def _observe(self):
        self._sensors = np.float32(self.np_random.normal(0, [10, 1, 0.1, 1]))
        return {"body": np.zeros(1, np.float32), "sensors": self._sensors}

    def step(self, action):
        reward, self._time = np.sign(self._sensors[self._telling]) * action[0], self._time + 1
        return self._observe(), float(reward), False, self._time == 20, {}


def adapted(telling, seed):
    bare = Cue()
    bare.observation_space = Dict(body=Cue.observation_space["body"])
    options = make_options(bare, scale=0, termination={"kind": "fixed", "steps": 1})
    options.model.sub_policy.bias_0[:, 0] = options.model.log_std.new_tensor([-2, 2])
    options.model.log_std.fill_(-3)
    options = wrap(options.model, options.config.robot)
    return options.adapt(Cue(telling), steps=3000, method="general", seed=seed, progress=False)


@pytest.mark.parametrize("seed", slow_except(range(3), 2))
def test_the_one_input_that_matters_comes_first(seed, cli):
    adapted(telling=seed, seed=seed).save("policy")
    named = "--env", "test_influence:Cue", "--env-arg", f"telling={seed}"
    for flags, states in ((named, "that it visited"), ((), "stored ranges")):
        ranking = json.loads(cli("info", "./policy", "--json", *flags))["influence"]
        (first, share), (_, second), *_ = ranking["shares"].items()
        assert states in ranking["states"]
        assert first == f"sensors[{seed}]"
        assert share > 3 * second
    assert cli("info", "./policy").split(":\n")[-1].split()[0] == f"sensors[{seed}]"


def test_a_uniform_choice_depends_on_nothing(cli):
    assert "No input changes the choice of option" in cli("info", "taxi-famp-4opt")


def test_an_environment_that_was_named_must_fit(cli):
    assert "does not fit" in cli("info", "taxi-famp-4opt", "--env", "Pendulum-v1", status=1)
