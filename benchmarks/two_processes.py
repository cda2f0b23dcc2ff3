"""FAMP or the warm start on the ant, or the Go2's gaits: one process, against two under torchrun.

The weights are compared after one update, since the ant's chaos then magnifies any rounding. The
next three are timed. Keep both cores free.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from option_zoo import load

SIZES = {
    "famp": "tasks_per_update = 8, tasks_per_pass = 4, outer_episodes = 4, clipped_epochs = 1",
    "warm_start": "batches_per_update = 3, envs_per_task = 12",
}
KINDS = (*SIZES, "aims")
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
TORCHRUN += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1"]


def recipe(kind: str, smoke: bool) -> list[str]:
    """The arguments of `option-zoo train`."""
    timed = 1 if smoke else 3
    if kind == "aims":
        name = "go2-famp-7opt"
        changes = [f"phases.0.updates={1 + timed}", "phases.0.ramp_batches=0", "phases.1.updates=1"]
        changes += [f"phases.0.batches_per_update={1 if smoke else 10}"]
        changes += ["phases.0.envs=8", "phases.0.clone_steps=5"] * smoke
        changes += ['phases.2={kind="sharpen", factor=1.0}']  # So young a gait has no skill model.
    else:
        name = "antmaze-famp-3opt"
        phase = f'kind = "{kind}", {SIZES[kind]}, env_kwargs.physics = "fast"'
        changes = [f"phases=[{{{phase}, updates=1}}, {{{phase}, updates={timed}}}]"]
        changes += [f"phases.{i}.tasks=[0, 1]" for i in range(2)] * smoke
    changes += ["tasks.max_episode_steps=10"] * smoke
    return [name, *(f"--set={each}" for each in changes), "--quiet", "--no-judge"]


def train(launcher: list[str], kind: str, smoke: bool):
    """The model after the first update, and steps a second after that."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, *launcher, "-m", "option_zoo", "train", "--out", out]
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        run = subprocess.run(
            command + recipe(kind, smoke), env=environment, capture_output=True, text=True
        )
        if run.returncode:
            sys.exit(run.stderr)
        with Path(out, "log.csv").open() as log:
            timed = [row for row in csv.DictReader(log) if row["kind"] == kind][1:]
        steps, seconds = (sum(float(row[key]) for row in timed) for key in ("steps", "seconds"))
        return load(f"{out}/after-0-{kind}").model, steps / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"any of {', '.join(KINDS)}")
    parser.add_argument("--smoke", action="store_true", help="two small updates of each")
    arguments = parser.parse_args()
    for kind in arguments.kinds or KINDS:
        one, slow = train([], kind, arguments.smoke)
        two, fast = train(TORCHRUN, kind, arguments.smoke)
        print(f"{kind}: {slow:,.0f} and {fast:,.0f} steps a second: × {fast / slow:.2f}")
        if kind == "famp":
            pairs = zip(one.parameters(), two.parameters(), strict=True)
            gap = max((a - b).abs().max() for a, b in pairs)
            print(f"The weights differ by at most {gap:.1e}.")


if __name__ == "__main__":
    main()
