"""The logged traffic, carried on past the end of its tracks. It does not react to the ego."""

import cmath
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drivesim.geometry.boxes import Track
from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import pose
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.graph import Actor, Scene
from drivesim.sim.plane import Footprints, as_xy, from_above, overlap
from drivesim.sim.route import Route
from drivesim.sim.vehicle import Ego, footprints

_VELOCITY_WINDOW_S = 0.5  # one step of an annotated track is too noisy to carry on from
_STANDING_M_S, _MOVING_OFF_M_S = 0.5, 2.0
_COAST_S = np.append(np.arange(0.5, 10, 0.5), np.arange(10.0, 61, 2))  # when a carried-on actor is set on the terrain
_GONE_M = 150.0


class Box(NamedTuple):
    """An actor from above, in the ego's frame."""

    name: str
    label: str
    x_m: float
    y_m: float
    yaw_rad: float
    size_m: tuple[float, float, float]


def _carried_on(actor: Actor, terrain: HeightField, route_m: np.ndarray, width_m: float) -> Track:
    """Straight on at its last velocity. One that would be left standing on the route moves off."""
    track, times_s, poses = actor.track, actor.track.path.times_s, actor.track.path.world_from_body
    if actor.parked:
        held_s = np.concatenate([times_s[:1] - 1, times_s, times_s[-1:] + 1])
        return replace(track, path=Trajectory(held_s, np.concatenate([poses[:1], poses, poses[-1:]])))
    window_s = min(_VELOCITY_WINDOW_S, times_s[-1] - times_s[0]) or 1.0
    (before_m, last_m), (_, yaw_rad) = from_above(track.path.at(times_s[-1] - np.array([window_s, 0])))
    velocity_m_s, heading = (last_m - before_m) / window_s, np.exp(1j * yaw_rad)
    if abs(velocity_m_s) < _STANDING_M_S:
        box = Footprints(last_m, heading, complex(*track.size_m[:2]) / 2)
        in_the_way = overlap(box, Footprints(route_m, heading, (1 + 1j) * width_m / 2)).any()
        velocity_m_s = heading * _MOVING_OFF_M_S * in_the_way
    moves_m = velocity_m_s * _COAST_S
    rises_m = terrain.height_m(as_xy(last_m + moves_m)) - terrain.height_m((last_m.real, last_m.imag))
    later = pose(translation_m=np.column_stack([as_xy(moves_m), rises_m])) @ poses[-1]
    return replace(track, path=Trajectory(np.append(times_s, times_s[-1] + _COAST_S), np.concatenate([poses, later])))


class Traffic:
    """All actors of a scene up to `end_s`. Masks and footprints have one entry for each of `tracks`."""

    def __init__(self, scene: Scene, route: Route, end_s: float) -> None:
        actors, vehicle, route_m = scene.actors.values(), scene.rig.vehicle, route.line_m
        frames_s = np.array(list(scene.recording.frames.values()))
        self.tracks = tuple(_carried_on(actor, scene.terrain, route_m, vehicle.width_m) for actor in actors)
        self._halves_m = np.array([complex(*track.size_m[:2]) / 2 for track in self.tracks], complex)
        spans_s = [(-np.inf, np.inf) if actor.parked else actor.track.span_s for actor in actors]
        self._enters_s, self._logged_until_s = np.reshape(spans_s, (-1, 2)).T

        # Tracks lie end to end on one axis of time, so that one interpolation places them all.
        self._shifts_s = np.arange(len(actors)) * (end_s - frames_s[0] + 1) - frames_s[0]
        knots = [(np.array([-1.0]), np.zeros(1, complex), np.zeros(1))]
        for track, shift_s in zip(self.tracks, self._shifts_s, strict=True):
            times_s = np.unique(np.clip([frames_s[0], *track.path.times_s, end_s], frames_s[0], end_s))
            knots.append((times_s + shift_s, *from_above(track.path.at(times_s))))
        self._knots_s, self._centres_m, self._yaws_rad = map(np.concatenate, zip(*knots, strict=True))

        # A guess that runs into the logged car is known to be wrong, so that actor ends where its track does.
        self._refuted = np.zeros(len(actors), bool)
        for time_s in frames_s:
            logged = footprints(vehicle, *from_above(scene.recording.ego.at([time_s])))
            self._refuted |= overlap(logged, self.footprints(time_s)) & self.over(time_s)

    def footprints(self, times_s: float | np.ndarray) -> Footprints:
        """[..., actors]"""
        at_s = np.add.outer(times_s, self._shifts_s)
        headings = np.exp(1j * np.interp(at_s, self._knots_s, self._yaws_rad))
        return Footprints(np.interp(at_s, self._knots_s, self._centres_m), headings, self._halves_m)

    def entered(self, times_s: float | np.ndarray) -> np.ndarray:
        return np.greater_equal.outer(times_s, self._enters_s)

    def over(self, time_s: float) -> np.ndarray:
        """Those past the end of their tracks."""
        return time_s > self._logged_until_s

    def _seen_from(self, ego: Ego, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        boxes, turn = self.footprints(time_s), cmath.rect(1, -ego.yaw_rad)
        return (boxes.centre_m - ego.position_m) * turn, boxes.heading * turn

    def leaving(self, ego: Ego, time_s: float, rear_overhang_m: float) -> np.ndarray:
        """Those past the end of their tracks that are behind the ego or far from it."""
        centres_m, _ = self._seen_from(ego, time_s)
        unseen = (centres_m.real + abs(self._halves_m) < -rear_overhang_m) | (abs(centres_m) > _GONE_M)
        return self.over(time_s) & (unseen | self._refuted)

    def boxes(self, ego: Ego, time_s: float, present: np.ndarray) -> tuple[Box, ...]:
        centres_m, headings = self._seen_from(ego, time_s)
        rows = zip(self.tracks, centres_m.tolist(), np.angle(headings).tolist(), present.tolist(), strict=True)
        return tuple(Box(t.name, t.label, at.real, at.imag, yaw, t.size_m) for t, at, yaw, here in rows if here)
