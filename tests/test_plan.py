"""Policies that are worked out from a skill model: for a goal, a map or a reward."""

import warnings

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.interpolate import RegularGridInterpolator
from tiny_carts import Cart, drives
from tiny_goals import Point, compass

from option_zoo import OptionZooError, evaluate_onnx, load_policy
from option_zoo.learning.model.ops import ops_like
from option_zoo.planning.ros_map import read_map
from option_zoo.planning.values import against_stalling
from option_zoo.runtime.features import Select
from option_zoo.runtime.interpolation import Lattice
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.poses import pseudo_angle


@pytest.fixture(scope="module")
def options():
    return drives(env := Cart()).survey(env, steps=2000)


def positions(policy, env, episodes=3):
    """[episodes, steps, 2]"""
    result = policy.evaluate(env, episodes=episodes, deterministic=True)
    columns = policy.config.architecture.observation.columns("achieved_goal")
    return result.episodes.observations[:, columns].reshape(episodes, -1, 2)


def test_a_lattice_interpolates_as_scipy_does():
    rng, knots = np.random.default_rng(0), [[-1, 0, 3], [0, 0.1, 0.5, 2], [5, 6]]
    lattice, table = Lattice(inputs=[Select(fields=["x"])], knots=knots), rng.random((1, 24, 2))
    x = rng.uniform([-2, -1, 4], [4, 3, 7], (200, 3))
    x[:3] = [[0, 0.5, 5], [3, 2, 6], [-1, 0, 5.5]]
    wanted = RegularGridInterpolator(knots, table.reshape(3, 4, 2, 2))(
        x.clip([-1, 0, 5], [3, 2, 6])
    )
    found = lattice.build(NUMPY, {"weight_0": table})(x, np.zeros(200, int))
    np.testing.assert_allclose(found, wanted, atol=1e-6)
    x, table = torch.tensor(x), torch.tensor(table)
    found = lattice.build(ops_like(x), {"weight_0": table})(x, None)
    np.testing.assert_allclose(found[:, 0], wanted, atol=1e-6)


def test_a_pseudo_angle_rises_all_the_way_round():
    angles = np.linspace(-np.pi, np.pi, 401)
    values = pseudo_angle(NUMPY, (3 * np.cos(angles), 3 * np.sin(angles)))
    assert (np.diff(values) > 0).all()
    np.testing.assert_allclose(values[::100], [-2, -1, 0, 1, 2], atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [{}, {"desired_heading": 1, "origin": (50, -50)}, {"heading": 2, "desired_heading": 2}],
)
def test_it_goes_to_the_pose_and_keeps_still_there_with_no_step_spent(settings):
    env = Cart(**settings)
    options = drives(env).survey(Cart(**settings), steps=2000)
    policy = options.plan(env)
    assert env.steps == env.resets == 0
    result = policy.evaluate(env, episodes=6)
    assert result.episodes.rewards.reshape(6, -1)[:, -20:].all()
    assert (result.episodes.options.reshape(6, -1)[:, -20:] == 0).mean() > 0.9


def test_it_takes_little_longer_than_the_straight_way(options):
    env = Cart(trip=[(0, 0), (12, 0)], length=170)  # Twice as far as its table reaches.
    arrivals = options.plan(env).evaluate(env, episodes=4).episodes.rewards.reshape(4, -1).argmax(1)
    assert ((arrivals > 118) & (arrivals < 120 + 31 + 15)).all()  # A half turn takes 31 steps.


def test_options_that_move_one_way_in_the_world():
    env = Point(size=2, radius=0.3)
    policy = compass(env).survey(env, steps=400, hold=1).plan(env)
    assert policy.evaluate(env).success_rate == 1


def test_a_plan_is_saved_exported_and_adapted_like_any_policy(options, tmp_path):
    env = Cart(desired_heading=1)
    options.plan(env).save(tmp_path / "p")
    policy = load_policy(tmp_path / "p")
    policy.export_onnx(tmp_path / "p.onnx")
    returns = policy.evaluate(env, episodes=3, deterministic=True).returns
    assert evaluate_onnx(tmp_path / "p.onnx", env, episodes=3).returns.tolist() == returns.tolist()
    assert returns.min() > 20
    for method in ("gradient", "general"):
        with warnings.catch_warnings(action="ignore"):
            later = policy.adapt(env, episodes=4, method=method)
        assert later.evaluate(env, episodes=3, deterministic=True).success_rate == 1


def test_a_reward_for_circling():
    def circling(now, after):
        before, there = (each["achieved_goal"] @ (1, 1j) for each in (now, after))
        return np.angle(there * before.conj()) * np.exp(-4 * (abs(there) - 2) ** 2)

    options = drives(env := Cart(length=300)).survey(env, steps=2000, hold=4)
    policy = options.plan(env, reward=circling, bounds=(-3, 3))
    late = positions(policy, env)[:, 100:] @ (1, 1j)
    assert abs(abs(late) - 2).max() < 0.6
    assert (np.ptp(np.unwrap(np.angle(late)), axis=1) > 5).all()
    assert (np.angle(late[:, 1:] / late[:, :-1]).mean(1) > 0).all()


def test_a_reward_for_keeping_a_distance_from_the_goal(options):
    def escorting(now, after):
        return -abs(np.linalg.norm(after["desired_goal"] - after["achieved_goal"], axis=1) - 1.5)

    env = Cart(trip=[(20, 0), (20, 0.4)])
    ends = positions(options.plan(env, reward=escorting), env)[:, -1]
    np.testing.assert_allclose(np.linalg.norm(ends - (20, 0.4), axis=1), 1.5, atol=0.25)


def x_of(name):
    return lambda now, after: after[name][:, 0]


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"desired_goal": 0}, {}, "no 'desired_goal'"),
        ({"heading": 0}, {}, "Observe 'heading'"),
        ({}, {"clearance": 1}, "no meaning without walls"),
        ({}, {"bounds": (0, 1)}, "no meaning without a reward"),
        ({}, {"walls": "lab.yaml", "reward": x_of("heading")}, "not both"),
        ({}, {"reward": "far"}, "must be a function"),
        ({}, {"reward": x_of("velocity")}, "foresees only achieved_goal, heading, desired_goal"),
        ({}, {"reward": x_of("desired_goal")}, "depends on the place as well"),
        ({}, {"reward": lambda now, after: 1.0}, "must give 1000 numbers"),
        ({}, {"reward": lambda now, after: after["heading"] * np.nan}, "not finite at"),
        ({}, {"reward": lambda now, after: after["heading"] > 9, "bounds": (0, 1)}, "say where"),
        ({}, {"reward": x_of("achieved_goal"), "bounds": (1, -1)}, "bounds must be"),
    ],
)
def test_what_cannot_be_planned(options, settings, arguments, message):
    with pytest.raises(OptionZooError, match=message):
        options.plan(Cart(**settings), **arguments)


def lab():
    """8 m by 6 m, with the bottom row first. A wall at x = 4 leaves a gap above y = 4, and the
    corner beyond x = 6 and below y = 2 is shut off.
    """
    free = np.ones((60, 80), bool)
    free[:40, 39:41] = free[19:21, 60:] = free[:20, 59:61] = False
    return free


def save_map(folder, pixels=None, name="lab.pgm", text=None, encoding="utf-8", **keys):
    pixels = (254 * lab()).astype(np.uint8) if pixels is None else pixels
    Image.fromarray(pixels[::-1]).save(folder / name)
    usual = {"image": name, "resolution": 0.1, "origin": [0, 0, 0], "negate": 0}
    lines = usual | {"occupied_thresh": 0.65, "free_thresh": 0.25} | keys
    written = "".join(f"{key}: {value}\n" for key, value in lines.items() if value is not None)
    (folder / "lab.yaml").write_text(text or written, encoding=encoding)
    return folder / "lab.yaml"


def room_along(path):
    walls = (np.argwhere(~np.pad(lab(), 1))[:, ::-1] - 0.5) / 10
    gaps = (abs(path.reshape(-1, 1, 2) - walls) - 0.05).clip(0)
    return np.linalg.norm(gaps, axis=2).min()


@pytest.mark.parametrize(
    ("origin", "extras"), [((0, 0, 0), {}), ((50, -7, 2), {"desired_heading": 1})]
)
def test_it_goes_round_the_walls_of_a_map(options, tmp_path, origin, extras):
    shift, turn = complex(*origin[:2]), np.exp(1j * origin[2])
    trip = np.array([3 + 1j, 5 + 1j]) * turn + shift
    env = Cart(trip=np.c_[trip.real, trip.imag], length=260, **extras)
    policy = options.plan(env, walls=save_map(tmp_path, origin=list(origin)), clearance=0.4)
    path = (positions(policy, env) @ (1, 1j) - shift) / turn
    assert room_along(np.stack([path.real, path.imag], -1)) > 0.36
    policy.save(tmp_path / "p")
    load_policy(tmp_path / "p").export_onnx(tmp_path / "p.onnx")
    assert evaluate_onnx(tmp_path / "p.onnx", env, episodes=3).success_rate == 1


@pytest.mark.parametrize("goal", [(4, 1), (7, 1), (-3, 3), (3.9, 2)])
def test_a_goal_in_a_wall_behind_one_or_off_the_map_is_not_run_at(options, tmp_path, goal):
    env = Cart(trip=[(2, 3), goal], length=250)
    policy = options.plan(env, walls=save_map(tmp_path), clearance=0.4)
    assert room_along(positions(policy, env, 2)) > 0.36


@pytest.mark.slow
def test_a_plan_with_a_map_is_written_as_c(options, tmp_path):
    policy = options.plan(Cart(desired_heading=1), walls=save_map(tmp_path), clearance=0.4)
    policy.export_c(tmp_path / "lab.c")  # Which builds it, and compares it with predict.
    assert "lab_step" in (tmp_path / "lab.h").read_text()


def rgba(alpha):
    return np.dstack([np.full((60, 80, 3), 255), alpha]).astype(np.uint8)


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"name": "lab.png"},
        {"name": "lab.png", "pixels": lab()},
        {"name": "lab.png", "pixels": rgba(255 * lab())},
        {"name": "lab.png", "pixels": np.where(lab(), 65000, 300).astype(np.uint16)},
        {"pixels": np.where(lab(), 254, 205).astype(np.uint8)},  # Unknown is not free.
        {"pixels": (255 * ~lab()).astype(np.uint8), "negate": "true"},
        {"pixels": np.where(lab(), 0, 100).astype(np.uint8), "mode": "Raw"},
        {"image": "/home/robot/maps/lab.pgm"},
        {"image": r"C:\maps\lab.pgm", "encoding": "utf-16"},
        {"resolution": "1e-1", "comment": "Küche", "encoding": "cp1252"},
    ],
)
def test_a_map_as_people_save_it(tmp_path, form):
    floor = read_map(save_map(tmp_path, **form))
    assert floor.resolution == 0.1
    np.testing.assert_array_equal(floor.free, lab().T)


@pytest.mark.parametrize(
    ("form", "clearance", "message"),
    [
        ({"resolution": None}, 0.4, "resolution: Field required"),
        ({"resolution": "0,1"}, 0.4, "resolution: Input should be a valid number"),
        ({"image": "gone.pgm"}, 0.4, "Cannot read .*gone.pgm"),
        ({"image": "lab.yaml"}, 0.4, "no PGM or PNG"),
        ({"text": "just words"}, 0.4, "not a ROS map's YAML"),
        ({"text": "a: [1\nb: }"}, 0.4, "not valid YAML"),
        ({"text": "a: &x [1, *x]"}, 0.4, "alias"),
        ({"text": "[" * 5000}, 0.4, "nested too deeply"),
        ({"pixels": np.zeros((9, 9), np.uint8)}, 0.4, "No place"),
        ({"resolution": 10}, 0.4, "Crop it, or check its resolution"),
        ({}, 3, "No place .* is 3 from every wall"),
        ({}, 0, "above 0"),
        ({}, None, "radius is not known"),
    ],
)
def test_a_map_that_cannot_be_used(options, tmp_path, form, clearance, message):
    with pytest.raises(OptionZooError, match=message):
        options.plan(Cart(), walls=save_map(tmp_path, **form), clearance=clearance)


def test_changing_option_earns_no_progress_for_free(options):
    def progress(now, after):
        was, left = (
            np.linalg.norm(x["desired_goal"] - x["achieved_goal"], axis=1) for x in (now, after)
        )
        return was - left

    env = Cart(trip=[(0, 0), (2, 1)])
    final = positions(options.plan(env, reward=progress), env)[:, -1]
    assert np.linalg.norm(final - (2, 1), axis=1).max() < 0.2


def test_standing_does_not_win_between_knots_as_the_second_choice_of_both(options):
    knots = np.array([[-10, 0, -60, -99, -99, -99, -99], [-10, -60, 0, -99, -99, -99, -99]], "f")
    assert knots.mean(0).argmax() == 0
    assert against_stalling(knots, options.config.skills).mean(0).argmax() != 0
