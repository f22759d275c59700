"""A scene's Gaussians through a camera."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from drivesim.compute.formula import Value, Values, detach, dot, mix, ramp, sigmoid
from drivesim.compute.planewise import flatten, unflatten
from drivesim.compute.simd import group_reader, joined, write_group
from drivesim.geometry.poses import invert
from drivesim.raster import pinhole
from drivesim.raster.blender import Blender
from drivesim.raster.gaussian import direction, harmonics, move, rotate, scaled, unit_axes
from drivesim.raster.pinhole import ELLIPSE, Pinhole
from drivesim.raster.projection import Projector, Splat
from drivesim.render.formulas import optics
from drivesim.render.formulas.optics import Blur, Optics
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MAX_LOGIT, MEAN, OPACITY, QUATERNION, SEEN_FROM, SHEEN
from drivesim.sensors.camera import Camera
from drivesim.weather import medium
from drivesim.weather.medium import Air, optical_depth, seen_through

# The backward pass adds these columns to the gradients: how hard pixels pull a splat about, and how many it fills.
STRAIN, COVERAGE = SHEEN.stop, SHEEN.stop + 1
SKY_RANGE_M = 5000.0
_NEAR_M, _BLUR_PX2 = 0.3, 0.15


class Stage(IntEnum):
    """How much is done to each Gaussian's colour. The channels are red, green, blue and one more, but for the last."""

    RECORDED = 0
    FOGGED = 1
    EVENED = 2  # under clouds, and then fogged
    LAYERED = 3  # evened, snowed on and dimmed, with the further planes that `weather.shading` lights it by


class Climate(NamedTuple):
    air: Air = Air()
    overcast: Value = 0.0
    snow_cover: Value = 0.0
    world_from_node: Value = np.eye(4)[:3].ravel()
    is_ground: Value = 0.0


_POSE, _EYE, _PINHOLE, _SETBACK, _THRIFT = slice(0, 12), slice(12, 15), slice(15, 24), 24, 25
_OPTICS = slice(26, 26 + optics.SETTINGS)
_CLIMATE = slice(_OPTICS.stop, _OPTICS.stop + len(flatten(Climate())))


def settings(
    camera: Camera,
    camera_from_nodes: np.ndarray,
    rates: np.ndarray | None,
    setbacks_m: list[float],
    blur: Blur | None = None,
    climate: Climate | None = None,
    thrift: Sequence[float] | float = 0.0,
) -> np.ndarray:
    """One row for each node. The climate's `world_from_node` is the camera's, and a node with a setback is ground."""
    rows = np.empty((len(camera_from_nodes), _CLIMATE.stop), np.float32)
    rows[:, _POSE] = camera_from_nodes[:, :3].reshape(-1, 12)
    rows[:, _EYE] = invert(camera_from_nodes)[:, :3, 3]
    lens = camera.fx_px, camera.fy_px, camera.cx_px, camera.cy_px, camera.width_px, camera.height_px
    rows[:, _PINHOLE], rows[:, _SETBACK] = Pinhole(*lens, _NEAR_M, np.inf, _BLUR_PX2), setbacks_m
    rows[:, _THRIFT] = thrift
    if blur or not camera.is_pinhole:
        rates = np.zeros_like(camera_from_nodes) if rates is None else rates
        rows[:, _OPTICS] = optics.settings(camera, rates, blur or Blur())
    if climate:
        rows[:, _CLIMATE] = flatten(climate)
        rows[:, -13:-1] = (np.reshape(climate.world_from_node, (3, 4)) @ camera_from_nodes).reshape(-1, 12)
        rows[:, -1] = np.greater(setbacks_m, 0)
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


def _weathered(stage: Stage, colour: Values, matte: Values, unit: Values, range_m: Value, climate: Climate) -> Values:
    """For each Gaussian and not each pixel, so that a soft edge mixes two depths rightly."""
    ray = rotate(climate.world_from_node, unit)
    if stage >= Stage.EVENED:
        range_m = 1 / mix(1 / range_m, 1 / SKY_RANGE_M, matte[medium.SKY])
        colour = [
            mix(own, np.minimum(own, 1.05) * gain + offset, climate.overcast)
            for own, gain, offset in zip(colour, matte[medium.GAIN], matte[medium.OFFSET], strict=True)
        ]
    depth = optical_depth(climate.air, ray, range_m, spray=stage == Stage.LAYERED)
    if stage < Stage.LAYERED:
        return seen_through(colour, depth, climate.air.airlight)
    normal, _ = direction((0.0, 0.0, 0.0), rotate(climate.world_from_node, matte[medium.NORMAL]))
    side = np.where(dot(normal, ray) * (1 - climate.is_ground) > 0, -1.0, 1.0)
    white = ramp(side * normal[2], 0.3, 0.8) * matte[medium.OPEN] * climate.snow_cover
    dimming = np.exp(depth * (-1 / 2.2))  # of an sRGB value
    colour = [mix(own, snow, white) * dimming for own, snow in zip(colour, medium.SNOW, strict=True)]
    return *colour, np.exp(-depth), 1 / range_m, *(side * part for part in normal), climate.is_ground


@cache
def projector(stage: Stage, observed: bool, plain: bool) -> Projector:
    """A `plain` camera is a sharp pinhole. From the EVENED stage on, a layer's tables are its groups and its matte."""

    def near(gaussian: Values, view: Values) -> Value:
        gaussian = gaussian[0] if stage >= Stage.EVENED else gaussian
        return _nearby(gaussian, view) if plain else _nearby_through_optics(gaussian, view)

    def project(planes: Values, view: Values) -> Splat:
        gaussian, matte = planes if stage >= Stage.EVENED else (planes, ())
        climate = unflatten(Climate(), iter(view[_CLIMATE])) if stage else Climate()
        axes = scaled(unit_axes(gaussian[QUATERNION]), [np.exp(size) for size in gaussian[LOG_SCALE]])
        camera, opacity = Pinhole(*view[_PINHOLE]), sigmoid(np.minimum(gaussian[OPACITY], MAX_LOGIT))
        if matte:
            opacity *= mix(1.0, matte[medium.FADE], climate.overcast)
        if plain:
            splat = pinhole.ellipse(view[_POSE], camera, gaussian[MEAN], axes, opacity, antialiased=True)
        else:
            splat = optics.ellipse(view[_POSE], camera, Optics.of(view[_OPTICS]), gaussian[MEAN], axes, opacity)
            # Right beside a fast camera, the linearised footprint overreaches.
            splat = splat._replace(visible=splat.visible & near(planes, view))
        unit, range_m = direction(view[_EYE], [detach(part) for part in gaussian[MEAN]])
        basis, sheen = harmonics(1, unit)[1:], gaussian[SHEEN]
        values: Values = [base + dot(basis, sheen[3 * k : 3 * k + 3]) for k, base in enumerate(gaussian[COLOUR])]
        if stage:
            values = _weathered(stage, values, matte, unit, range_m, climate)
        fourth = _observed(unit, gaussian[SEEN_FROM]) if observed else 1 / splat.depth_m
        row = *splat.row, *values[:3], fourth, *values[3:]
        penalty = view[_THRIFT] * pinhole.haziness(splat)
        return splat._replace(row=row, depth_m=splat.depth_m + view[_SETBACK], penalty=penalty)

    read = group_reader(SEEN_FROM.stop if observed else SHEEN.stop)
    read = joined(read, group_reader(medium.COLUMNS)) if stage >= Stage.EVENED else read
    name, count = f"camera_{stage.name}_{observed}_{plain}", _CLIMATE.stop if stage else _OPTICS.stop
    return Projector(name, read, write_group, count, 0, blender(stage).learned, project, near, statistics=2)


def _statistics(gradients: Values, weight: Value) -> Values:
    return abs(gradients[0]) + abs(gradients[1]), weight


def blender(stage: Stage) -> Blender:
    return _blender(10 if stage == Stage.LAYERED else 4)


@cache
def _blender(channels: int) -> Blender:
    def hit(row: Values, pixel: Values) -> tuple[Value, Values]:
        return pinhole.log_alpha(row, pixel), row[ELLIPSE : ELLIPSE + channels]

    return Blender(
        f"camera_{channels}", 2, channels, hit, pinhole.reach, ELLIPSE + channels, 2e-3, statistics=_statistics
    )


def develop(value: Value, alpha: Value, sky: Value, gain: Value, offset: Value) -> Value:
    """One channel of a pixel, before the sensor clips it."""
    return (value + sky - alpha * sky) * gain + offset
