"""How gaits are scored, in any simulator: from the exported file alone, with noisy sensors."""

from typing import NamedTuple

import numpy as np
from piloting import PERIOD, Pilot, exported, heading, tilt

import option_zoo

AIMS = np.array(
    [(0, 0, 0), (1, 0, 0), (-0.6, 0, 0), (0, 0.4, 0), (0, -0.4, 0), (0, 0, 1), (0, 0, -1)]
)
JOINTS = [f"{leg}_{part}" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")]
POSE = np.array([-0.1, 0.8, -1.5, 0.1, 0.8, -1.5, -0.1, 1.0, -1.5, 0.1, 1.0, -1.5])
TORQUES, SPEEDS = np.tile([23.7, 23.7, 45.43], 4), np.tile([30.1, 30.1, 15.7], 4)
KP, KD, STEPS, FALLEN = 25.0, 0.5, 1000, np.radians(60)
FIRST_SEED, EPISODES = 1000, 100


class Condition(NamedTuple):
    delay: int = 0  # Control steps.
    payload: float = 0
    friction: float | None = None
    bumps: float = 0
    push: float = 0
    slope: float = 0
    kerb: float = 0  # A step across the way, which is down if this is negative.


CONDITIONS = {
    "plain": Condition(),
    "delay": Condition(delay=2),
    "payload": Condition(payload=3),
    "friction": Condition(friction=0.4),
    "bumps": Condition(bumps=0.03),
    "push1": Condition(push=1),
    "push2": Condition(push=2),
    "slope": Condition(slope=np.radians(5)),
    "together": Condition(delay=2, payload=3, bumps=0.03, push=1),
}


def episode(robot, controller, condition, seed):
    """A row for each step: the option, its age, and `robot.measure()`. Also whether it fell."""
    rng = np.random.default_rng(seed)
    robot.reset(rng)
    pilot, rows, option = Pilot(controller, robot, rng, STEPS, condition.delay), [], -1
    switch, shove, since = 0, rng.integers(100, 201), 0
    for step in range(STEPS):
        if step == switch:
            before, option, switch = option, rng.integers(7), step + rng.integers(10, 151)
            since = since if option == before else step
        if step == shove:
            angle, shove = rng.uniform(0, 2 * np.pi), step + rng.integers(100, 201)
            robot.push(condition.push * np.array([np.cos(angle), np.sin(angle)]))
        if tilt(sensed := pilot.step([pilot.names[option]])) > FALLEN:
            return np.array(rows), True
        rows.append(np.concatenate([(option, step - since), sensed[:4], *robot.measure()]))
    return np.array(rows), False


def score_checkpoint(source, robot, condition, seeds):
    """`robot.measure()` gives its velocity and spin in the world, joint speeds, torques and each
    sole's height.
    """
    controller = exported(option_zoo.load_policy(source))
    runs, falls = zip(*(episode(robot, controller, condition, seed) for seed in seeds), strict=True)
    rows = np.concatenate(runs)
    option, age, q, velocity, spin, speeds, torques, soles = np.split(
        rows, np.cumsum([1, 1, 4, 2, 1, 12, 12]), 1
    )
    option, steady = option[:, 0], age[:, 0] >= 1 / PERIOD
    own = velocity @ (1, 1j) * np.exp(-1j * heading(q))
    moves = np.column_stack([own.real, own.imag, spin])
    still, walking = steady & (option == 0), steady & (option > 0)
    stand = np.cumsum(np.diff(still, prepend=False) & still)[still]  # A number for each stretch.
    drift = np.hypot(*(np.bincount(stand, each) for each in velocity[still].T)).sum() / still.sum()
    strides = soles[walking][: walking.sum() // 24 * 24].reshape(-1, 24, 4)
    return {
        "falls": sum(falls),
        "velocities": np.array([moves[steady & (option == k)].mean(0) for k in range(7)]),
        "drift": drift,
        "feet down": (soles[still] < 0.002).all(1).mean(),
        "RMS torque": np.sqrt(np.square(torques).mean()),
        "clearance": strides.max(1).mean(),
        "within rated speed": (abs(speeds) <= SPEEDS).all(1).mean(),
    }
