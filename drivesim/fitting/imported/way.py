"""A drive through a place that nobody drove in, and the ground under it."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from drivesim.errors import InputError
from drivesim.fitting.terrain import grown_terrain
from drivesim.geometry.ground import HeightField, ground_plane
from drivesim.scene.edits.paths import grounded, plan
from drivesim.scene.graph import Recording
from drivesim.sensors.rig import Rig, Vehicle

_SPEED_M_S, _RATE_HZ = 8.0, 10
_SHORTEST_M, _STRAIGHT_M, _LONGEST_M = 5, 70, 2000
_NEAR_M, _LOW_M, _BUMPER_M, _BERTH_M = 15.0, 0.2, 0.35, 0.3
_HEADINGS, _STRAYS = 120, 3
_DETAILED = 0.05  # of the ground's Gaussians at the way's best place; where there are fewer, the capture has ended


def made_up_drive(
    name: str, solid_m: np.ndarray, waypoints_m: ArrayLike | None, rig: Rig
) -> tuple[Recording, HeightField]:
    """At a steady speed. `solid_m` [N, 3] are the centres of the opaque Gaussians."""
    corners_m = _clearest_way(solid_m, rig.vehicle) if waypoints_m is None else np.asarray(waypoints_m, float)
    if corners_m.shape[1:] != (2,) or len(corners_m) < 2:
        raise InputError("a path needs two or more waypoints, each with an x and a y")
    along_m = np.append(0, np.linalg.norm(np.diff(corners_m, axis=0), axis=1).cumsum())
    if not _SHORTEST_M - 1e-6 <= along_m[-1] <= _LONGEST_M:
        raise InputError(f"a path is from {_SHORTEST_M} to {_LONGEST_M} m long, not {along_m[-1]:g}")
    times_s = np.arange(int(along_m[-1] / _SPEED_M_S * _RATE_HZ) + 1) / _RATE_HZ

    def at(ahead_m: float) -> np.ndarray:
        return np.interp(_SPEED_M_S * times_s + ahead_m, along_m, corners_m @ (1, 1j))

    xy_m, car = np.column_stack([at(0).real, at(0).imag]), rig.vehicle
    terrain = _terrain(solid_m, xy_m[:: _RATE_HZ // 2])
    flat = plan(times_s, xy_m, np.angle(at(car.wheelbase_m) - at(-car.wheelbase_m)))
    ego = grounded(flat, terrain, (car.length_m, car.width_m, 0.0), 0.0, tilts=True)
    frames = dict(enumerate(times_s.tolist()))
    return Recording(name, rig, ego, frames, dict.fromkeys(rig.sensors, frames)), terrain


def _terrain(solid_m: np.ndarray, places_m: np.ndarray) -> HeightField:
    """Grown from the lowest layer around each place."""
    heights_m, tree = [], KDTree(solid_m[:, :2], balanced_tree=False)
    for place_m in places_m:
        near_m = solid_m[tree.query_ball_point(place_m, _NEAR_M)] - (*place_m, 0)
        plane = ground_plane(near_m)
        heights_m.append(np.nan if plane is None else plane[2])
    known = np.flatnonzero(np.isfinite(heights_m))
    lowest_m = solid_m[:, 2].min() if len(solid_m) else 0.0
    filled_m = np.interp(range(len(places_m)), known, np.take(heights_m, known)) if len(known) else lowest_m
    return grown_terrain(np.column_stack([places_m, np.broadcast_to(filled_m, len(places_m))]), [solid_m])


def _clearest_way(solid_m: np.ndarray, car: Vehicle) -> np.ndarray:
    """From the origin, or the middle of a capture that lies elsewhere: the free run over the most detailed ground."""
    start_m = np.zeros(2)
    if len(solid_m) and np.linalg.norm(solid_m[:, :2], axis=1).min() > _NEAR_M:
        start_m = np.median(solid_m[:, :2], 0)
    heights_m = solid_m[:, 2] - _terrain(solid_m, start_m[None]).height_m(solid_m[:, :2])
    yaws_rad = np.arange(_HEADINGS) * 2 * np.pi / _HEADINGS
    ways_m = start_m + np.stack([np.cos(yaws_rad), np.sin(yaws_rad)], 1)[:, None] * np.arange(_STRAIGHT_M + 1)[:, None]

    def counts(which: np.ndarray) -> np.ndarray:
        tree = KDTree(solid_m[which, :2], balanced_tree=False)
        return tree.query_ball_point(ways_m, car.width_m / 2 + _BERTH_M, return_length=True)

    blocked = counts((heights_m > _BUMPER_M) & (heights_m < car.height_m)) > _STRAYS
    blocked[:, : round(car.length_m)] = False  # where the car stands is free, whatever the file has there
    ground = counts(abs(heights_m) < _LOW_M) * ~np.logical_or.accumulate(blocked, 1)
    best = np.sqrt(ground).sum(1).argmax()
    end = np.flatnonzero(ground[best] > _DETAILED * ground[best].max()).max(initial=0) - round(car.length_m)
    return ways_m[best, [0, max(end, _SHORTEST_M)]]
