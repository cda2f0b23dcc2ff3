"""The one runner: it takes trainers through a recipe's phases, and owns logs and snapshots."""

import json
import math
import os
import signal
import time
import tomllib
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from option_zoo.base import Array, OptionZooError, parse
from option_zoo.base.interrupts import Interrupts, stop
from option_zoo.base.paths import user_path
from option_zoo.base.process import own_settings
from option_zoo.base.progress import progress_bar
from option_zoo.learning.model.hierarchy import as_arrays, as_tensors
from option_zoo.options import Options, load
from option_zoo.runtime.hierarchy import Hierarchy, part_of, prefixed
from option_zoo.runtime.spec.config import Config, EnvRecord
from option_zoo.runtime.spec.robot import Robot
from option_zoo.storage.atomic import write_file
from option_zoo.storage.card import render_card
from option_zoo.storage.folder import CARD, RECIPE
from option_zoo.storage.weights import check_tensors, digest, from_bytes, to_bytes, write_model
from option_zoo.storage.zoo import locate

from ..base.team import Team, choose_device, joined
from ..base.trainer import TRAINERS, Context, Trainer
from .folder import SNAPSHOT_VERSION, Position, RunFolder, check_same_training
from .inheriting import check_motors, position_after, sensors_for, with_postures
from .migrate import from_version_1
from .provenance import provenance, with_this_commit
from .recipe import Recipe, find_recipe, read_recipe
from .set_up import set_up

SECONDS_BETWEEN_SNAPSHOTS = 45.0
# Longer updates are each saved, so that a signal need never wait for one of them to end.
LONG_UPDATE = 5.0


class FlatRun(NamedTuple):
    weights: Path
    steps: int


def train(
    recipe: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    seed: int | None = None,
    resume: bool = False,
    overrides: Mapping[str, Any] | None = None,
    init: str | os.PathLike[str] | None = None,
    extend: str | os.PathLike[str] | None = None,
    allow_import: bool = False,
    device: str | torch.device = "cpu",
    progress: bool = True,
) -> Options:
    """Train the options of a recipe (a file or a bundled name) and leave them in `out/checkpoint`.

    `overrides` replace values of the recipe by dotted key. `init` names a checkpoint of the same
    architecture to start from, or imported options, whose sub-policies stay as they are.
    `extend` names one that the recipe's first phases made, and only the others are run.
    `resume` continues from the last snapshot, if there is one.
    A recipe that lies in a checkpoint imports its `module:function` only with `allow_import`.
    Gradients are computed on `device`. Under `torchrun`, the first process writes the folder.
    """
    path, plan = read_plan(recipe, seed, overrides, init or extend)
    if plan.model is None:
        raise OptionZooError(
            f"{plan.name} is a flat baseline, so there are no options to return. Run it with "
            "the command `option-zoo train`."
        )
    options = run_plan(path, plan, out, resume, init, allow_import, device, progress, extend)
    assert isinstance(options, Options)
    return options


def read_plan(
    recipe: str | os.PathLike[str],
    seed: int | None,
    overrides: Mapping[str, Any] | None,
    init: str | os.PathLike[str] | None = None,
) -> tuple[Path, Recipe]:
    path, own = find_recipe(recipe), {} if seed is None else {"seed": seed}
    start = None if init is None else load(init).config.architecture
    return path, read_recipe(path, {**(overrides or {}), **own}, start)


def run_plan(
    path: Path,
    plan: Recipe,
    out: str | os.PathLike[str],
    resume: bool = False,
    init: str | os.PathLike[str] | None = None,
    allow_import: bool = False,
    device: str | torch.device = "cpu",
    progress: bool = True,
    extend: str | os.PathLike[str] | None = None,
) -> Options | FlatRun:
    """`train`, for any recipe."""
    if init is not None and extend is not None:
        raise OptionZooError("Give a checkpoint as init or as extend, not both.")
    init = init or extend
    if plan.model is None and init is not None:
        raise OptionZooError(f"{plan.name} has no options, so it cannot start from a checkpoint.")
    if init is None and plan.model is not None and plan.model.sub_policy.frozen:
        raise OptionZooError(f"{plan.name} is for imported options. Name them with --init (init=).")
    family, device = plan.family(path.absolute().parent, allow_import), choose_device(device)
    folder = RunFolder(user_path(out))
    with own_settings(), joined() as team, closing(folder), Interrupts() as interrupts:
        if team.size > 1:
            first = parse(Recipe, tomllib.loads(team.from_first(plan.to_toml).decode()), str(path))
            check_same_training(first, plan, "join the first worker")
        context, robot = set_up(plan, family, team, device)
        run = _Run(plan, context, robot, folder, interrupts, progress and team.rank == 0)
        if init is not None:
            run.start_from(start := load(init))
            if extend is not None:
                run.go_to(position_after(locate(extend), start.config, plan))
        if not team.from_first(lambda: b"finished" * folder.open(plan, resume)):
            run.finish()
        if plan.model is None:
            return FlatRun(folder.baseline, run.steps)
        return _result(folder.checkpoint, team)


def _result(checkpoint: Path, team: Team) -> Options:
    """Workers on other machines may not see the folder."""
    loaded: list[Options] = []

    def read_config() -> bytes:
        loaded.append(load(checkpoint))
        return loaded[0].config.model_dump_json().encode()

    config = team.from_first(read_config)
    weights = team.from_first(lambda: to_bytes(loaded[0].hierarchy.tensors))
    if not loaded:
        parsed = parse(Config, json.loads(config), str(checkpoint))
        return Options(parsed, Hierarchy.new(parsed.architecture, from_bytes(weights, checkpoint)))
    return loaded[0]


class _Run:
    def __init__(
        self,
        recipe: Recipe,
        context: Context,
        robot: Robot,
        folder: RunFolder,
        interrupts: Interrupts,
        progress: bool,
    ) -> None:
        self._recipe, self._context, self._robot, self._folder = recipe, context, robot, folder
        self._interrupts, self._progress, self._first_rule = interrupts, progress, context.rule
        self._position = with_this_commit(Position())
        self._start: Config | None = None

    @property
    def steps(self) -> int:
        return sum(int(row["steps"] or 0) for row in self._position.log)

    def start_from(self, options: Options) -> None:
        tensors, theirs = options.hierarchy.tensors, options.config.architecture
        if theirs.sub_policy.frozen:  # Whatever the recipe has designed anew starts afresh.
            fresh = self._context.model.hierarchy()
            ours = fresh.architecture
            other = [
                x for x in ("termination", "high_level") if getattr(ours, x) != getattr(theirs, x)
            ]
            kept = {k: v for k, v in tensors.items() if k.split(".")[0] not in other}
            tensors = fresh.tensors | kept
        self._load(tensors, f"{options.name} does not fit the recipe")
        check_motors(options.config, self._robot)
        model = self._context.model
        model.redesign(with_postures(model.architecture, options.config))
        self._start = options.config
        origin = f"{options.name}@v{options.version} ({options.config.weights_sha256[:12]})"
        self._position = self._position.replace(initialised_from=origin)

    def go_to(self, position: Position) -> None:
        context = self._context
        context.rule, context.skills = context.rule.replace(**position.rule or {}), position.skills
        self._position = with_this_commit(position.replace(snapshot_version=SNAPSHOT_VERSION))

    def _load(self, arrays: Mapping[str, Array], problem: str) -> None:
        check_tensors(arrays, self._context.model.architecture.stored(), problem)
        self._context.model.load_state_dict(as_tensors(arrays))

    def finish(self) -> None:
        context, phases, state = self._context, self._recipe.phases, self._resume()
        if self._position.phase == len(phases):  # It may have died between snapshot and log.
            self._snapshot({})
        while (index := self._position.phase) < len(phases):
            kind = phases[index].kind
            with closing(TRAINERS[kind](phases[index], context, self._recipe.seed)) as trainer:
                if self._position.update:
                    _restore(trainer, state)
                state.clear()
                self._run_phase(trainer)
                if not phases[index].trains_options:
                    write_file(self._folder.baseline, to_bytes(as_arrays(trainer.weights())))
            self._position = self._position.replace(phase=index + 1, update=0)
            if index + 1 < len(phases):
                after = self._folder.after_phase(index, kind)
                context.team.from_first(partial(self._publish, after))
            self._snapshot({})
        if self._recipe.model is not None:
            context.team.from_first(lambda: self._publish(self._folder.checkpoint))

    def _resume(self) -> dict[str, Tensor]:
        """Go back to the snapshot, if there is one. Returns its trainer's state."""
        context = self._context
        if not (data := context.team.from_first(self._folder.read_snapshot)):
            return {}
        position, tensors = self._folder.parse_snapshot(data)
        self._load(as_arrays(part_of(tensors, "model")), "The snapshot is damaged")
        self.go_to(position)
        state = part_of(tensors, "trainer")
        if position.snapshot_version == 1 and position.update:
            return from_version_1(self._recipe.phases[position.phase].kind, state)
        return state

    def _run_phase(self, trainer: Trainer) -> None:
        index, start, log = self._position.phase, self._position.update, list(self._position.log)
        phase, saved, interrupts = self._recipe.phases[index], time.monotonic(), self._interrupts
        with progress_bar(phase.kind, phase.updates, "update", self._progress, start) as bar:
            for update in range(start, phase.updates):
                began = time.monotonic()
                figures = trainer.step(update, (self._recipe.seed, index, update))
                interrupts.deferred, now = True, time.monotonic()
                finite = {k: v if math.isfinite(v) else None for k, v in figures.items()}
                where: dict[str, Any] = {"phase": index, "kind": phase.kind, "update": update}
                log.append({**where, "seconds": round(now - began, 3), **finite})
                bar.advance(1, finite.get("return"))
                at_risk = (now - saved) + (now - began)  # By the end of the next update.
                due = at_risk >= SECONDS_BETWEEN_SNAPSHOTS or now - began >= LONG_UPDATE
                due, signalled = self._context.team.sum(
                    torch.tensor([due, interrupts.received])
                ).tolist()
                if due or signalled or update + 1 == phase.updates:
                    self._position = self._position.replace(update=update + 1, log=log)
                    self._snapshot(trainer.state_dict())
                    saved, interrupts.deferred = now, False
                    if signalled or interrupts.received:
                        stop(interrupts.received or signal.SIGTERM)

    def _snapshot(self, state: Mapping[str, Tensor]) -> None:
        tensors = prefixed("model", self._context.model.state_dict()) | prefixed("trainer", state)
        learned = (
            None if self._context.rule == self._first_rule else self._context.rule.model_dump()
        )
        position = self._position.replace(rule=learned, skills=self._context.skills)
        self._context.team.from_first(lambda: self._folder.save(position, tensors))

    def _publish(self, folder: Path) -> None:
        recipe, hierarchy = self._recipe, self._context.model.hierarchy()
        sources = self._start.provenance.sources if self._start else ()
        config = Config(
            name=recipe.name,
            version=recipe.version,
            description=recipe.description,
            architecture=hierarchy.architecture,
            robot=self._robot,
            skills=self._context.skills,
            env=recipe.tasks.default
            or EnvRecord(id=recipe.tasks.env, kwargs=recipe.tasks.env_kwargs),
            sensors=sensors_for(recipe, hierarchy.architecture, self._start),
            adaptation=recipe.adaptation.replace(settings=self._context.rule.model_dump()),
            provenance=provenance(recipe, self._position).replace(sources=sources),
            weights_sha256=digest(hierarchy),
        )
        so_far = recipe.replace(phases=recipe.phases[: self._position.phase])
        card = render_card(config, so_far.model_dump(mode="json"), None)
        write_model(folder, config, hierarchy, {RECIPE: so_far.to_toml(), CARD: card.encode()})


def _restore(trainer: Trainer, state: Mapping[str, Tensor]) -> None:
    try:
        trainer.load_state_dict(state)
    except (RuntimeError, LookupError, ValueError) as error:
        raise OptionZooError(f"The snapshot is damaged: {error!s:.300}") from None
