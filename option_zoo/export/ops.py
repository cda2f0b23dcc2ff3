"""`Ops` as the nodes of an ONNX graph. Options and other indices are floats there."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from option_zoo.base import Array
from option_zoo.runtime.spec.ops import Function, Tensors, by_cases

# onnxruntime has read these since 1.13. Its optimiser needs each node to have a name.
OPSET = 17
IR_VERSION = 8
_SAME_NAMES = "Abs Cos Erf Exp Log Relu Sigmoid Sin Softmax Sqrt Tanh Where"


def _operator(kind: str, reflected: bool = False) -> Any:
    return lambda a, b: a.graph.op(kind, *((b, a) if reflected else (a, b)))


class Node:
    """A tensor in a graph. Numbers and arrays that meet one become float32 constants."""

    __array_ufunc__ = None  # An array on the left leaves the operation to us.
    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __lt__, __le__, __eq__ = map(_operator, ("Less", "LessOrEqual", "Equal"))
    __gt__, __ge__ = map(_operator, ("Greater", "GreaterOrEqual"))
    __and__, __or__ = map(_operator, ("And", "Or"))

    def __init__(self, graph: "GraphOps", name: str) -> None:
        self.graph, self.name = graph, name

    def __neg__(self) -> "Node":
        return self.graph.op("Neg", self)


class GraphOps:
    """All inputs and outputs are float32 rows, [1, size]."""

    traced = True

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._known: dict[Any, Node] = {}  # Equal constants, and equal nodes, are made once.
        for kind in _SAME_NAMES.split():
            setattr(self, kind.lower(), partial(self.op, kind))
        self.maximum, self.minimum, self.matmul = (
            partial(self.op, x) for x in ("Max", "Min", "MatMul")
        )

    def constant(self, numbers: Any) -> Node:
        return self._store(np.asarray(numbers, np.float32))

    def to_float(self, x: Node) -> Node:
        return self.op("Cast", x, to=TensorProto.FLOAT)

    def clip(self, x: Node, low: Any, high: Any) -> Node:
        return self.op("Min", self.op("Max", x, low), high)

    def sum(self, x: Node) -> Node:
        return self.op("ReduceSum", x, self._integers([-1]))

    def standardise(self, x: Node) -> Node:
        x = x - self.op("ReduceMean", x, axes=[-1])
        return x / self.op("Sqrt", self.op("ReduceMean", x * x, axes=[-1]) + 1e-5)

    def pick(self, logits: Node, uniform: Node | None) -> Node:
        if uniform is None:
            return self.to_float(self.op("ArgMax", logits, axis=1))
        cumulative = self.op("CumSum", self.op("Softmax", logits), self._integers(1))
        # Kept inside (0, total], so that rounding never picks a forbidden first or last option.
        point = self.clip(uniform, 1e-30, 1) * self.columns([-1])(cumulative)
        return self.sum(self.to_float(cumulative < point))

    def columns(self, indices: Any) -> Function:
        return lambda x: self.op("Gather", x, self._integers(indices), axis=-1)

    def per_copy(self, make: Callable[[Tensors], Function], stacked: Tensors) -> Function:
        """Running all copies is faster than gathering one's weights."""
        count = len(next(iter(stacked.values())))
        own = {k: v[:, None] if v.ndim == 2 else v for k, v in stacked.items()}
        if count == 1:
            return lambda x, copy: make({name: value[0] for name, value in own.items()})(x)
        return lambda x, copy: self.op("Gather", make(own)(x), self.index(copy, count))

    def one_of(self, functions: Sequence[Function]) -> Function:
        return by_cases(self, functions)  # type: ignore[arg-type]

    def look_up(self, table: Array) -> Function:
        def run(row: Node, copy: Node) -> Node:
            count, rows, outputs = table.shape
            cell = self.index(copy, count) * self._integers(rows) + self.index(row, rows)
            found = self.op("Gather", self._store(table.reshape(-1, 1, outputs)), cell)
            return self.to_float(found)

        return run

    def index(self, x: Any, count: int) -> Node:
        """A scalar that is safe to gather with, whatever the [1, 1] float holds."""
        known = self.op("Min", self.op("Where", self.op("GreaterOrEqual", x, 0), x, 0), count - 1)
        return self.op("Squeeze", self.op("Cast", known, to=TensorProto.INT64))

    def input(self, name: str, size: int) -> Node:
        self._inputs.append(_row(name, size))
        return Node(self, name)

    def _integers(self, values: Any) -> Node:
        return self._store(np.asarray(values, np.int64))

    def _store(self, array: Any) -> Node:
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._known:
            self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
            self._known[key] = Node(self, self._constants[-1].name)
        return self._known[key]

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Node:
        names = [(x if isinstance(x, Node) else self.constant(x)).name for x in inputs]
        if (key := (kind, *names, repr(attributes))) not in self._known:
            name = f"v{len(self._nodes)}"
            self._nodes.append(helper.make_node(kind, names, [name], name, **attributes))
            self._known[key] = Node(self, name)
        return self._known[key]

    def concat(self, parts: list[Node]) -> Node:
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=-1)

    def finish(self, outputs: Mapping[str, tuple[Node, int]], properties: dict[str, str]) -> bytes:
        renames = [helper.make_node("Identity", [v.name], [k]) for k, (v, _) in outputs.items()]
        rows = [_row(name, size) for name, (_, size) in outputs.items()]
        nodes, needed = [], set(outputs)
        for node in reversed(self._nodes + renames):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(node.input)
        constants = [each for each in self._constants if each.name in needed]
        model = helper.make_model(
            helper.make_graph(nodes[::-1], "controller", self._inputs, rows, constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="option-zoo",
        )
        helper.set_model_props(model, properties)
        onnx.checker.check_model(model, full_check=True)
        return model.SerializeToString()


def _row(name: str, size: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size])
