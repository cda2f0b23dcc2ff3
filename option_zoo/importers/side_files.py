"""The weights that an ONNX file keeps in another file, as torch's exporter writes them."""

from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from onnx import TensorProto

from option_zoo.base import OptionZooError
from option_zoo.storage.parsing import read_bytes


def read_side_files(tensors: Iterable[TensorProto], path: Path, room: int) -> list[bytes]:
    """Move their values into the tensors, up to `room` bytes. Returns the files that were read."""
    files: dict[str, bytes] = {}
    unread = room
    for tensor in tensors:
        if tensor.data_location != TensorProto.EXTERNAL:
            continue
        place = {each.key: each.value for each in tensor.external_data}
        if (name := place.get("location", "")) not in files:
            files[name] = read_bytes(_beside(path, name), unread)
            unread -= len(files[name])
        try:
            start = int(place.get("offset", 0))
            stop = start + int(place.get("length", len(files[name]) - start))
        except ValueError:
            start = stop = -1
        if not 0 <= start <= stop <= len(files[name]):
            raise OptionZooError(
                f"{path.parent / name} lacks the tensor {tensor.name!r:.60}. It is cut short, or "
                f"belongs to another export than {path.name}."
            )
        if (room := room - (stop - start)) < 0:  # Tensors may overlap.
            raise OptionZooError(f"{path} is too large: its tensors are past the limit.")
        tensor.raw_data, tensor.data_location = files[name][start:stop], TensorProto.DEFAULT
        del tensor.external_data[:]
    return list(files.values())


def _beside(path: Path, name: str) -> Path:
    """A link counts only if it leads to where the graph itself lies, as in the Hub's cache."""
    plain = isinstance(name, str) and name.isprintable() and len(PureWindowsPath(name).parts) == 1
    homes = path.parent.resolve(), path.resolve().parent
    if not plain or (path.parent / name).resolve().parent not in homes:
        raise OptionZooError(
            f"{path} keeps its weights in {name!r:.80}, but external data is read only from a file "
            "beside the graph."
        )
    if not (side := path.parent / name).exists():
        raise OptionZooError(f"{path} keeps its weights in {name!r:.80}. Put that file beside it.")
    return side
