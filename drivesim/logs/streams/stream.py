"""One sensor's captures, and the frames that those of all sensors fall into."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

_GAP = 1.7  # in usual steps: drivers' stamps jitter by less


@dataclass(frozen=True, eq=False)
class Stream[Data]:
    stamps_ns: np.ndarray  # int64, rising
    loads: list[Callable[[], Data]]

    @classmethod
    def of(cls, captures: Iterable[tuple[int, Callable[[], Data]]]) -> Stream[Data]:
        """From any order. Of several with one stamp, the first counts."""
        listed = list(captures)
        stamps_ns, first = np.unique(np.array([stamp_ns for stamp_ns, _ in listed], np.int64), return_index=True)
        return cls(stamps_ns, [listed[index][1] for index in first])

    @property
    def interval_s(self) -> float:
        return usual_step_s((self.stamps_ns - self.stamps_ns[0]) / 1e9)


def usual_step_s(times_s: np.ndarray) -> float:
    return float(np.quantile(np.diff(times_s), 0.5, method="lower")) if len(times_s) > 1 else 0.1


class Frames:
    """One for each capture of the lead sensor. Where it drops some, their numbers stay free for the other sensors."""

    def __init__(self, lead_s: np.ndarray) -> None:
        step_s = usual_step_s(lead_s)
        steps = np.diff(lead_s) / step_s
        numbers = np.r_[0, np.cumsum(np.where(steps > _GAP, steps.round(), 1))]
        self._times_s = np.r_[lead_s[0] - step_s, lead_s, lead_s[-1] + step_s]
        self._numbers = np.r_[-1, numbers, numbers[-1] + 1]

    def time_s(self, frame: int) -> float:
        return float(np.interp(frame, self._numbers, self._times_s))

    def nearest(self, times_s: np.ndarray) -> dict[int, int]:
        """By frame, the index of the one capture that goes with it."""
        places = np.interp(times_s, self._times_s, self._numbers)
        # A camera that fires as each sweep starts is half way between two frames, and must not waver between them.
        lag = np.exp(2j * np.pi * places).mean()
        if abs(lag) > 0.7:
            places = places - ((np.angle(lag) / (2 * np.pi) + 0.55) % 1 - 0.55)
        inside = (times_s > self._times_s[0]) & (times_s < self._times_s[-1])
        frames = places.round()
        order = np.argsort(np.abs(places - frames), kind="stable")
        order = order[(inside & (frames >= 0) & (frames < self._numbers[-1]))[order]]
        numbers, first = np.unique(frames[order].astype(np.int64), return_index=True)
        return dict(zip(numbers.tolist(), order[first].tolist(), strict=True))
