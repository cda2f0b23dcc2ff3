"""The simulated Go2, what its checkpoint reads and does, and the example loop."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from marks import slow_except
from scipy.spatial.transform import Rotation

from option_zoo import OptionZooError, load, load_policy, make_env
from option_zoo.envs.go2.figures import POSE
from option_zoo.methods.graph.steering import Turning, in_body_frame
from option_zoo.methods.graph.territory import Territory
from option_zoo.runtime.ops import NUMPY

GO2, NAME, NEWEST = "option_zoo/Go2-v0", "go2-famp-7opt", "go2-famp-11opt"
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
        ({"kp": [20, 30]}, "one for each of the 12 joints"),
        ({"kd": -1}, "kd must be a gain above 0"),
        ({"obstacles": 1000}, "obstacles"),
        ({"conditions": {"incline": 15}}, "incline"),
        ({"fallen": 1, "physics": "fast"}, "physics='exact'"),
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


def test_its_servos_have_the_gains_that_are_asked_for():
    kp = np.tile([30, 40, 60], 4)
    env = held(1, kp=kp, kd=1.5)[0]
    bodies = env.batch.bodies
    bodies.qpos[0, 2], bodies.qpos[0, 7:], bodies.qvel[:] = 2, POSE, 0
    bodies.qvel[0, 6:] = 1
    env.step(POSE + 0.1)
    np.testing.assert_allclose(bodies.torques[0, 0], 0.1 * kp - 1.5, atol=1e-6)


def test_its_rays_agree_with_mujocos():
    rays = np.linspace(-3, 3, 25)
    maze = [[1] * 6, *[[1, 0, 0, 0, 0, 1]] * 2, [1, 0, 0, 1, 0, 1], [1] * 6]
    env = make_env(GO2, maze_map=maze, obstacles=4, rays=rays, ray_length=2.5).unwrapped
    posts = 0
    for seed in range(4):
        obs = env.reset(seed=seed)[0]
        mujoco.mj_kinematics(env.model, data := env.data)
        env.model.geom_group[env.model.body_rootid[env.model.geom_bodyid] == 1] = 1  # The robot.
        for angle, found in zip(rays + obs["heading"], obs["ranges"], strict=True):
            way, geom = np.array([np.cos(angle), np.sin(angle), 0]), np.zeros(1, np.int32)
            others = np.uint8([1, 0, 0, 0, 0, 0])
            wanted = mujoco.mj_ray(env.model, data, data.qpos[:3], way, others, True, -1, geom)
            assert found == pytest.approx(min(wanted, 2.5), abs=1e-6)
            posts += env.model.geom_type[geom[0]] == mujoco.mjtGeom.mjGEOM_CYLINDER
    assert posts > 3


@pytest.mark.parametrize(
    ("place", "hit"), [(0.58, False), (0.53, True), (0.4j, False), (0.34j, True)]
)
def test_touching_a_post_ends_the_episode(place, hit):
    env, (step,) = held(1, obstacles=1, collision_cost=2)
    here, heading = step[0]["achieved_goal"] @ (1, 1j), step[0]["heading"]
    env.batch.posts[:] = here + place * np.exp(1j * heading)
    _, reward, terminated, _, info = env.step(POSE)
    assert (reward, terminated, info["collided"]) == (-2 * hit, hit, hit)


def test_a_desired_heading_is_part_of_the_goal():
    env, (step,) = held(1, desired_heading=True, continuing_task=True)
    env.set_goal(step[0]["achieved_goal"])
    for error, success in ((0.5, False), (0.1, True)):
        half = (step[0]["desired_heading"][0] + error) / 2
        env.batch.bodies.qpos[0, 3:7] = np.cos(half), 0, 0, np.sin(half)
        assert env.step(POSE)[4]["success"] == success


@pytest.mark.parametrize(("x", "height"), [(0, 0), (1.5, 0.06), (-31.5, 0.06), (30, 0)])
def test_it_stands_on_a_pavement_however_far_it_has_gone(x, height):
    env = held(1, conditions={"kerbs": 0.06}, distance=100)[0]
    env.batch.bodies.qpos[0, :3] = x, 40, 0.42
    for _ in range(60):
        env.step(POSE)
    assert env.data.qpos[2] - held(61)[0].data.qpos[2] == pytest.approx(height, abs=0.015)


def test_an_incline_tilts_what_the_robot_senses():
    orientation = held(1, conditions={"incline": 0.26})[1][0][0]["orientation"]
    up = Rotation.from_quat(orientation, scalar_first=True).apply([0, 0, 1])
    assert np.arccos(up[2]) == pytest.approx(0.26, abs=0.01)


def test_it_gets_up_from_a_fallen_start_and_goes_on_to_its_goal():
    result = load_policy(NEWEST).evaluate(make_env(GO2, fallen=1), episodes=4, deterministic=True)
    episodes, get_up = result.episodes, load(NEWEST).option_names.index("get_up")
    assert result.success_rate == 1
    assert (episodes.options[episodes.first] == get_up).all()
    rising = np.flatnonzero((episodes.options == get_up) & ~episodes.first)
    assert 4 * 20 < len(rising) < 4 * 200
    targets = episodes.actions.clip(*load(NEWEST).config.architecture.action.limits())
    assert abs(targets[rising] - targets[rising - 1]).max() <= 0.08 + 1e-5


@pytest.mark.parametrize("conditions", [{"kerbs": 0.06}, {"incline": 0.26}])
def test_it_reaches_goals_over_kerbs_and_on_a_slope(conditions):
    env = make_env(GO2, conditions=conditions, distance=4)
    assert load(NEWEST).plan(env).evaluate(env, episodes=3, deterministic=True).success_rate == 1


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
