"""Opening an ONNX graph with onnxruntime."""

import os
from contextlib import suppress
from typing import Any

from option_zoo.base.process import environment


def open_session(data: bytes, foreign: bool = False) -> Any:
    """A session on one thread. Nothing of a `foreign` graph is worked out until it is run."""
    with environment(ORT_DISABLE_TELEMETRY=os.environ.get("ORT_DISABLE_TELEMETRY", "1")):
        import onnxruntime  # It reads that variable as it loads.

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = settings.inter_op_num_threads = 1
        if foreign:
            settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            settings.log_severity_level = 4  # Its errors are raised as well.
        return onnxruntime.InferenceSession(
            data, settings, providers=["CPUExecutionProvider"], enable_fallback=False
        )


def open_controller(data: bytes) -> Any:
    """The optimiser of onnxruntime 1.19 breaks the controllers of our first release."""
    with suppress(Exception):
        return open_session(data)
    return open_session(data, foreign=True)
