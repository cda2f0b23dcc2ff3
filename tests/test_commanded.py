"""Skills that a recipe trains under a command, and the options that are made of them."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from c_harness import largest_difference
from processes import train_short
from tiny import File
from tiny_aims import COMMANDED_PHASE, Cart

from option_zoo import OptionZooError, Policy, load, load_policy, make_env
from option_zoo.export.c.compiled import find_compiler
from option_zoo.runtime.actor import Actor


def trained(folder, overrides=None, **changes):
    overrides = {"phases": [COMMANDED_PHASE | changes], **(overrides or {})}
    return train_short("commanded", folder / "run", overrides=overrides)


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    longer = {"envs": 16, "batches_per_update": 10, "first_std": 0.3, "discount": 0.7}
    return trained(tmp_path_factory.mktemp("cart"), clone_steps=100, learning_rate=0.01, **longer)


def speed(options, name):
    env = options.as_env(Cart(), deterministic=True)
    env.reset(seed=0)
    return np.mean([env.step(options.option_names.index(name))[0] for _ in range(5)][2:])


def test_it_follows_commands_that_no_option_had_in_training(options, tmp_path):
    commands = {"creep": (0.3,), "back": (-0.8,)}
    options.with_commands(commands).save(tmp_path / "more")
    more = load(tmp_path / "more")
    assert more.option_names == ("rest", "go", "brake", "creep", "back")
    found = [speed(more, name) for name in ("rest", "go", *commands)]
    assert found == pytest.approx([0, 1, 0.3, -0.8], abs=0.12)


def test_training_one_skill_leaves_the_other_alone(options, tmp_path):
    other = trained(tmp_path, updates=1).hierarchy.part("sub_policy")
    for name, tensor in options.hierarchy.part("sub_policy").items():
        if "weight" in name:
            assert np.array_equal(tensor, other[name]) == name.startswith("brake")


def test_torch_and_numpy_agree_on_every_option(options):
    layout = options.config.architecture
    seen = np.random.default_rng(0).normal(size=(3, 1 + layout.recalled)).astype(np.float32)
    every = options.model.sub_policy(torch.tensor(seen)).detach()
    wished = Actor(options.hierarchy, None).wish(seen, np.arange(3))
    np.testing.assert_allclose(every[range(3), range(3)], wished, atol=1e-5)


@pytest.fixture(scope="module")
def driven():
    options = load("go2-famp-11opt").with_commands({"creep": (0.2, 0, 0), "drive": "command"})
    return Policy(options.config, options.hierarchy)


def test_a_field_commands_as_a_constant_does_and_is_clipped(driven, tmp_path):
    driven.export_onnx(tmp_path / "c.onnx", option_mask=True)
    file, obs = File(tmp_path / "c.onnx"), make_env("option_zoo/Go2-v0").reset(seed=0)[0]
    ranges = {"field": "command", "low": [-1, -0.6, -1.5], "high": [1.5, 0.6, 1.5]}
    assert file.json("commands") == {"drive": ranges}

    def action(name, command):
        file.reset()
        flat = np.concatenate(
            [(obs | {"command": command})[x["name"]] for x in file.json("fields")]
        )
        return file(flat, option_mask=np.equal(driven.option_names, name))["action"]

    for name, command in (("creep", (0.2, 0, 0)), ("fast", (9, 0, 0)), ("stand", (0, 0, 0))):
        np.testing.assert_allclose(action("drive", command), action(name, (0, 0.5, 0)), atol=1e-5)
    assert abs(action("drive", (0.2, 0, 0)) - action("fast", (0, 0, 0))).max() > 0.02


@pytest.mark.skipif(not find_compiler(), reason="There is no C compiler.")
def test_the_c_controller_does_the_same(options, tmp_path):
    policy = Policy(options.config, options.hierarchy)
    rows = np.random.default_rng(0).uniform(-2, 2, (300, 1)).astype(np.float32)
    assert largest_difference(policy, tmp_path, observations=rows, option_mask=True) < 1e-5


def test_new_options_join_the_skill_model_and_a_plan_never_takes_a_driven_one(driven):
    skills, names = driven.config.skills, driven.option_names
    assert [names[i] for i in skills.unplanned] == ["get_up", "drive"]
    assert skills.moves[names.index("creep")] == pytest.approx([0.2 * 0.24, 0, 0], abs=0.015)
    env = make_env("option_zoo/Go2-v0", distance=1, continuing_task=True, seconds=6)
    space = gym.spaces.Dict({**env.observation_space, "command": gym.spaces.Box(-2, 2, (3,))})
    env = gym.wrappers.TransformObservation(env, lambda x: x | {"command": np.ones(3)}, space)
    options = load("go2-famp-11opt").with_commands({"drive": "command"})
    result = options.plan(env).evaluate(env, episodes=1)
    assert result.episodes.rewards[-50:].all()
    assert result.episodes.options.max() < names.index("get_up")


def test_a_recipe_may_name_a_field_as_a_command(tmp_path):
    uses = {"model.sub_policy.options.1.command": "speed"}
    trained(tmp_path, uses, updates=1)
    layout = load_policy(tmp_path / "run/checkpoint").config.architecture
    assert layout.sub_policy.command_field(1, layout) == "speed"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.sub_policy.options.1.command": [2]}, "outside the skill's range"),
        ({"model.sub_policy.options.1.command": [1, 0]}, "must have 1 values"),
        ({"model.sub_policy.options.1.skill": "driv"}, "unknown skill 'driv'"),
        ({"model.sub_policy.options.2.command": [1]}, "takes no command"),
        ({"model.rate_limits.brak": {"max_change": 1}}, "'brak', not an option"),
        ({"postures.slow.within.speed": [1, 0]}, "within.speed must be"),
        ({"postures.slow.last_resort": True}, "at least one option"),
        ({"phases.0.skill": "fly"}, "Unknown skill 'fly'"),
        ({"phases.0.skill": "brake"}, "drawn needs a skill"),
        ({"phases.0.aims": [[0], [1]]}, "give no aims"),
        ({"phases.0.clone_reads": ["sped"]}, "unknown input 'sped'"),
    ],
)
def test_a_mistake_in_the_recipe_is_named(overrides, message, tmp_path):
    with pytest.raises(OptionZooError, match=message):
        trained(tmp_path, overrides)
