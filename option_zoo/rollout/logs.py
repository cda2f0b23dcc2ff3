"""Episodes from the CSV files that a robot's controller logged."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.base.paths import Source, is_litter, user_path
from option_zoo.rollout.episodes import Episodes, join
from option_zoo.spec.config import Config
from option_zoo.spec.spaces import ObservationSpec
from option_zoo.storage.parsing import read_text

_TAIL = ("option", "decided", "fault", "reward", "terminated", "truncated")
_WORDS = {"true": "1", "false": "0", "": "nan"}


def log_columns(
    spec: ObservationSpec, columns: Sequence[int], actuators: Sequence[str]
) -> tuple[str, ...]:
    """The header of a log that holds these columns of the flat observation, and these actions."""
    names = [f"{name}_{i}" for name, run in spec.partition().items() for i in range(len(run))]
    actions = (name if name.startswith("action") else f"action_{name}" for name in actuators)
    return ("policy", *(names[column] for column in columns), *actions, *_TAIL)


def read_logs(sources: Sequence[Source], config: Config, policy_id: str | None) -> Episodes:
    """From files, or folders of `.csv` files. Rows must name `policy_id`, unless it is None."""
    paths = []
    for source in sources:
        path = user_path(source)
        inside = (each for each in path.glob("*.[cC][sS][vV]") if not is_litter(each.name))
        found = sorted(inside) if path.is_dir() else [path]
        if not found:
            raise OptionZooError(f"{path} holds no .csv files.")
        paths += found
    unique = {path.resolve(): path for path in paths}.values()
    return join([_episodes(_Table(path), config, policy_id) for path in unique])


class _Table:
    """A CSV file by column, whatever the order and letter case of its header."""

    def __init__(self, path: Path) -> None:
        self.path = path
        reader = csv.reader(io.StringIO(read_text(path), newline=""), skipinitialspace=True)
        try:
            rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
        except csv.Error as error:
            raise OptionZooError(f"{path}, line {reader.line_num}: {error}.") from None
        if len(rows) < 2:
            raise OptionZooError(f"{path} holds no steps: expected a header and a row for each.")
        self._header = [name.strip().lower().removeprefix("'") for name in rows[0][1]]
        self._lines, self._rows = zip(*rows[1:], strict=True)

    def require(self, names: Sequence[str]) -> None:
        if absent := [name for name in names if name.lower() not in self._header]:
            more = f" and {len(absent) - 6} more" if len(absent) > 6 else ""
            raise OptionZooError(
                f"{self.path} lacks the columns {', '.join(absent[:6])}{more}. Its first line must "
                "be the log_columns of the controller's metadata, separated by commas."
            )
        for name in names:
            if self._header.count(name.lower()) > 1:
                raise OptionZooError(f"{self.path} has the column {name} more than once.")
        width = len(self._header)
        uneven = [len(row) < width or any(map(str.strip, row[width:])) for row in self._rows]
        self.refuse(uneven, f"expected {width} values, as in the header")

    def has(self, name: str) -> bool:
        return name.lower() in self._header

    def text(self, name: str) -> list[str]:
        index = self._header.index(name.lower())
        return [row[index].strip().lower() for row in self._rows]

    def numbers(self, name: str) -> Array:
        values = np.empty(len(self._rows))
        for row, cell in enumerate(self.text(name)):
            try:
                values[row] = float(_WORDS.get(cell, cell))
            except ValueError:
                raise self._error(row, f"{name} is {cell!r}, which is not a number") from None
        return values

    def flags(self, name: str) -> Array:
        values = self.numbers(name)
        self.refuse(~np.isin(values, (0, 1)), f"{name} must be 0 or 1")
        return values == 1

    def refuse(self, rows: Array | Sequence[bool], problem: str) -> None:
        if np.any(rows):
            raise self._error(int(np.argmax(rows)), problem)

    def _error(self, row: int, problem: str) -> OptionZooError:
        return OptionZooError(f"{self.path}, line {self._lines[row]}: {problem}.")


def _episodes(table: _Table, config: Config, policy_id: str | None) -> Episodes:
    layout, spec = config.architecture, config.architecture.observation
    read = sorted(set(spec.columns(*layout.read_fields)))
    header = log_columns(spec, read, config.robot.actuators)
    table.require([name for name in header if name != "fault"])
    if policy_id is not None:
        table.refuse(
            [cell != policy_id for cell in table.text("policy")],
            f"it was logged by another policy, not by {policy_id}. The method learns only from "
            "the policy that it updates: export this one and log new episodes",
        )
    terminated, truncated = table.flags("terminated"), table.flags("truncated")
    good = ~table.flags("fault") if table.has("fault") else np.ones_like(terminated)
    if not good.any():
        raise OptionZooError(f"{table.path} holds nothing but faults.")
    names = [*header[1 : -len(_TAIL)], "reward"]
    values = np.stack([table.numbers(name) for name in names], 1)
    finite = abs(values) < np.finfo(np.float32).max
    for name, column in zip(names, finite.T, strict=True):
        table.refuse(good & ~column, f"{name} is empty or not finite")
    actions = np.nan_to_num(values[:, len(read) : -1])
    table.refuse(
        good & layout.action.impossible(actions), f"the action is not one of {layout.action}"
    )
    options, decided, count = (
        table.numbers("option"),
        table.flags("decided"),
        len(layout.option_names),
    )
    table.refuse(good & ~np.isin(options, range(count)), f"option must be 0 to {count - 1}")

    # A faulted step leaves the controller as it was, so it is dropped; its reward goes to the
    # step before it. The file may end in mid-episode.
    ends = terminated | truncated
    episode, kept = ends.cumsum() - ends, np.flatnonzero(good)
    first = np.diff(episode[kept], prepend=-1) > 0
    changed = first | (np.diff(options[kept], prepend=-1) != 0)
    table.refuse(
        np.isin(np.arange(len(good)), kept[changed]) & ~decided,
        "decided must be 1 where an episode starts or the option changes. A row may be missing",
    )
    owner = (good.cumsum() - 1).clip(0)
    rewards = np.where(finite[:, -1] & (episode == episode[kept][owner]), values[:, -1], 0)
    obs = np.zeros((len(kept), spec.size), np.float32)
    obs[:, read] = values[kept, : len(read)]
    return Episodes(
        observations=obs,
        actions=layout.action.recorded(actions[kept]),
        options=options[kept].astype(np.int64),
        decided=decided[kept],
        rewards=np.bincount(owner, rewards),
        lengths=np.bincount(first.cumsum() - 1),
        final_observations=obs[np.roll(first, -1)],  # The nearest thing that a log has.
        ended_by_task=np.isin(episode[kept][first], episode[terminated]),
        out_of_budget=~np.isin(episode[kept][first], episode[ends]),
    )
