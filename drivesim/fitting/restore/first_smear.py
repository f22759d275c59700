"""Whether a camera's photos are blurred, and how, before any scene is fitted."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from drivesim.compute.formula import ramp
from drivesim.compute.threads import parallel_map
from drivesim.fitting.evidence import Evidence, Photo
from drivesim.fitting.restore.cepstra import Patches, Trough, patches, trough
from drivesim.fitting.restore.edges import Edges, strong_edges
from drivesim.fitting.restore.enlargement import enlargement
from drivesim.fitting.restore.remedy import evenly
from drivesim.scene.smear import AXES, DEGREES, SWEEP, Smear
from drivesim.sensors.camera import Camera

_MOST_PIXELS = 700_000  # larger photos are scaled down
_GLANCED, _STUDIED = 3, 10  # photos: to tell whether there is blur, and to find the exposure
_EXPOSURES_S = np.r_[0, np.geomspace(0.003, 0.06, 12)]
_DOUBTFUL, _CONVINCING = 5.0, 10.0  # contrasts of troughs; those of sharp photos stay under 8
_SHARP_PX = 0.75  # the width of edges through a good lens
_SOFT_PX, _SOFT_IF_CERTAIN_PX = 1.4, 0.6  # widths on top of that
_ENLARGED_PX = 0.4  # what enlarging adds to that, for each time


class Start(NamedTuple):
    smear: Smear
    trusted: np.ndarray  # [N] bool: the photos whose shake was plain to see


class _Reading(NamedTuple):
    patches: Patches | None
    edges: Edges
    focal_px: float


def first_smear(evidence: Evidence, photos: Sequence[Photo], certain: bool) -> Start | None:
    """For one camera's photos. None if they are sharp, unless they are `certain` not to be."""

    def read(count: int) -> list[_Reading]:
        return parallel_map(partial(_read, evidence), evenly(photos, count))

    if not certain and not any(_verdict(read(_GLANCED), _EXPOSURES_S[::2], _SHARP_PX, _SOFT_PX)[2:]):
        return None
    readings, enlarged = read(_STUDIED), enlargement(photos)
    times = readings[0].focal_px / photos[0].camera.fx_px * enlarged.times if enlarged else 0.0
    sharp_px, soft_px = math.hypot(_SHARP_PX, _ENLARGED_PX * times), _SOFT_IF_CERTAIN_PX if certain else _SOFT_PX
    exposure_s, turns, moved, circle_rad = _verdict(readings, _EXPOSURES_S, sharp_px, soft_px)
    if not (moved or circle_rad or certain):
        return None

    paths, trusted = np.zeros((len(photos), DEGREES, AXES)), np.zeros(len(photos), bool)

    def begin(k: int) -> None:
        if found := patches(evidence, photos[k], *_brightness(photos[k])):
            best = trough(found, exposure_s, turns)
            trusted[k], paths[k, SWEEP] = moved and best.contrast > _CONVINCING, best.sweep / 2
            # A doubtful shake starts short, but not at 0, where it would have no gradient.
            paths[k, SWEEP, :2] *= max(moved * ramp(best.contrast, 0.6 * _DOUBTFUL, 1.4 * _DOUBTFUL), 0.2)

    if moved or not circle_rad:
        parallel_map(begin, range(len(photos)))
    return Start(Smear(paths, turns, circle_rad, linear=turns or exposure_s > 0), trusted)


def _brightness(photo: Photo) -> tuple[Camera, np.ndarray]:
    scale = min((_MOST_PIXELS / photo.planes[0].size) ** 0.5, 1)
    size = round(photo.camera.width_px * scale), round(photo.camera.height_px * scale)
    grey = cv2.resize(photo.planes.mean(0, np.float32), size, interpolation=cv2.INTER_AREA)
    return photo.camera.resized(*size), grey


def _read(evidence: Evidence, photo: Photo) -> _Reading:
    camera, grey = _brightness(photo)
    return _Reading(patches(evidence, photo, camera, grey), strong_edges(grey), camera.fx_px)


def _verdict(
    readings: list[_Reading], exposures_s: np.ndarray, sharp_px: float, soft_px: float
) -> tuple[float, bool, bool, float]:
    """The exposure, whether shake turns the camera, whether anything moved at all, and the circle of confusion."""
    found = [reading.patches for reading in readings if reading.patches]
    cases = list(product(exposures_s.tolist(), (False, True)))
    troughs = parallel_map(lambda case: [trough(each, *case) for each in found], cases)
    best = int(np.argmax([sum(each.depth for each in some) for some in troughs]))
    (exposure_s, turns), widths_px = cases[best], np.concatenate([reading.edges.widths_px for reading in readings])

    def softness_px(widths_px: np.ndarray) -> float:
        return max(float(np.quantile(widths_px, 0.4)) ** 2 - sharp_px**2, 0) ** 0.5 if len(widths_px) >= 20 else 0.0

    moved, still_px = False, softness_px(widths_px)
    if found:
        across_px = np.concatenate([_across_px(*pair, turns) for pair in zip(readings, troughs[best], strict=True)])
        # Troughs alone can be chance. The edges that lie across the streaks must be softer than those along them.
        along_px, smeared_px = softness_px(widths_px[across_px < 2.5]), softness_px(widths_px[across_px > 5])
        contrast = float(np.mean([each.contrast for each in troughs[best]]))
        moved = contrast > _DOUBTFUL and smeared_px**2 - along_px**2 > soft_px**2 * min(_CONVINCING / contrast, 1)
        still_px = along_px if moved else still_px
    # Curved shake and streaks that were misjudged soften the edges along them too.
    circle_rad = 4 * still_px / readings[0].focal_px if still_px > (1.2 * _SOFT_PX if moved else soft_px) else 0.0
    return exposure_s * moved, turns and moved, moved, circle_rad


def _across_px(reading: _Reading, found: Trough, turns: bool) -> np.ndarray:
    """How far each edge is smeared along its normal."""
    assert reading.patches
    gaps_px = abs(reading.edges.places_px[:, None] - reading.patches.middles_px).sum(2)
    return abs(np.vecdot((reading.patches.fields[int(turns)] @ found.sweep)[gaps_px.argmin(1)], reading.edges.normals))
