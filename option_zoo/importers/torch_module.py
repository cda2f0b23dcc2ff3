"""A torch module or TorchScript, by way of the tracer under `torch.export`.

That records one step as pure operators, and refuses a branch that depends on the input. A module's
state is those of its tensors that a step overwrites.
"""

import copy
import inspect
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.proxy_tensor import make_fx

from option_zoo.base import Array, OptionZooError
from option_zoo.importers.aten import translate
from option_zoo.importers.shaped import Shaped, as_row
from option_zoo.importers.source import Computation, Source
from option_zoo.runtime.tracing import Traced, Tracer

_RECURRENT = {"LSTM", "GRU", "RNN", "LSTMCell", "GRUCell", "RNNCell"}
# We have steadier forms of these than their decompositions, which overflow.
_WHOLE = (torch.ops.aten.celu.default, torch.ops.aten.mish.default, torch.ops.aten.softplus.default)


def open_module(module: nn.Module) -> Source:
    """A copy of it runs, in evaluation mode. Of several outputs, the first counts."""
    label = f"the torch module {_class_name(module)}"
    return Source(label, partial(computation_of, module, label))


def computation_of(module: nn.Module, label: str, width: int) -> Computation:
    with _plain_torch():
        stepper = _Stepper(module, label, width)
        graph = stepper.graph()
    _, *slots = graph.graph.find_nodes(op="placeholder")
    # A tensor that is overwritten but never read is only a record.
    shapes = {i: x.shape for i, x in enumerate(stepper.state.values()) if slots[i].users}
    stepper.check_state([list(stepper.state)[i] for i in shapes])

    def trace(tracer: Tracer, x: Traced) -> Any:
        inputs: list[Any] = [Shaped(x, np.arange(width)[None]), *[None] * len(slots)]
        start = width
        for i, shape in shapes.items():
            places = np.arange(start, start := start + math.prod(shape))
            inputs[i + 1] = Shaped(x, places.reshape(shape))
        action, *states = translate(tracer, graph, inputs)
        return tracer.concat([as_row(each) for each in (action, *(states[i] for i in shapes))])

    return Computation(trace, stepper.run, sum(map(math.prod, shapes.values())))


@cache
def _decompositions() -> Any:
    table = torch.export.default_decompositions().materialize()
    return {key: value for key, value in table.items() if key not in _WHOLE}


@contextmanager
def _plain_torch() -> Iterator[None]:
    """With no fused kernels, which a tracer cannot see into."""
    with (
        warnings.catch_warnings(action="ignore"),
        torch.no_grad(),
        torch.random.fork_rng([]),
        torch.jit.optimized_execution(False),
        torch.backends.mkldnn.flags(enabled=False),
    ):
        yield


class _Stepper:
    """Runs copies of a module on one row at a time, in float64 if it takes that."""

    def __init__(self, module: nn.Module, label: str, width: int) -> None:
        self._module, self._label = module, label
        self.state: dict[str, Tensor] = {}
        for dtype in (torch.float64, torch.float32):
            self._example, own = torch.ones(1, width, dtype=dtype), self._copy()
            before = {name: (x, x._version) for name, x in _tensors(own).items()}
            try:
                self._result = own(self._example.clone())
                _first(self._result).numpy()
                break
            except Exception as error:
                failure = error
        else:
            cause = str(failure).strip().rpartition("\n")[2]
            raise OptionZooError(
                f"{label} does not give a tensor for {width} values: {cause:.200}. Say what it "
                "reads with inputs and history."
            ) from failure
        for name, now in _tensors(own).items():
            was, version = before.get(name, (now, now._version))
            changed = was._version != version or was.data_ptr() != now.data_ptr()
            if changed and was.shape == now.shape:
                self.state[name] = torch.zeros_like(now)

    def _copy(self) -> nn.Module:
        """At the start of an episode."""
        tensors = _tensors(self._module).values()
        # A buffer or a cached result that is part of a graph cannot be copied as it is.
        memo = {id(x): x.detach().clone() for x in tensors if not x.is_leaf}
        own = copy.deepcopy(self._module, memo).cpu().eval()
        if any(x.dtype in (torch.float16, torch.bfloat16) for x in own.parameters()):
            own.float()
        _set(own, self.state)
        return own

    def check_state(self, names: list[str]) -> None:
        module, label = self._module, self._label
        recurrent = any(map(_is_recurrent, module.modules()))
        for name in names if not recurrent else ():
            if _tensors(module)[name].any():
                raise OptionZooError(
                    f"{label} changes its tensor {name!r} at each step, and it is not 0 now. State "
                    "is 0 at a reset, so reset it. If it is a running statistic, freeze it."
                )
        if recurrent and not names and isinstance(self._result, tuple) and _takes_more(module):
            raise OptionZooError(
                f"{label} is recurrent, and leaves its state to its caller. Keep that in buffers, "
                "or export it to ONNX with h_in and h_out."
            )

    def graph(self) -> fx.GraphModule:
        """From the input and the state to the action and the next state."""
        own = self._copy()

        def step(x: Tensor, *state: Tensor) -> list[Tensor]:
            _set(own, dict(zip(self.state, state, strict=True)))
            action, after = _first(own(x.clone())), _tensors(own)
            return [action, *(after[name] for name in self.state)]

        examples = self._example, *self.state.values()
        try:
            # A recurrent layer opens into operators that work in place, so it takes two passes.
            opened = make_fx(torch.func.functionalize(step))(*examples)
            graph = make_fx(torch.func.functionalize(opened), _decompositions())(*examples)
        except Exception as error:
            if "_local_scalar_dense" in str(error) or "data-dependent" in str(error):
                raise OptionZooError(
                    f"{self._label} branches on its input, or takes a number out of a tensor. "
                    "Write that with torch.where."
                ) from None
            raise OptionZooError(f"torch cannot trace {self._label}: {error!s:.300}") from error
        graph.graph.eliminate_dead_code()
        return graph

    def run(self, rows: Array) -> Array:
        try:
            with _plain_torch():
                own, inputs = self._copy(), torch.tensor(rows, dtype=self._example.dtype)
                return np.array([_first(own(x[None])).numpy().flatten() for x in inputs])
        except Exception as error:
            raise OptionZooError(f"{self._label} fails on some inputs: {error!s:.200}") from error


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    """All but its parameters, by their paths."""
    found = dict(module.named_buffers(remove_duplicate=False))
    for path, each in module.named_modules():
        plain = {name: x for name, x in vars(each).items() if isinstance(x, Tensor)}
        found |= {f"{path}.{name}".lstrip("."): x for name, x in plain.items()}
    return found


def _set(module: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    owners = dict(module.named_modules(remove_duplicate=False))
    for path, value in tensors.items():
        owner, _, name = path.rpartition(".")
        setattr(owners[owner], name, value.clone())


def _class_name(module: nn.Module) -> str:
    return getattr(module, "original_name", type(module).__name__)


def _is_recurrent(module: nn.Module) -> bool:
    return isinstance(module, nn.RNNBase | nn.RNNCellBase) or _class_name(module) in _RECURRENT


def _takes_more(module: nn.Module) -> bool:
    """Whether it has an argument besides the observation."""
    if schema := getattr(module.forward, "schema", None):  # TorchScript's, which counts `self`.
        return len(schema.arguments) > 2
    return len(inspect.signature(module.forward).parameters) > 1


def _first(result: Any) -> Tensor:
    if isinstance(result, Mapping | tuple | list):
        return _first(next(iter(result.values() if isinstance(result, Mapping) else result)))
    return result
