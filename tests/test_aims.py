"""Options with assigned aims, on a cart."""

import numpy as np
import pytest
from processes import train_short
from tiny_aims import AIMS_PHASE, Cart

from option_zoo import OptionZooError, evaluate_onnx, load, load_policy
from option_zoo.runtime.actor import Actor


def trained(folder, **changes):
    return train_short("aims", folder / "run", overrides={"phases": [AIMS_PHASE | changes]})


def speed(options, option):
    env = options.as_env(Cart(), deterministic=True)
    env.reset(seed=0)
    return np.mean([env.step(option)[0] for _ in range(5)][2:])


def test_it_starts_as_the_reference_and_learns_each_aim(tmp_path):
    (tmp_path / "start").mkdir()
    start = trained(tmp_path / "start", updates=1, clone_steps=300, learning_rate=1e-9, envs=16)
    assert [speed(start, i) for i in range(3)] == pytest.approx([0, 0.5, -0.5], abs=0.1)
    longer = {"envs": 16, "batches_per_update": 10, "first_std": 0.3, "discount": 0.7}
    options = trained(tmp_path, clone_steps=100, learning_rate=0.01, **longer)
    assert [speed(options, i) for i in range(3)] == pytest.approx([0, 1, -1], abs=0.12)


def test_a_second_phase_goes_on_from_the_first(tmp_path):
    first = AIMS_PHASE | {"updates": 1, "clone_steps": 100}
    second = first | {"clone_steps": 0, "learning_rate": 1e-12}
    options = train_short("aims", tmp_path / "run", overrides={"phases": [first, second]})
    for name, tensor in load(tmp_path / "run/after-0-aims").hierarchy.part("sub_policy").items():
        np.testing.assert_allclose(options.hierarchy.part("sub_policy")[name], tensor, atol=1e-6)


def test_the_mirror_holds_after_training_and_the_file_keeps_the_features_state(tmp_path):
    options = trained(tmp_path, learning_rate=0.05)
    layout = options.config.architecture
    clock = layout.slots_of(layout.sub_policy.inputs[2])["step"][0]
    begun = layout.slots_of(layout.sub_policy.inputs[3])["begun"][0]
    seen = np.random.default_rng(0).normal(size=(3, 1 + layout.recalled)).astype(np.float32)
    mirrored = -seen
    seen[:, [clock, begun]], mirrored[:, [clock, begun]] = (1, 1), (3, 1)
    act = Actor(options.hierarchy, None).act
    there = act(seen, np.array([0, 1, 2]))
    assert abs(there).min() > 1e-3
    np.testing.assert_allclose(act(mirrored, np.array([0, 2, 1])), -there, atol=1e-5)

    policy = load_policy(tmp_path / "run/checkpoint")
    policy.export_onnx(tmp_path / "c.onnx")
    expected = policy.evaluate(Cart(), episodes=2, deterministic=True).returns
    found = evaluate_onnx(tmp_path / "c.onnx", Cart(), episodes=2).returns
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"aims": [[0], [1]]}, "aims must give 3"),
        ({"shares": [0, 0, 0]}, "shares must give 3"),
        ({"holds": [[5, 2]]}, "low, high"),
        ({"mirror": AIMS_PHASE["mirror"] | {"clock": [1, 1]}}, "undo itself"),
        ({"mirror": {"speed": [-1]}}, "mirror"),
    ],
)
def test_a_mistake_in_the_phase_is_named(changes, message, tmp_path):
    with pytest.raises(OptionZooError, match=message):
        trained(tmp_path, **changes)


def test_an_environment_with_no_privileged_values_is_told_so(tmp_path, monkeypatch):
    monkeypatch.delattr(Cart, "privileged")
    with pytest.raises(OptionZooError, match="attribute 'privileged'"):
        trained(tmp_path)
