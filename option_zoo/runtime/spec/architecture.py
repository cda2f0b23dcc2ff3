"""The architecture of a hierarchy, as `config.json` and recipes give it."""

import math
from operator import not_
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from option_zoo.base import Array, Schema
from option_zoo.runtime.spec.parts import (
    MOST_PARTS,
    AnyChooser,
    AnyHead,
    AnyNetwork,
    AnyTermination,
    Feature,
    Network,
    Stored,
)
from option_zoo.runtime.spec.postures import Posture, RateLimit
from option_zoo.runtime.spec.spaces import MOST_VALUES, Entry, ObservationSpec

# Far above real use. They turn a mistyped or damaged size into an error, before any allocation.
MOST_WEIGHTS = 50_000_000
MOST_OPTIONS = 1_000
USUAL = -1e8, 1e8  # The limits of a slot whose part gives none.

Shape = Annotated[tuple[PositiveInt, ...], Field(max_length=4)]
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,60}$")]


class Architecture(Schema):
    """Everything that fixes the names and shapes of a hierarchy's tensors and how they are used."""

    observation: ObservationSpec
    action: AnyHead
    option_names: tuple[str, ...] = Field(min_length=1, max_length=MOST_OPTIONS)
    sub_policy: AnyNetwork
    termination: AnyTermination
    high_level: AnyNetwork
    chooser: AnyChooser
    # By name. None leaves them to `postures_of`.
    postures: dict[str, Posture] | None = Field(None, max_length=MOST_PARTS)
    rate_limits: dict[str, RateLimit] = Field({}, exclude_if=not_)  # By option.
    # The shapes of the tensors in which a method keeps its state. Acting never reads them.
    experience: dict[Name, Shape] = Field({}, max_length=MOST_PARTS)

    @model_validator(mode="before")
    @classmethod
    def _read_chooser(cls, data: Any) -> Any:
        """Formats 1 to 3 store their choosers as a flag, `blend`, and a table, `graph`."""
        if not isinstance(data, dict) or "chooser" in data:
            return data
        data = dict(data)
        blend, graph = data.pop("blend", False), data.pop("graph", None)
        if blend not in (True, False) or (blend and graph is not None):
            raise ValueError("blend must be true or false, and false where there is a graph")
        return data | {
            "chooser": {"kind": "blend" if blend else "plain"} if graph is None else graph
        }

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        self._check_restrictions()
        self.slots()
        if sum(math.prod(each.shape) for each in self.stored().values()) > MOST_WEIGHTS:
            raise ValueError(f"the networks would hold more than {MOST_WEIGHTS:,} weights")
        return self

    def _check_restrictions(self) -> None:
        for name, posture in (self.postures or {}).items():
            try:
                posture.check(self.observation, self.option_names)
            except ValueError as error:
                raise ValueError(f"postures.{name} does not fit the model: {error}") from None
        if not self.ordinary:
            raise ValueError("at least one option must not be of the last resort")
        sizes = {name: field.size for name, field in self.observation.fields.items()}
        for name, limit in self.rate_limits.items():
            if name not in self.option_names or self.action.choices:
                raise ValueError(
                    f"rate_limits names {name!r}, not an option with continuous actions"
                )
            if limit.start and sizes.get(limit.start) != self.action.width:
                raise ValueError(f"{limit.start!r} must be a field with a value for each action")

    def finding(self, entries: tuple[Entry, ...]) -> Self:
        """With a high-level policy that also reads what it can use of these. No tensor changes."""
        spec, inputs = self.observation.replace(entries=entries), []
        for feature in self.high_level.inputs:
            found, fields = feature.finding(spec)
            spec = spec.replace(fields=spec.fields | fields)
            inputs.append(found)
        if tuple(inputs) == self.high_level.inputs:
            return self
        return self.replace(observation=spec, high_level=self.high_level.replace(inputs=inputs))

    @property
    def restricts(self) -> bool:
        """Whether its postures bear on the choice of option."""
        return any(x.options or x.start or x.last_resort for x in (self.postures or {}).values())

    @property
    def ordinary(self) -> list[int]:
        """The options that are not of the last resort."""
        resorts = (x for x in (self.postures or {}).values() if x.last_resort)
        names = {name for each in resorts for name in each.options or self.option_names}
        return [i for i, name in enumerate(self.option_names) if name not in names]

    @property
    def count(self) -> int:
        return len(self.option_names)

    def networks(self) -> dict[str, tuple[Network, int, int]]:
        """Each network by its name, with its outputs and its copies."""
        ending = self.termination.network
        return {
            "sub_policy": (self.sub_policy, self.action.size, self.count),
            **({} if ending is None else {"termination": (ending, 1, self.count)}),
            "high_level": (self.high_level, self.count, 1),
        }

    def stored(self) -> dict[str, Stored]:
        """Every tensor, by its name in `model.safetensors`."""
        parts = {
            name: network.stored(network.input_size(self), outputs, copies)
            for name, (network, outputs, copies) in self.networks().items()
        }
        parts[self.chooser.kind] = self.chooser.stored(self)
        parts["experience"] = {k: Stored(v, trained=False) for k, v in self.experience.items()}
        named = {f"{part}.{k}": v for part, own in parts.items() for k, v in own.items()}
        return self.action.stored(self.count) | named

    @property
    def features(self) -> tuple[Feature, ...]:
        """Those that its networks read, and those in which its restrictions keep their state."""
        kept = ["last_option", "last_action"] * bool(self.rate_limits)
        kept += ["last_option" for each in (self.postures or {}).values() if each.start]
        read = (x for each, *_ in self.networks().values() for x in each.inputs)
        return tuple(dict.fromkeys([*read, *(Feature.kinds[kind](kind=kind) for kind in kept)]))

    def slots(self) -> dict[str, int]:
        """The state that passes from step to step, in order. Zeros start an episode."""
        for network, *_ in self.networks().values():
            network.input_size(self)  # Refuses unknown fields, on which the slots may depend.
        slots = {"option": 1, "progress": 1}  # The option counts from 1.
        for i, part in enumerate((self.chooser, *self.features)):
            slots |= {f"{part.kind}.{i}.{k}": v for k, v in part.slots(self).items()}  # type: ignore[attr-defined]
        if sum(slots.values()) > MOST_VALUES:
            raise ValueError(f"the state may hold {MOST_VALUES:,} values at most")
        return slots

    def state_limits(self) -> Array:
        """[2, state_size]. No step leaves a state outside them."""
        limits = (
            [[0], [self.count]],
            np.reshape(self.termination.slot_limits(self).get("progress", USUAL), (2, 1)),
        )
        columns: list[Any] = [*limits]
        for part in (self.chooser, *self.features):
            for name, size in part.slots(self).items():  # type: ignore[attr-defined]
                ends = part.slot_limits(self).get(name, USUAL)
                columns.append([np.broadcast_to(each, size) for each in ends])
        return np.hstack(columns)

    @property
    def state_size(self) -> int:
        return sum(self.slots().values())

    @property
    def recalled(self) -> int:
        """How many values at the state's end are the features'. They follow the observation."""
        return sum(size for each in self.features for size in each.slots(self).values())

    def slots_of(self, feature: Feature) -> dict[str, range]:
        """The columns of a feature's slots in what the networks see."""
        start, found = self.observation.size, {}
        for each in self.features:
            for name, size in each.slots(self).items():
                if each == feature:
                    found[name] = range(start, start + size)
                start += size
        return found

    @property
    def option_fields(self) -> tuple[str, ...]:
        """The fields that sub-policies, terminations and restrictions read."""
        ending = self.termination.network
        names = [*self.sub_policy.fields, *(ending.fields if ending else ())]
        names += [each.start for each in self.rate_limits.values() if each.start]
        names += [
            x for each in (self.postures or {}).values() for x in each.fields
        ] * self.restricts
        return tuple(dict.fromkeys(names))

    @property
    def inputs(self) -> tuple[Feature, ...]:
        """All that the sub-policies and the high-level policy see."""
        return tuple(dict.fromkeys(self.sub_policy.inputs + self.high_level.inputs))

    @property
    def read_fields(self) -> tuple[str, ...]:
        """The fields that any network reads."""
        return tuple(dict.fromkeys(self.option_fields + self.high_level.fields))
