"""The call-and-return step as an ONNX graph, with what a controller adds: limits and faults."""

from typing import Any, cast

import numpy as np

from option_zoo.export.metadata import Metadata
from option_zoo.export.ops import GraphOps
from option_zoo.runtime.actor import given
from option_zoo.runtime.graph_step import decide
from option_zoo.runtime.hierarchy import Hierarchy, Parts
from option_zoo.spec.ops import Value


def build(hierarchy: Hierarchy, metadata: Metadata) -> bytes:
    return _Builder(hierarchy, metadata).controller()


class _Builder:
    """The state is `predict`'s, then, if it is needed, the last action less the neutral one."""

    def __init__(self, hierarchy: Hierarchy, metadata: Metadata) -> None:
        self._layout, self._metadata = hierarchy.architecture, metadata
        self._ops = ops = cast(Any, GraphOps())
        draws = metadata.uniform_noise + metadata.normal_noise
        sizes = {"obs": len(metadata.source_columns), "state": metadata.state_size}
        sizes |= {"option_mask": self._layout.count * metadata.option_mask, "noise": draws}
        self._inputs = {name: ops.input(name, size) for name, size in sizes.items() if size}
        self._watched = list(self._inputs.values())  # A value that is not finite here is a fault.
        self._parts = Parts(ops, hierarchy, self._watch)
        self._noise = given(self._inputs.get("noise"), ops.columns, draws)

    def _watch(self, value: Value) -> Value:
        self._watched.append(value)
        return value

    def _state(self, start: int, stop: int) -> Value:
        return self._ops.columns(range(start, stop))(self._inputs["state"])

    def controller(self) -> bytes:
        ops, metadata, layout, parts = self._ops, self._metadata, self._layout, self._parts
        place, size = {c: i for i, c in enumerate(metadata.source_columns)}, layout.state_size
        seen = ops.columns([place.get(c, 0) for c in range(layout.observation.size)])(
            self._inputs["obs"]
        )
        if layout.recalled:
            seen = ops.concat([seen, self._state(size - layout.recalled, size)])
        previous = self._state(0, 1) - 1
        decided, option, memory = decide(
            ops,
            parts,
            layout,
            seen,
            self._inputs["state"],
            self._noise,
            self._inputs.get("option_mask"),
        )
        action = self._watch(parts.act(parts.sub_policy(seen, option), option, self._noise[2]))
        memory += [parts.remember(seen, action, option)] if parts.remember else []
        action = ops.clip(action, *layout.action.limits())
        source, scale, offset, neutral, on_fault = map(
            metadata.per_actuator, ("source", "scale", "offset", "neutral", "on_fault")
        )
        action = self._watch(ops.columns(source)(action) * scale + offset)
        if metadata.state_size > size:
            last = self._state(size, metadata.state_size) + neutral
            change = metadata.per_actuator("max_change", np.inf)
            action = ops.clip(action, last - change, last + change)
            memory.append(action - neutral)
        watched = ops.concat(self._watched)
        fault = ops.op("IsNaN", ops.sum(watched - watched))
        if metadata.option_mask:
            fault |= ops.op("ReduceMax", self._inputs["option_mask"]) <= 0.5
        action = ops.where(fault, last if np.isnan(on_fault).any() else on_fault, action)
        limits = metadata.per_actuator("low", -np.inf), metadata.per_actuator("high", np.inf)
        state = ops.where(fault, self._inputs["state"], ops.concat(memory))
        outputs = {
            "action": (ops.clip(action, *limits), len(neutral)),
            "next_state": (state, metadata.state_size),
            "option": (ops.where(fault, previous, option), 1),
            "decided": (ops.where(fault, 0, ops.to_float(decided)), 1),
            "fault": (ops.to_float(fault), 1),
        }
        return ops.finish(outputs, metadata.to_properties())
