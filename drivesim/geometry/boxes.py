"""Boxes that move: centred on their body frame, with x along their length and z up."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from drivesim.geometry.poses import invert, transform
from drivesim.geometry.trajectory import Trajectory

VEHICLES = frozenset({"car", "van", "truck", "bus", "tram"})
# Sensors fire up to half a frame before or after the stamp at which a box was annotated.
_PRESENCE_MARGIN_S = 0.06
CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))  # of a box with sides of 1
_EDGES = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]
_LINES = CORNERS[[*_EDGES, (4, 7), (5, 6)]]  # with a cross on the front
OUTLINE = np.linspace(_LINES[:, 0], _LINES[:, 1], 17, axis=1)  # of a unit box, in pieces, because a lens bends them


@dataclass(frozen=True, eq=False)
class Track:
    """One object's box over time."""

    name: str  # unique in its log or scene
    label: str  # car, van, truck, bus, tram, pedestrian, cyclist or other
    size_m: tuple[float, float, float]  # length, width, height
    path: Trajectory  # of the box's centre

    @property
    def span_s(self) -> tuple[float, float]:
        """From when to when it is present."""
        return float(self.path.times_s[0]) - _PRESENCE_MARGIN_S, float(self.path.times_s[-1]) + _PRESENCE_MARGIN_S

    def present(self, time_s: float) -> bool:
        first_s, last_s = self.span_s
        return bool(first_s <= time_s <= last_s)


def inside_box(world_from_box: np.ndarray, size_m: np.ndarray | tuple[float, ...], points_m: np.ndarray) -> np.ndarray:
    return (np.abs(transform(invert(world_from_box), points_m)) <= np.divide(size_m, 2)).all(-1)
