"""Learning from the ant's logs when they are damaged, and when they are long.

damaged [METHOD]  The return after learning from a log with 1% of its rows spoiled, and without.
write FILE        Log a million rows.
million FILE      Time `update` on that log. Put an earlier release on PYTHONPATH to compare.

With no command, it runs them all.
"""

import argparse
import resource
import subprocess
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


def damaged(method="motion", seeds=3, tasks=4, episodes=4):
    warnings.simplefilter("ignore")
    returns = np.zeros((seeds, tasks, 2))
    with tempfile.TemporaryDirectory() as folder:
        for i, j in np.ndindex(seeds, tasks):
            env, seed = option_zoo.make_env("option_zoo/AntMaze-v0", task=9 + j), 100 + i
            policy = option_zoo.load(ANT).adapt(env, episodes=0)
            log = logged(policy, env, Path(folder), episodes, 1000 * seed)
            for k, each in enumerate([log, spoiled(log, np.random.default_rng([seed, j]))]):
                learned = policy.update(each, method=method)
                returns[i, j, k] = learned.evaluate(env, seed=1000).mean_return
    for seed, (clean, dirty) in enumerate(returns.mean(1), 100):
        print(f"seed {seed}: clean {clean:.0f}, damaged {dirty:.0f}")
    print(f"damaged / clean: {returns[..., 1].mean() / returns[..., 0].mean():.3f}")


def write(path, episodes=20, copies=50):
    env = option_zoo.make_env("option_zoo/AntMaze-v0", task=12)
    with tempfile.TemporaryDirectory() as folder:
        policy = option_zoo.load(ANT).adapt(env, episodes=0)
        log = logged(policy, env, Path(folder), episodes, 0)
        header, rows = log.read_text().split("\n", 1)
    with Path(path).open("w") as file:
        file.writelines([header, "\n", *[rows] * copies])


def million(path):
    policy = option_zoo.load_policy(ANT)
    start, used = time.perf_counter(), time.process_time()
    steps = policy.update(path).history[-1]["steps"]
    seconds, used = time.perf_counter() - start, time.process_time() - used
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{steps:,} steps in {seconds:.1f} s ({used:.1f} s of CPU) and {peak:.2f} GB")


def main():
    commands = {each.__name__: each for each in (damaged, write, million)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("command", nargs="?", choices=commands)
    parser.add_argument("argument", nargs="?", help="METHOD or FILE")
    parser.add_argument("--smoke", action="store_true", help="one short log of each kind")
    given = parser.parse_args()
    if given.command in ("write", "million") and not given.argument:
        parser.error(f"{given.command} needs a FILE")
    if given.command:
        commands[given.command](*filter(None, [given.argument]))
        return
    damaged(**{"seeds": 1, "tasks": 1, "episodes": 1} if given.smoke else {})
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, "long.csv"), *(1, 2) if given.smoke else ())
        # In a new process, whose peak of memory is the update's.
        subprocess.run([sys.executable, __file__, "million", path], check=True)


if __name__ == "__main__":
    main()
