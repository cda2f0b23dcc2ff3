"""Checks that run over every checkpoint in the zoo, present and future."""

import re
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from huggingface_hub import ModelCard
from marks import slow_except
from tiny import File

import option_zoo
from option_zoo import OptionZooError, list_models, load
from option_zoo.storage.catalogue import generated_files
from option_zoo.storage.results import read_results
from option_zoo.storage.zoo import bundled, locate
from option_zoo.training.run.recipe import RECIPES, read_recipe

ROOT = Path(__file__).parent.parent
ZOO = [f"{name}@v{version}" for name, versions in bundled().items() for version in versions]


def held_out_env(source, **kwargs):
    recipe = read_recipe(locate(source) / "recipe.toml")
    return recipe.family(ROOT, False).make((recipe.tasks.test or [{}])[-1], **kwargs)


def test_names_and_versions():
    assert {"antmaze-famp-3opt", "taxi-famp-4opt"} <= set(list_models())
    assert list_models("ant*3opt") == ["antmaze-famp-3opt"]
    assert load(" Taxi-FAMP-4opt").version == max(bundled()["taxi-famp-4opt"])
    with pytest.raises(OptionZooError, match="Did you mean 'antmaze-famp-3opt'"):
        load("antmaze-famp")
    with pytest.raises(OptionZooError, match="no version 'v99'. It has v1"):
        load("taxi-famp-4opt@v99")


@pytest.mark.parametrize(
    ("name", "env", "message"),
    [
        ("antmaze-famp-3opt", "AntMaze_UMaze-v5", "29 values, found 105.*'antmaze-v5-famp-4opt'"),
        (
            "antmaze-v5-famp-4opt",
            "option_zoo/AntMaze-v0",
            "105 values, found 29.*'antmaze-famp-3opt'",
        ),
        ("fetchreach-mocher-2opt", "FetchPush-v4", "'observation'.*10 values, found 25.*fetchpush"),
    ],
)
def test_another_robot_is_refused_with_the_checkpoint_that_fits(name, env, message):
    with pytest.raises(OptionZooError, match=message):
        load(name).adapt(option_zoo.make_env(env))


@pytest.mark.parametrize("name", list_models())
def test_the_newest_version_comes_from_the_committed_recipe(name):
    assert read_recipe(locate(name) / "recipe.toml") == read_recipe(RECIPES / f"{name}.toml")
    origin = load(name).config.provenance
    if name in ("antmaze-famp-3opt", "taxi-famp-4opt"):
        assert 3 * sum(p.steps for p in origin.phases if p.kind == "famp") >= origin.steps
    assert [p.kind for p in origin.phases] == [
        p.kind for p in read_recipe(RECIPES / f"{name}.toml").phases
    ]
    assert origin.initialised_from is None


@pytest.mark.parametrize("source", [each for each in ZOO if each != "antmaze-famp-3opt@v2"])
def test_the_weights_come_from_one_clean_commit(source):
    """A released version never changes, so the one exception has to stay."""
    config = load(source).config
    first, *later = config.provenance.commit.split("+")
    assert all(re.fullmatch(r"[0-9a-f]{12}", each) for each in (first, *later))
    if later:  # Then it only extends the version before it by a measurement.
        before = load(f"{config.name}@v{config.version - 1}").config
        assert (before.weights_sha256, before.provenance.commit) == (config.weights_sha256, first)


@pytest.mark.parametrize("source", ZOO)
def test_the_card_carries_the_results_of_these_weights(source):
    results = read_results(locate(source), load(source).config)
    card = ModelCard.load(locate(source) / "README.md")
    found = [each.metric_value for each in card.data.eval_results]
    assert found == pytest.approx([score.mean for score in results.scores], rel=1e-3)
    assert (card.data.library_name, card.data.license) == ("option-zoo", "mit")


def test_generated_cards_are_fresh():
    files = generated_files(ROOT)
    assert ROOT / "MODEL_CARDS.md" in files
    for path, content in files.items():
        assert path.read_text(encoding="utf-8") == content, f"{path} is stale: run `make cards`."


@pytest.mark.parametrize("source", slow_except(ZOO, "taxi-famp-4opt@v2", "go2-famp-7opt@v1"))
@pytest.mark.filterwarnings("ignore:(The budget was too small|The task was not learned)")
@pytest.mark.usefixtures("unjudged")
def test_the_exported_file_follows_predict(source, tmp_path):
    # The ant's first corner is 500 steps away, and the blocks' own settings explore for long.
    env = held_out_env(source, max_episode_steps=700 if "famp-3opt" in source else 300)
    episodes = 1 if "fetch" in source else load(source).config.adaptation.episodes // 6
    method = option_zoo.methods.General(random_steps=100) if "blocks" in source else None
    policy = load(source).adapt(env, episodes=episodes, method=method)
    policy.export_onnx(tmp_path / "c.onnx")
    file, done, options = File(tmp_path / "c.onnx"), True, set()
    assert file.path.stat().st_size < (200_000 if "famp-3opt" in source else 400_000)
    for t in range(1000):
        if done:
            obs, state = env.reset(seed=t)[0], None
            file.reset()
        action, state = policy.predict(obs, state, deterministic=True)
        found = file(gym.spaces.flatten(env.observation_space, obs))
        if done := found["fault"].any():  # Only the file stops when the stock ant tips over.
            x, y = obs["observation"][2:4]
            assert "v5" in source and 1 - 2 * (x * x + y * y) < 0.5
            continue
        assert found["option"] == state[0, 0] - 1
        np.testing.assert_allclose(found["action"], np.ravel(action), atol=1e-4, rtol=0)
        options.add(state[0, 0])
        obs, _, *ends, _ = env.step(action)
        done = any(ends)
    assert len(options) > 1


def test_taxi_options_solve_a_test_task():
    env = option_zoo.make_env("option_zoo/Taxi-v0", task=26)
    result = load("taxi-famp-4opt").adapt(env, episodes=100).evaluate(env, discount=0.95)
    assert result.success_rate == 1
    assert result.mean_return > -0.1  # The optimum is 0.053.


@pytest.mark.slow
def test_ant_options_adapt_to_a_test_maze():
    env = gym.make_vec("option_zoo/AntMaze-v0", 2, task=12, physics="fast")
    policy = load("antmaze-famp-3opt").adapt(env, episodes=30)
    assert policy.evaluate(env, episodes=4).mean_return > 1300


def test_the_stock_ant_maps_a_maze_and_its_file_finds_the_goals(tmp_path):
    maze = [[1] * 5, [1, 0, 1, 0, 1], [1, 0, 1, 0, 1], [1, 0, 0, 0, 1], [1] * 5]
    env = option_zoo.make_env("AntMaze_UMaze-v5", maze_map=maze, continuing_task=False)
    load("antmaze-v5-famp-4opt").adapt(env, steps=4000).export_onnx(tmp_path / "c.onnx")
    assert option_zoo.evaluate_onnx(tmp_path / "c.onnx", env, episodes=10).success_rate >= 0.8


FETCH = [name for name in list_models("fetch*") if "blocks" not in name]


@pytest.mark.parametrize(
    "name", slow_except(FETCH, "fetchreach-mocher-2opt", "fetchpickandplace-mocher-3opt")
)
def test_fetch_checkpoints_solve_the_stock_task(name):
    policy = option_zoo.load_policy(name)
    result = policy.evaluate(option_zoo.make_env(policy.config.env.id), deterministic=True)
    assert result.success_rate >= 0.9


def test_the_zoo_is_found_in_a_checkout_that_is_not_installed():
    """-S skips the hook of an editable install, as after a plain `pip install .`."""
    paths = [str(ROOT), *(path for path in sys.path if path.endswith("site-packages"))]
    code = f"import sys; sys.path += {paths}; import option_zoo; print(*option_zoo.list_models())"
    output = subprocess.check_output([sys.executable, "-S", "-c", code], text=True)
    assert output.split() == list_models() != []
