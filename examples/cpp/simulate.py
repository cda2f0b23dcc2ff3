"""Closes the C++ control loop around the simulated ant, and compares it with one in Python.

`make cpp-demo` builds the loop and runs this. It fails if the two loops' actions differ, or if the
ant does not come near its goal.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import option_zoo
from option_zoo.hardware import open_file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--task", type=int, default=12)
    parser.add_argument("--period", help="in seconds; by default the controller's own, 0.025")
    args = parser.parse_args()

    env = option_zoo.make_env("option_zoo/AntMaze-v0", task=args.task)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "controller.onnx"
        option_zoo.load("antmaze-famp-3opt@v2").adapt(env).export_onnx(path)
        file = open_file(path)
        state = file.initial_state()
        command = [args.binary, path, *([args.period] if args.period else [])]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as loop:
            assert loop.stdin and loop.stdout
            obs, total, difference = env.reset(seed=1000)[0], 0.0, 0.0
            for t in range(1000):
                loop.stdin.write(np.array([t == 0, *obs], np.float32).tobytes())
                loop.stdin.flush()
                action = np.frombuffer(loop.stdout.read(8 * 4), np.float32)
                wanted, state, *_ = file.step(np.float32([obs]), state)
                difference = max(difference, abs(action - wanted).max())
                obs, reward, *_ = env.step(action)
                total += float(reward)
    distance = np.linalg.norm(obs[:2] - env.get_wrapper_attr("maze").goal)
    print(f"return {total:.0f}; the ant ended {distance:.1f} m from its goal")
    print(f"largest difference from the Python loop's actions: {difference:.1e}")
    sys.exit(loop.returncode or bool(difference > 1e-4 or distance > 4))


if __name__ == "__main__":
    main()
