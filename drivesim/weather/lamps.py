"""Lamps: where they are, and how they shine."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import expit

from drivesim.compute.formula import Value, Values, dot, ramp, sigmoid
from drivesim.geometry.boxes import VEHICLES
from drivesim.geometry.poses import pose, transform
from drivesim.scene.gaussians import COLOUR, MEAN, OPACITY
from drivesim.scene.graph import Actor, Scene
from drivesim.sensors.rig import Vehicle
from drivesim.state.world import WorldState
from drivesim.weather.conditions import Conditions

_HALOGEN, _RED, _STREET = np.array([1.08, 1.0, 0.85]), np.array([4.5, 0.025, 0.012]), np.array([1.4, 0.95, 0.48])
_LOW_BEAM_CD, _TAIL_CD = 16_000.0, 3.0
_POLE_M, _POLE_SPACING_M, _POLE_OFFSET_M = 7.0, 27.0, 3.5
_HEAD_M, _TAIL_M, _INSET_M = 0.7, 0.85, 0.22  # above the road, and in from the sides
_REACH_M = 130.0
_MOST_VEHICLES = 4  # whose lamps light the scene; those of the others are only seen
_DOWN = np.array([[0.0, 0, -1], [0, 1, 0], [1, 0, 0]])
_places: WeakKeyDictionary[Actor, list[tuple[float, float, float]]] = WeakKeyDictionary()


class Lamp(NamedTuple):
    offset_m: Value  # from the eye, in the world's axes
    axes: Value  # forward, left and up
    candela: Value  # red, green and blue, at the brightest
    dipped: Value = 0.0  # 1 for a low beam; any other lamp shines evenly ahead
    radius_m: Value = 0.1
    velocity_m_s: Value = (0.0, 0.0, 0.0)


class Lamps(NamedTuple):
    lighting: list[Lamp]  # a vehicle's pair is one here
    seen: list[Lamp]


def beam(lamp: Lamp, unit: Values, blur: Value = 1.0) -> Value:
    """The share of its peak that a lamp sends along a direction. A `blur` above 1 spreads a low beam in height."""
    ahead, left, up = (dot(axis, unit) for axis in lamp.axes)
    up, wide = up * (1 / blur), np.maximum(ahead, 0.0) ** 2
    sideways = 0.75 / (1 + (left * (1 / 0.13)) ** 2) + 0.25 * wide * wide * wide
    falling = 1 + (up * (1 / 0.065)) ** 2
    low = sigmoid((up + 0.004) * (-1 / 0.0018)) * sideways / (falling * falling * blur) + 0.015
    return np.where(lamp.dipped > 0, low * wide, ramp(ahead, -0.08, 0.3))


def lamps_near(
    scene: Scene, state: WorldState, car: Vehicle, conditions: Conditions, eye_m: np.ndarray, time_s: float
) -> Lamps:
    street = _street_lamps(scene, conditions.street_lamp_lux, eye_m)
    lamps = Lamps(street, street.copy())
    if not conditions.headlamps:
        return lamps
    side_m = car.width_m / 2 - _INSET_M
    own = [(car.length_m - car.rear_overhang_m, side_m, _HEAD_M), (-car.rear_overhang_m, side_m, _TAIL_M)]
    traffic = [
        (track.path, _places_m(scene.actors[track.name]))
        for track in state.actors
        if track.label in VEHICLES and not scene.actors[track.name].parked
    ]
    traffic.sort(key=lambda vehicle: float(np.linalg.norm(vehicle[0].at(time_s)[:3, 3] - eye_m)))
    for rank, (path, places_m) in enumerate([(state.ego, own), *traffic]):
        world_from_body, velocity_m_s = path.at(time_s), path.velocity_m_s(time_s)
        for end, (x, y, z), candela in zip((1, -1), places_m, (_HALOGEN * _LOW_BEAM_CD, _RED * _TAIL_CD), strict=True):
            axes, candela = world_from_body[:3, :3].T * [[end], [end], [1]], candela * conditions.headlamps
            pair, *both = (
                Lamp(offset_m, axes, candela, float(end > 0), 0.06, velocity_m_s)
                for offset_m in transform(world_from_body, np.array([(x + 0.3 * end, 0, z), (x, y, z), (x, -y, z)]))
                - eye_m
            )
            lamps.lighting.extend([pair._replace(candela=2 * candela)] if rank <= _MOST_VEHICLES else [])
            lamps.seen.extend(both if rank else [])
    return lamps


def _places_m(actor: Actor) -> list[tuple[float, float, float]]:
    """The left headlamp and tail lamp, in its box. The tail lamps are where its rear corners are red, if they are."""
    if actor not in _places:
        (x, y, z), rows = np.divide(actor.track.size_m, 2), actor.node.visual.rows()
        usual_m = np.array([-x, y - _INSET_M, _TAIL_M - z])
        means_m, (red, green, blue) = rows[:, MEAN], rows[:, COLOUR].clip(0, 1).T
        means_m[:, 1] = abs(means_m[:, 1])
        near = np.exp(-(((means_m - usual_m) / (0.6, 0.3, 0.5)) ** 2).sum(1))
        weights = ramp(red - np.maximum(green, blue), 0.04, 0.3) * expit(rows[:, OPACITY]) * near
        tail_m = (weights @ means_m + 0.2 * usual_m) / (weights.sum() + 0.2)
        _places[actor] = [(x, y - _INSET_M, _HEAD_M - z), tuple(tail_m)]
    return _places[actor]


def _street_lamps(scene: Scene, lux: float, eye_m: np.ndarray) -> list[Lamp]:
    """A log does not say where they are, so they hang over the logged path and its ends, on alternate sides."""
    if not lux:
        return []
    poses = scene.recording.ego.world_from_body
    poses = np.array([poses[0] @ pose(None, (-_REACH_M, 0, 0)), *poses, poses[-1] @ pose(None, (_REACH_M, 0, 0))])
    along_m = np.append(0, np.linalg.norm(np.diff(poses[:, :2, 3], axis=0), axis=1).cumsum())
    at_m = np.arange((_REACH_M + _POLE_SPACING_M / 2) % _POLE_SPACING_M, along_m[-1], _POLE_SPACING_M)
    x, y, left_x, left_y = (np.interp(at_m, along_m, line) for line in (*poses[:, :2, 3].T, *poses[:, :2, 1].T))
    sides_m = _POLE_OFFSET_M * (-1.0) ** np.arange(len(at_m))
    feet_m = np.stack([x + sides_m * left_x, y + sides_m * left_y], 1)
    offsets_m = np.column_stack([feet_m, scene.terrain.height_m(feet_m) + _POLE_M]) - eye_m
    shares = ramp(np.linalg.norm(offsets_m, axis=1), _REACH_M, 0.6 * _REACH_M)
    return [
        Lamp(offset_m, _DOWN, _STREET * (lux * share * _POLE_M**2), 0.0, 0.2)
        for offset_m, share in zip(offsets_m, shares, strict=True)
        if share
    ]
