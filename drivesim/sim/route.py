"""Where the logged car went, with nothing of when."""

import cmath
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter1d

from drivesim.sim.plane import as_xy, from_above
from drivesim.sim.vehicle import Ego

POINTS, POINT_SPACING_M = 20, 2.0
MIN_LENGTH_M = 5.0  # a car that stood still is sent this far ahead
_AHEAD_M = np.arange(POINTS) * POINT_SPACING_M
_MIN_LEG_M = 0.5  # shorter moves may be the noise of a standing car's poses
_SPACING_M = 0.25
_SMOOTHING_M = 2.25  # of its direction, or a line beside it would have kinks
_SEARCH_M = 10.0  # about the last place, so that a route may cross itself
_RUN_OUT_M = _AHEAD_M[-1] + _SEARCH_M
_COMMAND_POINTS, _COMMAND_TURN_RAD = 12, math.radians(25)


class Place(NamedTuple):
    along_m: float
    left_m: float
    direction: complex  # of the route there


class Route:
    """A line through poses [N, 4, 4]. It runs straight on past `length_m`, so that the points ahead never bunch up."""

    def __init__(self, world_from_ego: np.ndarray) -> None:
        positions_m, yaws_rad = from_above(world_from_ego)
        headings, kept = np.exp(1j * yaws_rad), [0]
        for k in range(1, len(positions_m)):
            if ((positions_m[k] - positions_m[kept[-1]]) / headings[kept[-1]]).real >= _MIN_LEG_M:
                kept.append(k)
        corners_m = np.append(positions_m[kept], positions_m[kept[-1]] + headings[kept[-1]] * 2 * _RUN_OUT_M)
        distances_m = np.append(0, abs(np.diff(corners_m)).cumsum())
        self.length_m = max(float(distances_m[-2]), MIN_LENGTH_M)
        self._along_m = np.arange(0, self.length_m + _RUN_OUT_M, _SPACING_M)
        self._points_m = np.interp(self._along_m, distances_m, corners_m)
        smooth_m = uniform_filter1d(self._points_m, round(_SMOOTHING_M / _SPACING_M), mode="nearest")
        self._tangents = np.exp(1j * np.angle(np.gradient(smooth_m)))
        self._yaws_rad = np.unwrap(np.angle(self._tangents))

    def at(self, along_m: ArrayLike, left_m: ArrayLike = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Points beside the line, and its yaw there. It runs straight on from both ends."""
        within_m = np.clip(along_m, 0, self._along_m[-1])
        yaws_rad = np.interp(within_m, self._along_m, self._yaws_rad)
        offsets_m = (along_m - within_m + 1j * np.asarray(left_m)) * np.exp(1j * yaws_rad)
        return np.interp(within_m, self._along_m, self._points_m) + offsets_m, yaws_rad

    def nearest(self, position_m: complex) -> Place:
        return self.locate(position_m, self._along_m[abs(self._points_m - position_m).argmin()])

    def locate(self, position_m: complex, last_along_m: float) -> Place:
        middle, reach = max(int(last_along_m / _SPACING_M), 0), int(_SEARCH_M / _SPACING_M)
        first = max(min(middle, len(self._along_m)) - reach, 0)
        nearest = first + abs(self._points_m[first : middle + reach] - position_m).argmin()
        offset_m = complex((position_m - self._points_m[nearest]) / self._tangents[nearest])
        return Place(float(self._along_m[nearest]) + offset_m.real, offset_m.imag, complex(self._tangents[nearest]))

    def ahead(self, ego: Ego, along_m: float) -> np.ndarray:
        """[POINTS, 2] in the ego's frame, starting abreast of it."""
        points_m = np.interp(max(along_m, 0) + _AHEAD_M, self._along_m, self._points_m)
        return as_xy((points_m - ego.position_m) * cmath.rect(1, -ego.yaw_rad)).astype(np.float32)


def command(route_m: np.ndarray) -> str:
    """How an observation's `route` turns over the next 20 m: left, straight or right."""
    first, second, *_, before, last = (complex(*point) for point in route_m[:_COMMAND_POINTS].tolist())
    turn_rad = cmath.phase((last - before) * (second - first).conjugate())
    return "straight" if abs(turn_rad) < _COMMAND_TURN_RAD else "left" if turn_rad > 0 else "right"
