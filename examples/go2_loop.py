"""The Go2 from lying down to a goal: passive, stand, walk, lie down. It goes limp on any trouble.

    python examples/go2_loop.py go2.onnx [--upset fault|tilt|late]

It has run only against the simulator, never on hardware. For a real robot, replace `SimulatedGo2`.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from control_loop import Controller

LIMP, STIFF = (0.0, 3.0), (70.0, 4.0)  # kp and kd.
MOTORS = [f"{leg}_{x}" for leg in ("FR", "FL", "RR", "RL") for x in ("hip", "thigh", "calf")]
LYING = np.tile([0.0, 1.25, -2.65], 4)
MOST_TILT = np.radians(45)
LATEST = 2.0  # Periods from one command to the next. The gaits were trained for no longer a delay.


class UnsafeError(Exception):
    pass


class Loop:
    def __init__(self, controller: Controller, robot: Any) -> None:
        self.controller, self.robot = controller, robot
        self.period, self.fields, actuators = (
            json.loads(controller.metadata[key])
            for key in ("control_period", "fields", "actuators")
        )
        plain = [(x["name"], x["scale"], x["offset"], x["source"]) for x in actuators]
        wrapped = json.loads(controller.metadata["wrappers"])
        if wrapped or plain != [(name, 1, 0, i) for i, name in enumerate(MOTORS)]:
            raise SystemExit(f"This loop needs joint targets in radians, in the order {MOTORS}.")
        self.pose, *self.gains = np.array([(x["neutral"], x["kp"], x["kd"]) for x in actuators]).T

    def run(self, seconds: float) -> str:
        """Says how it ended. However that is, the last command leaves the joints limp."""
        self.last = self.robot.clock()
        try:
            self.move_to(self.sense()["joint_angles"], 0.5, LIMP)
            self.move_to(self.pose, 2.0, STIFF)
            arrived = self.walk(seconds)
            self.move_to(self.pose, 0.5, STIFF)
            self.move_to(LYING, 2.0, STIFF)
        except UnsafeError as error:
            return f"Went limp: {error}."
        finally:
            self.robot.send(self.pose, *LIMP)
        return f"Lay down {'at' if arrived else 'short of'} the goal."

    def sense(self) -> dict[str, Any]:
        seen = self.robot.read()
        if not all(np.isfinite(values).all() for values in seen.values()):
            raise UnsafeError("a sensor's value is not finite")
        w, x, y, z = seen["orientation"]
        if w * w + z * z - x * x - y * y <= np.cos(MOST_TILT) * (w * w + x * x + y * y + z * z):
            raise UnsafeError("the body has tilted too far")
        return seen

    def send(self, targets: Any, gains: Any) -> None:
        """A late command is never sent, because it answers a state that has passed."""
        before, self.last = self.last, self.robot.clock()
        if self.last - before > LATEST * self.period:
            raise UnsafeError("a deadline was missed")
        self.robot.send(targets, *gains)
        self.robot.wait(self.period)

    def move_to(self, pose: Any, seconds: float, gains: Any) -> None:
        start = self.sense()["joint_angles"]
        for share in np.linspace(0, 1.3, round(seconds / self.period)).clip(max=1):
            self.sense()
            self.send(start + share * (pose - start), gains)

    def walk(self, seconds: float) -> bool:
        self.controller.reset()
        near = 0.0
        for _ in range(round(seconds / self.period)):
            seen = self.sense()
            obs = np.concatenate([seen[field["name"]] for field in self.fields])
            action, _, _, fault = self.controller.step(obs)
            if fault:
                raise UnsafeError("the controller reported a fault")
            self.send(action, self.gains)
            gap = np.hypot(*(seen["desired_goal"] - seen["achieved_goal"]))
            if (near := (near + self.period) * (gap < 0.3)) > 1:  # It has had time to stop.
                return True
        return False


class SimulatedGo2:
    """It starts lying down. `upset` happens after four seconds, while it walks."""

    def __init__(self, goal: Any = (2.0, 1.0), upset: str | None = None) -> None:
        import mujoco

        import option_zoo

        self.model = option_zoo.make_env("option_zoo/Go2-v0").unwrapped.model
        self.data, self.step = mujoco.MjData(self.model), mujoco.mj_step
        self.goal, self.upset = np.array(goal), upset
        self.data.qpos[2], self.data.qpos[7:] = 0.12, LYING

    def clock(self) -> float:
        return self.data.time

    def read(self) -> dict[str, Any]:
        """Joints are in the order FR, FL, RR, RL, as in Unitree's `LowState`."""
        qpos, qvel = self.data.qpos.copy(), self.data.qvel.copy()
        if self.upset == "fault" and self.clock() > 4:
            qvel[3] = 1000  # A gyro's value that no robot reaches.
        w, x, y, z = qpos[3:7]
        return {
            "orientation": qpos[3:7],
            "gyro": qvel[3:6],
            "joint_angles": qpos[7:],
            "joint_velocities": qvel[6:],
            "achieved_goal": qpos[:2],
            "desired_goal": self.goal,
            "heading": np.array([np.arctan2(x * y + w * z, w * w + x * x - 0.5)]),
        }

    def send(self, targets: Any, kp: Any, kd: Any) -> None:
        self.data.ctrl, self.model.actuator_gainprm[:, 0] = targets, kp
        self.model.actuator_biasprm[:, 1], self.model.actuator_biasprm[:, 2] = -kp, -kd

    def wait(self, seconds: float) -> None:
        """Until the next period. A real robot's would sleep."""
        if self.upset == "tilt" and self.clock() > 4:
            self.data.qvel[3] = 12
        if self.upset == "late" and self.clock() > 4:
            seconds *= 3
        self.step(self.model, self.data, round(seconds / self.model.opt.timestep))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("controller", type=Path)
    parser.add_argument("--goal", type=float, nargs=2, default=(2.0, 1.0), metavar=("X", "Y"))
    parser.add_argument("--seconds", type=float, default=20.0, help="the longest that it walks")
    parser.add_argument("--upset", choices=("fault", "tilt", "late"))
    args = parser.parse_args()
    print(Loop(Controller(args.controller), SimulatedGo2(args.goal, args.upset)).run(args.seconds))


if __name__ == "__main__":
    main()
