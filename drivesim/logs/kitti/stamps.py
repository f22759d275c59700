"""KITTI's timestamps files. Times stay whole nanoseconds until the first frame's is subtracted."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.logs.kitti.drive import PERIOD_S
from drivesim.logs.reading import blame, read_lines

_STAMP = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d\.\d{3,9}")


def read_stamps_ns(path: Path, frames: Collection[int]) -> dict[int, int]:
    """Stamps by frame number, without those whose line is blank. `frames` are those that have a file.

    Line n belongs to frame n, except in an excerpt that has just one line for each of its files.
    """
    lines = read_lines(path)
    if not lines:
        raise InputError(f"{path}: the file is empty")
    if len(lines) <= max(frames) and len(lines) != len(frames):
        raise InputError(f"{path}: has {len(lines)} lines, but the files run to frame {max(frames)}; is it cut off?")
    stamps_ns: dict[int, int] = {}
    owners = frames if len(lines) == len(frames) else range(len(lines))
    previous_ns, width = 0, len(next(filter(None, lines)))
    for index, (frame, line) in enumerate(zip(owners, lines, strict=True), 1):
        if not line:
            continue
        with blame(path, f"line {index}"):
            if not _STAMP.fullmatch(line) or len(line) < width:
                raise ValueError(f"{line[:40]!r} is not a whole stamp, such as 2011-09-26 13:04:32.335337762")
            stamps_ns[frame] = int(np.datetime64(line, "ns").astype(np.int64))
            if stamps_ns[frame] < previous_ns:
                raise ValueError("time runs backwards")
        previous_ns = stamps_ns[frame]
    return stamps_ns


def times_s(stamps_ns: dict[int, int], frames: Sequence[int], origin_ns: int) -> dict[int, float]:
    """A time for each frame. One without a stamp lies between its neighbours, or at 10 Hz beyond the last."""
    known, known_s = list(stamps_ns), [(stamp_ns - origin_ns) / 1e9 for stamp_ns in stamps_ns.values()]
    beyond = np.subtract(frames, np.clip(frames, known[0], known[-1]))
    return dict(zip(frames, (np.interp(frames, known, known_s) + beyond * PERIOD_S).tolist(), strict=True))
