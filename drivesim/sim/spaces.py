"""What passes between a policy and the environment."""

import math
import reprlib
from collections.abc import Iterable
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium import spaces

from drivesim.errors import InputError
from drivesim.sensors.rig import MAX_SIDE_PX, RESERVED_NAMES, Rig, Vehicle
from drivesim.sim import route
from drivesim.sim.tracking import WAYPOINTS
from drivesim.sim.vehicle import MAX_ACCELERATION_M_S2, MAX_BRAKING_M_S2, MAX_SPEED_M_S, MAX_STEERING_RAD, Ego
from drivesim.state.frame import Frame

SPEED, ACCELERATION, YAW_RATE, STEERING = range(4)  # the entries of `ego`
_ROUTE_REACH_M, _PLAN_M = 100.0, 200.0
_ACTIONS = {"controls": "two numbers (steer, accelerate)", "waypoints": "waypoints [N, 2]"}


def chosen_rig(rig: Rig, sensors: str | Iterable[str] | None, resolution: Any) -> Rig:
    if sensors is not None:
        if not isinstance(sensors, Iterable):
            raise InputError(f"sensors must be a list of names, not {reprlib.repr(sensors)}")
        rig = rig.select([sensors] if isinstance(sensors, str) else map(str, sensors))
    if taken := sorted(RESERVED_NAMES & set(rig.sensors)):
        raise InputError(f"a sensor cannot be named {taken[0]}: the observation has an entry of that name")
    if resolution is None:
        return rig
    sides = list(resolution) if isinstance(resolution, Iterable) else []
    if len(sides) != 2 or not all(isinstance(side, Integral) and 1 <= int(side) <= MAX_SIDE_PX for side in sides):
        raise InputError(
            f"resolution must be (width, height) in whole pixels from 1 to {MAX_SIDE_PX}, not {resolution!r}"
        )
    return rig.resized(*map(int, sides))


def action_space(actions: str) -> spaces.Box:
    if not isinstance(actions, str) or actions not in _ACTIONS:
        raise InputError(f"actions must be {' or '.join(map(repr, _ACTIONS))}, not {reprlib.repr(actions)}")
    return spaces.Box(-1, 1, (2,)) if actions == "controls" else spaces.Box(-_PLAN_M, _PLAN_M, (WAYPOINTS, 2))


def read_action(action: Any, actions: str) -> np.ndarray:
    """Clipped to its space. There may be any number of waypoints."""
    try:
        values = np.asarray(action, float)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"an action is {_ACTIONS[actions]}, not {reprlib.repr(action)}") from None
    axes, limit = (1, 1.0) if actions == "controls" else (2, _PLAN_M)
    if values.ndim != axes or values.shape[-1] != 2 or not values.size:
        raise InputError(f"an action is {_ACTIONS[actions]}, but this one has shape {values.shape}")
    if not np.isfinite(values).all():
        raise InputError(f"the action holds NaN or infinity: {reprlib.repr(values.tolist())}")
    return np.minimum(np.maximum(values, -limit), limit)


def observation_space(rig: Rig) -> spaces.Space:
    entries: dict[str, spaces.Space] = {}
    for camera in rig.cameras:
        entries[camera.name] = spaces.Box(0, 255, (camera.height_px, camera.width_px, 3), np.uint8)
    for lidar in rig.lidars:
        high = np.full((lidar.beams, lidar.columns, 2), (lidar.max_range_m, 1), np.float32)
        entries[lidar.name] = spaces.Box(np.zeros_like(high), high)
    turn_rad_s = MAX_SPEED_M_S * math.tan(MAX_STEERING_RAD) / rig.vehicle.wheelbase_m
    entries["ego"] = spaces.Box(
        np.array([0, -MAX_BRAKING_M_S2, -turn_rad_s, -MAX_STEERING_RAD], np.float32),
        np.array([MAX_SPEED_M_S, MAX_ACCELERATION_M_S2, turn_rad_s, MAX_STEERING_RAD], np.float32),
    )
    entries["route"] = spaces.Box(-_ROUTE_REACH_M, _ROUTE_REACH_M, (route.POINTS, 2))
    return spaces.Dict(entries)


def ego_entry(ego: Ego, vehicle: Vehicle) -> np.ndarray:
    yaw_rate_rad_s = ego.speed_m_s * ego.curvature_per_m(vehicle)
    return np.array([ego.speed_m_s, ego.acceleration_m_s2, yaw_rate_rad_s, ego.steering_rad], np.float32)


def sensor_entries(frame: Frame) -> dict[str, np.ndarray]:
    return frame.images | {name: _stacked(sweep.range_m, sweep.intensity) for name, sweep in frame.sweeps.items()}


def _stacked(*planes: Any) -> Any:
    return (np if isinstance(planes[0], np.ndarray) else import_module("torch")).stack(planes, -1)


def calibration(rig: Rig) -> dict[str, dict[str, np.ndarray]]:
    """The rig as plain arrays, by sensor."""
    entries = {name: {"ego_from_sensor": sensor.ego_from_sensor.copy()} for name, sensor in rig.sensors.items()}
    for camera in rig.cameras:
        entries[camera.name]["intrinsics"] = camera.intrinsics
        if not camera.is_pinhole:
            entries[camera.name] |= {"distortion": np.array(camera.distortion), "readout_xy_s": camera.readout_xy_s}
        if fisheye := camera.fisheye:
            entries[camera.name]["fisheye"] = np.array([fisheye.field_rad, *fisheye.coefficients])
    for lidar in rig.lidars:
        entries[lidar.name] |= {
            "elevations_rad": lidar.elevations_rad.copy(),
            "origins_m": lidar.origins_m.copy(),
            "azimuths_rad": lidar.start_azimuth_rad + lidar.turn_rad * lidar.column_phases,
            "offsets_s": lidar.column_offsets_s,
        }
    return entries
