"""How finely each Gaussian is kept. Steps are powers of two, and are named by their exponents."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from drivesim.compute.simd import LANES
from drivesim.compute.threads import parallel_for
from drivesim.raster.gaussian import harmonics
from drivesim.scene.coding.columns import COARSEST, FINEST
from drivesim.scene.coding.layout import LIDAR, VISUAL, Code
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, OPACITY, SEEN_FROM, SHEEN, Gaussians
from drivesim.scene.snapping.axes import rename_axes

Sight = Callable[[np.ndarray], np.ndarray | float]  # from means [3, count] to the metres that a pixel spans there

# For an opaque camera Gaussian of one pixel: its place in units of its size, its rotation and its colour.
_PLACE, _TURN, _GRADE = -4.7, -4.7, -7.0
_SUBPIXEL_PX2 = 0.15  # a smaller splat is blurred to this, and fades
# A LiDAR's range is as good as the place of a surface along its normal. The ground it meets at a grazing angle.
_LIDAR_PLACE, _LIDAR_GROUND_PLACE, _LIDAR_GRADE = -8, -6, -6
# On the ground, heights get this much finer steps than x and y, and turns about z this much coarser ones than tilts.
_CAMERA_LEANS, _LIDAR_LEANS = (-2, 2), (-4, 4)
_KNOT_EXPONENTS = -9, -9, -9, -5
_CHUNK_GROUPS = 1024


def rounded(values: np.ndarray, exponents: ArrayLike) -> np.ndarray:
    steps = np.ldexp(np.float32(1), np.clip(exponents, FINEST, COARSEST))
    return np.rint(values / steps) * steps + 0.0  # the sum leaves no negative zero


def snap_visual(gaussians: Gaussians, sight: Sight, level: bool) -> Gaussians:
    """A `level` set is the ground."""

    def change(planes: np.ndarray) -> None:
        rename_axes(planes, keep_third=False)
        seen, coloured = planes[SEEN_FROM].any(0), planes[COLOUR].any(0)
        shared = _visual_exponents(planes, sight(planes[MEAN]))
        leans, sheen, seen_from = _CAMERA_LEANS if level else (0, 0), planes[SHEEN].copy(), planes[SEEN_FROM].copy()
        _round(planes, (code for code in VISUAL if code.column >= SHEEN.start), shared, leans)
        # What the sheen loses goes into the colour, as the log saw it.
        lost = (sheen - planes[SHEEN]).reshape(3, 3, -1)
        planes[COLOUR] += (lost * np.array(harmonics(1, [*seen_from])[1:], np.float32)).sum(1)
        _round(planes, (code for code in VISUAL if code.column < SHEEN.start), shared, leans)
        # Exact zeros mark a shadow and a guess, so nothing else may become one.
        planes[COLOUR] += np.ldexp(np.float32(coloured & ~planes[COLOUR].any(0)), shared[2])
        faded = np.flatnonzero(seen & ~planes[SEEN_FROM].any(0))
        longest = abs(seen_from[:, faded]).argmax(0)
        planes[SEEN_FROM][longest, faded] = np.copysign(2.0 ** VISUAL[-1].offset, seen_from[longest, faded])

    return _changed(gaussians, change)


def _visual_exponents(planes: np.ndarray, m_per_px: np.ndarray | float) -> list[np.ndarray]:
    a, b, c = np.exp(planes[LOG_SCALE].clip(-15, 15))
    longest_m, shortest_m = np.maximum(np.maximum(a, b), c), np.minimum(np.minimum(a, b), c)
    middle_m = a * b * c / (longest_m * shortest_m)
    area_px2 = longest_m * middle_m / m_per_px**2
    strength = area_px2 / np.sqrt(area_px2 + _SUBPIXEL_PX2) / (1 + np.exp(-planes[OPACITY].clip(-20, 20)))
    # Alone, an error would show in proportion to the strength. But the large ones mostly lie behind the small.
    weight = np.log2(strength.clip(2.0**-4, 2.0**2)) / 2
    size_m = np.minimum(middle_m, 8 * m_per_px) + 0.3 * m_per_px
    oblong = (longest_m / shortest_m - shortest_m / longest_m).clip(0.25, 8)
    exponents = _PLACE + np.log2(size_m), _TURN - np.log2(oblong), _GRADE
    return [np.rint(exponent - weight).astype(np.int32) for exponent in exponents]


def snap_lidar(gaussians: Gaussians, level: bool) -> Gaussians:
    place, leans = (_LIDAR_GROUND_PLACE, _LIDAR_LEANS) if level else (_LIDAR_PLACE, (0, 0))

    def change(planes: np.ndarray) -> None:
        rename_axes(planes, keep_third=True)
        # A tilt moves a disc's rim about as far as its centre is moved.
        turn = np.rint(place + leans[0] - planes[LOG_SCALE].max(0) / np.log(2)).clip(-12, -5).astype(np.int32)
        _round(planes, LIDAR, (place, turn, _LIDAR_GRADE), leans)

    return _changed(gaussians, change)


def _round(planes: np.ndarray, codes: Iterable[Code], shared: Sequence[np.ndarray | int], leans: Sequence[int]) -> None:
    before = planes.copy()
    for code in codes:
        if code.minus is None:
            planes[code.column] = rounded(before[code.column], code.exponent(shared, leans))
        else:
            difference = rounded(before[code.column] - before[code.minus], code.exponent(shared, leans))
            planes[code.column] = planes[code.minus] + difference


def _changed(gaussians: Gaussians, change: Callable[[np.ndarray], None]) -> Gaussians:
    """`change` works in place on [columns, count], a few thousand Gaussians at a time, so that they stay in cache."""
    groups = np.empty_like(gaussians.groups)

    def work(first: int, last: int) -> None:
        for chunk in range(first, last):
            span = slice(chunk * _CHUNK_GROUPS, (chunk + 1) * _CHUNK_GROUPS)
            planes = gaussians.groups[span].swapaxes(0, 1).copy()
            change(planes.reshape(len(planes), planes.shape[1] * LANES))
            groups[span] = planes.swapaxes(0, 1)

    parallel_for(work, -(-len(groups) // _CHUNK_GROUPS))
    last = (gaussians.count - 1) % LANES
    groups[-1:, :, last:] = groups[-1:, :, last, None]  # training moves a last row away from the copies that follow it
    field = gaussians.deformation
    return replace(
        gaussians, groups=groups, deformation=field and replace(field, knots=rounded(field.knots, _KNOT_EXPONENTS))
    )
