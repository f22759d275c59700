"""From light to a picture: exposure, noise and the tone curve."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from drivesim.compute import gpu
from drivesim.compute.formula import Value, Values, mix
from drivesim.compute.planewise import planewise
from drivesim.sensors.camera import Camera
from drivesim.weather.colour import srgb_from_linear
from drivesim.weather.conditions import Conditions

LEAST_WHITE_LUX = 25.0  # the gain's cap: under this, a white surface no longer reaches white
READ_NOISE_E, _ROW_NOISE_E = 2.0, 0.4
_FOCAL_UM = 6000.0
_POOL = 1 << 20


def electrons_per_lux(pitch_um: float, exposure_s: float) -> float:
    """From a white surface, at 555 nm, with a quantum efficiency of 0.6, through a lens of f/1.8 that passes 0.9."""
    return 4090 * pitch_um**2 * 0.6 * exposure_s * 0.9 / (4 * 1.8**2)


def white_lux(small: np.ndarray, conditions: Conditions) -> float:
    """The light that comes out as white: auto-exposure on a small copy of the image, if the scene is relit."""
    lux, brightness = conditions.lux, small.mean(0)
    # A mean of roots, so that lamps count for little. Dusk is left darker than day, as cameras leave it.
    metered = gpu.number(np.sqrt(np.maximum(brightness, 0)).mean()) ** 2 / (0.07 + 0.11 * lux / (lux + 500))
    return mix(lux, gpu.number(np.maximum(metered, LEAST_WHITE_LUX)), conditions.relit)


class _Response(NamedTuple):
    per_white: Value
    per_electron: Value  # in units of white; 0 for no noise
    shoulder: Value


@cache
def _normals() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(_POOL, np.float32)


def expose(
    light: np.ndarray,
    overlay: np.ndarray,
    white: float,
    camera: Camera,
    conditions: Conditions,
    rng: np.random.Generator,
) -> np.ndarray:
    """sRGB planes from 0 to 1. `overlay` is the lens's, at full size."""
    full_e = white * electrons_per_lux(_FOCAL_UM / camera.fx_px, max(conditions.streak_s, 1e-4))
    electron = conditions.electron or conditions.relit / full_e
    response, noise = _Response(conditions.brightness / white, electron, conditions.relit), light
    rows = np.zeros((1, camera.height_px, 1), np.float32)
    if conditions.electron or conditions.relit:
        # Each row is a run of one pool, as drawing them all anew would take longer than the picture.
        starts = rng.integers(_POOL - camera.width_px, size=(3, camera.height_px))
        noise = sliding_window_view(gpu.resident(_normals()), camera.width_px)[starts]
        rows = rng.standard_normal(rows.shape, "f4")
    return _respond(light, overlay, noise, gpu.placed(rows).repeat(camera.width_px, 2), [response])


@planewise
def _respond(light: Values, overlay: Values, noise: Values, row: Values, response: _Response) -> Values:
    levels, electron = [], response.per_electron
    for own, added, normal in zip(light, overlay[:3], noise, strict=True):
        value = np.clip((own * overlay[3] + added) * response.per_white, 0.0, 100.0)
        value += normal * np.sqrt(electron * (value + READ_NOISE_E**2 * electron)) + row[0] * (_ROW_NOISE_E * electron)
        levels.append(srgb_from_linear(mix(value, value / np.sqrt(1 + value * value * 0.9), response.shoulder)))
    return levels
