"""Making and saving figures, without touching pyplot's global state."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from option_zoo.base import OptionZooError
from option_zoo.base.errors import printable
from option_zoo.base.paths import Source, user_path
from option_zoo.pictures.colours import colour
from option_zoo.storage.atomic import check_writable, write_file


def plain(text: str) -> str:
    """Matplotlib would read a pair of dollar signs as a formula, and quote escape codes raw."""
    return printable(text).replace("$", r"\$")


def panels(titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    across = min(len(titles), 4)
    down = math.ceil(len(titles) / across)
    figure = Figure(figsize=(max(4 * across, 5.5), 4.2 * down + 0.4), layout="constrained")
    axes = [figure.add_subplot(down, across, i + 1) for i in range(len(titles))]
    for each, title in zip(axes, titles, strict=True):
        each.set_title(plain(title), pad=10)
    return figure, axes


def option_legend(figure: Figure, names: Sequence[str]) -> None:
    lines: list[Any] = [Line2D([], [], color=colour(i), linewidth=3) for i in range(len(names))]
    figure.legend(
        lines, list(map(plain, names)), loc="outside lower center", ncols=4, frameon=False
    )


def check_output(path: Source, suffixes: Sequence[str]) -> Path:
    path = user_path(path)
    if path.suffix.lower() not in suffixes:
        raise OptionZooError(f"The name must end in {' or '.join(suffixes)}, unlike {path}.")
    check_writable(path.parent)
    return path


def save(figure: Figure, path: Source) -> None:
    """Write a PNG or a PDF, going by the name."""
    path, data = check_output(path, (".png", ".pdf")), io.BytesIO()
    figure.savefig(data, format=path.suffix[1:].lower(), dpi=110)
    write_file(path, data.getvalue())
