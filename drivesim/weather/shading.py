"""From a drawing's layers to light, pixel by pixel."""

from typing import NamedTuple

import numpy as np

from drivesim.compute.formula import Value, Values, dot, mix
from drivesim.compute.planewise import planewise
from drivesim.raster.gaussian import rotate
from drivesim.weather import road
from drivesim.weather.colour import linear_from_srgb
from drivesim.weather.light import Daylight, phase
from drivesim.weather.medium import SNOW
from drivesim.weather.road import Marks

# The planes of a drawing in layers. Colours are sRGB, and already dimmed by the medium.
COLOURS, OBSERVED, TRANSMISSION, INVERSE_RANGE, NORMALS, GROUND = slice(0, 3), 3, 4, 5, slice(6, 9), 9
_SUN_HAZE_M = 700.0


class Setting(NamedTuple):
    day: Daylight
    water_mm: Value
    snow_cover: Value
    sky: Values  # its colour and transmission, where no Gaussian is
    sky_transmission: Value


@planewise
def as_light(colours: Values, alpha: Values, setting: tuple[Values, Value]) -> Values:
    """Red, green and blue in lux, for a drawing that is not lit anew. The setting is the gaps' colour and the lux."""
    gap, lux = setting
    levels = [colour + sky - alpha[0] * sky for colour, sky in zip(colours, gap, strict=True)]
    return [lux * linear_from_srgb(np.maximum(level, 0.0)) for level in levels]


@planewise
def aim(ray: Values, inverse_range: Values, setting: tuple[Values, Value]) -> Values:
    """Each ray in the world's axes, and how far it goes."""
    world_from_camera, least_per_m = setting
    return *rotate(world_from_camera, ray), 1 / np.maximum(inverse_range[0], least_per_m)


@planewise
def surfaces(layers: Values, marks: Values, setting: Setting) -> Values:
    """Range, normal, gloss and puddle, as `illuminate` takes them."""
    ground, found = layers[GROUND], Marks(*marks)
    film, puddle = road.water(found, setting.water_mm)
    gloss = ground * mix(film * (0.55 + 0.12 * found.grain), 1.0, puddle) * (1 - road.snow(found, setting.snow_cover))
    # Not made unit: where leaves face every way, a short mean is the right one.
    return found.range_m, *layers[NORMALS], gloss, puddle


@planewise
def shade(
    layers: Values, alpha: Values, ray: Values, marks: Values, surface: Values, lamplight: Values, setting: Setting
) -> Values:
    """Red, green and blue in lux, and the share of the light from the mirror direction that is still to be added."""
    day, found, ground, gap = setting.day, Marks(*marks), layers[GROUND], 1 - alpha[0]
    transmission = layers[TRANSMISSION] + gap * setting.sky_transmission
    white = ground * road.snow(found, setting.snow_cover)
    damp = np.minimum(setting.water_mm * 4, 1.0) * mix(np.minimum(layers[INVERSE_RANGE] * 500, 0.4), 1.0, ground)
    mirrored = surface[4] * sum(road.fresnel(np.clip(-dot(ray, surface[1:4]), 0.0, 1.0))) / 2
    to_sun = dot(ray, day.toward_sun)
    glow = (1 - np.exp(found.range_m * (-1 / _SUN_HAZE_M))) * (1.2 * phase(to_sun, 0.6) + 0.25 * phase(to_sun, 0.9))
    colours = []
    for c, colour in enumerate(layers[COLOURS]):
        albedo = linear_from_srgb(np.maximum(colour + gap * setting.sky[c], 0.0))
        albedo = mix(albedo, road.wet_albedo(albedo), damp)
        albedo = mix(albedo, linear_from_srgb(SNOW[c]) * (1 + 0.035 * found.grain) * transmission, white)
        lit = albedo * (day.ambient_lux[c] + lamplight[c]) * (1 - mirrored) + lamplight[3 + c] * transmission
        colours.append(lit + (1 - transmission) * day.airlight_lux[c] + glow * day.sun_lux[c])
    return *colours, mirrored * transmission
