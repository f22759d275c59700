"""Driving from the observation alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from drivesim.sensors.rig import Vehicle
from drivesim.sim.route import POINT_SPACING_M
from drivesim.sim.spaces import SPEED
from drivesim.sim.tracking import pursuit_rad
from drivesim.sim.vehicle import controls

_LOOK_AHEAD_S, _MIN_LOOK_AHEAD_M = 0.6, 3.0
_LOOK_FURTHER = 2.0  # metres for each metre to the side of its line, which makes a lane change gentle
_SPEED_TIME_S = 0.5


@dataclass
class RouteFollower:
    """Pure pursuit of the route, blind to obstacles. Set `offset_m` while it drives, and it changes lanes."""

    speed_m_s: float | None = None  # None keeps the speed that the car has
    offset_m: float = 0.0  # to the left of the route
    wheelbase_m: float = Vehicle.wheelbase_m

    def reset(self, briefing: Mapping[str, Any]) -> None:
        self.wheelbase_m = briefing["vehicle"]["wheelbase_m"]

    def __call__(self, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        speed_m_s, route_m = float(observation["ego"][SPEED]), observation["route"] @ np.array([1, 1j])
        line_m = route_m + 1j * self.offset_m * np.exp(1j * np.angle(np.gradient(route_m)))
        ahead_m = max(_LOOK_AHEAD_S * speed_m_s, _MIN_LOOK_AHEAD_M) + _LOOK_FURTHER * abs(line_m[0])
        target_m = np.interp(ahead_m / POINT_SPACING_M, np.arange(len(line_m)), line_m)
        wanted_m_s2 = 0.0 if self.speed_m_s is None else (self.speed_m_s - speed_m_s) / _SPEED_TIME_S
        return np.array(controls(pursuit_rad(target_m, self.wheelbase_m), wanted_m_s2), np.float32)
