"""One path, one calibration and one set of tracks for all stretches, from what each found alone."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from drivesim.fitting.alignment import Alignment
from drivesim.fitting.alignment.actors import is_parked
from drivesim.fitting.alignment.motion import difference
from drivesim.fitting.long.paths import join_ego
from drivesim.fitting.long.tracks import join_tracks
from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import pose, rotation_from_vector
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.log import Log
from drivesim.scene.body import Body
from drivesim.scene.stretches.way import travelled_m
from drivesim.sensors.rig import Rig

PARKED_WITHIN_M = 60.0  # of a stretch. Further off, a parked actor is part of its scenery
_SPARE_S = 0.5


def save_alignment(aligned: Alignment, path: Path) -> None:
    arrays = {
        "times_s": aligned.ego.times_s,
        "poses": aligned.ego.world_from_body,
        "mounts": _mounts(aligned.rig),
        "offsets_s": [aligned.time_offsets_s[name] for name in aligned.rig.sensors],
        "names": [(track.name, track.label) for track in aligned.tracks or ()],
    }
    for k, name in enumerate(aligned.rig.sensors):
        arrays |= {f"biases_m {k}": aligned.range_biases_m[name]} if name in aligned.range_biases_m else {}
        arrays |= {f"body {k}": aligned.bodies[name].picture} if name in aligned.bodies else {}
    for k, track in enumerate(aligned.tracks or ()):
        arrays |= {f"size_m {k}": track.size_m, f"times_s {k}": track.path.times_s}
        arrays[f"poses {k}"] = track.path.world_from_body
    np.savez(path, **arrays)  # type: ignore[arg-type]


def load_alignment(path: Path, logged: Rig) -> Alignment:
    with np.load(path) as arrays:
        paths = (Trajectory(arrays[f"times_s {k}"], arrays[f"poses {k}"]) for k in range(len(arrays["names"])))
        tracks = tuple(
            Track(name, label, tuple(arrays[f"size_m {k}"].tolist()), next(paths))
            for k, (name, label) in enumerate(arrays["names"].tolist())
        )
        sensors = dict(enumerate(logged.sensors))
        return Alignment(
            Trajectory(arrays["times_s"], arrays["poses"]),
            _mounted(logged, arrays["mounts"]),
            dict(zip(logged.sensors, arrays["offsets_s"].tolist(), strict=True)),
            {name: arrays[f"biases_m {k}"] for k, name in sensors.items() if f"biases_m {k}" in arrays},
            {name: Body(arrays[f"body {k}"]) for k, name in sensors.items() if f"body {k}" in arrays},
            tracks,
            _parked(tracks),
            np.zeros((0, 3)),
            np.zeros(0, int),
            {},
        )


def join_alignments(log: Log, alignments: Sequence[Alignment], starts_s: Sequence[float]) -> Alignment:
    """A car that stands tells nothing of its calibration, so each stretch has a say by the distance that it covers."""
    ego = join_ego([aligned.ego for aligned in alignments], starts_s[1:], log.ego)
    tracks = join_tracks(log.tracks or (), alignments, starts_s, ego)
    says = np.array([travelled_m(log.ego.at(aligned.ego.times_s)[:, :2, 3])[-1] + 0.1 for aligned in alignments])

    def mean(values: Sequence[object]) -> np.ndarray:
        return np.average(np.array(values), 0, says)

    logged = _mounts(log.rig)
    steps = mean([difference(_mounts(aligned.rig), logged) for aligned in alignments])
    mounts = pose(rotation_from_vector(steps[:, :3]) @ logged[:, :3, :3], logged[:, :3, 3] + steps[:, 3:])
    bodies = {}
    for camera in log.rig.cameras:
        if mean(seen := [camera.name in aligned.bodies for aligned in alignments]) > 1 / 3:
            bodies[camera.name] = alignments[int(np.argmax(says * seen))].bodies[camera.name]
    return replace(
        alignments[0],
        ego=ego,
        rig=_mounted(log.rig, mounts),
        time_offsets_s={name: float(mean([a.time_offsets_s[name] for a in alignments])) for name in log.rig.sensors},
        range_biases_m={own.name: mean([a.range_biases_m[own.name] for a in alignments]) for own in log.rig.lidars},
        bodies=bodies,
        tracks=tracks,
        parked=_parked(tracks),
    )


def parts_of(joined: Alignment, log: Log, spans_s: Sequence[tuple[float, float]]) -> list[Alignment]:
    """What each stretch needs: its piece of every path, and the actors that were parked along its own pass."""
    along_m = travelled_m(joined.ego.positions_m[:, :2])
    seen_m = {track.name: np.interp(track.span_s, joined.ego.times_s, along_m) for track in log.tracks or ()}

    def part(first_s: float, last_s: float) -> Alignment:
        ego, tracks = _between(joined.ego, first_s - _SPARE_S, last_s + _SPARE_S), []
        from_m, to_m = np.interp((first_s, last_s), joined.ego.times_s, along_m)
        for track in joined.tracks or ():
            if track.name not in joined.parked:
                if track.span_s[0] <= last_s and first_s <= track.span_s[1]:
                    tracks.append(replace(track, path=_between(track.path, first_s - _SPARE_S, last_s + _SPARE_S)))
            elif (
                from_m - PARKED_WITHIN_M < seen_m[track.name][1]
                and seen_m[track.name][0] < to_m + PARKED_WITHIN_M
                and np.linalg.norm(ego.positions_m - track.path.positions_m[0], axis=1).min() < PARKED_WITHIN_M
            ):
                tracks.append(track)
        return replace(joined, ego=ego, tracks=tuple(tracks), parked=joined.parked & {t.name for t in tracks})

    return [part(*span_s) for span_s in spans_s]


def _between(path: Trajectory, first_s: float, last_s: float) -> Trajectory:
    first, last = np.searchsorted(path.times_s, (first_s, last_s))
    kept = slice(max(first - 1, 0), last + 1)
    return Trajectory(path.times_s[kept], path.world_from_body[kept])


def _parked(tracks: Sequence[Track]) -> frozenset[str]:
    return frozenset(track.name for track in tracks if is_parked(track))


def _mounts(rig: Rig) -> np.ndarray:
    return np.array([sensor.ego_from_sensor for sensor in rig.sensors.values()])


def _mounted(rig: Rig, mounts: np.ndarray) -> Rig:
    cameras = tuple(replace(camera, ego_from_sensor=mounts[k]) for k, camera in enumerate(rig.cameras))
    lidars = tuple(replace(lidar, ego_from_sensor=mounts[len(cameras) + k]) for k, lidar in enumerate(rig.lidars))
    return replace(rig, cameras=cameras, lidars=lidars)
