"""MuJoCo Playground's Go1 joystick policy as seven options, sent to random goals.

Give the paths of go1_policy.onnx and of scene_mjx_feetonly_flat_terrain.xml, then any seeds.
`--smoke` before them makes the budgets tiny.
"""

import sys
import tempfile
import time

import gymnasium as gym
import mujoco
import numpy as np

import option_zoo
from option_zoo import LAST_OUTPUT, Skill

COMMANDS = {  # Forward and leftward in m/s, and turning in rad/s.
    "stand": (0, 0, 0),
    "forward": (1, 0, 0),
    "backward": (-0.6, 0, 0),
    "left": (0, 0.4, 0),
    "right": (0, -0.4, 0),
    "turn_left": (0, 0, 1),
    "turn_right": (0, 0, -1),
}


class Go1Goals(gym.Env):
    """Pays 1, and ends, on coming within 0.3 m of a goal 2 to 5 m away. A fall ends it unpaid."""

    dt = 0.02

    def __init__(self, scene):
        spec = mujoco.MjSpec.from_file(scene)
        for each in (*(x for x in spec.geoms if x.meshname), *spec.meshes):
            spec.delete(each)
        self.model = spec.compile()
        self.data, self.home = mujoco.MjData(self.model), self.model.key("home").qpos[7:]
        sizes = {"body": 33, "heading": 1, "achieved_goal": 2, "desired_goal": 2}
        self.observation_space = gym.spaces.Dict(
            {key: gym.spaces.Box(-np.inf, np.inf, (n,), np.float64) for key, n in sizes.items()}
        )
        self.action_space = gym.spaces.Box(*np.float32(self.model.actuator_ctrlrange.T))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetDataKeyframe(self.model, self.data, self.model.key("home").id)
        place, distance = self.np_random.uniform(-2, 2, 2), self.np_random.uniform(2, 5)
        yaw, bearing = self.np_random.uniform(-np.pi, np.pi, 2)
        self.data.qpos[:2], self.data.qpos[3:7] = place, (np.cos(yaw / 2), 0, 0, np.sin(yaw / 2))
        self.goal = place + distance * np.array([np.cos(bearing), np.sin(bearing)])
        mujoco.mj_forward(self.model, self.data)
        return self.observe(), {}

    def observe(self):
        data, axes = self.data, self.data.site("imu").xmat
        speeds = (data.sensor(name).data for name in ("local_linvel", "gyro"))
        return {
            "body": np.concatenate([*speeds, -axes[6:], data.qpos[7:] - self.home, data.qvel[6:]]),
            "heading": np.arctan2(axes[3:4], axes[:1]),
            "achieved_goal": data.qpos[:2].copy(),
            "desired_goal": self.goal.copy(),
        }

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.3

    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.compute_terminated(achieved_goal, desired_goal, info) * 1.0

    def step(self, action):
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, round(self.dt / self.model.opt.timestep))
        obs = self.observe()
        arrived = bool(self.compute_terminated(obs["achieved_goal"], self.goal, {}))
        fallen = bool(obs["body"][8] > -0.5)  # A tilt past 60°.
        return obs, float(arrived), arrived or fallen, False, {"success": arrived and not fallen}


def main(network, scene, *seeds, smoke=False):
    budget = 300 if smoke else 30_000
    episodes = 1 if smoke else 100
    env = gym.wrappers.TimeLimit(Go1Goals(scene), 1000)
    actions = {"action_scale": 0.5, "action_offset": env.unwrapped.home}
    skills = {
        name: Skill(network, inputs=["body", LAST_OUTPUT, command], **actions)
        for name, command in COMMANDS.items()
    }
    options = option_zoo.from_policies(skills, env)
    for seed in map(int, seeds or (100, 101, 102)):
        began = time.process_time()
        policy = options.adapt(env, steps=budget, seed=seed, progress=False)
        seconds = time.process_time() - began
        with tempfile.TemporaryDirectory() as folder:
            policy.export_onnx(path := f"{folder}/go1.onnx")
            result = option_zoo.evaluate_onnx(path, env, episodes=episodes, seed=10 * seed * 100)
        steps = result.episodes.lengths.mean()
        print(
            f"{seed}: {result.success_rate:.0%}, in {steps:.0f} steps; adapted in {seconds:.0f} s"
        )


if __name__ == "__main__":
    smoke = sys.argv[1:2] == ["--smoke"]
    arguments = sys.argv[2:] if smoke else sys.argv[1:]
    if len(arguments) < 2:
        print(__doc__, "The project does not ship those two files.", sep="", file=sys.stderr)
        sys.exit(77 if smoke else 1)
    main(*arguments, smoke=smoke)
