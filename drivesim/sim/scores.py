"""The driving score, route completion and the NeuroNCAP score. docs/reference/scores.md defines them."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from drivesim.sensors.rig import Vehicle
from drivesim.sim.kernels.contact import on_collision_course
from drivesim.sim.rules import STANDING_M_S
from drivesim.sim.scenario import Outcome, Result
from drivesim.sim.state import Moment, State, Tally
from drivesim.sim.vehicle import Ego

VERSION = 1  # rises whenever the same drive would get another score
LEFT_THE_SCENE = ("off_road", "off_route", "unobserved")
_SMOOTHING_S = 0.5
# NAVSIM's limits.
_BRAKING_M_S2, _ACCELERATION_M_S2, _LATERAL_M_S2 = 4.05, 2.40, 4.89
_LONGITUDINAL_JERK_M_S3, _JERK_M_S3 = 4.13, 8.37
_YAW_RATE_RAD_S, _YAW_ACCELERATION_RAD_S2 = 0.95, 1.93


def opening_tally(ego: Ego, vehicle: Vehicle) -> Tally:
    yaw_rate_rad_s = ego.speed_m_s * ego.curvature_per_m(vehicle)
    return Tally(0.0, 0.0, 1j * ego.speed_m_s * yaw_rate_rad_s, yaw_rate_rad_s)


def tallied(tally: Tally, before: Moment, after: Moment) -> Tally:
    duration_s, ego = after.time_s - before.time_s, after.ego
    turn_rad_s, share = (ego.yaw_rad - before.ego.yaw_rad) / duration_s, -math.expm1(-duration_s / _SMOOTHING_S)
    felt_m_s2 = complex((ego.speed_m_s - before.ego.speed_m_s) / duration_s, ego.speed_m_s * turn_rad_s)
    change_m_s2, change_rad_s = (
        share * (felt_m_s2 - tally.acceleration_m_s2),
        share * (turn_rad_s - tally.yaw_rate_rad_s),
    )
    acceleration_m_s2, yaw_rate_rad_s = tally.acceleration_m_s2 + change_m_s2, tally.yaw_rate_rad_s + change_rad_s
    comfortable = (
        -_BRAKING_M_S2 <= acceleration_m_s2.real <= _ACCELERATION_M_S2
        and abs(acceleration_m_s2.imag) <= _LATERAL_M_S2
        and abs(change_m_s2.real) <= _LONGITUDINAL_JERK_M_S3 * duration_s
        and abs(change_m_s2) <= _JERK_M_S3 * duration_s
        and abs(yaw_rate_rad_s) <= _YAW_RATE_RAD_S
        and abs(change_rad_s) <= _YAW_ACCELERATION_RAD_S2 * duration_s
    )
    safe = ego.speed_m_s < STANDING_M_S or not on_collision_course(after.bodies)
    driven_m = ego.odometer_m - before.ego.odometer_m
    safe_m, comfortable_m = tally.safe_m + driven_m * safe, tally.comfortable_m + driven_m * comfortable
    return Tally(safe_m, comfortable_m, acceleration_m_s2, yaw_rate_rad_s)


def terms(state: State, outcome: Outcome, completion: float) -> dict[str, float]:
    driven_m, tally = state.ego.odometer_m, state.tally
    return {
        "no_collision": float(not (state.collision and state.collision.at_fault)),
        "drivable_area": float(outcome not in ("off_road", "off_route")),
        "valid": float(outcome not in ("unobserved", "failed")),
        "progress": completion,
        "time_to_collision": min(tally.safe_m / driven_m, 1.0) if driven_m else 1.0,
        "comfort": min(tally.comfortable_m / driven_m, 1.0) if driven_m else 1.0,
    }


def driving_score(terms: dict[str, float]) -> float:
    gates = terms["no_collision"] * terms["drivable_area"] * terms["valid"]
    return gates * terms["progress"] * (5 + 5 * terms["time_to_collision"] + 2 * terms["comfort"]) / 12


def neuroncap(outcome: Outcome, impact_m_s: float, reference_m_s: float | None) -> float:
    if outcome in (*LEFT_THE_SCENE, "failed"):
        return 0.0
    if outcome != "collision":
        return 5.0
    return 4 * max(0.0, 1 - impact_m_s / reference_m_s) if reference_m_s else 0.0


def summary(results: Sequence[Result]) -> dict[str, Any]:
    """Means over all episodes, in plain JSON types. A mean over none is None."""

    def mean(values: list[float]) -> float | None:
        return fmean(values) if values else None

    return {
        "score_version": VERSION,
        "score": mean([result.score for result in results]),
        "terms": {
            key: mean([result.terms[key] for result in results]) for key in (results[0].terms if results else ())
        },
        "completion": mean([result.completion for result in results]),
        "neuroncap": mean([result.neuroncap for result in results if result.neuroncap is not None]),
        "collision_rate": mean([result.collided for result in results]),
        "at_fault_rate": mean([result.at_fault for result in results]),
        "off_road_rate": mean([result.off_road for result in results]),
        "outcomes": dict(Counter(result.outcome for result in results)),
        "score_where_observed": mean([result.score for result in results if result.outcome != "unobserved"]),
    }
