"""From a policy to a checked file."""

import math
from pathlib import Path

from option_zoo.base import OptionZooError
from option_zoo.base.process import own_settings
from option_zoo.export.build import build
from option_zoo.export.check import check
from option_zoo.export.controller import Controller
from option_zoo.export.metadata import Metadata
from option_zoo.export.wiring import ExportOptions, wire
from option_zoo.runtime.spec.architecture import MOST_WEIGHTS
from option_zoo.storage.atomic import check_writable, write_file
from option_zoo.storage.weights import Weighted


def checked_graph(
    policy: Weighted, settings: ExportOptions, most: int = MOST_WEIGHTS
) -> tuple[bytes, Metadata]:
    """It may hold `most` weights and entries of tables."""
    layout = policy.hierarchy.architecture
    acting = (x for name, x in layout.stored().items() if not name.startswith("experience."))
    entries = layout.chooser.table_entries
    if (count := sum(math.prod(each.shape) for each in acting) + entries) > most:
        parts = ", ".join(kind for _, kind, _ in layout.chooser.describe())
        cause = f" The table of its {parts} takes {entries:,}." if entries else ""
        raise OptionZooError(
            f"The controller would hold {count:,} numbers, and this kind of file may hold "
            f"{most:,}.{cause}"
        )
    data = build(policy.hierarchy, metadata := wire(policy, settings))
    with own_settings():
        check(Controller(data, "The exported file"), policy.hierarchy)
    return data, metadata


def write_controller(path: Path, policy: Weighted, settings: ExportOptions) -> None:
    if path.suffix.lower() != ".onnx":
        raise OptionZooError(f"The controller's file name must end in .onnx, unlike {path}.")
    check_writable(path.parent)
    write_file(path, checked_graph(policy, settings)[0])
