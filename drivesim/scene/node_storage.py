"""Between one Node and the parts of a scene file under a folder name."""

import math
from dataclasses import replace

import numpy as np

from drivesim.scene import gaussians as column
from drivesim.scene.archive import SINGLE, Reader, Writer
from drivesim.scene.coding.sets import decode_set, encode_set
from drivesim.scene.deformation import Deformation
from drivesim.scene.gaussians import Gaussians
from drivesim.scene.graph import Node

# Each field's name on disk, its columns in memory, and its shape for one Gaussian.
_Fields = dict[str, tuple[int | slice, tuple[int, ...]]]
_SHAPE: _Fields = {
    "means_m": (column.MEAN, (3,)),
    "log_scales": (column.LOG_SCALE, (3,)),
    "quaternions": (column.QUATERNION, (4,)),
    "opacity_logits": (column.OPACITY, ()),
}
VISUAL: _Fields = {
    **_SHAPE,
    "colours": (column.COLOUR, (3,)),
    "harmonics": (column.SHEEN, (3, 3)),
    "seen_from": (column.SEEN_FROM, (3,)),
}
LIDAR: _Fields = {
    **_SHAPE,
    "intensities": (column.INTENSITY, ()),
    "echo_logits": (column.ECHO, ()),
    "incidence_slopes": (column.SLOPES, (2,)),
}


def _width(fields: _Fields) -> int:
    return sum(math.prod(shape) for _, shape in fields.values())


def write_node(parts: Writer, folder: str, node: Node) -> None:
    write_gaussians(parts, f"{folder}/visual", node.visual, VISUAL)
    write_gaussians(parts, f"{folder}/lidar", node.lidar, LIDAR)


def write_gaussians(parts: Writer, folder: str, gaussians: Gaussians, fields: _Fields) -> None:
    if gaussians.groups.shape[1] == _width(fields) and (blocks := encode_set(gaussians)):
        parts.coded(f"{folder}/rows", (gaussians.count, _width(fields)), np.dtype(SINGLE[0]), blocks)
    else:
        rows = gaussians.rows()
        for name, (columns, shape) in fields.items():
            parts.array(f"{folder}/{name}", rows[:, columns].reshape(len(rows), *shape), SINGLE)
    if gaussians.setback_m:
        parts.array(f"{folder}/setback_m", np.array([gaussians.setback_m]))
    if field := gaussians.deformation:
        parts.array(f"{folder}/deformation_knots", field.knots, SINGLE)
        parts.array(
            f"{folder}/deformation_grid", np.array([field.start_s, field.step_s, field.stride_s, field.spacing_m])
        )


def read_node(parts: Reader, folder: str) -> Node:
    return Node(read_gaussians(parts, f"{folder}/visual", VISUAL), read_gaussians(parts, f"{folder}/lidar", LIDAR))


def _read_rows(parts: Reader, folder: str, fields: _Fields) -> Gaussians:
    if parts.has_coded(name := f"{folder}/rows"):
        return parts.coded(name, decode_set, None, _width(fields), types=SINGLE)
    count = len(parts.array(f"{folder}/opacity_logits", None, types=SINGLE))
    rows = np.empty((count, _width(fields)), np.float32)
    for name, (columns, shape) in fields.items():
        rows[:, columns] = parts.array(f"{folder}/{name}", count, *shape, types=SINGLE).reshape(rows[:, columns].shape)
    return Gaussians.from_rows(rows)


def read_gaussians(parts: Reader, folder: str, fields: _Fields) -> Gaussians:
    setback_m = abs(parts.array(name, 1).item()) if parts.has_array(name := f"{folder}/setback_m") else 0.0
    deformation = _read_deformation(parts, f"{folder}/deformation")
    return replace(_read_rows(parts, folder, fields), deformation=deformation, setback_m=setback_m)


def _read_deformation(parts: Reader, name: str) -> Deformation | None:
    if not parts.has_array(f"{name}_knots"):
        return None
    knots = parts.array(f"{name}_knots", None, None, None, None, 4, types=SINGLE)
    start_s, step_s, stride_s, spacing_m = parts.array(f"{name}_grid", 4).tolist()
    if len(knots) < 4 or min(knots.shape) < 2 or min(step_s, stride_s, spacing_m) <= 0:
        raise ValueError(f"{name} has too few knots, or a step that is not above 0")
    return Deformation(start_s, step_s, stride_s, spacing_m, knots)
