"""What stands on the ground in each frame, and what the other frames say of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from drivesim.compute.threads import parallel_map
from drivesim.fitting.movers.sweeps import RANGE_M, Witness
from drivesim.geometry.boxes import Track, inside_box

_GAPS_S = np.array([-2.4, -1.2, -0.6, -0.25, 0.25, 0.6, 1.2, 2.4])  # short for the fast, long for the slow
_LASTING_S = 0.5
_CELL_M = 0.5
_WIDEST_CELLS = 9  # whatever is narrower than this stands on the ground, and is not part of it
_LOWEST_M, _HIGHEST_M = 0.22, 4.5
_LINK_M = 0.45
_UPRIGHT = 0.5  # heights count this much in distances, since beams lie further apart than columns


@dataclass(frozen=True, eq=False)
class Cloud:
    """Places on the ground are complex numbers, x + iy, in the world."""

    time_s: float
    eye_m: complex
    places_m: np.ndarray  # [N], in order of x
    heights_m: np.ndarray  # [N] above the ground
    floors_m: np.ndarray  # [N] the ground's own height
    stamps_s: np.ndarray  # [N]
    vacated: np.ndarray  # [N] another sweep saw through this spot
    segments: np.ndarray  # [N] shared by points that touch; -1 for those that stay where they are

    def near(self, place_m: complex, reach_m: float) -> np.ndarray:
        first, last = np.searchsorted(self.places_m, [place_m - reach_m, place_m + reach_m])
        return first + np.flatnonzero(abs(self.places_m[first:last] - place_m) < reach_m)

    def inside(self, track: Track, margin_m: float = 0.0) -> np.ndarray:
        near = self.near(complex(*track.path.at(self.time_s)[:2, 3]), track.size_m[0] + 3)
        places_m = self.places_m[near]
        points_m = np.column_stack([places_m.real, places_m.imag, self.floors_m[near] + self.heights_m[near]])
        return near[inside_box(track.path.at(self.stamps_s[near]), np.add(track.size_m, 2 * margin_m), points_m)]


def spatial(places_m: np.ndarray, heights_m: np.ndarray) -> np.ndarray:
    """Coordinates [N, 3] in which to look for neighbours."""
    return np.column_stack([places_m.real, places_m.imag, _UPRIGHT * heights_m])


def make_clouds(frames: Sequence[Sequence[Witness]]) -> list[Cloud]:
    """One for each frame's sweeps. The frames are in order of time."""
    times_s = np.array([sweeps[0].time_s for sweeps in frames])

    def cloud(k: int) -> Cloud:
        others = np.unique(np.rint(np.interp(times_s[k] + _GAPS_S, times_s, np.arange(len(frames)))).astype(int))
        return _cloud(frames[k], [witness for other in others if other != k for witness in frames[other]])

    return parallel_map(cloud, range(len(frames)))


def _cloud(own: Sequence[Witness], others: Sequence[Witness]) -> Cloud:
    time_s, eye_m = own[0].time_s, own[0].origin_m
    points_m, stamps_s = np.concatenate([w.points_m for w in own]), np.concatenate([w.stamps_s for w in own])
    floors_m = _floors(points_m, eye_m, [*own, *others])
    heights_m = points_m[:, 2] - floors_m
    keep = np.flatnonzero((heights_m > _LOWEST_M) & (heights_m < _HIGHEST_M))
    keep = keep[np.argsort(points_m[keep, 0], kind="stable")]
    points_m, heights_m = points_m[keep], heights_m[keep]

    passed, met = np.zeros((2, len(keep)), int)
    for witness in others:
        through, there = witness.testify(points_m)
        passed += through
        met += there & (abs(witness.time_s - time_s) > _LASTING_S)
    vacated = passed > met / 2  # rays slip through leaves and fences now and then
    loose = vacated | (met == 0)

    places_m, segments = points_m[:, 0] + 1j * points_m[:, 1], np.full(len(keep), -1)
    segments[loose] = _touching(spatial(places_m[loose], heights_m[loose]))
    return Cloud(time_s, complex(*eye_m[:2]), places_m, heights_m, floors_m[keep], stamps_s[keep], vacated, segments)


def _floors(points_m: np.ndarray, eye_m: np.ndarray, witnesses: Sequence[Witness]) -> np.ndarray:
    """The ground's height under each point. Other sweeps fill in what lies between the rings and under movers."""
    side = round(2 * RANGE_M / _CELL_M)

    def cells(points_m: np.ndarray) -> np.ndarray:
        i, j = (((points_m[:, k] - eye_m[k] + RANGE_M) / _CELL_M).astype(np.intp).clip(0, side - 1) for k in (0, 1))
        return i * side + j

    lowest_m = second_m = np.full(side * side, np.inf)
    for witness in witnesses:
        low_m = np.full(side * side, np.inf)
        np.minimum.at(low_m, cells(witness.points_m), witness.points_m[:, 2])
        lowest_m, second_m = np.minimum(lowest_m, low_m), np.minimum(second_m, np.maximum(lowest_m, low_m))
    grid_m = np.where(np.isinf(second_m), lowest_m, second_m).reshape(side, side)  # the lowest may be a reflection
    own = cells(points_m)
    floors_m = ndimage.grey_opening(grid_m, _WIDEST_CELLS).ravel()[own]
    # That is a lower bound. Lift it to the middle of the ground's returns around.
    lifts_m = points_m[:, 2] - floors_m
    on_ground = abs(lifts_m) < _LOWEST_M
    sums_m, counts = (
        cv2.blur(np.bincount(own, weights, side * side).reshape(side, side), (_WIDEST_CELLS,) * 2).ravel()[own]
        for weights in (lifts_m * on_ground, on_ground)
    )
    return floors_m + sums_m / (counts + 0.05)


def _touching(points_m: np.ndarray) -> np.ndarray:
    a, b = cKDTree(points_m, balanced_tree=False).query_pairs(_LINK_M, output_type="ndarray").T
    links = sparse.coo_array((np.ones(len(a), bool), (a, b)), (len(points_m),) * 2)
    return connected_components(links, directed=False)[1]
