"""Range sensors: what a policy makes of them, planning round what they show, and their angles."""

import warnings

import numpy as np
import pytest
from c_harness import largest_difference
from tiny_carts import Cart, Posts, drives

from option_zoo import OptionZooError, evaluate_onnx, load_policy
from option_zoo.export.c.compiled import find_compiler
from option_zoo.learning import detours
from option_zoo.methods.model.rays import Hits, ray_angles
from option_zoo.planning.clutter import Clutter
from option_zoo.runtime.networks import Mlp
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.surroundings import FADING, PROBES, Surroundings

FAN = np.radians([-80, -40, -15, 0, 15, 40, 80])


@pytest.fixture(scope="module")
def options():
    return drives(env := Cart()).survey(env, steps=2000, hold=4)


@pytest.fixture(scope="module", autouse=True)
def brief_practice():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detours, "UPDATES", 20)
        yield


class Sensing:
    """`Surroundings` alone, for one robot."""

    def __init__(self, rays):
        names = {"position": "achieved_goal", "heading": "heading", "ranges": "ranges"}
        sensor = Surroundings(**names, rays=list(rays), clearance=0.2, reach=2, memory=3)
        layout = drives(Posts(rays)).config.architecture.replace(high_level=Mlp(inputs=[sensor]))
        self._read, self._remember = sensor.build(NUMPY, layout), sensor.remember(NUMPY, layout, {})
        self._spec, self._state = layout.observation, np.zeros((1, layout.recalled), "f")

    def __call__(self, place, heading, ranges):
        seen = np.hstack([np.zeros((1, self._spec.size), "f"), self._state])
        seen[0, self._spec.columns("achieved_goal", "heading", "ranges")] = *place, heading, *ranges
        self._state = self._remember(seen, None, None)
        return self._read(seen)[0]


def nearness_of(point):
    gaps = abs(point - 2 * PROBES) - 0.2
    return (np.exp(np.minimum(-gaps / (2 * FADING), 1)) - np.exp(-8)).clip(0)


@pytest.mark.parametrize("count", [3, 13, 361])
def test_a_point_looks_the_same_whatever_the_rays_and_is_remembered_for_a_while(count):
    sense, ranges = Sensing(np.linspace(-1.5, 1.5, count)), np.full(count, 1.7)
    assert not sense((50, -50), 0.3, ranges).any()  # Rays that are shorter than the reach.
    met = np.where(np.arange(count) == count - 1, 0.8, ranges)
    point = 0.8 * np.exp(1.5j)
    np.testing.assert_allclose(sense((50, -50), 0.3, met), nearness_of(point), atol=1e-4)
    moved = (point * np.exp(0.3j) - 0.25) * np.exp(-1j)
    for _ in range(3):
        np.testing.assert_allclose(sense((50.25, -50), 1, ranges), nearness_of(moved), atol=1e-4)
    assert not sense((50.25, -50), 1, ranges).any()


def test_imagined_rays_stop_where_a_march_along_them_does():
    floor = Clutter(40, 2.0, 0.0, np.random.default_rng(0))
    floor.renew(np.arange(40))
    rays, steps = np.exp(1j * np.linspace(-1, 1, 40)), np.arange(0, 6, 0.002)
    gaps = np.array([floor.gaps(rays * each) for each in steps])
    marched = np.where((gaps < 0.001).any(0), steps[(gaps < 0.001).argmax(0)], 6)
    assert 10 < (marched < 6).sum() < 38
    found = floor.ranges(0 * rays, rays[:, None])[:, 0].clip(max=6)
    assert (abs(found - marched) < 0.02).sum() >= 39  # A march may graze what a ray misses.


@pytest.mark.parametrize(
    "rays",
    [FAN, FAN[::-1], np.radians([-30, 0, 30]), np.arange(36) * np.pi / 18, FAN[1:] + 0.2],
    ids=["uneven", "reversed", "three", "all round", "askew"],
)
def test_the_angles_of_rays_are_found_from_noisy_wandering(rays):
    env, rng, rows = Posts(rays, length=150, fatal=False), np.random.default_rng(0), []
    for seed in range(20):
        env.reset(seed=seed)
        for command in rng.uniform((-0.3, -1, -1), 1, (15, 3)).repeat(10, 0):
            obs = env.step(command)[0]
            rows.append([*(obs["achieved_goal"] + 1e3 * seed), *obs["heading"], *obs["ranges"]])
    x, y, heading, *ranges = np.transpose(rows)
    ranges = np.transpose(ranges)
    ranges = np.where(ranges < ranges.max(), ranges + rng.normal(0, 0.01, ranges.shape), ranges)
    hits = Hits.of(ranges, x + 1j * y, np.exp(1j * heading), 3)
    found = ray_angles(hits, len(rays), 0.3)
    assert abs(np.angle(np.exp(1j * (found - rays)))).max() < np.radians(5)


@pytest.fixture(scope="module")
def planned(options):
    return options.plan(env := Posts(FAN), rays=env.rays, clearance=Posts.BODY, progress=False)


def successes(policy, env):
    return policy.evaluate(env, episodes=30, deterministic=True).success_rate


def test_a_plan_goes_round_posts_that_stop_a_blind_one(options, planned, tmp_path):
    env = Posts(FAN)
    assert successes(options.plan(env), env) < 0.5
    planned.save(tmp_path / "p")
    (policy := load_policy(tmp_path / "p")).export_onnx(tmp_path / "p.onnx")
    assert successes(policy, env) >= 0.85
    assert evaluate_onnx(tmp_path / "p.onnx", env, episodes=30).success_rate >= 0.85


def test_with_nothing_in_the_way_it_is_the_plain_plan(options, planned):
    env = Posts(FAN, count=0)
    found, wanted = (x.evaluate(env, deterministic=True) for x in (planned, options.plan(env)))
    assert found.episodes.options.tolist() == wanted.episodes.options.tolist()


@pytest.mark.skipif(not find_compiler(), reason="There is no C compiler.")
def test_the_c_controller_does_the_same(planned, tmp_path):
    assert largest_difference(planned, tmp_path, steps=300) < 1e-4


def test_adapting_finds_the_rays_and_the_clearance_and_avoids(options):
    env = Posts(FAN[::-1])
    with warnings.catch_warnings(action="ignore"):
        policy = options.adapt(env, steps=8000, progress=False)
    scan = policy.config.architecture.high_level.sensor.scan()
    assert policy.method == "model"
    assert scan.rays == pytest.approx(env.rays, abs=0.1)
    assert scan.clearance == pytest.approx(Posts.BODY, abs=0.08)
    assert successes(policy, env) >= 0.85


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Cart(), {"rays": [0]}, "observe 'ranges'"),
        (Posts(FAN), {"rays": [0, 1]}, "2 angles, and 'ranges' has 7"),
        (Posts(FAN), {"rays": np.degrees(FAN)}, "in radians"),
        (Posts(FAN), {"rays": "ahead"}, "in radians"),
        (Posts(FAN), {"rays": FAN, "clearance": -1}, "of 0 or more"),
        (Posts(FAN), {"rays": FAN, "reward": print}, "not both"),
    ],
)
def test_a_mistake_is_named(options, env, settings, message):
    with pytest.raises(OptionZooError, match=message):
        options.plan(env, **{"clearance": 0.2} | settings)
