"""The saved runs: curves in benchmarks/results/famp-study.csv, and the zoo's own scores."""

import csv
from collections.abc import Iterable, Iterator
from itertools import groupby
from math import nan
from pathlib import Path
from typing import NamedTuple

from option_zoo.storage.folder import read_config
from option_zoo.storage.results import read_results
from option_zoo.storage.zoo import locate

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "benchmarks/results/famp-study.csv"


class Point(NamedTuple):
    """`steps` are those spent on adapting."""

    episodes: int
    steps: float
    score: float
    termination_rate: float = nan


class Curve(NamedTuple):
    """Means over a group of tasks."""

    name: str
    seed: int
    group: str
    training_steps: int
    training_seconds: float
    points: list[Point]


def append(curves: Iterable[Curve]) -> None:
    """In one write, since other processes append too."""
    lines = [
        ",".join([*map(str, curve[:4]), *(f"{x:.7g}" for x in (curve.training_seconds, *point))])
        for curve in curves
        for point in curve.points
    ]
    with RESULTS.open("a") as file:
        file.write("\n".join(lines) + "\n")


def read_curves() -> Iterator[Curve]:
    _, *rows = csv.reader(RESULTS.read_text().splitlines())
    for (name, seed, group, steps, seconds), alike in groupby(rows, lambda row: row[:5]):
        points = [Point(int(row[5]), *map(float, row[6:])) for row in alike]
        yield Curve(name, int(seed), group, int(steps), float(seconds), points)


def zoo_curves(source: str, name: str, control: str | None = None) -> Iterator[Curve]:
    """A curve for each adaptation seed. `control` names those of the checkpoint's `before`."""
    config = read_config(locate(source))
    results = read_results(locate(source), config)
    stages = {name: (config.provenance.steps, results.scores)}
    if control:
        stages[control] = (results.before.steps, results.before.scores)
    for label, (steps, scores) in stages.items():
        for group, alike in groupby(scores, lambda score: score.group.removeprefix("tasks ")):
            by_budget = [[Point(s.episodes, nan, x) for x in s.per_seed] for s in alike]
            for seed, points in enumerate(zip(*by_budget, strict=True)):
                yield Curve(label, seed, group, steps, nan, list(points))
