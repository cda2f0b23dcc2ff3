"""Two FAMP updates and two of the warm start on the ant: one process against two under torchrun."""

import os
import subprocess
import sys
import tempfile

from option_zoo import load

FAST = 'env_kwargs = { physics = "fast" }'
PHASES = {
    "famp": f"updates = 2, tasks_per_update = 12, tasks_per_pass = 6, clipped_epochs = 1, {FAST}",
    "warm_start": f"updates = 2, batches_per_update = 6, envs_per_task = 12, {FAST}",
}
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]


def train(kind: str, launcher: list[str]):
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, *launcher, "-m", "option_zoo", "train", "antmaze-famp-3opt"]
        command += [
            "--out",
            out,
            "--quiet",
            f'--set=phases=[{{ kind = "{kind}", {PHASES[kind]} }}]',
        ]
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        return load(f"{out}/checkpoint")


for kind in PHASES:
    one, two = train(kind, []), train(kind, [*TORCHRUN, "--local-addr=127.0.0.1"])
    rates = [x.config.provenance.steps / x.config.provenance.phases[0].seconds for x in (one, two)]
    print(
        f"{kind}: {rates[0]:,.0f} and {rates[1]:,.0f} steps a second, × {rates[1] / rates[0]:.2f}"
    )
    if kind == "famp":
        pairs = zip(one.model.parameters(), two.model.parameters(), strict=True)
        print(f"  The weights differ by at most {max((a - b).abs().max() for a, b in pairs):.1e}.")
