"""FAMP beside its paper's baselines and ablations: `python benchmarks/famp_study`.

It writes the tables of docs/famp-study.md and draws docs/famp-study.png, from the saved runs.
`--train` instead runs the entries that are not saved yet, or those of them whose names hold one of
its words. Several copies of that can run at once, and share out the work.
"""

import argparse
from contextlib import suppress

from entries import ENTRIES, RUNS
from filelock import FileLock, Timeout
from report import write_report
from saved import append, read_curves

from option_zoo.base.process import own_settings


def measure(name: str, seed: int) -> None:
    with suppress(Timeout), FileLock(RUNS / f"{name} {seed}.lock", blocking=False), own_settings():
        if not any((curve.name, curve.seed) == (name, seed) for curve in read_curves()):
            append(ENTRIES[name].measure(name, seed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs="*", metavar="WORD")
    words = parser.parse_args().train
    if words is None:
        write_report()
        return
    if unknown := [word for word in words if not any(word in name for name in ENTRIES)]:
        parser.error(f"No entry's name holds {unknown[0]!r}. They are: {', '.join(ENTRIES)}.")
    RUNS.mkdir(parents=True, exist_ok=True)
    for name, entry in ENTRIES.items():
        for seed in entry.seeds if any(word in name for word in words or [""]) else ():
            measure(name, seed)


if __name__ == "__main__":
    main()
