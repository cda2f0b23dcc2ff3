"""What skills read, and that imported options work wherever others do."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from foreign import box_env, mlp, playground, to_onnx
from gymnasium.spaces import Box, Dict
from tiny import CORRIDOR_RECIPE, Corridor, File, Scripted
from torch import nn

from option_zoo import LAST_OUTPUT, OptionZooError, Skill, evaluate_onnx, from_policies, load
from option_zoo.training import train


def linear(*weights, bias=0.0):
    layer = nn.Linear(len(weights), 1)
    layer.weight.data, layer.bias.data = torch.tensor([weights]) * 1.0, torch.tensor([bias])
    return layer


def joystick():
    """Moves at the commanded speed, with half of its last output added."""
    net = linear(0, 0.5, 1)
    commands = {"left": -0.4, "right": 0.4, "stay": 0}
    skills = {k: Skill(net, inputs=[slice(1, 2), LAST_OUTPUT, (v,)]) for k, v in commands.items()}
    return from_policies(skills, Corridor(), duration=2)


def test_inputs_history_and_last_output_against_a_loop_by_hand(tmp_path):
    env = Scripted(Dict(a=Box(-1, 1, (2,)), b=Box(-1, 1, (3,))), Box(-0.6, 1.2, (2,)), length=30)
    nets, mean, std = [mlp(18, 8, 2), mlp(4, 2, seed=1)], np.arange(6) / 9, np.full(6, 0.5)
    first = Skill(
        nets[0],
        inputs=[("b", slice(1, 3)), LAST_OUTPUT, (0.5, -1.0)],
        history=3,
        history_order="frame",
        normalizer=(mean, std),
        action_scale=[2, -3],
        action_offset=0.3,
    )
    skills = {"one": first, "two": Skill(nets[1], inputs=[LAST_OUTPUT, "a"], action_offset=[0, 1])}
    policy = from_policies(skills, env, duration=2).adapt(env, episodes=0)
    policy.export_onnx(tmp_path / "c.onnx", option_mask=True)
    file = File(tmp_path / "c.onnx")
    batch = policy.evaluate(env, episodes=2).episodes
    assert set(batch.options) == {0, 1}
    for step, (seen, option) in enumerate(zip(batch.observations, batch.options, strict=True)):
        if step % 30 == 0:
            last, frames = np.zeros(2), []
            file.reset()
        frames.append((np.r_[seen[3:5], last, 0.5, -1] - mean) / std)
        x = np.r_[last, seen[:2]] if option else np.concatenate(([frames[0]] * 2 + frames)[-3:])
        last = nets[option](torch.tensor(np.float32(x))).detach().numpy()
        wanted = (last + (0, 1) if option else last * (2, -3) + 0.3).clip(-0.6, 1.2)  # noqa: RUF005
        found = file(seen[:5], option_mask=np.eye(2)[option])["action"]
        np.testing.assert_allclose(found, wanted, atol=1e-4)
        np.testing.assert_allclose(env.actions[step], wanted, atol=0.15)  # With sampling noise.


def test_one_network_under_several_commands_is_stored_once(tmp_path):
    path = to_onnx(mlp(8, 200, 200, 2), torch.zeros(1, 8), tmp_path / "net.onnx")
    skills = {f"go_{i}": Skill(path, inputs=[slice(None), (i, 0, 1)]) for i in range(7)}
    from_policies(skills, box_env()).save(tmp_path / "o")
    load(tmp_path / "o").adapt(box_env(), episodes=0).export_onnx(tmp_path / "c.onnx")
    for made in ("o/model.safetensors", "c.onnx"):
        assert (tmp_path / made).stat().st_size < 1.2 * path.stat().st_size


def test_they_adapt_export_and_learn_from_logs(tmp_path):
    options, env = joystick(), Corridor(goal=2.5)
    policy = options.adapt(env, steps=3000, progress=False)
    assert policy.method == "general"
    assert (score := policy.evaluate(env, deterministic=True).mean_return) > 2
    policy.export_onnx(tmp_path / "c.onnx")
    assert evaluate_onnx(tmp_path / "c.onnx", env).mean_return == pytest.approx(score, abs=1e-3)
    (start := options.adapt(env, episodes=0)).export_onnx(tmp_path / "c.onnx", noise="options")
    evaluate_onnx(tmp_path / "c.onnx", env, episodes=150, log=tmp_path / "log.csv")
    assert start.update(tmp_path / "log.csv").evaluate(env, deterministic=True).mean_return > 1.8
    assert options.as_env(env).action_space == gym.spaces.Discrete(3)


@pytest.mark.parametrize("method", ["gradient", "natural_gradient"])
def test_other_methods_learn_over_them(method):
    policy = joystick().adapt(Corridor(goal=3.5), episodes=100, method=method, progress=False)
    assert policy.evaluate(Corridor(goal=3.5), deterministic=True).mean_return > 2


def test_the_card_credits_each_source_on_the_hub(hub, tmp_path):
    walk = Skill(playground(tmp_path / "walk.onnx"), credit="A lab", license="Apache-2.0")
    from_policies({"walk": walk}, box_env(), name="legs").push_to_hub("me/legs")
    load("hf://me/legs").save(tmp_path / "back")
    card = (tmp_path / "back/README.md").read_text()
    assert "license: apache-2.0" in card
    assert "| walk | the ONNX file walk.onnx | A lab | Apache-2.0 |" in card
    assert str(tmp_path) not in card + (tmp_path / "back/config.json").read_text()
    from_policies({"walk": walk, "net": mlp(5, 2)}, box_env()).save(tmp_path / "mixed")
    card = (tmp_path / "mixed/README.md").read_text()
    assert "license:" not in card
    assert "| net | the torch module Sequential | not stated | not stated |" in card


@pytest.mark.parametrize("phases", ["famp", "warm_start famp sharpen"])
def test_training_learns_terminations_and_leaves_actions_bit_for_bit(phases, tmp_path):
    (start := joystick()).save(tmp_path / "start")
    (tmp_path / "r.toml").write_text(CORRIDOR_RECIPE.partition("[model]")[0])
    known = {
        "warm_start": {"updates": 1, "batches_per_update": 2, "steps_per_batch": 20},
        "famp": {"updates": 2, "tasks_per_update": 2, "learning_rate": 0.05},
        "sharpen": {"factor": 2},
    }
    overrides = {"phases": [{"kind": kind, **known[kind]} for kind in phases.split()]}
    run = {"overrides": overrides, "init": tmp_path / "start", "progress": False}
    trained = train(tmp_path / "r.toml", tmp_path / "run", **run)
    obs = np.random.default_rng(0).normal(size=(20, 2))
    before, after = (each.action_distribution(obs) for each in (start, trained))
    assert torch.equal(before.mean, after.mean) and torch.equal(before.stddev, after.stddev)
    assert (trained.termination(obs) - 0.5).abs().max() > 0.01
    assert "the torch module Linear" in (tmp_path / "run/checkpoint/README.md").read_text()
    assert trained.adapt(Corridor(), steps=3000).evaluate(Corridor()).mean_return > 1.5
    with pytest.raises(OptionZooError, match="--init"):
        train(tmp_path / "run/checkpoint/recipe.toml", tmp_path / "again", allow_import=True)


SKILLS = """\
name = "stick"
env = "tiny:Corridor"
duration = 2

[shared]
source = "nets/net.onnx"
license = "MIT"

[skills]
left.inputs = ["1:2", "LAST_OUTPUT", [-0.4]]
right.inputs = ["observation[1:]", "last_output", 0.4]
stay.inputs = ["-1:", "LAST_OUTPUT", [0]]
"""


@pytest.mark.parametrize(
    "typed", [SKILLS, "\ufeff" + SKILLS.replace("\n", "\r\n\r\n").replace("s/n", "s\\\\n")]
)
def test_the_command_reads_a_description(typed, cli, tmp_path):
    (tmp_path / "in/nets").mkdir(parents=True)
    to_onnx(linear(0, 0.5, 1), torch.zeros(1, 3), tmp_path / "in/nets/net.onnx")
    (tmp_path / "in/skills.TOML").write_bytes(typed.encode())
    cli("import", "in/skills.TOML", "--out", "stick")
    options, obs = load(tmp_path / "stick"), [0.2, 0.7]
    assert torch.equal(*(each.action_distribution(obs).mean for each in (options, joystick())))
    assert options.config.architecture.termination.duration == 2
    assert "the ONNX file net.onnx" in cli("info", "./stick")
    cli("adapt", "./stick", "--steps", 3000, "--out", "policy", "--allow-import")


def test_the_command_takes_files(cli, tmp_path):
    for name in ("a", "b"):
        to_onnx(mlp(3, 1, seed=ord(name)), torch.zeros(1, 3), tmp_path / f"{name}.onnx")
    common = "--env", "Pendulum-v1", "--out", "o"
    printed = cli("import", "a.onnx", "hold=b.onnx", "--duration", 4, "--json", *common)
    assert json.loads(printed)["options"] == ["a", "hold"] == list(load("./o").option_names)
    assert "Two options would be called 'a'" in cli("import", "a.onnx", "a.onnx", *common, status=1)
    assert "--env" in cli("import", "a.onnx", "--out", "p", status=1)
    assert "c.onnx" in cli("import", "c.onnx", *common, status=1)
    (tmp_path / "s.toml").write_text('[skills.a]\nsource = "a.onnx"\nhistroy = 2')
    assert "history" in cli("import", "s.toml", *common, status=1)
