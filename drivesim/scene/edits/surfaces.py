"""From a mesh of triangles to flat Gaussians, lit by an even sky."""

from typing import NamedTuple

import numpy as np

from drivesim.demo.atlas import TEXEL_MAX, Atlas
from drivesim.demo.mesh import unit
from drivesim.scene.edits.looks import SEEN_ALL_ROUND
from drivesim.scene.gaussians import SEEN_FROM, spatial_order
from drivesim.scene.rows import facing, lidar_rows, visual_rows

_SKY, _ROAD = np.array([0.7, 0.9, 1.25]), 0.1  # as paint and glass mirror them; linear
_BRIGHTER_SIDE = np.array([[-0.08], [0.14], [0.0]])  # under a wholly even sky, a body looks flat
_TOE = 0.012  # a camera's curve presses what is darker than this toward black


class Surface(NamedTuple):
    """Points that cover a mesh evenly."""

    points_m: np.ndarray
    normals: np.ndarray  # away from the origin
    albedos: np.ndarray  # linear red, green and blue
    glass: np.ndarray
    gloss: np.ndarray
    parts: np.ndarray  # the triangles' `instance`


def sample(mesh: np.ndarray, atlas: Atlas | None, spacing_m: float) -> Surface:
    corners_m = mesh["corners_m"]
    areas_m2 = np.linalg.norm(np.cross(*(corners_m[:, 1:] - corners_m[:, :1]).swapaxes(0, 1)), axis=1) / 2
    shares = areas_m2.astype(float).cumsum() / spacing_m**2
    which = np.searchsorted(shares, np.arange(0.5, shares[-1]))
    u, v = np.outer((0.7548776662, 0.5698402910), np.arange(len(which))) % 1  # evener than random numbers
    u, v = np.where(u + v > 1, [1 - u, 1 - v], [u, v])
    weights = np.stack([1 - u - v, u, v], 1).astype(np.float32)[:, None]
    points_m, normals, uv = ((weights @ mesh[name][which])[:, 0] for name in ("corners_m", "normals", "uv"))
    texels, textures = np.tile([1.0, 1.0, 1.0, 0.0], (len(which), 1)), mesh["texture"][which]
    if atlas:
        store, maps = atlas.packed()
        start, log_width, log_height = maps[textures[textures >= 0]].T
        x, y = (uv[textures >= 0].clip(0, 0.999).T * 2 ** np.array([log_width, log_height])).astype(int)
        texels[textures >= 0] = store[start + (y << log_width + 1) + x] / TEXEL_MAX
    normals = unit(normals) * np.where((normals * points_m).sum(1, keepdims=True) < 0, -1, 1)
    albedos = texels[:, :3] * mesh["tint"][which]
    return Surface(points_m, normals, albedos, texels[:, 3], mesh["gloss"][which], mesh["instance"][which])


def merged(points_m: np.ndarray, values: np.ndarray, cell_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The means of points and their values [N, any] in each cube, in the order that draws quickest."""
    cells = ((points_m - points_m.min(0, initial=np.inf)) / cell_m).astype(np.int64)
    _, cell, counts = np.unique(cells @ (1 << 40, 1 << 20, 1), return_inverse=True, return_counts=True)
    means = np.stack([np.bincount(cell, column) / counts for column in (*points_m.T, *values.T)], 1)
    means = means[spatial_order(means[:, :3])]
    return means[:, :3], means[:, 3:]


def _discs(surface: Surface, values: np.ndarray, cell_m: float, plump: bool) -> tuple[np.ndarray, ...]:
    """A deformation shifts Gaussians but cannot turn them, so those of limbs are `plump`."""
    points_m, means = merged(surface.points_m, np.column_stack([surface.normals, values]), cell_m)
    scales_m = cell_m * np.array([0.64, 0.64, 0.35 if plump else 0.08])
    return points_m, scales_m, facing(unit(means[:, :3] + 1e-6)), means[:, 3:]


def visual_discs(surface: Surface, cell_m: float, height_m: float, plump: bool = False) -> np.ndarray:
    up, above_m = surface.normals[:, 2:], surface.points_m[:, 2:] + height_m / 2
    light = 0.6 + 0.4 * up + surface.normals @ _BRIGHTER_SIDE
    light *= np.clip(0.25 + 0.85 * above_m, 0, 1)  # the body shades its own lower parts
    mirrored = _ROAD + (_SKY - _ROAD) * np.clip(1.5 * up, 0, 1) * above_m / height_m  # as seen from the side
    mirror = (surface.gloss - 0.25 * surface.glass)[:, None] * (0.1 + 0.35 * np.maximum(up, 0) ** 6)
    points_m, scales_m, rotations, linear = _discs(surface, surface.albedos * light + mirror * mirrored, cell_m, plump)
    rows = visual_rows(points_m, scales_m, rotations, 0.97, (linear**2 / (linear + _TOE) + 1e-5) ** (1 / 2.2))
    rows[:, SEEN_FROM] = -SEEN_ALL_ROUND * rotations[:, :, 2]
    return rows


def lidar_discs(surface: Surface, cell_m: float, plump: bool = False) -> np.ndarray:
    """Infrared sees colours as much alike, and little of glass."""
    intensities = (0.12 + 0.6 * surface.albedos.mean(1)) * (1 - 0.8 * surface.glass)
    points_m, scales_m, rotations, means = _discs(surface, intensities, cell_m, plump)
    return lidar_rows(points_m, scales_m, rotations, means[:, 0])
