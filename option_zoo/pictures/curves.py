"""Learning curves. Several seeds become their mean, in a band of one standard deviation."""

import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from textwrap import fill, shorten

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from option_zoo.base import OptionZooError
from option_zoo.base.paths import user_path
from option_zoo.pictures.colours import colour
from option_zoo.pictures.figures import panels, plain
from option_zoo.runtime.spec.config import Config
from option_zoo.storage.folder import LOG, RECIPE, read_config
from option_zoo.storage.parsing import read_text, read_toml
from option_zoo.storage.results import read_results
from option_zoo.storage.zoo import locate

Curve = list[tuple[float, float]]


def _band(axes: Axes, label: str, curves: list[Curve], index: int) -> None:
    """Over the first curve's x values, as far as all of the curves reach."""
    arrays = [np.array(sorted(curve)).T for curve in curves]
    x = arrays[0][0]
    shared = (x >= max(each[0, 0] for each in arrays)) & (x <= min(each[0, -1] for each in arrays))
    x = x[shared] if shared.any() else x[-1:]
    y = np.array([np.interp(x, *each) for each in arrays])
    label += f" ({len(y)} seeds)" if len(y) > 1 else ""
    marker = "o" if len(x) < 12 else None
    axes.plot(
        x, y.mean(0), color=colour(index), label=plain(fill(label, 80)), marker=marker, markersize=4
    )
    if len(y) > 1:
        spread = y.std(0, ddof=1)
        axes.fill_between(
            x, y.mean(0) - spread, y.mean(0) + spread, color=colour(index), alpha=0.2, lw=0
        )


def _figure(title: str, xlabel: str, groups: dict[str, list[Curve]]) -> Figure:
    figure, (axes,) = panels([title])
    for index, (label, curves) in enumerate(groups.items()):
        _band(axes, label, curves, index)
    axes.set(xlabel=xlabel, ylabel="mean return")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", frameon=False, fontsize=8)
    return figure


def _history(config: Config) -> tuple[Curve, str]:
    """The policy's own returns, where the method measured them apart from its exploration."""
    own = [(r.episodes, r.policy_return) for r in config.history if r.policy_return is not None]
    every = [(r.episodes, r.mean_return) for r in config.history if r.mean_return is not None]
    explores = (config.method or config.adaptation.method) in ("general", "graph", "planner")
    return [*(own or every)], ", while exploring" if explores and not own else ""


def adaptation(sources: Sequence[str]) -> Figure:
    """The history of saved policies, or the benchmark results of checkpoints."""
    groups: dict[str, list[Curve]] = defaultdict(list)
    units = set()
    for source in sources:
        folder = locate(source)
        config = read_config(folder)
        name, results = f"{config.name}@v{config.version}", read_results(folder, config)
        history, note = _history(config)
        units.add(results.protocol.unit if results and not history else "episodes")
        if history:
            task = ", ".join(f"{k}={v}" for k, v in config.env.kwargs.items()) if config.env else ""
            groups[f"{name} {shorten(task, 150)}".strip() + note].append(history)
        elif results:
            for group in dict.fromkeys(score.group for score in results.scores):
                points = [
                    [(s.episodes, y) for y in s.per_seed]
                    for s in results.scores
                    if s.group == group
                ]
                groups[f"{name}, {group}"] += map(list, zip(*points, strict=True))
        else:
            raise OptionZooError(f"{source} has no curve: adapt it, or benchmark it, first.")
    if len(units) > 1:
        raise OptionZooError("Some of these count episodes and some steps. Plot them apart.")
    return _figure("Adaptation", "".join(units), groups)


def training(runs: Sequence[str]) -> Figure:
    """One line for each phase: phases may differ in their rewards, and in what they report."""
    groups: dict[str, list[Curve]] = defaultdict(list)
    for folder in (user_path(run) for run in runs):
        if not (folder / LOG).is_file():
            raise OptionZooError(f"{folder} has no {LOG}. Name the folder of a training run.")
        name, steps = read_toml(folder / RECIPE).get("name"), 0.0
        phases: dict[str, Curve] = defaultdict(list)
        try:
            for row in csv.DictReader(io.StringIO(read_text(folder / LOG))):
                steps += float(row["steps"])
                if row.get("return"):
                    label = f"{name}, phase {row['phase']}: {row['kind']}"
                    phases[label].append((steps, float(row["return"])))
        except (KeyError, TypeError, ValueError) as error:
            raise OptionZooError(f"{folder / LOG} is not a training log: {error!r}.") from None
        if not phases:
            raise OptionZooError(f"{folder / LOG} holds no returns yet.")
        for label, curve in phases.items():
            groups[label].append(curve)
    return _figure("Training", "environment steps", groups)
