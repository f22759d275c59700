"""The records that traffic is made of. An actor keeps to its course, but may lag along it and shift beside it."""

from typing import Any

import numpy as np

from drivesim.compute.jit import inline, kernel
from drivesim.sim.kernels.shapes import Footprints

REPLAY, REACT, ADVERSARIAL = range(3)
VELOCITY_WINDOW_S = 0.5  # one step of an annotated track is too noisy to go by

KNOT = np.dtype([("time_s", float), ("along_m", float), ("centre_m", complex), ("yaw_rad", float)])
# One for each actor, and a last one for the ego.
BODY = np.dtype(
    [
        ("centre_m", complex),
        ("heading", complex),
        ("half_m", complex),
        ("velocity_m_s", complex),
        ("lag_s", float),  # behind its track
        ("pace", float),  # its speed as a share of its track's
        ("shift_m", float),  # to the left of its track
        ("veer_rad", float),
        ("lane_m", float),  # the shift that it steers for
        ("along_m", float),
        ("free_speed_m_s", float),  # its track's, here
        ("enters_s", float),
        ("ends_s", float),  # from then on its course is a guess
        ("first", int),  # of its knots
        ("last", int),
        ("behaviour", int),
        ("steers", bool),  # whether it may change lanes
        ("refuted", bool),  # the guess would run into the logged car
        ("present", bool),
        ("gone", bool),
        ("disturbed", bool),  # it is not where the log has it
    ],
    align=True,
)
Body = Any


@inline
def on_course(knots: np.ndarray, body: Body, axis: np.ndarray, value: float) -> tuple[complex, float, float]:
    """Centre, yaw and distance along, where `axis` (the knots' times or distances) has this value."""
    low, high = body["first"], body["last"]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if axis[middle] <= value else (low, middle)
    a, b = knots[low], knots[high]
    share = min(max((value - axis[low]) / (axis[high] - axis[low] + 1e-12), 0.0), 1.0)
    return (
        a["centre_m"] + (b["centre_m"] - a["centre_m"]) * share,
        a["yaw_rad"] + (b["yaw_rad"] - a["yaw_rad"]) * share,
        a["along_m"] + (b["along_m"] - a["along_m"]) * share,
    )


@inline
def turned(angle_rad: float) -> complex:
    return complex(np.cos(angle_rad), np.sin(angle_rad))


@inline
def shifted(body: Body, centre_m: complex, yaw_rad: float, shift_m: float, veer_rad: float) -> Footprints:
    return Footprints(centre_m + 1j * shift_m * turned(yaw_rad), turned(yaw_rad + veer_rad), body["half_m"])


@inline
def outline(body: Body) -> Footprints:
    return Footprints(body["centre_m"], body["heading"], body["half_m"])


@kernel
def place(knots: np.ndarray, bodies: np.ndarray, time_s: float) -> None:
    """Set each actor's pose and velocity from its lag, pace, shift and veer."""
    times_s = knots["time_s"]
    for body in bodies[:-1]:
        clock_s = time_s - body["lag_s"]
        centre_m, yaw_rad, body["along_m"] = on_course(knots, body, times_s, clock_s)
        body["centre_m"], body["heading"], _ = shifted(body, centre_m, yaw_rad, body["shift_m"], body["veer_rad"])
        before_m = on_course(knots, body, times_s, clock_s - VELOCITY_WINDOW_S / 2)[0]
        after_m = on_course(knots, body, times_s, clock_s + VELOCITY_WINDOW_S / 2)[0]
        velocity_m_s = (after_m - before_m) * (1 / VELOCITY_WINDOW_S)
        body["free_speed_m_s"] = abs(velocity_m_s)
        body["velocity_m_s"] = velocity_m_s * body["pace"] * turned(body["veer_rad"])
