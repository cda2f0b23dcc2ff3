"""The study's tables, and its figure."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from saved import Curve, Study, at, famp_results, label, read_study
from scipy.stats import bootstrap

from option_zoo.storage.markdown import table
from option_zoo.storage.results import Results

# Rows, each with what the paper reports for it.
TAXI = {
    "taxi FAMP": "−0.315, and the fastest",
    "taxi MLSH": "Below FAMP",
    "taxi multi-task IOPG": "Below FAMP",
    "taxi single-task IOPG": "−0.284, after more than 200 episodes",
}
OPTIONS = {
    "taxi 2 options": "70%",
    "taxi 3 options": "63%",
    "taxi FAMP": "57%",
    "taxi 5 options": "55%",
    "taxi 8 options": "44%",
    "taxi 16 options": "28%",
}
OTHERS = ("taxi 1 inner step", "taxi 2 inner steps", "taxi warm start alone", "taxi fixed length")
PLANNERS = ("taxi planner on options", "taxi planner on actions")
ANT = {
    "ant FAMP": "1330",
    "ant first-order FAMP": "",
    "ant MLSH": "Below FAMP",
    "ant RL2": "Best at 0 episodes, then flat",
    "ant PPO": "Reaches MLSH near 1,000 episodes",
}
TAXI_OPTIMUM = -0.2696


def interval(values: Sequence[float]) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the mean."""
    if len(values) < 2:
        return values[0], values[0]
    result = bootstrap([values], np.mean, method="percentile", random_state=0)
    return tuple(result.confidence_interval)


def cells(curves: list[Curve], budgets: Sequence[int], digits: int) -> list[str]:
    def cell(values: list[float]) -> str:
        spread = " ({:.{d}f}, {:.{d}f})".format(*interval(values), d=digits) * (len(values) > 1)
        return f"{fmean(values):.{digits}f}{spread}".replace("-", "−")

    return [cell(values) if (values := at(curves, budget)) else "" for budget in budgets]


def cost(curves: list[Curve]) -> str:
    return f"{fmean(curve.training_steps for curve in curves) / 1e6:.1f}"


def seed_row(seed: int, results: Results) -> list[str]:
    """Returns after 8 episodes, and the rest after 20."""
    scores = [each for each in results.scores if each.group.startswith("tasks")]
    runs = [each for each in results.runs if each.group.startswith("tasks") and each.episodes == 20]
    return [
        str(seed),
        *(f"{each.mean:.0f} ± {each.std:.0f}" for each in scores if each.episodes == 8),
        f"{min(each.least_share_of_ceiling for each in scores if each.episodes == 20):.1%}",
        f"{fmean(each.termination_rate for each in runs):.1%}",
    ]


def tables(study: Study) -> dict[str, str]:
    budgets, few, ant_budgets = (10, 30, 100, 500), (1, 2, 3, 5, 10), (0, 8, 20, 1000)

    def header(first: str, episodes: Sequence[int], *more: str) -> list[str]:
        return [first, *map(str, episodes), *more]

    def taxi(name: str, episodes: Sequence[int] = budgets) -> list[str]:
        return [label(name), *cells(study[name, "test"], episodes, 3)]

    def longest(name: str) -> str:
        return f"{max(curve.training_seconds for curve in study[name, 'test']) / 60:.1f}"

    def mean(name: str, episodes: int, column: str) -> float:
        return fmean(at(study[name, "test"], episodes, column))

    return {
        "planner": table(
            header("Episodes of adaptation", few, "Steps in 10 episodes"),
            ([*taxi(name, few), f"{mean(name, 10, 'steps'):,.0f}"] for name in PLANNERS),
        ),
        "taxi": table(
            header("Episodes of adaptation", budgets, "Training steps (M)", "Minutes", "Paper"),
            (
                [*taxi(name), cost(study[name, "test"]), longest(name), paper]
                for name, paper in TAXI.items()
            ),
        ),
        "ablations": table(
            header(
                "Episodes of adaptation", budgets, "Minutes", "Termination rate", "Paper's rate"
            ),
            (
                [*taxi(name), longest(name), f"{mean(name, 500, 'termination_rate'):.0%}", paper]
                for name, paper in (OPTIONS | dict.fromkeys(OTHERS, "")).items()
            ),
        ),
        "ant seeds": table(
            ["Training seed", "Tasks 0–8", "Tasks 9–12", "Worst task", "Termination rate"],
            (seed_row(seed, results) for seed, results in famp_results().items()),
        ),
        "ant 0-8": table(
            header("Tasks 0–8, episodes", ant_budgets, "Training steps (M)", "Paper"),
            (
                [label(name), *cells(runs := study[name, "0-8"], ant_budgets, 0), cost(runs), paper]
                for name, paper in ANT.items()
            ),
        ),
        "ant 9-12": table(
            header("Tasks 9–12, episodes", ant_budgets),
            ([label(name), *cells(study[name, "9-12"], ant_budgets, 0)] for name in ANT),
        ),
    }


def _panel(axes: Axes, study: Study, title: str, names: Sequence[str], group: str) -> None:
    for name in names:
        curves = study[name, group]
        episodes = [point.episodes for point in curves[0].points]
        scores = [at(curves, budget) for budget in episodes]
        axes.plot(episodes, list(map(fmean, scores)), ".-", label=label(name))
        axes.fill_between(episodes, *zip(*map(interval, scores), strict=True), alpha=0.2)
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.set(title=title, xlim=(0, None))
    if group == "test":
        axes.axhline(TAXI_OPTIMUM, color="grey", linestyle=":")
    axes.legend(fontsize="small")


def figure(study: Study) -> Figure:
    drawn = Figure(figsize=(14, 8), layout="constrained")
    panels = [
        ("Taxi: the paper's comparison", TAXI, "test"),
        ("Taxi: how many options (FAMP has 4)", OPTIONS, "test"),
        ("Taxi: other ablations", ("taxi FAMP", *OTHERS), "test"),
        ("Taxi: the planner", PLANNERS, "test"),
        ("Ant, tasks 0–8", ANT, "0-8"),
        ("Ant, tasks 9–12", ANT, "9-12"),
    ]
    for axes, panel in zip(drawn.subplots(2, 3).flat, panels, strict=True):
        _panel(axes, study, *panel)
    drawn.supxlabel("episodes on the task")
    drawn.supylabel("return (dotted: the optimum)")
    return drawn


def write_report(picture: Path) -> None:
    study = read_study()
    figure(study).savefig(picture, dpi=80)
    print(*tables(study).values(), sep="\n\n")
