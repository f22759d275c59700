"""An actor's track, carried on past its end."""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from drivesim.geometry.boxes import VEHICLES, Track
from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.graph import Actor
from drivesim.sim.kernels.bodies import BODY, KNOT, VELOCITY_WINDOW_S
from drivesim.sim.kernels.shapes import Footprints, separation_m
from drivesim.sim.plane import as_xy, from_above
from drivesim.sim.site import Site
from drivesim.sim.vehicle import footprints

EASING_M_S2 = 2.5
_STANDING_M_S, _MOVING_OFF_M_S = 0.5, 2.0
_COAST_S = np.append(np.arange(0.25, 15, 0.25), np.arange(15.0, 91))
_SAME_STREET_M, _SAME_WAY = 12.0, np.cos(np.radians(25))
_LOGGED_BERTH_M = 0.4
_courses: WeakKeyDictionary[Site, WeakKeyDictionary[Actor, Course]] = WeakKeyDictionary()


class Course(NamedTuple):
    track: Track
    knots: np.ndarray  # of KNOT
    body: np.ndarray  # one BODY, with all that its track decides

    @classmethod
    def of(cls, actor: Actor, site: Site) -> Course:
        known = _courses.setdefault(site, WeakKeyDictionary())
        if actor not in known:
            known[actor] = _course(actor, site)
        return known[actor]

    def footprints(self, times_s: np.ndarray) -> Footprints:
        centres_m, yaws_rad = (np.interp(times_s, self.knots["time_s"], self.knots[k]) for k in ("centre_m", "yaw_rad"))
        return Footprints(centres_m, np.exp(1j * yaws_rad), complex(*self.track.size_m[:2]) / 2)

    def present(self, times_s: np.ndarray) -> np.ndarray:
        body = self.body[0]
        return (times_s >= body["enters_s"]) & ((times_s <= body["ends_s"]) | ~body["refuted"])


def displaced(poses: np.ndarray, moves_m: np.ndarray, turns_rad: np.ndarray, terrain: HeightField) -> np.ndarray:
    """Poses [N, 4, 4] moved over the terrain, and turned about their own centres."""
    places_m = poses[:, :2, 3]
    rises_m = terrain.height_m(places_m + as_xy(moves_m)) - terrain.height_m(places_m)
    rotations = rotation_from_euler(0, 0, turns_rad) @ poses[:, :3, :3]
    return pose(rotations, poses[:, :3, 3] + np.column_stack([as_xy(moves_m), rises_m]))


def _course(actor: Actor, site: Site) -> Course:
    track, times_s, poses = actor.track, actor.track.path.times_s, actor.track.path.world_from_body
    if actor.parked:
        earlier, later_s, later = poses[:1], times_s[-1:] + 1, poses[-1:]
    else:
        earlier = pose(translation_m=-_velocity_m_s(track.path, times_s[0], 1)) @ poses[:1]
        later_s, later = times_s[-1] + _COAST_S, displaced(poses[-1:], *_carried_on(track, site), site.terrain)
    path = Trajectory(np.concatenate([times_s[:1] - 1, times_s, later_s]), np.concatenate([earlier, poses, later]))
    knots, body = np.zeros(len(path.times_s), KNOT), np.zeros(1, BODY)
    knots["time_s"], (knots["centre_m"], knots["yaw_rad"]) = path.times_s, from_above(path.world_from_body)
    knots["along_m"][1:] = abs(np.diff(knots["centre_m"])).cumsum()
    body["half_m"], body["pace"], body["steers"] = complex(*track.size_m[:2]) / 2, 1, track.label in VEHICLES
    body["enters_s"], body["ends_s"] = (-np.inf, np.inf) if actor.parked else track.span_s
    course = Course(replace(track, path=path), knots, body)
    # A guess that runs into the logged car is known to be wrong, so that actor ends where its track does.
    logged = footprints(site.recording.rig.vehicle, site.logged_m, site.logged_yaws_rad)
    close = separation_m(logged, course.footprints(site.frames_s)) < _LOGGED_BERTH_M
    body["refuted"] = close[site.frames_s > body["ends_s"]].any()
    return course


def _velocity_m_s(path: Trajectory, time_s: float, inward: int) -> np.ndarray:
    window_s = inward * (min(VELOCITY_WINDOW_S, path.times_s[-1] - path.times_s[0]) or 1.0)
    return np.diff(path.at(time_s + np.array([0, window_s]))[:, :3, 3], axis=0)[0] / window_s


def _carried_on(track: Track, site: Site) -> tuple[np.ndarray, np.ndarray]:
    """Moves and turns from its last pose: along the route's bends if it went along the route, and else straight."""
    (last_m,), (yaw_rad,) = from_above(track.path.world_from_body[-1:])
    velocity_m_s = complex(*_velocity_m_s(track.path, track.path.times_s[-1], -1)[:2])
    place, half_m = site.route.nearest(last_m), complex(*track.size_m[:2]) / 2
    if abs(velocity_m_s) < _STANDING_M_S:
        lane = Footprints(site.route.at(place.along_m)[0], place.direction, (1 + 1j) * site.vehicle.width_m / 2)
        in_the_way = separation_m(Footprints(last_m, np.exp(1j * yaw_rad), half_m), lane) <= 0
        velocity_m_s = np.exp(1j * yaw_rad) * _MOVING_OFF_M_S * (in_the_way and place.along_m > 0)
    speed_m_s = abs(velocity_m_s)
    direction = np.exp(1j * np.angle(velocity_m_s))
    way = (direction / place.direction).real

    def ahead(distances_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if abs(way) < _SAME_WAY or abs(place.left_m) > _SAME_STREET_M:
            return direction * distances_m, 0 * distances_m
        points_m, yaws_rad = site.route.at(place.along_m + np.sign(way) * np.append(0, distances_m), place.left_m)
        return points_m[1:] - points_m[0], yaws_rad[1:] - yaws_rad[0]

    probes_m = np.arange(half_m.real, 150, 0.25)
    blocked = site.road.clearance_m.at(last_m + ahead(probes_m)[0]) < max(half_m.imag / 2, 0.2)
    room_m = max(probes_m[blocked.argmax()] - half_m.real - 0.5, 0.0) if blocked.any() else np.inf
    return ahead(coasted_m(speed_m_s, room_m, _COAST_S))


def coasted_m(speed_m_s: float, room_m: float, times_s: np.ndarray) -> np.ndarray:
    """The distance covered at a steady speed, by one who brakes so as to stop within `room_m`."""
    if not speed_m_s or room_m == np.inf:
        return speed_m_s * times_s
    braking_m = max(min(speed_m_s**2 / (2 * EASING_M_S2), room_m), 1e-6)
    steady_s, lasts_s = max(room_m - braking_m, 0) / speed_m_s, 2 * braking_m / speed_m_s
    share = np.clip((times_s - steady_s) / lasts_s, 0, 1)
    return speed_m_s * np.minimum(times_s, steady_s) + braking_m * share * (2 - share)
