"""FAMP or the warm start on the ant: one process, against two under torchrun.

The weights are compared after one update, since the ant's chaos then magnifies any rounding. The
next three are timed. Give `famp` or `warm_start`, and keep both cores free.
"""

import os
import subprocess
import sys
import tempfile

from option_zoo import load

KIND = sys.argv[1]
SIZES = {
    "famp": "tasks_per_update = 8, tasks_per_pass = 4, outer_episodes = 4, clipped_epochs = 1",
    "warm_start": "batches_per_update = 3, envs_per_task = 12",
}
PHASE = f'kind = "{KIND}", {SIZES[KIND]}, env_kwargs.physics = "fast"'
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2"]


def train(launcher: list[str]):
    """The model after the first update, and steps a second after that."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, *launcher, "-m", "option_zoo", "train", "antmaze-famp-3opt"]
        command += ["--out", out, f"--set=phases=[{{{PHASE}, updates=1}}, {{{PHASE}, updates=3}}]"]
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        subprocess.run([*command, "--quiet"], env=environment, check=True, capture_output=True)
        timed = load(f"{out}/checkpoint").config.provenance.phases[1]
        return load(f"{out}/after-0-{KIND}").model, timed.steps / timed.seconds


one, slow = train([])
two, fast = train([*TORCHRUN, "--master-addr=127.0.0.1", "--local-addr=127.0.0.1"])
print(f"{slow:,.0f} and {fast:,.0f} steps a second: × {fast / slow:.2f}")
if KIND == "famp":
    pairs = zip(one.parameters(), two.parameters(), strict=True)
    print(f"The weights differ by at most {max((a - b).abs().max() for a, b in pairs):.1e}.")
