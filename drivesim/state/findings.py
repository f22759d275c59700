"""What reconstruction found wrong with a log, and took out of its scene."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from drivesim.errors import InputError
from drivesim.state.weather import Weather

DEGRADATIONS = ("dark", "particles", "fog", "blur", "resolution")  # in the order in which they are looked for


@dataclass(frozen=True)
class Finding:
    name: str  # one of DEGRADATIONS
    summary: str  # what was measured, such as "visibility 61 m"
    weather: dict[str, Any] = field(default_factory=dict)  # what puts it back, as in a weather file, on the log's clock
    baked_in: str = ""  # what it has left in the scene for good

    def __str__(self) -> str:
        return f"{self.name}: {self.summary}" + (f"; still in the scene: {self.baked_in}" if self.baked_in else "")


def weather_of(findings: Iterable[Finding], start_s: float = 0.0) -> Weather:
    """What puts them all back, in a drive whose first frame is at `start_s`."""
    table = {key: value for finding in findings for key, value in finding.weather.items()}
    weather = Weather.of(table)
    return replace(weather, later=tuple((time_s - start_s, step) for time_s, step in weather.later if time_s > start_s))


def chosen_degradations(restore: str | Iterable[str]) -> dict[str, bool]:
    """From `auto`, `off` or names: which to look for, and whether each is known to be there."""
    words = [word.strip().lower() for word in (restore.split(",") if isinstance(restore, str) else restore)]
    if words == ["off"]:
        return {}
    if not words or set(words) - {"auto", *DEGRADATIONS}:
        raise InputError(f"restore is {','.join(words)!r}, but must be auto, off or some of {', '.join(DEGRADATIONS)}")
    return {name: name in words for name in DEGRADATIONS if name in words or "auto" in words}
