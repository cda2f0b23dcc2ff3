"""ONNX's recurrent layers, and convolutions, which become dense layers."""

import math
from typing import Any

import numpy as np

from option_zoo.base import Array
from option_zoo.importers.onnx_operators import operator
from option_zoo.importers.shaped import Shaped, as_row, constant, rearranged, small
from option_zoo.runtime.spec.ops import Function, Value

MOST_DENSE = 4_000_000  # The weights of the dense layer that stands for a convolution.
RECURRENT = ("LSTM", "GRU", "RNN")


def _runs(t: Any, x: Value, count: int) -> list[Value]:
    return [t.columns(run)(x) for run in np.arange(x.width).reshape(count, -1)]


def _lstm_cell(t: Any, a: Any, w: Array, r: Array, biases: Array) -> Function:
    weight, bias, size = np.vstack([w.T, r.T]), biases.sum(0), r.shape[1]

    def cell(x: Value, h: Value, c: Value) -> list[Value]:
        gates = t.matmul(t.concat([x, h]), weight) + bias
        write, show, keep = _runs(t, t.sigmoid(t.columns(range(3 * size))(gates)), 3)
        c = keep * c + write * t.tanh(t.columns(range(3 * size, 4 * size))(gates))
        return [show * t.tanh(c), c]

    return cell


def _gru_cell(t: Any, a: Any, w: Array, r: Array, biases: Array) -> Function:
    gated = 2 * r.shape[1]
    weight, bias = np.vstack([w[:gated].T, r[:gated].T]), biases[:, :gated].sum(0)

    def cell(x: Value, h: Value) -> list[Value]:
        keep, reset = _runs(t, t.sigmoid(t.matmul(t.concat([x, h]), weight) + bias), 2)
        if a.get("linear_before_reset"):
            recalled = reset * (t.matmul(h, r[gated:].T) + biases[1, gated:])
        else:
            recalled = t.matmul(reset * h, r[gated:].T) + biases[1, gated:]
        new = t.tanh(t.matmul(x, w[gated:].T) + biases[0, gated:] + recalled)
        return [new + keep * (h - new)]

    return cell


def _plain_cell(t: Any, a: Any, w: Array, r: Array, biases: Array) -> Function:
    weight, bias = np.vstack([w.T, r.T]), biases.sum(0)
    return lambda x, h: [t.tanh(t.matmul(t.concat([x, h]), weight) + bias)]


def _recurrent(make: Function, activations: list[bytes], count: int) -> Function:
    """The operator for a cell that has `count` states."""

    def run(t: Any, a: Any, x: Any, w: Any, r: Any, *optional: Any) -> list[Any]:
        bias, lengths, *initial, peepholes = (*optional, *[None] * 5)[: 3 + count]
        usual = {"direction": b"forward", "activations": activations, "layout": 0}
        usual |= {"clip": None, "input_forget": 0}
        for name in (name for name, value in usual.items() if a.get(name, value) != value):
            raise ValueError(f"its {name} is not the usual one")
        if peepholes is not None or x.ndim != 3 or x.shape[1] != 1:
            raise ValueError("it has peepholes, or a batch of more than one")
        if lengths is not None and constant(lengths).tolist() != [x.shape[0]]:
            raise ValueError("it stops short of its sequence's end")
        if x.shape[0] == 1 and not any(isinstance(each, Shaped) for each in initial):
            raise ValueError(
                "it is recurrent, but its state is no input. Export it with h_in and h_out, as "
                "rsl_rl does"
            )
        (w,), (r,) = constant(w), constant(r)
        size = r.shape[1]
        cell = make(
            t, a, w, r, np.zeros((2, len(w))) if bias is None else constant(bias).reshape(2, -1)
        )
        states = [t.in_every_row(np.zeros(size) if s is None else as_row(s)) for s in initial]
        shown = []
        for step in range(x.shape[0]):
            states = cell(as_row(rearranged(lambda p, step=step: p[step], x)), *states)
            shown.append(states[0])
        last = [Shaped.of(each, (1, 1, size)) for each in states]
        return [Shaped.of(t.concat(shown), (len(shown), 1, 1, size)), *last]

    return run


operator("LSTM")(_recurrent(_lstm_cell, [b"Sigmoid", b"Tanh", b"Tanh"], 2))
operator("GRU")(_recurrent(_gru_cell, [b"Sigmoid", b"Tanh"], 1))
operator("RNN")(_recurrent(_plain_cell, [b"Tanh"], 1))


@operator("Conv")
def convolution(t: Any, a: Any, x: Any, kernel: Any, bias: Any = None) -> Any:
    kernel, rank, groups = constant(kernel), x.ndim - 2, a.get("group", 1)
    if a.get("auto_pad", b"NOTSET") not in (b"NOTSET", b"VALID") or x.shape[0] != 1:
        raise ValueError("it has automatic padding, or a batch of more than one")
    strides, dilations = (a.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads = np.reshape(a.get("pads", [0] * 2 * rank), (2, rank)).T
    small([x.shape[1], *(x.shape[2:] + abs(pads).sum(1))])
    # The place of each value that a window covers. Padding has the place after the last.
    places = np.arange(x.size).reshape(x.shape[1:])
    places = np.pad(places, [(0, 0), *pads], constant_values=x.size)
    reach = [(k - 1) * d + 1 for k, d in zip(kernel.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(places, reach, tuple(range(1, rank + 1)))
    windows = windows[(slice(None), *(slice(None, None, n) for n in (*strides, *dilations)))]
    shape = small((1, len(kernel), *windows.shape[1 : rank + 1]))
    if (size := math.prod(shape)) * max(x.size, kernel[0].size) > MOST_DENSE:
        raise ValueError(
            f"as a dense layer, the convolution takes more than {MOST_DENSE:,} weights"
        )
    positions = size // len(kernel)
    windows = windows.reshape(groups, kernel.shape[1], positions, -1).transpose(0, 2, 1, 3)
    rows = windows.reshape(groups, positions, -1).repeat(len(kernel) // groups, 0)
    dense = np.zeros((x.size + 1, size), kernel.dtype)
    dense[rows, np.arange(size).reshape(-1, positions, 1)] = kernel.reshape(len(kernel), 1, -1)
    y = t.matmul(as_row(x), dense[:-1])
    return Shaped.of(y if bias is None else y + constant(bias).repeat(positions), shape)
