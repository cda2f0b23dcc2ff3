"""Each trainer, killed with SIGKILL at ten random moments, against an unbroken run.

These runs save after every update, so that kills also land in the middle of writes.
"""

import argparse
import multiprocessing
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from option_zoo.training.run import runner
from option_zoo.training.run.recipe import RECIPES, read_recipe

WARM = {"kind": "warm_start", "updates": 24, "batches_per_update": 1, "envs_per_task": 1}
FAMP = {"kind": "famp", "updates": 24, "tasks_per_update": 2, "learn_step_size": True}
GOALS = {"updates": 24, "episodes_per_update": 2}
FLAT = {"updates": 40, "envs": 2, "minibatches": 2, "env_kwargs": {"physics": "fast"}}
AIMS = read_recipe(RECIPES / "go2-famp-7opt.toml").phases[0].model_dump(mode="json")
AIMS |= {"updates": 40, "envs": 8, "batches_per_update": 1, "clone_steps": 5}
SKILLS = read_recipe(RECIPES / "fetchblocks-mocher-6opt.toml").phases[0].model_dump(mode="json")
RUNS = {
    "warm_start": ("taxi-famp-4opt", [{**WARM, "minibatches": 4}]),
    "famp": (
        "antmaze-famp-3opt",
        [{**FAMP, "clipped_epochs": 1, "env_kwargs": {"physics": "fast"}}],
    ),
    "sharpen": ("taxi-famp-4opt", [{"kind": "sharpen", "factor": 1.01}] * 60),
    "moc": ("fetchreach-mocher-2opt", [{"kind": "moc", **GOALS}]),
    "moc_replay": ("fetchpush-mocher-3opt", [{"kind": "moc_replay", **GOALS, "rounds": 3}]),
    "moc_goals": ("fetchblocks-mocher-6opt", [SKILLS | GOALS | {"rounds": 3}]),
    "survey": ("antmaze-famp-3opt", [{"kind": "survey", "steps": 10}] * 40),
    "aims": ("go2-famp-7opt", [AIMS]),
    "iopg": ("taxi-iopg-multi", [{"kind": "iopg", "updates": 60, "tasks_per_update": 2}]),
    "mlsh": (
        "taxi-mlsh",
        [{**WARM, "kind": "mlsh", "batches_per_update": 2, "warm_up_batches": 1}],
    ),
    "ppo": ("antmaze-ppo", [{**FLAT, "kind": "ppo"}]),
    "rl2": ("antmaze-rl2", [{**FLAT, "kind": "rl2"}]),
}


def train(kind: str, folder: Path, smoke: bool) -> None:
    runner.SECONDS_BETWEEN_SNAPSHOTS = 0
    phases = RUNS[kind][1]
    if smoke:
        phases = [each | {"updates": 3} if "updates" in each else each for each in phases[:3]]
    overrides = {"phases": phases, "tasks.max_episode_steps": 10 if smoke else 50}
    plan = runner.read_plan(RUNS[kind][0], None, overrides)
    runner.run_plan(*plan, folder, resume=True, progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"any of {', '.join(RUNS)}")
    parser.add_argument("--smoke", action="store_true", help="three updates and one kill")
    arguments = parser.parse_args()
    attempts = 1 if arguments.smoke else 10
    all_same = True
    context, rng = multiprocessing.get_context("forkserver"), random.Random(0)
    context.set_forkserver_preload(["option_zoo.training", "torch._dynamo", "gymnasium_robotics"])

    def start(kind: str, folder: Path) -> multiprocessing.Process:
        process = context.Process(target=train, args=(kind, folder, arguments.smoke))
        process.start()
        return process

    for kind in arguments.kinds or RUNS:
        with tempfile.TemporaryDirectory() as base:
            whole, broken, kills = Path(base) / "whole", Path(base) / "broken", 0
            start(kind, whole).join()
            log = broken / "log.csv"
            # Once it has moved on, and then at any point of the next updates.
            for _ in range(attempts):
                before, process = log.exists() and log.stat().st_mtime_ns, start(kind, broken)
                while process.is_alive() and before == (log.exists() and log.stat().st_mtime_ns):
                    time.sleep(0.005)
                time.sleep(rng.uniform(0, 0.1))
                process.kill()
                process.join()
                kills += process.exitcode == -signal.SIGKILL
            start(kind, broken).join()
            name = (
                "baseline.safetensors" if kind in ("ppo", "rl2") else "checkpoint/model.safetensors"
            )
            first, second = (load_file(x / name) for x in (whole, broken))
            same = all(np.array_equal(first[key], second[key]) for key in first | second)
            print(f"{kind}: {kills} kills, {'the same' if same else 'OTHER'} weights", flush=True)
            all_same &= same
    sys.exit(not all_same)


if __name__ == "__main__":
    main()
