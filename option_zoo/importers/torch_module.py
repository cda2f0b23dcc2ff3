"""A torch module, by way of torch's own ONNX exporter."""

import copy
import io
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from option_zoo.base import Array, OptionZooError
from option_zoo.importers.onnx_graph import OnnxGraph
from option_zoo.importers.source import Source
from option_zoo.importers.tracing import Traced, Tracer


def open_module(module: nn.Module, label: str) -> Source:
    """A copy of it runs, in evaluation mode. Of several outputs, the first counts."""
    for kinds, word in (
        ((nn.RNNBase, nn.RNNCellBase), "recurrent"),
        (nn.modules.conv._ConvNd, "convolutional"),
    ):
        for layer in (each for each in module.modules() if isinstance(each, kinds)):
            name = type(layer).__name__
            raise OptionZooError(
                f"{label} is {word} ({name}). Only feed-forward layers are imported."
            )
    memo = {  # A buffer or a cached result that is part of a graph cannot be copied as it is.
        id(x): x.detach().clone()
        for each in module.modules()
        for x in (*vars(each).values(), *each.buffers(False))
        if isinstance(x, Tensor) and not x.is_leaf
    }
    own = copy.deepcopy(module, memo).cpu().float().eval()

    def run(rows: Array) -> Array:
        try:
            with torch.no_grad(), torch.random.fork_rng([]):
                return np.array([_first(own(x[None])).ravel().tolist() for x in torch.tensor(rows)])
        except Exception as error:
            raise OptionZooError(
                f"{label} does not give a tensor for {rows.shape[1]} values: {error!s:.200}. Say "
                "what it reads with inputs and history."
            ) from error

    def trace(tracer: Tracer, x: Traced) -> Any:
        run(np.ones((1, x.width), np.float32))
        file: Any = io.BytesIO()
        try:
            with warnings.catch_warnings(action="ignore"), torch.random.fork_rng([]):
                torch.onnx.export(
                    own, (torch.ones(1, x.width),), file, opset_version=17, dynamo=False
                )
        except Exception as error:
            raise OptionZooError(f"torch cannot export {label}: {error!s:.300}") from error
        return OnnxGraph(file.getvalue(), label).trace(tracer, x)

    return Source(label, trace, run)


def _first(result: Any) -> Tensor:
    if isinstance(result, Mapping | tuple | list):
        return _first(next(iter(result.values() if isinstance(result, Mapping) else result)))
    return result
