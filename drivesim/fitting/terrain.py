"""The ground's height, grown outward from under the car's own wheels."""

from collections.abc import Iterable

import cv2
import numpy as np
from scipy import ndimage

from drivesim.fitting.evidence import STATIC, Evidence
from drivesim.geometry.ground import HeightField
from drivesim.geometry.trajectory import Trajectory

SPACING_M = 0.5
_MARGIN_M = 70.0
_STEP_M, _SLOPE = 0.17, 0.06  # a kerb is ground and a wall is not; the doubt grows across what was not seen
_REACHES_M = (1, 2, 2, 2, 3, 3, 3, 4, 4, 6, 6, 8, 8, 12, 16)


def fill_gaps(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Spread the known pixels of an image smoothly over the rest, through a pyramid."""
    weights = np.broadcast_to(known.reshape(*known.shape, *(1,) * (values.ndim - 2)), values.shape).astype(np.float32)

    def spread(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        means = sums / np.maximum(weights, 1e-20)
        if max(sums.shape[:2]) == 1:
            return means
        coarse = cv2.resize(spread(cv2.pyrDown(sums), cv2.pyrDown(weights)), sums.shape[1::-1])
        return coarse + (means - coarse) * np.minimum(4 * weights, 1)

    return spread(np.where(weights > 0, values, 0).astype(np.float32), weights)


def fit_terrain(evidence: Evidence) -> HeightField:
    recording = evidence.recording
    times_s = np.array([time_s for frame, time_s in recording.frames.items() if frame not in recording.held_out])
    path_m = Trajectory(times_s, recording.ego.at(times_s)).at(np.linspace(times_s[0], times_s[-1], 8 * len(times_s)))[
        :, :3, 3
    ]
    return grown_terrain(path_m, (sweep.points_m[::3][sweep.owners[::3] == STATIC] for sweep in evidence.sweeps))


def grown_terrain(path_m: np.ndarray, clouds_m: Iterable[np.ndarray]) -> HeightField:
    """From points [N, 3] that are known to be on the ground, through clouds of all that stands still."""
    origin_m = path_m[:, :2].min(0) - _MARGIN_M
    shape = tuple(np.ceil((path_m[:, :2].max(0) + _MARGIN_M - origin_m) / SPACING_M).astype(int) + 1)

    def binned(points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        i, j = np.rint((points_m[:, :2] - origin_m) / SPACING_M).astype(np.intp).T
        inside = (i >= 0) & (i < shape[0]) & (j >= 0) & (j < shape[1])
        return (i * shape[1] + j)[inside], points_m[inside, 2]

    clouds = [binned(points_m) for points_m in clouds_m]
    heights_m, ground = np.zeros(shape, np.float32), np.zeros(shape, bool)
    driven, driven_m = binned(path_m)
    heights_m.flat[driven], ground.flat[driven] = driven_m, True
    if clouds:
        cells, z_m = map(np.concatenate, zip(*clouds, strict=True))
        floors_m, flat = _floors(cells, z_m, shape)
        for reach_m in _REACHES_M:
            gap_m = ndimage.distance_transform_edt(~ground, SPACING_M)
            joins = (
                flat & (gap_m <= reach_m) & (abs(floors_m - fill_gaps(heights_m, ground)) < _STEP_M + _SLOPE * gap_m)
            )
            heights_m[joins], ground = floors_m[joins], ground | joins
    return HeightField((float(origin_m[0]), float(origin_m[1])), SPACING_M, fill_gaps(heights_m, ground))


def _floors(cells: np.ndarray, z_m: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The height of the lowest layer of points in each cell, and whether nothing stands on it."""
    order = np.argsort(cells * 4096.0 + z_m - z_m.min(initial=0))
    cells, z_m, size = cells[order], z_m[order], int(np.prod(shape))
    counts = np.bincount(cells, minlength=size)
    low_m = z_m[(np.cumsum(counts) - counts + counts // 8)[cells]]  # not the lowest, which may be a reflection
    layer = abs(z_m - low_m) < 0.1
    in_layer = np.bincount(cells, layer, size)
    standing = np.bincount(cells, (z_m - low_m > 0.25) & (z_m - low_m < 2), size)
    floors_m = np.bincount(cells, z_m * layer, size) / np.maximum(in_layer, 1)
    return floors_m.reshape(shape), (in_layer > 4 * standing).reshape(shape)
