"""The call-and-return step as an ONNX graph: the twin of `model.step` that runs on robots."""

import numpy as np

from option_zoo.export.graph import Graph, Value
from option_zoo.export.landmarks import escape, redirected
from option_zoo.export.metadata import Metadata
from option_zoo.model.config import FixedLength
from option_zoo.model.features import Feature
from option_zoo.model.hierarchy import OptionsModel
from option_zoo.model.networks import Network
from option_zoo.model.spaces import BoxAction
from option_zoo.model.step import TIE_BREAK


def build(model: OptionsModel, metadata: Metadata) -> bytes:
    return _Builder(model, metadata).controller()


class _Builder:
    """The state is `model.step`'s, then, if it is needed, the last action less the neutral one."""

    def __init__(self, model: OptionsModel, metadata: Metadata) -> None:
        self._model, self._metadata, self._graph = model, metadata, Graph()
        self._place = {column: i for i, column in enumerate(metadata.source_columns)}
        self._obs = self._graph.input("obs", len(self._place))
        self._state = self._graph.input("state", metadata.state_size)
        self._watched = [self._obs, self._state]  # A value that is not finite here is a fault.
        self._mask = self._noise = None
        if metadata.option_mask:
            self._mask = self._graph.input("option_mask", model.count)
            self._watched.append(self._mask)
        if size := metadata.uniform_noise + metadata.normal_noise:
            self._noise = self._graph.input("noise", size)
            self._watched.append(self._noise)

    def controller(self) -> bytes:
        graph, metadata = self._graph, self._metadata
        previous = self._state.columns([0]) - 1
        decided, option, remembered = self._choose(previous)
        action, neutral = self._act(option), metadata.per_actuator("neutral")
        memory, on_fault = [option + 1, *remembered], metadata.per_actuator("on_fault")
        if metadata.state_size > (own := self._model.architecture.state_size):
            last = self._state.columns(range(own, metadata.state_size)) + neutral
            change = metadata.per_actuator("max_change", np.inf)
            action = action.clip(last - change, last + change)
            memory.append(action - neutral)
        watched = graph.concat(self._watched)
        fault = (watched - watched).op("ReduceSum").op("IsNaN")
        if self._mask is not None:
            fault |= self._mask.op("ReduceMax").op("LessOrEqual", 0.5)
        action = fault.where(last if np.isnan(on_fault).any() else on_fault, action)
        limits = metadata.per_actuator("low", -np.inf), metadata.per_actuator("high", np.inf)
        outputs = {
            "action": (action.clip(*limits), len(neutral)),
            "next_state": (fault.where(self._state, graph.concat(memory)), metadata.state_size),
            "option": (fault.where(previous, option), 1),
            "decided": (fault.where(0, decided.as_float()), 1),
            "fault": (fault.as_float(), 1),
        }
        return graph.finish(outputs, metadata.to_properties())

    def _choose(self, previous: Value) -> tuple[Value, Value, list[Value]]:
        """Whether an option is chosen now, the active option, and the rest of the state."""
        ending, fresh = self._model.termination, previous.op("Less", 0)
        progress, running = self._state.columns([1]), self._index(previous)
        if isinstance(ending, FixedLength):
            progress += 1
            ends = progress.op("GreaterOrEqual", ending.steps)
            progress = ends.where(0, progress)
        else:
            beta = self._network(ending, running, self._obs).op("Sigmoid")
            if self._noise is None:
                progress += beta
                ends = progress.op("GreaterOrEqual", 0.5)
                progress -= ends.as_float()
            else:
                ends = self._noise.columns([0]).op("Less", beta)
        graph, count, owed = self._model.graph, self._model.count, []
        seen = self._obs if graph is None else redirected(graph, self._obs, self._place)
        logits = self._network(self._model.high_level, None, seen)
        if graph is not None:
            owed = [self._state.columns(range(2, self._model.architecture.state_size))]
            forced, stalls = escape(graph, self._obs, self._place, owed[0], count)
            logits += forced
        if self._mask is not None:
            logits = self._mask.op("Greater", 0.5).where(logits, -np.inf)
            fresh |= self._mask.op("Gather", running, axis=1).op("LessOrEqual", 0.5)
        decided, blend = ends | fresh, self._model.architecture.blend
        if graph is not None:
            owed = [decided.where(stalls, owed[0])]
        elif blend:
            owed = [self._state.columns(range(2, 2 + count))]
        if blend and self._noise is None:
            due = owed[0] + logits.op("Softmax")
            ranks = logits.op("IsInf").where(-np.inf, due - TIE_BREAK * np.arange(count))
            chosen = self._pick(ranks, None)
            owed = [decided.where(due - chosen.op("Equal", np.arange(count)).as_float(), owed[0])]
        else:
            chosen = self._pick(logits, None if self._noise is None else self._noise.columns([1]))
        return decided, decided.where(chosen, previous), [fresh.where(0, progress), *owed]

    def _act(self, option: Value) -> Value:
        """The option's action in the controller's order and units, not yet limited."""
        space, metadata = self._model.architecture.action, self._metadata
        index = self._index(option)
        outputs = self._network(self._model.sub_policy, index, self._obs)
        draws = None
        if self._noise is not None and metadata.noise == "all":
            draws = self._noise.columns(range(2, metadata.uniform_noise + metadata.normal_noise))
        if not isinstance(space, BoxAction):
            return self._pick(outputs, draws) + space.first
        action = outputs.op("Tanh")
        if not space.bounded().all():
            bounded = self._graph.op("Greater", space.bounded(), 0)
            action = bounded.where(action, outputs)
        if draws is not None:
            std = self._model.log_std.exp().numpy()[:, None]
            action += draws * self._graph.op("Gather", std, index)
        source, scale = (metadata.per_actuator(name) for name in ("source", "scale"))
        centre, half_range = (each[source] for each in space.centre_and_scale())
        action = action.columns(source) * (scale * half_range)
        action += metadata.per_actuator("offset") + scale * centre
        self._watched.append(action)
        return action

    def _index(self, option: Value) -> Value:
        """Safe to gather with, whatever the state holds."""
        known = option.op("GreaterOrEqual", 0).where(option, 0)
        return known.op("Min", self._model.count - 1).as_index()

    def _pick(self, logits: Value, uniform: Value | None) -> Value:
        if uniform is None:
            return logits.op("ArgMax", axis=1).as_float()
        cumulative = logits.op("Softmax").op("CumSum", self._graph.integers(1))
        # Kept inside (0, total], so that rounding never picks a forbidden first or last option.
        point = uniform.clip(1e-30, 1) * cumulative.columns([-1])
        return cumulative.op("Less", point).as_float().op("ReduceSum")

    def _network(self, network: Network, copy: Value | None, obs: Value) -> Value:
        """One copy's outputs, [1, out]. Running all copies is faster than gathering weights."""
        layout = network.layout
        x = self._graph.concat([self._feature(each, obs) for each in network.inputs])
        if layout.normalize:
            x = (x - network.mean.numpy()).op("Div", network.std.numpy())
        if layout.clip is not None:
            x = x.op("Clip", -layout.clip, layout.clip)
        stack = 0 if copy is None else slice(None)
        for i, (weight, bias) in enumerate(network.layers()):
            x = x.op(layout.activation.title()) if i else x
            x = x.op("MatMul", weight.numpy()[stack])
            x = x if bias is None else x + bias.numpy()[:, None][stack]
        self._watched.append(x if copy is None else x.op("Gather", copy))
        return self._watched[-1]

    def _feature(self, feature: Feature, obs: Value) -> Value:
        x = obs.columns([self._place[column] for column in feature.columns])
        if feature.minus is not None:
            return x - obs.columns([self._place[column] for column in feature.minus])
        if feature.rbf is not None:
            middle, slope, level = feature.rbf
            return (x - middle).op("Gemm", slope, level).op("Softmax")
        return x
