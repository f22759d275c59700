"""A recorded drive, in the project's conventions whatever format it came in."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.boxes import Track
from drivesim.geometry.trajectory import Trajectory
from drivesim.sensors.rig import Rig
from drivesim.state.frame import Scan


@dataclass(frozen=True)
class Capture[Data]:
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
    drivable: tuple[np.ndarray, ...] = ()  # polygons [N, 2] in the world, whose union is the map's drivable area
    # What was taken off the recording's own stamps and positions, where the reader tells.
    start_ns: int | None = None
    origin_m: np.ndarray | None = None

    @property
    def captures(self) -> dict[str, tuple[Capture[Any], ...]]:
        """Images and scans, by sensor."""
        return {**self.images, **self.scans}

    def subset(self, frames: range | None = None, cameras: Iterable[str] | None = None) -> Log:
        """Only these frames and these cameras' images. The rig, the ego's path, the clock and the world stay."""
        wanted = set(self.images if cameras is None else cameras)
        if unknown := sorted(wanted - set(self.images)):
            known = ", ".join(self.images) or "none"
            raise InputError(f"{self.name}: has no camera named {', '.join(unknown)}; it has {known}")
        span = self.frames if frames is None else frames
        images = _within({name: found for name, found in self.images.items() if name in wanted}, span)
        scans = _within(self.scans, span)
        if not images and not scans:
            asked = "" if frames is None else f" in frames {frames.start}:{frames.stop}"
            raise InputError(
                f"{self.name}: has no sensor data{asked}; its frames are {min(self.frames)} to {max(self.frames)}"
            )
        kept = {frame: time_s for frame, time_s in self.frames.items() if frame in span}
        tracks = None if self.tracks is None else self._tracks_between(min(kept), max(kept))
        return replace(self, frames=kept, images=images, scans=scans, tracks=tracks)

    def scaled(self, scale: float, least_px: int = 1) -> Log:
        """With smaller cameras, whose images are shrunk as they are read. A `scale` of 1 or more changes nothing."""
        if scale >= 1:
            return self
        cameras = tuple(
            c.resized(*(max(round(side_px * scale), least_px) for side_px in (c.width_px, c.height_px)))
            for c in self.rig.cameras
        )
        sizes_px = {camera.name: (camera.width_px, camera.height_px) for camera in cameras}
        images = {
            name: tuple(replace(c, load=partial(_shrunk, c.load, sizes_px[name])) for c in captures)
            for name, captures in self.images.items()
        }
        return replace(self, rig=replace(self.rig, cameras=cameras), images=images)

    def _tracks_between(self, first: int, last: int) -> tuple[Track, ...]:
        """A box has its own time within its sweep, so it counts as part of the frame nearest to it."""
        numbers, times_s = np.array(list(self.frames)), np.array(list(self.frames.values()))
        borders_s = (times_s[:-1] + times_s[1:]) / 2
        tracks = []
        for track in self.tracks or ():
            frame = numbers[np.searchsorted(borders_s, track.path.times_s)]
            if (inside := (frame >= first) & (frame <= last)).any():
                path = Trajectory(track.path.times_s[inside], track.path.world_from_body[inside])
                tracks.append(replace(track, path=path))
        return tuple(tracks)


def _shrunk(load: Callable[[], np.ndarray], size_px: tuple[int, int]) -> np.ndarray:
    import cv2

    return cv2.resize(load(), size_px, interpolation=cv2.INTER_AREA)


def _within[Data](
    captures: Mapping[str, tuple[Capture[Data], ...]], frames: Container[int]
) -> dict[str, tuple[Capture[Data], ...]]:
    cut = {name: tuple(capture for capture in found if capture.frame in frames) for name, found in captures.items()}
    return {name: found for name, found in cut.items() if found}


class IncompleteLog(InputError):
    """A log that was recognised, but that lacks too much to be opened. `inspect` reports it, and does not fail."""

    def __init__(self, path: Path, name: str, format: str, needs: list[str]) -> None:
        super().__init__(f"{path}: {'. '.join(needs)}")
        self.name, self.format, self.needs = name, format, needs


@dataclass(frozen=True)
class Source:
    """A log that has been found but not yet read."""

    name: str
    number: str  # the short name that its data set gives it, such as 0005
    read: Callable[[], Log]

    def answers_to(self, sequence: str) -> bool:
        return sequence == self.name or sequence.zfill(len(self.number)) == self.number


def describe(log: Log) -> dict[str, Any]:
    """A summary in plain JSON types."""
    times_s = np.array(list(log.frames.values()))
    steps_m = np.diff(log.ego.at(times_s)[:, :3, 3], axis=0)
    return {
        "name": log.name,
        "format": log.format,
        "frames": len(log.frames),
        "duration_s": round(float(times_s[-1] - times_s[0]), 3),
        "distance_m": round(float(np.linalg.norm(steps_m, axis=1).sum()), 3),
        "cameras": list(log.images),
        "lidars": list(log.scans),
        "tracks": len(log.tracks or ()),
        "warnings": list(log.warnings),
    }
