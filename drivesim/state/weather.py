"""Conditions, in physical units."""

import math
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path

from drivesim.errors import InputError
from drivesim.files import read_toml

_PRESETS = {"clear": {}, "haze": {"visibility_m": 400.0}, "fog": {"visibility_m": 60.0}}


@dataclass(frozen=True)
class Weather:
    """One state of the air, which camera and LiDAR both see."""

    visibility_m: float = math.inf  # meteorological optical range: the path that leaves 5% of a beam

    def __post_init__(self) -> None:
        if not (isinstance(self.visibility_m, Real) and self.visibility_m >= 1):
            raise InputError(f"weather: visibility_m is {self.visibility_m!r}, but must be a number from 1 to inf")

    @property
    def extinction_per_m(self) -> float:
        return math.log(20) / self.visibility_m

    @classmethod
    def parse(cls, spec: "str | Path | Weather") -> "Weather":
        """From a preset's name, `key=value,...`, or a TOML file of the same keys."""
        if isinstance(spec, Weather):
            return spec
        text = str(spec).strip()
        if text.lower() in _PRESETS:
            return cls(**_PRESETS[text.lower()])
        if text.lower().endswith(".toml"):
            values = read_toml(Path(text))
        elif "=" in text:
            values = dict(_number(pair) for pair in text.split(",") if pair.strip())
        else:
            raise InputError(f"weather: {text!r} is no preset ({', '.join(_PRESETS)}), key=value list or .toml file")
        known = [field.name for field in fields(cls)]
        if unknown := sorted(set(values) - set(known)):
            raise InputError(f"weather {text}: unknown key {', '.join(unknown)}; the keys are {', '.join(known)}")
        return cls(**values)


def _number(pair: str) -> tuple[str, float]:
    key, _, value = pair.partition("=")
    try:
        return key.strip(), float(value)
    except ValueError:
        raise InputError(f"weather: {pair.strip()!r} is not key=number") from None
