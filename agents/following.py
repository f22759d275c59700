"""What the examples share: they keep to the route, and choose only how fast. Like them, it needs only NumPy."""

import numpy as np

POINT_SPACING_M = 2.0  # of an observation's route
_TICK_S, _TICKS_PER_WAYPOINT, _WAYPOINTS = 0.05, 10, 8
_MOST_BRAKING_M_S2, _ACCELERATION_M_S2, _BRAKING_M_S2, _STANDING_GAP_M = 6.0, 2.0, 3.0, 2.5


def along_route(observation: dict, distances_m: np.ndarray) -> np.ndarray:
    """Points [N, 2] in the ego's frame."""
    route_m = observation["route"]
    return np.stack([np.interp(distances_m / POINT_SPACING_M, np.arange(len(route_m)), line) for line in route_m.T], 1)


def waypoints(observation: dict, wanted_m_s: float) -> np.ndarray:
    """Where the rear axle is to be every half second, on its way to a speed."""
    speed_m_s, times_s = observation["ego"][0], _TICK_S * (np.arange(_TICKS_PER_WAYPOINT * _WAYPOINTS) + 0.5)
    speeds_m_s = np.clip(wanted_m_s, speed_m_s - _MOST_BRAKING_M_S2 * times_s, speed_m_s + _ACCELERATION_M_S2 * times_s)
    gone_m = (_TICK_S * speeds_m_s.cumsum())[_TICKS_PER_WAYPOINT - 1 :: _TICKS_PER_WAYPOINT]
    return along_route(observation, gone_m) - np.outer(np.exp(-gone_m / 3), observation["route"][0])


class GapKeeper:
    """Cruises at the speed that it starts with, and slows so that it could stop short of `free_m`."""

    actions = "waypoints"

    def reset(self, briefing: dict) -> None:
        ((self.sensor, self.calibration),) = briefing["calibration"].items()
        self.vehicle, self.cruise_m_s = briefing["vehicle"], 0.0
        self.nose_m = self.vehicle["length_m"] - self.vehicle["rear_overhang_m"]

    def free_m(self, observation: dict) -> float:
        """How far along the route the first obstacle is, from the rear axle."""
        raise NotImplementedError

    def __call__(self, observation: dict) -> np.ndarray:
        speed_m_s = observation["ego"][0]
        self.cruise_m_s = self.cruise_m_s or max(speed_m_s, 5.0)
        room_m = max(self.free_m(observation) - self.nose_m - _STANDING_GAP_M - 0.3 * speed_m_s, 0)
        return waypoints(observation, min(self.cruise_m_s, np.sqrt(2 * _BRAKING_M_S2 * room_m)))
