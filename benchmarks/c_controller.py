"""The C controller against the ONNX file. With no SOURCE, it takes every bundled checkpoint.

equal [SOURCE…]   The largest difference over 1,000 steps, under the sanitisers.
speed [SOURCE…]   A step against onnxruntime's from C++. Run `make build/onnxruntime` first.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import option_zoo
from option_zoo.export.check import plausible_observations
from option_zoo.export.controller import Controller

ROOT = Path(__file__).parent.parent.resolve()
sys.path.insert(0, str(ROOT / "tests"))
from c_harness import largest_difference  # noqa: E402


def equal(policy, folder):
    """Between them, the three exports use every option."""
    layout, robot = policy.config.architecture, policy.config.robot
    reordered = {"noise": "options", "drop_unread": True, "fault_action": "hold"}
    everything = {"noise": "all", "option_mask": True, "metadata": {"site": "lab"}}
    everything["fields"] = list(layout.observation.partition())[::-1]
    if not layout.action.choices:
        everything |= {"max_action_change": 0.1, "action_scale": -2, "action_offset": 0.3}
        reordered |= {"actuators": list(robot.actuators)[::-1]} if robot.actuators else {}
    worst = max(largest_difference(policy, folder, **x) for x in ({}, reordered, everything))
    return f"{worst:.1e}"


def speed(policy, folder):
    policy.export_c(folder / "robot.c")
    policy.export_onnx(folder / "robot.onnx")
    metadata = Controller.open(folder / "robot.onnx").metadata
    observations = plausible_observations(policy.hierarchy, metadata, np.random.default_rng(0))
    np.float32(observations[:, metadata.source_columns]).repeat(10, 0).tofile(folder / "obs.bin")
    runtime, figures = ROOT / "build/onnxruntime", []
    headers = next(runtime.rglob("onnxruntime_cxx_api.h")).parent
    linked = [f"-I{headers}", f"-L{runtime}/lib", f"-Wl,-rpath,{runtime}/lib", "-lonnxruntime"]
    subprocess.run(
        ["c++", "-O2", "-I.", linked[0], "-c", ROOT / "benchmarks/c_speed.cpp"],
        cwd=folder,
        check=True,
    )
    for flags in ("-O2", "-O3 -march=native"):
        for command in (
            ["cc", "-std=c99", *flags.split(), "-c", "robot.c"],
            ["c++", "c_speed.o", "robot.o", *linked],
        ):
            subprocess.run(command, cwd=folder, check=True)
        ours, theirs = map(float, subprocess.check_output("./a.out", cwd=folder).split())
        figures.append(f"{flags}: {ours:.1f} µs against {theirs:.1f}, {theirs / ours:.1f} times")
    return "; ".join(figures)


if __name__ == "__main__":
    commands = {each.__name__: each for each in (equal, speed)}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    bundled = sorted(f"{x.parent.name}@{x.name}" for x in ROOT.glob("checkpoints/*/v*"))
    for source in sys.argv[2:] or bundled:
        with tempfile.TemporaryDirectory() as folder:
            figure = commands[sys.argv[1]](option_zoo.load_policy(source), Path(folder))
        print(f"{source}: {figure}", flush=True)
