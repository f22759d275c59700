"""The drivable area, from a map that has only the middles of lanes and the edges of roads."""

import numpy as np

from drivesim.logs.reading import limited
from drivesim.logs.waymo.parts import Roads

_HALF_LANE_M, _REACH_M = 2.0, 7.0
_PIECE_M, _PROBE_M = 2.0, 0.25
_SQUASH = np.array([1, 1, 0.1])  # an edge counts if it is at about the lane's height, and not on a bridge above
_MOST_LENGTH_M = 200_000


def _along(line_m: np.ndarray) -> np.ndarray:
    return np.r_[0, np.linalg.norm(np.diff(line_m[:, :2], axis=0), axis=1).cumsum()]


def _resampled(line_m: np.ndarray, step_m: float) -> np.ndarray:
    along_m = _along(line_m)
    places_m = np.linspace(0, along_m[-1], int(np.ceil(along_m[-1] / step_m)) + 1)
    return np.column_stack([np.interp(places_m, along_m, axis_m) for axis_m in line_m.T])


def drivable(roads: Roads, path_m: np.ndarray, offsets_m: np.ndarray) -> tuple[np.ndarray, ...]:
    """Driveways, and short pieces of each lane, widened to the road's edge where that is near, as beside parked cars.

    The map drifts against the poses, so each corner is moved by the offset at the nearest place of the ego's path.
    """
    from scipy.spatial import KDTree

    lines = [*roads.lanes, *roads.edges, *roads.driveways]
    if not np.isfinite(offsets_m).all() or not all((abs(line_m) < 1e8).all() for line_m in lines):
        raise ValueError("the map holds a value that is NaN or infinite")
    limited(int(sum(_along(line_m)[-1] for line_m in lines)), _MOST_LENGTH_M, "metres of lines in its map")
    edges_m = np.concatenate([np.zeros((0, 3)), *(_resampled(line_m, _PROBE_M) for line_m in roads.edges)])
    edges, path = KDTree(edges_m * _SQUASH), KDTree((path_m + offsets_m)[:, :2])
    probes_m = np.arange(1, _REACH_M, _PROBE_M)

    def side(middle_m: np.ndarray, outward: np.ndarray) -> np.ndarray:
        places_m = middle_m[:, None] + probes_m[:, None] * outward[:, None]
        nearest = edges.query(places_m * _SQUASH, distance_upper_bound=_PROBE_M)[1]
        met, widths_m = nearest < len(edges_m), np.full(len(middle_m), _HALF_LANE_M)
        rows = np.flatnonzero(met.any(1))
        widths_m[rows] = ((edges_m[nearest[rows, met[rows].argmax(1)]] - middle_m[rows]) * outward[rows]).sum(1)
        return placed(middle_m + widths_m[:, None] * outward)

    def placed(points_m: np.ndarray) -> np.ndarray:
        return points_m[:, :2] - offsets_m[path.query(points_m[:, :2])[1], :2]

    polygons = [placed(outline_m) for outline_m in roads.driveways if len(outline_m) > 2]
    for lane_m in (_resampled(line_m, _PIECE_M) for line_m in roads.lanes if _along(line_m)[-1] > 0):
        ahead = np.gradient(lane_m, axis=0) * (1, 1, 0)
        ahead /= np.linalg.norm(ahead, axis=1, keepdims=True) + 1e-9
        lane_m[[0, -1]] += _PROBE_M * ahead[[0, -1]] * [[-1], [1]]  # or a sliver would open between two lanes
        left_m, right_m = (side(lane_m, np.cross((0, 0, sign), ahead)) for sign in (1, -1))
        polygons += list(np.stack([right_m[:-1], right_m[1:], left_m[1:], left_m[:-1]], 1))
    return tuple(polygons)
