"""A controller file, with all of its metadata checked."""

from pathlib import Path

from option_zoo.export.metadata import Metadata
from option_zoo.hardware.controller import ControllerFile
from option_zoo.storage.parsing import read_bytes


class Controller(ControllerFile[Metadata]):
    def __init__(self, data: bytes, source: str) -> None:
        super().__init__(data, source, Metadata.from_properties)

    @classmethod
    def open(cls, path: Path) -> "Controller":
        return cls(read_bytes(path), str(path))
