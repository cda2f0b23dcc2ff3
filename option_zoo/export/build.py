"""The call-and-return step as an ONNX graph, with what a controller adds: limits and faults."""

from typing import Any, cast

import numpy as np

from option_zoo.export.metadata import USUAL_PERIOD, Metadata
from option_zoo.export.ops import GraphOps
from option_zoo.runtime.actor import given
from option_zoo.runtime.graph_step import decide
from option_zoo.runtime.hierarchy import Hierarchy, Parts
from option_zoo.runtime.restrictions import suited_options
from option_zoo.runtime.spec.ops import Value
from option_zoo.runtime.spec.sensors import Sensor
from option_zoo.runtime.spec.spaces import LARGEST_FLOAT

RECOVERY = 0.5  # The seconds over which servos' targets regain their speed after a long fault.


def build(hierarchy: Hierarchy, metadata: Metadata) -> bytes:
    return _Builder(hierarchy, metadata).controller()


class _Builder:
    """The state is `predict`'s and then, where they are needed, the caution and the last action.

    The caution grows to 1 while a fault lasts, at once outside the options' postures, and fades
    afterwards. The last action is kept less the neutral one.
    """

    def __init__(self, hierarchy: Hierarchy, metadata: Metadata) -> None:
        self._layout, self._metadata = hierarchy.architecture, metadata
        self._ops = ops = cast(Any, GraphOps())
        draws = metadata.uniform_noise + metadata.normal_noise
        sizes = {"obs": len(metadata.source_columns), "state": metadata.state_size}
        sizes |= {"option_mask": self._layout.count * metadata.option_mask, "noise": draws}
        self._inputs = {name: ops.input(name, size) for name, size in sizes.items() if size}
        # A value that is not finite here is a fault.
        self._watched = [value for name, value in self._inputs.items() if name != "state"]
        self._parts = Parts(ops, hierarchy, self._watch)
        self._noise = given(self._inputs.get("noise"), ops.columns, draws)

    def _watch(self, value: Value) -> Value:
        self._watched.append(value)
        return value

    def _state(self, start: int, stop: int) -> Value:
        return self._ops.columns(range(start, stop))(self._inputs["state"])

    def _within(self, x: Value, low: Any, high: Any) -> Value:
        """Never true of a value that is not finite."""
        return (x >= np.maximum(low, -LARGEST_FLOAT)) & (x <= np.minimum(high, LARGEST_FLOAT))

    def _whole(self, x: Value) -> Value:
        return self._ops.op("Floor", x) == x

    def _all(self, flags: Value) -> Value:
        return self._ops.op("ReduceMin", self._ops.to_float(flags)) > 0.5

    def _inputs_are_good(self) -> Value:
        """Whether they are possible, and all that was worked out from them is finite."""
        ops, obs, slots = self._ops, self._inputs["obs"], self._metadata.fields
        watched = ops.concat(self._watched)
        good = ops.op("Not", ops.op("IsNaN", ops.sum(watched - watched)))
        ranges = np.hstack([(each if each.read else Sensor()).limits(each.size) for each in slots])
        if np.isfinite(ranges).any():
            good &= self._all(self._within(obs, *ranges))
        for each in (each for each in slots if each.read and each.norm):
            own = ops.columns(range(each.offset, each.offset + each.size))(obs)
            good &= self._within(ops.sum(own * own), *np.square(each.norm or ()))
        if self._metadata.option_mask:
            good &= ops.op("ReduceMax", self._inputs["option_mask"]) > 0.5
        return good

    def _out_of_posture(self, seen: Value, option: Value) -> Value:
        ops, layout = self._ops, self._layout
        suited = suited_options(ops, layout.replace(postures=self._metadata.postures))(seen)
        active = option == ops.constant(range(layout.count))
        return ops.sum(ops.to_float(active & suited)) < 0.5

    def _ease(self, action: Value, last: Value, upset: Value, fault: Value) -> tuple[Value, Value]:
        """The action, no further from the last than the caution allows, and the new caution."""
        ops, size = self._ops, self._layout.state_size
        caution = self._state(size, size + 1)
        caution = ops.where(self._within(caution, 0, 1), caution, 0)
        fading = (self._metadata.control_period or USUAL_PERIOD) / RECOVERY
        caution = ops.clip(ops.where(fault, caution + fading, caution - fading), 0, 1)
        caution = caution if upset is None else ops.where(upset, 1, caution)
        slowing = ops.where(fault, 1, ops.maximum(caution, 1e-6))
        change = self._metadata.per_actuator("gentle_change") / slowing
        return ops.clip(action, last - change, last + change), caution

    def controller(self) -> bytes:
        ops, metadata, layout, parts = self._ops, self._metadata, self._layout, self._parts
        place, size = {c: i for i, c in enumerate(metadata.source_columns)}, layout.state_size
        seen = ops.columns([place.get(c, 0) for c in range(layout.observation.size)])(
            self._inputs["obs"]
        )
        if layout.recalled:
            seen = ops.concat([seen, self._state(size - layout.recalled, size)])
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
        action = parts.limit_rate(seen, action, option)
        memory += [parts.remember(seen, action, option)] if parts.remember else []
        self._watch(ops.concat(memory[1:]))
        action = ops.clip(action, *layout.action.limits())
        source, scale, offset, neutral, on_fault = map(
            metadata.per_actuator, ("source", "scale", "offset", "neutral", "on_fault")
        )
        action = self._watch(ops.columns(source)(action) * scale + offset)
        limits = metadata.per_actuator("low", -np.inf), metadata.per_actuator("high", np.inf)
        state, previous = self._state(0, size), self._state(0, 1)
        sound = self._all(self._within(state, *layout.state_limits())) & self._whole(previous)
        if limited := metadata.state_size > size:
            last = self._state(size + metadata.eases, metadata.state_size) + neutral
            known = self._within(
                last, *np.array(limits) + 1e-5 * (1 + np.abs(limits)) * [[-1], [1]]
            )
            known = known & self._whole(last) if layout.action.choices else known
            last, sound = ops.where(known, last, neutral), sound & self._all(known)
            change = metadata.per_actuator("max_change", np.inf)
            action = ops.clip(action, last - change, last + change)
            on_fault = last if np.isnan(on_fault).any() else on_fault
        if metadata.eases:
            sound &= self._within(self._state(size, size + 1), 0, 1)
        good = self._inputs_are_good() & sound
        fault = ops.op("Not", good)
        # A fault keeps a sound state. It starts afresh from any other, and after an upset.
        kept = ops.where(sound, state, 0)
        upset = None
        if metadata.postures:
            upset = good & self._out_of_posture(seen, option)
            fault, kept = fault | upset, ops.where(upset, 0, kept)
        action, extras = ops.where(fault, on_fault, action), []
        if metadata.eases:
            action, caution = self._ease(action, last, upset, fault)
            extras.append(caution)
        action = ops.clip(action, *limits)
        extras += [action - neutral] * limited
        state = ops.where(fault, kept, ops.concat(memory))
        outputs = {
            "action": (action, len(neutral)),
            "next_state": (ops.concat([state, *extras]), metadata.state_size),
            "option": (ops.columns([0])(state) - 1, 1),
            "decided": (ops.where(fault, 0, ops.to_float(decided)), 1),
            "fault": (ops.to_float(fault), 1),
        }
        return ops.finish(outputs, metadata.to_properties())
