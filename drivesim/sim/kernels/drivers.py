"""How actors choose their speed and their lane."""

import numpy as np

from drivesim.compute.jit import inline, kernel
from drivesim.sim.kernels.bodies import ADVERSARIAL, REACT, REPLAY, Body, outline, place, turned
from drivesim.sim.kernels.lookout import in_the_way, lane_exists, lane_is_clear, steered
from drivesim.sim.kernels.shapes import apart_m

LANE_M = 3.3
_ACCELERATION_M_S2, _BRAKING_M_S2, _HARDEST_M_S2, _REACTION_S = 2.0, 3.0, 7.0, 0.8
_STANDSTILL_M, _PULLING_OUT_M, _PASSING_M = 1.5, 8.0, 12.0
_HUNTING_M, _MOST_SWERVE_M, _MOST_PACE = 45.0, 4.5, 1.5
_GONE_M = 150.0


@inline
def _safe_speed_m_s(gap_m: float, leader_m_s: float) -> float:
    """Krauss's: it can still stop behind a leader who brakes as it would."""
    lost_m_s = _BRAKING_M_S2 * _REACTION_S
    return max(np.sqrt(max(lost_m_s**2 + leader_m_s**2 + 2 * _BRAKING_M_S2 * gap_m, 0.0)) - lost_m_s, 0.0)


@kernel
def _react(
    knots: np.ndarray,
    bodies: np.ndarray,
    own: int,
    wary: bool,
    origin_m: complex,
    tiles: np.ndarray,
    margins_m: np.ndarray,
) -> float:
    """Follow, yield and overtake. Gives the speed that it wants."""
    me = bodies[own]
    free_m_s, standstill_m = me["free_speed_m_s"], _STANDSTILL_M
    reach_m = free_m_s * (_REACTION_S + free_m_s / (2 * _BRAKING_M_S2)) + (_PULLING_OUT_M if me["steers"] else 2.0)
    arrived = me["lane_m"] != 0 and abs(me["shift_m"] - me["lane_m"]) < 0.5
    if arrived and lane_is_clear(knots, bodies, own, 0.0, reach_m + _PULLING_OUT_M):
        me["lane_m"] = 0.0
    index, gap_m = in_the_way(knots, bodies, own, reach_m, wary)
    if index < 0:
        return free_m_s
    other = bodies[index]
    velocity_m_s = other["velocity_m_s"] * me["heading"].conjugate()
    dawdles = abs(velocity_m_s) < free_m_s / 2 and abs(velocity_m_s.imag) < 0.5
    if me["steers"] and me["lane_m"] == 0 and dawdles:
        for lane_m in (LANE_M, -LANE_M):
            if lane_exists(knots, me, lane_m, gap_m + _PASSING_M, origin_m, tiles, margins_m):
                standstill_m = _PULLING_OUT_M
                if lane_is_clear(knots, bodies, own, lane_m, gap_m + _PASSING_M):
                    me["lane_m"] = lane_m
                    break
    return min(_safe_speed_m_s(gap_m - standstill_m, max(velocity_m_s.real, 0.0)), free_m_s)


@inline
def _hunt(me: Body, ego: Body) -> float:
    """Swerve into the ego's line and brake in front of it, or time a crossing to meet it. Gives the speed it wants."""
    forward = (me["heading"] * turned(-me["veer_rad"])).conjugate()
    ego_m, turn = (ego["centre_m"] - me["centre_m"]) * forward, ego["heading"] * forward
    free_m_s, ego_m_s = me["free_speed_m_s"], max(abs(ego["velocity_m_s"]), 0.1)
    if abs(ego_m) > _HUNTING_M:
        return free_m_s
    if abs(turn.imag) > 0.6:
        ego_way_m = -ego_m.imag / turn.imag
        own_way_m = ego_m.real + ego_way_m * turn.real
        return (
            min(own_way_m / ego_way_m * ego_m_s, _MOST_PACE * free_m_s) if min(own_way_m, ego_way_m) > 0 else free_m_s
        )
    if ego_m.real * turn.real > 0:  # it is behind the ego
        return free_m_s
    me["lane_m"] = min(max(me["shift_m"] + ego_m.imag, -_MOST_SWERVE_M), _MOST_SWERVE_M)
    return 0.0 if turn.real > 0 and abs(ego_m.imag) < 1 and abs(ego_m) < 6 + 2 * ego_m_s else free_m_s


@inline
def _leaves(me: Body, ego: Body) -> bool:
    """Past the end of its track. A guess that does not react must not run into the ego from behind."""
    seen_m = (me["centre_m"] - ego["centre_m"]) * ego["heading"].conjugate()
    behind = seen_m.real + abs(me["half_m"]) < -ego["half_m"].real
    return me["refuted"] or abs(seen_m) > _GONE_M or (behind and me["behaviour"] == REPLAY)


@kernel
def drive(
    knots: np.ndarray,
    bodies: np.ndarray,
    time_s: float,
    duration_s: float,
    origin_m: complex,
    tiles: np.ndarray,
    margins_m: np.ndarray,
) -> None:
    """Move all actors on from `time_s`, in place. The last body is the ego, and the map is of the drivable area."""
    ego = bodies[-1]
    for own, me in enumerate(bodies[:-1]):
        clock_s, free_m_s = time_s + duration_s - me["lag_s"], me["free_speed_m_s"]
        guessed = clock_s > me["ends_s"]
        if me["gone"] or (guessed and _leaves(me, ego)):
            me["gone"], me["present"] = True, False
            continue
        if clock_s < me["enters_s"]:
            continue
        wanted_m_s = free_m_s
        if me["behaviour"] == REACT:
            # Those who are where the log has them got along in the log, however close they came.
            wary = me["disturbed"] or (guessed and ego["disturbed"])
            if not me["present"] and ego["disturbed"] and apart_m(outline(me), outline(ego)) < _STANDSTILL_M:
                me["lag_s"], me["disturbed"] = me["lag_s"] + duration_s, True
                continue
            wanted_m_s = _react(knots, bodies, own, wary, origin_m, tiles, margins_m)
        elif me["behaviour"] == ADVERSARIAL:
            wanted_m_s = _hunt(me, ego)
        if free_m_s < 0.05:
            me["pace"] = 1.0
        elif wanted_m_s != free_m_s or me["pace"] != 1:
            pace, rate = wanted_m_s / free_m_s if wanted_m_s != free_m_s else 1.0, duration_s / free_m_s
            if me["present"]:  # one who enters has been braking out of sight
                pace = min(max(pace, me["pace"] - _HARDEST_M_S2 * rate), me["pace"] + _ACCELERATION_M_S2 * rate)
            me["pace"] = pace
        me["lag_s"] += (1 - me["pace"]) * duration_s
        distance_m = me["pace"] * free_m_s * duration_s
        me["shift_m"], me["veer_rad"] = steered(me["shift_m"], me["veer_rad"], me["lane_m"], distance_m)
        me["present"], me["disturbed"] = True, me["disturbed"] or me["lag_s"] != 0 or me["shift_m"] != 0
    place(knots, bodies, time_s + duration_s)
