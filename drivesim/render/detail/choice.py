"""Which groups a camera draws: none of the runs that it cannot see, and of the others the coarsest that will do."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from drivesim.compute.jit import kernel
from drivesim.compute.simd import LANES
from drivesim.render.detail.merging import LEVELS, RUN_GROUPS, Levels, coarsen
from drivesim.scene.gaussians import LOG_SCALE, MEAN, OPACITY, Gaussians
from drivesim.sensors.camera import Camera

_SPARE_PX = 4  # for the splats' own blur
# Pixels that are so many times as large as the log's count as so much of their size. With finer ones, too little would
# merge to pay for the copies' memory.
_COARSENESS, _LAXNESS = (1.2, 5.0), (0.45, 1.5)
_NO_LEVELS = Levels(np.empty(0), np.empty((0, LEVELS + 1), np.int32), np.empty((0, LEVELS), np.float32))


class Piece(NamedTuple):
    gaussians: Gaussians
    chosen: np.ndarray  # int32 numbers of groups
    matte: np.ndarray | None


class Sight(NamedTuple):
    """A cone about a camera's axis that holds all that it sees."""

    half_angle_rad: float
    pixel_rad: float  # 0 draws every Gaussian
    flat: float  # 1 if, as on a plane, pixels get finer toward the edge

    @classmethod
    def of(cls, camera: Camera, logged: Sequence[Camera]) -> Sight:
        focal_px, (left, top, right, bottom) = max(camera.fx_px, camera.fy_px), camera.field
        corner_rad = math.atan(math.hypot(max(-left, right), max(-top, bottom)))
        half_rad = camera.fisheye.field_rad / 2 if camera.fisheye else corner_rad
        coarseness = min((own.fx_px for own in logged), default=focal_px) / focal_px
        laxness = float(np.interp(coarseness, _COARSENESS, _LAXNESS, left=0.0))
        return cls(
            half_rad + _SPARE_PX / min(camera.fx_px, camera.fy_px), laxness / focal_px, float(not camera.fisheye)
        )


class _Detail:
    def __init__(self, gaussians: Gaussians) -> None:
        groups, firsts = gaussians.groups, np.arange(0, len(gaussians.groups), RUN_GROUPS)
        low_m, high_m = np.minimum.reduceat(groups[:, MEAN], firsts), np.maximum.reduceat(groups[:, MEAN], firsts)
        low_m, high_m = low_m.min(2), high_m.max(2)
        moves_m = abs(gaussians.deformation.knots[..., :3]).max() if gaussians.deformation else 0.0
        reach_m = 3.4 * np.exp(np.maximum.reduceat(groups[:, LOG_SCALE], firsts).max((1, 2)))
        # Each run's means lie in a box: its middle and half its size. Its Gaussians reach so far beyond.
        self.boxes_m = np.column_stack([(low_m + high_m) / 2, (high_m - low_m) / 2 + moves_m, reach_m]).astype(float)
        self.coarse: tuple[Gaussians, Levels] | None = None
        self.matte: np.ndarray | None = None


_known: WeakKeyDictionary[Gaussians, _Detail] = WeakKeyDictionary()


def pieces(
    gaussians: Gaussians, matte: np.ndarray | None, sight: Sight, camera_from_part: np.ndarray, change: np.ndarray
) -> list[Piece]:
    """`change` is that of the pose while the shutter is open."""
    if not gaussians.count:
        return []
    if (detail := _known.get(gaussians)) is None:
        detail = _known[gaussians] = _Detail(gaussians)
    if sight.pixel_rad and detail.coarse is None:
        levels = coarsen(gaussians, gaussians.groups, OPACITY + 1)
        detail.coarse = replace(gaussians, groups=levels.groups, count=LANES * len(levels.groups)), levels
    if sight.pixel_rad and matte is not None and detail.matte is None:
        detail.matte = coarsen(gaussians, matte, 0).groups[:, OPACITY + 1 :].copy()
    merged, (_, starts, pixels_m) = detail.coarse or (gaussians, _NO_LEVELS)
    fine, coarse = _choose(detail.boxes_m, starts, pixels_m, len(gaussians.groups), camera_from_part, change, *sight)
    found = Piece(gaussians, fine, matte), Piece(merged, coarse, None if matte is None else detail.matte)
    return [piece for piece in found if len(piece.chosen)]


@kernel
def _choose(
    boxes_m: np.ndarray,
    starts: np.ndarray,
    pixels_m: np.ndarray,
    groups: int,
    pose: np.ndarray,
    change: np.ndarray,
    half_angle_rad: float,
    pixel_rad: float,
    flat: float,
) -> tuple[np.ndarray, np.ndarray]:
    chosen, counts, centre_m = np.empty((2, groups), np.int32), np.zeros(2, np.int64), np.empty(3)
    for run in range(len(boxes_m)):
        box, gap2_m2, radius2_m2, travel2_m2 = boxes_m[run], 0.0, 0.0, 0.0
        for k in range(3):
            centre_m[k] = pose[k, 0] * box[0] + pose[k, 1] * box[1] + pose[k, 2] * box[2] + pose[k, 3]
            travel2_m2 += (change[k, 0] * box[0] + change[k, 1] * box[1] + change[k, 2] * box[2] + change[k, 3]) ** 2
        for k in range(3):
            along_m = pose[0, k] * centre_m[0] + pose[1, k] * centre_m[1] + pose[2, k] * centre_m[2]
            gap2_m2, radius2_m2 = gap2_m2 + max(abs(along_m) - box[3 + k], 0.0) ** 2, radius2_m2 + box[3 + k] ** 2
        range_m = math.sqrt(centre_m[0] ** 2 + centre_m[1] ** 2 + centre_m[2] ** 2) + 1e-9
        # Twice the reach, as a footprint is linearised and may go further than its Gaussian.
        radius_m = math.sqrt(radius2_m2) + 2 * box[6] + math.sqrt(travel2_m2)
        off_axis_rad = math.acos(min(max(centre_m[2] / range_m, -1.0), 1.0))
        if radius_m < range_m and off_axis_rad - math.asin(radius_m / range_m) > half_angle_rad:
            continue
        pixel_m, level = math.sqrt(gap2_m2) * pixel_rad * math.cos(flat * min(off_axis_rad, half_angle_rad)), 0
        while pixel_m and level < LEVELS and pixels_m[run, level] <= pixel_m:
            level += 1
        first, last, which = run * RUN_GROUPS, min((run + 1) * RUN_GROUPS, groups), min(level, 1)
        if level:
            first, last = starts[run, level - 1], starts[run, level]
        for group in range(first, last):
            chosen[which, counts[which]] = group
            counts[which] += 1
    return chosen[0, : counts[0]], chosen[1, : counts[1]]
