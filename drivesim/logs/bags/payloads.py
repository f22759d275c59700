"""The pixels and the points in messages."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from drivesim.logs.images import image_size_px, read_image
from drivesim.logs.reading import MAX_POINTS, limited
from drivesim.logs.streams.points import Points, points_of
from drivesim.sensors.rig import MAX_SIDE_PX

_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))
_LAYOUTS = {"mono": (1, "GRAY2RGB"), "rgb": (3, ""), "bgr": (3, "BGR2RGB"), "rgba": (4, "RGBA2RGB")}
_LAYOUTS |= {"bgra": (4, "BGRA2RGB")}
_LAYOUTS |= {f"bayer_{order.lower()}": (1, f"Bayer{order}2RGB") for order in ("RGGB", "BGGR", "GBRG", "GRBG")}
# By encoding: the channels, the bytes of each, and OpenCV's conversion.
_ENCODINGS = {f"{name}{8 * size}": (n, size, code) for name, (n, code) in _LAYOUTS.items() for size in (1, 2)}
_ENCODINGS |= {"8uc1": _ENCODINGS["mono8"], "8uc3": _ENCODINGS["bgr8"], "8uc4": _ENCODINGS["bgra8"]}
_ENCODINGS |= dict.fromkeys(("yuv422", "uyvy"), (2, 1, "YUV2RGB_UYVY"))
_ENCODINGS |= dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, 1, "YUV2RGB_YUY2"))


def cloud_points(message: Any) -> Points:
    height, width, point_step = message.height, message.width, message.point_step
    limited(height * width, MAX_POINTS, "points in a cloud")
    row_step = max(message.row_step, width * point_step) if height > 1 else 0  # some drivers leave it unset
    if height * width and len(message.data) < (height - 1) * row_step + width * point_step:
        raise ValueError(f"a cloud has {len(message.data):,} bytes, which is too few for {width} x {height} points")
    order = ">" if message.is_bigendian else "<"
    fields = {one.name: one for one in message.fields if one.datatype in _FIELD_TYPES}
    layout = {name: (order + _FIELD_TYPES[one.datatype], one.offset) for name, one in fields.items()}
    if any(offset + np.dtype(kind).itemsize > point_step for kind, offset in layout.values()):
        raise ValueError("a cloud's fields reach beyond its point_step")
    if not height * width:
        return Points(np.zeros((0, 3), np.float32), None, None, None)
    return points_of(np.ndarray((height, width), np.dtype(layout), message.data, strides=(row_step, point_step)))  # type: ignore[call-overload]


def is_depth(message: Any) -> bool:
    return bool(re.match(r"16UC1|32FC1|.*compressedDepth", getattr(message, "encoding", None) or _format(message)))


def _format(message: Any) -> str:
    return getattr(message, "format", "")


def size_px(message: Any, path: Path) -> tuple[int, int]:
    """ValueError if its pixels cannot be read."""
    if hasattr(message, "format"):
        return image_size_px(path, message.data.tobytes())
    if message.encoding.lower() not in _ENCODINGS:
        raise ValueError(f"its encoding {message.encoding[:40]!r} is not one of {', '.join(_ENCODINGS)}")
    limited(max(message.width, message.height), MAX_SIDE_PX, "pixels on a side")
    return message.width, message.height


def _as_rgb(pixels: np.ndarray, code: str) -> np.ndarray:
    import cv2

    try:
        return cv2.cvtColor(np.ascontiguousarray(pixels), getattr(cv2, f"COLOR_{code}")) if code else pixels.copy()
    except cv2.error:
        raise ValueError("an image's size does not suit its encoding") from None


def image_pixels(path: Path, wanted_px: tuple[int, int], message: Any) -> np.ndarray:
    if hasattr(message, "format"):  # such as "bayer_rggb8; jpeg compressed ", where the mosaic is stored as grey
        pixels, source = read_image(path, wanted_px, message.data.tobytes()), message.format.split(";")[0].lower()
        if source.startswith("bayer") and source in _ENCODINGS and not np.ptp(pixels, axis=2).any():
            return _as_rgb(pixels[..., 0], _ENCODINGS[source][2])
        return pixels
    if (found_px := size_px(message, path)) != wanted_px:
        raise ValueError("an image is {} x {} pixels, but its camera has {} x {}".format(*found_px, *wanted_px))
    (channels, size, code), (width_px, height_px) = _ENCODINGS[message.encoding.lower()], found_px
    if message.step < width_px * channels * size or len(message.data) < message.step * height_px:
        raise ValueError("an image has fewer bytes than its size needs")
    rows = message.data[: message.step * height_px].reshape(height_px, -1)[:, : width_px * channels * size]
    high_bytes = rows.reshape(height_px, width_px, channels, size)[..., 0 if message.is_bigendian else -1]
    return _as_rgb(high_bytes, code)
