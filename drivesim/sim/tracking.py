"""From waypoints to the wheel and the pedals."""

import cmath
import math

import numpy as np

from drivesim.sensors.rig import Vehicle
from drivesim.sim.vehicle import Ego, controls

WAYPOINTS, WAYPOINT_S = 8, 0.5  # where the rear axle is to be 0.5 s from now, 1 s from now, and so on
WAYPOINT_TIMES_S = WAYPOINT_S * np.arange(1, WAYPOINTS + 1)
_LOOK_AHEAD_S, _MIN_LOOK_AHEAD_M, _STANDING_M = 0.4, 2.0, 0.3


def pursuit_rad(target_m: complex, wheelbase_m: float) -> float:
    """The steering angle whose arc passes through a point in the ego's frame."""
    return math.atan2(2 * wheelbase_m * target_m.imag, abs(target_m) ** 2)


def track(
    waypoints_m: np.ndarray, planned: Ego, ego: Ego, vehicle: Vehicle, elapsed_s: float = 0.0
) -> tuple[float, float]:
    """Steer and accelerate. The waypoints are complex, in the frame of the ego as it was when they were `planned`."""
    world_m = np.append(0, waypoints_m) * cmath.rect(1, planned.yaw_rad) + planned.position_m
    points_m = (world_m - ego.position_m) * cmath.rect(1, -ego.yaw_rad)
    times_s = WAYPOINT_S * np.arange(len(points_m))
    # The steady acceleration that is on time half a second from now, or at the plan's end.
    ahead_s = max(min(WAYPOINT_S, times_s[-1] - elapsed_s), 0.1)
    due_m = complex(np.interp(elapsed_s + ahead_s, times_s, points_m))
    acceleration_m_s2 = 2 * (math.copysign(abs(due_m), due_m.real) - ego.speed_m_s * ahead_s) / ahead_s**2
    far = np.flatnonzero(points_m.real >= max(_LOOK_AHEAD_S * ego.speed_m_s, _MIN_LOOK_AHEAD_M))
    target_m = complex(points_m[far[0] if len(far) else -1])
    steering_rad = pursuit_rad(target_m, vehicle.wheelbase_m) if target_m.real > _STANDING_M else ego.steering_rad
    return controls(steering_rad, acceleration_m_s2)
