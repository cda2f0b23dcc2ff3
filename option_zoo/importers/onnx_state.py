"""Which inputs of an ONNX graph are its own outputs, fed back."""

import re
from collections.abc import Sequence

_WHEN = {"in", "out", "input", "output", "next", "new", "prev", "last", "initial", "final"}


def _stem(name: str) -> str:
    """What "h_in" and "h_out" have in common, or "h0" and "hn"."""
    words = re.findall(r"[a-z]+|\d+", re.sub(r"^([hc])_?[0n]$", r"\1", str(name).lower()))
    return " ".join(word for word in words if word not in _WHEN)


def fed_back(inputs: Sequence[str], outputs: Sequence[str], recurrent: bool) -> dict[str, str]:
    """The output for each such input: by their names, or else by their order after the first.

    The order counts only in a graph with a `recurrent` layer. Others have spare inputs and outputs.
    """
    by_stem = {stem: name for name in outputs if re.search("[a-z]", stem := _stem(name))}
    pairs = {name: by_stem[_stem(name)] for name in inputs if _stem(name) in by_stem}
    if len(set(pairs.values())) < len(pairs) or len(pairs) in (len(inputs), len(outputs)):
        pairs = {}
    if recurrent and not pairs and len(inputs) == len(outputs):
        return dict(zip(inputs[1:], outputs[1:], strict=True))
    return pairs
