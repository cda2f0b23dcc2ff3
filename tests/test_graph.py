import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from tiny import Corridor, File, left_and_right, make_options, same_tensors, select, wrap
from tiny_goals import Point, compass

import option_zoo
from option_zoo import OptionZooError, evaluate_onnx, load_policy
from option_zoo.methods import Graph
from option_zoo.methods.graph.steering import Effects, Straight
from option_zoo.pictures.behaviour import Behaviour
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.places import Places
from option_zoo.runtime.routes import Routes
from option_zoo.storage.weights import digest

FOR_POINT_MAZE = Graph(spacing=0.8, hold=30)


class Sealed(gym.Env):
    """Passes on spaces, steps and compute_reward, and hides everything else: the map, above all."""

    def __init__(self, env):
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.reset, self.step, self.compute_reward = (
            env.reset,
            env.step,
            env.unwrapped.compute_reward,
        )


def point_maze(**kwargs):
    return option_zoo.make_env("PointMaze_UMaze-v3", **kwargs)


def steady_speeds(env):
    """Four options that each hold a velocity."""
    fields = {key: {"key": key, "stop": 2} for key in ("achieved_goal", "desired_goal")}
    options = make_options(
        env,
        count=4,
        scale=0,
        fields={"velocity": {"key": "observation", "start": 2, "stop": 4}, **fields},
        sub_policy=select("velocity"),
        termination=select("velocity"),
    )
    options.model.sub_policy.weight_0[:] = -torch.eye(2)
    options.model.sub_policy.bias_0[:] = 2.5 * torch.cat([torch.eye(2), -torch.eye(2)])
    options.model.termination.bias_0.fill_(-1.5)
    options.model.log_std.fill_(-3)
    return wrap(options.model, options.config.robot)


@pytest.fixture(scope="module")
def mapped():
    env = Sealed(point_maze())
    return steady_speeds(env).adapt(env, steps=3000, method=FOR_POINT_MAZE, progress=False)


def success(policy, **kwargs):
    env = point_maze(continuing_task=False, max_episode_steps=500)
    return policy.evaluate(env, episodes=20, deterministic=True, **kwargs).success_rate


def test_point_maze_is_solved_with_no_map(mapped):
    assert mapped.history[-1]["steps"] == 3000
    assert success(mapped) >= 0.95
    env = point_maze()
    obs = env.reset(options={"reset_cell": (1, 1), "goal_cell": (3, 1)}, seed=0)[0]
    logits = mapped.option_logits(gym.spaces.flatten(env.observation_space, obs)[None])
    assert logits.argmax() == 0  # East, round the wall, although the goal lies south.


def test_it_saves_goes_on_and_plots(mapped, tmp_path):
    mapped.save(tmp_path / "p")
    assert json.loads((tmp_path / "p/config.json").read_text())["format_version"] == 5
    loaded, env = load_policy(tmp_path / "p"), point_maze()
    assert same_tensors(loaded, mapped)
    further = loaded.adapt(env, steps=50, method=FOR_POINT_MAZE)
    assert torch.equal(
        further.model.graph.points[: len(mapped.model.graph.points)], mapped.model.graph.points
    )
    torch.testing.assert_close(further.high_level_weights(), mapped.high_level_weights())
    axes = Behaviour(loaded, env, episodes=1, max_episode_steps=20).paths().axes[0]
    assert len(axes.lines[0].get_xdata()) == 3 * len(mapped.model.graph.edges)
    assert len(axes.patches) == 18  # The walls.


@pytest.mark.parametrize(
    "settings", [{}, {"drop_unread": True, "option_mask": True, "noise": True}]
)
def test_the_file_does_what_the_policy_does(settings, mapped, tmp_path):
    mapped.export_onnx(tmp_path / "c.onnx", **settings)
    env = point_maze(continuing_task=False, max_episode_steps=500)
    result = evaluate_onnx(tmp_path / "c.onnx", env, episodes=10)
    assert result.success_rate >= 0.9
    if not settings:
        twin = mapped.evaluate(env, episodes=10, deterministic=True).episodes
        assert twin.options.tolist() == result.episodes.options.tolist()


def test_a_stalled_agent_tries_each_option_in_turn(mapped, tmp_path):
    places = Places(spacing=1, lookahead=2, spot_radius=0.3, patience=3, escape=2)
    memory, here, goal = np.zeros((1, 4), np.float32), np.ones((1, 2)), np.zeros((1, 2))

    def escape(goal):
        forced, memory[:] = places.escaper(NUMPY, 2, 3)(here, goal, memory)
        return forced[0]

    forced = [escape(goal) for _ in range(15)]
    assert [x.argmax() if x.any() else -1 for x in forced] == [-1] * 3 + [
        1,
        1,
        -1,
        -1,
        -1,
        2,
        2,
    ] + [-1, -1, -1, 0, 0]
    assert not any(escape(here).any() for _ in range(9))  # At the goal.
    mapped.export_onnx(tmp_path / "c.onnx")
    file, state, seen = File(tmp_path / "c.onnx"), None, set()
    obs = point_maze().reset(seed=0)[0]
    for _ in range(250):
        state = mapped.predict(obs, state, deterministic=True)[1]
        assert file(np.concatenate([obs[key] for key in sorted(obs)]))["option"] == state[0, 0] - 1
        seen.add(state[0, 0])
    assert len(seen) == 4


def test_routes_by_hand():
    #  0 - 1 - 2 - 3 in a U, with a detour 0 - 5 - 3, and 4 on its own.
    points = np.float32([[0, 0], [1, 0], [1, 1], [0, 1], [9, 9], [-5, 0]])
    routes = Routes(points, np.array([[0, 1], [1, 2], [2, 3], [0, 5], [3, 5]]), lookahead=2)
    assert routes.table()[3].tolist() == [2, -1, -1, -1, -1, -1]
    assert routes.table()[5].tolist() == [-1, 0, 3, -1, -1, -1]
    waypoint, distance = routes.waypoint(np.float32([0.1, 0]), np.float32([0, 1.2]))
    assert (waypoint.tolist(), distance) == (pytest.approx([2 / 3, 2 / 3]), pytest.approx(3))


def test_effects_are_found_through_a_lag():
    rng, velocities = np.random.default_rng(0), np.array([[2, 0], [0, -1], [0, 0.1]])
    options, moves = rng.integers(3, size=200).repeat(4), [np.zeros(2)]
    for option in options:
        moves.append(0.75 * moves[-1] + 0.25 * velocities[option])
    effects = Effects(3, lag=3)
    effects.add(options, np.array(moves[1:]))
    np.testing.assert_allclose(
        Straight(effects.velocities(2), 1).probes, [[1, 0], [0, -1], [0, 0.125]], atol=0.02
    )
    assert Straight(effects.velocities(2), 1).speed == pytest.approx(2, abs=0.03)


def test_goals_in_three_dimensions_from_several_environments():
    def make():
        return Point(radius=0.3, length=60, ends=True)

    env = gym.vector.SyncVectorEnv([make] * 3)
    method = Graph(episodes_per_update=3, hold=5, trial_steps=30)
    policy = compass(make(), steps=1).adapt(env, episodes=30, method=method)
    assert policy.config.architecture.chooser.spacing == pytest.approx(0.66, rel=0.01)
    assert policy.evaluate(env, episodes=21, deterministic=True).success_rate > 0.9


def test_what_the_method_cannot_do_is_refused(mapped):
    with pytest.raises(OptionZooError, match="needs a goal environment"):
        left_and_right().adapt(Corridor(), method="graph")
    dense = option_zoo.make_env("PointMaze_UMazeDense-v3")
    with pytest.raises(OptionZooError, match="goal_radius="):
        steady_speeds(dense).adapt(dense, steps=20, method="graph")
    with pytest.warns(option_zoo.OptionZooWarning, match="budget was too small"):
        steady_speeds(dense).adapt(dense, steps=20, method=Graph(goal_radius=0.2))
    with pytest.raises(OptionZooError, match="Use the method 'graph'"):
        mapped.adapt(point_maze(), method="gradient")
    with pytest.raises(OptionZooError, match="cannot learn from logs"):
        mapped.update("log.csv", method="graph")


def test_an_edge_to_nowhere_is_refused(mapped, tmp_path):
    broken = option_zoo.Policy(mapped.config, mapped.hierarchy)
    broken.model.graph.edges[0, 0] = len(broken.model.graph.points)
    assert digest(broken.hierarchy) != digest(mapped.hierarchy)
    broken.save(tmp_path / "p")
    with pytest.raises(OptionZooError, match="a landmark that does not exist"):
        load_policy(tmp_path / "p")


class Wedged(Point):
    """It only trembles for its first few episodes, like an ant on its back."""

    def __init__(self, episodes):
        super().__init__(size=2, radius=0.3, length=80)
        self._left = episodes + 1

    def reset(self, **kwargs):
        self._left -= 1
        return super().reset(**kwargs)

    def step(self, action):
        return super().step(self.np_random.normal(0, 0.05, 2) if self._left > 0 else action)


@pytest.mark.parametrize(("wedged", "method"), [(1, "graph"), (2, "graph"), (9, "general")])
@pytest.mark.filterwarnings("ignore::option_zoo.OptionZooWarning")
def test_an_episode_or_two_spent_wedged_do_not_rule_the_method_out(wedged, method):
    options = compass(env := Wedged(wedged))
    own = options.config.adaptation.replace(method="graph", settings={"hold": 5, "trial_steps": 80})
    options = option_zoo.Options(options.config.replace(adaptation=own), options.hierarchy)
    assert options.adapt(env, episodes=6, progress=False).method == method


def test_a_named_graph_still_warns_that_the_options_have_no_direction():
    env, method = Wedged(99), Graph(hold=5, trial_steps=80)
    with pytest.warns(option_zoo.OptionZooWarning, match="in one direction"):
        compass(env).adapt(env, episodes=8, method=method, progress=False)


class Floor(Point):
    """It has no bounds. A `fence` reaches so far along the y axis each way, and is 1 thick."""

    def __init__(self, fence=0):
        super().__init__(size=2, radius=0.3, length=150, ends=True)
        self._fence = fence

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._x, self._goal = self.np_random.uniform((1, -3), (4, 3), (2, 2))
        self._goal[0] *= -1
        return self._observe(), {}

    def step(self, action):
        blocked = (abs(self._x + self._gain * action) < (0.5, self._fence)).all()
        return super().step(0 * action if blocked else action)


def on_the_floor(env, start=None, steps=3000, seed=0):
    start = start or compass(env, steps=1)
    policy = start.adapt(env, steps=steps, seed=seed, method=Graph(hold=5, trial_steps=40))
    return policy, policy.evaluate(env, episodes=20, deterministic=True)


@pytest.mark.parametrize("seed", [0, 1, pytest.param(2, marks=pytest.mark.slow)])
def test_on_an_open_floor_it_makes_no_detours(seed):
    policy, result = on_the_floor(Floor(), seed=seed)
    for episodes in (result.episodes, on_the_floor(Floor(), policy, 200)[1].episodes):
        starts, goals = np.split(episodes.observations[episodes.first][:, :4], 2, 1)
        assert (episodes.lengths <= abs(goals - starts).sum(1) / 0.2 + 1).all()


@pytest.mark.slow
def test_on_an_open_floor_it_still_goes_round_a_fence():
    assert on_the_floor(Floor(fence=2), steps=12_000)[1].success_rate >= 0.9
