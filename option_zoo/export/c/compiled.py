"""Building the C controller on this machine, and calling it as the ONNX file is called."""

import ctypes
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from option_zoo.base import Array, OptionZooError
from option_zoo.export.c.header import extras
from option_zoo.export.controller import Controller
from option_zoo.export.metadata import Metadata
from option_zoo.hardware.controller import Outputs


def find_compiler() -> str | None:
    """One for this machine. `CC` is left alone, since it often names a board's."""
    return next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)


class Compiled(Controller):
    def __init__(
        self, compiler: str, path: Path, metadata: Metadata, flags: Sequence[str] = ()
    ) -> None:
        """The library is left beside `path`."""
        library = path.with_suffix(".so")
        command = [
            compiler,
            "-std=c99",
            "-shared",
            "-fPIC",
            *flags,
            str(path),
            "-o",
            str(library),
            "-lm",
        ]
        built = subprocess.run(command, capture_output=True, text=True, errors="replace")
        try:
            if built.returncode:
                raise OSError(built.stderr[-1000:])
            self._step = getattr(ctypes.CDLL(str(library)), f"{path.stem}_step")
        except OSError as error:
            raise OptionZooError(
                f"{compiler} could not build and load the C controller: {error}"
            ) from None
        self.metadata = metadata

    def _run(self, inputs: dict[str, Array]) -> Outputs:
        state, info = np.array(inputs["state"], np.float32), np.zeros(3, np.intc)
        given = (
            np.ascontiguousarray(inputs[x], np.float32) for x in ("obs", *extras(self.metadata))
        )
        action = np.zeros((1, len(self.metadata.actuators)), np.float32)
        arrays = state, *given, action, info
        self._step(*(ctypes.c_void_p(each.ctypes.data) for each in arrays))
        return Outputs(action, state, *info.reshape(3, 1, 1).astype(np.float32))
