"""Gaps, jumps and offsets in a log's times."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from drivesim.logs.log import Log

_GAP, _JUMP = 1.8, 20.0  # in usual steps
_HARMLESS_S = 0.15  # a sensor at 20 Hz drops a sweep now and then
_SLACK_S = 0.25  # how far a sensor may fire from its frame, or from the nearest pose


def _irregular(times_s: Mapping[int, float]) -> Iterator[str]:
    """Steps count for each frame, so a missing file, which its reader reports, is no gap."""
    frames, steps_s = list(times_s), np.diff(list(times_s.values())) / np.maximum(np.diff(list(times_s)), 1)
    if (stalled := np.flatnonzero(steps_s <= 0)).size:
        yield f"the clock stalls or runs back after frame {frames[stalled[0]]}"
    elif len(steps_s) > 2 and (long := steps_s > max(_GAP * (usual_s := np.median(steps_s)), _HARMLESS_S)).any():
        worst = int(steps_s.argmax())
        kind = "the clock jumps" if steps_s[worst] > _JUMP * usual_s else "there is a gap of"
        others = f", the longest of {long.sum()}" if long.sum() > 1 else ""
        yield f"{kind} {steps_s[worst]:.3g} s after frame {frames[worst]}{others}; the usual step is {usual_s:.2g} s"


def _against_others(log: Log, times_s: Mapping[int, float]) -> Iterator[str]:
    own_s, frames_s = np.array(list(times_s.values())), list(log.frames.values())
    offset_s = np.median([time_s - log.frames.get(frame, time_s) for frame, time_s in times_s.items()])
    if abs(offset_s) > max(_SLACK_S, np.median(np.diff(frames_s)) if len(frames_s) > 1 else 0):
        yield f"stamps are {offset_s:+.3g} s from their frames; do all sensors share a clock?"
    elif len(poses_s := log.ego.times_s) > 1:
        after = np.searchsorted(poses_s, own_s).clip(1, len(poses_s) - 1)
        away_s = np.minimum(abs(poses_s[after] - own_s), abs(poses_s[after - 1] - own_s))
        if away_s.max() > _SLACK_S + np.median(np.diff(poses_s)) / 2:
            frame = list(times_s)[away_s.argmax()]
            yield f"the nearest ego pose to frame {frame} is {away_s.max():.2g} s away, so its own is a guess"


def check(log: Log) -> Iterator[str]:
    """What the sensors only inherit from the frames, or share with each other, is said once."""
    yield from (common := list(_irregular(log.frames)))
    sensors = defaultdict(list)
    for name, captures in log.captures.items():
        if times_s := {capture.frame: capture.time_s for capture in captures}:
            for finding in (*(() if common else _irregular(times_s)), *_against_others(log, times_s)):
                sensors[finding].append(name)
    for finding, names in sensors.items():
        yield f"{', '.join(names)}: {finding}"
