"""Gaussians through a pinhole camera, as ellipses on its image, with gsplat's conventions."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from drivesim.compute.formula import LN_2, Value, Values, detach, dot
from drivesim.raster.blender import MIN_ALPHA
from drivesim.raster.blocks import Rays, tile_rays
from drivesim.raster.gaussian import move, rotate
from drivesim.raster.projection import Splat
from drivesim.raster.tiles import BLOCK_PX, TILE_BLOCKS

ELLIPSE = 6  # a row is the centre, a triangular root of the inverse covariance, log2 of opacity, then the channels
FRUSTUM_MARGIN = 0.15  # of the image's size: how far out the projection is still linearised at the true centre
_ROOT_SCALE = math.sqrt(0.5 / LN_2)  # makes the exponent a power of two


class Pinhole(NamedTuple):
    fx_px: Value
    fy_px: Value
    cx_px: Value
    cy_px: Value
    width_px: Value
    height_px: Value
    near_m: Value
    far_m: Value
    blur_px2: Value  # added to every splat's variance


def ellipse(
    camera_from_world: Values, camera: Pinhole, mean: Values, axes: list[Values], opacity: Value, antialiased: bool
) -> Splat:
    """A Gaussian's splat, without channels. Its `axes` are as long as its standard deviations."""
    x, y, z = move(camera_from_world, mean)
    inverse_z = 1 / z
    turned = [rotate(camera_from_world, axis) for axis in axes]
    centre, spreads = [], []
    for k, offset, focal, middle, size in (
        (0, x, camera.fx_px, camera.cx_px, camera.width_px),
        (1, y, camera.fy_px, camera.cy_px, camera.height_px),
    ):
        from_middle = offset * inverse_z * focal
        limited = np.clip(from_middle, -middle - FRUSTUM_MARGIN * size, (1 + FRUSTUM_MARGIN) * size - middle)
        centre.append(from_middle + middle)
        spreads.append([(focal * axis[k] - limited * axis[2]) * inverse_z for axis in turned])
    return footprint(camera, centre, spreads, z, opacity, antialiased)


def footprint(
    camera: Pinhole, centre: Values, spreads: Values, z: Value, opacity: Value, antialiased: bool, smear_px: Values = ()
) -> Splat:
    """From a splat's centre in pixels, and how far each of its Gaussian's axes reaches along x and along y.

    `smear_px` is the standard deviation, as a vector, of a further blur along one line.
    """
    (p, q), (u, v) = spreads, centre
    xx, xy, yy = dot(p, p), dot(p, q), dot(q, q)
    # Lagrange's identity: xx * yy - xy * xy would cancel to noise for a needle.
    minors = [p[i] * q[j] - p[j] * q[i] for i, j in ((0, 1), (1, 2), (2, 0))]
    sharp = dot(minors, minors)
    determinant = sharp + camera.blur_px2 * (xx + yy + camera.blur_px2)
    xx, yy = xx + camera.blur_px2, yy + camera.blur_px2
    if smear_px:
        x, y = smear_px
        determinant += x * x * yy - 2 * x * y * xy + y * y * xx
        xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
    if antialiased:
        opacity = opacity * np.sqrt(np.maximum(sharp / determinant, 1e-12))
    log_opacity = np.log2(np.maximum(opacity, 1e-12))
    a, c = _ROOT_SCALE * np.sqrt(yy / determinant), _ROOT_SCALE / np.sqrt(yy)

    sigmas2 = (log_opacity - math.log2(MIN_ALPHA)) * (2 * LN_2)
    half_width, half_height = np.sqrt(sigmas2 * xx), np.sqrt(sigmas2 * yy)  # NaN, so unseen, if too faint
    left, right = np.ceil(u - half_width - 0.5), np.floor(u + half_width - 0.5)
    top, bottom = np.ceil(v - half_height - 0.5), np.floor(v + half_height - 0.5)
    visible = (left <= right) & (right >= 0) & (left < camera.width_px) & (z >= camera.near_m) & (z <= camera.far_m)
    visible &= (top <= bottom) & (bottom >= 0) & (top < camera.height_px) & (a > 0) & (a < math.inf)
    window = (
        np.maximum(left, 0.0),
        np.minimum(right, camera.width_px - 1),
        np.maximum(top, 0.0),
        np.minimum(bottom, camera.height_px - 1),
    )
    return Splat((u, v, a, -a * xy / yy, c, log_opacity), window, z, visible)


def haziness(splat: Splat) -> Value:
    """A loss whose gradient makes a faint splat smaller and as much more opaque, for each pixel that it reaches.

    A loss on its area alone would make walls translucent, with their colours painted on the sky behind.
    """
    _, _, a, _, c, log_opacity = splat.row[:ELLIPSE]
    left, right, top, bottom = splat.window_px
    area_px = np.minimum(
        np.pi * (log_opacity - math.log2(MIN_ALPHA)) / (a * c), (right - left + 1) * (bottom - top + 1)
    )
    return detach(area_px * (1 - np.exp2(log_opacity))) * (np.log2(a * c) + log_opacity) * -LN_2


def log_alpha(row: Values, pixel: Values) -> Value:
    u, v, a, b, c, log_opacity = row[:ELLIPSE]
    dx, dy = pixel[0] - u, pixel[1] - v
    return log_opacity - (a * dx + b * dy) ** 2 - (c * dy) ** 2


def reach(row: Values, left_px: Value, top_px: Value) -> Values:
    """Exactly which blocks the ellipse crosses: its extremes within each strip of pixel rows."""
    u, v, a, b, c, log_opacity = row[:ELLIPSE]
    radius2 = log_opacity - math.log2(MIN_ALPHA) + 1e-3
    rightmost_dy = -b / c * np.sqrt(radius2 / (b * b + c * c))
    blocks_per_unit, centre = (1 / BLOCK_PX) / a, (u - left_px - 0.5) * (1 / BLOCK_PX)
    spans = []
    for strip in range(TILE_BLOCKS):
        low = top_px - v + (strip * BLOCK_PX + 0.5)
        edges = []
        for side in (-1.0, 1.0):
            dy = np.clip(side * rightmost_dy, low, low + (BLOCK_PX - 1))
            room = radius2 - (c * dy) ** 2
            edges.append(centre + (side * np.sqrt(np.maximum(room, 0.0)) - b * dy) * blocks_per_unit)
        spans.append((np.ceil(edges[0] - (1 - 1 / BLOCK_PX)), np.where(room >= 0, np.floor(edges[1]), -1.0)))
    return spans


@lru_cache(maxsize=8)
def pixel_rays(width_px: int, height_px: int) -> Rays:
    return tile_rays(np.mgrid[:height_px, :width_px][::-1] + np.float32(0.5))
