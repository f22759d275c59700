"""Point cloud files, by their suffix."""

from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

from drivesim.logs.folder.pcd import pcd_records
from drivesim.logs.ply import ply_vertices
from drivesim.logs.reading import MAX_POINTS, blame, file_size, limited, read_bytes
from drivesim.logs.streams.points import Points, points_of

CLOUD_SUFFIXES = (".pcd", ".ply", ".bin", ".npy")
_USUAL_FIELDS = ["x", "y", "z", "intensity"]


def check_cloud(path: Path, fields: list[str] | None) -> None:
    """Nothing in a .bin tells its fields, but the wrong number of them shows in the sizes of a few files."""
    size, point_bytes = file_size(path), 4 * len(fields or _USUAL_FIELDS)
    with blame(path):
        if not size:
            raise ValueError("the file is empty")
        if path.suffix.lower() == ".bin":
            if size % point_bytes:
                raise ValueError(
                    f"{size} bytes is not a whole number of points of float32 {', '.join(fields or _USUAL_FIELDS)}; "
                    "it is cut off, or its LiDAR needs other fields"
                )
            limited(size // point_bytes, MAX_POINTS, "points")


def _npy_records(path: Path, fields: list[str] | None) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, "r")  # which unpickles nothing, and allocates nothing
    except (ValueError, TokenError, TypeError) as error:
        raise ValueError(f"is not a whole .npy file of plain numbers: {error}") from None
    if array.dtype.names:
        return array
    if array.ndim not in (2, 3) or array.dtype.kind not in "iuf":
        raise ValueError(f"holds {array.dtype} of shape {array.shape}, but must hold a row of numbers for each point")
    limited(int(np.prod(array.shape[:-1])), MAX_POINTS, "points")
    if len(names := fields or _USUAL_FIELDS[: max(array.shape[-1], 3)]) != array.shape[-1]:
        raise ValueError(f"has {array.shape[-1]} columns, so its LiDAR needs as many fields in the calibration")
    return unstructured_to_structured(np.asarray(array), names=names)


def _records(path: Path, fields: list[str] | None) -> np.ndarray:
    match path.suffix.lower():
        case ".pcd":
            return pcd_records(read_bytes(path))
        case ".ply":
            return ply_vertices(read_bytes(path), MAX_POINTS)
        case ".npy":
            return _npy_records(path, fields)
    return np.frombuffer(read_bytes(path), [(name, "<f4") for name in fields or _USUAL_FIELDS])


def read_cloud(path: Path, fields: list[str] | None) -> Points:
    check_cloud(path, fields)
    with blame(path):
        return points_of(_records(path, fields))
