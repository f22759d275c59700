"""When a sweep's points were measured, whatever their unit, their clock and the meaning of its stamp."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from drivesim.logs.streams.points import Points
from drivesim.logs.streams.tables import LoggedLidar

_UNITS_S = (1.0, 1e-3, 1e-6, 1e-9)
_SPANS_S = (0.002, 0.5)
_SAME_CLOCK_S = 0.5
_LEADS = {"start": 0.5, "middle": 0.0, "end": -0.5}  # from the stamp to the middle, in sweeps


@dataclass(frozen=True)
class Timing:
    period_s: float
    lead_s: float  # from a stamp to the middle of its sweep
    unit_s: float | None = None  # of the points' times; None if they tell nothing
    clock: Literal["relative", "absolute", "foreign"] = "relative"
    middle_s: float = 0.0  # what the points' times read at the middle, after the stamp if they are absolute

    def offsets_s(self, points: Points, stamp_ns: int) -> np.ndarray | None:
        if self.unit_s is None or points.times is None or not len(points.times) or not np.ptp(points.times):
            return None
        times_s = points.times * self.unit_s
        if self.clock == "foreign":
            return times_s - _middle(times_s)
        return times_s - (stamp_ns / 1e9 if self.clock == "absolute" else 0) - self.middle_s


def _middle(times: np.ndarray) -> float:
    return float(times.min() + times.max()) / 2


def _turn_s(points_m: np.ndarray, times_s: np.ndarray) -> float | None:
    """How long a full turn takes, even if the cloud is cropped. None if the sensor does not turn."""
    order = np.argsort(times_s)[:: max(len(times_s) // 4000, 1)]
    facing, times_s = np.exp(1j * np.arctan2(points_m[order, 1], points_m[order, 0])), times_s[order] - times_s.min()
    lag = max(len(order) // 16, 1)
    steps_s = times_s[lag:] - times_s[:-lag]
    if not (later := steps_s > 0).any():
        return None
    rate_rad_s = np.median(np.angle(facing[lag:] / facing[:-lag])[later] / steps_s[later])
    rest = facing * np.exp(-1j * rate_rad_s * times_s)
    if abs(rest.mean()) < 0.9:
        return None
    rate_rad_s += np.polyfit(times_s, np.angle(rest / rest.mean()), 1)[0]
    return float(2 * np.pi / abs(rate_rad_s)) if abs(rate_rad_s) > 2 * np.pi / _SPANS_S[1] else None


def find_timing(
    name: str, table: LoggedLidar, samples: list[tuple[int, Points]], interval_s: float, warnings: list[str]
) -> Timing:
    """From a few sweeps with their stamps, and the usual time between stamps. What the table says comes first."""
    stated_s = 1 / table.rate_hz if "rate_hz" in table.model_fields_set else None
    usual_s = stated_s or (interval_s if 0.01 <= interval_s < 0.21 else 1 / table.rate_hz)
    timed = [(stamp, one.points_m, one.times) for stamp, one in samples if one.times is not None and len(one.times)]
    span = max((np.ptp(times) for _, _, times in timed), default=0)
    unit_s = next((unit_s for unit_s in _UNITS_S if _SPANS_S[0] < span * unit_s < _SPANS_S[1]), None)
    lead = _LEADS[table.stamp or "start"]
    if unit_s is None:
        if table.stamp is None:
            warnings.append(
                f"{name}: its points have no usable times, so deskewing by time is off and goes by azimuth: a sweep "
                f"is taken to start at its stamp, at {table.start_azimuth_deg:g} degrees; set stamp, "
                "start_azimuth_deg and clockwise, and compensated if the driver took the motion out"
            )
        return Timing(usual_s, lead * usual_s)

    _, points_m, times = max(timed, key=lambda sample: len(sample[2]))
    period_s = stated_s or _turn_s(points_m, times * unit_s) or usual_s
    middles_s = np.array([_middle(times) * unit_s for _, _, times in timed])
    after_stamps_s = middles_s - [stamp / 1e9 for stamp, _, _ in timed]
    clock: Literal["relative", "absolute"] = "relative"
    if np.abs(middles_s).max() > _SAME_CLOCK_S or np.ptp(middles_s) > period_s / 2:
        clock, middles_s = "absolute", after_stamps_s
    if np.abs(middles_s).max() > _SAME_CLOCK_S:
        if table.stamp is None:
            warnings.append(
                f"{name}: its points' times are {after_stamps_s[0]:+.1f} s from its stamps, so they are on another "
                'clock; a sweep is taken to start at its stamp, unless you set stamp = "end"'
            )
        return Timing(period_s, lead * period_s, unit_s, "foreign")
    middle_s = float(np.median(middles_s))
    if table.stamp and abs(middle_s - lead * period_s) < period_s / 4:  # they agree, and a cloud may lack its ends
        middle_s = lead * period_s
    return Timing(period_s, lead * period_s if table.stamp else middle_s, unit_s, clock, middle_s)
