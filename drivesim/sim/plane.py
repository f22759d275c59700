"""The world from above. A point or a direction is the complex number x + iy, so that turning is multiplying."""

from typing import NamedTuple

import numpy as np

from drivesim.geometry.poses import euler_from_rotation


class Footprints(NamedTuple):
    """Rectangles, whose three arrays broadcast."""

    centre_m: np.ndarray
    heading: np.ndarray  # of length 1
    half_m: np.ndarray | complex  # half the length + i half the width


def as_xy(points: np.ndarray) -> np.ndarray:
    """[..., 2]"""
    return np.ascontiguousarray(points, complex)[..., None].view(float)


def from_above(world_from_body: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions and yaws of poses [N, 4, 4]. The yaws make no jump at a half turn."""
    return world_from_body[:, 0, 3] + 1j * world_from_body[:, 1, 3], np.unwrap(euler_from_rotation(world_from_body)[2])


def overlap(a: Footprints, b: Footprints) -> np.ndarray:
    """Two rectangles touch unless one of their four axes separates them."""
    turn = b.heading / a.heading
    cos, sin = abs(turn.real), abs(turn.imag)

    def reaches(own: Footprints, other_m: np.ndarray | complex) -> np.ndarray:
        gap_m = (b.centre_m - a.centre_m) / own.heading
        along = abs(gap_m.real) <= own.half_m.real + other_m.real * cos + other_m.imag * sin
        return along & (abs(gap_m.imag) <= own.half_m.imag + other_m.real * sin + other_m.imag * cos)

    return reaches(a, b.half_m) & reaches(b, a.half_m)
