"""What a wet road mirrors, traced through the image's own depths."""

import cv2
import numpy as np
from numba import float32

from drivesim.compute import gpu
from drivesim.compute.formula import Value, Values, mix
from drivesim.compute.jit import inline, kernel, pick, possibly
from drivesim.compute.planewise import planewise
from drivesim.compute.threads import parallel_for
from drivesim.sensors.camera import Camera
from drivesim.weather.planes import resized, smeared

LEAST_MIRRORED = 0.002
_STEPS, _HALVINGS = 14, 3
_ROUGH_RAD = 0.004, 0.022  # asphalt's blur, across and along the line of sight


def add_reflections(
    camera: Camera, up: np.ndarray, shaded: np.ndarray, range_m: np.ndarray, ground: np.ndarray, puddle: np.ndarray
) -> np.ndarray:
    """`shaded` is from `shade`, and `up` is the road's normal in the camera's axes."""
    coarse = camera.resized(max(camera.width_px // 12, 2), max(camera.height_px // 12, 2))
    rays = coarse.directions(coarse.pixel_centres_px())
    ends_px = camera.project(rays - 2 * np.minimum(rays @ up, 0)[..., None] * up)[0].astype(np.float32) / 2
    size = -(-camera.width_px // 2), -(-camera.height_px // 2)
    half = np.concatenate([shaded[:, ::2, ::2], [1 / range_m[::2, ::2], ground[::2, ::2]]])
    sharp = _mirrored(half, cv2.resize(ends_px, size))
    rough = smeared(sharp, tuple(int(camera.fx_px * blur_rad) * 2 + 1 for blur_rad in _ROUGH_RAD))
    mirrored = resized(_blend(rough, sharp, puddle[None, ::2, ::2], [0.0]), camera.width_px, camera.height_px)
    return _add(shaded, mirrored, [0.0])


@planewise
def _blend(rough: Values, sharp: Values, puddle: Values, _: Value) -> Values:
    return [mix(a, b, 0.85 * puddle[0]) for a, b in zip(rough, sharp, strict=True)]


@planewise
def _add(shaded: Values, mirrored: Values, _: Value) -> Values:
    return [own + shaded[3] * seen for own, seen in zip(shaded[:3], mirrored, strict=True)]


@gpu.twin("drivesim.weather.gpu.twins")
def _mirrored(planes: np.ndarray, ends_px: np.ndarray) -> np.ndarray:
    found = planes[:3].copy()
    parallel_for(_trace, planes.shape[1], planes, ends_px, found, grain=16)
    return found


@inline
def mirrored_pixel(planes: np.ndarray, ends_px: np.ndarray, y: int, x: int) -> tuple[int, int]:
    """A mirrored ray runs through the image to its vanishing point, and its inverse range falls steadily to 0."""
    right, bottom = float32(planes.shape[2] - 1), float32(planes.shape[1] - 1)
    dx, dy, own = ends_px[y, x, 0] - float32(x), ends_px[y, x, 1] - float32(y), planes[4, y, x]
    done, step, halvings, u, v = float32(0), float32(1 / _STEPS), 0, x, y
    for _ in range(_STEPS + _HALVINGS):
        going, along = (done < 0.999) & (halvings <= _HALVINGS), done + step
        if not possibly(going):
            break
        u = pick(going, int(min(max(float32(x) + along * dx, float32(0)), right)), u)
        v = pick(going, int(min(max(float32(y) + along * dy, float32(0)), bottom)), v)
        # What is nearer than the road itself only hides the ray.
        hit = (own * (1 - along) < planes[4, v, u]) & (planes[4, v, u] < own * float32(1.15)) & (planes[5, v, u] < 0.5)
        done, closing = pick(hit, done, along), hit | (halvings > 0)
        step, halvings = pick(closing, step * float32(0.5), step), pick(closing, halvings + 1, halvings)
    return v, u


@kernel
def _trace(first: int, last: int, planes: np.ndarray, ends_px: np.ndarray, found: np.ndarray) -> None:
    for y in range(first, last):
        for x in range(planes.shape[2]):
            if planes[3, y, x] > LEAST_MIRRORED:
                v, u = mirrored_pixel(planes, ends_px, y, x)
                for c in range(3):
                    found[c, y, x] = planes[c, v, u]
