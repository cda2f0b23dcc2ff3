"""A robot's log, row by row. Nothing is dropped from it: damage is what one comes to see."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from option_zoo.base import Array, OptionZooError, warn
from option_zoo.logs.header import Names
from option_zoo.logs.identity import check_names
from option_zoo.logs.sources import tables
from option_zoo.logs.tables import Table
from option_zoo.logs.text import blocks
from option_zoo.logs.timeline import filled
from option_zoo.rollout.influence import chooser_logits
from option_zoo.runtime.hierarchy import Hierarchy, rememberer
from option_zoo.runtime.ops import NUMPY
from option_zoo.runtime.recall import MOST_FRAMES
from option_zoo.runtime.terminations import FixedLength
from option_zoo.storage.weights import Weighted, options_id, policy_id, read_model
from option_zoo.storage.zoo import bundled
from option_zoo.view.session import TRAIL, Command, Session, trail
from option_zoo.view.stages import Stage
from option_zoo.view.timeline import timeline

USUAL_PERIOD = 0.1  # Seconds, for a robot whose own is not known.


class Log(NamedTuple):
    """A value that was not logged is NaN, and an option −1. `own` says that the policy made it."""

    observations: Array
    actions: Array
    options: Array
    decided: Array
    fault: Array
    success: Array
    end: Array
    own: bool


def checkpoint_of(path: Path) -> Weighted:
    """The newest in the zoo whose options the log names. A plan's have no terminations."""
    first = min(path.glob("*.csv"), default=None) if path.is_dir() else path
    top = "" if first is None else next(blocks(first), "")
    named = set(re.findall(r"\bo-[0-9a-f]{12}\b", top.lower()))
    for versions in bundled().values() if named else ():
        for _, folder in sorted(versions.items(), reverse=True):
            config, own = read_model(folder)
            timed = config.architecture.replace(termination=FixedLength(steps=1))
            for hierarchy in (own, Hierarchy.new(timed, own.tensors)):
                if options_id(hierarchy) in named:
                    return Weighted(config.replace(architecture=hierarchy.architecture), hierarchy)
    raise OptionZooError(
        f"{path} names no checkpoint of the zoo. Say what made it, with --policy SOURCE."
    )


def read_log(path: Path, policy: Weighted, columns: Mapping[Any, str] | None) -> Log:
    """It need give neither rewards nor the ends of episodes."""
    names = Names(policy.config, {**(columns or {}), "none": "truncated"}, False, everything=True)
    left_out: list[str] = []
    parts = [_read(table, names, policy) for table in tables(path, names, left_out)]
    if not parts:
        raise OptionZooError(" ".join(left_out) or f"{path} holds no steps.")
    if left_out:
        warn(" ".join(left_out))
    for part in parts[:-1]:
        part.end[-1] = True
    *arrays, own = zip(*parts, strict=True)
    return Log(*map(np.concatenate, arrays), all(own))  # type: ignore[call-arg, arg-type]


def _read(table: Table, names: Names, policy: Weighted) -> Log:
    check_names(table, policy, as_sampled=False)
    spec = policy.config.architecture.observation
    observations = np.full((len(table), spec.size), np.nan, np.float32)
    observed = [x for group, each in names.groups.items() if group != "action" for x in each]
    for column, name in enumerate(observed):
        if name in table.others:
            observations[:, column] = table.others[name]
    observations[:, names.read] = table.values[:, : len(names.read)]
    actions, logged = table.values[:, len(names.read) : -1], table.values[:, -1]
    fault = table.flag("fault")
    known = np.isin(logged, range(len(policy.option_names))) & ~fault
    options = np.where(known, logged, -1).astype(int)
    end = table.ends.copy()
    end[:-1] |= table.reopened[1:]
    if "episode" in table.columns:
        end[:-1] |= np.diff(filled(table.columns["episode"])) != 0
    changed = (np.diff(options, prepend=-1) != 0) | np.roll(end, 1)
    decided = table.flag("decided") if "decided" in table.columns else changed & known
    success = table.flag("success") | table.flag("is_success")
    own = policy_id(policy.hierarchy) in " ".join(table.ids).lower()
    return Log(observations, actions, options, decided, fault, success, end, own)


class Replay(Session):
    """Probabilities and routes are worked out again, and so only if the policy made the log."""

    def __init__(self, title: str, log: Log, policy: Weighted, stage: Stage) -> None:
        layout, period = policy.config.architecture, policy.config.robot.control_period
        super().__init__(
            title, policy.option_names, layout.observation, period or USUAL_PERIOD, stage
        )
        self._log, self._row, self._last = log, 0, len(log.options) - 1
        self._starts = np.append(0, np.flatnonzero(log.end[:-1]) + 1)
        self._decisions = np.flatnonzero(log.decided)
        faults = np.flatnonzero(np.diff(log.fault.astype(int), prepend=0) > 0)
        self._events = np.union1d(faults, np.flatnonzero(log.end))
        self._route, self._recall = policy.hierarchy.router(), _Recall(log, policy.hierarchy)
        self._logits = chooser_logits(policy.hierarchy)
        self.commands |= {"seek": self._seek, "skip": self._skip}

    def setup(self) -> dict[str, Any]:
        log = self._log
        marks = {name: getattr(log, name) for name in ("decided", "fault", "success", "end")}
        whole = timeline(log.options, 0, self._last + 1, **marks)
        advice = "" if log.own else "For probabilities, name the policy that made it: --policy."
        return super().setup() | {"timeline": whole, "unexplained": advice}

    def step(self) -> None:
        self._row = min(self._row + 1, self._last)
        self.paused |= self._row == self._last

    def _pause(self, command: Command) -> None:
        if not command.on and self._row == self._last:
            self._row = 0
        super()._pause(command)

    def _seek(self, command: Command) -> None:
        self._row, self.paused = min(command.index, self._last), True

    def _skip(self, command: Command) -> None:
        """To the next fault or end of an episode, and from the last to the first."""
        if not len(self._events):
            raise OptionZooError("This log has no fault, and no episode ends in it.")
        following = self._events.searchsorted(self._row, "right") % len(self._events)
        self._row, self.paused = int(self._events[following]), True

    def frame(self) -> dict[str, Any]:
        log, row = self._log, self._row
        obs, episode = log.observations[row], int(self._starts.searchsorted(row, "right"))
        start = self._starts[episode - 1]
        recent = slice(max(start, row - TRAIL), row + 1)
        with np.errstate(all="ignore"):  # A damaged cell may hold anything.
            route = self._route(obs) if log.own else None
            shown = super().frame() | self.describe(obs, self._last_logits(start), route)
        flags = {"Fault": log.fault, "At the goal": log.success, "The episode ended": log.end}
        return shown | {
            "step": row,
            "where": f"Episode {episode} of {len(self._starts)}, row {row + 1} of {self._last + 1}",
            "status": ". ".join(text for text, each in flags.items() if each[row]),
            "option": int(log.options[row]),
            "trail": trail(log.observations[recent][:, self.places.position], log.options[recent]),
        }

    def _last_logits(self, start: int) -> Array | None:
        made = self._decisions[: self._decisions.searchsorted(self._row, "right")]
        if not self._log.own or not len(made) or made[-1] < start:
            return None
        return self._logits(self._recall.seen(start, made[-1]))[0]


class _Recall:
    """The state of a policy's features at a row, worked out from the rows before it."""

    def __init__(self, log: Log, hierarchy: Hierarchy) -> None:
        layout = hierarchy.architecture
        matters = any(each.slots(layout) for each in layout.high_level.inputs)
        self._log, self._remember = log, rememberer(NUMPY, hierarchy) if matters else None
        self._row, self._slots = 0, np.zeros((1, layout.recalled), np.float32)

    def seen(self, start: int, row: int) -> Array:
        """In the episode that begins at `start`. A controller's state is kept through a fault."""
        log, first = self._log, max(start, row - MOST_FRAMES)
        if not first <= self._row <= row or self._row == start:
            self._row, self._slots = first, np.zeros_like(self._slots)
        for each in range(self._row, row):
            obs = log.observations[each : each + 1]
            if self._remember and log.options[each] >= 0:
                step = (
                    np.hstack([obs, self._slots]),
                    log.actions[[each]],
                    np.array([[log.options[each]]]),
                )
                self._slots = np.nan_to_num(self._remember(*step))
        self._row = row
        return np.hstack([log.observations[row : row + 1], self._slots])
