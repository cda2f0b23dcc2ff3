"""Finding the driver that `--robot` names."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from option_zoo.base import OptionZooError
from option_zoo.hardware.driver import Connection, Driver

Maker = Callable[[Connection], Driver]


def need_dds(what: str) -> None:
    if find_spec("cyclonedds") is None:
        raise OptionZooError(f"{what} needs Cyclone DDS. In the clone, run: pip install '.[go2]'")


def find_driver(name: str) -> Maker:
    if name == "go2":
        need_dds("The Go2's driver")
        name = "option_zoo.hardware.go2.driver:Go2"
    module, colon, attribute = name.partition(":")
    if not (module and colon):
        raise OptionZooError(f"--robot takes go2, sim or MODULE:CLASS, not {name!r}.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, TypeError) as error:
        raise OptionZooError(f"Cannot find the driver {name}: {error}.") from None
