"""The MOC-HER paper's tables, learning curves and option usage on FetchReach.

It trains whichever runs benchmarks/results/moc-her.csv lacks, then prints the tables and draws
docs/moc-her.png. Several copies can run at once, and share out the work. `--report` trains none.
`--smoke` trains for one iteration, and keeps nothing.
"""

import csv
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from matplotlib.figure import Figure

from option_zoo.storage.markdown import table
from option_zoo.training import train

ROOT = Path(__file__).parent.parent
RESULTS, RUNS = ROOT / "benchmarks/results/moc-her.csv", ROOT / "runs/moc-her"
COUNTS = (2, 4, 8, 16)
ENVS = {"sparse": "FetchReach-v4", "dense": "FetchReachDense-v4"}
VARIANTS = {
    "MOC-HER": {},
    "MOC": {"copies": 0},
    "one copy of every episode": {"copies": 1, "relabel": "all"},
    "final": {"strategy": "final"},
    "episode": {"strategy": "episode"},
}
CELLS = [(r, name, k) for name in ("MOC-HER", "MOC") for r in ENVS for k in COUNTS]
CELLS += [("sparse", name, 2) for name in list(VARIANTS)[2:]]
PAPER = {
    ("sparse", "MOC-HER"): (-1.71, -1.93, -2.77, -5.38),
    ("sparse", "MOC"): (-49.9, -49.88, -49.82, -49.88),
    ("dense", "MOC-HER"): (-0.89, -0.93, -1.05, -1.33),
    ("dense", "MOC"): (-1.44, -1.49, -1.61, -1.84),
}


def read() -> dict:
    """By cell and seed, a row for each iteration: its return, then each option's share of steps."""
    runs: dict = defaultdict(lambda: defaultdict(list))
    for reward, name, count, seed, *figures in csv.reader(RESULTS.read_text().splitlines()):
        runs[reward, name, int(count)][int(seed)].append(list(map(float, figures)))
    return runs


def overrides_for(reward: str, name: str, count: int) -> dict:
    overrides = {f"phases.0.{key}": value for key, value in VARIANTS[name].items()}
    return overrides | {"tasks.env": ENVS[reward], "model.options": count}


def run(reward: str, name: str, count: int, seed: int) -> None:
    out = RUNS / f"{reward}-{name.replace(' ', '-')}-{count}-{seed}"
    overrides = overrides_for(reward, name, count)
    with suppress(Timeout), FileLock(f"{out}.lock", blocking=False):
        if seed in read()[reward, name, count]:
            return
        train("fetchreach-mocher-2opt", out, seed=seed, resume=True, overrides=overrides)
        columns = ["return", *(f"usage_{i}" for i in range(count))]
        lines = [
            ",".join(
                [reward, name, str(count), str(seed), *(f"{float(row[c]):.4g}" for c in columns)]
            )
            for row in csv.DictReader((out / "log.csv").read_text().splitlines())
        ]
        with RESULTS.open("a") as file:
            file.write("\n".join(lines) + "\n")


def saved_runs() -> dict:
    return {cell: np.array(list(seeds.values())) for cell, seeds in read().items()}


def final_returns() -> dict:
    """By cell, each seed's mean return over its last ten iterations."""
    return {cell: logs[:, -10:, 0].mean(1) for cell, logs in saved_runs().items()}


def print_tables(runs: dict) -> None:
    scores = final_returns()
    text = {
        cell: f"{each.mean():.2f}" + (f" ± {each.std(ddof=1):.2f}" if len(each) > 1 else "")
        for cell, each in scores.items()
    }
    rows = []
    for reward in ENVS:
        for name in ("MOC-HER", "MOC"):
            pairs = zip(COUNTS, PAPER[reward, name], strict=True)
            rows.append(
                [f"{reward}, {name}", *(f"{text[reward, name, k]} ({p})" for k, p in pairs)]
            )
        her, moc = (
            np.array([[scores[reward, name, k].mean() for k in COUNTS], PAPER[reward, name]])
            for name in ("MOC-HER", "MOC")
        )
        gains = ((her - moc) / abs(moc)).T
        rows.append([f"{reward}, relative improvement", *(f"{a:.1%} ({b:.1%})" for a, b in gains)])
    print(table(["Options", *map(str, COUNTS)], rows), end="\n\n")
    rows = []
    for name in VARIANTS:
        first = [np.argmax(np.append(x[:, 0], 0) > -5) + 1 for x in runs["sparse", name, 2]]
        rows.append([name, text["sparse", name, 2], ", ".join(map(str, first))])
    solved = "First iteration with a return above -5, by seed (101 if none)"
    print(table(["Sparse, 2 options", "Return", solved], rows))


def draw(runs: dict, path: Path) -> None:
    figure = Figure(figsize=(13, 9), layout="constrained")
    axes = figure.subplots(4, len(COUNTS), sharex=True, sharey="row")
    for (reward, name, count), logs in runs.items():
        if name in ("MOC-HER", "MOC"):
            curves, usage = axes[2 * (reward == "dense") :, COUNTS.index(count)][:2]
            cost = -logs[:, :, 0]
            curves.semilogy(cost.mean(0), label=name)
            curves.fill_between(range(cost.shape[1]), cost.min(0), cost.max(0), alpha=0.3)
            curves.set_title(f"{reward}, {count} options")
            if name == "MOC-HER":
                usage.stackplot(range(cost.shape[1]), logs[0, :, 1:].T)
    for row, label in zip(axes, ["− return", "MOC-HER's usage, first seed"] * 2, strict=True):
        row[0].set_ylabel(label)
    axes[0, 0].legend()
    figure.supxlabel("iteration (2,000 steps)")
    figure.savefig(path, dpi=75)


def smoke() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for index, name in enumerate(VARIANTS):
            overrides = overrides_for("sparse", name, 2)
            overrides |= {"phases.0.updates": 1, "phases.0.episodes_per_update": 2}
            train("fetchreach-mocher-2opt", f"{folder}/{index}", overrides=overrides)
        print_tables(saved_runs())
        draw(saved_runs(), Path(folder) / "moc-her.png")


def main() -> None:
    for folder in (RUNS, RESULTS.parent):
        folder.mkdir(parents=True, exist_ok=True)
    RESULTS.touch()
    for seed in () if "--report" in sys.argv else (100, 101, 102):
        for reward, name, count in CELLS:
            if name != "MOC" or seed < 102:
                run(reward, name, count, seed)
    print_tables(saved_runs())
    draw(saved_runs(), ROOT / "docs/moc-her.png")


if __name__ == "__main__":
    smoke() if "--smoke" in sys.argv else main()
