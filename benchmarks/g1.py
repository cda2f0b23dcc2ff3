"""Unitree's published G1 policies: how exactly they import, how fast they run, and docking.

Give a folder with unitree_rl_gym's motion.pt and g1_12dof.xml, then any of the parts below. Each
of its subfolders that has a policy.onnx and a deploy.yaml is checked too. `--smoke` before them
makes the budgets tiny. Times are CPU times.
"""

import ctypes
import runpy
import subprocess
import sys
import tempfile
import time
import warnings
from collections import deque
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import torch
import yaml
from scipy.spatial.transform import Rotation

import option_zoo
from option_zoo.export.c.compiled import find_compiler
from option_zoo.export.controller import Controller
from option_zoo.hardware.session import open_session

G1 = runpy.run_path(str(Path(__file__).parents[1] / "examples/g1.py"))
COMMAND = (0.5, 0.1, -0.1)


def gravity(obs):
    return Rotation.from_quat(obs["orientation"], scalar_first=True).inv().apply([0, 0, -1])


def alone(skill, env):
    options = option_zoo.from_policies({"walk": skill}, env, progress=False)
    return options.adapt(env, episodes=0, progress=False)


class WholeBody(gym.Env):
    """Only the spaces of a robot with so many joints."""

    dt, max_episode_steps = 0.02, 1000

    def __init__(self, joints):
        sizes = {"orientation": 4, "gyro": 3, "joint_angles": joints, "joint_velocities": joints}
        boxes = {key: gym.spaces.Box(-1, 1, (size,)) for key, size in sizes.items()}
        self.observation_space = gym.spaces.Dict(boxes, seed=0)
        self.action_space = gym.spaces.Box(-np.inf, np.inf, (joints,))


def as_unitree_deploys(folder, observations):
    """The motors' targets, from onnxruntime and wiring that shares nothing with the importer."""
    file = yaml.load((folder / "deploy.yaml").read_text(), yaml.BaseLoader)
    session = open_session(onnx.load(folder / "policy.onnx").SerializeToString())
    motors, pose = np.int64(file["joint_ids_map"]), np.float64(file["default_joint_pos"])
    action, terms = file["actions"]["JointPositionAction"], file["observations"]
    stacks = {name: deque(maxlen=int(term["history_length"])) for name, term in terms.items()}
    output, targets = np.zeros(len(motors)), np.zeros(len(motors))
    for obs in observations:
        values = {
            "base_ang_vel": obs["gyro"],
            "projected_gravity": gravity(obs),
            "velocity_commands": COMMAND,
            "joint_pos_rel": obs["joint_angles"][motors] - pose,
            "joint_vel_rel": obs["joint_velocities"][motors],
            "last_action": output,
        }
        for name, stack in stacks.items():
            scaled = values[name] * np.float64(terms[name]["scale"])
            stack.extend([scaled] * (1 if stack else stack.maxlen))
        row = np.hstack([frame for stack in stacks.values() for frame in stack])
        output = session.run(None, {session.get_inputs()[0].name: np.float32([row])})[0][0]
        targets[motors] = np.float64(action["offset"]) + np.float64(action["scale"]) * output
        yield targets


def described(folder, smoke):
    for path in sorted(folder.glob("*/deploy.yaml")):
        env = WholeBody(len(yaml.load(path.read_text(), yaml.BaseLoader)["joint_ids_map"]))
        skill = option_zoo.Skill(path.with_name("policy.onnx"), description=path, command=COMMAND)
        policy, state, errors = alone(skill, env), None, []
        rows = [env.observation_space.sample() for _ in range(5 if smoke else 200)]
        for obs in rows:
            obs["orientation"] = obs["orientation"] / 5 + np.float32([1, 0, 0, 0])
        for obs, wanted in zip(rows, as_unitree_deploys(path.parent, rows), strict=True):
            action, state = policy.predict(obs, state, deterministic=True)
            errors.append(abs(action - wanted).max())
        print(f"{path.parent.name}: within {max(errors):.1e} rad over {len(rows)} steps")


def walked(folder, env, steps):
    """An episode under the source: each observation, its network's input, and the targets."""
    network, output, pose = torch.jit.load(folder / "motion.pt"), np.zeros(12), G1["POSE"]
    obs = env.reset(seed=steps)[0]
    for step in range(steps):
        phase = 2 * np.pi * step * env.dt / 0.8
        body = [obs["gyro"] * 0.25, gravity(obs), np.multiply(COMMAND, (2, 2, 0.25))]
        legs = [obs["joint_angles"] - pose, obs["joint_velocities"] * 0.05, output]
        row = np.float32([np.hstack([*body, *legs, np.sin(phase), np.cos(phase)])])
        output = network(torch.tensor(row)).detach().numpy()[0]
        yield obs, row, pose + 0.25 * output
        obs = env.step(pose + 0.25 * output)[0]


def walker(folder, env):
    return alone(replace(G1["skill"](torch.jit.load(folder / "motion.pt")), command=COMMAND), env)


def recurrent(folder, smoke):
    policy = walker(folder, env := G1["Dock"](folder / "g1_12dof.xml"))
    flatten = policy.config.architecture.observation.flatten
    with tempfile.TemporaryDirectory() as out:
        policy.export_onnx(Path(out, "g1.onnx"))
        policy.export_c(Path(out, "g1.c"))
        build = [find_compiler(), "-O2", "-shared", "-fPIC", "g1.c", "-lm", "-o", "g1.so"]
        subprocess.run(build, cwd=out, check=True)
        file = Controller(Path(out, "g1.onnx").read_bytes(), "g1.onnx")
        library = ctypes.CDLL(f"{out}/g1.so")
    errors = np.zeros(3)
    for steps in (5, 4) if smoke else (1000, 200):
        state, file_state, c_state = None, file.initial_state(), file.initial_state()
        for obs, _, wanted in walked(folder, env, steps):
            action, state = policy.predict(obs, state, deterministic=True)
            step = file.step(row := flatten(obs)[None], file_state, None)
            file_state, c_action = step.next_state, np.zeros(12, np.float32)
            library.g1_step(c_state.ctypes, row.ctypes, c_action.ctypes, None)
            found = np.vstack([action, step.action, c_action])
            errors = np.maximum(errors, abs(found - wanted).max(1))
    print("motion.pt: predict, ONNX and C within {:.1e}, {:.1e} and {:.1e} rad".format(*errors))


class HandedState(torch.nn.Module):
    """An LSTM and dense layers of these sizes, as rsl_rl exports them to ONNX."""

    def __init__(self, inputs, *sizes):
        super().__init__()
        layers = [x for a, b in pairwise(sizes) for x in (torch.nn.Linear(a, b), torch.nn.ELU())]
        self.memory, self.actor = torch.nn.LSTM(inputs, sizes[0]), torch.nn.Sequential(*layers[:-1])

    def forward(self, obs, h_in, c_in):
        x, (hidden, cell) = self.memory(obs[None], (h_in, c_in))
        return self.actor(x[0]), hidden, cell


def side_by_side(title, module, skill, env, observations, rows):
    """`skill(path)` describes the module's file. `rows` are its inputs for the observations."""
    zeros = np.zeros((1, 1, module.memory.hidden_size), np.float32)
    with tempfile.TemporaryDirectory() as out, warnings.catch_warnings(action="ignore"):
        examples, path = tuple(map(torch.tensor, (rows[0], zeros, zeros))), Path(out, "net.onnx")
        torch.onnx.export(module.eval(), examples, path, external_data=False, verbose=False)
        bare, policy = open_session(path.read_bytes()), alone(skill(path), env)
        policy.export_onnx(path)
        whole = open_session(path.read_bytes())
    flat = [policy.config.architecture.observation.flatten(obs)[None] for obs in observations]

    def predicting():
        state = None
        for obs in observations:
            state = policy.predict(obs, state, deterministic=True)[1]

    def exported():
        state = np.zeros(whole.get_inputs()[1].shape, np.float32)
        for row in flat:
            state = whole.run(["action", "next_state"], {"obs": row, "state": state})[1]

    def network_alone():
        hidden = cell = zeros
        for row in rows:
            _, hidden, cell = bare.run(None, {"obs": row, "h_in": hidden, "c_in": cell})

    loops = {"predict": predicting, "onnxruntime, on the exported controller": exported}
    loops["onnxruntime, on the network alone with its inputs ready"] = network_alone
    times = {name: [] for name in loops}
    for _ in range(15):
        for name, loop in loops.items():
            began = time.process_time()
            loop()
            times[name].append(1e6 * (time.process_time() - began) / len(rows))
    print(title)
    for name, each in times.items():
        low, middle, high = np.percentile(each, (25, 50, 75))
        print(f"  {name}: {middle:.0f} µs a step (quartiles {low:.0f} and {high:.0f})")


def speed(folder, smoke):
    env, module = G1["Dock"](folder / "g1_12dof.xml"), HandedState(47, 64, 32, 12)
    module.load_state_dict(dict(torch.jit.load(folder / "motion.pt").named_parameters()))
    observations, rows, _ = zip(*walked(folder, env, 5 if smoke else 500), strict=True)
    side_by_side("motion.pt", module, G1["skill"], env, observations, rows)
    env = WholeBody(12)
    env.observation_space = gym.spaces.Box(-np.inf, np.inf, (47,))
    module = HandedState(47, 256, 256, 256, 256, 12)
    side_by_side("rsl_rl's default sizes", module, str, env, np.vstack(rows), rows)


def docking(folder, smoke):
    began, env = time.process_time(), G1["Dock"](folder / "g1_12dof.xml")
    skills = {"stand": G1["skill"](torch.jit.load(folder / "motion.pt"))}
    options = option_zoo.from_policies(skills, env, postures=G1["POSTURES"], progress=False)
    options = options.with_commands(G1["COMMANDS"]).survey(env, steps=6000 if smoke else 20_000)
    with tempfile.TemporaryDirectory() as out:
        options.plan(env).export_onnx(path := Path(out, "g1.onnx"))
        seconds, count = time.process_time() - began, 1 if smoke else 50
        result = option_zoo.evaluate_onnx(path, env, episodes=count, seed=1000)
    falls = result.episodes.terminated.sum()
    print(f"docked in {result.success_rate:.0%} of {count} episodes, with {falls} falls")
    print(f"from the files to the controller: {seconds:.0f} s")


PARTS = {each.__name__: each for each in (described, recurrent, speed, docking)}

if __name__ == "__main__":
    smoke = sys.argv[1:2] == ["--smoke"]
    arguments = sys.argv[2:] if smoke else sys.argv[1:]
    if not arguments or not set(arguments[1:]) <= PARTS.keys():
        print(__doc__, *PARTS, "\nThe project does not ship Unitree's files.", file=sys.stderr)
        sys.exit(77 if smoke else 1)
    for part in arguments[1:] or PARTS:
        PARTS[part](Path(arguments[0]), smoke)
