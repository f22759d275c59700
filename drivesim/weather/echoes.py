"""A LiDAR in weather. Powers are a target's reflectance over its range squared, after losses; the strongest wins."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from drivesim.compute.formula import Value, Values, mix
from drivesim.compute.planewise import planewise
from drivesim.sensors.lidar import Lidar
from drivesim.weather import road
from drivesim.weather.conditions import Conditions
from drivesim.weather.medium import Air, optical_depth
from drivesim.weather.precipitation import rain, snow

DARKEST = 0.1  # the reflectance of a return of intensity 0, which is just detected at the maximum range in clear air
FOG_LIKE = 0.4  # the target's reflectance for which Hahner's model of fog holds as published
_LIGHT_M_S, _PULSE_S, _DIVERGENCE_RAD = 299_792_458.0, 20e-9, 0.003
# A flake's effective reflectance, and the range at which the receiver sees half of the beam's small echoes, are
# fitted to the snowfall in the WADS data set. A drop's reflectance is that of water.
_REFLECTANCES, _OVERLAP_M = (0.02, 0.02), 5.0
_FIRST_ECHO = 0.25  # how often a particle is reported although a stronger echo follows; fitted likewise
_TRIALS = 8192
_SPRAY_ECHO = 0.002  # the reflectance of a unit of optical depth


def wet_reflectance(reflectance: Value, cosine: Value) -> Value:
    """Under water, for the polarisation that passes better."""
    mirrored = road.fresnel(cosine)[1]
    return (1 - mirrored) ** 2 * reflectance / (1 - reflectance * mirrored)


def fog_response(extinction_per_m: float) -> tuple[float, float]:
    """The peak of the pulse's convolution with the fog, in s/m², and the range that it is reported at (Hahner)."""
    peaks_m, times_s = np.arange(1, 8, 0.1)[:, None], (np.arange(400) + 0.5) * (2 * _PULSE_S / 400)
    ranges_m = np.maximum(peaks_m - _LIGHT_M_S * times_s / 2, 0.5)
    echoes = np.exp(-2 * extinction_per_m * ranges_m) * np.clip((ranges_m - 0.9) / 0.1, 0, 1) / ranges_m**2
    sums = (np.sin(np.pi * times_s / (2 * _PULSE_S)) ** 2 * echoes).mean(1) * 2 * _PULSE_S
    return float(sums.max()), float(peaks_m[sums.argmax(), 0])


def fog_echo(extinction_per_m: float) -> tuple[float, float]:
    """Its power, and its true range, which the peak lags by half a pulse."""
    backscatter_per_m, (response, peak_m) = 0.046 * extinction_per_m / np.log(20), fog_response(extinction_per_m)
    return FOG_LIKE * backscatter_per_m / (1e-6 / np.pi) * response, peak_m - _LIGHT_M_S * _PULSE_S / 2


@lru_cache(maxsize=8)
def _particle_echoes(rain_mm_h: float, snow_mm_h: float) -> np.ndarray:
    """[2, trials]: the power and range of the strongest particle in a beam, at evenly spaced quantiles."""
    edges_m = np.linspace(1, 30, 233)
    ranges_m, found = (edges_m[1:, None] + edges_m[:-1, None]) / 2, []
    for shower, reflectance in zip((rain(rain_mm_h), snow(snow_mm_h)), _REFLECTANCES, strict=True):
        width_m, overlap = _DIVERGENCE_RAD * ranges_m, 1 / (1 + (_OVERLAP_M / ranges_m) ** 8)
        powers = reflectance * np.minimum(shower.sizes_m / width_m, 1) ** 2 * overlap / ranges_m**2
        powers *= np.exp(-2 * shower.extinction_per_m * ranges_m)
        counts = shower.per_m3 * np.pi / 4 * width_m**2 * np.diff(edges_m)[:, None]
        found.append(np.stack(np.broadcast_arrays(powers, ranges_m, counts)).reshape(3, -1))
    table = np.hstack(found)
    table = table[:, np.argsort(-table[0], kind="stable")]
    any_so_strong = 1 - np.exp(-table[2].cumsum())
    return np.pad(table[:2].astype(np.float32), ((0, 0), (0, 1)))[
        :, np.searchsorted(any_so_strong, (np.arange(_TRIALS) + 0.5) / _TRIALS)
    ]


class _Setting(NamedTuple):
    air: Air
    water_mm: Value
    snow_cover: Value
    least_power: Value
    min_range_m: Value
    fog_power: Value
    fog_range_m: Value


def weathered(
    returns: np.ndarray,
    rays: np.ndarray,
    marks: np.ndarray,
    air: Air,
    conditions: Conditions,
    lidar: Lidar,
    rng: np.random.Generator,
) -> np.ndarray:
    """From clear air's range, intensity and whether each is on the ground, to range, intensity and whether clutter."""
    luck, particles = rng.random(returns.shape, np.float32), np.zeros_like(returns[:2])
    if conditions.shower_per_m:
        trials = rng.integers(_TRIALS, size=returns.shape[1:])
        particles = _particle_echoes(conditions.rain_mm_h, conditions.snow_mm_h).take(trials, 1)
    near_per_m = float(optical_depth(air._replace(shower_per_m=0.0), (1, 0, 0), np.array(2.0), spray=False)) / 2
    fog = fog_echo(near_per_m)
    setting = _Setting(
        air, conditions.water_mm, conditions.snow_cover, DARKEST / lidar.max_range_m**2, lidar.min_range_m, *fog
    )
    return _strongest(returns, rays, marks, particles, luck, [setting])


@planewise
def _strongest(hit: Values, ray: Values, marks: Values, particle: Values, luck: Values, setting: _Setting) -> Values:
    (range_m, intensity, ground), found, air = hit, road.Marks(*marks), setting.air
    dry = mix(DARKEST, 1.0, intensity)
    film, puddle = road.water(found, setting.water_mm)
    wet = mix(dry, wet_reflectance(dry, np.clip(-ray[2], 0.0, 1.0)), ground * film) * (1 - 0.97 * ground * puddle)
    white = ground * road.snow(found, setting.snow_cover)
    kept = mix(wet, dry, white) / dry * np.exp(-2 * optical_depth(air, ray, range_m))
    # What returned in clear air was detectable, whatever its intensity.
    power = np.where(range_m > 0, np.maximum(dry / (range_m * range_m + 1e-6), setting.least_power) * kept, 0.0)
    intensity, end_m = mix(intensity, 0.6, white) * kept, np.where(range_m > 0, range_m, 1e4)

    flicker = np.exp(1.2 * (luck[0] + luck[1] - 1))
    first = (luck[2] < _FIRST_ECHO) & (particle[0] >= setting.least_power)
    rivals = [(np.where(first, 1.0, particle[0]), particle[1] + 0.125 * (luck[1] - 0.5))]
    rivals.append((setting.fog_power * flicker, setting.fog_range_m * (0.85 - 0.6 * np.log2(1.001 - luck[2]))))
    for *centre, per_m, through in air.puffs:
        along_m = sum(a * b for a, b in zip(centre, ray, strict=True))
        miss = (sum(part * part for part in centre) - along_m * along_m) * per_m * per_m
        echo = _SPRAY_ECHO * through * np.exp(-0.5 * miss) * flicker**2 / (along_m * along_m + 1)
        rivals.append((echo, along_m + 2.5 * (luck[2] - 0.6) / (per_m + 1e-6)))
    clutter: Value = 0.0
    for rival, rival_m in rivals:
        wins = (rival > power) & (rival_m < end_m) & (rival_m > setting.min_range_m)
        power, range_m, clutter = (
            np.where(wins, *pair) for pair in ((rival, power), (rival_m, range_m), (1.0, clutter))
        )
    detected = power >= setting.least_power
    return [np.where(detected, value, 0.0) for value in (range_m, intensity * (1 - clutter), clutter)]
