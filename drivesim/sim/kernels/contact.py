"""The ego against the actors."""

import numpy as np

from drivesim.compute.jit import kernel
from drivesim.sim.kernels.shapes import Footprints, apart_m

_HORIZON_S, _CHECKS = 1.0, 10


@kernel
def first_contact(
    before: np.ndarray, after: np.ndarray, centres_m: np.ndarray, headings: np.ndarray
) -> tuple[int, int]:
    """Which of the ego's even sub-steps between two sets of bodies first touches an actor, and whom; or -1 twice."""
    half_m = after[-1]["half_m"]
    for step in range(len(centres_m)):
        share, ego = (step + 1) / len(centres_m), Footprints(centres_m[step], headings[step], half_m)
        for index in range(len(after) - 1):
            a, b = before[index], after[index]
            if b["present"]:
                centre_m = a["centre_m"] + (b["centre_m"] - a["centre_m"]) * share
                if apart_m(ego, Footprints(centre_m, (a if share < 0.5 else b)["heading"], b["half_m"])) <= 0:
                    return step, index
    return -1, -1


@kernel
def on_collision_course(bodies: np.ndarray) -> bool:
    """Whether the ego would touch someone ahead of it within a second, if all kept their velocities."""
    ego = bodies[-1]
    for other in bodies[:-1]:
        between_m, closing_m_s = other["centre_m"] - ego["centre_m"], other["velocity_m_s"] - ego["velocity_m_s"]
        if other["present"] and (between_m * ego["heading"].conjugate()).real > 0:
            for check in range(1, _CHECKS + 1):
                later = Footprints(
                    between_m + closing_m_s * (_HORIZON_S * check / _CHECKS), other["heading"], other["half_m"]
                )
                if apart_m(Footprints(0j, ego["heading"], ego["half_m"]), later) <= 0:
                    return True
    return False
