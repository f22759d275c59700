"""Suites: grids of conditions and shifts."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from drivesim.errors import InputError
from drivesim.files import read_toml
from drivesim.state.weather import KEYS, Weather

CLEAR = "clear"
_DEFAULT = Path(__file__).with_name("default_suite.toml")
_FAMILY = re.compile(r"[a-z][a-z0-9_-]{0,39}")  # a folder's name on any system, with or without case


@dataclass(frozen=True)
class Condition:
    family: str
    severity: int  # from 1; 0 for clear
    title: str  # what sets it apart in its family, such as visibility_m=80
    weather: Weather
    shift_m: float = 0.0

    @property
    def name(self) -> str:
        """Such as clear, fog-2 or fog-2.left-1.5m"""
        name = f"{self.family}-{self.severity}" if self.severity else self.family
        return f"{name}.{'left' if self.shift_m > 0 else 'right'}-{abs(self.shift_m):g}m" if self.shift_m else name

    def record(self) -> dict[str, Any]:
        """In plain JSON types."""
        return {**vars(self), "weather": repr(self.weather)}


@dataclass(frozen=True)
class Suite:
    """Clear weather and each severity of each family, at each shift."""

    conditions: tuple[Condition, ...]

    @classmethod
    def load(cls, source: str | Path | Suite) -> Suite:
        """From a TOML file, or the built-in suite named "default"."""
        if isinstance(source, Suite):
            return source
        path = _DEFAULT if str(source) == "default" else Path(source).expanduser()
        table = read_toml(path)
        try:
            return cls.of(table, path.parent)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def of(cls, table: Mapping[str, Any], folder: Path = Path()) -> Suite:
        """From a file's table. Weather files are looked for in `folder`."""
        on_path = [Condition(CLEAR, 0, CLEAR, Weather())]
        for family, settings in table.items():
            if family == "shifts_m":
                continue
            if not isinstance(settings, dict):
                raise InputError(f"unknown key {family}; a suite holds shifts_m and a table for each family, as [fog]")
            if family == CLEAR or not _FAMILY.fullmatch(family):
                raise InputError(f"[{family}]: a family's name is up to 40 of a-z, 0-9, - and _, and is not {CLEAR}")
            try:
                on_path += _severities(family, settings, folder)
            except InputError as error:
                raise InputError(f"[{family}]: {error}") from None
        if not table:
            raise InputError("is empty; a suite holds shifts_m and a table for each family, as [fog]")
        shifts_m = table.get("shifts_m", [0])
        if not (isinstance(shifts_m, list) and shifts_m and all(map(_is_finite, shifts_m))):
            raise InputError(f"shifts_m is {shifts_m!r}, but must be a list of finite numbers, such as [0, 2]")
        conditions = [replace(found, shift_m=shift_m + 0.0) for shift_m in shifts_m for found in on_path]
        if len({condition.name for condition in conditions}) < len(conditions):
            raise InputError(f"shifts_m is {shifts_m}, which holds one shift twice")
        return cls(tuple(conditions))

    def clear(self, condition: Condition) -> Condition:
        """The clear drive along the same path."""
        return next(other for other in self.conditions if not other.severity and other.shift_m == condition.shift_m)

    def series(self) -> Iterator[list[Condition]]:
        """Each family at each shift, from clear to the most severe."""
        for first in self.conditions:
            if first.severity == 1:
                rising = [c for c in self.conditions if (c.family, c.shift_m) == (first.family, first.shift_m)]
                yield [self.clear(first), *rising]


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _severities(family: str, settings: dict[str, Any], folder: Path) -> Iterator[Condition]:
    """A list gives one value for each severity, and anything else holds for all."""
    if "shifts_m" in settings:
        raise InputError("shifts_m holds for all families, and must stand above the first table")
    if unknown := sorted(set(settings) - {"weather", *KEYS}):
        raise InputError(f"unknown key {', '.join(unknown)}; the keys are weather, {', '.join(KEYS)}")
    lists = {key: values for key, values in settings.items() if isinstance(values, list)}
    lengths = {len(values) for values in lists.values()} or {1}
    if not settings or 0 in lengths:
        raise InputError("has no severity; give a list such as visibility_m = [200, 50]")
    if len(lengths) > 1:
        counts = ", ".join(f"{key} has {len(values)}" for key, values in lists.items())
        raise InputError(f"each list needs one value for each severity, but {counts}")
    for index in range(max(lengths)):
        values = settings | {key: found[index] for key, found in lists.items()}
        title = ", ".join(str(values[key]) if key == "weather" else f"{key}={values[key]}" for key in lists or settings)
        spec = str(values.pop("weather", CLEAR)).strip()
        base = Weather.parse(folder / Path(spec).expanduser() if spec.lower().endswith(".toml") else spec)
        later = tuple((time_s, replace(weather, **values)) for time_s, weather in base.later)
        yield Condition(family, index + 1, title, replace(base, **values, later=later))
