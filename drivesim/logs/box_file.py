"""Boxes from the user's own tracker, for a log of any format. See docs/reference/own-logs.md."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.boxes import Track
from drivesim.logs.assembling import box_offset_s, box_size_m, path_through
from drivesim.logs.log import Log
from drivesim.logs.table import X_NAMES, Table, read_table
from drivesim.state.labels import ACTOR_CLASSES

_LABELS = {label: label for label in ACTOR_CLASSES} | {"vehicle": "car", "person": "pedestrian"}
_LABELS |= dict.fromkeys(("bicycle", "bicyclist", "motorcycle", "motorcyclist"), "cyclist")
_SIZES = ("length", "width", "height")
_LARGEST_M, _FARTHEST_M, _MOST_TRACKS = 60.0, 2000.0, 30_000
_BEYOND_FRAMES_S, _SAME_INSTANT_S = 0.15, 0.01


class Sighting(NamedTuple):
    track: str
    label: str
    size_m: np.ndarray
    time_s: float
    world_from_box: np.ndarray


def with_sightings(log: Log, sightings: Iterable[Sighting], path: Path) -> Log:
    """They take the place of the log's own boxes. A track has its median size and its most frequent label."""
    first_s, last_s = min(log.frames.values()) - _BEYOND_FRAMES_S, max(log.frames.values()) + _BEYOND_FRAMES_S
    by_track, unknown = defaultdict[str, list[Sighting]](list), set()
    for sighting in sightings:
        seen = by_track[sighting.track]
        if first_s <= sighting.time_s <= last_s:
            seen.append(sighting)
    if len(by_track) > _MOST_TRACKS:
        raise InputError(f"{path}: has {len(by_track):,} tracks, but the limit is {_MOST_TRACKS:,}")
    tracks = []
    for name, seen in sorted(by_track.items()):
        if seen:
            _, labels, sizes_m, times_s, poses = zip(*seen, strict=True)
            if (label := max(labels, key=labels.count).lower()) not in _LABELS:
                unknown.add(label)
            boxes = path_through(times_s, np.array(poses), _SAME_INSTANT_S)
            tracks.append(Track(name, _LABELS.get(label, "other"), box_size_m(sizes_m), boxes))
    if by_track and not tracks:
        raise InputError(f"{path}: no box falls within the log's frames; is it for another log, or on another clock?")
    warnings = [warning for warning in log.warnings if "unlabelled" not in warning]
    if unknown:
        warnings.append(f"{path}: the labels {', '.join(sorted(unknown))[:200]} are not known, and count as other")
    if not tracks:
        warnings.append(f"{path}: holds no boxes")
    return replace(log, tracks=tuple(tracks), warnings=tuple(warnings))


def with_box_file(log: Log, path: Path) -> Log:
    table = read_table(path, *X_NAMES)
    names, local, times_s = table.text("track", "track_id", "id"), table.poses(), _times_s(log, table)
    labels = table.text("label", "class", "category", "type")
    sizes_m = np.column_stack([table.numbers(f"{side}_m", side) for side in _SIZES])
    if (odd := ((sizes_m <= 0) | (sizes_m > _LARGEST_M)).any(1)).any():
        raise table.fault(int(odd.argmax()), f"a box's sides must be above 0 and at most {_LARGEST_M:g} m")
    earlier = set()
    for row in np.flatnonzero(np.isfinite(times_s)).tolist():
        if (key := (names[row], times_s[row])) in earlier:
            raise table.fault(row, f"track {names[row][:40]} already has a box at this time")
        earlier.add(key)

    frames = np.array(table.text("relative_to") if table.find("relative_to") else ["ego"] * len(names))
    for frame in np.unique(frames).tolist():
        rows = np.flatnonzero((frames == frame) & np.isfinite(times_s))
        times_s[rows], local[rows] = _placed(log, table, frame, rows, times_s[rows], local[rows])
    return with_sightings(log, map(Sighting, names, labels, sizes_m, times_s.tolist(), local, strict=True), path)


def _times_s(log: Log, table: Table) -> np.ndarray:
    """Infinite for a frame that the log does not have."""
    if table.has_times and log.start_ns is not None:
        return (table.stamps_ns() - log.start_ns) / 1e9
    if table.has_times and not table.find("frame"):
        raise InputError(f"{table.path}: boxes for a {log.format} log need a column named frame, and not times")
    frames = table.numbers("frame")
    if (odd := frames % 1 != 0).any():
        raise table.fault(int(odd.argmax()), "frame must be a whole number")
    return np.array([log.frames.get(int(frame), np.inf) for frame in frames], float)


def _placed(
    log: Log, table: Table, frame: str, rows: np.ndarray, times_s: np.ndarray, local: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The times and the world poses of the rows that are relative to `frame`."""
    lidars = {lidar.name: lidar for lidar in log.rig.lidars}
    known = ["ego", *lidars, *(["world"] if log.origin_m is not None else [])]
    if len(rows) and frame not in known:
        raise table.fault(rows[0], f"relative_to is {frame[:40]!r}, but for this log must be {' or '.join(known)}")
    if frame in lidars:
        if not (table.has_times and log.start_ns is not None):  # it was drawn on a sweep, as the head passed it
            sweeps_s = {log.frames[capture.frame]: capture.time_s for capture in log.scans.get(frame, ())}
            times_s = np.array([sweeps_s.get(time_s, time_s) for time_s in times_s], float)
            times_s += box_offset_s(lidars[frame], local)
        local = lidars[frame].ego_from_sensor @ local
    ego = log.ego.at(times_s)
    if frame == "world" and log.origin_m is not None:
        local[:, :3, 3] -= log.origin_m
    else:
        local = ego @ local
    within = (times_s >= log.ego.times_s[0]) & (times_s <= log.ego.times_s[-1])
    if (far := within & (np.linalg.norm(local[:, :3, 3] - ego[:, :3, 3], axis=1) > _FARTHEST_M)).any():
        raise table.fault(rows[far.argmax()], f"the box is over 2 km from the car; is it relative to {frame}?")
    return times_s, local
