"""Where a log is cut, and how large its images can stay."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from drivesim.logs.log import Log
from drivesim.scene.stretches.way import travelled_m

MOST_PIXELS = 250_000_000  # of all images in memory together; each takes about ten bytes
CORE_M, CORE_FRAMES = 50.0, 60  # a stretch is in charge of about so much, whichever comes first
FEWEST_FRAMES = 16  # that it is in charge of, however fast the car goes
_CORE_PIXELS = 0.6  # of the most
_OVERLAP_M, _OVERLAP_SHARE, _OVERLAP_FRAMES = 7.5, 0.25, 2  # beyond each end: as wanted, at most, and at least
_WHOLE_BELOW = 2.0  # cores
_FRAMES_IN_MEMORY = 20  # that must fit, or images are scaled down
_PIXELS_PER_MINUTE = 50_000_000  # more would use up the time on reading and seeding


@dataclass(frozen=True)
class Stretch:
    frames: range  # that it is fitted to
    first: int  # the frame from which it is in charge, until the next stretch's


def pixels_by_frame(log: Log) -> np.ndarray:
    pixels = dict.fromkeys(log.frames, 0)
    for camera in log.rig.cameras:
        for capture in log.images.get(camera.name, ()):
            pixels[capture.frame] += camera.width_px * camera.height_px
    return np.array(list(pixels.values()))


def image_scale(log: Log, minutes: float | None) -> float:
    """How far a log's images have to be scaled down, for a stretch to fit in memory and the log in its minutes."""
    pixels = pixels_by_frame(log)
    shares = [MOST_PIXELS / np.convolve(pixels, np.ones(_FRAMES_IN_MEMORY)).max(), 1.0]
    if minutes is not None:
        shares.append(max(MOST_PIXELS, _PIXELS_PER_MINUTE * minutes) / pixels.sum())
    return float(min(shares) ** 0.5)


def plan(log: Log, held_out: frozenset[int]) -> list[Stretch]:
    """Stretches of about equal size. A short log is one."""
    frames, pixels = np.array(list(log.frames)), pixels_by_frame(log)
    along_m = travelled_m(log.ego.at(np.array(list(log.frames.values())))[:, :2, 3])
    # Each frame's share of a stretch: of its memory, and of its memory or its length.
    bulks = np.maximum(pixels / (_CORE_PIXELS * MOST_PIXELS), 1 / CORE_FRAMES)
    loads = np.maximum(bulks, np.minimum(np.diff(along_m, prepend=0) / CORE_M, 1 / FEWEST_FRAMES)).cumsum()
    fits = pixels.sum() <= MOST_PIXELS or len(frames) <= _FRAMES_IN_MEMORY
    count = 1 if fits and loads[-1] < _WHOLE_BELOW else max(round(loads[-1]), 2)
    # A held-out frame at a border would have a say in how the two sides are joined.
    trained = np.flatnonzero([frame not in held_out for frame in log.frames])
    cuts = trained[np.searchsorted(loads[trained], loads[-1] * np.arange(1, count) / count).clip(max=len(trained) - 1)]
    bulks = bulks.cumsum()

    def overlapped(cut: int, way: int) -> int:
        limits = ((along_m, _OVERLAP_M), (bulks, _OVERLAP_SHARE))
        within = min(abs(int(np.searchsorted(sums, sums[cut] + way * most)) - cut) for sums, most in limits)
        return int(frames[np.clip(cut + way * max(within, _OVERLAP_FRAMES), 0, len(frames) - 1)])

    ends = [0, *np.unique(cuts[(cuts > 0) & (cuts < len(frames) - 1)]).tolist(), len(frames) - 1]
    return [Stretch(range(overlapped(a, -1), overlapped(b, 1) + 1), int(frames[a])) for a, b in pairwise(ends)]
