"""A control loop that needs only onnxruntime and NumPy.

    python examples/control_loop.py controller.onnx [--log robot.csv]

Everything that it knows about the controller comes from the file's metadata. Replace
`SimulatedRobot` with your own: that class alone uses option-zoo.
"""

import argparse
import csv
import json
import os
import time
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime


class Controller:
    def __init__(self, path: Path) -> None:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, settings)
        self.metadata = self.session.get_modelmeta().custom_metadata_map
        self.rng = np.random.default_rng()
        self.noise = int(self.metadata["uniform_noise"]), int(self.metadata["normal_noise"])
        self.inputs = {x.name: np.ones(x.shape, np.float32) for x in self.session.get_inputs()}
        self.reset()

    def reset(self) -> None:
        self.inputs["state"][:] = 0

    def step(self, obs: Any) -> tuple[Any, int, int, int]:
        """The action, the active option, whether it was just chosen, and whether it is a fault."""
        self.inputs["obs"][0] = obs
        if "noise" in self.inputs:
            draws = self.rng.random(self.noise[0]), self.rng.standard_normal(self.noise[1])
            self.inputs["noise"][0] = np.concatenate(draws)
        action, self.inputs["state"], option, decided, fault = self.session.run(None, self.inputs)
        return action[0], int(option.item()), int(decided.item()), int(fault.item())


def run_episode(controller: Controller, robot: Any, period: float) -> Iterator[list[Any]]:
    """Yields a row of the log at each step."""
    controller.reset()
    obs, deadline = robot.reset(), time.monotonic()
    terminated = truncated = False
    while not (terminated or truncated):
        action, *status = controller.step(obs)
        next_obs, reward, terminated, truncated = robot.step(action)
        yield [
            controller.metadata.get("log_id", controller.metadata["policy_id"]),
            *obs,
            *action,
            *status,
            reward,
            terminated,
            truncated,
        ]
        obs, deadline = next_obs, deadline + period
        time.sleep(max(0, deadline - time.monotonic()))


class SimulatedRobot:
    """The task that the policy was adapted on."""

    def __init__(self, metadata: dict[str, str], seed: int) -> None:
        import option_zoo

        simulation = json.loads(metadata["simulation"])
        self.env = option_zoo.make_env(simulation["env"]["id"], **simulation["env"]["kwargs"])
        for wrapper in simulation["env"].get("wrappers") or json.loads(metadata["wrappers"]):
            if f"<{wrapper}<" not in str(self.env):
                raise SystemExit(f"The policy was adapted through {wrapper}. Wrap the env in it.")
        self.entries, self.fields = (
            simulation["observation"]["entries"],
            json.loads(metadata["fields"]),
        )
        self.actuators, self.seed = json.loads(metadata["actuators"]), seed

    def flat(self, obs: Any) -> Any:
        """A Dict's entries go end to end, and a Discrete is one-hot. Then in the fields' order."""
        parts = []
        for entry in self.entries:
            value = reduce(getitem, entry.get("path") or filter(None, [entry["key"]]), obs)
            if entry["first"] is not None:
                value = np.arange(entry["shape"][0]) == value - entry["first"]
            parts.append(np.ravel(value))
        values = np.concatenate(parts, dtype=float)
        return np.concatenate([values[x["source"] :][: x["size"]] for x in self.fields])

    def reset(self) -> Any:
        self.seed += 1
        return self.flat(self.env.reset(seed=self.seed - 1)[0])

    def step(self, action: Any) -> tuple[Any, ...]:
        space, own = self.env.action_space, np.zeros(len(action))
        for value, actuator in zip(action, self.actuators, strict=True):
            own[actuator["source"]] = (value - actuator["offset"]) / actuator["scale"]
        obs, *outcome, _ = self.env.step(own.astype(space.dtype).reshape(space.shape)[()])
        return self.flat(obs), *outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("controller", type=Path)
    parser.add_argument("--episodes", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0, help="of the simulated robot")
    parser.add_argument("--log", type=Path, help="a new file")
    parser.add_argument("--real-time", action="store_true", help="wait out each control period")
    args = parser.parse_args()

    controller = Controller(args.controller)
    robot = SimulatedRobot(controller.metadata, args.seed)
    period = json.loads(controller.metadata["control_period"]) if args.real_time else None
    if args.log and args.log.exists():
        raise SystemExit(f"{args.log} exists, and a log is never overwritten. Name a new file.")
    with (args.log or Path(os.devnull)).open("w", newline="") as file:
        log = csv.writer(file)
        log.writerow(json.loads(controller.metadata["log_columns"]))
        for _ in range(args.episodes):
            total = 0.0
            for row in run_episode(controller, robot, period or 0):
                log.writerow(row)
                total += row[-3]
            print(f"return {total:.4g}")


if __name__ == "__main__":
    main()
