"""torch's own graph of core ATen operators, on the operators that read ONNX."""

import operator
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, fx

from option_zoo.importers.onnx_layers import convolution
from option_zoo.importers.onnx_operators import OPERATORS
from option_zoo.importers.shaped import Shaped, rearranged
from option_zoo.runtime.spec.ops import Function

_SAME_NAMES = "Abs Cos Erf Exp Log Mul Neg Pow Reciprocal Relu Sigmoid Sign Sin Sqrt Tanh Where"
_SAME = {name.lower(): name for name in _SAME_NAMES.split()} | {"mish": "Mish"}
_SAME |= {"maximum": "Max", "minimum": "Min", "mm": "MatMul", "bmm": "MatMul", "eq": "Equal"}
_SAME |= {"gt": "Greater", "ge": "GreaterOrEqual", "lt": "Less", "le": "LessOrEqual"}
_SAME |= {f"{kind}_{x.lower()}": x for kind in ("logical", "bitwise") for x in ("And", "Or", "Not")}
_SAME |= {"clamp": "Clip", "hardtanh": "Clip", "isnan": "IsNaN", "isinf": "IsInf"}
_REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "amax": "ReduceMax", "amin": "ReduceMin"}
# These only move values about, so torch itself applies them to the values' places. Each has the
# positions of the arguments that it moves.
_MOVE_ONE = (
    "alias cat clone detach diagonal expand flip gather index index_select permute repeat select "
    "slice split_with_sizes squeeze unfold unsqueeze view"
)
_MOVES: dict[str, tuple[int, ...]] = dict.fromkeys(_MOVE_ONE.split(), (0,))
_MOVES |= {"copy": (0, 1), "select_scatter": (0, 1), "slice_scatter": (0, 1), "index_put": (0, 2)}


class Translator:
    """Each public method is the operator of its name, with the arguments that it has in ATen."""

    def __init__(self, tracer: Any) -> None:
        self._tracer = tracer

    def _onnx(self, name: str, *inputs: Any, **attributes: Any) -> Any:
        return OPERATORS[name](self._tracer, attributes, *inputs)

    def _reduce(self, name: str, x: Any, dim: Any = None, keepdim: bool = False, **_: Any) -> Any:
        axes = [dim] if isinstance(dim, int) else dim
        return self._onnx(name, x, axes=axes, keepdims=keepdim)

    def _find(self, name: str) -> Function:
        if name in _SAME:
            return partial(self._onnx, _SAME[name])
        if name in _REDUCTIONS:
            return partial(self._reduce, _REDUCTIONS[name])
        if (method := getattr(self, name.lstrip("_"), None)) is None:
            random = "rand" in name or name in ("normal", "multinomial", "bernoulli")
            raise ValueError("we lack it" + ". Give its deterministic action" * random)
        return method

    def add(self, x: Any, y: Any, alpha: float = 1) -> Any:
        return self._onnx("Add", x, self._onnx("Mul", y, alpha))

    def sub(self, x: Any, y: Any, alpha: float = 1) -> Any:
        return self._onnx("Sub", x, self._onnx("Mul", y, alpha))

    def div(self, x: Any, y: Any, rounding_mode: str | None = None) -> Any:
        if rounding_mode:
            raise ValueError("it rounds a value that depends on the observation")
        return self._onnx("Div", x, y)

    def ne(self, x: Any, y: Any) -> Any:
        return self._onnx("Not", self._onnx("Equal", x, y))

    def rsqrt(self, x: Any) -> Any:
        return self._onnx("Pow", x, -0.5)

    def expm1(self, x: Any) -> Any:
        return self.sub(self._onnx("Exp", x), 1)

    def log1p(self, x: Any) -> Any:
        return self._onnx("Log", self.add(x, 1))

    def addmm(self, bias: Any, x: Any, weight: Any, beta: float = 1, alpha: float = 1) -> Any:
        return self._onnx("Gemm", x, weight, bias, alpha=alpha, beta=beta)

    def elu(self, x: Any, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
        if input_scale != 1:
            return self._onnx("Mul", self._onnx("Celu", x, alpha=alpha), scale)
        return self._onnx("Selu", x, alpha=alpha, gamma=scale)

    def celu(self, x: Any, alpha: float = 1) -> Any:
        return self._onnx("Celu", x, alpha=alpha)

    def gelu(self, x: Any, approximate: str = "none") -> Any:
        return self._onnx("Gelu", x, approximate=approximate.encode())

    def leaky_relu(self, x: Any, negative_slope: float = 0.01) -> Any:
        return self._onnx("LeakyRelu", x, alpha=negative_slope)

    def softplus(self, x: Any, beta: float = 1, threshold: float = 20) -> Any:
        return self.div(self._onnx("Softplus", self._onnx("Mul", x, beta)), beta)

    def softmax(self, x: Any, dim: int, half_to_float: bool) -> Any:
        return self._onnx("Softmax", x, axis=dim)

    def log_softmax(self, x: Any, dim: int, half_to_float: bool) -> Any:
        return self._onnx("LogSoftmax", x, axis=dim)

    def argmax(self, x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
        x = rearranged(np.ravel, x) if dim is None else x
        return self._onnx("ArgMax", x, axis=dim or 0, keepdims=keepdim)

    def max(self, x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
        largest = self._reduce("ReduceMax", x, dim, keepdim)
        return largest if dim is None else [largest, self.argmax(x, dim, keepdim)]

    def any(self, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
        return self._onnx(
            "Greater", self._reduce("ReduceSum", self._onnx("Abs", x), dim, keepdim), 0
        )

    def var(self, x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
        mean = self._reduce("ReduceMean", x, dim, True)
        squares = self._reduce("ReduceSum", self._onnx("Pow", self.sub(x, mean), 2), dim, keepdim)
        return self.div(squares, x.size // mean.size - (1 if correction is None else correction))

    def linalg_vector_norm(self, x: Any, ord: float = 2, *reduced: Any, **named: Any) -> Any:
        powers = self._onnx("Pow", self._onnx("Abs", x), ord)
        return self._onnx("Pow", self._reduce("ReduceSum", powers, *reduced, **named), 1 / ord)

    def native_layer_norm(self, x: Any, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
        weight = 1 if weight is None else weight
        return [self._onnx("LayerNormalization", x, weight, bias, axis=-len(shape), epsilon=eps)]

    def native_batch_norm_legit_no_training(
        self, x: Any, weight: Any, bias: Any, mean: Any, var: Any, momentum: float, eps: float
    ) -> Any:
        weight, bias = 1 if weight is None else weight, 0 if bias is None else bias
        return [self._onnx("BatchNormalization", x, weight, bias, mean, var, epsilon=eps)]

    def native_batch_norm(self, *given: Any) -> Any:
        return self.native_batch_norm_legit_no_training(*given[:5], *given[6:])

    def convolution(self, x: Any, kernel: Any, bias: Any, *settings: Any) -> Any:
        strides, padding, dilations, transposed, _, groups = settings
        if transposed:
            raise ValueError("it is transposed")
        attributes = {"strides": strides, "pads": padding * 2, "dilations": dilations}
        return convolution(self._tracer, attributes | {"group": groups}, x, kernel, bias)

    def constant_pad_nd(self, x: Any, pad: Any, value: float = 0) -> Any:
        pairs = np.reshape([*pad, *[0] * (2 * x.ndim - len(pad))], (-1, 2))[::-1]
        return self._onnx("Pad", x, pairs.T, value)

    def to_copy(self, x: Any, dtype: Any = None, **_: Any) -> Any:
        if dtype is None or dtype.is_floating_point:
            return x
        return self._onnx(
            "Cast", x, to=TensorProto.BOOL if dtype is torch.bool else TensorProto.INT64
        )

    def full_like(self, x: Any, value: float, dtype: Any = None, **_: Any) -> Any:
        return torch.full(x.shape, value, dtype=dtype or torch.float32)


def translate(tracer: Any, module: fx.GraphModule, inputs: list[Any]) -> list[Any]:
    """Its outputs. A value is a `Shaped` if it depends on the inputs, and otherwise torch's."""
    translator, given = Translator(tracer), iter(inputs)
    values: dict[fx.Node, Any] = {}
    for node in module.graph.nodes:
        args: Any = fx.map_arg(node.args, values.__getitem__)
        kwargs: Any = fx.map_arg(node.kwargs, values.__getitem__)
        if node.op == "output":
            return _in_numpy(list(args[0]))
        if node.op == "placeholder":
            values[node] = next(given)
        elif node.op == "get_attr":
            values[node] = operator.attrgetter(node.target)(module).detach()
        elif node.target is operator.getitem:
            values[node] = args[0][args[1]]
        else:
            traced = any(isinstance(values[each], Shaped) for each in node.all_input_nodes)
            values[node] = _call(translator, node.target, traced, args, kwargs)
    raise ValueError("its graph has no output")


def _call(translator: Translator, target: Any, traced: bool, args: Any, kwargs: Any) -> Any:
    name = target.overloadpacket.__name__
    try:
        if not traced and torch.Tag.nondeterministic_seeded not in target.tags:
            return target(*args, **kwargs)
        if name in _MOVES:
            return _moved(target, _MOVES[name], args, kwargs)
        return translator._find(name)(*_in_numpy(list(args)), **kwargs)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"it uses the operator {name}, and {error}") from None


def _moved(target: Any, positions: tuple[int, ...], args: Any, kwargs: Any) -> Any:
    listed = isinstance(args[0], list)  # As for cat.
    moving = args[0] if listed else [args[i] for i in positions]
    for other in (each for i, each in enumerate(args) if i not in positions):
        if any(isinstance(x, Shaped) for x in (other if isinstance(other, list) else [other])):
            raise ValueError("its index depends on the observation")
    moving = _in_numpy(list(moving))
    whole = rearranged(lambda *parts: np.hstack(list(map(np.ravel, parts))), *moving)
    runs = np.split(whole.places, np.cumsum([each.size for each in moving])[:-1])
    places = [torch.tensor(run.reshape(x.shape)) for run, x in zip(runs, moving, strict=True)]
    replaced = {0: places} if listed else dict(zip(positions, places, strict=True))
    result = target(*(replaced.get(i, each) for i, each in enumerate(args)), **kwargs)
    if isinstance(result, list):
        return [Shaped(whole.row, each.numpy()) for each in result]
    return Shaped(whole.row, result.numpy())


def _in_numpy(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_in_numpy, value))
    return value.numpy() if isinstance(value, Tensor) else value
