"""Light from the sky, the sun and lamps, on surfaces and in the air.

Its unit is the lux: a pixel's value is the illuminance under which a white surface would be as bright.
"""

import math
from typing import NamedTuple

import numpy as np

from drivesim.compute.formula import Value, Values, dot, mix, ramp
from drivesim.compute.planewise import planewise
from drivesim.raster.gaussian import direction
from drivesim.weather.conditions import DAY_LUX, Conditions
from drivesim.weather.lamps import Lamp, beam
from drivesim.weather.road import fresnel

SUN_M = 3000.0
_TWILIGHT, _CITY_GLOW = np.array([0.72, 0.98, 1.6]), np.array([1.05, 0.95, 1.15])
_HALO_SAMPLES = 6
_FARTHEST_DIMMING_M = 150.0  # sunlight has come through this much of the medium


class Daylight(NamedTuple):
    ambient_lux: Values  # red, green and blue, from the whole sky
    toward_sun: Value
    sun_lux: Values  # square on
    airlight_lux: Values


def daylight(conditions: Conditions) -> Daylight:
    lux, elevation_rad = conditions.lux, conditions.sun_elevation_rad
    tint = mix(1.0, _TWILIGHT, ramp(conditions.log_lux, math.log(DAY_LUX), math.log(100)))
    tint = mix(tint, _CITY_GLOW, ramp(conditions.log_lux, math.log(5), math.log(0.3)))
    level = np.exp(1j * conditions.sun_heading_rad) * math.cos(elevation_rad)
    sunlit = conditions.low_sun * 0.7 * ramp(elevation_rad, -0.02, 0.3)  # the share of the light on the ground
    reddened = np.exp(-np.array([0.0, 0.07, 0.19]) / (math.sin(elevation_rad) + 0.03))
    sun_lux = reddened / reddened.mean() * lux * sunlit / max(math.sin(elevation_rad), 0.02)
    ambient_lux, toward_sun = tint * lux * (1 - sunlit), np.array([level.real, level.imag, math.sin(elevation_rad)])
    return Daylight(ambient_lux, toward_sun, sun_lux, ambient_lux * np.array(conditions.airlight))


def sun_lamp(day: Daylight) -> Lamp:
    toward = np.array(day.toward_sun)
    return Lamp(toward * SUN_M, np.stack([-toward] * 3), np.multiply(day.sun_lux, SUN_M**2), 0.0, 0.00465 * SUN_M)


def phase(cosine: Value, g: float) -> Value:
    """Henyey and Greenstein's, per steradian."""
    base = 1 + g * g - 2 * g * cosine
    return (1 - g * g) / (4 * np.pi) / (base * np.sqrt(base))


class Shining(NamedTuple):
    lamp: Lamp
    extinction_per_m: Value


@planewise
def illuminate(ray: Values, surface: Values, shining: Shining) -> Values:
    """Illuminance on a surface (range, normal, gloss, puddle), and the lamp's glint in its water. Three planes each."""
    (range_m, *normal, gloss, puddle), lamp = surface, shining.lamp
    unit, distance_m = direction(lamp.offset_m, [range_m * part for part in ray])
    dimming = np.exp(-shining.extinction_per_m * np.minimum(distance_m, _FARTHEST_DIMMING_M))
    falling = beam(lamp, unit) * dimming / (distance_m * distance_m + 40 * lamp.radius_m**2)
    facing = -dot(unit, normal)
    # A rough surface shows its lit facets to whoever looks from the lamp's side, even at a grazing angle.
    lit = np.maximum(facing, 0.0) * 0.8 + ramp(facing, -0.25, 0.1) * (0.04 + 0.16 * np.maximum(dot(unit, ray), 0.0))
    lit *= 1 - 0.6 * gloss  # water turns it away
    half, length = direction([a + b for a, b in zip(unit, ray, strict=True)], (0.0, 0.0, 0.0))
    slope2, rough2 = 1 - dot(half, normal) ** 2, mix(0.05, 0.02, puddle) ** 2
    lobe = rough2 / (rough2 + slope2) ** 2 / (4 * np.maximum(-dot(ray, normal), 0.08))  # GGX
    glint = gloss * sum(fresnel(np.minimum(length / 2, 1.0))) / 2 * lobe * ramp(facing, 0.0, 0.03)
    return [share * falling * candela for share in (lit, glint) for candela in lamp.candela]


@planewise
def halos(ray: Values, range_m: Values, shining: Shining) -> Values:
    """A lamp's light scattered once into a ray. Samples are evenly spaced in angle as the lamp sees them."""
    lamp, extinction_per_m = shining
    along_m = dot(lamp.offset_m, ray)
    miss_m = np.sqrt(np.maximum(dot(lamp.offset_m, lamp.offset_m) - along_m * along_m, 0.0) + 0.1)
    start, end = np.arctan2(-along_m, miss_m), np.arctan2(np.minimum(range_m[0], 200.0) - along_m, miss_m)
    total = 0.0
    for k in range(_HALO_SAMPLES):
        low, high = ramp(np.array([k, k + 1]), 0, _HALO_SAMPLES)  # closer at the ends, where beams and the peak lie
        angle = mix(start, end, (low + high) / 2)
        sin, lamp_m = np.sin(angle), miss_m / np.maximum(np.cos(angle), 1e-3)
        eye_m = along_m + sin * lamp_m
        unit = [(eye_m * a - b) / lamp_m for a, b in zip(ray, lamp.offset_m, strict=True)]
        scattered = mix(phase(-sin, 0.75), 1 / (4 * np.pi), 0.25)
        total += (high - low) * scattered * beam(lamp, unit, 5.0) * np.exp(-0.7 * extinction_per_m * (eye_m + lamp_m))
    return [np.pi * extinction_per_m * (end - start) / miss_m * total * candela for candela in lamp.candela]
