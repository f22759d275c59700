"""Splat files, as rows of visual Gaussians in the axes of a PLY file: x right, y down, z forward."""

from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.scene.gaussians import QUATERNION
from drivesim.scene.splats.note import Note
from drivesim.scene.splats.ply import read_ply, splat_ply_bytes
from drivesim.scene.splats.rows import MAX_BYTES
from drivesim.scene.splats.splat import read_splat, splat_bytes
from drivesim.scene.splats.spz import read_spz, spz_bytes

_READERS = {".ply": read_ply, ".splat": read_splat, ".spz": read_spz}
SUFFIXES = tuple(_READERS)


def encoded(rows: np.ndarray, note: Note, suffix: str) -> bytes:
    """Only PLY has room for the note."""
    return splat_ply_bytes(rows, note) if suffix == ".ply" else {".splat": splat_bytes, ".spz": spz_bytes}[suffix](rows)


def read_splats(path: Path) -> tuple[np.ndarray, Note]:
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
            rows = _READERS[path.suffix.lower()](data := path.read_bytes())
        if not (np.isfinite(rows).all() and rows[:, QUATERNION].any(1).all()):
            raise ValueError("it holds NaN, infinity, a negative scale or a rotation of length 0")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as splats: {error}") from None
    return rows, Note.found(data, rows)
