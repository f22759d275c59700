"""Light through fog, precipitation and spray. These are formulas: they run on arrays, and in kernels with gradients."""

from typing import NamedTuple

import numpy as np

from drivesim.compute.formula import Value, Values, dot, mix, sigmoid
from drivesim.weather.colour import linear_from_srgb, srgb_from_linear

AIRLIGHT = (0.60, 0.62, 0.65)  # daylight scattered by the fog itself, in linear light where a camera saturates at 1
CLOUDS, SNOW = (0.86, 0.87, 0.89), (0.89, 0.90, 0.93)  # sRGB, under an even sky
WAVES, PUFFS = 4, 8
# What `matte` finds for each Gaussian: gains and offsets that even out the light; a normal; whether snow reaches it;
# whether it is really sky; and the share of its opacity that is no cast shadow.
GAIN, OFFSET, NORMAL, OPEN, SKY, FADE, COLUMNS = slice(0, 3), slice(3, 6), slice(6, 9), 9, 10, 11, 12
_SHOWER_M = 500.0  # precipitation ends at the clouds, which so stay in sight


class Air(NamedTuple):
    """The medium as seen from one place, the eye, in the world's axes. Extinctions are in 1/m."""

    fog_per_m: Value = 0.0  # at the eye's height
    thinning_per_m: Value = 0.0  # with height
    waves: Values = np.zeros((WAVES, 5)).tolist()  # in the fog's density: amplitude, wave vector, phase at the eye
    shower_per_m: Value = 0.0  # of rain and snow
    drawn_m: Value = 0.0  # nearer than this, their particles are drawn and so are no part of the medium
    puffs: Values = np.zeros((PUFFS, 5)).tolist()  # of spray: centre, 1 / standard deviation, depth through the middle
    airlight: Values = AIRLIGHT


def optical_depth(air: Air, unit: Values, range_m: Value, spray: bool = True) -> Value:
    """From the eye along a ray. The fog's integral is in closed form, waves and all."""
    rise = np.maximum(air.thinning_per_m * unit[2] * range_m, -3.0)  # it thickens no further in a valley
    left = np.exp(-rise)
    density = np.where(abs(rise) < 0.05, 1 - rise * (0.5 - rise / 6), (1 - left) / np.where(rise * rise > 0, rise, 1.0))
    for amplitude, *vector, start in air.waves:
        turn = dot(vector, unit) * range_m
        turn = np.where(abs(turn) < 0.02, 0.02, turn)
        cos, sin = left * np.cos(start + turn) - np.cos(start), left * np.sin(start + turn) - np.sin(start)
        density = density + amplitude * (turn * sin - rise * cos) / (rise * rise + turn * turn)
    depth = air.fog_per_m * range_m * density + air.shower_per_m * np.clip(range_m - air.drawn_m, 0.0, _SHOWER_M)
    for *centre, per_m, through in air.puffs if spray else ():
        along_m = dot(centre, unit)
        miss = (dot(centre, centre) - along_m * along_m) * (per_m * per_m)
        passed = sigmoid((range_m - along_m) * (1.7 * per_m)) - sigmoid(-along_m * (1.7 * per_m))  # as the normal CDF
        depth = depth + through * np.exp(-0.5 * miss) * passed
    return depth


def seen_through(colour: Values, depth: Value, airlight: Values = AIRLIGHT) -> Values:
    """Koschmieder's law for an sRGB colour behind an optical depth, by day. The mixing is in linear light."""
    transmission = np.exp(-depth)
    return [srgb_from_linear(mix(a, linear_from_srgb(c), transmission)) for c, a in zip(colour, airlight, strict=True)]
