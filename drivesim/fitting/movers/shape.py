"""An object's points, gathered over its sightings, and where they fit a new frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from drivesim.fitting.movers.clouds import spatial

MATCH_M = 0.3  # points further apart than this are not the same
_SHAPE_POINTS, _MATCH_POINTS = 900, 150
_LONG_M = 2.5


class Sighting(NamedTuple):
    """A point of the shape lies in the world at `place_m + shape_m * exp(i yaw_rad)`."""

    frame: int  # an index into the clouds
    time_s: float
    place_m: complex
    yaw_rad: float
    members: np.ndarray  # indices into the cloud
    shape_m: np.ndarray  # the members, about `place_m`, where they are at `time_s`
    heights_m: np.ndarray
    vacated: np.ndarray


def sample(values: np.ndarray, most: int) -> np.ndarray:
    return values[:: -(-len(values) // most)]


def long_axis(places_m: np.ndarray) -> complex:
    """The direction in which points spread most."""
    return np.exp(0.5j * np.angle(((places_m - places_m.mean()) ** 2).sum()))


class Shape:
    """A sample of the object's points so far, in which the latest sightings count most.

    It holds only vacated points. So it cannot spread into a wall that the object passes, and it keeps through a stop.
    """

    def __init__(self, trail: Sequence[Sighting]) -> None:
        chosen = [trail[-age] for age in np.unique(np.geomspace(1, len(trail), 8).round().astype(int))]
        parts_m, heights_m = [s.shape_m[s.vacated] for s in chosen], [s.heights_m[s.vacated] for s in chosen]
        places_m = np.concatenate(parts_m)
        self.last_place_m, self.reach_m = trail[-1].place_m, float(abs(places_m).max())
        self._tree = cKDTree(sample(spatial(places_m, np.concatenate(heights_m)), _SHAPE_POINTS))
        self._plan = cKDTree(self._tree.data[:, :2])
        self._axis = long_axis(places_m)
        self._ends_m = np.median([self._ends(s.shape_m) for s in chosen], axis=0)
        self._top_m = np.median([part_m.max() for part_m in heights_m])
        self.length_m = float(np.ptp(self._ends_m))

    def covers(self, places_m: np.ndarray, heights_m: np.ndarray, margin_m: float) -> np.ndarray:
        apart_m = self._plan.query(spatial(places_m, heights_m)[:, :2], distance_upper_bound=margin_m)[0]
        return (apart_m < margin_m) & (heights_m < self._top_m + max(margin_m, MATCH_M))

    def register(self, places_m: np.ndarray, heights_m: np.ndarray, doubt_m: float) -> tuple[complex, float]:
        """The shift and turn of the shape that lay it on these points."""
        some_m, some_heights_m = sample(places_m, _MATCH_POINTS), sample(heights_m, _MATCH_POINTS)
        shift_m, turn = 0j, 1 + 0j
        for step, scale_m in enumerate(np.geomspace(max(doubt_m, 0.2), 0.12, 7)):
            if step in (2, 5):
                shift_m += turn * self._slide(
                    (places_m - shift_m) / turn, heights_m, doubt_m * (1 if step == 2 else 0.3)
                )
            apart_m, nearest = self._tree.query(spatial((some_m - shift_m) / turn, some_heights_m))
            matched_m, weights = self._tree.data[nearest, :2] @ [1, 1j], 1 / (1 + (apart_m / scale_m) ** 2) ** 2
            a_m, b_m = weights @ matched_m / weights.sum(), weights @ some_m / weights.sum()
            # The constant holds back the turn of something too small or too sparse to show one.
            turn = np.sign(weights @ ((some_m - b_m) * (matched_m - a_m).conj()) + 3.0)
            shift_m = b_m - a_m * turn
        return shift_m, float(np.angle(turn))

    def _slide(self, places_m: np.ndarray, heights_m: np.ndarray, reach_m: float) -> complex:
        """The best shift lengthwise. Nearest neighbours do not find it, since a long flat side fits anywhere."""
        ends_m = self._ends(places_m) - self._ends_m
        if np.ptp(ends_m) < 0.05 * self.length_m:  # it is seen whole
            return ends_m.mean() * self._axis
        if self.length_m < _LONG_M:
            return 0j
        steps_m = np.linspace(-reach_m, reach_m, 9)
        tried_m = (
            sample(spatial(places_m, heights_m), _MATCH_POINTS) - spatial(steps_m * self._axis, 0 * steps_m)[:, None]
        )
        apart_m = self._tree.query(tried_m, distance_upper_bound=MATCH_M)[0]
        costs_m = apart_m.clip(0.08, MATCH_M).mean(1) + 0.005 * abs(steps_m)
        return steps_m[costs_m.argmin()] * self._axis

    def _ends(self, places_m: np.ndarray) -> np.ndarray:
        along_m = (places_m / self._axis).real
        return np.array([along_m.min(), along_m.max()])
