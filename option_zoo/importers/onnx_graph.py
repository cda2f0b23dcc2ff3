"""Reading an ONNX file that anyone may have written."""

import hashlib
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from option_zoo.base import Array, OptionZooError
from option_zoo.base.paths import user_path
from option_zoo.hardware.session import open_session
from option_zoo.importers.onnx_operators import OPERATORS
from option_zoo.importers.shaped import Shaped, as_row
from option_zoo.importers.source import Source
from option_zoo.importers.tracing import Traced, Tracer
from option_zoo.runtime.program import MOST_STEPS
from option_zoo.runtime.spec.parts import MOST_PARTS
from option_zoo.runtime.spec.spaces import ObservationSpec
from option_zoo.storage.parsing import read_bytes

LARGEST_FILE = 64 * 2**20
_PICKLES = (".pt", ".pth", ".pkl", ".pickle", ".zip", ".ckpt")
_RECURRENT, _CONVOLUTIONAL = {"LSTM", "GRU", "RNN", "Loop", "Scan"}, {"Conv", "ConvTranspose"}
_ACTIONS = ("actions", "action", "continuous_actions")
_MISFITS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)


def open_file(source: Any, observation: ObservationSpec) -> Source:
    path = user_path(source)
    if path.suffix.lower() in _PICKLES:
        raise OptionZooError(
            f"{path} is a pickle, which could run any code, so we never open it. Load it yourself "
            "and pass the model to from_policies, or export it to ONNX."
        )
    graph = OnnxGraph(data := read_bytes(path, LARGEST_FILE), os.fspath(source))
    notes = {each.key.lower(): each.value for each in graph.model.metadata_props}
    names, keys = [each.name for each in graph.inputs], {x.key for x in observation.entries}
    credit, licence = (notes.get(x) or notes.get(f"model_{x}") for x in ("author", "license"))
    return Source(
        f"the ONNX file {path.name}",
        graph.trace,
        graph.run,
        inputs=names if len(names) > 1 and set(names) <= keys else None,
        credit=credit[:500] if isinstance(credit, str) else None,
        license=licence[:100] if isinstance(licence, str) else None,
        sha256=hashlib.sha256(data).hexdigest(),
    )


class OnnxGraph:
    """The part of a graph that gives its actions: the output of that name, or else the first."""

    def __init__(self, data: bytes, label: str) -> None:
        self._data, self._label = data, label
        try:
            self.model = onnx.load_model_from_string(data)
        except Exception as error:  # Protobuf's errors share no narrower base.
            raise OptionZooError(f"{label} is not an ONNX file: {error}.") from None
        if any(each.key == "contract_version" for each in self.model.metadata_props):
            raise self._refusal("is one of our controllers. Pass its policy instead.")
        graph = self.model.graph
        self._check_whole(graph)
        outputs = [each.name for each in graph.output]
        self._output = next((name for name in outputs if name in _ACTIONS), outputs[0])
        self._nodes: list[Any] = []
        needed = {self._output}
        for node in reversed(graph.node):
            if needed.intersection(filter(None, node.output)):
                self._nodes.insert(0, node)
                needed.update(node.input)
        self._weights = {x.name: x for x in graph.initializer if x.name in needed}
        self.inputs = [x for x in graph.input if x.name in needed - self._weights.keys()]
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
        used = {node.op_type for node in graph.node}
        for kinds, word in ((_RECURRENT, "recurrent"), (_CONVOLUTIONAL, "convolutional")):
            for kind in sorted(used & kinds):
                raise self._refusal(f"is {word} ({kind}). Only feed-forward layers are imported.")
        attributes = [each for node in graph.node for each in node.attribute]
        if self.model.functions or any(x.HasField("g") or x.graphs for x in attributes):
            raise self._refusal("has subgraphs or functions of its own, such as If, which we lack.")
        if graph.sparse_initializer or any(x.HasField("sparse_tensor") for x in attributes):
            raise self._refusal("has sparse tensors, which we lack.")
        for tensor in (*graph.initializer, *(x.t for x in attributes if x.HasField("t"))):
            if tensor.data_location == TensorProto.EXTERNAL or tensor.external_data:
                raise self._refusal(
                    "keeps its weights as external data. Export it as one file, as with "
                    "torch.onnx.export(..., external_data=False)."
                )
            if min(tensor.dims, default=0) < 0 or math.prod(tensor.dims) > tensor.ByteSize():
                raise self._refusal(f"is damaged: the tensor {tensor.name!r:.60} lacks its values.")

    def _shapes(self, width: int) -> list[tuple[int, ...]]:
        """Of the inputs, for one observation of `width` values."""
        shapes = []
        for each in self.inputs:
            kind = each.type.tensor_type
            if kind.elem_type not in (TensorProto.FLOAT, TensorProto.DOUBLE):
                raise self._refusal(f"has the input {each.name!r:.60}, which is not of floats.")
            sizes = [max(dim.dim_value, 0) for dim in kind.shape.dim]
            if len(self.inputs) == 1 and sizes and not sizes[-1]:
                sizes[-1] = width
            shapes.append(tuple(size or 1 for size in sizes))
        if (wanted := sum(map(math.prod, shapes))) != width:
            names = ", ".join(f"{x.name!s:.30}" for x in self.inputs[:5])
            fed_back = " A state that is fed back makes it recurrent." * (len(shapes) > 1)
            raise self._refusal(
                f"reads {wanted} values ({names}), but is given {width}. Say what it reads with "
                f"inputs and history.{fed_back}"
            )
        return shapes

    def trace(self, tracer: Tracer, x: Traced) -> Any:
        values: dict[str, Any] = {"": None}
        start, where = 0, "its tensors"
        for each, shape in zip(self.inputs, self._shapes(x.width), strict=True):
            places = np.arange(start, start := start + math.prod(shape))
            values[each.name] = Shaped(x, places.reshape(shape))
        budget = 1_000_000 + 4 * len(self._data)  # Values read, so that no file takes long.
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
            return tracer.in_every_row(as_row(values[self._output]))
        except _MISFITS as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise self._refusal(
                f"cannot be imported, because of {where}: {cause!s:.200}."
            ) from None

    def run(self, rows: Array) -> Array:
        """onnxruntime must accept the whole file, but runs only the part that has been traced."""
        shapes, whole = self._shapes(rows.shape[1]), self.model.graph
        outputs = [x for x in whole.output if x.name == self._output]
        part = onnx.ModelProto(ir_version=self.model.ir_version)
        part.opset_import.extend(self.model.opset_import)
        try:
            part.graph.CopyFrom(
                helper.make_graph(
                    self._nodes, "part", self.inputs, outputs, list(self._weights.values())
                )
            )
            open_session(self._data, foreign=True)
            session, results = open_session(part.SerializeToString(), foreign=True), []
            for row in rows:
                pieces = np.split(row, np.cumsum(list(map(math.prod, shapes)))[:-1])
                feed = {
                    x.name: piece.reshape(shape).astype(_type_of(x))
                    for x, piece, shape in zip(self.inputs, pieces, shapes, strict=True)
                }
                results.append(session.run(None, feed)[0].ravel())
        except Exception as error:  # Nor do onnxruntime's.
            raise self._refusal(f"does not run in onnxruntime: {error!s:.300}") from None
        return np.array(results)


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
