"""JPEG and PNG images, whose size is checked before any pixel is decoded."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from drivesim.logs.reading import blame, file_size, limited
from drivesim.sensors.rig import MAX_SIDE_PX

if TYPE_CHECKING:
    from PIL.Image import Image

_PNG_END = b"IEND\xaeB`\x82"


@contextmanager
def _opened(source: Path | bytes) -> Iterator[Image]:
    from PIL import Image

    if isinstance(source, Path):
        file_size(source)
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):  # our limit is lower
            image = Image.open(source if isinstance(source, Path) else io.BytesIO(source), formats=["JPEG", "PNG"])
    except Image.UnidentifiedImageError:
        raise ValueError("is not a JPEG or PNG image") from None
    except Image.DecompressionBombError:
        raise ValueError(f"has more pixels on a side than the limit of {MAX_SIDE_PX:,}") from None
    with image:
        limited(max(image.size), MAX_SIDE_PX, "pixels on a side")
        yield image


def image_size_px(path: Path, content: bytes | None = None) -> tuple[int, int]:
    """Width and height of the image at `path`, or of `content` that came from that file."""
    with blame(path), _opened(path if content is None else content) as image:
        return image.size


def png_size_px(path: Path) -> tuple[int, int]:
    """As `image_size_px`, for a file that must be a PNG and whole. Only its two ends are read."""
    with blame(path), path.open("rb") as file:
        if (start := file.read(4)) != b"\x89PNG":
            raise ValueError("is not a PNG image" if start else "the file is empty")
        file.seek(max(file.seek(0, os.SEEK_END) - 64, 0))
        if _PNG_END not in file.read():
            raise ValueError("the image is cut off")
    return image_size_px(path)


def read_image(path: Path, size_px: tuple[int, int], content: bytes | None = None) -> np.ndarray:
    """uint8 [height, width, 3], as stored: a calibration knows nothing of EXIF's turns. Decoding releases the GIL."""
    with blame(path), _opened(path if content is None else content) as image:
        if image.size != size_px:
            raise ValueError("the image is {} x {} pixels, but its camera has {} x {}".format(*image.size, *size_px))
        if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip
            return (np.asarray(image)[..., None] >> 8).astype(np.uint8).repeat(3, 2)
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))
