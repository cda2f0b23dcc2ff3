"""Just enough to write an ONNX graph as ordinary expressions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# onnxruntime has read these since 1.13.
OPSET = 17
IR_VERSION = 8


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. Numbers and arrays that meet one become float32 constants."""

    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __or__(self, other: "Value") -> "Value":
        return self.op("Or", other)

    def where(self, then: Any, otherwise: Any) -> "Value":
        return self.op("Where", then, otherwise)

    def clip(self, low: Any, high: Any) -> "Value":
        return self.op("Max", low).op("Min", high)

    def columns(self, indices: Any) -> "Value":
        return self.op("Gather", self.graph.integers(indices), axis=1)

    def as_float(self) -> "Value":
        return self.op("Cast", to=TensorProto.FLOAT)

    def as_index(self) -> "Value":
        """A [1, 1] float as the scalar with which `Gather` takes one row of a stack."""
        return self.op("Cast", to=TensorProto.INT64).op("Squeeze")


class Graph:
    """All inputs and outputs are float32 rows, [1, size]."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, size: int) -> Value:
        self._inputs.append(_row(name, size))
        return Value(self, name)

    def integers(self, values: Any) -> Value:
        return self.constant(np.asarray(values, np.int64))

    def constant(self, array: Any) -> Value:
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return Value(self, self._constants[-1].name)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        values = [
            x if isinstance(x, Value) else self.constant(np.asarray(x, np.float32)) for x in inputs
        ]
        name = f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, [x.name for x in values], [name], **attributes))
        return Value(self, name)

    def concat(self, parts: list[Value]) -> Value:
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=1)

    def finish(self, outputs: Mapping[str, tuple[Value, int]], properties: dict[str, str]) -> bytes:
        renames = [helper.make_node("Identity", [v.name], [k]) for k, (v, _) in outputs.items()]
        rows = [_row(name, size) for name, (_, size) in outputs.items()]
        model = helper.make_model(
            helper.make_graph(
                self._nodes + renames, "controller", self._inputs, rows, self._constants
            ),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="option-zoo",
        )
        helper.set_model_props(model, properties)
        onnx.checker.check_model(model, full_check=True)
        return model.SerializeToString()


def _row(name: str, size: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size])
