"""Unitree's G1 humanoid on a floor, and what its published walking policy reads.

The model and the policy are Unitree's, and you fetch them: see docs/own-policies.md.
"""

import gymnasium as gym
import mujoco
import numpy as np

from option_zoo import COMMAND, GRAVITY, LAST_OUTPUT, Clock, Input, Skill

# For each leg: the hip's pitch, roll and yaw, the knee, and the ankle's pitch and roll.
POSE = np.tile([-0.1, 0, 0, 0.3, -0.2, 0], 2)
KP = np.tile([100, 100, 100, 150, 40, 40], 2)
KD = np.tile([2, 2, 2, 4, 2, 2], 2)
PARTS = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
JOINTS = [f"{side}_{part}" for side in ("left", "right") for part in PARTS]

FALLEN = 0.8  # The pelvis's tilt, in radians.
POSTURES = {"upright": {"tilt": (0, FALLEN)}}
COMMANDS = {  # Forward and leftward in m/s, and anticlockwise in rad/s.
    "forward": (0.7, 0, 0),
    "creep": (0.25, 0, 0),
    "backward": (-0.35, 0, 0),
    "left": (0, 0.3, 0),
    "right": (0, -0.3, 0),
    "turn_left": (0, 0, 0.7),
    "turn_right": (0, 0, -0.7),
}


def skill(network):
    """unitree_rl_gym's `motion.pt`, once it is loaded, as an option that marks time."""
    return Skill(
        network,
        inputs=[
            Input("gyro", scale=0.25),
            GRAVITY,
            Input(COMMAND, scale=(2, 2, 0.25)),
            Input("joint_angles", offset=POSE),
            Input("joint_velocities", scale=0.05),
            LAST_OUTPUT,
            Clock(0.8),
        ],
        command=(0, 0, 0),
        command_ranges=[(-1, 1)] * 3,
        joints=JOINTS,
        action_scale=0.25,
        action_offset=POSE,
        credit="Unitree Robotics",
        license="bsd-3-clause",
    )


def on_a_floor(path):
    """The model without its meshes, and with position servos in place of its torque motors."""
    spec = mujoco.MjSpec.from_file(str(path))
    for each in (*(x for x in spec.geoms if x.meshname), *spec.meshes):
        spec.delete(each)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    spec.option.timestep = 0.002
    for name, kp, kd in zip(JOINTS, KP, KD, strict=True):
        spec.actuator(f"{name}_joint").set_to_position(kp=kp, kv=kd)
    return spec.compile()


class Dock(gym.Env):
    """To a pose 1 to 3 m away. Success is to be within 0.25 m and 20° for the last 2 s of 20."""

    dt, max_episode_steps = 0.02, 1000

    def __init__(self, path):
        self.model = on_a_floor(path)
        self.data, self.rest_action = mujoco.MjData(self.model), POSE
        sizes = {"orientation": 4, "gyro": 3, "joint_angles": 12, "joint_velocities": 12}
        sizes |= {"achieved_goal": 2, "heading": 1, "desired_goal": 2, "desired_heading": 1}
        self.observation_space = gym.spaces.Dict(
            {key: gym.spaces.Box(-np.inf, np.inf, (size,)) for key, size in sizes.items()}
        )
        # A soft servo needs targets beyond its joint's range to push against a load.
        low, high = np.float32(self.model.jnt_range[1:].T)
        self.action_space = gym.spaces.Box(low - 1, high + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        yaw, bearing, self.goal_heading = self.np_random.uniform(-np.pi, np.pi, 3)
        self.goal = self.np_random.uniform(1, 3) * np.array([np.cos(bearing), np.sin(bearing)])
        self.data.qpos[3:] = np.cos(yaw / 2), 0, 0, np.sin(yaw / 2), *POSE
        self.steps = self.docked_steps = 0
        return self.observe(), {}

    def observe(self):
        qpos, qvel = self.data.qpos, self.data.qvel
        w, x, y, z = qpos[3:7]
        values = {
            "orientation": qpos[3:7],
            "gyro": qvel[3:6],
            "joint_angles": qpos[7:],
            "joint_velocities": qvel[6:],
            "achieved_goal": qpos[:2],
            "heading": [np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))],
            "desired_goal": self.goal,
            "desired_heading": [self.goal_heading],
        }
        return {key: np.array(value, np.float32) for key, value in values.items()}

    def step(self, action):
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, round(self.dt / self.model.opt.timestep))
        obs, (_, x, y, _) = self.observe(), self.data.qpos[3:7]
        fallen = bool(1 - 2 * (x * x + y * y) < np.cos(FALLEN) or self.data.qpos[2] < 0.4)
        distance = np.linalg.norm(self.goal - obs["achieved_goal"])
        turn = np.angle(np.exp(1j * (self.goal_heading - obs["heading"][0])))
        docked = bool(distance < 0.25 and abs(turn) < np.radians(20) and not fallen)
        self.steps += 1
        self.docked_steps = self.docked_steps + 1 if docked else 0
        over = self.steps >= self.max_episode_steps
        return obs, float(docked), fallen, over, {"is_success": self.docked_steps >= 100}
