"""Each of the FAMP paper's baselines learns a tiny task."""

import csv
import json

import gymnasium as gym
import numpy as np
import pytest
from processes import FLAT_RECIPE
from safetensors.torch import load_file
from tiny import Corridor

from option_zoo import OptionZooError
from option_zoo.base.seeds import generator
from option_zoo.rollout.collector import Collector
from option_zoo.runtime.hierarchy import part_of
from option_zoo.training import train
from option_zoo.training.baselines.flat import as_seen, policy_for
from option_zoo.training.baselines.flat_policy import FlatAgent
from option_zoo.training.run import runner
from option_zoo.training.run.recipe import RECIPES, read_recipe

MLSH = {"kind": "mlsh", "updates": 3, "batches_per_update": 8, "warm_up_batches": 2}
MLSH |= {"steps_per_batch": 20, "minibatches": 2, "discount": 0.8}
MLSH |= {"learning_rate": 0.05, "high_level_learning_rate": 0.1}
FIXED = {"model.termination": {"kind": "fixed", "steps": 4}}
IOPG = {
    "kind": "iopg",
    "updates": 20,
    "episodes_per_task": 4,
    "learning_rate": 0.1,
    "discount": 0.8,
}


class Doors(gym.Env):
    """One choice an episode, and nothing to see. Only a memory of the last reward can help."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2, start=3)

    def __init__(self, prize):
        self._prize = prize

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action == self._prize), True, False, {}


@pytest.fixture
def flat_recipe(tmp_path):
    (path := tmp_path / "flat.toml").write_text(FLAT_RECIPE)
    return path


def returns(run, column="return"):
    return [
        float(row[column]) for row in csv.DictReader((run / "log.csv").read_text().splitlines())
    ]


def test_mlsh_finds_options_for_both_directions(corridor_recipe, tmp_path):
    options = train(corridor_recipe, tmp_path, overrides={**FIXED, "phases": [MLSH]})
    for env in (Corridor(-3.0), Corridor(3.0)):
        assert options.adapt(env, episodes=24).evaluate(env).mean_return > 2


def test_mlsh_starts_every_cycle_afresh_with_the_options_held(
    corridor_recipe, tmp_path, monkeypatch
):
    seen = []

    class Watched(runner.TRAINERS["mlsh"]):
        def _learn(self, *arguments):
            weights = self._high_level["bias_0"], self._model.sub_policy.bias_0
            seen.append([each.abs().sum().item() for each in weights])
            super()._learn(*arguments)

    monkeypatch.setitem(runner.TRAINERS, "mlsh", Watched)
    train(corridor_recipe, tmp_path, overrides={**FIXED, "phases": [{**MLSH, "updates": 2}]})
    masters, options = np.array(seen).T
    assert np.flatnonzero(masters == 0).tolist() == [0, 8]
    assert np.flatnonzero(np.diff(options) == 0).tolist() == [0, 1, 8, 9]


def test_single_task_iopg_learns_every_weight_from_scratch(corridor_recipe, tmp_path):
    options = train(corridor_recipe, tmp_path, overrides={"phases": [{**IOPG, "tasks": [0]}]})
    env = Corridor(-3.0)
    assert options.adapt(env, episodes=0).evaluate(env).mean_return > 2
    assert options.model.high_level.bias_0.any()


def test_multi_task_iopg_learns_what_the_tasks_share(corridor_recipe, tmp_path):
    """Going right at full speed overshoots and scores 1, so the policy must also slow down."""
    overrides = {"tasks.train": [{"goal": 2.0}, {"goal": 3.0}]}
    steadier = {"updates": 25, "episodes_per_task": 12, "learning_rate": 0.04}
    overrides["phases"] = [{**IOPG, **steadier, "tasks_per_update": 2}]
    options, env = train(corridor_recipe, tmp_path, overrides=overrides), Corridor(2.5)
    assert options.adapt(env, episodes=0).evaluate(env).mean_return > 1.5


def test_ppo_learns_and_leaves_weights_that_act(cli, flat_recipe, tmp_path):
    command = ["train", flat_recipe, "--out", "run", "--json", "--set", "phases.0.keep=[1]"]
    printed = json.loads(cli(*command))
    assert printed == {"weights": "run/baseline.safetensors", "steps": 12 * 8 * 20}
    assert json.loads(cli(*command, "--resume")) == printed
    assert not (tmp_path / "run/checkpoint").exists()
    phase, env = (
        read_recipe(flat_recipe).phases[0],
        gym.vector.SyncVectorEnv([lambda: Corridor(3.0)] * 8),
    )
    scores = []
    for updates in ("1", "12"):
        (policy := policy_for(phase, env)).load_state_dict(
            part_of(load_file(printed["weights"]), updates)
        )
        agent = FlatAgent(policy, Collector(as_seen(phase, env)), generator(0))
        scores.append(agent.run(range(8)).returns().mean())
    assert scores[0] + 0.5 < scores[1] > 2.5


def test_rl2_remembers_a_reward_from_one_episode_to_the_next(flat_recipe, tmp_path):
    phase = {"kind": "rl2", "updates": 25, "envs": 32, "memory": 8, "episodes_per_trial": 3}
    phase |= {"unroll": 2, "minibatches": 1, "learning_rate": 0.02, "width": 16}
    tasks = {"env": "test_baselines:Doors", "train": [{"prize": 3}, {"prize": 4}]}
    runner.run_plan(
        *runner.read_plan(flat_recipe, 1, {"tasks": tasks, "phases": [phase]}), tmp_path / "run"
    )
    assert np.mean(returns(tmp_path / "run")[-5:]) > 0.95
    assert np.mean(returns(tmp_path / "run", "return_before")[-5:]) < 0.7


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"phases": [MLSH]}, "MLSH needs options of fixed length"),
        ({**FIXED, "phases": [{**MLSH, "warm_up_batches": 8}]}, "would never learn"),
        ({"phases": [{"kind": "ppo", "updates": 1}]}, r"one phase and no \[model\]"),
        ({"phases": [{"kind": "survey"}]}, "for the method 'motion'"),
        ({"adaptation.others.gradeint": {}}, "Did you mean 'gradient'"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(overrides, message, corridor_recipe, tmp_path):
    with pytest.raises(OptionZooError, match=message):
        train(corridor_recipe, tmp_path, overrides=overrides)


def test_a_flat_baseline_has_no_options_to_return_or_start_from(cli, flat_recipe, tmp_path):
    with pytest.raises(OptionZooError, match="no options to return"):
        train(flat_recipe, tmp_path / "run")
    assert "has no options" in cli(
        "train", flat_recipe, "--out", "run", "--init", "taxi-famp-4opt", status=1
    )


def test_a_recipe_borrows_the_tasks_of_a_bundled_one(tmp_path):
    phases = FLAT_RECIPE[FLAT_RECIPE.index("[[phases]]") :]
    (path := tmp_path / "r.toml").write_text(f'name = "a"\ntasks = "taxi-famp-4opt"\n{phases}')
    assert read_recipe(path).tasks == read_recipe(RECIPES / "taxi-famp-4opt.toml").tasks
    path.write_text(f'name = "a"\ntasks = "taxi-famp"\n{phases}')
    with pytest.raises(OptionZooError, match="Did you mean 'taxi-famp-"):
        read_recipe(path)
