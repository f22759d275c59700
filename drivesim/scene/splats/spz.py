"""Niantic's SPZ, versions 2 to 4."""

import gzip
import io
import struct
import zlib
from compression import zstd

import numpy as np
from scipy.special import expit

from drivesim.scene.gaussians import LOG_SCALE, MEAN, OPACITY, QUATERNION, SHEEN
from drivesim.scene.splats.rows import (
    base_colours,
    base_harmonics,
    checked_count,
    levels,
    opacity_logits,
    rows_of,
    unit_quaternions,
)

_HEADER = struct.Struct("<4sIIBBBB")  # magic, version, count, harmonics' degree, fractional bits, flags, streams
_MAGIC, _COLOUR_SCALE = b"NGSP", 0.15
_ANTIALIASED, _FRACTION_BITS = 1, 12


def read_spz(data: bytes) -> np.ndarray:
    try:
        stream = io.BytesIO(data) if data.startswith(_MAGIC) else gzip.GzipFile(fileobj=io.BytesIO(data))
        magic, version, count, degree, fraction_bits, _, streams = _HEADER.unpack(stream.read(_HEADER.size))
        if magic != _MAGIC or version not in (2, 3, 4) or degree > 4 or fraction_bits > 24:
            raise ValueError("it is not SPZ of version 2, 3 or 4")
        widths = 9, 1, 3, 3, 3 if version == 2 else 4, 3 * degree * (degree + 2)
        size = checked_count(count) * sum(widths)
        body = _unzstd(data, streams, size) if version == 4 else stream.read(size)
    except (struct.error, zlib.error, EOFError, gzip.BadGzipFile) as error:
        raise ValueError(f"it is damaged, or not SPZ ({error})") from None
    if len(body) < size:
        raise ValueError("it is cut short")
    planes = np.split(np.frombuffer(body, np.uint8), count * np.cumsum(widths[:-1]))
    positions, alphas, colours, scales, turns, harmonics = (p.reshape(count, len(p) // count) for p in planes)
    fixed = np.pad(positions.reshape(count, 3, 3), ((0, 0), (0, 0), (1, 0))).view("<i4")[..., 0] >> 8
    xyzw = _first_three(turns) if version == 2 else _smallest_three(turns)
    colours = base_colours((colours / 255 - 0.5) / _COLOUR_SCALE)
    rows = rows_of(
        fixed / 2**fraction_bits, scales / 16 - 10, np.roll(xyzw, 1, 1), opacity_logits(alphas[:, 0]), colours
    )
    if degree:
        rows[:, SHEEN] = (harmonics[:, :9].reshape(-1, 3, 3).mT / 128 - 1).reshape(-1, 9)
    return _half_turned(rows)


def spz_bytes(rows: np.ndarray) -> bytes:
    """Version 3, which more viewers open than 4."""
    rows = _half_turned(rows.copy())
    whole_bits = int(abs(rows[:, MEAN]).max() + 1).bit_length()
    fraction_bits = min(_FRACTION_BITS, 23 - whole_bits)  # coarser beyond 2 km
    fixed = np.rint(rows[:, MEAN] * 2.0**fraction_bits).astype("<i4", order="C")
    planes = (
        fixed.view(np.uint8).reshape(-1, 4)[:, :3],
        levels(255 * expit(rows[:, OPACITY])),
        levels(255 * (0.5 + _COLOUR_SCALE * base_harmonics(rows))),
        levels(16 * (rows[:, LOG_SCALE] + 10)),
        _packed(np.roll(unit_quaternions(rows), -1, 1)),
        levels(128 * (rows[:, SHEEN].reshape(-1, 3, 3).mT + 1)),
    )
    header = _HEADER.pack(_MAGIC, 3, len(rows), 1, fraction_bits, _ANTIALIASED, 0)
    return gzip.compress(header + b"".join(plane.tobytes() for plane in planes), compresslevel=3, mtime=0)


def _half_turned(rows: np.ndarray) -> np.ndarray:
    """In place, about x: between PLY's axes and SPZ's, which are right, up and back."""
    rows[:, MEAN] *= (1, -1, -1)
    rows[:, QUATERNION] *= (1, 1, -1, -1)
    rows[:, SHEEN] *= (-1, -1, 1) * 3
    return rows


def _unzstd(data: bytes, streams: int, size: int) -> bytes:
    (table_at,) = struct.unpack_from("<I", data, _HEADER.size)
    try:
        with zstd.open(io.BytesIO(data[table_at + 16 * streams :])) as file:
            return file.read(size)
    except (zstd.ZstdError, EOFError) as error:
        raise ValueError(f"it is damaged ({error})") from None


def _first_three(turns: np.ndarray) -> np.ndarray:
    xyz = turns / 127.5 - 1
    return np.column_stack([xyz, np.sqrt(np.maximum(1 - (xyz * xyz).sum(1), 0))])


def _smallest_three(turns: np.ndarray) -> np.ndarray:
    """Two bits say which part is left out, and each of the others has a sign and nine bits."""
    packed = turns.view("<u4").astype(np.int64)
    fields = packed >> (20, 10, 0)
    small = (fields & 511) / 511 * np.sqrt(0.5) * np.where(fields & 512, -1, 1)
    xyzw, largest = np.empty((len(packed), 4)), np.arange(4) == packed >> 30
    xyzw[~largest], xyzw[largest] = small.ravel(), np.sqrt(np.maximum(1 - (small * small).sum(1), 0))
    return xyzw


def _packed(xyzw: np.ndarray) -> np.ndarray:
    """The inverse of `_smallest_three`."""
    largest = xyzw.argmax(1)
    small = xyzw[np.arange(4) != largest[:, None]].reshape(-1, 3)
    fields = np.rint(abs(small) * 511 * np.sqrt(2)).astype(np.int64) | (small < 0) << 9
    return (largest << 30 | (fields << (20, 10, 0)).sum(1)).astype("<u4")
