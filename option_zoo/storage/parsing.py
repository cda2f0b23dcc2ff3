"""Reading files that anyone may have written. Sizes and depths are checked before parsing.

The parsers themselves take minutes, gigabytes or the whole process on small, crafted inputs.
"""

import io
import json
import math
import re
import tomllib
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import yaml

from option_zoo.base import OptionZooError

# In bytes. The zoo's largest are about a hundredth of these.
LARGEST_JSON = 16 * 2**20
LARGEST_TOML = 2**20
LARGEST_WEIGHTS = 256 * 2**20
LARGEST_HEADER = 2**20  # The table of contents of a safetensors file.
DEEPEST = 32  # Brackets within brackets, or parts of a dotted key.

_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]  # The first two need a byte-order mark.

# No pattern can backtrack, so each takes time in proportion to the text.
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_TOML_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*+",
    re.DOTALL,
)


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    try:
        if limit is not None and path.exists():
            if not path.is_file():  # A pipe or a device could go on for ever.
                raise OptionZooError(f"Cannot read {path}: it is not a regular file.")
            check_size(path, path.stat().st_size, limit)
        return path.read_bytes()
    except OSError as error:
        raise OptionZooError(f"Cannot read {path}: {error.strerror}.") from error


def check_size(name: object, size: int, limit: int) -> None:
    if size > limit:
        raise OptionZooError(f"{name} is too large: {size:,} bytes, and the limit is {limit:,}.")


def read_text(path: Path, limit: int | None = None) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise OptionZooError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None


def encoding_of(data: bytes) -> str:
    """The first that fits. To choose by how usual the text looks would garble some UTF-8."""
    import charset_normalizer

    fitting = charset_normalizer.from_bytes(
        data, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    return min((each.encoding for each in fitting), key=_ENCODINGS.index, default="utf_8")


def read_typed(path: Path) -> str:
    """A small file that a person wrote, in whichever encoding their editor chose."""
    data = read_bytes(path, LARGEST_TOML)
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding_of(data)).read().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise OptionZooError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None


def _check_depth(bare: str, path: Path) -> None:
    """`bare` is the text without its strings and comments."""
    steps = (1 if c in "[{" else -1 for c in re.sub(r"[^\[\]{}]+", "", bare))
    if any(depth > DEEPEST for depth in accumulate(steps)):
        raise OptionZooError(f"{path} is nested too deeply: the limit is {DEEPEST} levels.")


def read_json(path: Path) -> Any:
    text = read_text(path, LARGEST_JSON)
    _check_depth(_JSON_STRING.sub("", text), path)
    try:
        data = json.loads(
            text, parse_float=_finite, parse_constant=_finite, object_pairs_hook=_distinct
        )
        json.dumps(data, ensure_ascii=False).encode()  # Refuses half of a surrogate pair.
    except ValueError as error:
        raise OptionZooError(f"{path} is damaged: it is not valid JSON ({error}).") from None
    return data


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"{text:.20} is not a finite number")
    return value


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError(
            f"the key {Counter(k for k, _ in pairs).most_common(1)[0][0]!r:.60} repeats"
        )
    return table


def read_toml(path: Path) -> dict[str, Any]:
    text = read_typed(path)
    bare = _TOML_STRING_OR_COMMENT.sub("", text)
    _check_depth(bare, path)
    if "." * DEEPEST in re.sub(r"[^.=,\n]+", "", bare):
        raise OptionZooError(f"{path} has a key of too many parts: the limit is {DEEPEST}.")
    try:
        data = tomllib.loads(text)
    except ValueError as error:
        problem = f"{path} is not valid TOML: {error}."
        if place := re.search(r"\(at line (\d+), column \d+\)$", str(error)):
            line = text.split("\n")[int(place[1]) - 1]
            problem += f" That line is {line!a:.120}."  # This shows a no-break space, too.
        raise OptionZooError(problem) from None
    level: list[Any] = [data]
    for _ in range(DEEPEST + 1):  # Dotted keys and brackets may each be few, and many together.
        tables = (x.values() if isinstance(x, dict) else x for x in level)
        level = [x for each in tables for x in each if isinstance(x, dict | list)]
    if level:
        raise OptionZooError(f"{path} is nested too deeply: the limit is {DEEPEST} levels.")
    return data


@dataclass(frozen=True)
class PythonTag:
    """What a YAML file's `!!python/NAME` tag is read as. Nothing is looked up, or called."""

    name: str
    value: Any


class _YamlLoader(yaml.SafeLoader):
    def construct_python(self, name: str, node: Any) -> Any:
        if isinstance(node, yaml.SequenceNode):
            values = self.construct_sequence(node, deep=True)
            return values if name == "tuple" else PythonTag(name, values)
        if isinstance(node, yaml.MappingNode):
            return PythonTag(name, self.construct_mapping(node, deep=True))
        return PythonTag(name, node.value)


_YamlLoader.add_multi_constructor("tag:yaml.org,2002:python/", _YamlLoader.construct_python)


def _check_yaml(text: str, path: Path) -> None:
    """An alias counts as all that it stands for, since a few lines of them can be gigabytes."""
    count = 0
    sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, LARGEST_TOML + 1)  # One inside its anchor is endless.
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = max(len(event.value), 1)
            count += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, count))
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unclosed.pop()
            sizes[anchor] = count - start
        if len(unclosed) > DEEPEST:
            raise OptionZooError(f"{path} is nested too deeply: the limit is {DEEPEST} levels.")
        if count > LARGEST_TOML:
            raise OptionZooError(
                f"{path} has an alias that is undefined, or that takes it past the limit of "
                f"{LARGEST_TOML:,} characters."
            )


def read_yaml(path: Path) -> Any:
    text = read_typed(path)
    try:
        _check_yaml(text, path)
        return yaml.load(text, _YamlLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = " ".join(str(error).split())
        raise OptionZooError(f"{path} is not valid YAML: {problem:.300}") from None


def as_text(cell: str) -> str:
    """For a CSV file. A spreadsheet would run a cell that begins like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
