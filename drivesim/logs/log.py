"""A recorded drive, in the project's conventions whatever format it came in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from drivesim.geometry.boxes import Track
from drivesim.geometry.trajectory import Trajectory
from drivesim.sensors.rig import Rig
from drivesim.state.frame import Scan

Data = TypeVar("Data")


@dataclass(frozen=True)
class Capture(Generic[Data]):
    """One image or sweep, read only when `load` is called. A damaged file raises InputError then."""

    frame: int
    time_s: float  # the middle of the exposure or the sweep
    load: Callable[[], Data]


@dataclass(frozen=True, eq=False)
class Log:
    """Times count from the first frame. The world has z up and its origin near the first ego position."""

    name: str
    format: str
    rig: Rig  # the sensors that have data
    frames: Mapping[int, float]  # the log's own frame numbers, in order, and their times
    ego: Trajectory
    images: Mapping[str, tuple[Capture[np.ndarray], ...]]  # by camera; uint8 [height, width, 3], sRGB
    scans: Mapping[str, tuple[Capture[Scan], ...]]  # by LiDAR
    tracks: tuple[Track, ...] | None  # placed in the world by `ego`; None if the log is not annotated
    warnings: tuple[str, ...] = ()
