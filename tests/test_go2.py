"""The simulated Go2, what its checkpoint reads and does, and the example loop."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from marks import slow_except
from scipy.spatial.transform import Rotation

from option_zoo import OptionZooError, load, make_env
from option_zoo.envs.go2.figures import POSE
from option_zoo.methods.graph.steering import Turning, in_body_frame
from option_zoo.methods.graph.territory import Territory
from option_zoo.runtime.ops import NUMPY

GO2, NAME = "option_zoo/Go2-v0", "go2-famp-7opt"
AIMS = [(0, 0, 0), (1, 0, 0), (-0.6, 0, 0), (0, 0.4, 0), (0, -0.4, 0), (0, 0, 1), (0, 0, -1)]
CELLS = [[1, 1, 1, 1], [1, 0, 0, 1], [1, 1, 1, 1]]


def held(steps, targets=POSE, **settings):
    env = make_env(GO2, **settings).unwrapped
    env.reset(seed=0)
    return env, [env.step(targets) for _ in range(steps)]


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_it_keeps_gymnasiums_contract_and_stands_on_its_published_mass():
    check_env(make_env(GO2).unwrapped, skip_render_check=True)
    env, steps = held(100)
    assert env.model.body_subtreemass[1] == pytest.approx(6.921 + 4 * (0.678 + 1.152 + 0.2414))
    assert not any(step[2] for step in steps)
    assert 0.22 < env.data.qpos[2] < 0.33


def test_a_batch_steps_as_single_robots_do():
    batch = gym.make_vec(GO2, 2)
    batch.reset(seed=0)
    for _ in range(10):
        obs = batch.step(np.tile(POSE, (2, 1)))[0]
    for name, values in held(10)[1][-1][0].items():
        np.testing.assert_allclose(obs[name][0], values, atol=1e-9)
    assert not np.allclose(*obs["achieved_goal"])


def test_a_motor_at_its_rated_speed_can_only_brake():
    env = held(1)[0]
    bodies = env.batch.bodies
    bodies.qpos[:, 2], bodies.qvel[:, 6:] = 2, 0
    bodies.qvel[0, [8, 11, 14]] = 15.7, 15.7, 0.725 * 15.7  # Three knees.
    env.step(POSE + np.eye(12)[[2, 5, 8]].T @ (0.6, -1.2, 0.6))
    driving, braking, _ = bodies.torques[0, 0, [2, 5, 8]]
    assert driving == pytest.approx(0, abs=1e-9)
    assert braking < -20
    limits = bodies.batch.expand("actuator_forcerange")[0, 8]
    assert limits == pytest.approx([-45.43, 45.43 / 2])


def test_a_delay_holds_back_the_targets():
    def knees(delay, first):
        env = held(1, conditions={"delay": delay})[0]
        return [env.step(first)[0]["joint_angles"][2] for _ in range(3)]

    same = np.equal(knees(0.04, POSE), knees(0.04, POSE + 0.3))
    assert same.tolist() == [True, True, False]
    assert not np.equal(knees(0, POSE), knees(0, POSE + 0.3)).any()


def test_a_fall_ends_the_episode_unpaid():
    env = held(1)[0]
    env.batch.bodies.qpos[0, 2:7] = 0.5, 0.7, 0.7, 0, 0
    _, reward, terminated, _, info = env.step(POSE)
    assert (reward, terminated, info["fallen"], info["success"]) == (0, True, True, False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": "gait"}, "gaits"),
        ({"physics": "quick"}, "Unknown physics"),
        ({"conditions": {"friction": [1, 0.5]}}, "lower end first"),
        ({"conditions": {"frction": 1}}, "frction"),
        ({"xml_file": "absent.xml"}, "absent.xml"),
        ({"maze_map": [[1, 1], [1, 1]]}, "maze"),
    ],
)
def test_a_mistake_in_the_settings_is_named(settings, message):
    with pytest.raises(OptionZooError, match=message):
        make_env(GO2, **settings)


def test_another_model_of_the_go2_is_taken_and_another_robot_is_not(tmp_path):
    from option_zoo.envs.go2.model import _own

    (spec := _own("exact", False)).body("base_link").mass += 1
    (path := tmp_path / "go2.xml").write_text(spec.to_xml())
    heavier, own = (held(1, **x)[0].model.body_subtreemass[1] for x in ({"xml_file": path}, {}))
    assert heavier == pytest.approx(own + 1, abs=1e-3)
    path.write_text(spec.to_xml().replace("RL_calf", "tail"))
    with pytest.raises(OptionZooError, match="not a model of the Go2"):
        make_env(GO2, xml_file=path)


def test_gravity_is_the_worlds_down_in_the_bodys_frame():
    layout = load(NAME).config.architecture
    gravity = layout.sub_policy.inputs[1].build(NUMPY, layout)
    turns, seen = Rotation.random(8, 0), np.zeros((8, layout.observation.size), np.float32)
    for scale in (1, -1.3):
        seen[:, layout.observation.columns("orientation")] = scale * np.roll(turns.as_quat(), 1, 1)
        np.testing.assert_allclose(gravity(seen), turns.inv().apply([0, 0, -1]), atol=1e-5)


def test_steering_turns_towards_a_far_waypoint_whatever_the_heading():
    steering = Turning(0.02 * np.array(AIMS), 1.0)
    for heading in (0.0, 2.0, -3.0):
        ways = [3 * np.exp(1j * (heading + angle)) for angle in (0, 1.2, -1.2)]
        chosen = [steering.choose(np.array([x.real, x.imag]), np.array([heading])) for x in ways]
        assert chosen == [1, 5, 6]


@pytest.mark.slow
def test_exploring_an_open_floor_meets_no_walls(monkeypatch):
    """A sampled turn could overshoot, again and again, and the delay was taken for a wall."""
    failures = []
    monkeypatch.setattr(Territory, "failed", lambda self, probe: failures.append(probe))
    policy = load(NAME).adapt(make_env(GO2), steps=6000, seed=0, method="graph", progress=False)
    assert len(policy.model.graph.points) > 30
    assert not failures


@pytest.mark.parametrize("option", slow_except(range(7), 1, 5))
def test_each_option_moves_as_it_aims_to(option):
    robot, seen = make_env(GO2, distance=50, seconds=3), []
    step = robot.step
    robot.step = lambda action: seen.append(step(action)) or seen[-1]
    env = load(NAME).as_env(robot, deterministic=True)
    env.reset(seed=option)
    while not any(env.step(option)[2:4]):
        pass
    place, heading = (
        np.array([x[0][key] for x in seen[50:]]) for key in ("achieved_goal", "heading")
    )
    moves = in_body_frame(np.diff(place, axis=0), heading[:-1], heading[1:])
    assert len(moves) == 99
    assert moves.mean(0) / 0.02 == pytest.approx(AIMS[option], abs=0.15)


def test_a_wall_stops_the_body():
    options = load(NAME)
    env = options.as_env(
        make_env(GO2, maze_map=CELLS, continuing_task=True, seconds=6), deterministic=True
    )
    start, done = env.reset(seed=0)[0]["achieved_goal"], False
    while not done:
        obs, _, *ends, _ = env.step(1)
        done = any(ends)
    assert np.hypot(*(obs["achieved_goal"] - start)) < 2.8  # It would have walked over 5 m.
