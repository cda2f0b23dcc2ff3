"""How gaits are scored, in any simulator: from the exported file alone, with noisy sensors."""

import tempfile
from collections import deque
from typing import NamedTuple

import numpy as np
import onnxruntime
from scipy.spatial.transform import Rotation

import option_zoo

AIMS = np.array(
    [(0, 0, 0), (1, 0, 0), (-0.6, 0, 0), (0, 0.4, 0), (0, -0.4, 0), (0, 0, 1), (0, 0, -1)]
)
JOINTS = [f"{leg}_{part}" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")]
POSE = np.array([-0.1, 0.8, -1.5, 0.1, 0.8, -1.5, -0.1, 1.0, -1.5, 0.1, 1.0, -1.5])
TORQUES, SPEEDS = np.tile([23.7, 23.7, 45.43], 4), np.tile([30.1, 30.1, 15.7], 4)
NOISE = np.repeat([0, 0.2, 0.01, 1.5], [4, 3, 12, 12])
FIELDS = ["orientation", "gyro", "joint_angles", "joint_velocities"]
KP, KD, PERIOD, STEPS = 25.0, 0.5, 0.02, 1000
FIRST_SEED, EPISODES = 1000, 100


class Condition(NamedTuple):
    delay: int = 0  # Control steps.
    payload: float = 0
    friction: float | None = None
    bumps: float = 0
    push: float = 0
    slope: float = 0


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
    shapes = {each.name: each.shape for each in controller.get_inputs()}
    feed = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    noise = rng.uniform(-1, 1, (STEPS, 31)) * NOISE
    tilts = Rotation.from_rotvec(rng.uniform(-0.05, 0.05, (STEPS, 3)) * (1, 1, 0))
    # Each as the matrix that multiplies a quaternion on the left.
    tilts = tilts.as_quat(scalar_first=True)[
        :, [[0, 1, 2, 3], [1, 0, 3, 2], [2, 3, 0, 1], [3, 2, 1, 0]]
    ]
    tilts *= [[1, -1, -1, -1], [1, 1, -1, 1], [1, 1, 1, -1], [1, -1, 1, 1]]
    sent, rows, option = deque([POSE] * condition.delay), [], -1
    switch, shove, since = 0, rng.integers(100, 201), 0
    for step in range(STEPS):
        if step == switch:
            before, option, switch = option, rng.integers(7), step + rng.integers(10, 151)
            feed["option_mask"][0], since = (
                np.arange(7) == option,
                since if option == before else step,
            )
        if step == shove:
            angle, shove = rng.uniform(0, 2 * np.pi), step + rng.integers(100, 201)
            robot.push(condition.push * np.array([np.cos(angle), np.sin(angle)]))
        sensed = robot.sense()
        if 1 - 2 * (sensed[1] ** 2 + sensed[2] ** 2) < 0.5:
            return np.array(rows), True
        feed["obs"][0, :31] = sensed + noise[step]
        feed["obs"][0, :4] = tilts[step] @ sensed[:4]
        action, feed["state"] = controller.run(["action", "next_state"], feed)
        sent.append(action[0])
        robot.advance(sent.popleft())
        rows.append(np.concatenate([(option, step - since), sensed[:4], *robot.measure()]))
    return np.array(rows), False


def score_checkpoint(source, robot, condition, seeds):
    with tempfile.TemporaryDirectory() as folder:
        order = [*FIELDS, "achieved_goal", "desired_goal", "heading"]
        path = f"{folder}/c.onnx"
        option_zoo.load_policy(source).export_onnx(path, fields=order, option_mask=True)
        return score(robot, path, condition, seeds)


def score(robot, path, condition, seeds):
    """`robot.measure()` gives its velocity and spin in the world, joint speeds, torques and each
    sole's height.
    """
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    controller = onnxruntime.InferenceSession(path, settings)
    runs, falls = zip(*(episode(robot, controller, condition, seed) for seed in seeds), strict=True)
    rows = np.concatenate(runs)
    option, age, q, velocity, spin, speeds, torques, soles = np.split(
        rows, np.cumsum([1, 1, 4, 2, 1, 12, 12]), 1
    )
    option, steady = option[:, 0], age[:, 0] >= 1 / PERIOD
    w, x, y, z = q.T
    own = velocity @ (1, 1j) * np.exp(-1j * np.arctan2(x * y + w * z, w * w + x * x - 0.5))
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
