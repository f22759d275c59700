"""How a logged camera blurred its images."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

DEGREES, AXES = 4, 4  # of a path
TIME = 3  # the last axis
SWEEP = 1  # the degree of a steady motion, whose coefficient is half of the whole way


@dataclass(frozen=True, eq=False)
class Smear:
    """A path is a Legendre series over one exposure. Its axes are shake to the right, downward and about the optical
    axis, in radians, and then the time in seconds by which the ego and the actors have moved on."""

    paths: np.ndarray  # [N, DEGREES, AXES], one for each image
    turns: bool = False  # shake turns the camera, which moves the edges most; otherwise it shifts the picture as one
    circle_rad: float = 0.0  # the diameter of the circle of confusion
    linear: bool = False  # light was summed, as on a sensor, and not sRGB values

    @property
    def exposure_s(self) -> float:
        return float(2 * np.median(self.paths[:, SWEEP, TIME]))


def instants(count: int) -> np.ndarray:
    """[count, DEGREES]: times a path, the places at evenly spread instants."""
    return legendre.legvander((2 * np.arange(count) + 1) / count - 1, DEGREES - 1).astype(np.float32)
