"""Formulas for one Gaussian, whatever looks at it. Vectors are tuples, and a pose is the 12 numbers of its top rows."""

import math

import numpy as np

from drivesim.compute.formula import Value, Values, dot

SH_BAND_0 = 0.5 / math.sqrt(math.pi)


def rotate(pose: Values, vector: Values) -> Values:
    return [dot(pose[row : row + 3], vector) for row in (0, 4, 8)]


def move(pose: Values, point: Values) -> Values:
    return [turned + shift for turned, shift in zip(rotate(pose, point), pose[3:12:4], strict=True)]


def unit_axes(quaternion: Values) -> list[Values]:
    """The columns of the rotation matrix of a wxyz quaternion of any length."""
    w, x, y, z = quaternion
    two = 2 / dot(quaternion, quaternion)
    return [
        (1 - two * (y * y + z * z), two * (x * y + w * z), two * (x * z - w * y)),
        (two * (x * y - w * z), 1 - two * (x * x + z * z), two * (y * z + w * x)),
        (two * (x * z + w * y), two * (y * z - w * x), 1 - two * (x * x + y * y)),
    ]


def scaled(axes: list[Values], scales: Values) -> list[Values]:
    return [[part * scale for part in axis] for axis, scale in zip(axes, scales, strict=True)]


def direction(origin: Values, target: Values) -> tuple[Values, Value]:
    """The unit vector from one point to another, and their distance."""
    offset = [b - a for a, b in zip(origin, target, strict=True)]
    distance = np.sqrt(dot(offset, offset) + 1e-24)
    inverse = 1 / distance
    return [part * inverse for part in offset], distance


def harmonics(degree: int, unit: Values) -> list[Value]:
    """Real spherical harmonics with the Condon-Shortley phase, ordered by degree and then by order from -l to l."""
    x, y, z = unit
    basis: list[Value] = [0.0] * (degree + 1) ** 2
    cosine, sine, diagonal = 1.0, 0.0, 1.0  # the parts of (x + iy)^m, and Legendre's P(m, m) over sin^m
    for m in range(degree + 1):
        before, legendre = 0.0, diagonal
        for band in range(m, degree + 1):
            norm = SH_BAND_0 * math.sqrt((2 * band + 1) * math.factorial(band - m) / math.factorial(band + m))
            middle = band * (band + 1)
            if m == 0:
                basis[middle] = norm * legendre
            else:
                basis[middle + m] = math.sqrt(2) * norm * legendre * cosine
                basis[middle - m] = math.sqrt(2) * norm * legendre * sine
            grow, shrink = (2 * band + 1) / (band + 1 - m), (band + m) / (band + 1 - m)
            before, legendre = legendre, grow * legendre * z - shrink * before
        cosine, sine = (x, y) if m == 0 else (cosine * x - sine * y, cosine * y + sine * x)
        diagonal *= -(2 * m + 1)
    return basis
