"""What a live run and a replay share: a clock, the commands that they take, and what they show."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field, ValidationError

from option_zoo.base import Array, OptionZooError, Schema
from option_zoo.base.errors import printable
from option_zoo.pictures.colours import colour
from option_zoo.rollout.influence import probabilities
from option_zoo.runtime.spec.spaces import ObservationSpec
from option_zoo.view.fields import Places, as_text, points
from option_zoo.view.stages import Stage

SPEEDS = (0.1, 0.25, 0.5, 1, 2, 4, 16)
LONGEST_TICK = 0.05  # Seconds of work between two frames.
MOST_OWED = 0.25  # Seconds. An environment that is too slow never has to make up more.
TRAIL = 600  # Steps.


class Command(Schema):
    """What the page sends."""

    do: str
    index: int = Field(0, ge=0)
    on: bool = True
    values: tuple[Annotated[float, Field(gt=-1e6, lt=1e6)], ...] = ()


class Session:
    """`version` grows whenever there is something new to show. `commands` are those it supports."""

    def __init__(
        self, title: str, names: Sequence[str], spec: ObservationSpec, period: float, stage: Stage
    ) -> None:
        self.title, self.names, self.period, self.stage = title, names, period, stage
        self.places, self._runs = Places.of(spec), spec.partition()
        self.version, self.paused, self.speed = 0, False, 1.0
        self.commands: dict[str, Callable[[Command], None]] = {
            "pause": self._pause,
            "step": self._step_once,
            "speed": self._set_speed,
        }
        self._due, self._steps = time.monotonic(), 0
        self._pace: deque[tuple[float, int]] = deque(maxlen=90)  # Recent times, and steps by then.

    def step(self) -> None:
        raise NotImplementedError

    def setup(self) -> dict[str, Any]:
        """What a new tab is told once."""
        return {
            "title": printable(self.title),
            "options": [
                {"name": printable(name), "colour": colour(i)} for i, name in enumerate(self.names)
            ],
            "commands": list(self.commands),
            "period": self.period,
            "speeds": SPEEDS,
        }

    def frame(self) -> dict[str, Any]:
        return {"paused": self.paused, "speed": self.speed, "pace": self._measured_speed()}

    def tick(self, watched: bool) -> None:
        """Take the steps that are due. Time stands still while no tab is open."""
        now = time.monotonic()
        if self.paused or not watched:
            self._due = now
            self._pace.clear()
            return
        self._due = max(self._due, now - MOST_OWED)
        while self._due <= now and not self.paused and time.monotonic() < now + LONGEST_TICK:
            self.step()
            self._due += self.period / self.speed
            self._steps += 1
            self.version += 1
        self._pace.append((now, self._steps))

    def obey(self, message: str | bytes) -> None:
        try:
            command = Command.model_validate_json(message)
        except ValidationError:
            raise OptionZooError("That is not a command, or its numbers are too large.") from None
        if command.do not in self.commands:
            raise OptionZooError(f"This session cannot {command.do!r:.40}.")
        self.version += 1
        self.commands[command.do](command)

    def _pause(self, command: Command) -> None:
        self.paused = command.on

    def _step_once(self, command: Command) -> None:
        self.paused = True
        self.step()

    def _set_speed(self, command: Command) -> None:
        if command.index >= len(SPEEDS):
            raise OptionZooError("There is no such speed.")
        self.speed, self._due = SPEEDS[command.index], time.monotonic()
        self._pace.clear()

    def _measured_speed(self) -> float | None:
        if not self._pace:
            return None
        (start, before), (now, steps) = self._pace[0], self._pace[-1]
        return (steps - before) * self.period / (now - start) if now - start > 2 else None

    def describe(self, obs: Array, logits: Array | None, route: Array | None) -> dict[str, Any]:
        """A frame's account of one observation, and of the last decision."""
        shown = self.stage.picture(obs) | {"inputs": as_text(obs, self._runs)}
        shown["goal"] = points(obs[None, self.places.goal])
        shown["route"] = [] if route is None else points(route)
        if logits is not None and np.isfinite(logits.max()):
            gaps = (logits - logits.max()).tolist()
            shown["chances"] = probabilities(logits[None])[0].round(4).tolist()
            shown["scores"] = [gap if np.isfinite(gap) else None for gap in gaps]
        return shown


def trail(positions: Array, options: Array) -> list[list[float]]:
    """The last few places, each as x, y, z and the option that acted there."""
    positions, options = positions[-TRAIL:], options[-TRAIL:]
    known = np.isfinite(positions).all(1)
    pairs = zip(points(positions[known]), options[known].tolist(), strict=False)
    return [[*point, option] for point, option in pairs]
