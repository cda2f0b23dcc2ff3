"""The skill model: what each option does to a robot that moves on a floor."""

from collections.abc import Sequence
from operator import not_
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from option_zoo.base import Array, Schema

Size = Annotated[float, Field(ge=0, lt=1e9)]
Signed = Annotated[float, Field(gt=-1e9, lt=1e9)]
FINEST = 2.2  # The most that a stride is, in the robot's shortest steps.


class SkillModel(Schema):
    """Each triple is (ahead, left, turn) in the body's `frame`, or (x, y, 0) in the world's.

    A decision lasts `hold` steps. At full speed an option moves the robot by its row of `moves` in
    that time, with the standard deviation `spreads`. The robot's velocity approaches the option's
    with the time constants `lags`, in steps. The whole robot lies within `radius` of its position.

    No plan chooses the `unplanned` options, which have no move of their own: those of the last
    resort, and those whose command is a field. Their rows are copies of the stillest option's.
    """

    frame: Literal["body", "world"]
    hold: int = Field(ge=1, le=10_000)
    moves: tuple[tuple[Signed, Signed, Signed], ...] = Field(min_length=1)
    spreads: tuple[tuple[Size, Size, Size], ...]
    lags: tuple[Size, Size, Size]
    radius: Annotated[float, Field(gt=0, lt=1e9)] | None = None
    unplanned: tuple[NonNegativeInt, ...] = Field((), exclude_if=not_)

    @model_validator(mode="after")
    def _rows_pair_up(self) -> Self:
        if len(self.moves) != len(self.spreads):
            raise ValueError("moves and spreads need a row for each option")
        if max(self.unplanned, default=0) >= len(self.moves) or not self.planned:
            raise ValueError("unplanned must name some of the options, and not all")
        if self.stride < 1e-9:
            raise ValueError("at least one option must move the robot")
        return self

    @property
    def planned(self) -> list[int]:
        return [option for option in range(len(self.moves)) if option not in self.unplanned]

    def without(self, unplanned: Sequence[int]) -> Self:
        """With no moves of their own for these options."""
        moves, spreads = np.array(self.moves), np.array(self.spreads)
        sizes = np.linalg.norm(moves, axis=1)
        sizes[list(unplanned)] = np.inf
        rows = np.where(np.isinf(sizes), sizes.argmin(), range(len(sizes)))
        return self.replace(
            moves=moves[rows].tolist(), spreads=spreads[rows].tolist(), unplanned=unplanned
        )

    @property
    def farthest(self) -> float:
        """How far one decision can take the robot."""
        return float(np.hypot(*np.array(self.moves)[:, :2].T).max())

    @property
    def stride(self) -> float:
        """The scale on which it manoeuvres: `farthest`, unless that dwarfs its shortest step."""
        lengths = np.hypot(*np.array(self.moves)[:, :2].T)
        shortest = lengths[lengths >= lengths.max() / 5].min()
        return float(np.clip(FINEST * shortest, lengths.max() / 2, lengths.max()))

    @property
    def largest_turn(self) -> float:
        return max(abs(move[2]) for move in self.moves)

    @property
    def coasts(self) -> Array:
        """[K, 3]: how far the robot would still go, were it told to stop at an option's speed."""
        return np.array(self.moves) / self.hold * self.lags

    def describe(self) -> str:
        radius = f", for a robot of radius {self.radius:.2g} m" if self.radius else ""
        return f"decisions of {self.hold} steps, in the {self.frame}'s frame{radius}"

    def velocities(self, period: float | None) -> list[str]:
        """Each option's velocity and its spread, by the second if the `period` is known."""
        time, unit = (self.hold * period, "s") if period else (self.hold, "step")
        axes = [("x", "m"), ("y", "m")]
        if self.frame == "body":
            axes = [("ahead", "m"), ("left", "m"), ("turning", "rad")]
        return [
            ", ".join(
                f"{name} {round(move / time, 2) + 0:g} ± {spread / time:.2f} {length}/{unit}"
                for (name, length), move, spread in zip(axes, moves, spreads, strict=False)
            )
            if option in self.planned
            else "none of its own"
            for option, (moves, spreads) in enumerate(zip(self.moves, self.spreads, strict=True))
        ]
