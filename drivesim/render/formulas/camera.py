"""A scene's Gaussians through a camera. The channels are red, green, blue, and inverse depth or how well observed."""

from functools import cache

import numpy as np

from drivesim.compute.formula import Value, Values, detach, dot, sigmoid
from drivesim.compute.simd import group_reader, write_group
from drivesim.geometry.poses import invert
from drivesim.raster import pinhole
from drivesim.raster.blending import Blender
from drivesim.raster.gaussian import direction, harmonics, move, scaled, unit_axes
from drivesim.raster.pinhole import ELLIPSE, Pinhole
from drivesim.raster.projection import Projector, Splat
from drivesim.render.formulas import optics
from drivesim.render.formulas.optics import Optics
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MAX_LOGIT, MEAN, OPACITY, QUATERNION, SEEN_FROM, SHEEN
from drivesim.sensors.camera import Camera
from drivesim.weather.fog import seen_through

CHANNELS = 4
# The backward pass adds these columns to the gradients: how hard pixels pull a splat about, and how many it fills.
STRAIN, COVERAGE = SHEEN.stop, SHEEN.stop + 1
_NEAR_M, _BLUR_PX2 = 0.3, 0.15
_POSE, _EYE, _PINHOLE, _EXTINCTION, _SETBACK = slice(0, 12), slice(12, 15), slice(15, 24), 24, 25
_OPTICS = slice(26, 26 + optics.SETTINGS)  # only for a camera that is no plain pinhole


def settings(
    camera: Camera,
    camera_from_nodes: np.ndarray,
    rates: np.ndarray | None,
    setbacks_m: list[float],
    extinction_per_m: float,
) -> np.ndarray:
    """One row for each node."""
    rows = np.empty((len(camera_from_nodes), _OPTICS.start if camera.is_pinhole else _OPTICS.stop), np.float32)
    rows[:, _POSE] = camera_from_nodes[:, :3].reshape(-1, 12)
    rows[:, _EYE] = invert(camera_from_nodes)[:, :3, 3]
    lens = camera.fx_px, camera.fy_px, camera.cx_px, camera.cy_px, camera.width_px, camera.height_px
    rows[:, _PINHOLE] = Pinhole(*lens, _NEAR_M, np.inf, _BLUR_PX2)
    rows[:, _EXTINCTION], rows[:, _SETBACK] = extinction_per_m, setbacks_m
    if not camera.is_pinhole:
        rows[:, _OPTICS] = optics.settings(camera, np.zeros_like(camera_from_nodes) if rates is None else rates)
    return rows


def _reach_m(gaussian: Values) -> Value:
    a, b, c = gaussian[LOG_SCALE]
    return 3.4 * np.exp(np.maximum(np.maximum(a, b), c))


def _nearby_through_optics(gaussian: Values, view: Values) -> Value:
    camera = Pinhole(*view[_PINHOLE])
    return optics.nearby(view[_POSE], camera, Optics.of(view[_OPTICS]), gaussian[MEAN], _reach_m(gaussian))


def _nearby(gaussian: Values, view: Values) -> Value:
    camera, (x, y, z) = Pinhole(*view[_PINHOLE]), move(view[_POSE], gaussian[MEAN])
    reach_m = _reach_m(gaussian)
    near = z > camera.near_m
    for offset, focal, middle, size in (
        (x, camera.fx_px, camera.cx_px, camera.width_px),
        (y, camera.fy_px, camera.cy_px, camera.height_px),
    ):
        near &= abs(offset * focal + (middle - size / 2) * z) < (size / 2 + 2) * z + reach_m * (focal + size)
    return near


def _observed(unit: Values, seen_from: Values) -> Value:
    """1 within 25 degrees of the log's views, and 0 beyond 70. The more those differed, the wider both angles are."""
    return np.clip((dot(unit, seen_from) / (dot(seen_from, seen_from) + 1e-9) - 0.34) / (0.9 - 0.34), 0.0, 1.0)


@cache
def projector(fog: bool, observed: bool, is_pinhole: bool) -> Projector:
    def project(gaussian: Values, view: Values) -> Splat:
        axes = scaled(unit_axes(gaussian[QUATERNION]), [np.exp(size) for size in gaussian[LOG_SCALE]])
        camera, opacity = Pinhole(*view[_PINHOLE]), sigmoid(np.minimum(gaussian[OPACITY], MAX_LOGIT))
        if is_pinhole:
            splat = pinhole.ellipse(view[_POSE], camera, gaussian[MEAN], axes, opacity, antialiased=True)
        else:
            splat = optics.ellipse(view[_POSE], camera, Optics.of(view[_OPTICS]), gaussian[MEAN], axes, opacity)
            # Right beside a fast camera, the linearised footprint overreaches.
            splat = splat._replace(visible=splat.visible & _nearby_through_optics(gaussian, view))
        unit, range_m = direction(view[_EYE], [detach(part) for part in gaussian[MEAN]])
        basis, sheen = harmonics(1, unit)[1:], gaussian[SHEEN]
        colour: Values = [base + dot(basis, sheen[3 * k : 3 * k + 3]) for k, base in enumerate(gaussian[COLOUR])]
        if fog:  # for each Gaussian and not each pixel, so that a soft edge mixes two depths rightly
            colour = seen_through(colour, range_m, view[_EXTINCTION])
        last = _observed(unit, gaussian[SEEN_FROM]) if observed else 1 / splat.depth_m
        return splat._replace(row=(*splat.row, *colour, last), depth_m=splat.depth_m + view[_SETBACK])

    name, read = f"camera_{fog}_{observed}_{is_pinhole}", group_reader(SEEN_FROM.stop if observed else SHEEN.stop)
    count, nearby = (_OPTICS.start, _nearby) if is_pinhole else (_OPTICS.stop, _nearby_through_optics)
    return Projector(name, read, write_group, count, 12, ELLIPSE + CHANNELS, project, nearby, statistics=2)


def _hit(row: Values, pixel: Values) -> tuple[Value, Values]:
    return pinhole.log_alpha(row, pixel), row[ELLIPSE : ELLIPSE + CHANNELS]


def _statistics(gradients: Values, weight: Value) -> Values:
    return abs(gradients[0]) + abs(gradients[1]), weight


BLENDER = Blender("camera", 2, CHANNELS, _hit, pinhole.reach, ELLIPSE + CHANNELS, 2e-3, statistics=_statistics)


def develop(value: Value, alpha: Value, sky: Value, gain: Value, offset: Value) -> Value:
    """One channel of a pixel, before the sensor clips it."""
    return (value + sky - alpha * sky) * gain + offset
