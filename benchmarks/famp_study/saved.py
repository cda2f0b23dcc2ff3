"""The saved runs: curves in benchmarks/results/famp-study.csv, and the ant's own scores."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from math import nan
from pathlib import Path
from typing import NamedTuple

from option_zoo.storage.folder import read_config
from option_zoo.storage.results import Results
from option_zoo.storage.zoo import locate

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "benchmarks/results/famp-study.csv"
FLAGSHIP = "antmaze-famp-3opt@v3"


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


def famp_results() -> dict[int, Results]:
    """By training seed, the `results.json` of the recipe of the zoo's checkpoint."""
    found = {}
    for path in RESULTS.parent.glob("ant-famp-seed-*.json"):
        found[int(path.stem.rpartition("-")[2])] = Results.model_validate_json(path.read_bytes())
    return dict(sorted(found.items()))


def famp_curves() -> Iterator[Curve]:
    """A curve for each training seed, which is the mean over its adaptation seeds."""
    steps = read_config(locate(FLAGSHIP)).provenance.steps
    for seed, results in famp_results().items():
        for group, scores in groupby(results.scores, lambda x: x.group.removeprefix("tasks ")):
            points = [Point(score.episodes, nan, score.mean) for score in scores]
            yield Curve("ant FAMP", seed, group, steps, nan, points)


Study = dict[tuple[str, str], list[Curve]]


def read_study() -> Study:
    """The seeds' curves, by name and group."""
    study = defaultdict(list)
    for curve in (*read_curves(), *famp_curves()):
        study[curve.name, curve.group].append(curve)
    return dict(study)


def at(curves: list[Curve], episodes: int, column: str = "score") -> list[float]:
    return [getattr(p, column) for c in curves for p in c.points if p.episodes == episodes]


def label(name: str) -> str:
    words = name.partition(" ")[2].replace("RL2", "RL²")
    return words[0].upper() + words[1:]
