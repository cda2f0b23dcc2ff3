"""CSV files and DataFrames as tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.logs import cells
from option_zoo.logs.cells import Cells
from option_zoo.logs.header import FLAGS, Names, plain
from option_zoo.logs.tables import Table, stacked
from option_zoo.logs.text import TOP, Header, blocks, cells_of, find_header, is_comment, plain_rows


class _Sheet:
    """Turns the columns under a header, by their places, into a table."""

    def __init__(self, header: Sequence[str], names: Names, label: str) -> None:
        self.header, self.names, self.label = header, names, label
        self.places = names.places(header, label)
        self.numeric = [self.places[name] for name in names.needed]
        self.wanted = set(range(len(header)) if names.everything else self.places.values())
        if names.everything:
            self.places.pop("reward", None)
        self._times: list[Cells] = []  # A date can be read only with the others.

    def values(self, columns: Mapping[int, Cells]) -> Array:
        found = [self._numbers(columns, name) for name in self.names.needed]
        return np.stack(found, axis=1, dtype=np.float32)

    def _numbers(self, columns: Mapping[int, Cells], name: str) -> Array:
        return cells.numbers(columns[self.places[name]], name, self.names, self.label)

    def table(self, columns: Mapping[int, Cells], values: Array, torn: Array) -> Table:
        """It has no times until it is `timed`."""
        places = self.places
        ours = {name: self._numbers(columns, name) for name in ("reward", *FLAGS) if name in places}
        ours |= {name: ours[name].astype(np.float32) for name in FLAGS if name in ours}
        if "episode" in places:
            ours["episode"] = cells.labels(columns[places["episode"]])
        if "time" in places:
            self._times.append(columns[places["time"]])
        others = {}
        if self.names.everything:
            own = {place: name for name, place in places.items()}
            for place in self.wanted - {*self.numeric, places.get("time"), places.get("policy")}:
                name = own.get(place, self.header[place])
                others[name] = cells.numbers(columns[place], "", self.names, self.label)
        ids = cells.counted(columns[places["policy"]]) if "policy" in places else Counter()
        unmarked = np.zeros(len(values), bool)
        file = np.zeros(len(values), np.int32)
        return Table(self.label, values, ours, others, ids, torn, unmarked, file)

    def timed(self, table: Table) -> Table:
        if self._times:
            table.columns["time"] = cells.times(cells.joined(self._times), self.names, self.label)
        if self.names.everything:  # The reward may use the user's names for our columns.
            ours = dict(zip(self.names.needed, table.values.T, strict=True))
            ours |= table.columns | table.others
            for name in self.places.keys() & ours.keys():
                if self.header[self.places[name]] not in self.names.known:
                    table.others[self.header[self.places[name]]] = ours[name]
        return table


def read_frame(frame: Any, label: str, names: Names) -> Table:
    """Of pandas or Polars. An index that has a name is a column."""
    if hasattr(frame, "iloc"):
        if set(frame.index.names) - {None, *frame.columns}:
            frame = frame.reset_index()
        every = [frame.iloc[:, i] for i in range(len(frame.columns))]
    else:
        every = [frame[name] for name in frame.columns]
    sheet = _Sheet(list(map(str, frame.columns)), names, label)
    columns = {place: cells.of_column(every[place]) for place in sheet.wanted}
    return sheet.timed(sheet.table(columns, sheet.values(columns), np.zeros(len(frame), bool)))


def has_header(path: Path, names: Names) -> bool:
    """Whether it has most of the names that a log needs."""
    header = find_header(next(blocks(path), ""), names)
    return header is not None and names.likeness(header.cells) > len(names.required) / 2


def read_csv(path: Path, names: Names) -> Table | None:
    """None if it has no rows."""
    texts = blocks(path)
    if not (top := next(texts, "")).strip("\ufeff \n"):
        return None
    if (header := find_header(top, names)) is None:
        raise OptionZooError(
            f"{path} lacks the columns of a log. It must be text, such as CSV, with a header "
            f"among its first {TOP:,} lines. The controller's log_columns has our names, and "
            "columns= maps yours onto them."
        )
    sheet = _Sheet(header.cells, names, str(path))
    parts = [_read_block(text, header, sheet) for text in chain([header.rest], texts) if text]
    if not parts:
        return None
    table = sheet.timed(stacked([part for part, _, _ in parts], str(path)))
    idle = np.concatenate([idle for _, idle, _ in parts])
    repeated = np.concatenate([repeated for _, _, repeated in parts])
    del parts
    for row in range(min(len(table), 5)):  # Such as a row of units.
        if not np.isnan(table.values[row]).all():
            break
        idle[row] = True
    if idle.any():
        reopened = np.diff(repeated.cumsum()[~idle], prepend=0) > 0
        table = replace(table.take(~idle), reopened=reopened)
    return table


def _read_block(text: str, header: Header, sheet: _Sheet) -> tuple[Table, Array, Array]:
    """With the lines that are not rows, and among them those that repeat the header."""
    text, separator = plain_rows(text, header)
    width = len(header.cells)
    kinds: dict[int, Any] = dict.fromkeys([*sheet.wanted, width - 1, width], str)
    kinds |= dict.fromkeys(sheet.numeric, np.float32)
    columns = cells.split(text, separator, width + 1, kinds)
    values = cells.matrix([columns[place] for place in sheet.numeric])
    torn, idle, repeated = np.zeros((3, len(values)), bool)

    unread = np.zeros(len(values), bool)
    for column in (columns[place] for place in sheet.numeric if columns[place].has_nulls()):
        unread |= column.is_null().to_numpy()
    overlong = columns[width].is_not_null().to_numpy()
    odd = np.flatnonzero(unread | overlong | columns[width - 1].is_null().to_numpy())
    if len(odd):
        lines = text.split("\n")
        widths = np.full(len(values), width)
        widths[odd] = [lines[row].count(separator) + 1 for row in odd]
        for row in np.flatnonzero(unread):
            idle[row] = not lines[row].replace(separator, "").strip("\x1a \t")
        torn = _torn(widths, idle, overlong, sheet)
        for row in np.flatnonzero(np.isnan(values).all(1) & ~idle):
            repeated[row] = _repeats_header(lines[row], separator, sheet)
            idle[row] = repeated[row] or is_comment(lines[row])
        if len(rows := np.flatnonzero(unread & ~torn & ~idle)):
            again = "".join(f"{lines[row]}\n" for row in rows)
            as_text = dict.fromkeys(sheet.numeric, str)
            values[rows] = sheet.values(cells.split(again, separator, width, as_text))
        if (junk := torn | idle).any():
            blanked = {place: columns[place].scatter(np.flatnonzero(junk), None) for place in kinds}
            columns |= blanked
    return sheet.table(columns, values, torn), idle, repeated


def _torn(widths: Array, blank: Array, overlong: Array, sheet: _Sheet) -> Array:
    """A row may leave out the last cells if we do not read them, or if most rows do so."""
    width, last = len(sheet.header), max(sheet.places.values())
    usual = np.bincount(widths[~blank], minlength=1).argmax()
    least = max(min(width, last + 2, usual), max(sheet.numeric) + 1)
    return (widths < least) | (overlong & (last == width - 1))


def _repeats_header(line: str, separator: str, sheet: _Sheet) -> bool:
    found = cells_of(line, separator)
    if sheet.names.likeness(found) < len(sheet.names.required):
        return False
    if list(map(plain, found)) != list(map(plain, sheet.header)):
        raise OptionZooError(
            f"{sheet.label} has a second header, with other columns or in another order. "
            "Put the rows below it in a file of their own."
        )
    return True
