"""Runs exported C controllers on a Cortex-M4 under QEMU, in closed loop with the simulator.

With no saved policy named, it adapts the ant and plans for the Go2. It fails if one does not fit
the board, or if its actions are not those of the ONNX file.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np

import option_zoo
from option_zoo.hardware import open_file

HERE = Path(__file__).parent
BUILD = """arm-none-eabi-gcc -std=c99 -Wall -Wextra -Werror -O2 -mcpu=cortex-m4 -mfpu=fpv4-sp-d16
    -mfloat-abi=hard -nostartfiles --specs=nano.specs -Wl,--gc-sections -I. -o firmware.elf"""
RUN = """qemu-system-arm -machine mps2-an386 -display none -serial none -monitor none -icount 0
    -semihosting-config enable=on,target=native -kernel firmware.elf"""
INSTRUCTIONS_A_TICK = 40  # Each takes 1 ns under -icount 0, and the board's clock is 25 MHz.


def ant():
    env = option_zoo.make_env("option_zoo/AntMaze-v0", task=12)
    return option_zoo.load("antmaze-famp-3opt@v2").adapt(env)


def go2():
    env = option_zoo.make_env("option_zoo/Go2-v0")
    return option_zoo.load("go2-famp-11opt").plan(env)


def episode(env, seed, reference, board=None):
    """The return, and for each step the board's ticks, its RAM and its distance from the file."""
    obs, total, rows, ends = env.reset(seed=seed)[0], 0.0, [], ()
    state = reference.initial_state()
    while not any(ends):
        (action,), state, *_ = reference.step(np.float32([obs]), state)
        if board:
            board.stdin.write(np.float32([not rows, *obs]).tobytes())
            board.stdin.flush()
            if not (reply := board.stdout.read(4 * len(action) + 8)):
                sys.exit("The board crashed. Its stack has probably outgrown the RAM.")
            *own, ticks, ram = np.frombuffer(reply, np.float32)
            rows.append((ticks, ram, abs(action - own).max()))
            action = own
        space = env.action_space
        obs, reward, *ends, _ = env.step(np.array(action, space.dtype).reshape(space.shape)[()])
        total += reward
    return total, rows


def run(policy, folder, episodes):
    policy.export_c(folder / "robot.c")
    policy.export_onnx(folder / "robot.onnx")
    sources = ["-T", HERE / "board.ld", HERE / "firmware.c", "robot.c", "-lm"]
    subprocess.run([*BUILD.split(), *sources], cwd=folder, check=True)
    sizes = subprocess.check_output(["arm-none-eabi-size", folder / "firmware.elf"]).split()
    reference, pipe = open_file(folder / "robot.onnx"), subprocess.PIPE
    task, seeds = policy.config.env, range(1000, 1000 + episodes)
    env = gym.wrappers.FlattenObservation(option_zoo.make_env(task.id, **task.kwargs))
    with subprocess.Popen(RUN.split(), cwd=folder, stdin=pipe, stdout=pipe) as board:
        returns, rows = zip(*(episode(env, seed, reference, board) for seed in seeds), strict=True)
    wanted = [episode(env, seed, reference)[0] for seed in seeds]
    ticks, ram, gap = np.concatenate(rows).max(0)
    print(
        f"{policy.config.name}: {(int(sizes[6]) + int(sizes[7])) / 1024:.0f} kB of flash, "
        f"{ram / 1024:.1f} kB of RAM, at most {ticks * INSTRUCTIONS_A_TICK:,.0f} instructions a "
        f"step.\nOver {episodes} episodes it earns {np.mean(returns):.4g} ± {np.std(returns):.2g}, "
        f"and the ONNX file {np.mean(wanted):.4g} ± {np.std(wanted):.2g}. On the same "
        f"observations, their actions differ by {gap:.1e} at most."
    )
    return gap < 1e-4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", help="folders that Policy.save wrote")
    parser.add_argument("--episodes", type=int, default=5)
    args = parser.parse_args()
    if not all(shutil.which(command.split()[0]) for command in (BUILD, RUN)):
        sys.exit("On Debian: apt install gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm")
    policies = [*map(option_zoo.load_policy, args.policies)] or (make() for make in (ant, go2))
    with tempfile.TemporaryDirectory() as folder:
        agreed = [run(policy, Path(folder), args.episodes) for policy in policies]
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
