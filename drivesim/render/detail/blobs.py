"""Formulas for Gaussians as blobs, a form in which two merge by adding up their moments.

A blob is a mean, a covariance, a mass and a colour. Its mass is its opacity times the area that it shows to the log's
views, which is how much of a coarse pixel it fills. A symmetric matrix is xx, yy, zz, yz, zx, xy.
"""

import numpy as np

from drivesim.compute.formula import Value, Values, dot, sigmoid
from drivesim.raster.gaussian import direction, harmonics, scaled, unit_axes
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MAX_LOGIT, MEAN, OPACITY, QUATERNION, SEEN_FROM, SHEEN

SPREAD, MASS, TINT, PLANES = slice(3, 9), 9, slice(10, 16), 16
ROWS, COLUMNS = (0, 1, 2, 1, 2, 0), (0, 1, 2, 2, 0, 1)  # of a symmetric matrix's six numbers
_ALONG_VIEW = 0.97  # the rest of an area is the mean over all directions
_DEPTH_SLACK = 6.0  # a pixel's footprint has so much more variance along the view than across it
_CONTRAST2 = 0.006  # the squared difference in colour that is assumed between a blob and what lies behind it
# How much two blobs in one place hide of each other, and how that falls with their distance. For Gaussians these are
# 0.5 and 0.25, but a merged blob stands for many layers, with edges. They suit both a lone surface and a fitted haze.
_HIDING, _PARTING = 1.1, 0.9
_SIDE_WEIGHT = 0.3  # the side that a blob was seen from counts as colour, so that it stays apart from its back
_MOST_OPAQUE = 0.98


def _adjugate(m: Values) -> Values:
    xx, yy, zz, yz, zx, xy = m
    return (
        yy * zz - yz * yz,
        zz * xx - zx * zx,
        xx * yy - xy * xy,
        zx * xy - xx * yz,
        xy * yz - yy * zx,
        yz * zx - zz * xy,
    )


def _determinant(m: Values, adjugate: Values) -> Value:
    return m[0] * adjugate[0] + m[5] * adjugate[5] + m[4] * adjugate[4]


def _quadratic(m: Values, v: Values) -> Value:
    return dot(m, [v[i] * v[j] * (1 if i == j else 2) for i, j in zip(ROWS, COLUMNS, strict=True)])


def _area_m2(adjugate: Values, view: Values) -> Value:
    """`view` is the mean direction of the log's views. The shorter it is, the more they differed."""
    around = (1 - _ALONG_VIEW * dot(view, view)) * (1 / 3) * sum(adjugate[:3])
    return np.sqrt(np.maximum(_ALONG_VIEW * _quadratic(adjugate, view) + around, 1e-24))


def blob(gaussian: Values, view: Values) -> Values:
    axes = scaled(unit_axes(gaussian[QUATERNION]), [np.exp(size) for size in gaussian[LOG_SCALE]])
    spread = [dot([a[i] for a in axes], [a[j] for a in axes]) for i, j in zip(ROWS, COLUMNS, strict=True)]
    mass = sigmoid(np.minimum(gaussian[OPACITY], MAX_LOGIT)) * _area_m2(_adjugate(spread), view)
    basis, sheen = harmonics(1, view)[1:], gaussian[SHEEN]
    tint = [base + dot(basis, sheen[3 * k : 3 * k + 3]) for k, base in enumerate(gaussian[COLOUR])]
    side, _ = direction((0.0, 0.0, 0.0), gaussian[SEEN_FROM])
    return *gaussian[MEAN], *spread, np.maximum(mass, 1e-15), *tint, *(_SIDE_WEIGHT * part for part in side)


def merging_error(a: Values, b: Values, view: Values, pixel_m: Value) -> tuple[Value, Value]:
    """About how much squared error, summed over pixels of this size, comes of drawing two blobs as one; and how much
    of their mass is lost where one hides the other, with the sign of the first one's lead toward the views."""
    footprint = [
        0.25 * pixel_m * pixel_m * ((i == j) + _DEPTH_SLACK * view[i] * view[j])
        for i, j in zip(ROWS, COLUMNS, strict=True)
    ]
    first, second = ([part + blur for part, blur in zip(one[SPREAD], footprint, strict=True)] for one in (a, b))
    both = [0.5 * (x + y) for x, y in zip(first, second, strict=True)]
    adjugate = _adjugate(both)
    volume, volumes = _determinant(both, adjugate), [_determinant(m, _adjugate(m)) for m in (first, second)]
    offset_m = [y - x for x, y in zip(a[MEAN], b[MEAN], strict=True)]
    apart, area_m2 = _quadratic(adjugate, offset_m) / volume, _area_m2(adjugate, view)
    # As in the Bhattacharyya distance: a part for the means, and one for the shapes.
    unlike = 0.25 * abs(apart) + abs(volume / (np.sqrt(abs(volumes[0])) * np.sqrt(abs(volumes[1]))) - 1)
    colour2 = sum((x - y) ** 2 for x, y in zip(a[TINT], b[TINT], strict=True)) * (1 / 3)
    mass = a[MASS] * b[MASS] / ((a[MASS] + b[MASS]) * pixel_m)
    hidden = np.minimum(
        _HIDING * np.exp(-_PARTING * abs(apart)) * a[MASS] * b[MASS] / area_m2, 0.7 * np.minimum(a[MASS], b[MASS])
    )
    error = mass * mass / area_m2 * (unlike + 0.05) * (colour2 + _CONTRAST2 * unlike)
    return error, np.where(dot(offset_m, view) > 0, hidden, -hidden)


def shape(planes: Values, view: Values) -> Values:
    """From a blob back to a Gaussian's columns as far as its opacity. One that is too dense for its size grows."""
    spread = planes[SPREAD]
    opacity = planes[MASS] / _area_m2(_adjugate(spread), view)
    growth, opacity = np.clip(opacity * (1 / _MOST_OPAQUE), 1.0, 10.0), np.clip(opacity, 1e-12, _MOST_OPAQUE)
    variances, quaternion = _diagonalised(spread)
    log_scales = [np.log2(np.maximum(variance * growth, 1e-10)) * (0.5 * np.log(2)) for variance in variances]
    return *planes[MEAN], *log_scales, *quaternion, np.log2(opacity / (1 - opacity)) * np.log(2)


def _diagonalised(matrix: Values) -> tuple[Values, Values]:
    """The eigenvalues, and the rotation onto the eigenvectors as a quaternion, by three sweeps of Jacobi's method."""
    m, w, v = list(matrix), 1.0, [0.0, 0.0, 0.0]
    for k in (0, 1, 2) * 3:  # a turn about axis k clears the entry between the other two
        p, q = (k + 1) % 3, (k + 2) % 3
        gap, off = m[p] - m[q], m[3 + k]
        tan = np.where(gap < 0, -2.0, 2.0) * off / (abs(gap) + np.sqrt(gap * gap + 4 * off * off + 1e-30))
        cos = 1 / np.sqrt(1 + tan * tan)
        sin, half = tan * cos, tan * cos / (1 + cos)
        m[p], m[q], m[3 + k] = m[p] + tan * off, m[q] - tan * off, 0.0
        m[3 + q], m[3 + p] = cos * m[3 + q] + sin * m[3 + p], cos * m[3 + p] - sin * m[3 + q]
        w, v[k], v[p], v[q] = w - half * v[k], v[k] + half * w, v[p] + half * v[q], v[q] - half * v[p]
    return m[:3], (w, *v)
