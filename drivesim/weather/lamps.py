"""Lamps: where they are, and how they shine."""

from typing import NamedTuple

import numpy as np

from drivesim.compute.formula import Value, Values, dot, ramp, sigmoid
from drivesim.geometry.boxes import VEHICLES
from drivesim.geometry.poses import pose, transform
from drivesim.scene.graph import Scene
from drivesim.state.world import WorldState
from drivesim.weather.conditions import Conditions

_HALOGEN, _RED, _STREET = np.array([1.08, 1.0, 0.85]), np.array([3.6, 0.12, 0.06]), np.array([1.4, 0.95, 0.48])
_LOW_BEAM_CD, _TAIL_CD = 16_000.0, 5.0
_POLE_M, _POLE_SPACING_M, _POLE_OFFSET_M = 7.0, 27.0, 3.5
_REACH_M = 130.0
_MOST_VEHICLES = 4  # whose lamps light the scene; those of the others are only seen
_DOWN = np.array([[0.0, 0, -1], [0, 1, 0], [1, 0, 0]])


class Lamp(NamedTuple):
    offset_m: Values  # from the eye, in the world's axes
    axes: Values  # forward, left and up
    candela: Values  # red, green and blue, at the brightest
    dipped: Value = 0.0  # 1 for a low beam; any other lamp shines evenly ahead
    radius_m: Value = 0.1
    velocity_m_s: Values = (0.0, 0.0, 0.0)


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
    return np.where(lamp.dipped > 0, low * wide, ramp(ahead, -0.03, 0.55))


def lamps_near(scene: Scene, state: WorldState, conditions: Conditions, eye_m: np.ndarray, time_s: float) -> Lamps:
    street = _street_lamps(scene, conditions.street_lamp_lux, eye_m)
    lamps = Lamps(street, street.copy())
    if not conditions.headlamps:
        return lamps
    ego = scene.rig.vehicle
    middle = pose(None, (ego.length_m / 2 - ego.rear_overhang_m, 0, ego.height_m / 2))
    traffic = [
        (track.path.at(time_s), track.size_m, track.path.velocity_m_s(time_s))
        for track in state.actors
        if track.label in VEHICLES and not scene.actors[track.name].parked
    ]
    traffic.sort(key=lambda vehicle: float(np.linalg.norm(vehicle[0][:3, 3] - eye_m)))
    boxes = [(state.ego.at(time_s) @ middle, (ego.length_m, ego.width_m, ego.height_m), np.zeros(3)), *traffic]
    for rank, (world_from_box, (length_m, width_m, height_m), velocity_m_s) in enumerate(boxes):
        for end, above_m, candela in ((1, 0.7, _HALOGEN * _LOW_BEAM_CD), (-1, 0.9, _RED * _TAIL_CD)):
            places_m = [
                (end * length_m / 2, side * (width_m / 2 - 0.22), above_m - height_m / 2) for side in (0, 1, -1)
            ]
            axes, candela = world_from_box[:3, :3].T * [[end], [end], [1]], candela * conditions.headlamps
            pair, *both = (
                Lamp(offset_m, axes, candela, float(end > 0), 0.08, velocity_m_s)
                for offset_m in transform(world_from_box, np.array(places_m)) - eye_m
            )
            lamps.lighting.extend([pair._replace(candela=2 * candela)] if rank <= _MOST_VEHICLES else [])
            lamps.seen.extend(both if rank else [])
    return lamps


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
