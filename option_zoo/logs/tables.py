"""The rows of a log as numbers, whatever they were read from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from option_zoo.base import Array


@dataclass(frozen=True)
class Table:
    """A cell that is not a number is NaN."""

    label: str
    values: Array  # [N, len(Names.needed)], float32
    columns: dict[str, Array]  # The other columns of ours, each [N].
    others: dict[str, Array]  # By the user's names, if the reward is computed.
    ids: Counter[str]  # The texts under `policy`.
    torn: Array  # [N], whether the row has too few cells, or too many
    reopened: Array  # [N], whether the header is repeated just above the row
    file: Array  # [N], which file of a split recording holds the row

    def __len__(self) -> int:
        return len(self.values)

    def flag(self, name: str) -> Array:
        return self.columns[name] == 1 if name in self.columns else np.zeros(len(self), bool)

    @property
    def ends(self) -> Array:
        return self.flag("terminated") | self.flag("truncated")

    def take(self, rows: Array) -> "Table":
        return replace(
            self,
            values=self.values[rows],
            columns={name: column[rows] for name, column in self.columns.items()},
            others={name: column[rows] for name, column in self.others.items()},
            torn=self.torn[rows],
            reopened=self.reopened[rows],
            file=self.file[rows],
        )


def stacked(tables: Sequence[Table], label: str) -> Table:
    """Of tables that have the same columns."""
    if len(tables) == 1:
        return tables[0]
    first = tables[0]
    return Table(
        label=label,
        values=np.concatenate([each.values for each in tables]),
        columns={k: np.concatenate([each.columns[k] for each in tables]) for k in first.columns},
        others={k: np.concatenate([each.others[k] for each in tables]) for k in first.others},
        ids=sum((each.ids for each in tables), Counter()),
        torn=np.concatenate([each.torn for each in tables]),
        reopened=np.concatenate([each.reopened for each in tables]),
        file=np.concatenate([each.file for each in tables]),
    )
