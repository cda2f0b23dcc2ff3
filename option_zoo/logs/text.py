"""The lines of a text file, however it was encoded, compressed, separated and quoted."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from option_zoo.base import OptionZooError
from option_zoo.logs.header import Names
from option_zoo.storage.parsing import encoding_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zstd": zstd.open,
}
BLOCK = 8 * 2**20  # Bytes.
TOP = 2000  # The header is among so many first lines.
LONGEST_CELL = 100  # Lines.

_SAMPLE = 2**14  # Bytes.
_SEPARATORS = ",;\t| "
_UNQUOTED = "\x1f"  # Parts the cells once their quotes are gone.
_SWAP_MARKS = str.maketrans(",.", ".,")


class Header(NamedTuple):
    cells: list[str]
    separator: str  # That of the rows below it.
    rest: str  # Those rows.


def blocks(path: Path) -> Iterator[str]:
    """Whole lines, a few megabytes at a time. Bytes that are not text become U+FFFD."""
    decoder, rest = None, ""
    for data in _bytes(path):
        if decoder is None:
            decode = codecs.getincrementaldecoder(encoding_of(_sample(data)))("replace")
            decoder = io.IncrementalNewlineDecoder(decode, translate=True)
        text = rest + decoder.decode(data)
        if "\0" in text:  # A power loss leaves a run of them, after which a new line begins.
            text = re.sub("\0{2,}", "\n", text).replace("\0", "")
        end = text.rfind("\n") + 1
        if '"' in text and text.count('"', 0, end) % 2:  # A cell may go on in the next block.
            start = text.rfind("\n", 0, text.rfind('"', 0, end)) + 1
            end = start if text.count("\n", start) < LONGEST_CELL else end
        if len(data) < BLOCK:
            end = len(text)
        rest = text[end:]
        yield text[:end]
    if rest:
        yield rest


def _sample(data: bytes) -> bytes:
    """Its start, up to the end of a character."""
    end = len(data[:_SAMPLE]) // 4 * 4
    while end > 4 and data[end - 1] >= 0x80:
        end -= 4
    return data[:end]


def _bytes(path: Path) -> Iterator[bytes]:
    """All but the last piece have at least `BLOCK` of them."""
    pieces, size = [], 0
    try:
        # A compressed file that was cut short gives what it holds.
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file, suppress(EOFError):
            while piece := file.read1(BLOCK):
                pieces.append(piece)
                size += len(piece)
                if size >= BLOCK:
                    pieces.append(file.readline(BLOCK))  # Whole lines need no further copy.
                    yield b"".join(pieces)
                    pieces, size = [], 0
    except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        reason = getattr(error, "strerror", None) or error
        raise OptionZooError(f"Cannot read {path}: {reason}.") from None
    if pieces:
        yield b"".join(pieces)


def find_header(text: str, names: Names) -> Header | None:
    """The first of the lines that have the most of our names. Titles and comments are above it."""
    lines = text.split("\n", TOP)
    most, number, cells, separator = 0, 0, [], ","
    for i, line in enumerate(lines[:TOP]):
        if "option" not in line.casefold() and not names.mapped and i > 0:
            continue
        for each in (each for each in _SEPARATORS if each in line):
            found = cells_of(line, each)
            if (count := names.likeness(found)) > most:
                most, number, cells, separator = count, i, found, each
        if most >= len(names.required) and not line.startswith("#"):
            break
    if not most:
        return None
    below = lines[number + 1 :]
    row = next((line for line in below[:-1] if line.strip() and not is_comment(line)), "")
    if separator not in row and len(cells_of(row, " ")) == len(cells):
        separator = " "  # As `np.savetxt` writes them, whatever its header is.
    return Header(cells, separator, text[sum(len(line) + 1 for line in lines[: number + 1]) :])


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "//"))


def cells_of(line: str, separator: str) -> list[str]:
    line = line.lstrip("\ufeff# ")
    if separator == " ":
        line = " ".join(line.split())
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def plain_rows(text: str, header: Header) -> tuple[str, str]:
    """A line for each row, with no quotes and with decimal points; and what parts its cells."""
    separator = header.separator
    if separator == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    if '"' in text:
        text = "\n".join(_unquoted(text.split("\n"), separator, len(header.cells)))
        separator = _UNQUOTED
    sample = text[:50_000]
    if separator != "," and len(re.findall(r"\d,\d", sample)) > len(re.findall(r"\d\.\d", sample)):
        text = text.translate(_SWAP_MARKS)
    return text if text.endswith("\n") else f"{text}\n", separator


def _unquoted(lines: list[str], separator: str, width: int) -> Iterator[str]:
    """A quote that is never closed spoils only its own line."""
    start = 0
    while start < len(lines):
        following = (lines[i] for i in range(start, min(start + LONGEST_CELL, len(lines))))
        reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            cells = []
        if cells and (reader.line_num == 1 or len(cells) == width):
            start += reader.line_num
        else:
            cells = cells_of(lines[start], separator)
            start += 1
        yield _UNQUOTED.join(cells)
