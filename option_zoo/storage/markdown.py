"""Markdown in which a user's words stay words."""

import re
from collections.abc import Iterable, Sequence


def text(words: object) -> str:
    """One line with nothing in it that Markdown or HTML would act on."""
    line = " ".join("".join(c if c.isprintable() else " " for c in str(words)).split())
    line = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"^(\d*)([-+=.)])(?=[-=\s]|$)", r"\1\\\2", line)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [list(map(text, header)), ["---"] * len(header), *(map(text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {text(item)}" for item in items)


def code(source: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", source))])
    return f"{fence}{language}\n{source}\n{fence}"
