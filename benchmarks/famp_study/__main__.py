"""FAMP beside its paper's baselines and ablations: `python benchmarks/famp_study`.

It prints the study's tables and draws docs/famp-study.png, from the saved runs.
`--train` instead runs the entries that are not saved yet, or those of them whose names hold one of
its words. Several copies of that can run at once, and share out the work. `--smoke` trains one
entry for one update, and keeps nothing.
"""

import argparse
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from entries import ENTRIES, RUNS
from filelock import FileLock, Timeout
from report import write_report
from saved import ROOT, append, read_curves

from option_zoo.base.process import own_settings


def measure(name: str, seed: int) -> None:
    with suppress(Timeout), FileLock(RUNS / f"{name} {seed}.lock", blocking=False), own_settings():
        if not any((curve.name, curve.seed) == (name, seed) for curve in read_curves()):
            append(ENTRIES[name].measure(name, seed, RUNS))


def smoke() -> None:
    entry = ENTRIES["taxi FAMP"]
    overrides = {"phases.0.updates": 1, "phases.0.batches_per_update": 1, "phases.1.updates": 1}
    overrides |= {"phases.1.tasks_per_update": 1, "tasks.max_episode_steps": 20}
    domain = entry.domain._replace(groups={"train": (1,)}, evaluation_episodes=1)
    tiny = replace(entry, domain=domain, overrides=overrides, budgets=(0, 10))
    with tempfile.TemporaryDirectory() as folder:
        print(tiny.measure("taxi FAMP", 0, Path(folder)))
        write_report(Path(folder) / "famp-study.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs="*", metavar="WORD")
    parser.add_argument("--smoke", action="store_true")
    arguments = parser.parse_args()
    words = arguments.train
    if arguments.smoke:
        smoke()
        return
    if words is None:
        write_report(ROOT / "docs/famp-study.png")
        return
    if unknown := [word for word in words if not any(word in name for name in ENTRIES)]:
        parser.error(f"No entry's name holds {unknown[0]!r}. They are: {', '.join(ENTRIES)}.")
    RUNS.mkdir(parents=True, exist_ok=True)
    for name, entry in ENTRIES.items():
        for seed in entry.seeds if any(word in name for word in words or [""]) else ():
            measure(name, seed)


if __name__ == "__main__":
    main()
