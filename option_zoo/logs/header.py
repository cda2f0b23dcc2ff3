"""The columns of a log, and a user's names for them."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from option_zoo.base import OptionZooError, suggest
from option_zoo.rollout.columns import TAIL, described_runs, log_columns
from option_zoo.runtime.spec.config import Config

FLAGS = ("decided", "fault", "terminated", "truncated", "success", "is_success")
SINGLES = ("policy", "time", "episode", "option", "reward", *FLAGS)

_UNIT = re.compile(r"(?<=\S)\s*[(\[]\s*([^\d\s()\[\]][^()\[\]]*)[)\]]\s*$")
_OTHER_UNIT = re.compile(r"mm|cm|ft|deg|°|rpm", re.IGNORECASE)


def plain(name: Any) -> str:
    """Without its case, punctuation or unit: "Position[0] (m)" gives "position_0"."""
    return re.sub(r"[\W_]+", "_", _UNIT.sub("", str(name)).casefold()).strip("_")


def place_of(name: str, header: Sequence[str]) -> int | None:
    """Where it is, as spelt or else as `plain` spells it."""
    if name in header:
        return header.index(name)
    places = [i for i, cell in enumerate(header) if plain(cell) == plain(name)]
    return places[0] if len(places) == 1 else None


class Names:
    """What to read from a policy's logs.

    `needed` are the observed columns that a network reads, then the actions, then the option.
    `groups` gives the columns of each field and of "action", and `elements` what those are called.
    `mapped` pairs a user's column, topic or tuple of those with one of the `known` names.
    With `everything`, the reward is computed, and so may read columns that are not ours.
    """

    def __init__(
        self, config: Config, columns: Mapping[Any, str] | None, as_sampled: bool, everything: bool
    ) -> None:
        layout = config.architecture
        spec = layout.observation
        every = list(log_columns(spec, range(spec.size), config.robot.actuators))
        observed = every[1 : 1 + spec.size]
        self.everything = everything
        self.option_names = layout.option_names
        self.period = config.robot.control_period
        self.read = sorted(set(spec.columns(*layout.read_fields)))
        self.actions = every[1 + spec.size : -len(TAIL)]
        self.needed = [*(observed[i] for i in self.read), *self.actions, "option"]
        self.required = self.needed + ["reward"] * (not everything) + ["decided"] * as_sampled

        sensors = described_runs(config)
        self.sensors = {_of_field(name): sensor for name, sensor in sensors.items()}
        self.groups = {
            _of_field(name): observed[run.start : run.stop]
            for name, run in spec.partition().items()
        }
        self.groups["action"] = self.actions
        self.elements = {name: sensor.elements for name, sensor in self.sensors.items()}
        self.elements["action"] = config.robot.actuators
        self.known = self.groups | {name: [name] for name in (*every, *SINGLES)}
        self._spellings = self._other_spellings([*observed, *self.actions, *SINGLES])

        if not isinstance(columns, Mapping | None):
            raise OptionZooError(f"columns must map your names onto ours, not be {columns!r:.60}.")
        pairs = [(yours, self._target(yours, ours)) for yours, ours in (columns or {}).items()]
        self.mapped = [(yours, ours) for yours, ours in pairs if plain(yours) != "none"]
        self._untimed = any(plain(yours) == "none" and ours == "truncated" for yours, ours in pairs)

    def _other_spellings(self, columns: list[str]) -> dict[str, str]:
        """Those that can mean only one column. An element may stand for its number."""
        pairs = {(plain(name), name) for name in columns}
        for group, elements in self.elements.items():
            named = zip(elements, self.groups[group], strict=False)
            pairs |= {(plain(f"{group}_{element}"), name) for element, name in named}
        counts = Counter(spelling for spelling, _ in pairs)
        return {spelling: name for spelling, name in pairs if counts[spelling] == 1}

    def _target(self, yours: Any, ours: str) -> str:
        known = list(self.known)
        if (place := place_of(ours, known)) is not None:
            return known[place]
        if plain(ours) in self._spellings:
            return self._spellings[plain(ours)]
        swapped = place_of(str(yours), known) is not None
        advice = "Put your name first, and ours second." if swapped else suggest(str(ours), known)
        raise OptionZooError(f"columns maps {yours!r} onto {ours!r}, which is not ours. {advice}")

    def span(self, field: str) -> slice | None:
        """Where a field lies among the `needed` columns, if all of it is needed."""
        group = self.groups[field]
        if not set(group) <= set(self.needed):
            return None
        start = self.needed.index(group[0])
        return slice(start, start + len(group))

    def own(self, cell: str) -> str | None:
        """The column of ours that a cell of a header names."""
        for name in (cell, cell.strip().removeprefix("'")):  # That quote guards a spreadsheet.
            if self.known.get(name) == [name]:
                return name
        return self._spellings.get(plain(cell))

    def likeness(self, cells: Sequence[str]) -> int:
        """How many of these could be in a header."""
        parts = (yours if isinstance(yours, tuple) else [yours] for yours, _ in self.mapped)
        stems = tuple(plain(name) for each in parts for name in each)
        return sum(bool(self.own(cell)) or plain(cell).startswith(stems) for cell in cells)

    def places(self, header: Sequence[str], label: str) -> dict[str, int]:
        """Where each of our columns lies in a table. A log that lacks one is refused."""
        found: dict[str, int] = {}
        for yours, ours in self.mapped:
            found |= zip(self.known[ours], self._mapped(yours, ours, header, label), strict=True)
        claims: dict[str, list[int]] = {}
        for place in sorted(set(range(len(header))) - set(found.values())):
            if (name := self.own(header[place])) and name not in found:
                claims.setdefault(name, []).append(place)
        for name, places in claims.items():
            places = [place for place in places if header[place].strip() == name] or places
            if len(places) == 2 and f"obs_{name}" in self.known.keys() - claims.keys():
                found[f"obs_{name}"] = places.pop(0)  # Older controllers name both alike.
            if len(places) > 1:
                raise OptionZooError(f"{label} has the column {name} more than once.")
            found[name] = places[0]
        self.require(found, label)
        self._check_units({name: header[place] for name, place in found.items()}, label)
        return found

    def _mapped(self, yours: Any, ours: str, header: Sequence[str], label: str) -> list[int]:
        """A field is a tuple of the user's columns, or the stem of named or numbered ones."""
        size = len(self.known[ours])
        forms = [yours]
        if not isinstance(yours, tuple):
            named = [f"{yours}_{element}" for element in self.elements.get(ours, ())]
            numbered = [[f"{yours}{joint}{i}" for i in range(size)] for joint in ("_", "")]
            forms = [[yours], named, *numbered]
        for form in filter(None, forms):
            places = [at for name in form if (at := place_of(str(name), header)) is not None]
            if len(places) == len(form) == size:
                return places
            if len(places) == len(form):
                raise OptionZooError(f"{ours!r} has {size} columns, unlike {yours!r}.")
        raise OptionZooError(f"{label} has no column {yours!r}. {suggest(str(yours), header)}")

    def require(self, found: Collection[str], label: str) -> None:
        if absent := [name for name in self.required if name not in found]:
            more = f" and {len(absent) - 6} more" if len(absent) > 6 else ""
            advice = " Or compute the reward with reward=." if "reward" in absent else ""
            raise OptionZooError(
                f"{label} lacks the columns {', '.join(absent[:6])}{more}. The controller's "
                f"log_columns has our names, and columns= maps yours onto them.{advice}"
            )
        if "truncated" not in found and "episode" not in found and not self._untimed:
            raise OptionZooError(
                f"{label} does not say where each episode ends. Log truncated, which is 1 on the "
                "last row of an episode that the task did not end, or number the episodes in a "
                "column called episode. If there are none, pass columns={'none': 'truncated'}."
            )

    def _check_units(self, cells: Mapping[str, str], label: str) -> None:
        for group, sensor in self.sensors.items():
            if not sensor.units or _OTHER_UNIT.search(str(sensor.units)):
                continue
            for cell in (cells[name] for name in self.groups[group] if name in cells):
                if (unit := _UNIT.search(cell)) and _OTHER_UNIT.match(unit[1]):
                    raise OptionZooError(
                        f"{label} has the column {cell!r}, but {group} is in {sensor.units}."
                    )


def _of_field(name: str) -> str:
    return "obs_action" if name == "action" else name
