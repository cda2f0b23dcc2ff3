"""Columns of cells as numbers, parsed by Polars. This is the only file that knows that library."""

import re
import signal
import threading
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import dateutil.parser
import numpy as np
import polars as pl

from option_zoo.base import Array, OptionZooError
from option_zoo.logs.header import FLAGS, Names

# Polars takes over SIGINT as it is imported, after which Ctrl-C cannot end a wait for input.
if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT):
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))

Cells = pl.Series

_TRUE = "true t yes y on x wahr vrai verdadero verdadeiro vero waar истина"
_FALSE = "false f no n off falsch faux falso onwaar ложь"
_WORDS = dict.fromkeys(_TRUE.split(), 1.0) | dict.fromkeys(_FALSE.split(), 0.0)
_PRINTED = re.compile(r"(?:[\w.,]+\(\[*|\[+|'|=\"?)(.*?)[\])\"]*")  # np.float32(1), [1] or '1
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:[,'’ ]\d{3})+(?:\.\d*)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_MOMENT = (
    r"^(?<day>.*?)[T_ ]*(?:(?<hours>\d{1,2}):)?(?<minutes>\d{1,2}):(?<seconds>\d\d(?:[.,:]\d*)?)"
    r" ?(?<half>[AaPp][Mm])? ?[A-Z]*(?:(?<zone>[+-]\d\d):?(?<zone_minutes>\d\d)?)?(?: \d{4})?$"
)
_DAY = 86_400


def split(text: str, separator: str, width: int, kinds: Mapping[int, Any]) -> dict[int, Cells]:
    """Some columns of lines that hold no quotes, as `str`, `np.float32` or `np.float64`.

    A cell that is blank, absent or not plainly of its kind is null.
    """
    types = {str: pl.String, np.float32: pl.Float32, np.float64: pl.Float64}
    schema = {str(i): types[kinds.get(i, str)] for i in range(width)}
    frame = pl.read_csv(
        text.encode(),
        has_header=False,
        separator=separator,
        schema=schema,
        columns=sorted(kinds),
        quote_char=None,
        ignore_errors=True,
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )
    return {i: frame[str(i)] for i in kinds}


def of_column(column: Any) -> Cells:
    """From a DataFrame of any library. It marks a blank as NaN."""
    values = np.asarray(column)
    if values.dtype.kind in "mM":
        values = (values - values.dtype.type(0, "s")) / np.timedelta64(1, "s")
    if values.dtype.kind in "biuf":
        return pl.Series(values.astype(float), nan_to_null=True)
    texts = pl.Series(list(map(str, values)), dtype=pl.String)
    return texts.replace(["nan", "None", "<NA>", "NaT"], [None] * 4)


def joined(parts: Sequence[Cells]) -> Cells:
    return pl.concat(parts)


def matrix(columns: Sequence[Cells]) -> Array:
    frame = pl.DataFrame({str(i): column for i, column in enumerate(columns)})
    return frame.to_numpy(order="c", writable=True)


def counted(cells: Cells) -> Counter[str]:
    counts = cells.cast(pl.String).drop_nulls().value_counts().rows()
    return Counter({text: count for text, count in counts if text.strip()})


def numbers(cells: Cells, name: str, names: Names, label: str) -> Array:
    """Of our column `name`, or of any other if that is "". A blank flag is false."""
    words = _WORDS
    if name == "option":
        words = {option.casefold(): float(i) for i, option in enumerate(names.option_names)}
    blank = 0.0 if name in FLAGS else np.nan

    def parse(text: str) -> float:
        text = unicodedata.normalize("NFKC", text).strip().strip("\x1a")
        if name and _AMBIGUOUS.fullmatch(text):
            raise OptionZooError(
                f"{label} has {text[:-4]} and {text[-3:]} in one cell of {name}, parted by a mark "
                "that is not its decimal one. Save it without separators of thousands."
            )
        return _number(text, words) if text else blank

    return _converted(cells, parse, blank)


def _converted(cells: Cells, parse: Callable[[str], float], blank: float = np.nan) -> Array:
    """`parse` is given each different text that is not plainly a number."""
    found = cells.cast(pl.Float64, strict=False)
    if found.null_count() > cells.null_count():
        odd = cells.filter(found.is_null()).drop_nulls().unique()
        parsed = pl.Series([parse(text) for text in odd], dtype=pl.Float64)
        found = found.fill_null(cells.replace_strict(odd, parsed, default=None))
    return found.fill_null(blank).to_numpy(writable=True)


def _number(text: str, words: Mapping[str, float]) -> float:
    if text.casefold() not in words and (printed := _PRINTED.fullmatch(text)):
        text = printed[1]
    if text.casefold() in words:
        return words[text.casefold()]
    text = re.sub(r"^\((.*)\)$|^[−–](.*)", r"-\1\2", text)
    if _GROUPED.fullmatch(text):
        text = re.sub(r"[^\d.+-]", "", text)
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return np.nan


def labels(cells: Cells) -> Array:
    """Numbers that are equal where the cells are."""

    def parse(text: str) -> float:
        with suppress(ValueError):
            return float(text)
        return float(zlib.crc32(text.strip().encode())) if text.strip() else np.nan

    return _converted(cells, parse)


def times(cells: Cells, names: Names, label: str) -> Array:
    """Numbers as they are, and dates or times of day as seconds."""
    present = cells.drop_nulls()
    if (
        cells.dtype == pl.String
        and present.str.contains(":", literal=True).sum() > len(present) / 2
    ):
        found = _moments(cells.str.strip_chars().str.extract_groups(_MOMENT).struct.unnest())
    else:
        found = numbers(cells, "time", names, label)
    if np.isfinite(found).sum() < len(present) / 2:
        raise OptionZooError(
            f"{label} has times such as {present[len(present) // 2]!r:.40}, which cannot be read. "
            "Log a number, in any unit, or a date like 2026-01-31 23:59:59.123, or no time at all."
        )
    return found


def _moments(parts: pl.DataFrame) -> Array:
    def part(name: str) -> Array:
        return parts[name].str.replace("[,:]", ".").cast(pl.Float64, strict=False).to_numpy()

    half = parts["half"].str.to_lowercase().fill_null("").to_numpy()
    hours = np.nan_to_num(part("hours"))
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "pm"))
    zone = np.nan_to_num(part("zone"))
    minutes = part("minutes") - np.copysign(np.nan_to_num(part("zone_minutes")), zone)
    seconds = 3600 * (hours - zone) + 60 * minutes + part("seconds")
    days = parts["day"].drop_nulls().unique().to_list()
    # Whether the day or the month comes first matters only for the order, so take the closer dates.
    readings = [[_day(text, day_first) for text in days] for day_first in (False, True)]
    best = min(readings, key=lambda each: np.nan_to_num(np.abs(np.diff(np.sort(each)))).sum())
    if np.isnan(best).all():  # Only the time of day is known.
        known = np.isfinite(seconds)
        seconds[known] = np.unwrap(seconds[known], period=_DAY)
        return seconds
    found = parts["day"].replace_strict(days, best, default=None, return_dtype=pl.Float64)
    return _DAY * found.to_numpy() + seconds


def _day(text: str, day_first: bool) -> float:
    if elapsed := re.fullmatch(r"(\d+) days?[,.]?", text):
        return float(elapsed[1])
    if not text:
        return np.nan
    text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    day_first = day_first and not re.match(r"\d{4}", text)
    try:
        date = dateutil.parser.parse(text, dayfirst=day_first, default=datetime(2000, 1, 1))
    except (ValueError, OverflowError):
        return np.nan
    return float(date.toordinal() - datetime(2000, 1, 1).toordinal())
