"""DDS messages of a fixed size, held as the C structs that the robot's checksum covers.

Cyclone's own Python encoder takes a millisecond for such a message. Here the bytes are only moved
from their places in the struct to their places on the wire.
"""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from cyclonedds.idl import make_idl_struct
from cyclonedds.idl import types as idl
from cyclonedds.idl._support import Endianness

from option_zoo.base import Array

# Never `uint8`: Cyclone DDS 0.10.2, which the robot runs, crashes on that type's description.
_PRIMITIVES = {"u1": idl.byte, "u2": idl.uint16, "u4": idl.uint32}
_PRIMITIVES |= {"i2": idl.int16, "i4": idl.int32, "f4": idl.float32}
_HEADER = b"\x00\x01\x00\x00"  # Plain CDR, little-endian.
_REVERSED_BITS = np.packbits(np.unpackbits(np.arange(256, dtype="u1")), bitorder="little").tobytes()


def struct(name: str, /, **fields: Any) -> np.dtype:
    """`name` is its type's in DDS. A field is a type, or a type and a count."""
    return np.dtype(list(fields.items()), align=True, metadata={"name": name})


def checksum(record: Array) -> int:
    """CRC-32/MPEG-2 of every word but the last, each from its top bit.

    zlib has the same polynomial, but takes each byte from its bottom bit.
    """
    words = np.frombuffer(record.tobytes()[:-4], "<u4").astype(">u4")
    mirrored = zlib.crc32(words.tobytes().translate(_REVERSED_BITS)) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_REVERSED_BITS), "big")


def library_type(dtype: Any) -> Any:
    """The type as Cyclone's library declares and encodes it."""
    if dtype.subdtype:
        return idl.array[library_type(dtype.base), dtype.shape[0]]
    if not dtype.names:
        return _PRIMITIVES[dtype.str[1:]]
    name = dtype.metadata["name"]
    fields = {field: library_type(dtype[field]) for field in dtype.names}
    return make_idl_struct(name.rpartition("::")[2], name, fields)


def _primitives(dtype: Any, offset: int = 0) -> Iterator[tuple[int, int]]:
    """The offset and size of each, in order."""
    if dtype.subdtype:
        for index in range(dtype.shape[0]):
            yield from _primitives(dtype.base, offset + index * dtype.base.itemsize)
    elif dtype.names:
        for name in dtype.names:
            yield from _primitives(dtype[name], offset + dtype.fields[name][1])
    else:
        yield offset, dtype.itemsize


def packed_type(dtype: np.dtype) -> Any:
    """A type for a topic. A message is made from a `record` of that dtype, and holds it."""
    in_struct: list[int] = []
    on_wire: list[int] = []
    end = len(_HEADER)
    for offset, size in _primitives(dtype):
        end += -end % size  # CDR aligns each primitive, and pads no struct.
        in_struct += range(offset, offset + size)
        on_wire += range(end, end + size)
        end += size
    struct_places, wire_places = np.array(in_struct), np.array(on_wire)
    plain, packed = library_type(dtype), library_type(dtype)

    def hold(message: Any, record: Array) -> None:
        message.record = record

    def serialize(message: Any, **ignored: Any) -> bytes:
        wire = np.zeros(end, np.uint8)
        wire[wire_places] = np.frombuffer(message.record.tobytes(), np.uint8)[struct_places]
        return _HEADER + wire[len(_HEADER) :].tobytes()

    def deserialize(data: bytes) -> Any:
        if data[:2] != _HEADER[:2]:
            message = plain.deserialize(data)
            data = message.serialize(endianness=Endianness.Little, use_version_2=False)
        raw = np.zeros(dtype.itemsize, np.uint8)
        raw[struct_places] = np.frombuffer(data, np.uint8)[wire_places]
        return packed(raw.view(dtype)[0])

    packed.__init__, packed.serialize = hold, serialize
    packed.deserialize = staticmethod(deserialize)
    packed.deserialize_key = plain.deserialize_key  # For the notice that a writer has gone.
    return packed
