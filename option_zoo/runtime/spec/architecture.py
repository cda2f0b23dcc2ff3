"""The architecture of a hierarchy, as `config.json` and recipes give it."""

import math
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
from option_zoo.runtime.spec.spaces import MOST_VALUES, ObservationSpec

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
        self.slots()
        if sum(math.prod(each.shape) for each in self.stored().values()) > MOST_WEIGHTS:
            raise ValueError(f"the networks would hold more than {MOST_WEIGHTS:,} weights")
        return self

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
        return tuple(dict.fromkeys(x for each, *_ in self.networks().values() for x in each.inputs))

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
        """The fields that sub-policies and terminations read."""
        ending = self.termination.network
        return tuple(dict.fromkeys(self.sub_policy.fields + (ending.fields if ending else ())))

    @property
    def inputs(self) -> tuple[Feature, ...]:
        """All that the sub-policies and the high-level policy see."""
        return tuple(dict.fromkeys(self.sub_policy.inputs + self.high_level.inputs))

    @property
    def read_fields(self) -> tuple[str, ...]:
        """The fields that any network reads."""
        return tuple(dict.fromkeys(self.option_fields + self.high_level.fields))
