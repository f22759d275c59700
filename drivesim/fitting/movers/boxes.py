"""From an object's sightings to its label, its box and a smooth path."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import spsolve

from drivesim.fitting.movers.clouds import Cloud
from drivesim.fitting.movers.shape import Sighting
from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory

_SMALLEST_M = {  # a box is at least this large, however little of the object was seen
    "pedestrian": (0.85, 0.6, 1.0),
    "cyclist": (1.7, 0.6, 1.6),
    "car": (4.1, 1.65, 1.4),
    "van": (4.4, 1.8, 1.9),
    "truck": (6.0, 2.3, 2.7),
}
_HEADROOM_M = 0.06  # the top lies between two beams


def smooth(times_s: np.ndarray, values: np.ndarray, weights: np.ndarray, over_s: float) -> np.ndarray:
    """A smoothing spline's values. Where the weight is 0 it interpolates, or carries straight on."""
    steps_s = np.diff(times_s)
    slopes = sparse.diags_array([-1 / steps_s, 1 / steps_s], offsets=[0, 1], shape=(len(steps_s), len(times_s))).tocsr()
    bends = sparse.diags_array(2 / (steps_s[1:] + steps_s[:-1])) @ (slopes[1:] - slopes[:-1])
    weights = weights / weights.mean()
    return spsolve((sparse.diags_array(weights) + over_s**4 * bends.T @ bends).tocsc(), weights * values)


def fit_track(trail: Sequence[Sighting], clouds: Sequence[Cloud], times_s: np.ndarray) -> Track:
    """A track, as yet unnamed, with a pose at each of `times_s`, among which are those of the sightings."""
    seen = np.searchsorted(times_s, [sighting.time_s for sighting in trail])
    counts = np.array([len(sighting.members) for sighting in trail])

    def along(values: Sequence[complex] | np.ndarray, over_s: float) -> np.ndarray:
        spread, weights = np.zeros(len(times_s), np.asarray(values).dtype), np.zeros(len(times_s))
        spread[seen], weights[seen] = values, np.minimum(counts, 100)
        return smooth(times_s, spread, weights, over_s)

    def typical(values: ArrayLike, share: float) -> np.ndarray:
        return np.quantile(np.asarray(values), share, axis=0, weights=counts, method="inverted_cdf")

    middle_m = np.concatenate([s.shape_m for s in trail]).mean()
    rough_m = np.array([s.place_m + middle_m * np.exp(1j * s.yaw_rad) for s in trail])
    places_m, yaws_rad = along(rough_m, 0.15), along([s.yaw_rad for s in trail], 0.25)
    velocities_m_s = np.gradient(along(rough_m, 0.3), times_s)
    rigid = (
        typical([abs(s.shape_m - s.shape_m.mean()).max() for s in trail], 0.5) > 1.1
    )  # large enough to show its turns
    headings_rad = _headings(times_s, velocities_m_s, yaws_rad if rigid else 0 * yaws_rad, 3.0 if rigid else 0.4)

    to_box = np.exp(-1j * headings_rad[seen])
    views_m = [(s.shape_m - middle_m) * np.exp(1j * s.yaw_rad) * turn for s, turn in zip(trail, to_box, strict=True)]
    share = 0.85 if rigid else 0.7  # a few sightings hold something that it passed
    low_m = typical([(view_m.real.min(), view_m.imag.min()) for view_m in views_m], 1 - share)
    high_m = typical([(view_m.real.max(), view_m.imag.max()) for view_m in views_m], share)
    extent_m = np.append(high_m - low_m, typical([s.heights_m.max() for s in trail], share) + _HEADROOM_M)
    label = _label(extent_m, np.quantile(abs(velocities_m_s[seen]), 0.8))
    size_m = np.maximum(extent_m, _SMALLEST_M[label])

    # What was not seen lies on the side away from the sensor.
    eyes_m = (np.array([clouds[s.frame].eye_m for s in trail]) - rough_m) * to_box
    eyes_m = np.column_stack([eyes_m.real, eyes_m.imag])
    away = 1.0 * (eyes_m < low_m).any(0) - (eyes_m > high_m).any(0)
    centre_m = (low_m + high_m + away * (size_m - extent_m)[:2]) / 2
    places_m = places_m + complex(*centre_m) * np.exp(1j * headings_rad)

    # The ground is known under the side that was seen, and the grade carries it to the centre.
    floors_m = along([clouds[s.frame].floors_m[s.members].mean() for s in trail], 0.6)
    seen_m, forward = along([clouds[s.frame].places_m[s.members].mean() for s in trail], 0.6), np.exp(1j * headings_rad)
    forward_m_s = (np.gradient(seen_m, times_s) / forward).real
    grades = rigid * np.gradient(floors_m, times_s) * forward_m_s / (forward_m_s**2 + 1)
    floors_m += grades * ((places_m - seen_m) / forward).real
    positions_m = np.column_stack([places_m.real, places_m.imag, floors_m + size_m[2] / 2])
    path = Trajectory(times_s, pose(rotation_from_euler(0, -np.arctan(grades), headings_rad), positions_m))
    return Track("", label, (float(size_m[0]), float(size_m[1]), float(size_m[2])), path)


def _headings(times_s: np.ndarray, velocities_m_s: np.ndarray, yaws_rad: np.ndarray, over_s: float) -> np.ndarray:
    """The turns of the shape, offset to point along the travel. Squares make it hold through stops and reversing."""
    travel_m_s = velocities_m_s * np.exp(-1j * yaws_rad)
    weights = abs(travel_m_s) ** 2 + 1e-9
    offsets_rad = np.unwrap(np.angle(smooth(times_s, travel_m_s**2 / weights, weights, over_s))) / 2
    return yaws_rad + offsets_rad + np.pi * ((travel_m_s * np.exp(-1j * offsets_rad)).real.sum() < 0)


def _label(extent_m: np.ndarray, speed_m_s: float) -> str:
    length_m, width_m, height_m = extent_m
    if length_m > 2.6 or (width_m > 1.25 and speed_m_s > 2.5) or speed_m_s > 11:
        return "truck" if height_m > 2.8 or length_m > 7 else "van" if height_m > 1.85 else "car"
    return "cyclist" if speed_m_s > 2.5 else "pedestrian"
