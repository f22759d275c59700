"""Whether something really moves. A false mover would tear a hole in the static world."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from drivesim.fitting.movers.clouds import Cloud, spatial
from drivesim.fitting.movers.shape import Sighting, long_axis
from drivesim.geometry.boxes import Track

FEWEST_SIGHTINGS = 4
_FEWEST_VACATED = 80  # points, over all sightings
_LEAST_TRAVEL_M, _STRIDE_M = 0.4, 1.5  # between two sightings that are compared: at least, and at best
_MOST_PAIRS = 16
_BETTER = 0.4  # moving leaves at most this share of what standing still leaves unexplained


def stands(heights_m: np.ndarray) -> bool:
    """Whether points reach from near the ground to a fair height, unlike branches and kerbs."""
    low_m, high_m = np.quantile(heights_m, [0.02, 0.98])
    return bool(low_m < 0.9 and high_m > 0.8 and high_m - low_m > 0.4)


def moves(trail: Sequence[Sighting], clouds: Sequence[Cloud]) -> bool:
    """Whether it goes somewhere, leaves its place empty, and is explained far better by that than by standing still."""
    moving = [sighting for sighting in trail if sighting.vacated.mean() > 0.5]
    if len(moving) < FEWEST_SIGHTINGS or sum(sighting.vacated.sum() for sighting in moving) < _FEWEST_VACATED:
        return False
    places_m, pairs = np.array([sighting.place_m for sighting in moving]), []
    for a in moving[:: len(moving) // _MOST_PAIRS + 1]:
        apart_m = abs(places_m - a.place_m)
        if apart_m.max() > _LEAST_TRAVEL_M:
            pairs.append((a, moving[np.where(apart_m > _LEAST_TRAVEL_M, abs(apart_m - _STRIDE_M), np.inf).argmin()]))
    solid = [(a, b) for a, b in pairs if not _is_glint(a, b.place_m - a.place_m)]
    if len(solid) < max(FEWEST_SIGHTINGS - 1, len(pairs) / 3):
        return False
    moved, still, cleared = np.mean([_compare(a, b, clouds) for a, b in solid], axis=0)
    heights_m = np.concatenate([sighting.heights_m for sighting in trail])
    return bool(moved < _BETTER * still and still > cleared / 2 and stands(heights_m))


def keeps_clear(track: Track, trail: Sequence[Sighting], clouds: Sequence[Cloud]) -> bool:
    """Whether its box mostly holds more of it than of the static world. Nothing drives through a wall."""

    def clear(sighting: Sighting) -> bool:
        cloud = clouds[sighting.frame]
        return (cloud.segments[np.setdiff1d(cloud.inside(track), sighting.members)] < 0).sum() < len(sighting.members)

    return sum(map(clear, trail)) > len(trail) / 2


def _compare(a: Sighting, b: Sighting, clouds: Sequence[Cloud]) -> tuple[float, float, float]:
    """The shares of it that are unexplained if it moved and if it stood still, and of its length that it travelled."""
    a, b = sorted((a, b), key=lambda sighting: len(sighting.members))  # what is hidden of it proves nothing
    here, there = clouds[a.frame], clouds[b.frame]
    spacing_m = 0.2 + 0.004 * abs(a.place_m - here.eye_m)

    def unexplained(places_m: np.ndarray, other_m: np.ndarray, other_heights_m: np.ndarray) -> float:
        apart_m = cKDTree(spatial(other_m, other_heights_m)).query(spatial(places_m, a.heights_m))[0]
        return 1 - np.exp(-((apart_m / spacing_m) ** 2)).mean()

    near, travel_m = there.near(a.place_m, abs(a.shape_m).max() + 3), abs(b.place_m - a.place_m)
    return (
        unexplained(a.shape_m, b.shape_m, b.heights_m),
        unexplained(here.places_m[a.members], there.places_m[near], there.heights_m[near]),
        travel_m / max(travel_m, _length_m(a.shape_m)),
    )


def _is_glint(sighting: Sighting, travel_m: complex) -> bool:
    """Whether it is a sheet that slides along itself, as the patch of a window that faces the passing sensor does."""
    shape_m = sighting.shape_m[sighting.vacated]
    axis = long_axis(shape_m)
    flat = (shape_m / axis).imag.std() < 0.05 and _length_m(shape_m) > 1
    return bool(flat and abs(np.sin(np.angle(travel_m / axis) - sighting.yaw_rad)) < 0.5)


def _length_m(shape_m: np.ndarray) -> float:
    return np.ptp((shape_m / long_axis(shape_m)).real)
