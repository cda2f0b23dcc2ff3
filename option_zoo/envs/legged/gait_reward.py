"""What makes a good gait. The terms follow Rudin et al. (2022), with a clock for the feet."""

from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeFloat as Weight

from option_zoo.base import Array, Schema
from option_zoo.envs.legged.bodies import Bodies

LIFT = 0.095  # Of a foot in mid-swing, in metres.
TOUCHING = 0.003


class Weights(Schema):
    """The first four are paid, and the others are costs. Only a `fall` earns less than 0."""

    alive: Weight = 1
    velocity: Weight = 3
    turning: Weight = 1.5
    footfall: Weight = 1.5
    tilt: Weight = 5
    height: Weight = 30
    bounce: Weight = 1
    wobble: Weight = 0.05
    pose: Weight = 0.05
    splay: Weight = 0.4
    fidget: Weight = 0.03
    lifted: Weight = 0.4
    torque: Weight = 2e-4
    peak_torque: Weight = 0.02
    joint_speed: Weight = 4
    joint_limit: Weight = 5
    change: Weight = 0.32
    jerk: Weight = 0.08
    slip: Weight = 0.3
    landing: Weight = 0.5
    close_feet: Weight = 10
    low_knee: Weight = 10
    fall: Weight = 0


class Moment(NamedTuple):
    """After a step. `calm` rises to 1 as a robot with no aim settles, and `stepping` then ends."""

    bodies: Bodies
    up: Array
    error: Array  # Of the forward, leftward and turning velocities.
    mean_error: Array
    phase: Array
    stepping: Array
    calm: Array
    soles: Array
    soles_before: Array
    sinking: Array  # Each foot's vertical speed a step earlier.


def reward(moment: Moment, weights: Weights, severity: float) -> Array:
    paid, costs = (
        sum(getattr(weights, name) * value for name, value in terms(moment).items())
        for terms in (_paid, _costs)
    )
    return np.maximum(paid - severity * costs, 0)


def _squares(x: Array) -> Array:
    return np.einsum("...i,...i->...", x, x)


def _paid(m: Moment) -> dict[str, Array | float]:
    robot, heights = m.bodies.robot, m.soles[..., 2].clip(0)
    wave = np.sin(2 * np.pi * (m.phase[:, None] + robot.footfall - 0.02)) * m.stepping[:, None]
    swing, down = ((wave - 0.1) / 0.9).clip(0), heights < TOUCHING
    wrong = 0.7 * (down & (swing > 0.3)) + 0.5 * (~down & (wave <= 0))
    feet = np.exp(-np.square((heights - LIFT * swing**1.5) / 0.04)) * (1 - wrong)
    drift, veer = _squares(m.mean_error[:, :2]), np.square(m.mean_error[:, 2])
    now = (1 - np.sqrt(_squares(m.error[:, :2]) + 0.0025)).clip(-0.5)
    return {
        "alive": 1.0,
        "velocity": 0.55 * now + 0.3 * np.exp(-drift / 0.03) + 0.15 * np.exp(-drift / 0.006),
        "turning": 0.5 * np.exp(-np.square(m.error[:, 2]) / 0.25) + 0.5 * np.exp(-veer / 0.03),
        "footfall": np.where(m.stepping, np.sqrt(feet.prod(1)), 1 - m.calm * (1 - feet.mean(1))),
    }


def _costs(m: Moment) -> dict[str, Array]:
    bodies, robot = m.bodies, m.bodies.robot
    angles, speeds, (low, high) = bodies.angles, abs(bodies.speeds), bodies.limits
    bent, changes = angles - robot.pose, bodies.targets[:, :2] - bodies.targets[:, 1:3]
    down, was_down = (each[..., 2] < TOUCHING for each in (m.soles, m.soles_before))
    slides = np.sqrt(_squares((m.soles - m.soles_before)[..., :2])) / robot.period
    first, second = np.triu_indices(len(robot.feet), 1)
    gaps = np.sqrt(_squares(m.soles[:, first, :2] - m.soles[:, second, :2]))
    resting, rated = m.calm * ~m.stepping, bodies.model.actuator_forcerange[:, 1]
    return {
        "tilt": _squares(m.up[:, :2]),
        "height": np.square(bodies.height - robot.height),
        "bounce": np.square(bodies.qvel[:, 2]),
        "wobble": _squares(bodies.qvel[:, 3:5]),
        "pose": _squares(bent) * (1 + 15 * resting),
        "splay": _squares(bent[:, np.less(robot.mirror, 0)]),
        "fidget": resting * speeds.sum(1),
        "lifted": resting * (~down).sum(1),
        "torque": _squares(bodies.torques).mean(1),
        "peak_torque": (abs(bodies.torques).max(1) - 0.8 * rated.min()).clip(0).sum(1),
        "joint_speed": (speeds / robot.rated_speeds - 0.75).clip(0).sum(1),
        "joint_limit": (0.15 - np.minimum(angles - low, high - angles)).clip(0).sum(1),
        "change": _squares(changes[:, 0]),
        "jerk": _squares(changes[:, 0] - changes[:, 1]),
        "slip": (slides * (down & was_down)).sum(1),
        "landing": _squares(m.sinking * (down & ~was_down)),
        "close_feet": (0.12 - gaps).clip(0).sum(1),
        "low_knee": (0.06 - bodies.knee_heights).clip(0).sum(1),
    }
