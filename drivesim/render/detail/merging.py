"""Making the coarse copies. Round after round, pixels are taken to be larger, and neighbours that look as one merge."""

from typing import NamedTuple

import numpy as np

from drivesim.compute.formula import Value, Values
from drivesim.compute.jit import inline, kernel
from drivesim.compute.lanewise import constants, lanewise
from drivesim.compute.simd import LANES, group_reader, plane_reader, write_group, write_planes
from drivesim.compute.threads import parallel_map, spans
from drivesim.render.detail import blobs
from drivesim.render.detail.blobs import COLUMNS, MASS, PLANES, ROWS
from drivesim.scene.gaussians import LOG_SCALE, OPACITY, SEEN_FROM, Gaussians

RUN_GROUPS = 32  # a run is so many groups in a row, which lie close together
LEVELS = 6  # of coarse copies; each has at most 0.6 of the groups of the last
_RUN, _ROOM = RUN_GROUPS * LANES, 3 * RUN_GROUPS // 2
_NEIGHBOURS = 16  # how many of the following blobs each is tried with
_PITCH = _RUN + _NEIGHBOURS + LANES
_MOST_ERROR = 2e-4  # of one merge: see `blobs.merging_error`
_FINEST_M, _COARSER = 0.008, 1.3  # the first round's pixel, and its growth
_SHAPE_COLUMNS, _SEEN, _SIZE = OPACITY + 1, SEEN_FROM.start, LOG_SCALE.start
_read_gaussians, _read_blobs = group_reader(SEEN_FROM.stop), plane_reader(PLANES)
_blob, _shape, _nobody = lanewise(blobs.blob), lanewise(blobs.shape), constants(_MOST_ERROR, 0.0, 0.0)


class Levels(NamedTuple):
    """For each run and each of its levels, coarser and coarser."""

    groups: np.ndarray  # all their Gaussians, with the averages of the payload after the opacity
    starts: np.ndarray  # [runs, LEVELS + 1]: each level's first group
    pixels_m: np.ndarray  # [runs, LEVELS]: how large a pixel must be for it; inf if there is no such level


def coarsen(gaussians: Gaussians, payload: np.ndarray, first_column: int) -> Levels:
    """The `payload` [groups, columns, 16] is averaged, from `first_column` on. It has no say in what merges."""
    runs = -(-len(gaussians.groups) // RUN_GROUPS)
    sizes, pixels_m = np.zeros((runs, LEVELS), np.int32), np.full((runs, LEVELS), np.inf, np.float32)

    def merge(span: tuple[int, int]) -> np.ndarray:
        made = np.empty(((span[1] - span[0]) * _ROOM, _SHAPE_COLUMNS + payload.shape[1] - first_column, LANES), "f4")
        return made[: _merge_runs(*span, gaussians.groups, gaussians.count, payload, made, sizes, pixels_m)]

    groups = np.concatenate(parallel_map(merge, spans(runs, 16)))
    ends = np.concatenate([[0], sizes.cumsum()]).astype(np.int32)
    return Levels(groups, ends[LEVELS * np.arange(runs)[:, None] + np.arange(LEVELS + 1)], pixels_m)


@lanewise
def _better(best: Values, a: Values, b: Values, view: Values, pixel_m: Value, offset: Value) -> Values:
    error, hidden = blobs.merging_error(a, b, view, pixel_m)
    return [np.where(error < best[0], new, old) for new, old in zip((error, offset, hidden), best, strict=True)]


@kernel
def _merge_runs(
    first: int,
    last: int,
    groups: np.ndarray,
    total: int,
    payload: np.ndarray,
    made: np.ndarray,
    sizes: np.ndarray,
    pixels_m: np.ndarray,
) -> int:
    planes, best = np.zeros((PLANES, _PITCH), np.float32), np.zeros((3, _PITCH), np.float32)
    carried, homes, used = np.zeros((_RUN, made.shape[1] - _SHAPE_COLUMNS), np.float32), np.zeros(_RUN, np.int64), 0
    skipped = payload.shape[1] - carried.shape[1]
    for run in range(first, last):
        start = run * RUN_GROUPS
        count, x, y, z, smallest = min(total - run * _RUN, _RUN), 0.0, 0.0, 0.0, 0.0
        for k in range(count):
            group, lane = start + k // LANES, k % LANES
            x, y, z = (
                x + groups[group, _SEEN, lane],
                y + groups[group, _SEEN + 1, lane],
                z + groups[group, _SEEN + 2, lane],
            )
            smallest += min(groups[group, _SIZE, lane], groups[group, _SIZE + 1, lane], groups[group, _SIZE + 2, lane])
            homes[k] = k
            for column in range(carried.shape[1]):
                carried[k, column] = payload[group, skipped + column, lane]
        length = max(count, np.sqrt(x * x + y * y + z * z))  # a rounded direction can be longer than 1
        view = np.float32(x / length), np.float32(y / length), np.float32(z / length)
        for k in range(0, count, LANES):
            write_planes(planes, k, _PITCH, _blob(_read_gaussians(groups, run * _RUN + k), view))
        pixel_m, level, most = max(_FINEST_M, np.exp(smallest / count)), 0, (count + LANES - 1) // LANES * 3 // 5
        while most and level < LEVELS and pixel_m < 1e4:
            for k in range(count, count + _NEIGHBOURS):
                planes[MASS, k] = np.nan  # so that none merges with what lies past the end
            for k in range(0, count, LANES):
                own, found = _read_blobs(planes, k, _PITCH), _nobody()
                for offset in range(1, _NEIGHBOURS + 1):
                    found = _better(found, own, _read_blobs(planes, k + offset, _PITCH), view, pixel_m, offset)
                write_planes(best, k, _PITCH, found)
            count = _merge_pairs(planes, count, best, carried, homes)
            if count <= most * LANES:
                size = sizes[run, level] = (count + LANES - 1) // LANES
                for k in range(size):
                    write_group(made, (used + k) * LANES, _shape(_read_blobs(planes, k * LANES, _PITCH), view))
                _fill(made, used, count, carried, homes)
                pixels_m[run, level], used, level, most = pixel_m, used + size, level + 1, size * 3 // 5
            pixel_m *= _COARSER
    return used


@inline
def _merge_pairs(planes: np.ndarray, count: int, best: np.ndarray, carried: np.ndarray, homes: np.ndarray) -> int:
    """Merge each blob into its best partner unless that is taken, close the gaps, and give how many are left."""
    left = 0
    for a in range(count):
        b = a + int(best[1, a])
        if b > a and best[1, b] >= 0:
            best[1, b], mass = -1, planes[MASS, a] + planes[MASS, b] - abs(best[2, a])
            share = (planes[MASS, a] + min(best[2, a], 0)) / mass
            for k in range(6):
                apart = (planes[ROWS[k], a] - planes[ROWS[k], b]) * (planes[COLUMNS[k], a] - planes[COLUMNS[k], b])
                planes[3 + k, a] += (1 - share) * apart  # this is weighed by `share` too, below
            for k in range(PLANES):
                planes[k, b] += share * (planes[k, a] - planes[k, b])
            planes[MASS, b] = mass
            for k in range(carried.shape[1]):
                carried[homes[b], k] += share * (carried[homes[a], k] - carried[homes[b], k])
        else:
            for k in range(PLANES):
                planes[k, left] = planes[k, a]
            homes[left], left = homes[a], left + 1
    return left


@inline
def _fill(made: np.ndarray, first: int, count: int, carried: np.ndarray, homes: np.ndarray) -> None:
    """Add the payload to a level, and fill up its last group with clear copies."""
    for k in range((count + LANES - 1) // LANES * LANES):
        group, lane = first + k // LANES, k % LANES
        for column in range(carried.shape[1]):
            made[group, _SHAPE_COLUMNS + column, lane] = carried[homes[min(k, count - 1)], column]
        if k >= count:
            for column in range(OPACITY):
                made[group, column, lane] = made[group, column, 0]
            made[group, OPACITY, lane] = -30
