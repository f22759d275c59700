"""Gaussians through a lens that distorts or a fisheye, onto a sensor that is read out line by line."""

from typing import NamedTuple

import numpy as np

from drivesim.compute.formula import Value, Values, dot
from drivesim.raster.gaussian import move, rotate, scaled
from drivesim.raster.pinhole import FRUSTUM_MARGIN, Pinhole, footprint
from drivesim.raster.projection import Splat
from drivesim.sensors import fisheye
from drivesim.sensors.camera import Camera
from drivesim.sensors.lens import distort

SETTINGS = 33
_LATEST = 0.5 + FRUSTUM_MARGIN  # of the readout: lines farther outside the image share one time
_LEAST_CLOSING = 0.3  # a thing that keeps pace with the readout would be stretched without end
_LONGEST_SMEAR = 0.03  # of the focal length, as a standard deviation
_WIDEST_RAD, _INWARD = 0.3, 1.25  # see _drawn_in; they balance haze above the horizon against gaps in coarse ground


class Blur(NamedTuple):
    exposure_s: Value = 0.0
    aperture_px_m: Value = 0.0  # the focal length in pixels times the aperture's diameter
    focus_per_m: Value = 0.0
    deferred_px: Value = 0.0  # so much of every circle of confusion is left to a filter on the image


class Optics(NamedTuple):
    distortion: Values
    radius_limit: Value
    field: Values  # as Camera.field
    readout_s: Values  # across the width, and down the height
    rate: Values  # of camera_from_node's top rows, per second
    fisheye_rad: Value  # from the axis to the image circle; 0 for any other lens
    fisheye: Values  # its coefficients
    blur: Blur

    @classmethod
    def of(cls, row: Values) -> Optics:
        return cls(row[:5], row[5], row[6:10], row[10:12], row[12:24], row[24], row[25:29], Blur(*row[29:SETTINGS]))


def settings(camera: Camera, rates: np.ndarray, blur: Blur) -> np.ndarray:
    """One row for each node's rate [4, 4]."""
    shared = [*camera.distortion, camera.radius_limit, *camera.field, *camera.readout_xy_s]
    curved = [camera.fisheye.field_rad / 2, *camera.fisheye.coefficients] if camera.fisheye else [0.0] * 5
    each = len(rates), 1
    return np.hstack([np.tile(shared, each), rates[:, :3].reshape(-1, 12), np.tile([*curved, *blur], each)])


def _flat(optics: Optics, point: Values, steps: list[Values]) -> list[Values]:
    """Where a point lands, then how far each step moves that, in focal lengths."""
    inverse_z = 1 / np.maximum(point[2], 1e-3)
    plane, limited = [point[0] * inverse_z, point[1] * inverse_z], []
    for offset, low, high in zip(plane, optics.field[:2], optics.field[2:], strict=True):
        margin = FRUSTUM_MARGIN * (high - low)
        limited.append(np.clip(offset, low - margin, high + margin))
    (x, y), (xx, xy, yy) = distort(plane[0], plane[1], optics.distortion, optics.radius_limit)
    flat = [[(step[k] - limited[k] * step[2]) * inverse_z for k in (0, 1)] for step in steps]
    return [(x, y), *((dot((xx, xy), step), dot((xy, yy), step)) for step in flat)]


def _curved(optics: Optics, point: Values, steps: list[Values]) -> list[Values]:
    """The same for a fisheye."""
    x, y, z = point[0] + 1e-9, point[1], point[2]  # so that a point on the axis has a bearing too
    across_m = np.sqrt(x * x + y * y + 1e-24)
    cos, sin = x / across_m, y / across_m
    landed, slope = fisheye.radius(np.arctan2(across_m, z), optics.fisheye, optics.fisheye_rad)
    outward, around = slope / (across_m * across_m + z * z), landed / across_m
    results: list[Values] = [(landed * cos, landed * sin)]
    for a, b, c in steps:
        out, side = outward * (z * (cos * a + sin * b) - across_m * c), around * (cos * b - sin * a)
        results.append((cos * out - sin * side, sin * out + cos * side))
    return results


def _through_lens(camera: Pinhole, optics: Optics, point: Values, steps: list[Values]) -> tuple[Values, list[Values]]:
    """A point's pixel, and how far small steps from it move that."""
    (u, v), *moves = (
        [focal * np.where(optics.fisheye_rad > 0, curved[k], flat[k]) for k, focal in enumerate(camera[:2])]
        for curved, flat in zip(_curved(optics, point, steps), _flat(optics, point, steps), strict=True)
    )
    return (u + camera.cx_px, v + camera.cy_px), [*moves]


def _depth_m(optics: Optics, point: Values) -> Value:
    """As Camera.depth_m."""
    return np.where(optics.fisheye_rad > 0, np.sqrt(dot(point, point) + 1e-12), point[2])


def _drawn_in(optics: Optics, point: Values, axes: list[Values]) -> tuple[Values, list[Values]]:
    """For a fisheye, a Gaussian squeezed toward the lens along each axis that is long for its range.

    Its near side fills most of its picture. Taken as linear, the ground under the camera would reach over the horizon.
    """
    per_m2 = np.where(optics.fisheye_rad > 0, _WIDEST_RAD**-2 / (dot(point, point) + 1e-12), 0.0)
    shares = []
    for axis in axes:
        length_m2 = dot(axis, axis) + 1e-18
        shares.append(1 / np.sqrt(1 + length_m2 * per_m2))
        shift = (shares[-1] ** _INWARD - 1) * dot(axis, point) / length_m2
        point = [start + shift * step for start, step in zip(point, axis, strict=True)]
    return point, scaled(axes, shares)


def ellipse(pose: Values, camera: Pinhole, optics: Optics, mean: Values, axes: list[Values], opacity: Value) -> Splat:
    """As pinhole.ellipse, with the Gaussian where it is when the readout meets it."""
    middle, velocity = move(pose, mean), move(optics.rate, mean)
    per_px_s = optics.readout_s[0] / camera.width_px, optics.readout_s[1] / camera.height_px
    (u, v), (flow,) = _through_lens(camera, optics, middle, [velocity])
    stretch = 1 / np.maximum(1 - dot(per_px_s, flow), _LEAST_CLOSING)
    latest_s = _LATEST * abs(optics.readout_s[0] + optics.readout_s[1])
    time_s = np.clip(dot(per_px_s, (u - camera.width_px / 2, v - camera.height_px / 2)) * stretch, -latest_s, latest_s)
    point = [start + time_s * speed for start, speed in zip(middle, velocity, strict=True)]
    centre, moves = _through_lens(camera, optics, *_drawn_in(optics, point, [rotate(pose, axis) for axis in axes]))
    # Its far side is read out later than its near side, and has moved on by then.
    delays_s = [dot(per_px_s, step) * stretch for step in moves]
    spreads = [[step[k] + flow[k] * delay_s for step, delay_s in zip(moves, delays_s, strict=True)] for k in (0, 1)]
    blur, depth_m = optics.blur, _depth_m(optics, point)
    circle_px = blur.aperture_px_m * (1 / depth_m - blur.focus_per_m)
    camera = camera._replace(blur_px2=camera.blur_px2 + np.maximum(circle_px**2 - blur.deferred_px**2, 0.0) / 16)
    # The flow of what is passing out of view at the side is without bound.
    smear_s = np.minimum(blur.exposure_s * 12**-0.5, _LONGEST_SMEAR * camera.fx_px / np.sqrt(dot(flow, flow) + 1e-6))
    return footprint(camera, centre, spreads, depth_m, opacity, True, [speed * smear_s for speed in flow])


def nearby(pose: Values, camera: Pinhole, optics: Optics, mean: Values, reach_m: Value) -> Value:
    point, velocity = move(pose, mean), move(optics.rate, mean)
    open_s = _LATEST * abs(optics.readout_s[0] + optics.readout_s[1]) + optics.blur.exposure_s
    travel_m = open_s * np.sqrt(dot(velocity, velocity))
    spread_m = 1.5 * reach_m + travel_m  # lens and shutter may stretch it
    near = (point[2] + travel_m > camera.near_m) & (optics.fisheye_rad <= 0)
    for k, focal in enumerate((camera.fx_px, camera.fy_px)):
        low, high = optics.field[k], optics.field[2 + k]
        slack_m = spread_m * (1 + high - low) + 4 * point[2] / focal
        near &= (point[k] > low * point[2] - slack_m) & (point[k] < high * point[2] + slack_m)
    outside_rad = np.arctan2(np.sqrt(dot(point[:2], point[:2])), point[2]) - optics.fisheye_rad - 4 / camera.fx_px
    return near | ((outside_rad * _depth_m(optics, point) < spread_m) & (optics.fisheye_rad > 0))
