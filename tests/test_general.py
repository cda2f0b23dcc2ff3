"""The method 'general': its arithmetic against torch and by hand, and learning on tiny tasks."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from tiny import Gamble, make_options, select, wrap
from tiny_goals import Point, compass
from tiny_tasks import Chase, Turned, blind_compass, gained
from torch.nn.functional import layer_norm, smooth_l1_loss

from option_zoo import Episodes, OptionZooError, evaluate_onnx, load_policy
from option_zoo.methods import General
from option_zoo.methods.general.duelling import Duelling
from option_zoo.methods.general.inputs import decoded
from option_zoo.methods.general.windows import Cutter, Store, as_windows
from option_zoo.methods.perceptrons import layer_shapes
from option_zoo.runtime.geometry import Geometry, Vector
from option_zoo.runtime.ops import NUMPY

STEPS = 3000


def learn(env, steps=STEPS, **settings):
    return blind_compass().adapt(env, steps=steps, method=General(**settings))


@pytest.fixture(scope="module")
def chaser():
    return learn(Chase())


def test_the_gradient_is_torchs():
    rng, shapes = np.random.default_rng(0), layer_shapes(2, 5, 8, 4)
    net = Duelling(rng.normal(0, 1, sum(map(np.prod, shapes))).astype("f"), shapes)
    net.centre(net.layers)
    x, option = rng.normal(0, 1, (5, 11)).astype("f"), rng.integers(3, size=11)
    target = rng.normal(0, 2, 11).astype("f")
    net.differentiate(
        np.vstack([x, np.ones((1, 11), "f")]), np.eye(3, dtype="f")[:, option], target
    )

    layers, h = [torch.tensor(each, requires_grad=True) for each in net.layers], torch.tensor(x.T)
    for i, layer in enumerate(layers):
        h = (layer_norm(h, (8,)).relu() if i else h) @ layer[..., :-1].mT + layer[:, None, :, -1]
    q = h[..., 3:] + h[..., :3] - h[..., :3].mean(2, keepdim=True)
    sum(smooth_l1_loss(each[range(11), option], torch.tensor(target)) for each in q).backward()
    for ours, layer in zip(net.gradients, layers, strict=True):
        np.testing.assert_allclose(ours, layer.grad, atol=1e-5)


def two_episodes():
    """Five steps that a limit cut, then three that the task ended. An observation is the row."""
    return Episodes(
        observations=np.arange(8.0)[:, None],
        actions=np.zeros((8, 1)),
        options=np.array([0, 0, 1, 1, 1, 1, 0, 0]),
        decided=np.ones(8, bool),
        rewards=np.arange(8.0),
        lengths=np.array([5, 3]),
        final_observations=np.array([[50.0], [80.0]]),
        ended_by_task=np.array([False, True]),
        out_of_budget=np.zeros(2, bool),
    )


def test_windows_by_hand():
    windows = Cutter(two_episodes(), np.copy, 2, 0.5).real(np.full(8, 0.5))
    assert windows.before.ravel().tolist() == [0, 2, 3, 6, 7]
    assert windows.after.ravel().tolist() == [2, 4, 50, 80, 80]
    assert windows.pay.tolist() == [0.5, 3.5, 5, 9.5, 7]
    assert windows.steps.tolist() == [2, 2, 2, 2, 1]
    assert windows.terminated.tolist() == [False, False, False, True, True]
    assert windows.next.tolist() == [1, 0, 0, 0, 0]


def test_a_run_of_windows_holds_together_in_a_store_that_has_wrapped_round():
    store = Store(1, 7)
    rows = np.column_stack(Cutter(two_episodes(), np.copy, 1, 1).real(np.ones(8)))
    for _ in range(2):
        store.add(rows[:5])
    windows = as_windows(store.sample(202, 4, np.random.default_rng(0)))
    linked = np.flatnonzero(windows.next)
    assert len(linked) > 80
    np.testing.assert_array_equal(windows.after[linked], windows.before[linked + 1])


def test_geometry_by_hand():
    gap = Vector(of=(0, 1), minus=(2, 3), scale=5)
    feature = Geometry(fields=("all",), values=(0,), vectors=(gap,), heading=(4,))
    features = feature.expander(NUMPY)(np.float32([[4, 6, 1, 2, np.pi / 2]]))
    expected = [4, 3, 4, 0.3, 0.4, 0.5, 0, 1, 4, -3, 0.4, -0.3]
    np.testing.assert_allclose(features[0], expected, atol=1e-6)


def test_it_learns_within_its_budget_and_leaves_the_options(chaser):
    assert gained(chaser) > 0.8
    assert chaser.method == "general"
    assert chaser.history[-1]["steps"] == STEPS
    for name, tensor in blind_compass().hierarchy.option_tensors().items():
        np.testing.assert_array_equal(chaser.hierarchy.tensors[name], tensor)


@pytest.mark.parametrize(("scale", "offset", "unit"), [(1e4, -3e4, 1e-3), (1e-5, 0, 1e4)])
def test_the_scale_of_rewards_and_inputs_does_not_matter(scale, offset, unit):
    assert gained(learn(Chase(scale, offset, unit)), Chase(unit=unit)) > 0.8


def test_with_a_heading_it_reasons_in_the_bodys_frame():
    policy = learn(Turned())
    assert policy.config.architecture.high_level.inputs[0].heading
    assert gained(policy, Turned()) > 0.75


@pytest.mark.filterwarnings("ignore:Adapting keeps")
def test_a_given_hold_and_discount_are_kept():
    method = General(hold=4, discount=0.9)
    policy = blind_compass().adapt(Turned(), method=method, steps=2000, progress=False)
    for each in (policy, policy.adapt(Turned(), method=method, steps=300, progress=False)):
        assert each.method_state()["schedule"][:2].tolist() == pytest.approx([4, 0.9])


@pytest.mark.slow
def test_it_learns_in_a_vector_environment():
    envs = gym.vector.SyncVectorEnv([Chase] * 4)
    assert gained(learn(envs, 4000)) > 0.8
    assert sum(each.steps for each in envs.envs) <= 4000


def test_it_learns_a_discrete_task_with_endings():
    env, table = Gamble(0.9), {**select("observation"), "kind": "table"}
    options = make_options(
        env, scale=0, sub_policy=table, termination={"kind": "fixed", "steps": 1}
    )
    options.model.sub_policy.weight_0[:] = 9 * torch.eye(2)[:, None]
    policy = wrap(options.model, options.config.robot).adapt(env, steps=2500, method="general")
    assert policy.predict(0, deterministic=True)[0] == 5


@pytest.mark.filterwarnings("ignore:Nothing was learned", "ignore:The task was not learned")
def test_hindsight_finds_a_goal_that_chance_does_not():
    env = Point(size=3, radius=0.3)
    success = [
        compass(env, 1)
        .adapt(env, steps=4000, method=General(hindsight_share=share))
        .evaluate(env, episodes=20, deterministic=True)
        .success_rate
        for share in (0.5, 0)
    ]
    assert success[0] >= 0.8 > 0.4 >= success[1]


@pytest.mark.filterwarnings("ignore::option_zoo.OptionZooWarning")
@pytest.mark.parametrize("flaw", [None, "another reward", "options that read the goal"])
def test_hindsight_is_used_only_where_it_is_sound(flaw):
    env = Point(size=2)
    reads = select("desired_goal" if flaw == "options that read the goal" else "observation")
    options = make_options(env, sub_policy=reads, termination={"kind": "fixed", "steps": 1})
    if flaw == "another reward":
        env = gym.wrappers.TransformReward(env, lambda reward: reward + 0.5)
    state = options.adapt(env, steps=800, method="general").method_state()
    assert ("hindsight" in state) == (flaw is None)


def test_it_saves_goes_on_and_exports(chaser, tmp_path):
    chaser.save(tmp_path / "p")
    further = load_policy(tmp_path / "p").adapt(Chase(), steps=100)
    assert (further.method, further.history[:-1][: len(chaser.history)]) == (
        "general",
        chaser.history,
    )
    assert len(further.method_state()["real"]) > len(chaser.method_state()["real"])
    assert gained(further) > 0.8
    chaser.export_onnx(tmp_path / "c.onnx")
    exported = evaluate_onnx(tmp_path / "c.onnx", Chase(), episodes=20)
    assert exported.mean_return == pytest.approx(gained(chaser), abs=1e-3)


def test_it_learns_from_logs_alone(tmp_path):
    start = blind_compass().adapt(Chase(), episodes=0, fields=["mark", "place"])
    start.export_onnx(tmp_path / "c.onnx", noise="options")
    evaluate_onnx(tmp_path / "c.onnx", Chase(), episodes=300, seed=100, log=tmp_path / "log.csv")
    assert gained(start.update(tmp_path / "log.csv", method="general")) > 0.8


def test_an_interrupted_policy_can_go_on_from_its_replay():
    def stop(row):
        if row["steps"] > 1500:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        blind_compass().adapt(Chase(), method="general", callback=stop)
    assert len(caught.value.policy.method_state()["real"]) > 500


@pytest.mark.parametrize("name", ["schedule", "real", "online"])
def test_a_damaged_state_is_refused(name, chaser):
    from option_zoo import Policy
    from option_zoo.methods import Update

    state = chaser.method_state()
    state[name] = state[name][..., :-1]
    hierarchy = Update(chaser.high_level_weights(), state).applied(chaser.hierarchy)
    damaged = Policy(chaser.config.replace(architecture=hierarchy.architecture), hierarchy)
    with pytest.raises(OptionZooError, match="not one that the method 'general' wrote"):
        damaged.adapt(Chase(), steps=10)


@pytest.mark.slow
def test_the_place_of_a_rare_reward_becomes_a_landmark():
    class Well(Chase):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, float(np.hypot(*(obs["place"] - (1.5, -1.5))) < 0.4), *rest

    policy = learn(Well(), 6000)
    vectors = policy.config.architecture.high_level.inputs[0].vectors
    assert any(np.allclose(each.point, (1.5, -1.5), atol=0.4) for each in vectors if each.point)
    assert policy.evaluate(Well(), episodes=20, deterministic=True).mean_return > 3


@pytest.mark.filterwarnings("ignore:Adapting keeps")
def test_a_few_long_episodes_do_not_set_how_a_difference_is_centred():
    """They show one goal each, so all later goals would seem to be outliers."""
    env = Chase()
    method = General(random_steps=40)
    state = blind_compass().adapt(env, episodes=2, method=method, progress=False).method_state()
    (feature,) = decoded(state["inputs"]).network.inputs
    flags = feature.of_differences()
    assert flags.sum() == 5
    assert not state["mean"][flags].any()
    assert state["std"][flags].min() > 0.1


def test_a_goal_that_never_moves_does_not_stop_the_export(tmp_path):
    class Fixed(Chase):
        def _observe(self):
            self._mark = np.array([0.7, 0.0])
            return super()._observe()

    policy = blind_compass().adapt(Fixed(), steps=STEPS, progress=False)
    policy.export_onnx(tmp_path / "c.onnx")
    exported = evaluate_onnx(tmp_path / "c.onnx", Fixed(), episodes=20).mean_return
    assert exported == pytest.approx(gained(policy, Fixed()), abs=0.02)
