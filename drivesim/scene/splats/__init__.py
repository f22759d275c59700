"""Other programs' splat files, as rows of visual Gaussians in the axes of a PLY file: x right, y down, z forward."""

from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.scene.gaussians import QUATERNION
from drivesim.scene.splats.ply import read_ply
from drivesim.scene.splats.rows import MAX_BYTES, checked_count, opacity_logits, rows_of
from drivesim.scene.splats.spz import read_spz

_SPLAT = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("colour", "u1", 3), ("alpha", "u1"), ("turn", "u1", 4)])


def _read_splat(data: bytes) -> np.ndarray:
    if len(data) % _SPLAT.itemsize:
        raise ValueError(f"its size is not a multiple of {_SPLAT.itemsize} bytes")
    table = np.frombuffer(data, _SPLAT, checked_count(len(data) // _SPLAT.itemsize))
    log_scales = np.log(np.where(table["scale"] == 0, 1e-9, table["scale"]))
    return rows_of(
        table["mean"], log_scales, table["turn"] - 128.0, opacity_logits(table["alpha"]), table["colour"] / 255
    )


_READERS = {".ply": read_ply, ".splat": _read_splat, ".spz": read_spz}
SUFFIXES = tuple(_READERS)


def read_splats(path: Path) -> np.ndarray:
    """Harmonics above the first degree are left out."""
    path = path.expanduser()
    if path.suffix.lower() not in _READERS:
        raise InputError(f"{path}: a splat file's name ends in {', '.join(SUFFIXES)}")
    if not path.is_file():
        raise InputError(f"{path}: there is no such splat file")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it has more than {MAX_BYTES:,} bytes")
        with np.errstate(all="ignore"):
            rows = _READERS[path.suffix.lower()](path.read_bytes())
        if not (np.isfinite(rows).all() and rows[:, QUATERNION].any(1).all()):
            raise ValueError("it holds NaN, infinity, a negative scale or a rotation of length 0")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as splats: {error}") from None
    return rows
