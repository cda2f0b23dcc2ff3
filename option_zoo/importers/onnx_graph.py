"""Reading an ONNX file that anyone may have written."""

import hashlib
import math
import os
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from option_zoo.base import Array, OptionZooError
from option_zoo.base.paths import user_path
from option_zoo.hardware.session import open_session
from option_zoo.importers.onnx_layers import RECURRENT
from option_zoo.importers.onnx_operators import OPERATORS
from option_zoo.importers.onnx_state import fed_back
from option_zoo.importers.shaped import Shaped, as_row
from option_zoo.importers.side_files import read_side_files
from option_zoo.importers.source import MISFITS, Computation, Source, check_width
from option_zoo.runtime.program import MOST_STEPS, WIDEST
from option_zoo.runtime.spec.parts import MOST_PARTS
from option_zoo.runtime.spec.spaces import ObservationSpec
from option_zoo.runtime.tracing import Traced, Tracer
from option_zoo.storage.parsing import read_bytes

LARGEST_FILE = 64 * 2**20  # With its side files.
_PICKLES = (".pt", ".pth", ".jit", ".pkl", ".pickle", ".zip", ".ckpt")
_ACTIONS = ("actions", "action", "continuous_actions")


def open_file(source: Any, observation: ObservationSpec) -> Source:
    path = user_path(source)
    if path.suffix.lower() in _PICKLES:
        raise OptionZooError(
            f"{path} is a pickle, which could run any code, so we never open it. If you trust it, "
            "load it yourself, as with torch.jit.load, and pass the model to from_policies."
        )
    graph = OnnxGraph(path, os.fspath(source))
    entries = ((each.key, each.value) for each in graph.model.metadata_props)
    notes = {k.lower(): v for k, v in entries if isinstance(k, str) and isinstance(v, str)}
    names, keys = [each.name for each in graph.inputs], {x.key for x in observation.entries}
    credit, licence = (notes.get(x) or notes.get(f"model_{x}") for x in ("author", "license"))
    defaults = {
        "inputs": names if len(names) > 1 and set(names) <= keys else None,
        "credit": credit and credit[:500],
        "license": licence and licence[:100],
    }
    return Source(f"the ONNX file {path.name}", graph.reading, defaults, notes, names, graph.sha256)


class OnnxGraph:
    """The part of a graph that gives its actions, and the outputs that it takes back as state.

    The actions are the output of that name, or else the first.
    """

    def __init__(self, path: Path, label: str) -> None:
        data, self._label = read_bytes(path, LARGEST_FILE), label
        try:
            self.model = onnx.load_model_from_string(data)
        except Exception as error:  # Protobuf's errors share no narrower base.
            raise OptionZooError(f"{label} is not an ONNX file: {error}.") from None
        if any(each.key == "contract_version" for each in self.model.metadata_props):
            raise self._refusal("is one of our controllers. Pass its policy instead.")
        graph = self.model.graph
        self._check_whole(graph)
        attributes = (each for node in graph.node for each in node.attribute)
        tensors = [*graph.initializer, *(x.t for x in attributes if x.HasField("t"))]
        files = [data, *read_side_files(tensors, path, LARGEST_FILE - len(data))]
        self.sha256, self._size = hashlib.sha256(b"".join(files)).hexdigest(), sum(map(len, files))
        for tensor in tensors:
            if min(tensor.dims, default=0) < 0 or math.prod(tensor.dims) > tensor.ByteSize():
                raise self._refusal(f"is damaged: the tensor {tensor.name!r:.60} lacks its values.")
        self._find_part(graph)

    def _find_part(self, graph: Any) -> None:
        stored, outputs = {x.name for x in graph.initializer}, [x.name for x in graph.output]
        inputs = [each for each in graph.input if each.name not in stored]
        recurrent = any(node.op_type in RECURRENT for node in graph.node)
        candidates = [name for name in outputs if name not in _ACTIONS]
        named = [name for name in outputs if name in _ACTIONS][:1]
        pairs = fed_back(
            [x.name for x in inputs], ["", *candidates] if named else outputs, recurrent
        )
        action = named[0] if named else next(x for x in outputs if x not in pairs.values())
        self._nodes: list[Any] = []
        needed = {action, *pairs.values()}
        for node in reversed(graph.node):
            if needed.intersection(filter(None, node.output)):
                self._nodes.insert(0, node)
                needed.update(node.input)
        self._weights = {x.name: x for x in graph.initializer if x.name in needed}
        self.inputs = [x for x in inputs if x.name in needed and x.name not in pairs]
        self._states = [x for x in inputs if x.name in pairs]
        self._outputs = [action, *(pairs[x.name] for x in self._states)]
        for node in self._nodes:
            if node.op_type not in OPERATORS or node.domain not in ("", "ai.onnx"):
                random = "Random" in str(node.op_type) or node.op_type == "Multinomial"
                advice = " Export its deterministic action." * random
                raise self._refusal(
                    f"uses the operator {node.op_type!s:.60}, which we lack.{advice}"
                )

    def _refusal(self, cause: str) -> OptionZooError:
        return OptionZooError(f"{self._label} {cause}")

    def _check_whole(self, graph: Any) -> None:
        if not (graph.output and graph.input):
            raise self._refusal("is not an ONNX policy: it has no input, or no output.")
        if max(len(graph.node), len(graph.initializer), 50 * len(graph.input)) > MOST_STEPS:
            limits = f"{MOST_STEPS:,} nodes, as many tensors, and {MOST_PARTS} inputs"
            raise self._refusal(f"is too large: the limits are {limits}.")
        attributes = [each for node in graph.node for each in node.attribute]
        if self.model.functions or any(x.HasField("g") or x.graphs for x in attributes):
            raise self._refusal("has subgraphs or functions of its own, such as If, which we lack.")
        if graph.sparse_initializer or any(x.HasField("sparse_tensor") for x in attributes):
            raise self._refusal("has sparse tensors, which we lack.")

    def _shapes(self, width: int) -> list[tuple[int, ...]]:
        """Of the inputs and then the states, for one observation of `width` values."""
        shapes = []
        for each in (*self.inputs, *self._states):
            kind = each.type.tensor_type
            if kind.elem_type not in (TensorProto.FLOAT, TensorProto.DOUBLE):
                raise self._refusal(f"has the input {each.name!r:.60}, which is not of floats.")
            sizes = [max(dim.dim_value, 0) for dim in kind.shape.dim]
            if [each] == self.inputs and sizes and not sizes[-1]:
                sizes[-1] = width
            shapes.append(tuple(size or 1 for size in sizes))
        return shapes

    def reading(self, width: int) -> Computation:
        shapes, count = self._shapes(width), len(self.inputs)
        names = ", ".join(f"{x.name!s:.30}" for x in self.inputs[:5])
        names += "; a state needs an output to match, as h_in has h_out" * (count > 1)
        check_width(self._label, sum(map(math.prod, shapes[:count])), width, f" ({names})")
        if (state := sum(map(math.prod, shapes[count:]))) > WIDEST:
            raise self._refusal(f"has a state of {state:,} values, and the limit is {WIDEST:,}.")
        return Computation(partial(self._trace, shapes), partial(self._run, shapes), state)

    def _trace(self, shapes: list[tuple[int, ...]], tracer: Tracer, x: Traced) -> Any:
        values: dict[str, Any] = {"": None}
        start, where = 0, "its tensors"
        for each, shape in zip((*self.inputs, *self._states), shapes, strict=True):
            places = np.arange(start, start := start + math.prod(shape))
            values[each.name] = Shaped(x, places.reshape(shape))
        budget = 1_000_000 + 4 * self._size  # Values read, so that no file takes long.
        try:
            values |= {name: _array(tensor) for name, tensor in self._weights.items()}
            for node in self._nodes:
                where = f"its node {node.name!r:.60} ({node.op_type})"
                inputs = [values[name] for name in node.input]
                if (budget := budget - sum(map(_cost, inputs))) < 0:
                    raise ValueError("the graph takes far more work than it has weights")
                result = OPERATORS[node.op_type](tracer, _attributes(node), *inputs)
                results = result if isinstance(result, list) else [result]
                values |= zip(node.output, results, strict=False)
            where = "its output"
            for state, name in zip(self._states, self._outputs[1:], strict=True):
                if values[name].size != values[state.name].size:
                    raise ValueError(f"{name!r:.60} is not of the size of {state.name!r:.60}")
            return tracer.concat([as_row(values[name]) for name in self._outputs])
        except MISFITS as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise self._refusal(
                f"cannot be imported, because of {where}: {cause!s:.200}."
            ) from None

    @cached_property
    def _session(self) -> Any:
        """onnxruntime must accept the whole file, but runs only the part that has been traced."""
        open_session(self.model.SerializeToString(), foreign=True)
        outputs = [x for x in self.model.graph.output if x.name in self._outputs]
        inputs, weights = self.inputs + self._states, list(self._weights.values())
        part = onnx.ModelProto(ir_version=self.model.ir_version)
        part.opset_import.extend(self.model.opset_import)
        part.graph.CopyFrom(helper.make_graph(self._nodes, "part", inputs, outputs, weights))
        return open_session(part.SerializeToString(), foreign=True)

    def _run(self, shapes: list[tuple[int, ...]], rows: Array) -> Array:
        inputs, count, results = self.inputs + self._states, len(self.inputs), []
        states = list(map(np.zeros, shapes[count:]))
        try:
            for row in rows:
                pieces = np.split(row, np.cumsum(list(map(math.prod, shapes[:count])))[:-1])
                feed = {
                    x.name: piece.reshape(shape).astype(_type_of(x))
                    for x, piece, shape in zip(inputs, pieces + states, shapes, strict=True)
                }
                action, *states = self._session.run(self._outputs, feed)
                results.append(action.ravel())
        except Exception as error:  # Nor do onnxruntime's.
            raise self._refusal(f"does not run in onnxruntime: {error!s:.300}") from None
        double = any(_type_of(each) == np.float64 for each in inputs)
        return np.array(results, np.float64 if double else np.float32)


def _type_of(value: Any) -> Any:
    return helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)


def _cost(value: Any) -> int:
    return 0 if value is None else value.size * (4 if isinstance(value, Shaped) else 1)


def _array(tensor: TensorProto) -> Array:
    if (values := numpy_helper.to_array(tensor)).dtype.kind not in "biuf":
        raise ValueError(f"{tensor.name!r:.60} holds {values.dtype}, not plain numbers")
    return values


def _attributes(node: Any) -> Mapping[str, Any]:
    values = {
        x.name: _array(x.t) if x.type == AttributeProto.TENSOR else helper.get_attribute_value(x)
        for x in node.attribute
    }
    return values | ({"outputs": len(node.output)} if node.op_type == "Split" else {})
