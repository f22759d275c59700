"""Measuring fog without training, from photos whose ranges the LiDAR knows.

Nothing is darker than black, so the darkest things at each range put a ceiling on the extinction. Under that ceiling,
the right extinction is the one that gives a surface the same colour from far off as from near by.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import cv2
import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.fitting.evidence import STATIC, Evidence, Photo
from drivesim.fitting.restore.light import small_light
from drivesim.fitting.seeding.depth import beam_gap_px, lidar_depth
from drivesim.geometry.poses import invert, transform
from drivesim.sensors.camera import Camera
from drivesim.sensors.pixels import pixel_rays

_WIDTH_PX = 400
_RANGES_M = np.geomspace(4, 64, 11)  # the edges of bins
_DARKEST = 0.03  # the share of each bin that is taken for black
_DEEPEST = 2.5  # an optical depth beyond this is lost in rounding and noise
_BASELINE_M, _LEAST_BASELINE_M = 6.0, 2.0
_PATCH_M = 0.2  # colours are means over this much of a surface, to each side of a point
_COLOUR_ERROR = 0.01
_LIKE_AIR = 0.025  # the contrast under which a pixel is taken for open air
_OTHER_CAMERA_S = 1.0  # another camera's airlight is as good as one's own from so long ago


@dataclass(frozen=True, eq=False)
class Sight:
    """A small copy of a photo."""

    photo: Photo
    camera: Camera
    light: np.ndarray  # [height, width, 3]
    range_m: np.ndarray  # to the nearest return around each pixel; 0 where there is none
    airlight: np.ndarray
    openness: float  # the share of it that looks like that, with no return near

    @classmethod
    def of(cls, evidence: Evidence, photo: Photo) -> Sight:
        scale = min(_WIDTH_PX / photo.camera.width_px, 0.5)
        size_px = [max(round(side_px * scale), 2) for side_px in (photo.camera.width_px, photo.camera.height_px)]
        camera = photo.camera.resized(*size_px)
        light, rays = small_light(photo.planes, *size_px), pixel_rays(camera.grid)
        around = np.ones((beam_gap_px(evidence, camera) // 2 * 2 + 3, 3))
        inverse = cv2.dilate(lidar_depth(evidence, photo, camera, sweeps=1), around)
        if photo.body:
            inverse[photo.body.hidden(*size_px)] = 0
        range_m = np.linalg.norm(rays, axis=-1) / np.where(inverse > 0, inverse, np.inf)
        airlight = _airlight(light, (inverse == 0) & (rays @ photo.world_from_camera[2, :3] > 0))
        openness = cv2.erode((like_air(light, airlight) & (inverse == 0)).view(np.uint8), np.ones((5, 5))).mean()
        return cls(photo, camera, light, range_m.astype(np.float32), airlight, float(openness))


def _airlight(light: np.ndarray, unreached: np.ndarray) -> np.ndarray:
    """Fog takes all that is far to one colour, which is so the commonest among the palest patches."""
    unreached = unreached if unreached.any() else ~unreached
    paleness = cv2.erode(light[..., 1], np.ones((5, 5)))[unreached]
    colours = light[unreached][paleness >= np.quantile(paleness, 0.92)]
    steps = (100 * np.sqrt(colours[:, 1])).astype(np.intp)
    commonest = np.convolve(np.bincount(steps, minlength=3), (1, 1, 1), "same").argmax()
    return np.median(colours[abs(steps - commonest) <= 1], 0).clip(1e-3)


def like_air(light: np.ndarray, airlight: np.ndarray) -> np.ndarray:
    """bool [height, width]: what cannot be told from it."""
    red, green, blue = np.moveaxis(abs(cv2.blur(light, (3, 3)) / airlight - 1) < _LIKE_AIR, -1, 0)
    return red & green & blue


def airlights(sights: Sequence[Sight]) -> np.ndarray:
    """[sights, 3]. One that shows little open air may have taken a wall for it, and borrows from a better one."""
    least = 0.5 * np.quantile([sight.openness for sight in sights], 0.8)
    trusted = [sight for sight in sights if sight.openness >= least]

    def gap_s(a: Sight, b: Sight) -> float:
        return abs(a.photo.time_s - b.photo.time_s) + _OTHER_CAMERA_S * (a.camera.name != b.camera.name)

    return np.array([min(trusted, key=partial(gap_s, sight)).airlight for sight in sights])


def whiteness(light: np.ndarray, airlight: np.ndarray) -> np.ndarray:
    """The optical depth that would make a black thing look like each pixel's darkest channel."""
    red, green, blue = np.moveaxis(light / airlight.astype(np.float32), -1, 0)
    return -np.log(np.maximum(1 - np.minimum(np.minimum(red, green), blue), 1e-3))


def ceiling_per_m(sights: Sequence[Sight], airlights: np.ndarray) -> float:
    """The most extinction that the darkest things allow. It is 0 unless they do grow paler with range."""
    ranges_m = np.concatenate([sight.range_m[sight.range_m > 0] for sight in sights])
    depths = np.concatenate([whiteness(s.light[s.range_m > 0], a) for s, a in zip(sights, airlights, strict=True)])
    bins = np.digitize(ranges_m, _RANGES_M)
    filled = [own for k in range(1, len(_RANGES_M)) if (own := bins == k).sum() > max(0.002 * len(bins), 20)]
    floors = np.array([(np.median(ranges_m[own]), np.quantile(depths[own], _DARKEST)) for own in filled]).reshape(-1, 2)
    middles_m, floor = floors[floors[:, 1] < _DEEPEST].T
    if len(floor) < 3:
        return 0.0
    ceiling = (floor / middles_m).min()
    return float(ceiling) if np.polyfit(middles_m, floor, 1)[0] > 0.5 * ceiling else 0.0


def extinction_per_m(evidence: Evidence, sights: Sequence[Sight], airlights: np.ndarray, ceiling: float) -> float:
    """A car that stood still has only the ceiling to go by."""
    eyes_m = np.array([sight.photo.world_from_camera[:3, 3] for sight in sights])
    names, tried_per_m = np.array([sight.camera.name for sight in sights]), ceiling * np.linspace(0, 1.15, 47)

    def costs(first: int) -> np.ndarray:
        gaps_m = np.linalg.norm(eyes_m - eyes_m[first], axis=1) * (names == names[first])
        second = int(np.argmin(abs(gaps_m[: first + 1] - _BASELINE_M)))
        if gaps_m[second] < _LEAST_BASELINE_M:
            return np.zeros(len(tried_per_m))
        ranges_m, colours = _twice_seen(evidence, sights[first], sights[second])
        return _disagreement(tried_per_m, ranges_m, colours, airlights[[first, second], None])[0]

    total = np.sum(parallel_map(costs, range(0, len(sights), len(sights) // 16 + 1)), 0)
    best = float(tried_per_m[total.argmin()]) if total.any() else ceiling
    return (best + ceiling) / 2 if best > 0.9 * ceiling else best  # then something is black, and both are measurements


def _twice_seen(evidence: Evidence, *sights: Sight) -> tuple[np.ndarray, np.ndarray]:
    """The ranges [2, N] and colours [2, N, 3] of the static returns that both show."""
    sweep = min(evidence.sweeps, key=lambda sweep: abs(sweep.time_s - sights[0].photo.time_s))
    points_m = sweep.points_m[sweep.owners == STATIC]
    points_m = points_m[:: len(points_m) // 20_000 + 1]
    shown, ranges_m, colours = np.ones(len(points_m), bool), [], []
    for sight in sights:
        local_m = transform(invert(sight.photo.world_from_camera), points_m)
        (pixels_px, inside), range_m = sight.camera.project(local_m), np.linalg.norm(local_m, axis=1)
        pixels_px, size_px = pixels_px * inside[:, None], (sight.camera.width_px, sight.camera.height_px)
        u, v = pixels_px.astype(np.intp).T
        shown &= inside & (sight.range_m[v, u] > 0.85 * range_m)
        reach_px = np.maximum(_PATCH_M * sight.camera.fx_px / np.maximum(range_m, 1), 1)[:, None]
        (left, top), (right, bottom) = (
            np.rint(pixels_px + k * reach_px).clip(0, size_px).astype(int).T for k in (-1, 1)
        )
        sums = cv2.integral(sight.light, sdepth=cv2.CV_64F)
        total = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        ranges_m.append(range_m)
        colours.append(total / ((right - left) * (bottom - top))[:, None])
    return np.array(ranges_m, np.float32)[:, shown], np.array(colours, np.float32)[:, shown]


def _disagreement(
    tried_per_m: np.ndarray, ranges_m: np.ndarray, colours: np.ndarray, airlights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each extinction: how far two sights differ, and the second's exposure against the first's."""
    kept = np.exp(-tried_per_m[:, None, None] * ranges_m)
    own = colours.mean(2) - airlights.mean(2) * (1 - kept)
    a, b = (own * kept[:, ::-1] / (np.hypot(kept[:, :1], kept[:, 1:]) + 1e-30)).swapaxes(0, 1)
    weights = np.ones_like(a)
    for _ in range(3):
        half = (((weights * b * b).sum(1) + 1e-9) / ((weights * a * a).sum(1) + 1e-9))[:, None] ** 0.25
        weights = 1 / (1 + ((a * half - b / half) / _COLOUR_ERROR) ** 2)
    return -np.log(weights).sum(1), half[:, 0] ** 2


def gains(evidence: Evidence, sights: Sequence[Sight], airlights: np.ndarray, per_m: float) -> np.ndarray:
    """Of the sRGB colours behind the fog, chained from photo to photo. Each camera's have mean 1."""

    def ratio(pair: tuple[int, int]) -> float:
        ranges_m, colours = _twice_seen(evidence, *(sights[k] for k in pair))
        return _disagreement(np.array([per_m]), ranges_m, colours, airlights[list(pair), None])[1][0] ** (1 / 2.2)

    found = np.ones(len(sights))
    for name in {sight.camera.name for sight in sights}:
        own = [k for k, sight in enumerate(sights) if sight.camera.name == name]
        found[own] = np.cumprod([1, *parallel_map(ratio, pairwise(own))])
        found[own] /= found[own].mean()
    return found
