"""How the columns of a Gaussian share their steps. This table is the format: files on users' disks depend on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drivesim.scene import gaussians as column
from drivesim.scene.coding.columns import FORGETFUL, NO_TREND

# Each Gaussian has three exponents: for its place, its rotation and all else.
FAMILIES = PLACE, TURN, GRADE = range(3)
FIXED = -1  # in place of a family, for a step that is the same for all Gaussians


class Code(NamedTuple):
    column: int
    family: int
    offset: int  # of its step's exponent from the family's
    memory: int
    minus: int | None = None  # an earlier column that is taken off it
    upright: bool = False  # along z, or about it: on the ground, these need other steps than those of x and y

    def exponent(self, shared: Sequence[np.ndarray | int], leans: Sequence[int]) -> np.ndarray | int:
        """Of its step, from each family's exponent and what that family adds for an upright column."""
        if self.family == FIXED:
            return self.offset
        return shared[self.family] + (self.offset + (leans[self.family] if self.upright else 0))


def _colour(red: int, green: int, blue: int, offset: int, memory: int) -> list[Code]:
    return [Code(green, GRADE, offset, memory), *(Code(c, GRADE, offset + 1, memory, green) for c in (red, blue))]


_X, _SCALE, _W = column.MEAN.start, column.LOG_SCALE.start, column.QUATERNION.start
_POSE = (
    *(Code(_X + k, PLACE, 0, FORGETFUL, upright=k == 2) for k in range(3)),
    *(Code(_W + k, TURN, 0, 2, upright=k == 3) for k in range(4)),
    *(Code(_SCALE + k, GRADE, 2, 2) for k in range(3)),
)
VISUAL = (
    *_POSE,
    Code(column.OPACITY, GRADE, 2, 2),
    *_colour(column.COLOUR.start, column.COLOUR.start + 1, column.COLOUR.start + 2, 0, 2),
    *(
        code
        for k in range(column.SHEEN.start, column.SHEEN.start + 3)
        for code in _colour(k, k + 3, k + 6, 3, NO_TREND)
    ),
    *(Code(column.SEEN_FROM.start + k, FIXED, -4, FORGETFUL) for k in range(3)),
)
LIDAR = (
    *_POSE,
    Code(column.OPACITY, GRADE, 4, 2),
    Code(column.INTENSITY, GRADE, -1, 1),
    Code(column.ECHO, GRADE, 4, 2),
    Code(column.SLOPES.start, GRADE, 0, 2),
    Code(column.SLOPES.start + 1, GRADE, 5, 2),
)
LAYOUTS = {column.VISUAL_COLUMNS: VISUAL, column.LIDAR_COLUMNS: LIDAR}
