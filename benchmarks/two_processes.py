"""FAMP or the warm start on the ant, or the Go2's gaits: one process, against two under torchrun.

The weights are compared after one update, since the ant's chaos then magnifies any rounding. The
next three are timed. Give `famp`, `warm_start` or `aims`, and keep both cores free.
"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from option_zoo import load

KIND = sys.argv[1]
SIZES = {
    "famp": "tasks_per_update = 8, tasks_per_pass = 4, outer_episodes = 4, clipped_epochs = 1",
    "warm_start": "batches_per_update = 3, envs_per_task = 12",
}
PHASE = f'kind = "{KIND}", {SIZES.get(KIND)}, env_kwargs.physics = "fast"'
ANT = ["antmaze-famp-3opt", f"--set=phases=[{{{PHASE}, updates=1}}, {{{PHASE}, updates=3}}]"]
GO2 = ["go2-famp-7opt", "--set=phases.0.updates=4", "--set=phases.0.batches_per_update=10"]
GO2 += ["--set=phases.0.ramp_batches=0", "--set=phases.1.updates=1"]
QUIET = ["--quiet", "--no-judge"]
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2"]


def train(launcher: list[str]):
    """The model after the first update, and steps a second after that."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, *launcher, "-m", "option_zoo", "train", "--out", out]
        command += GO2 if KIND == "aims" else ANT
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        subprocess.run([*command, *QUIET], env=environment, check=True, capture_output=True)
        with Path(out, "log.csv").open() as log:
            timed = [row for row in csv.DictReader(log) if row["kind"] == KIND][1:]
        steps, seconds = (sum(float(row[key]) for row in timed) for key in ("steps", "seconds"))
        return load(f"{out}/after-0-{KIND}").model, steps / seconds


one, slow = train([])
two, fast = train([*TORCHRUN, "--master-addr=127.0.0.1", "--local-addr=127.0.0.1"])
print(f"{slow:,.0f} and {fast:,.0f} steps a second: × {fast / slow:.2f}")
if KIND == "famp":
    pairs = zip(one.parameters(), two.parameters(), strict=True)
    print(f"The weights differ by at most {max((a - b).abs().max() for a, b in pairs):.1e}.")
