"""Reading a ROS map: the YAML file of map_server, and its image."""

import io
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from option_zoo.base import Array, OptionZooError, Schema, parse
from option_zoo.runtime.spec.skills import Signed
from option_zoo.storage.parsing import read_bytes, read_yaml

MOST_PIXELS, LARGEST_IMAGE = 25_000_000, 128 * 2**20
# map_saver draws unknown cells in a grey of this darkness, which Nav2's free_thresh of 0.25 would
# read back as free.
UNKNOWN = 0.196


class _Description(Schema):
    """The keys that say what is free. What is occupied and what is unknown both count as walls."""

    image: str = Field(min_length=1)
    resolution: float = Field(gt=1e-6, lt=1e6)
    origin: tuple[Signed, Signed, Signed]
    negate: bool
    free_thresh: float = Field(gt=0, le=1)
    mode: Annotated[
        Literal["trinary", "scale", "raw"], BeforeValidator(lambda text: str(text).lower())
    ] = "trinary"


class Floor(NamedTuple):
    """`free` is [along, across]. Its first pixel's corner is at `origin`, turned by `yaw`."""

    name: str
    free: Array
    resolution: float
    origin: complex
    yaw: float


def read_map(path: Path) -> Floor:
    if path.suffix.lower() not in (".yaml", ".yml") or not isinstance(
        keys := read_yaml(path), dict
    ):
        raise OptionZooError(
            f"{path} is not a ROS map's YAML file, which gives its image, resolution and origin."
        )
    keys = {str(key).lower(): value for key, value in keys.items()}
    ours = {key: value for key, value in keys.items() if key in _Description.model_fields}
    described = parse(_Description, ours, str(path))
    image = path.parent / described.image
    if not image.exists():  # map_saver writes the path that the image had on the robot.
        image = path.parent / PureWindowsPath(described.image).name
    shade, opaque = _pixels(image)
    if described.mode == "raw":
        free = shade / 100 < described.free_thresh
    elif described.negate:
        free = shade / 255 < described.free_thresh
    else:
        limit = UNKNOWN if described.mode == "trinary" else 1
        free = 1 - shade / 255 < min(described.free_thresh, limit)
    x, y, yaw = described.origin
    return Floor(str(path), (free & opaque)[::-1].T, described.resolution, complex(x, y), yaw)


def _pixels(path: Path) -> tuple[Array, Array]:
    """The mean of each pixel's colours, from 0 to 255, and whether it is opaque."""
    from PIL import Image

    data = io.BytesIO(read_bytes(path, LARGEST_IMAGE))
    try:
        with Image.open(data, formats=["PPM", "PNG", "BMP", "JPEG", "GIF", "TIFF"]) as image:
            if image.width * image.height > MOST_PIXELS:
                raise OptionZooError(f"{path} has more than {MOST_PIXELS:,} pixels. Crop it.")
            if image.mode.startswith("I"):  # Converting 16 bits would clip them, and not scale.
                return np.asarray(image, np.float32) / 257, np.ones(image.size[::-1], bool)
            pixels = np.asarray(image.convert("RGBA"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "it is no PGM or PNG" if isinstance(error, Image.UnidentifiedImageError) else error
        raise OptionZooError(f"Cannot read the image {path}: {cause}.") from None
    return pixels[..., :3].mean(2, np.float32), pixels[..., 3] == 255
