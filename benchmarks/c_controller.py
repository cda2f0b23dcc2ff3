"""A step of the C controller against one of onnxruntime, both called from C++.

It needs onnxruntime's headers and library: run `make build/onnxruntime`, or set ONNXRUNTIME_ROOT.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import option_zoo
from option_zoo.export.check import plausible_observations
from option_zoo.export.controller import Controller

ROOT = Path(__file__).parent.parent.resolve()
RUNTIME = Path(os.environ.get("ONNXRUNTIME_ROOT", ROOT / "build/onnxruntime")).resolve()


def speed(policy, folder, headers):
    policy.export_c(folder / "robot.c")
    policy.export_onnx(folder / "robot.onnx")
    metadata = Controller.open(folder / "robot.onnx").metadata
    observations = plausible_observations(policy.hierarchy, metadata, np.random.default_rng(0))
    np.float32(observations[:, metadata.source_columns]).repeat(10, 0).tofile(folder / "obs.bin")
    linked = [f"-L{RUNTIME}/lib", f"-Wl,-rpath,{RUNTIME}/lib", "-lonnxruntime"]
    figures = []
    subprocess.run(
        ["c++", "-O2", "-I.", f"-I{headers}", "-c", ROOT / "benchmarks/c_speed.cpp"],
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", help="by default, every bundled checkpoint")
    parser.add_argument("--smoke", action="store_true", help="the smallest checkpoint alone")
    arguments = parser.parse_args()
    header = next(RUNTIME.rglob("onnxruntime_cxx_api.h"), None)
    if header is None or not shutil.which("c++"):
        print("This needs a C++ compiler, and `make build/onnxruntime`.", file=sys.stderr)
        sys.exit(77)
    bundled = sorted(f"{x.parent.name}@{x.name}" for x in ROOT.glob("checkpoints/*/v*"))
    for source in ["taxi-famp-4opt"] if arguments.smoke else arguments.sources or bundled:
        with tempfile.TemporaryDirectory() as folder:
            figures = speed(option_zoo.load_policy(source), Path(folder), header.parent)
        print(f"{source}: {figures}", flush=True)


if __name__ == "__main__":
    main()
