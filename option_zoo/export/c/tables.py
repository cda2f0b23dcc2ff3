"""A graph's large constants as C arrays. The generator would spend lines on each number."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from option_zoo.base import Array

_FEWEST = 64  # Smaller constants stay in the graph.
_A_LINE = 8


def lift(model: onnx.ModelProto) -> dict[str, Array]:
    """Turn them into inputs of the graph, after those that it has."""
    tables = {}
    for tensor in list(model.graph.initializer):
        values = numpy_helper.to_array(tensor)
        if values.size >= _FEWEST and values.dtype in (np.float32, np.int32):
            name = tensor.name
            model.graph.input.append(
                helper.make_tensor_value_info(name, tensor.data_type, values.shape)
            )
            model.graph.initializer.remove(tensor)
            tables[name] = values
    return tables


def definition(name: str, values: Array) -> str:
    literals = list(map(_float if values.dtype == np.float32 else str, values.ravel().tolist()))
    lines = (",".join(literals[i : i + _A_LINE]) for i in range(0, len(literals), _A_LINE))
    body = ",\n".join(lines)
    return f"static const {_type(values)} {name}[{values.size}] = {{\n{body}\n}};\n"


def argument(name: str, values: Array) -> str:
    """The array, in the shape in which the graph takes it."""
    inner = "".join(f"[{size}]" for size in values.shape[1:])
    return f"(const {_type(values)} (*){inner}){name}"


def _type(values: Array) -> str:
    return "float" if values.dtype == np.float32 else "int32_t"


def _float(value: float) -> str:
    """Nine digits give any float32 back exactly."""
    return f"{value:.8e}f".replace("inff", "INFINITY").replace("nanf", "NAN")
