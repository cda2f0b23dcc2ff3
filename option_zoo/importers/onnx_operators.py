"""The ONNX operators of dense networks. Each is f(tracer, attributes, *inputs)."""

import math
import re
from functools import partial, reduce
from operator import mul
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from option_zoo.base import Array
from option_zoo.importers.shaped import (
    Shaped,
    along,
    as_row,
    constant,
    elementwise,
    rearranged,
    small,
)
from option_zoo.runtime.spec.ops import Function, Value
from option_zoo.runtime.spec.spaces import LARGEST_FLOAT


def _elu(t: Any, x: Value, alpha: float) -> Value:
    return t.relu(x) + alpha * (t.exp(t.minimum(x, 0)) - 1)


def _softplus(t: Any, x: Value) -> Value:
    return t.relu(x) + t.log(1 + t.exp(0 - t.abs(x)))


def _gelu(t: Any, a: Any, x: Value) -> Value:
    if a.get("approximate") == b"tanh":
        return 0.5 * x * (1 + t.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + t.erf(x * math.sqrt(0.5)))


def _ramp(t: Any, x: Value) -> Value:
    return t.minimum(t.relu(x), 1)


def _divide(t: Any, a: Any, x: Value, y: Value) -> Value:
    whole = all(isinstance(each, np.ndarray) and each.dtype.kind in "iu" for each in (x, y))
    return np.trunc(x / y).astype(np.int64) if whole else x / y


# These see rows, or else constants alone.
_ELEMENTWISE: dict[str, Function] = {
    **{
        name: lambda t, a, x, name=name: t.step(name.lower(), x)
        for name in ("Abs", "Cos", "Erf", "Exp", "Log", "Relu", "Sigmoid", "Sin", "Sqrt", "Tanh")
    },
    "Add": lambda t, a, x, y: x + y,
    "Sub": lambda t, a, x, y: x - y,
    "Mul": lambda t, a, x, y: x * y,
    "Div": _divide,
    "Neg": lambda t, a, x: 0 - x,
    "Reciprocal": lambda t, a, x: 1 / x,
    "Sum": lambda t, a, x, *more: sum(more, x),
    "Max": lambda t, a, *xs: reduce(t.maximum, xs),
    "Min": lambda t, a, *xs: reduce(t.minimum, xs),
    "Equal": lambda t, a, x, y: x == y,
    "Greater": lambda t, a, x, y: x > y,
    "GreaterOrEqual": lambda t, a, x, y: x >= y,
    "Less": lambda t, a, x, y: x < y,
    "LessOrEqual": lambda t, a, x, y: x <= y,
    "Not": lambda t, a, x: x == 0,
    "And": lambda t, a, x, y: x & y,
    "Or": lambda t, a, x, y: x | y,
    "IsNaN": lambda t, a, x: (t.abs(x) > -1) == 0,
    "IsInf": lambda t, a, x: (
        ((x > LARGEST_FLOAT) & bool(a.get("detect_positive", 1)))
        | ((x < -LARGEST_FLOAT) & bool(a.get("detect_negative", 1)))
    ),
    "Sign": lambda t, a, x: t.to_float(x > 0) - t.to_float(x < 0),
    "Where": lambda t, a, *xs: t.where(*xs),
    "Celu": lambda t, a, x: a.get("alpha", 1.0) * _elu(t, x / a.get("alpha", 1.0), 1),
    "Elu": lambda t, a, x: _elu(t, x, a.get("alpha", 1.0)),
    "Selu": lambda t, a, x: a.get("gamma", 1.05070102) * _elu(t, x, a.get("alpha", 1.67326319)),
    "Gelu": _gelu,
    "HardSigmoid": lambda t, a, x: _ramp(t, a.get("alpha", 0.2) * x + a.get("beta", 0.5)),
    "HardSwish": lambda t, a, x: x * _ramp(t, x / 6 + 0.5),
    "LeakyRelu": lambda t, a, x: t.relu(x) + a.get("alpha", 0.01) * t.minimum(x, 0),
    "PRelu": lambda t, a, x, slope: t.relu(x) + slope * t.minimum(x, 0),
    "Mish": lambda t, a, x: x * t.tanh(_softplus(t, x)),
    "Softplus": lambda t, a, x: _softplus(t, x),
    "Softsign": lambda t, a, x: x / (1 + t.abs(x)),
    "Swish": lambda t, a, x: x * t.sigmoid(a.get("alpha", 1.0) * x),
}
OPERATORS: dict[str, Function] = {
    name: lambda t, a, *xs, f=f: elementwise(partial(f, t, a), *xs)
    for name, f in _ELEMENTWISE.items()
}


def operator(*names: str) -> Function:
    def add(function: Function) -> Function:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return add


def _listed(a: Any, name: str, given: Any) -> Any:
    """What older opsets give as an attribute, and newer ones as an input."""
    return a.get(name) if given is None else constant(given).ravel()[:1000].tolist()


@operator("Identity", "Dropout")
def _identity(t: Any, a: Any, x: Any, *ignored: Any) -> Any:
    return x


@operator("Cast")
def _cast(t: Any, a: Any, x: Any) -> Any:
    if not isinstance(x, Shaped):
        return x.astype(helper.tensor_dtype_to_np_dtype(a["to"]))
    if a["to"] == TensorProto.BOOL:
        return elementwise(lambda row: t.abs(row) > 0, x)
    if a["to"] in (TensorProto.FLOAT, TensorProto.DOUBLE) or t.is_whole(x.row):
        return x
    raise ValueError("it rounds a value that depends on the observation")


@operator("Constant")
def _constant(t: Any, a: Any) -> Any:
    (value,) = a.values()
    return np.asarray(value)


@operator("ConstantOfShape")
def _filled(t: Any, a: Any, shape: Any) -> Any:
    return np.full(small(constant(shape)), np.asarray(a.get("value", np.float32(0))).reshape(()))


@operator("Shape")
def _shape(t: Any, a: Any, x: Any) -> Any:
    return np.array(x.shape[a.get("start") : a.get("end")], np.int64)


@operator("Clip")
def _clip(t: Any, a: Any, x: Any, low: Any = None, high: Any = None) -> Any:
    for limit, name, function in ((low, "min", t.maximum), (high, "max", t.minimum)):
        limit = a.get(name) if limit is None else limit
        x = x if limit is None else elementwise(function, x, limit)
    return x


@operator("Pow")
def _power(t: Any, a: Any, x: Any, power: Any) -> Any:
    exponent = float(constant(power).item())
    if not isinstance(x, Shaped):
        return x**exponent
    if abs(exponent) not in (0.5, 1, 2, 3, 4):
        raise ValueError(f"the exponent {exponent:g} is not supported")

    def raised(row: Value) -> Value:
        result = math.prod([row] * int(abs(exponent) - 1), start=row)
        result = t.sqrt(row) if abs(exponent) == 0.5 else result
        return result if exponent > 0 else 1 / result

    return elementwise(raised, x)


@operator("MatMul")
def _matmul(t: Any, a: Any, x: Any, weight: Any) -> Any:
    if isinstance(x, Shaped) and not isinstance(weight, Shaped) and weight.ndim == 2:
        return along(lambda row: t.matmul(row, weight), x, -1)
    if weight.ndim == 1:
        return rearranged(lambda p: p[..., 0], _matmul(t, a, x, rearranged(np.vstack, weight)))
    if x.ndim == 1:
        return rearranged(
            lambda p: p[..., 0, :], _matmul(t, a, rearranged(np.atleast_2d, x), weight)
        )
    if x.shape[-1] != weight.shape[-2]:
        raise ValueError(f"it multiplies the shapes {x.shape} and {weight.shape}")
    if not isinstance(weight, Shaped):
        return _by_each(t, x, weight)
    # As a mixture of experts weighs their outputs.
    left = rearranged(lambda p: p[..., None], x)
    right = rearranged(lambda p: p[..., None, :, :], weight)
    return rearranged(lambda p: p.squeeze(-2), along(t.sum, elementwise(mul, left, right), -2))


def _by_each(t: Any, x: Any, weights: Array) -> Any:
    """The product with a stack of constant matrices."""
    stack = small(np.broadcast_shapes(x.shape[:-2], weights.shape[:-2]))
    shape = small((*stack, x.shape[-2], weights.shape[-1]))
    if not isinstance(x, Shaped):
        return x @ weights
    places = np.broadcast_to(x.places, stack + x.shape[-2:])
    weights = np.broadcast_to(weights, stack + weights.shape[-2:])
    products = [_matmul(t, {}, Shaped(x.row, places[i]), weights[i]) for i in np.ndindex(stack)]
    return Shaped.of(t.concat(list(map(as_row, products))), shape)


@operator("Einsum")
def _einsum(t: Any, a: Any, *operands: Any) -> Any:
    """Of two operands, as one product of stacked matrices."""
    equation = re.fullmatch(
        r"([a-zA-Z]+),([a-zA-Z]+)->([a-zA-Z]*)", a["equation"].decode().replace(" ", "")
    )
    if equation is None:
        raise ValueError("it is not of the form ab,bc->ac")
    (left, right, result), (x, y) = equation.groups(), operands
    if not isinstance(x, Shaped):
        left, right, x, y = right, left, y, x
    sizes = dict(zip(left + right, x.shape + y.shape, strict=True))
    stack = [axis for axis in result if axis in left and axis in right]
    rows, columns = ([i for i in result if i in own and i not in stack] for own in (left, right))
    summed = [axis for axis in left if axis not in result]

    def grouped(value: Any, axes: str, *groups: list[str]) -> Any:
        order = [axes.index(axis) for group in groups for axis in group]
        shape = [math.prod(sizes[axis] for axis in group) for group in groups]
        return rearranged(lambda p: p.transpose(order).reshape(shape), value)

    x, y = grouped(x, left, stack, rows, summed), grouped(y, right, stack, summed, columns)
    axes = stack + rows + columns
    shape, order = [sizes[axis] for axis in axes], list(map(axes.index, result))
    return rearranged(lambda p: p.reshape(shape).transpose(order), _matmul(t, a, x, y))


@operator("Gemm")
def _gemm(t: Any, a: Any, x: Any, weight: Any, bias: Any = None) -> Any:
    x = rearranged(np.transpose, x) if a.get("transA") else x
    weight = rearranged(np.transpose, weight) if a.get("transB") else weight
    y = _matmul(t, a, x, elementwise(mul, weight, a.get("alpha", 1.0)))
    return y if bias is None else elementwise(lambda y, b: y + b * a.get("beta", 1.0), y, bias)


@operator("LayerNormalization")
def _layer_norm(t: Any, a: Any, x: Any, scale: Any, bias: Any = None) -> Any:
    axes = range(x.ndim)[a.get("axis", -1) :]
    x = along(lambda row: t.standardise(row, a.get("epsilon", 1e-5)), x, axes)
    return elementwise(lambda x, w, b: x * w + b, x, scale, 0.0 if bias is None else bias)


@operator("RMSNormalization")
def _rms_norm(t: Any, a: Any, x: Any, scale: Any) -> Any:
    epsilon, axes = a.get("epsilon", 1e-5), range(x.ndim)[a.get("axis", -1) :]
    x = along(lambda row: row / t.sqrt(t.sum(row * row) / row.width + epsilon), x, axes)
    return elementwise(lambda x, w: x * w, x, scale)


@operator("BatchNormalization")
def _batch_norm(t: Any, a: Any, x: Any, *given: Any) -> Any:
    scale, bias, mean, variance = (constant(v).reshape(-1, *[1] * (x.ndim - 2)) for v in given)
    gain = scale / np.sqrt(variance + a.get("epsilon", 1e-5))
    return elementwise(lambda x, m, w, b: (x - m) * w + b, x, mean, gain, bias)


def _largest(t: Any, row: Value) -> Value:
    return t.sum(t.where(t.pick(row, None) == np.arange(row.width), row, 0))


def _log_sum_exp(t: Any, row: Value) -> Value:
    return (top := _largest(t, row)) + t.log(t.sum(t.exp(row - top)))


@operator("Softmax")
def _softmax(t: Any, a: Any, x: Any) -> Any:
    return along(t.softmax, x, a.get("axis", -1))


@operator("LogSoftmax")
def _log_softmax(t: Any, a: Any, x: Any) -> Any:
    return along(lambda row: row - _log_sum_exp(t, row), x, a.get("axis", -1))


def _reduce(function: Function, t: Any, a: Any, x: Any, given: Any = None) -> Any:
    axes = tuple(_listed(a, "axes", given) or range(x.ndim))
    y = along(partial(function, t), x, axes)
    return y if a.get("keepdims", 1) else rearranged(lambda p: p.squeeze(axes), y)


_REDUCTIONS: dict[str, Function] = {
    "ReduceL2": lambda t, row: t.sqrt(t.sum(row * row)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _largest,
    "ReduceMean": lambda t, row: t.sum(row) / row.width,
    "ReduceMin": lambda t, row: 0 - _largest(t, 0 - row),
    "ReduceSum": lambda t, row: t.sum(row),
}
OPERATORS |= {name: partial(_reduce, function) for name, function in _REDUCTIONS.items()}


@operator("ArgMax")
def _argmax(t: Any, a: Any, x: Any) -> Any:
    return _reduce(lambda t, row: t.pick(row, None), t, a | {"axes": [a.get("axis", 0)]}, x)


@operator("Reshape")
def _reshape(t: Any, a: Any, x: Any, shape: Any) -> Any:
    sizes = [size or x.shape[i] for i, size in enumerate(_listed(a, "shape", shape))]
    return rearranged(lambda p: p.reshape(sizes), x)


@operator("Flatten")
def _flatten(t: Any, a: Any, x: Any) -> Any:
    return rearranged(lambda p: p.reshape(math.prod(p.shape[: a.get("axis", 1)]), -1), x)


@operator("Squeeze")
def _squeeze(t: Any, a: Any, x: Any, given: Any = None) -> Any:
    return rearranged(lambda p: p.squeeze(tuple(_listed(a, "axes", given) or ()) or None), x)


@operator("Unsqueeze")
def _unsqueeze(t: Any, a: Any, x: Any, given: Any = None) -> Any:
    return rearranged(lambda p: np.expand_dims(p, _listed(a, "axes", given)), x)


@operator("Transpose")
def _transpose(t: Any, a: Any, x: Any) -> Any:
    return rearranged(lambda p: p.transpose(a.get("perm")), x)


@operator("Expand")
def _expand(t: Any, a: Any, x: Any, shape: Any) -> Any:
    sizes = small(np.broadcast_shapes(x.shape, small(constant(shape))))
    return rearranged(lambda p: np.broadcast_to(p, sizes), x)


@operator("Concat")
def _concat(t: Any, a: Any, *parts: Any) -> Any:
    if any(isinstance(each, Shaped) for each in parts):  # Exporters join large weights, too.
        small([sum(each.size for each in parts)])
    parts = tuple(each for each in parts if each.size) or parts
    return rearranged(lambda *p: np.concatenate(p, a["axis"]), *parts)


@operator("Gather")
def _gather(t: Any, a: Any, x: Any, indices: Any) -> Any:
    if constant(indices).size > (length := x.shape[a.get("axis", 0)]):
        small([indices.size, x.size // length])
    return rearranged(lambda p: p.take(indices, a.get("axis", 0)), x)


@operator("GatherElements")
def _gather_elements(t: Any, a: Any, x: Any, indices: Any) -> Any:
    small(np.maximum(x.shape, constant(indices).shape))
    return rearranged(lambda p: np.take_along_axis(p, indices, a.get("axis", 0)), x)


def _index(x: Any, indices: Any) -> tuple[Array, ...]:
    """From rows of indices, as GatherND and ScatterND have them."""
    small([*constant(indices).shape[:-1], *x.shape[indices.shape[-1] :]])
    return tuple(np.moveaxis(indices, -1, 0))


@operator("GatherND")
def _gather_nd(t: Any, a: Any, x: Any, indices: Any) -> Any:
    if a.get("batch_dims"):
        raise ValueError("it has batch_dims")
    return rearranged(lambda p: p[_index(x, indices)], x)


@operator("ScatterND")
def _scatter_nd(t: Any, a: Any, x: Any, indices: Any, updates: Any) -> Any:
    def put(whole: Array, part: Array) -> Array:
        whole = whole.copy()
        whole[_index(x, indices)] = part
        return whole

    if a.get("reduction", b"none") != b"none":
        raise ValueError("it has a reduction")
    return rearranged(put, x, updates)


@operator("NonZero")
def _non_zero(t: Any, a: Any, x: Any) -> Any:
    small(constant(x).shape)
    return np.array(np.nonzero(x), np.int64)


@operator("Compress")
def _compress(t: Any, a: Any, x: Any, mask: Any) -> Any:
    return rearranged(lambda p: np.compress(constant(mask), p, a.get("axis")), x)


@operator("Mod")
def _modulo(t: Any, a: Any, x: Any, y: Any) -> Any:
    return elementwise(np.fmod if a.get("fmod") else np.mod, constant(x), constant(y))


@operator("ReduceProd")
def _product(t: Any, a: Any, x: Any, given: Any = None) -> Any:
    axes = tuple(_listed(a, "axes", given) or range(x.ndim))
    return np.asarray(constant(x).prod(axes, keepdims=bool(a.get("keepdims", 1))))


@operator("Range")
def _range(t: Any, a: Any, *given: Any) -> Any:
    start, stop, step = (constant(each).item() for each in given)
    small([(stop - start) / step])
    return np.arange(start, stop, step, dtype=given[0].dtype)


@operator("Tile")
def _tile(t: Any, a: Any, x: Any, repeats: Any) -> Any:
    small([x.size, *small(constant(repeats))])
    return rearranged(lambda p: np.tile(p, repeats), x)


@operator("Pad")
def _pad(t: Any, a: Any, x: Any, pads: Any, value: Any = None) -> Any:
    if a.get("mode", b"constant") != b"constant":
        raise ValueError("it pads with other than a constant")
    pairs = constant(pads).reshape(2, x.ndim).T
    small(x.shape + abs(pairs).sum(1))
    value = constant(0.0 if value is None else value).reshape(1)
    return rearranged(lambda p, filler: np.pad(p, pairs, constant_values=filler[0]), x, value)


@operator("Slice")
def _slice(t: Any, a: Any, x: Any, *given: Any) -> Any:
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = map(partial(_listed, a), names, (*given, *[None] * 4))
    index, axes = [slice(None)] * x.ndim, axes or range(len(starts))
    for axis, *run in zip(axes, starts, ends, steps or [1] * len(starts), strict=True):
        index[axis] = slice(*run)
    return rearranged(lambda p: p[tuple(index)], x)


@operator("Split")
def _split(t: Any, a: Any, x: Any, given: Any = None) -> list[Any]:
    axis, count = a.get("axis", 0), a["outputs"]
    sizes = _listed(a, "split", given) or [-(-x.shape[axis] // count)] * count
    ends, before = np.cumsum([0, *sizes]).tolist(), (slice(None),) * (axis % x.ndim)
    runs = map(slice, ends[:count], ends[1:])
    return [rearranged(lambda p, run=run: p[(*before, run)], x) for run in runs]
