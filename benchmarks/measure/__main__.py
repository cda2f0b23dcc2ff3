"""Measures the scores of the manual and the newest cards again, and rewrites both: `make results`.

Each job runs on one thread and is saved in runs/results as it finishes, so a run that was stopped
goes on where it was, unless the code has changed. A measurement's results file is replaced once
all of its jobs are done.
"""

import argparse
import sys
import tempfile
from pathlib import Path

BENCHMARKS = Path(__file__).parents[1]
sys.path += [str(BENCHMARKS / name) for name in ("any_task", "famp_study", "go2", "")]

import jobs  # noqa: E402
from measurements import AnyTask, Card, Rivals  # noqa: E402
from of_the_go2 import Gaits, Jobs, Plans  # noqa: E402
from tables import write_generated  # noqa: E402

import option_zoo  # noqa: E402


def parse_arguments(names):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Of: {', '.join(names)}.")
    parser.add_argument("--jobs", type=int, default=1, help="Processes to run at once.")
    parser.add_argument("--go2-xml", type=Path, help="Unitree's go2.xml, for go2-gaits.")
    parser.add_argument("--tables", action="store_true", help="Only rewrite the cards and tables.")
    parser.add_argument("--smoke", action="store_true", help="Tiny budgets, and nothing is kept.")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(names):
        parser.error(f"There is no measurement {name!r}. They are: {', '.join(names)}.")
    if Gaits.name in arguments.names and not arguments.go2_xml:
        parser.error(f"{Gaits.name} needs --go2-xml, the path of Unitree's go2.xml.")
    return arguments


def smoke(measurements, processes):
    for measurement in measurements:
        with tempfile.TemporaryDirectory() as folder:
            outcomes = jobs.run_all(measurement, Path(folder), processes)
        measurement.files(outcomes, jobs.origin())


def main():
    checkpoints = option_zoo.list_models()
    plain = AnyTask, Rivals, Jobs, Plans
    arguments = parse_arguments([*checkpoints, *(each.name for each in plain), Gaits.name])
    if arguments.tables:
        write_generated()
        return
    known = [Card(name, arguments.smoke) for name in checkpoints]
    known += [each(arguments.smoke) for each in plain]
    if arguments.go2_xml:
        known.append(Gaits(arguments.go2_xml, arguments.smoke))
    elif not arguments.names:
        print(f"{Gaits.name} is left as it is: it needs --go2-xml, the path of Unitree's go2.xml.")
    by_name = {each.name: each for each in known}
    chosen = [by_name[name] for name in arguments.names or by_name]
    if arguments.smoke:
        smoke(chosen, arguments.jobs)
        return
    for path in jobs.measure(chosen, arguments.jobs):
        write_generated()
        print(f"Wrote {path}", flush=True)


if __name__ == "__main__":
    main()
