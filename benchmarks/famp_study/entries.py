"""What is compared, and how each entry is trained and scored."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import curves
from curves import ANT, TAXI, Domain
from saved import FLAGSHIP, ROOT, Curve, Point

import option_zoo
from option_zoo.storage.zoo import locate
from option_zoo.training.run.runner import read_plan, run_plan

RUNS = ROOT / "runs/famp-study"
TAXI_BUDGETS = (0, 10, 20, 30, 50, 100, 200, 500)
FEW = (0, 1, 2, 3, 5, 10, 20, 30)


def folder_of(runs: Path, name: str, seed: int) -> Path:
    return runs / "-".join([*name.split(), str(seed)])


@dataclass
class Entry:
    """`source` is a recipe, or a version in the zoo.

    Seed n trains with n, if there is training to do, and adapts with 100 + n. `shares` names an
    entry and a number of phases, in which this one's training is the same and is not repeated.
    """

    domain: Domain
    source: str
    overrides: dict = field(default_factory=dict)
    budgets: tuple = TAXI_BUDGETS
    method: str | None = None
    seeds: tuple = (0, 1, 2)
    primitive: bool = False
    shares: tuple[str, int] | None = None

    def measure(self, name: str, seed: int, runs: Path) -> list[Curve]:
        """A curve for each group of tasks. Training runs are kept under `runs`."""
        self._folder, self._seed = folder_of(runs, name, seed), seed
        self._steps, self._seconds = 0, 0.0
        found = {
            group: curves.averaged([list(self._curve(task)) for task in tasks])
            for group, tasks in self.domain.groups.items()
        }
        return [Curve(name, seed, g, self._steps, self._seconds, p) for g, p in found.items()]

    def _train(self, folder: Path, **more) -> None:
        overrides, start, rows = self.overrides | more, None, []
        if self.shares:
            whole, count = (
                folder_of(self._folder.parent, self.shares[0], self._seed),
                self.shares[1],
            )
            run_plan(*read_plan(self.source, self._seed, {}), whole, resume=True, progress=False)
            rows = [row for row in curves.read_log(whole) if int(row["phase"]) < count]
            start = whole / f"after-{count - 1}-{rows[-1]['kind']}"
            # Phases that do nothing keep the later ones' numbers, and so their random streams.
            overrides |= {f"phases.{i}": {"kind": "sharpen", "factor": 1} for i in range(count)}
        plan = read_plan(self.source, self._seed, overrides, start)
        run_plan(*plan, folder, resume=True, init=start, progress=False)
        for row in rows + curves.read_log(folder):
            self._steps += int(row["steps"])
            self._seconds += float(row["seconds"])

    def _curve(self, task: int) -> Iterator[Point]:
        domain, seed, budgets = self.domain, 100 + self._seed, self.budgets
        if "@" in self.source:
            options = option_zoo.load(self.source)
            options = curves.primitive(options) if self.primitive else options
            self._steps = 0 if self.primitive else options.config.provenance.steps
            return curves.adapted(options, domain, task, seed, budgets, self.method)
        recipe = read_plan(self.source, self._seed, self.overrides)[1]
        phase = recipe.phases[0]
        if len(recipe.tasks.train) == 1:  # It learns each task from scratch.
            self._train(run := self._folder / str(task), **{"tasks.train": [{"task": task}]})
            if phase.kind == "ppo":
                return curves.from_scratch(run, phase, domain, task, seed)
            return curves.logged(run, phase.episodes_per_task, budgets)
        if not self._steps:
            self._train(self._folder)
        if phase.kind == "rl2":
            return curves.remembered(self._folder, phase, domain, task, seed, budgets)
        options = option_zoo.load(self._folder / "checkpoint")
        return curves.adapted(options, domain, task, seed, budgets, self.method)


def ablation(**overrides) -> Entry:
    return Entry(TAXI, "taxi-famp-small", overrides)


ENTRIES = {
    "taxi FAMP": ablation(),
    **{f"taxi {k} options": ablation(**{"model.options": k}) for k in (2, 3, 5, 8, 16)},
    "taxi 1 inner step": ablation(**{"phases.1.inner_steps": 1}),
    "taxi 2 inner steps": ablation(**{"phases.1.inner_steps": 2}),
    "taxi fixed length": ablation(**{"model.termination": {"kind": "fixed", "steps": 2}}),
    "taxi warm start alone": ablation(**{"phases.1": {"kind": "sharpen", "factor": 1}}),
    "taxi MLSH": Entry(TAXI, "taxi-mlsh"),
    "taxi multi-task IOPG": Entry(TAXI, "taxi-iopg-multi"),
    "taxi single-task IOPG": Entry(TAXI, "taxi-iopg-single"),
    "taxi planner on options": Entry(TAXI, "taxi-famp-4opt@v2", budgets=FEW),
    "taxi planner on actions": Entry(TAXI, "taxi-famp-4opt@v2", budgets=FEW, primitive=True),
    "ant first-order FAMP": Entry(
        ANT,
        str(locate(FLAGSHIP) / "recipe.toml"),
        {"phases.3.second_order": False},
        (8, 20),
        shares=("ant FAMP", 2),
    ),
    "ant MLSH": Entry(ANT, "antmaze-mlsh", budgets=(8, 20)),
    "ant RL2": Entry(ANT, "antmaze-rl2", budgets=(0, 1, 8, 20), seeds=(0,)),
    "ant PPO": Entry(ANT, "antmaze-ppo", seeds=(0,)),
}
