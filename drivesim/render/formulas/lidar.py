"""A scene's Gaussians along a LiDAR's rays, one half of a sweep at a time.

Each ray meets each Gaussian in 3D, where its density along the ray peaks, so a flat one is hit in its plane at any
angle. Angles only choose which rays to try. Within a half, or *sector*, every pose is linear in time. Rays and splats
are in the *sweep frame*: the sensor's at the sweep's stamp. The *head frame* moves with the sensor, has x through the
middle of the sector, and y toward later columns.
"""

import math

import numpy as np

from drivesim.compute.formula import LN_2, Value, Values, detach, dot, sigmoid
from drivesim.compute.jit import kernel
from drivesim.compute.lanewise import lanewise
from drivesim.compute.simd import LANES, group_reader, scalar_reader, write_group
from drivesim.raster.blender import Blender
from drivesim.raster.blocks import Rays
from drivesim.raster.gaussian import direction, move, rotate, scaled, unit_axes
from drivesim.raster.projection import Projector, Splat
from drivesim.raster.tiles import BLOCK_PX, TILE_BLOCKS
from drivesim.scene.gaussians import (
    ECHO,
    INTENSITY,
    LIDAR_COLUMNS,
    LOG_SCALE,
    MAX_LOGIT,
    MEAN,
    OPACITY,
    QUATERNION,
    SLOPES,
)
from drivesim.sensors.lidar import Lidar

# The blended channels. Mismatch is how far, from 0 to 1, a hit is from the range that was measured on its ray.
RANGE, BRIGHTNESS, CHANCE, MISMATCH, MEDIAN_RANGE = range(5)
COVERAGE = LIDAR_COLUMNS  # the backward pass adds this column to the gradients: how many rays a splat stops
_HALF_MISMATCH_M = 0.1
_MIN_ALPHA = 1 / 32  # a range comes from the strong hits, so footprints can end sooner than a camera's
_SLACK_M = 0.005  # real rays stray a little from the beam table
_SLABS = 16  # runs of neighbouring beams, against which each Gaussian is tested
_NODE, _HEAD, _GRID, _EDGES = slice(0, 24), slice(24, 48), slice(48, 54), slice(54, 54 + 4 * _SLABS)
_LEARNED = 12  # a row is the mean, a triangular root of the inverse covariance, log2 opacity, intensity, echo, window


def linear_motion(ends: np.ndarray) -> np.ndarray:
    """Poses [..., 2, 4, 4] at the start and the end of a sector, as the first and its change: [..., 24]."""
    start, end = (ends[..., k, :3, :].reshape(*ends.shape[:-3], 12) for k in (0, 1))
    return np.concatenate([start, end - start], -1)


def _pose_at(motion: Values, progress: Value) -> Values:
    return [start + change * progress for start, change in zip(motion[:12], motion[12:], strict=True)]


def settings(lidar: Lidar, columns: int, sweep_from_nodes: np.ndarray, head_from_sweep: np.ndarray) -> np.ndarray:
    """One row for each node, from poses at both ends of a sector of so many columns."""
    slab_beams = BLOCK_PX * math.ceil(lidar.beams / (BLOCK_PX * _SLABS))
    table = np.stack([np.tan(lidar.elevations_rad), lidar.origins_m[:, 1]], 1)
    slabs = table[np.minimum(np.arange(_SLABS * slab_beams), lidar.beams - 1)].reshape(_SLABS, -1, 2)
    edges = np.hstack([slabs.max(1), slabs.min(1)])
    side_m = np.abs(lidar.origins_m[:, 0]).max()
    rows = np.empty((len(sweep_from_nodes), _EDGES.stop), np.float32)
    rows[:, _NODE], rows[:, _HEAD] = linear_motion(sweep_from_nodes), linear_motion(head_from_sweep)
    rows[:, _GRID] = columns, lidar.beams, lidar.columns / (2 * np.pi), slab_beams, side_m, lidar.max_range_m
    rows[:, _EDGES] = edges.ravel()
    return rows


def _in_head(mean: Values, view: Values, progress: Value) -> Values:
    return move(_pose_at(view[_HEAD], progress), move(_pose_at(view[_NODE], progress), mean))


def _nearby(gaussian: Values, view: Values) -> Value:
    a, b, c = gaussian[LOG_SCALE]
    reach_m = 3.4 * np.exp(np.maximum(np.maximum(a, b), c)) + 0.2
    start, end = _in_head(gaussian[MEAN], view, 0.0), _in_head(gaussian[MEAN], view, 1.0)
    ahead = np.maximum(start[0], end[0]) + reach_m + 0.01 * abs(start[1]) > 0
    return ahead & (dot(start, start) < (1.1 * view[_GRID][5] + reach_m) ** 2)


def _window(centre: Values, axes: list[Values], sigmas2: Value, drift_m: Value, view: Values) -> tuple[Values, Value]:
    """The columns and beams that can meet an ellipsoid in the head frame, and whether there are any.

    `drift_m` is how far the ellipsoid moves in that frame over the whole sector.
    """
    columns, beams, columns_per_rad, slab_beams, side_m, _ = view[_GRID]
    x, y, z = centre
    level_m = np.sqrt(x * x + y * y + 1e-12)
    cos, sin = x / level_m, y / level_m
    out, up = [cos * a + sin * b for a, b, _ in axes], [c for _, _, c in axes]
    across = [cos * b - sin * a for a, b, _ in axes]
    out2, out_up, up2, across2 = (sigmas2 * dot(a, b) for a, b in ((out, out), (out, up), (up, up), (across, across)))
    nearest_m, across_m = level_m - np.sqrt(out2), np.sqrt(across2)
    slack_m = _SLACK_M + drift_m * across_m / np.maximum(np.pi * nearest_m, across_m)  # while the head turns across it
    nearest_m -= slack_m
    half_rad = np.arctan2(across_m + side_m + slack_m, np.maximum(nearest_m, 0.0))
    half = np.where(nearest_m > 0, half_rad * columns_per_rad + 0.5, 2 * columns)
    middle = np.arctan2(y, x) * columns_per_rad + (columns - 1) / 2
    left, right = np.maximum(np.ceil(middle - half), 0.0), np.minimum(np.floor(middle + half), columns - 1)

    # A beam sweeps a cone and not a plane, and meets what lies across the axis from the other side.
    bulge_m = across2 / np.maximum(2 * nearest_m, across_m) + 2 * np.maximum(-nearest_m, 0.0) + slack_m
    top: Value = beams
    bottom: Value = -1.0
    for slab in range(_SLABS):
        edges, inside = view[_EDGES][4 * slab : 4 * slab + 4], []
        for sign, slope, origin_m in ((1.0, *edges[:2]), (-1.0, *edges[2:])):
            gap_m = sign * (z - origin_m - level_m * slope) - slack_m - abs(slope) * bulge_m
            inside.append(gap_m * abs(gap_m) < up2 - slope * (2 * out_up - slope * out2))
        crossed = inside[0] & inside[1]
        top = np.where(crossed, np.minimum(top, slab * slab_beams), top)
        bottom = np.where(crossed, np.minimum((slab + 1) * slab_beams, beams) - 1, bottom)
    return (left, right, top, bottom), (left <= right) & (top <= bottom) & (sigmas2 > 0)


def _project(gaussian: Values, view: Values) -> Splat:
    columns, _, columns_per_rad = view[_GRID][:3]
    progress: Value = 0.5
    for _ in range(2):  # when the head faces the Gaussian depends on where both are by then
        x, y, _ = _in_head(gaussian[MEAN], view, progress)
        progress = detach(np.clip(np.arctan2(y, x) * columns_per_rad / columns + 0.5, 0.0, 1.0))
    sweep_from_node, head_from_sweep = _pose_at(view[_NODE], progress), _pose_at(view[_HEAD], progress)
    mean = move(sweep_from_node, gaussian[MEAN])
    units = [rotate(sweep_from_node, axis) for axis in unit_axes(gaussian[QUATERNION])]
    scales = [np.exp(size) for size in gaussian[LOG_SCALE]]
    log_opacity = np.log2(sigmoid(np.minimum(gaussian[OPACITY], MAX_LOGIT)))

    # Gram-Schmidt on the whitening matrix, as squaring it for Cholesky would lose a thin Gaussian's plane.
    whitening = scaled(units, [math.sqrt(0.5 / LN_2) / scale for scale in scales])
    remaining: list[Values] = list(zip(*whitening, strict=True))
    root = []
    while remaining:
        unit, length = direction((0.0, 0.0, 0.0), remaining.pop(0))
        overlaps = [dot(unit, column) for column in remaining]
        remaining = [
            [c - k * u for c, u in zip(v, unit, strict=True)] for v, k in zip(remaining, overlaps, strict=True)
        ]
        root += [length, *overlaps]

    centre, axes = move(head_from_sweep, mean), [rotate(head_from_sweep, axis) for axis in scaled(units, scales)]
    _, drift_m = direction((0.0, 0.0, 0.0), move(view[_HEAD][12:], mean))
    window, visible = _window(centre, axes, (log_opacity - math.log2(_MIN_ALPHA)) * (2 * LN_2), drift_m, view)
    towards, range_m = direction((0.0, 0.0, 0.0), centre)
    squareness = detach(dot(towards, rotate(head_from_sweep, units[2])) ** 2 - 0.5)
    intensity, echo = (
        gaussian[k] + slope * squareness for k, slope in zip((INTENSITY, ECHO), gaussian[SLOPES], strict=True)
    )
    # In order of their far edges, so that coarse Gaussians only fill the gaps that fine ones leave.
    far_edge_m = range_m + 3 * np.maximum(np.maximum(scales[0], scales[1]), scales[2])
    return Splat((*mean, *root, log_opacity, intensity, sigmoid(echo), *window), window, far_edge_m, visible)


def _hit(row: Values, ray: Values) -> tuple[Value, Values]:
    def whiten(v: Values) -> Values:
        return dot(row[3:6], v), dot(row[6:8], v[1:]), row[8] * v[2]

    offset, heading = whiten([mean - origin for mean, origin in zip(row[:3], ray[:3], strict=True)]), whiten(ray[3:6])
    range_m = dot(offset, heading) / dot(heading, heading)
    miss = [part - range_m * step for part, step in zip(offset, heading, strict=True)]
    error_m = abs(range_m - ray[6])
    log_alpha = np.where(range_m > 0, row[9] - dot(miss, miss), -100.0)
    return log_alpha, (range_m, row[10], row[11], error_m / (error_m + _HALF_MISMATCH_M))


def _reach(row: Values, left: Value, top: Value) -> Values:
    first, last, high, low = (
        np.floor((edge - corner) * (1 / BLOCK_PX))
        for edge, corner in zip(row[_LEARNED:], (left, left, top, top), strict=True)
    )
    return [(first, np.where((high <= y) & (low >= y), last, -1.0)) for y in range(TILE_BLOCKS)]


PROJECTOR = Projector(
    "lidar", group_reader(LIDAR_COLUMNS), write_group, _EDGES.stop, 0, _LEARNED, _project, _nearby, statistics=1
)
BLENDER = Blender(
    "lidar", 7, 4, _hit, _reach, _LEARNED, 1e-2, _MIN_ALPHA, median=True, statistics=lambda _, weight: (weight,)
)


@lanewise
def fire(nominal: Values, measured: Values, motion: Values) -> Values:
    turn_rad, range_m = measured
    origin, heading = ((x - turn_rad * y, y + turn_rad * x, z) for x, y, z in (nominal[:3], nominal[3:6]))
    sweep_from_sensor = _pose_at(motion, nominal[6])
    unit, _ = direction((0.0, 0.0, 0.0), rotate(sweep_from_sensor, heading))
    return *move(sweep_from_sensor, origin), *unit, range_m


_read_nominal, _read_measured, _read_motion = group_reader(7), group_reader(2), scalar_reader(24)


@kernel
def fire_rays(nominal: Rays, measured: Rays, motion: np.ndarray, rays: Rays) -> None:
    """Move each ray (origin, direction, progress through the sector) to where the sensor was when it fired.

    `measured` holds how far the real ray was turned from its column, which is small, and the range that it measured.
    """
    for first in range(0, len(rays) * LANES, LANES):
        ray = fire(_read_nominal(nominal, first), _read_measured(measured, first), _read_motion(motion, 0))
        write_group(rays, first, ray)
