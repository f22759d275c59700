"""The PLY files that 3D Gaussian Splatting's trainers write."""

import numpy as np

from drivesim.logs.ply import ply_bytes, ply_vertices
from drivesim.scene.gaussians import LOG_SCALE, MAX_LOGIT, MEAN, OPACITY, SHEEN
from drivesim.scene.splats.note import Note
from drivesim.scene.splats.rows import (
    MAX_GAUSSIANS,
    base_colours,
    base_harmonics,
    checked_count,
    rows_of,
    unit_quaternions,
)


def read_ply(data: bytes) -> np.ndarray:
    table = ply_vertices(data, MAX_GAUSSIANS)
    checked_count(len(table))
    names = table.dtype.names or ()

    def columns(*wanted: str) -> np.ndarray:
        if missing := [name for name in wanted if name not in names]:
            raise ValueError(f"its vertices have no {missing[0]}, so it is a mesh or a point cloud")
        return np.stack([table[name] for name in wanted], 1).astype(np.float32)

    def numbered(prefix: str, count: int) -> np.ndarray:
        return columns(*(f"{prefix}_{k}" for k in range(count)))

    shapes = columns(*"xyz"), numbered("scale", 3), numbered("rot", 4)
    rows = rows_of(*shapes, columns("opacity")[:, 0], base_colours(numbered("f_dc", 3)))
    if (each := sum(name.startswith("f_rest_") for name in names) // 3) >= 3:  # all of red's come first
        rows[:, SHEEN] = columns(*(f"f_rest_{channel * each + k}" for channel in range(3) for k in range(3)))
    return rows


def splat_ply_bytes(rows: np.ndarray, note: Note) -> bytes:
    """The fields are in the usual order. Nothing uses the normals, but some readers count on their place."""

    def numbered(prefix: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{prefix}_{k}": column for k, column in enumerate(values.T)}

    fields = dict(zip("xyz", rows[:, MEAN].T, strict=True))
    fields |= dict.fromkeys(("nx", "ny", "nz"), np.zeros(len(rows), np.float32))
    fields |= numbered("f_dc", base_harmonics(rows)) | numbered("f_rest", rows[:, SHEEN])
    fields["opacity"] = np.minimum(rows[:, OPACITY], MAX_LOGIT)
    fields |= numbered("scale", rows[:, LOG_SCALE]) | numbered("rot", unit_quaternions(rows))
    return ply_bytes(fields, ["SplatRenderMode: mip", note.comment(rows)])  # the first asks viewers for anti-aliasing
