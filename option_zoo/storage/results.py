"""`results.json`: measured scores, with their protocol and the weights that they belong to."""

import csv
import io
import json
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Literal

from pydantic import Field

from option_zoo.base import Schema, parse
from option_zoo.runtime.spec.config import Config
from option_zoo.storage.folder import RESULTS
from option_zoo.storage.parsing import as_text, read_json


class Protocol(Schema):
    env: str
    adaptation_seeds: tuple[int, ...]
    first_evaluation_seed: int
    evaluation_episodes: int
    discount: float
    deterministic: bool
    unit: Literal["episodes", "steps"] = "episodes"  # Of every budget, whatever its key says.


class Outcome(Schema):
    mean_return: float
    success_rate: float | None = None


class Run(Schema):
    """One task, adapted with one seed for so many episodes, then evaluated."""

    group: str
    task: dict[str, Any]
    episodes: int
    seed: int
    mean_return: float
    ceiling: float | None = None
    success_rate: float | None = None
    termination_rate: float
    option_usage: tuple[float, ...]
    option_durations: tuple[float, ...] = ()
    collapsed: tuple[str, ...] = ()
    alternatives: dict[str, Outcome] = Field(default_factory=dict)


class Score(Schema):
    """The mean over a group's tasks for each seed, then the mean and spread of those."""

    group: str
    episodes: int
    mean: float
    std: float | None
    per_seed: tuple[float, ...]
    share_of_ceiling: float | None = None
    least_share_of_ceiling: float | None = None  # The worst task's, averaged over seeds.
    success_per_seed: tuple[float, ...] = ()


class Baseline(Schema):
    """The scores of an earlier stage of the same training run."""

    algorithm: str
    steps: int
    weights_sha256: str
    scores: tuple[Score, ...]


class Origin(Schema):
    """The code and the computer that gave the scores. `release` names a commit that was one."""

    commit: str
    release: str | None = None
    hardware: str | None = None


class Results(Schema):
    weights_sha256: str
    origin: Origin | None = Field(None, exclude_if=lambda origin: origin is None)
    protocol: Protocol
    scores: tuple[Score, ...]
    before: Baseline | None = None
    runs: tuple[Run, ...] = Field(repr=False)

    def to_json(self) -> bytes:
        """With one run a line, which keeps the file short enough to read."""
        data = self.model_dump(mode="json")
        runs = ",\n".join(f"    {json.dumps(run)}" for run in data.pop("runs"))
        head = json.dumps(data, indent=2).removesuffix("\n}")
        return f'{head},\n  "runs": [\n{runs}\n  ]\n}}\n'.encode()

    def to_csv(self) -> bytes:
        table = io.StringIO()
        writer = csv.DictWriter(table, list(Run.model_fields), lineterminator="\n")
        writer.writeheader()
        for run in self.runs:
            row = run.model_dump()
            lists = {k: json.dumps(v) for k, v in row.items() if isinstance(v, dict | tuple)}
            writer.writerow(row | lists | {"group": as_text(run.group)})
        return table.getvalue().encode()


def summarise(runs: list[Run]) -> tuple[Score, ...]:
    scores = []
    for group, episodes in dict.fromkeys((run.group, run.episodes) for run in runs):
        cell = [run for run in runs if (run.group, run.episodes) == (group, episodes)]
        seeds = [[r for r in cell if r.seed == s] for s in dict.fromkeys(run.seed for run in cell)]
        per_seed = [fmean(run.mean_return for run in each) for each in seeds]
        known = all(run.success_rate is not None for run in cell)
        success = [fmean(run.success_rate or 0 for run in each) for each in seeds if known]
        shares: dict[str, list[float]] = {}
        for run in cell:
            if run.ceiling:
                shares.setdefault(str(run.task), []).append(run.mean_return / run.ceiling)
        per_task = [fmean(values) for values in shares.values()]
        scores.append(
            Score(
                group=group,
                episodes=episodes,
                mean=fmean(per_seed),
                std=stdev(per_seed) if len(per_seed) > 1 else None,
                per_seed=tuple(per_seed),
                share_of_ceiling=fmean(per_task) if per_task else None,
                least_share_of_ceiling=min(per_task, default=None),
                success_per_seed=tuple(success),
            )
        )
    return tuple(scores)


def read_results(folder: Path, config: Config) -> Results | None:
    """None where there are none, or where they were measured on other weights."""
    path = folder / RESULTS
    if not path.is_file():
        return None
    results = parse(Results, read_json(path), str(path))
    return results if results.weights_sha256 == config.weights_sha256 else None
