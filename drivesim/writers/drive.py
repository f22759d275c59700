"""What every writer is given."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from drivesim.errors import InputError
from drivesim.sensors.rig_file import DEVICE_NAME
from drivesim.state.frame import Frame
from drivesim.state.labels import Labels
from drivesim.state.world import WorldState

Frames = Iterable[tuple[int, Frame]]


class Truth(Protocol):
    def __call__(self, state: WorldState, /, *, dense: bool) -> Labels: ...


def last_remembered(truth: Truth) -> Truth:
    """Dense labels whatever is asked for, made once for askers in a row."""
    remembered = lru_cache(maxsize=1)(lambda state: truth(state, dense=True))
    return lambda state, dense: remembered(state)


def checked(frames: Frames, folder: Path) -> Iterator[tuple[int, Frame]]:
    """The same frames. After the last, the sensors that delivered nothing, if any, are listed in `dropped.json`."""
    previous, dropped = -1, {}
    for number, frame in frames:
        if number <= previous:
            raise ValueError(f"frame numbers must rise from 0 or more, but {number} follows {previous}")
        previous = number
        if frame.dropped:
            dropped[str(number)] = sorted(frame.dropped)
        yield number, frame
    if previous < 0:
        raise InputError("there are no frames to write")
    if dropped:
        folder.mkdir(parents=True, exist_ok=True)  # the threads that write the frames may not have begun
        (folder / "dropped.json").write_text(json.dumps(dropped), "ascii")


def file_names(names: Iterable[str]) -> dict[str, str]:
    """For each name, one that is safe as part of a path, and differs from the others even where case is ignored."""
    safe: dict[str, str] = {}
    for name in names:
        plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:40] or "_"
        while plain.lower() in map(str.lower, safe.values()) or DEVICE_NAME.fullmatch(plain.lower()):
            plain += "_"
        safe[name] = plain
    return safe
