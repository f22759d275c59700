"""Conditions, in physical units."""

import math
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any

from drivesim.errors import InputError
from drivesim.files import read_toml

PRESETS: dict[str, dict[str, float]] = {
    "clear": {},
    "overcast": {"overcast": 1},
    "haze": {"visibility_m": 400},
    "fog": {"visibility_m": 60, "overcast": 1},
    "wet": {"water_mm": 1.5, "overcast": 1},
    "rain": {"rain_mm_h": 25},
    "snow": {"snow_mm_h": 2},
    "low-sun": {"sun_elevation_deg": 8},
    "dusk": {"lux": 40},
    "night": {"lux": 0.3},
    "blur": {"exposure_ms": 40},
}


def _within(low: float, high: float, default: float | None = None) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def _is_number(value: Any) -> bool:
    """TOML has booleans, and integers that no float can hold."""
    return (
        isinstance(value, Real) and not isinstance(value, bool) and not (isinstance(value, int) and abs(value) > 1e300)
    )


@dataclass(frozen=True)
class Weather:
    """One state of the air, the light and the sensors, which every camera and LiDAR sees. See docs/weather.md.

    A field that is None follows from the others.
    """

    visibility_m: float = _within(1, math.inf, math.inf)  # of fog alone, at the ground
    fog_height_m: float = _within(1, math.inf, math.inf)  # over which it thins by a factor e
    fog_patchiness: float = _within(0, 1, 0.0)
    airlight: float | None = _within(0, 4)  # the green of deep fog, in linear light where a camera saturates at 1
    airlight_red: float | None = _within(0, 4)  # against its green
    airlight_blue: float | None = _within(0, 4)
    rain_mm_h: float = _within(0, 200, 0.0)
    snow_mm_h: float = _within(0, 10, 0.0)  # as melted water
    wind_m_s: float = _within(0, 40, 2.0)
    wind_heading_deg: float = _within(-360, 360, 90.0)  # where it blows to, left of the log's first heading
    water_mm: float | None = _within(0, 10)  # on the road
    snow_cover: float | None = _within(0, 1)
    overcast: float | None = _within(0, 1)
    lux: float | None = _within(1e-3, 1.3e5)  # from sun and sky, on the ground
    sun_elevation_deg: float | None = _within(0, 90)
    sun_heading_deg: float = _within(-360, 360, 0.0)  # left of the log's first heading
    headlamps: float | None = _within(0, 1)  # of every vehicle
    street_lamp_lux: float | None = _within(0, 100)  # under a lamp
    exposure_ms: float | None = _within(0, 200)
    brightness: float = _within(1e-3, 1, 1.0)  # of a normal exposure, in linear light
    white_electrons: float | None = _within(1, 1e6)  # that a pixel holds at white; the fewer, the more noise
    readout_ms: float | None = _within(0, 100)
    focus_m: float | None = _within(0.05, math.inf)
    logged_blur: float = _within(0, 1, 0.0)  # how much of the blur that reconstruction took out is put back
    resolution_scale: float = _within(0.02, 1, 1.0)
    jpeg_quality: float | None = _within(1, 100)
    lens_drops: float | None = _within(0, 1)
    dirt: float = _within(0, 1, 0.0)
    dropped_frames: float = _within(0, 1, 0.0)
    dropped_beams: float = _within(0, 1, 0.0)
    miscalibration_deg: float = _within(0, 20, 0.0)
    miscalibration_m: float = _within(0, 1, 0.0)
    # What it has become so many seconds after the log's first frame. In between, it changes steadily.
    later: tuple[tuple[float, Weather], ...] = ()

    def __post_init__(self) -> None:
        for key, known in KEYS.items():
            value, (low, high) = getattr(self, key), known.metadata["range"]
            if value is None and known.default is None:
                continue
            if not (_is_number(value) and low <= float(value) <= high):
                raise InputError(f"weather: {key} is {value!r}, but must be a number from {low:g} to {high:g}")
            object.__setattr__(self, key, float(value))
        object.__setattr__(self, "later", tuple(map(tuple, self.later)))  # so that it can be hashed
        if not all(isinstance(step, Weather) and not step.later for _, step in self.later):
            raise InputError("weather: each of later must be a time and a Weather that has no later of its own")
        times_s = [0, *(time_s for time_s, _ in self.later)]
        if not all(_is_number(b) and a < float(b) < math.inf for a, b in pairwise(times_s)):
            raise InputError(f"weather: the times of its changes are {times_s[1:]}, but must rise from above 0")

    def __repr__(self) -> str:
        return f"Weather({', '.join(f'{key}={value!r}' for key, value in self.settings().items())})"

    @property
    def fog_per_m(self) -> float:
        """The fog's extinction at the ground."""
        return math.log(20) / self.visibility_m

    def settings(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}

    @classmethod
    def parse(cls, spec: str | Path | Weather) -> Weather:
        """From presets and `key=value`, joined by commas, or from a TOML file of the same keys."""
        if isinstance(spec, Weather):
            return spec
        text = str(spec).strip()
        if text.lower().endswith(".toml"):
            values = read_toml(Path(text).expanduser())
            if not values:
                raise InputError(f'{text}: is empty; give keys such as rain_mm_h = 10, or preset = "clear"')
            try:
                return cls.of(values)
            except InputError as error:
                raise InputError(f"{text}: {error}") from None
        return cls.of(_values(text))

    @classmethod
    def of(cls, values: dict[str, Any]) -> Weather:
        """From a file's table. `preset` names presets to start from. Each of `later` has a `time_s` and changes."""
        changes = values.get("later", [])
        if not isinstance(changes, list) or not all(isinstance(step, dict) and "time_s" in step for step in changes):
            raise InputError("weather: each [[later]] must be a table with a time_s")
        steps = [_changed(cls(), values, "later")]
        for change in changes:
            steps.append(_changed(steps[-1], change, "time_s"))
        return replace(steps[0], later=tuple(zip((change["time_s"] for change in changes), steps[1:], strict=True)))


KEYS = {known.name: known for known in fields(Weather) if known.metadata}


def _changed(weather: Weather, table: dict[str, Any], other: str) -> Weather:
    if unknown := sorted(set(table) - {*KEYS, "preset", other}):
        raise InputError(f"weather: unknown key {', '.join(unknown)}; the keys are {', '.join(KEYS)}")
    if "preset" in table:
        weather = Weather(**_values(str(table["preset"])))
    return replace(weather, **{key: value for key, value in table.items() if key in KEYS})


def _values(text: str) -> dict[str, Any]:
    presets: dict[str, float] = {}
    given: dict[str, float] = {}
    for part in [part.strip() for part in text.split(",") if part.strip()] or [""]:
        key, equals, value = (piece.strip() for piece in part.lower().partition("="))
        if not equals:
            if key not in PRESETS:
                raise InputError(f"weather: {part!r} is no preset ({', '.join(PRESETS)}), key=value or .toml file")
            presets |= PRESETS[key]
        elif key not in KEYS:
            raise InputError(f"weather: unknown key {key}; the keys are {', '.join(KEYS)}")
        elif key in given:
            raise InputError(f"weather: {key} is given twice")
        else:
            try:
                given[key] = float(value)
            except ValueError:
                raise InputError(f"weather: {part!r} is not key=number") from None
    return presets | given
