"""The columns of a log, and a user's names for them."""

from collections.abc import Mapping, Sequence
from typing import Any

from option_zoo.base import OptionZooError, suggest
from option_zoo.rollout.columns import TAIL, described_runs, log_columns
from option_zoo.runtime.spec.config import Config

POSITIONS = ("position", "achieved_goal")  # Fields that cannot jump within an episode.


def plain(name: Any) -> str:
    return str(name).strip().lower().removeprefix("'")


class Names:
    """All in lower case. `groups` gives the columns of each field and of "action", and `elements`
    what those are called. `mapped` pairs a user's columns, or one topic, with ours.
    """

    def __init__(self, config: Config, columns: Mapping[Any, str] | None) -> None:
        layout, spec = config.architecture, config.architecture.observation
        every = [x.lower() for x in log_columns(spec, range(spec.size), config.robot.actuators)]
        self.read = sorted(set(spec.columns(*layout.read_fields)))
        self.observed, self.actions = every[1 : 1 + spec.size], every[1 + spec.size : -len(TAIL)]
        self.sensors = {k.lower(): v for k, v in described_runs(config).items()}
        self.groups = {
            k.lower(): self.observed[v.start : v.stop] for k, v in spec.partition().items()
        }
        self.groups["action"] = self.actions
        self.elements = {k: v.elements for k, v in self.sensors.items()}
        self.elements["action"] = config.robot.actuators
        self.known = {name: [name] for name in (*every, "time")} | self.groups
        if not isinstance(columns, Mapping | None):
            raise OptionZooError(f"columns must map your names onto ours, not be {columns!r:.60}.")
        self.mapped: list[tuple[Any, str]] = [(k, plain(v)) for k, v in (columns or {}).items()]
        for yours, ours in (pair for pair in self.mapped if pair[1] not in self.known):
            turned = plain(yours) in self.known
            advice = (
                "Put your name first, and ours second." if turned else suggest(ours, self.known)
            )
            raise OptionZooError(
                f"columns maps {yours!r} onto {ours!r}, which is not ours. {advice}"
            )

    @property
    def needed(self) -> list[str]:
        return [*(self.observed[i] for i in self.read), *self.actions, "option"]

    def renamed(self, header: Sequence[str], label: str) -> list[str]:
        """A table's header in our names. A tuple of the user's columns makes up a field."""
        new: dict[str, str] = {}
        for yours, ours in self.mapped:
            own = list(map(plain, yours if isinstance(yours, tuple) else [yours]))
            if len(own) == 1 and own[0] not in header:  # Numbered, as ours are.
                own = [f"{own[0]}_{i}" for i in range(len(self.known[ours]))]
            if not set(own) <= set(header):
                raise OptionZooError(
                    f"{label} has no column {yours!r}. {suggest(plain(yours), header)}"
                )
            if len(own) != len(self.known[ours]):
                raise OptionZooError(
                    f"{ours!r} has {len(self.known[ours])} columns, unlike {yours!r}."
                )
            new |= zip(own, self.known[ours], strict=True)
        return [new.get(name, "" if name in new.values() else name) for name in header]
