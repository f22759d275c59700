"""What a driver sees on the way ahead."""

import numpy as np

from drivesim.compute.jit import inline, kernel
from drivesim.sim.kernels.bodies import REACT, Body, on_course, outline, shifted
from drivesim.sim.kernels.shapes import Footprints, apart_m, value_at

_STRIDE_M, _BERTH_M = 0.5, 0.25
_MOST_VEER_RAD, _MOST_CURVATURE_PER_M, _LANE_CHANGE_M = 0.4, 0.18, 4.0
_YIELDING_S, _OVERTAKING_S = 4.0, 5.0  # how far ahead others' motion is reckoned with


@inline
def steered(shift_m: float, veer_rad: float, lane_m: float, distance_m: float) -> tuple[float, float]:
    """The shift and the veer after driving so far. Nobody moves sideways while standing."""
    wanted_rad = min(max((lane_m - shift_m) / _LANE_CHANGE_M, -_MOST_VEER_RAD), _MOST_VEER_RAD)
    most_rad = _MOST_CURVATURE_PER_M * distance_m
    veer_rad += min(max(wanted_rad - veer_rad, -most_rad), most_rad)
    return shift_m + veer_rad * distance_m, veer_rad


@inline
def _swept(other: Body, duration_s: float) -> Footprints:
    """All the ground that it will cover, if it carries straight on."""
    reach_m = (other["velocity_m_s"] * other["heading"].conjugate()).real * duration_s / 2
    return Footprints(other["centre_m"] + reach_m * other["heading"], other["heading"], other["half_m"] + abs(reach_m))


@kernel
def blocker(
    knots: np.ndarray, bodies: np.ndarray, own: int, lane_m: float, reach_m: float, wary: bool, foresight_s: float
) -> tuple[int, float]:
    """Who is first in the way to a lane, and how far off; or -1. One who is not `wary` heeds only the disturbed."""
    me, found = bodies[own], -1
    reach_m = min(reach_m, knots[me["last"]]["along_m"] - me["along_m"])
    distances_m, speed_m_s = knots["along_m"], max(abs(me["velocity_m_s"]), 1.0)
    for index, other in enumerate(bodies):
        if index == own or not other["present"] or not (wary or other["disturbed"]):
            continue
        between_m = (other["centre_m"] - me["centre_m"]) * me["heading"].conjugate()
        around_m = reach_m + abs(me["half_m"]) + abs(other["half_m"]) + abs(other["velocity_m_s"]) * foresight_s
        if between_m.real < 0 or abs(between_m) > around_m:
            continue
        # Of two who would both give way, the later one does. Once in another's way, it is best to clear it.
        gives_way = other["behaviour"] != REACT or index < own or foresight_s > _YIELDING_S
        gives_way = gives_way and apart_m(outline(me), _swept(other, foresight_s)) > _BERTH_M
        berth_m = min(_BERTH_M, apart_m(outline(me), outline(other)) - 0.01)
        crossing = abs((other["heading"] * me["heading"].conjugate()).imag)
        clearing_s = 1 + crossing * 2 * (me["half_m"].real + other["half_m"].imag) / speed_m_s
        shift_m, veer_rad, gap_m = me["shift_m"], me["veer_rad"], 0.0
        while gap_m < reach_m:
            shift_m, veer_rad = steered(shift_m, veer_rad, lane_m, _STRIDE_M)
            centre_m, yaw_rad, _ = on_course(knots, me, distances_m, me["along_m"] + gap_m + _STRIDE_M)
            taken = _swept(other, min(gap_m / speed_m_s + clearing_s, foresight_s) * gives_way)
            if apart_m(shifted(me, centre_m, yaw_rad, shift_m, veer_rad), taken) < berth_m:
                found, reach_m = index, gap_m
            gap_m += _STRIDE_M
    return found, reach_m


@inline
def in_the_way(knots: np.ndarray, bodies: np.ndarray, own: int, reach_m: float, wary: bool) -> tuple[int, float]:
    return blocker(knots, bodies, own, bodies[own]["lane_m"], reach_m, wary, _YIELDING_S)


@kernel
def lane_exists(
    knots: np.ndarray,
    me: Body,
    lane_m: float,
    reach_m: float,
    origin_m: complex,
    tiles: np.ndarray,
    margins_m: np.ndarray,
) -> bool:
    for step in range(int(reach_m) + 1):
        centre_m, yaw_rad, _ = on_course(knots, me, knots["along_m"], me["along_m"] + step)
        if (
            value_at(origin_m, tiles, margins_m, shifted(me, centre_m, yaw_rad, lane_m, 0.0).centre_m)
            < me["half_m"].imag
        ):
            return False
    return True


@kernel
def lane_is_clear(knots: np.ndarray, bodies: np.ndarray, own: int, lane_m: float, reach_m: float) -> bool:
    """Both of what is ahead in it and of what is coming up behind."""
    me = bodies[own]
    beside_m = me["centre_m"] + 1j * (lane_m - me["shift_m"]) * me["heading"]
    beside = Footprints(beside_m, me["heading"], me["half_m"] + 1)
    for index, other in enumerate(bodies):
        closing_m_s = max(((other["velocity_m_s"] - me["velocity_m_s"]) * other["heading"].conjugate()).real, 0.0)
        duration_s = _OVERTAKING_S * min(closing_m_s / (abs(other["velocity_m_s"]) + 1e-9), 1.0)
        if index != own and other["present"] and apart_m(beside, _swept(other, duration_s)) < _BERTH_M:
            return False
    return blocker(knots, bodies, own, lane_m, reach_m, True, _OVERTAKING_S)[0] < 0
