"""An exported file at the controls of a robot in any simulator, with noisy sensors."""

import json
import tempfile
from collections import deque

import numpy as np
import onnxruntime
from scipy.spatial.transform import Rotation

NOISE = np.repeat([0, 0.2, 0.01, 1.5], [4, 3, 12, 12])
FIELDS = ["orientation", "gyro", "joint_angles", "joint_velocities"]
PERIOD = 0.02


def exported(policy):
    """The session of its file, which takes a mask."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        policy.export_onnx(path := f"{folder}/c.onnx", option_mask=True)
        return onnxruntime.InferenceSession(path, settings)


def tilt(sensed):
    return np.arccos(np.clip(1 - 2 * (sensed[1] ** 2 + sensed[2] ** 2), -1, 1))


def heading(quaternions):
    w, x, y, z = np.transpose(quaternions)
    return np.arctan2(x * y + w * z, w * w + x * x - 0.5)


class Pilot:
    """For one episode of so many `steps`. Its actions arrive `delay` steps late."""

    def __init__(self, session, robot, rng, steps, delay=0):
        self._session, self._robot, self._step = session, robot, 0
        metadata = session.get_modelmeta().custom_metadata_map
        self.names = json.loads(metadata["option_names"])
        self._places = {
            each["name"]: slice(each["offset"], each["offset"] + each["size"])
            for each in json.loads(metadata["fields"])
        }
        self._sensed = np.r_[tuple(self._places[name] for name in FIELDS)]
        self._feed = {each.name: np.zeros(each.shape, np.float32) for each in session.get_inputs()}
        self._noise = rng.uniform(-1, 1, (steps, len(NOISE))) * NOISE
        turns = Rotation.from_rotvec(rng.uniform(-0.05, 0.05, (steps, 3)) * (1, 1, 0))
        # Each as the matrix that multiplies a quaternion on the left.
        order = [[0, 1, 2, 3], [1, 0, 3, 2], [2, 3, 0, 1], [3, 2, 1, 0]]
        signs = [[1, -1, -1, -1], [1, 1, -1, 1], [1, 1, 1, -1], [1, -1, 1, 1]]
        self._tilts = turns.as_quat(scalar_first=True)[:, order] * signs
        self._sent = deque([robot.sense()[7:19]] * delay)

    def step(self, allowed=None, **fields):
        """`allowed` names options. Returns the true sensor values that it acted on."""
        sensed, feed = self._robot.sense(), self._feed
        noisy = sensed + self._noise[self._step]
        noisy[:4] = self._tilts[self._step] @ sensed[:4]
        feed["obs"][0, self._sensed] = noisy
        for name, values in fields.items():
            feed["obs"][0, self._places[name]] = values
        feed["option_mask"][0] = [allowed is None or name in allowed for name in self.names]
        action, feed["state"], option = self._session.run(["action", "next_state", "option"], feed)
        self.option, self._step = self.names[int(option.item())], self._step + 1
        self._sent.append(action[0])
        self._robot.advance(self._sent.popleft())
        return sensed
