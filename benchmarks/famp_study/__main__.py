"""FAMP beside its paper's baselines and ablations: `python benchmarks/famp_study`.

It prints the tables and draws docs/famp-study.png from the saved runs. `--train` first runs the
entries that are not saved yet, or those whose names hold one of its words. Several copies can run
at once, and share out the work.
"""

import argparse
import csv
from contextlib import suppress

from entries import ENTRIES, RUNS
from filelock import FileLock, Timeout

from option_zoo.determinism import one_thread

RESULTS = RUNS.parents[1] / "benchmarks/results/famp-study.csv"
COLUMNS = "name,seed,group,training_steps,core_seconds,episodes,steps,score,termination_rate"


def read() -> list[dict[str, str]]:
    return list(csv.DictReader(RESULTS.read_text().splitlines()))


def measure(name: str, seed: int) -> None:
    with suppress(Timeout), FileLock(RUNS / f"{name} {seed}.lock", blocking=False), one_thread():
        if (name, str(seed)) not in {(row["name"], row["seed"]) for row in read()}:
            lines = [
                f"{name},{seed},{group},{steps},{seconds:.0f},{','.join(f'{x:.7g}' for x in point)}\n"
                for group, steps, seconds, curve in ENTRIES[name].measure(name, seed)
                for point in curve
            ]
            with RESULTS.open("a") as file:
                file.write("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs="*", metavar="WORD")
    words = parser.parse_args().train
    if words is not None:
        RUNS.mkdir(parents=True, exist_ok=True)
        if not RESULTS.exists():
            RESULTS.write_text(COLUMNS + "\n")
        for name, entry in ENTRIES.items():
            for seed in entry.seeds if any(word in name for word in words or [""]) else ():
                measure(name, seed)
    import report

    report.report(read())


if __name__ == "__main__":
    main()
