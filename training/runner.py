"""The one runner: it takes trainers through a recipe's phases, and owns logs and snapshots."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from torch import Tensor

from option_zoo.determinism import one_thread
from option_zoo.errors import OptionZooError, suggest
from option_zoo.methods import make_rule
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.initial import initialise
from option_zoo.options import Options, load
from option_zoo.progress import progress_bar
from option_zoo.robot import Robot, describe_robot, spaces_of
from option_zoo.storage.card import render_card
from option_zoo.storage.config import Config, EnvRecord
from option_zoo.storage.folder import CARD, RECIPE
from option_zoo.storage.weights import check_tensors, digest, write_model

from .family import Family, Task
from .famp import Famp
from .moc import Moc
from .moc_replay import MocReplay
from .provenance import current_commit, provenance
from .recipe import Recipe, find_recipe, read_recipe
from .run_folder import Position, RunFolder
from .sharpen import Sharpen
from .symmetry import Symmetry
from .trainer import Trainer, Workshop, prefixed, section
from .warm_start import WarmStart

TRAINERS: dict[str, Any] = {
    "warm_start": WarmStart,
    "famp": Famp,
    "sharpen": Sharpen,
    "moc": Moc,
    "moc_replay": MocReplay,
}
SECONDS_BETWEEN_SNAPSHOTS = 45.0


def train(
    recipe: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    seed: int | None = None,
    resume: bool = False,
    overrides: Mapping[str, Any] | None = None,
    init: str | os.PathLike[str] | None = None,
    allow_import: bool = False,
    progress: bool = True,
) -> Options:
    """Train the options of a recipe (a file or a bundled name) and leave them in `out/checkpoint`.

    `overrides` replace values of the recipe by dotted key. `init` names a checkpoint of the same
    architecture to start from. `resume` continues from the last snapshot, if there is one.
    A recipe that lies in a checkpoint imports its `module:function` only with `allow_import`.
    """
    path = find_recipe(recipe)
    plan = read_recipe(path, {**(overrides or {}), **({} if seed is None else {"seed": seed})})
    folder = RunFolder(Path(out).expanduser())
    with one_thread(), closing(folder):
        run = _Run(plan, plan.family(path.absolute().parent, allow_import), folder, progress)
        if init is not None:
            run.start_from(load(init))
        folder.open(plan, resume)
        if not folder.checkpoint.exists():
            run.finish()
    return load(folder.checkpoint)


class _Run:
    def __init__(self, recipe: Recipe, family: Family, folder: RunFolder, progress: bool) -> None:
        self._recipe, self._folder, self._progress = recipe, folder, progress
        self._commit, self._position = current_commit(), Position()
        tasks = recipe.tasks
        with family.make(tasks.train[0]) as env:
            model = OptionsModel(recipe.model.architecture(env))
            self._robot = _named(describe_robot(env), recipe.model.actuator_names)
            spaces = spaces_of(env)
        # Find a bad task or keyword now, and not after the phases before it have run.
        trials: list[tuple[Task, Task]] = [(task, {}) for task in tasks.train[1:]]
        for task, extra in trials + [(tasks.train[0], each.env_kwargs) for each in recipe.phases]:
            with family.make(task, **extra) as env:
                if spaces_of(env) != spaces:
                    raise OptionZooError(
                        f"Tasks must share their spaces, but {task} has {spaces_of(env)} and "
                        f"{tasks.train[0]} has {spaces}."
                    )
        known = model.architecture.observation.fields
        for name in (n for phase in recipe.phases for n in getattr(phase, "critic_fields", ())):
            if name not in known:
                raise OptionZooError(f"Unknown critic field {name!r}. {suggest(name, known)}")
        initialise(model, recipe.model.initial_std, recipe.model.initial_termination, recipe.seed)
        self._first_rule = rule = make_rule(recipe.adaptation)
        rule.check(model)
        self._shop = Workshop(model, rule, family, tasks.train, tasks.max_episode_steps)
        if recipe.model.symmetry is not None:
            self._shop.symmetry = Symmetry(recipe.model.symmetry, model)
            self._shop.symmetry.tie()
        for phase in recipe.phases:
            phase.check(self._shop)

    def start_from(self, options: Options) -> None:
        tensors, model = options.model.state_dict(), self._shop.model
        check_tensors(tensors, model.state_dict(), f"{options.name} does not fit the recipe")
        model.load_state_dict(tensors)
        origin = f"{options.name}@v{options.version} ({options.config.weights_sha256[:12]})"
        self._position = self._position.replace(initialised_from=origin)

    def finish(self) -> None:
        shop, phases, state = self._shop, self._recipe.phases, {}
        if snapshot := self._folder.load():
            self._position, tensors = snapshot
            weights, state = section(tensors, "model"), section(tensors, "trainer")
            check_tensors(weights, shop.model.state_dict(), "The snapshot is damaged")
            shop.model.load_state_dict(weights)
            shop.rule = shop.rule.replace(**self._position.rule or {})
        while (index := self._position.phase) < len(phases):
            kind = phases[index].kind
            with closing(TRAINERS[kind](phases[index], shop, self._recipe.seed)) as trainer:
                if self._position.update:
                    trainer.load_state_dict(state)
                self._run_phase(trainer)
            self._position = self._position.replace(phase=index + 1, update=0)
            if index + 1 < len(phases):
                self._publish(self._folder.after_phase(index, kind))
            self._snapshot({})
        self._publish(self._folder.checkpoint)

    def _run_phase(self, trainer: Trainer) -> None:
        index, start, log = self._position.phase, self._position.update, list(self._position.log)
        phase, saved = self._recipe.phases[index], time.monotonic()
        with progress_bar(phase.kind, phase.updates, "update", self._progress, start) as bar:
            for update in range(start, phase.updates):
                began = time.monotonic()
                figures = trainer.step(update, (self._recipe.seed, index, update))
                now = time.monotonic()
                finite = {k: v if math.isfinite(v) else None for k, v in figures.items()}
                where = {"phase": index, "kind": phase.kind, "update": update}
                log.append({**where, "seconds": round(now - began, 3), **finite})
                bar.advance(1, finite.get("return"))
                at_risk = (now - saved) + (now - began)  # By the end of the next update.
                if at_risk >= SECONDS_BETWEEN_SNAPSHOTS or update + 1 == phase.updates:
                    self._position = self._position.replace(update=update + 1, log=log)
                    self._snapshot(trainer.state_dict())
                    saved = now

    def _snapshot(self, state: Mapping[str, Tensor]) -> None:
        tensors = prefixed("model", self._shop.model.state_dict()) | prefixed("trainer", state)
        learned = None if self._shop.rule == self._first_rule else self._shop.rule.model_dump()
        self._folder.save(self._position.replace(rule=learned), tensors)

    def _publish(self, folder: Path) -> None:
        recipe, model = self._recipe, self._shop.model
        config = Config(
            name=recipe.name,
            version=recipe.version,
            description=recipe.description,
            architecture=model.architecture,
            robot=self._robot,
            env=EnvRecord(id=recipe.tasks.env, kwargs=recipe.tasks.env_kwargs),
            adaptation=recipe.adaptation.replace(settings=self._shop.rule.model_dump()),
            provenance=provenance(recipe, self._position, self._commit),
            weights_sha256=digest(model),
        )
        so_far = recipe.replace(phases=recipe.phases[: self._position.phase])
        card = render_card(config, so_far.model_dump(mode="json"), None)
        write_model(folder, config, model, {RECIPE: so_far.to_toml(), CARD: card.encode()})


def _named(robot: Robot, actuators: tuple[str, ...]) -> Robot:
    if actuators and not len(set(actuators)) == len(actuators) == len(robot.actuators):
        raise OptionZooError(f"actuator_names must give {len(robot.actuators)} different names.")
    return robot.replace(actuators=actuators or robot.actuators)
