"""The ego: a kinematic bicycle that stands on the terrain."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import euler_from_rotation, pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory
from drivesim.sensors.rig import Vehicle
from drivesim.sim.kernels.shapes import Footprints
from drivesim.sim.plane import as_xy, from_above

MAX_STEERING_RAD = 0.6
MAX_ACCELERATION_M_S2, MAX_BRAKING_M_S2 = 3.0, 6.0
MAX_SPEED_M_S = 50.0
MAX_STEERING_RATE_RAD_S, MAX_JERK_M_S3 = 1.0, 40.0
_START_WINDOW_S = 0.2  # the logged speed and turn are measured over this long
_SETTLING_M = 5.0


class Ego(NamedTuple):
    position_m: complex  # of the rear axle, in the world
    yaw_rad: float
    speed_m_s: float
    acceleration_m_s2: float = 0.0
    steering_rad: float = 0.0  # of the front wheels, to the left
    odometer_m: float = 0.0

    def curvature_per_m(self, vehicle: Vehicle) -> float:
        return math.tan(self.steering_rad) / vehicle.wheelbase_m


def logged_start(logged: Trajectory, time_s: float, vehicle: Vehicle) -> Ego:
    positions_m, yaws_rad = from_above(logged.at(time_s + np.array([0, _START_WINDOW_S])))
    ahead_m = float((np.diff(positions_m)[0] * np.exp(-1j * yaws_rad.mean())).real)
    speed_m_s = min(max(ahead_m / _START_WINDOW_S, 0.0), MAX_SPEED_M_S)
    # At a crawl, a change of heading says more about the poses' noise than about the wheels.
    steering_rad = math.atan(np.diff(yaws_rad)[0] / ahead_m * vehicle.wheelbase_m) if speed_m_s > 1 else 0.0
    steering_rad = min(max(steering_rad, -MAX_STEERING_RAD), MAX_STEERING_RAD)
    return Ego(complex(positions_m[0]), float(yaws_rad[0]), speed_m_s, 0.0, steering_rad)


def controls(steering_rad: float, acceleration_m_s2: float) -> tuple[float, float]:
    """The steer and accelerate that ask for these, as far as they can."""
    pedal = acceleration_m_s2 / (MAX_ACCELERATION_M_S2 if acceleration_m_s2 > 0 else MAX_BRAKING_M_S2)
    return _towards(0.0, steering_rad / MAX_STEERING_RAD, 1.0), _towards(0.0, pedal, 1.0)


def controlled(ego: Ego, steer: float, accelerate: float, duration_s: float) -> Ego:
    """With the wheel and the pedals moved for so long towards settings from -1 to 1."""
    wanted_m_s2 = accelerate * (MAX_ACCELERATION_M_S2 if accelerate > 0 else MAX_BRAKING_M_S2)
    acceleration_m_s2 = _towards(ego.acceleration_m_s2, wanted_m_s2, MAX_JERK_M_S3 * duration_s)
    steering_rad = _towards(ego.steering_rad, steer * MAX_STEERING_RAD, MAX_STEERING_RATE_RAD_S * duration_s)
    return Ego(ego.position_m, ego.yaw_rad, ego.speed_m_s, acceleration_m_s2, steering_rad, ego.odometer_m)


def _towards(value: float, target: float, most: float) -> float:
    return min(max(target, value - most), value + most)


def advance(ego: Ego, vehicle: Vehicle, duration_s: float) -> Ego:
    """Exactly, along an arc. Brakes stop the car and never reverse it."""
    wanted_m_s = ego.speed_m_s + ego.acceleration_m_s2 * duration_s
    speed_m_s = min(max(wanted_m_s, 0.0), MAX_SPEED_M_S)
    limited = speed_m_s != wanted_m_s
    changing_s = (speed_m_s - ego.speed_m_s) / ego.acceleration_m_s2 if limited else duration_s
    distance_m = (ego.speed_m_s + speed_m_s) / 2 * changing_s + speed_m_s * (duration_s - changing_s)
    half_rad = distance_m * ego.curvature_per_m(vehicle) / 2
    chord_m = distance_m * math.sin(half_rad) / half_rad if half_rad else distance_m
    position_m = ego.position_m + chord_m * complex(math.cos(ego.yaw_rad + half_rad), math.sin(ego.yaw_rad + half_rad))
    acceleration_m_s2, odometer_m = 0.0 if limited else ego.acceleration_m_s2, ego.odometer_m + distance_m
    return Ego(position_m, ego.yaw_rad + 2 * half_rad, speed_m_s, acceleration_m_s2, ego.steering_rad, odometer_m)


def placements(egos: Sequence[Ego]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([ego.position_m for ego in egos]), np.array([ego.yaw_rad for ego in egos])


def footprints(vehicle: Vehicle, positions_m: np.ndarray, yaws_rad: np.ndarray, margin_m: float = 0.0) -> Footprints:
    heading = np.exp(1j * yaws_rad)
    half_m = complex(vehicle.length_m / 2 + margin_m, vehicle.width_m / 2 + margin_m)
    return Footprints(positions_m + heading * (vehicle.length_m / 2 - vehicle.rear_overhang_m), heading, half_m)


def wheels_m(vehicle: Vehicle) -> np.ndarray:
    """[rear and front, left and right], in the ego's frame."""
    return np.add.outer([0, vehicle.wheelbase_m], [0.5j * vehicle.width_m, -0.5j * vehicle.width_m])


class Chassis:
    """Height, roll and pitch from the ground under the four wheels.

    The logged poses differ a little from that. The car starts with the `first` one's difference and settles to the
    usual one as it drives. Following each would show the policy where the logged driver braked.
    """

    def __init__(
        self, vehicle: Vehicle, terrain: HeightField, world_from_logged: np.ndarray, first: np.ndarray
    ) -> None:
        self._vehicle, self._terrain = vehicle, terrain
        world_from_logged = np.concatenate([first[None], world_from_logged])
        logged = np.array([world_from_logged[:, 2, 3], *euler_from_rotation(world_from_logged)[:2]])
        differences = logged - self._stance(*from_above(world_from_logged))
        self._first, self._usual = differences[:, :1], np.median(differences, axis=1, keepdims=True)

    def _stance(self, positions_m: np.ndarray, yaws_rad: np.ndarray) -> np.ndarray:
        base_m, track_m = self._vehicle.wheelbase_m, self._vehicle.width_m
        offsets_m = wheels_m(self._vehicle)[..., None] * np.exp(1j * yaws_rad)
        heights_m = self._terrain.height_m(as_xy(positions_m + offsets_m))
        (rear_m, front_m), (left_m, right_m) = heights_m.mean(1), heights_m.mean(0)
        pitch_rad = np.arctan2(rear_m - front_m, base_m)
        return np.array([rear_m, np.arctan2((left_m - right_m) * np.cos(pitch_rad), track_m), pitch_rad])

    def poses(self, egos: Sequence[Ego]) -> np.ndarray:
        """world_from_ego [N, 4, 4]"""
        positions_m, yaws_rad = placements(egos)
        unsettled = np.exp(-np.maximum([ego.odometer_m for ego in egos], 0) / _SETTLING_M)
        height_m, roll_rad, pitch_rad = (
            self._stance(positions_m, yaws_rad) + self._usual + (self._first - self._usual) * unsettled
        )
        return pose(rotation_from_euler(roll_rad, pitch_rad, yaws_rad), np.column_stack([as_xy(positions_m), height_m]))
