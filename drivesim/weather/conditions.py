"""A Weather at one moment, with all that it leaves open filled in."""

import math
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from drivesim.compute.formula import mix, ramp
from drivesim.scene.graph import Recording
from drivesim.state.weather import Weather
from drivesim.weather.medium import AIRLIGHT
from drivesim.weather.precipitation import rain, snow

DAY_LUX = 20_000.0  # what a log is taken to have been recorded in
NIGHT_EXPOSURE_S = 0.01


@dataclass(frozen=True)
class Conditions:
    """Every field changes linearly from one of a Weather's steps to the next. Vectors are in the world's axes."""

    fog_per_m: float
    thinning_per_m: float
    patchiness: float
    airlight_red: float
    airlight_green: float
    airlight_blue: float
    rain_mm_h: float
    snow_mm_h: float
    wind_m_s: complex  # x + iy
    water_mm: float
    snow_cover: float
    overcast: float  # how far the recorded sunlight, shadows and sky are toned away
    relit: float  # 1 if the light is given in lux, so that the camera's exposure and noise are simulated
    log_lux: float
    low_sun: float  # 1 if there is one
    sun_elevation_rad: float
    sun_heading_rad: float
    headlamps: float
    street_lamp_lux: float
    exposure_s: float  # over which the scene blurs
    streak_s: float  # over which particles do, which the log cannot have blurred already
    brightness: float
    electron: float  # as a share of white; 0 leaves the noise to the light
    readout_s: float  # NaN keeps each camera's own
    defocus: float  # 1 if there is any
    focus_per_m: float
    logged_blur: float
    resolution_scale: float
    jpeg_quality: float  # above 100 for none
    lens_drops: float
    dirt: float
    dropped_frames: float
    dropped_beams: float
    miscalibration_rad: float
    miscalibration_m: float
    drift_m: complex = 0j  # of the air since the log's first frame
    elapsed_s: float = 0.0

    @classmethod
    def of(cls, weather: Weather, recording: Recording, time_s: float) -> Conditions:
        start_s = next(iter(recording.frames.values()))
        forward, elapsed_s = recording.ego.world_from_body[0, :2, 0], time_s - start_s
        heading_rad = math.atan2(forward[1], forward[0])
        steps = [(at_s, _steady(step, heading_rad)) for at_s, step in ((0.0, weather), *weather.later)]
        (reached_s, now), drift_m = steps[0], 0j
        for (from_s, before), (to_s, after) in pairwise(steps):
            if elapsed_s > from_s:
                reached_s = min(elapsed_s, to_s)
                now = _between(before, after, (reached_s - from_s) / (to_s - from_s))
                drift_m += (before.wind_m_s + now.wind_m_s) / 2 * (reached_s - from_s)
        return replace(now, drift_m=drift_m, elapsed_s=reached_s).after(elapsed_s - reached_s)

    def after(self, delay_s: float) -> Conditions:
        """With only the air and its particles moved on."""
        return replace(self, drift_m=self.drift_m + self.wind_m_s * delay_s, elapsed_s=self.elapsed_s + delay_s)

    @property
    def lux(self) -> float:
        return math.exp(self.log_lux)

    @property
    def airlight(self) -> tuple[float, float, float]:
        return self.airlight_red, self.airlight_green, self.airlight_blue

    @property
    def shower_per_m(self) -> float:
        return rain(self.rain_mm_h).extinction_per_m + snow(self.snow_mm_h).extinction_per_m

    @property
    def hazy(self) -> bool:
        return bool(self.fog_per_m or self.rain_mm_h or self.snow_mm_h or self.water_mm)

    @property
    def shaded(self) -> bool:
        """Whether surfaces have to be lit anew, pixel by pixel."""
        lit = self.relit or self.headlamps or self.street_lamp_lux
        return bool(lit or self.rain_mm_h or self.snow_mm_h or self.water_mm or self.snow_cover)


def _between(a: Conditions, b: Conditions, share: float) -> Conditions:
    if share == 1:
        return b
    if not (a.low_sun and b.low_sun):  # a sun that comes or goes stays in its place
        place = {name: getattr(a if a.low_sun else b, name) for name in ("sun_elevation_rad", "sun_heading_rad")}
        a, b = replace(a, **place), replace(b, **place)
    return Conditions(*(mix(getattr(a, field.name), getattr(b, field.name), share) for field in fields(a)))


@lru_cache(64)
def _steady(weather: Weather, heading_rad: float) -> Conditions:
    def given(value: float | None, otherwise: float) -> float:
        return float(otherwise) if value is None else value

    low_sun = weather.sun_elevation_deg is not None
    elevation_rad = math.radians(weather.sun_elevation_deg or 0)
    log_lux = math.log(given(weather.lux, 400 + 1e5 * math.sin(elevation_rad) ** 1.3 if low_sun else DAY_LUX))
    falling = min(weather.rain_mm_h + 10 * weather.snow_mm_h, 1)
    dark = 0.0 if low_sun else ramp(log_lux, math.log(1000), math.log(200))
    exposure_s = None if weather.exposure_ms is None else weather.exposure_ms / 1e3
    airlight = given(weather.airlight, AIRLIGHT[1])
    return Conditions(
        fog_per_m=weather.fog_per_m,
        thinning_per_m=1 / weather.fog_height_m,
        patchiness=weather.fog_patchiness,
        airlight_red=airlight * given(weather.airlight_red, AIRLIGHT[0] / AIRLIGHT[1]),
        airlight_green=airlight,
        airlight_blue=airlight * given(weather.airlight_blue, AIRLIGHT[2] / AIRLIGHT[1]),
        rain_mm_h=weather.rain_mm_h,
        snow_mm_h=weather.snow_mm_h,
        wind_m_s=weather.wind_m_s * complex(np.exp(1j * (heading_rad + math.radians(weather.wind_heading_deg)))),
        water_mm=given(weather.water_mm, 0.3 * math.sqrt(weather.rain_mm_h)),
        snow_cover=given(weather.snow_cover, min(weather.snow_mm_h / 2, 1) ** 0.5),
        overcast=given(
            weather.overcast,
            max(falling, weather.snow_cover or 0, low_sun, ramp(log_lux, math.log(DAY_LUX), math.log(2000))),
        ),
        relit=float(low_sun or weather.lux is not None),
        log_lux=log_lux,
        low_sun=float(low_sun),
        sun_elevation_rad=elevation_rad,
        sun_heading_rad=heading_rad + math.radians(weather.sun_heading_deg),
        headlamps=given(weather.headlamps, dark),
        street_lamp_lux=given(weather.street_lamp_lux, 15 * dark),
        exposure_s=given(exposure_s, NIGHT_EXPOSURE_S * dark),
        streak_s=given(exposure_s, NIGHT_EXPOSURE_S),
        brightness=weather.brightness,
        electron=1 / given(weather.white_electrons, math.inf),
        readout_s=given(weather.readout_ms, math.nan) / 1e3,
        defocus=float(weather.focus_m is not None),
        focus_per_m=1 / given(weather.focus_m, math.inf),
        logged_blur=weather.logged_blur,
        resolution_scale=weather.resolution_scale,
        jpeg_quality=given(weather.jpeg_quality, 101),
        lens_drops=given(weather.lens_drops, weather.rain_mm_h / (weather.rain_mm_h + 100)),
        dirt=weather.dirt,
        dropped_frames=weather.dropped_frames,
        dropped_beams=weather.dropped_beams,
        miscalibration_rad=math.radians(weather.miscalibration_deg),
        miscalibration_m=weather.miscalibration_m,
    )
