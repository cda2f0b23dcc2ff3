"""Learning from the ant's logs when they are damaged, and when they are long.

damaged          The return after learning from a log with 1% of its rows spoiled, and without.
write FILE       Log a million rows.
million FILE     Time `update` on that log. It runs under earlier releases too.
"""

import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import option_zoo

ANT = "antmaze-famp-3opt@v2"


def logged(policy, env, folder, episodes, seed):
    policy.export_onnx(folder / "c.onnx", noise="options")
    (log := folder / "clean.csv").unlink(missing_ok=True)
    option_zoo.evaluate_onnx(folder / "c.onnx", env, episodes=episodes, seed=seed, log=log)
    return log


def spoiled(log, rng):
    """Each chosen row is torn, lost or doubled, or has a cell that is not finite or in range."""
    header, *rows = log.read_text().splitlines()
    names = header.split(",")
    ranged = [i for i, name in enumerate(names[1:], 1) if name != "reward"]
    for i in rng.choice(len(rows), len(rows) // 100, replace=False):
        cells, kind = rows[i].split(","), rng.integers(5)
        if kind == 0:
            cells[rng.integers(len(cells))] = rng.choice(["nan", "", "inf", "err"])
        elif kind == 1:
            cells[rng.choice(ranged)] = rng.choice(["1e30", "-9999999"])
        row = ",".join(cells)
        rows[i] = [row, row, row[: rng.integers(len(row))], None, f"{row}\n{row}"][kind]
    (path := log.with_name("damaged.csv")).write_text("\n".join([header, *filter(None, rows)]))
    return path


def damaged():
    warnings.simplefilter("ignore")
    returns = np.zeros((3, 4, 2))
    with tempfile.TemporaryDirectory() as folder:
        for i, j in np.ndindex(3, 4):
            env, seed = option_zoo.make_env("option_zoo/AntMaze-v0", task=9 + j), 100 + i
            policy = option_zoo.load(ANT).adapt(env, episodes=0)
            log = logged(policy, env, Path(folder), 4, 1000 * seed)
            for k, each in enumerate([log, spoiled(log, np.random.default_rng([seed, j]))]):
                returns[i, j, k] = policy.update(each).evaluate(env, seed=1000).mean_return
    for seed, (clean, dirty) in enumerate(returns.mean(1), 100):
        print(f"seed {seed}: clean {clean:.0f}, damaged {dirty:.0f}")
    print(f"damaged / clean: {returns[..., 1].mean() / returns[..., 0].mean():.3f}")


def write(path):
    """Twenty episodes, fifty times over."""
    env = option_zoo.make_env("option_zoo/AntMaze-v0", task=12)
    with tempfile.TemporaryDirectory() as folder:
        log = logged(option_zoo.load(ANT).adapt(env, episodes=0), env, Path(folder), 20, 0)
        header, rows = log.read_text().split("\n", 1)
    with Path(path).open("w") as file:
        file.writelines([header, "\n", *[rows] * 50])


def million(path):
    policy = option_zoo.load_policy(ANT)
    start, used = time.perf_counter(), time.process_time()
    steps = policy.update(path).history[-1]["steps"]
    seconds, used = time.perf_counter() - start, time.process_time() - used
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{steps:,} steps in {seconds:.1f} s ({used:.1f} s of CPU) and {peak:.2f} GB")


if __name__ == "__main__":
    commands = {each.__name__: each for each in (damaged, write, million)}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
