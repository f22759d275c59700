"""The order of work: scans alone, scans with images, held-out frames, then actors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from drivesim.compute.threads import parallel_map
from drivesim.fitting.alignment.actors import carried, is_parked, refine_track
from drivesim.fitting.alignment.biases import range_biases, unbiased
from drivesim.fitting.alignment.features import STATIC, Features
from drivesim.fitting.alignment.measurements import by_shot, sweep_pairs, track_features
from drivesim.fitting.alignment.motion import PER_KNOT, PER_SENSOR, Motion, Shot, subdivide
from drivesim.fitting.alignment.solver import Prior, solve
from drivesim.fitting.alignment.surfels import Surfels, scene_surfels
from drivesim.fitting.alignment.window import Window, windows
from drivesim.fitting.body import find_bodies
from drivesim.geometry.boxes import Track, inside_box
from drivesim.geometry.poses import invert
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.log import Capture, Log
from drivesim.scene.body import Body
from drivesim.sensors.rig import Rig
from drivesim.state.frame import Scan

Finder = Callable[[Log], Sequence[Track]]

_KNOT_SPACING_S = 0.05
_ROUGH_POINTS, _FINE_POINTS = 40_000, 150_000  # of a sweep


@dataclass(frozen=True, eq=False)
class Alignment:
    ego: Trajectory
    rig: Rig
    time_offsets_s: Mapping[str, float]  # by sensor: add to its capture times
    range_biases_m: Mapping[str, np.ndarray]  # by LiDAR, [beams]: how much too far each beam measures
    bodies: Mapping[str, Body]  # by camera, where one sees the car itself
    tracks: tuple[Track, ...] | None
    parked: frozenset[str]  # the names of the tracks that have one pose over the whole log
    points_m: np.ndarray  # [N, 3] static features of training frames, in the world
    point_frames: np.ndarray  # [N] the frame in which each was found
    residuals: Mapping[str, tuple[float, float]]  # medians before and after: scan_m and image_px, where measured


def align(log: Log, held_out: frozenset[int] = frozenset(), find_tracks: Finder | None = None) -> Alignment:
    """The measurements of `held_out` frames move the ego at their own time, and nothing else.

    `find_tracks` is given the training scans, roughly aligned, as a log of their own. What it finds joins the log's
    own tracks, which often cover only what the cameras see.
    """
    with threadpool_limits(1):  # the matrices are small, and our own threads already fill the cores
        return _align(log, held_out, find_tracks)


def _align(log: Log, held_out: frozenset[int], find_tracks: Finder | None) -> Alignment:
    logged, prior = _start(log)
    sweeps = {shot: capture.load() for shot, capture in by_shot(log, log.scans).items()}
    scans = {shot: scan for shot, scan in sweeps.items() if shot.frame not in held_out}
    training, lidars = list(scans), dict(enumerate(log.rig.lidars, len(log.rig.cameras)))

    def surfels(shots: list[Shot], extract: Callable[[Shot], Surfels]) -> dict[Shot, Surfels]:
        return dict(zip(shots, parallel_map(extract, shots), strict=True))

    def biases(clouds: dict[Shot, Surfels], motion: Motion) -> dict[int, np.ndarray]:
        return {k: range_biases(scans, clouds, motion, k, lidar.beams) for k, lidar in lidars.items()}

    # Neighbours first: between sweeps far apart, the logged poses may have drifted beyond a surfel's reach.
    clouds = surfels(training, lambda shot: scene_surfels(scans[shot], shot, logged, log.tracks or (), _ROUGH_POINTS))
    near = windows(clouds, sweep_pairs(training, training, (1, 2)))
    motion = solve(logged, prior, near, (16, 6, 2))
    biases_m, tracks = biases(clouds, motion), [carried(track, log.ego, motion.ego) for track in log.tracks or ()]
    rough = motion.ego
    found = find_tracks(_scans_alone(log, scans, biases_m, motion)) if find_tracks else ()
    found = [track for track in found if not any(same_thing(track, known) for known in tracks)]
    tracks, annotated = tracks + found, len(tracks)

    clouds = surfels(
        list(sweeps),
        lambda shot: scene_surfels(unbiased(sweeps[shot], biases_m[shot.sensor]), shot, motion, tracks, _FINE_POINTS),
    )
    bodies = find_bodies(log, held_out, motion.ego)
    features = track_features(log, held_out, scans, motion, tracks, bodies)
    pairs = sweep_pairs(training, training, (1, 2, 5, 12))
    before = _residuals(windows(clouds, pairs, _owned(features, STATIC, held_out)), logged)
    joint = windows(clouds, pairs, _owned(features, STATIC, held_out))
    motion = solve(motion, prior, joint, (4, 2, 1, 1) if near else (16, 8, 4, 2, 1, 1))
    after, biases_m = _residuals(joint, motion), biases(clouds, motion)
    found = [carried(track, rough, motion.ego) for track in found]  # not by held-out frames

    pairs = sweep_pairs([shot for shot in sweeps if shot.frame in held_out], training, (-3, -2, -1, 1, 2, 3))
    seeing = _owned([group for group in features if any(shot.frame in held_out for shot in group.targets)], STATIC)
    motion = solve(motion, prior, windows(clouds, pairs, seeing), (4, 1.5, 1), _own_knots(log, held_out, motion))

    tracks = [carried(track, log.ego, motion.ego) for track in log.tracks or ()] + found
    tracks = parallel_map(
        lambda k: refine_track(tracks[k], scans, _owned(features, k, held_out), motion), range(len(tracks))
    )
    tracks = tracks[:annotated] + [track for track in tracks[annotated:] if not is_parked(track)]
    return Alignment(
        motion.ego,
        *_calibrated(log, motion),
        {lidar.name: biases_m[k] for k, lidar in lidars.items()},
        bodies,
        None if log.tracks is None and not find_tracks else tuple(tracks),
        frozenset(track.name for track in tracks if is_parked(track)),
        *_points(joint),
        {name: (before[name], after[name]) for name in after if name in before},
    )


def same_thing(found: Track, annotated: Track) -> bool:
    times_s = np.array([time_s for time_s in found.path.times_s if annotated.present(time_s)])
    if not len(times_s):
        return False
    centres_m = [track.path.at(times_s)[:, :3, 3] for track in (found, annotated)]
    return any(
        inside_box(track.path.at(times_s), np.add(track.size_m, 0.6), other_m).mean() > 0.2
        for track, other_m in zip((annotated, found), centres_m, strict=True)
    )


def _scans_alone(log: Log, scans: Mapping[Shot, Scan], biases_m: Mapping[int, np.ndarray], motion: Motion) -> Log:
    rig, offsets_s = _calibrated(log, motion)
    captures = {
        name: tuple(
            Capture(shot.frame, shot.time_s + offsets_s[name], partial(unbiased, scan, biases_m[k]))
            for shot, scan in scans.items()
            if shot.sensor == k
        )
        for k, name in enumerate(rig.sensors)
        if name in log.scans
    }
    return replace(log, rig=rig, ego=motion.ego, images={}, scans=captures)


def _owned(features: list[Features], owner: int, without: frozenset[int] = frozenset()) -> list[Features]:
    return [group.select(owner, without) for group in features if owner in group.owners]


def _start(log: Log) -> tuple[Motion, Prior]:
    frames_s = np.array(list(log.frames.values()))
    times_s = subdivide(np.r_[frames_s[0] - _KNOT_SPACING_S, frames_s, frames_s[-1] + _KNOT_SPACING_S], _KNOT_SPACING_S)
    ego, names = Trajectory(times_s, log.ego.at(times_s)), list(log.rig.sensors)
    recorded = [name for captures in (log.scans, log.images) for name in names if captures.get(name)]
    mounts = np.array([sensor.ego_from_sensor for sensor in log.rig.sensors.values()]).reshape(-1, 4, 4)
    motion = Motion(ego, mounts, np.zeros((len(names), PER_SENSOR)), names.index(recorded[0]) if recorded else -1)
    return motion, Prior(
        ego,
        pose=(0.01, 0.01, 0.02, 1.0, 1.0, 1.0),
        velocity=(0.02, 0.02, 0.02, 0.2, 0.2, 0.2),
        acceleration=(0.5, 0.5, 0.5, 2.0, 2.0, 2.0),
    )


def _own_knots(log: Log, held_out: frozenset[int], motion: Motion) -> np.ndarray:
    """The unknowns of knots nearest to a held-out frame. One half-way to a training frame belongs to that."""
    frames_s, knots_s = np.array(list(log.frames.values())), motion.ego.times_s
    held, middles_s = np.isin(list(log.frames), list(held_out)), (frames_s[1:] + frames_s[:-1]) / 2
    own = held[np.searchsorted(middles_s, knots_s - 1e-6)] & held[np.searchsorted(middles_s, knots_s + 1e-6)]
    return np.flatnonzero(own.repeat(PER_KNOT))


def _residuals(parts: list[Window], motion: Motion) -> dict[str, float]:
    parallel_map(partial(Window.linearise, motion=motion, slack=1), parts)
    found = {
        "scan_m": np.concatenate([[], *(part.gaps_m for part in parts)]),
        "image_px": np.concatenate([[], *(part.bundle.errors_px for part in parts if part.bundle)]),
    }
    return {name: float(np.median(np.abs(values))) for name, values in found.items() if len(values)}


def _points(parts: list[Window]) -> tuple[np.ndarray, np.ndarray]:
    found = [part.bundle.sound_points() for part in parts if part.bundle]
    points_m, frames = zip((np.zeros((0, 3)), np.zeros(0, int)), *found, strict=True)
    return np.concatenate(points_m), np.concatenate(frames)


def _calibrated(log: Log, motion: Motion) -> tuple[Rig, dict[str, float]]:
    """A camera with no images follows the one that looks most nearly its way, so that a stereo pair stays one."""
    rig, mounts, offsets_s = log.rig, motion.mounts, motion.offsets_s.copy()
    seen = {camera.name: k for k, camera in enumerate(rig.cameras) if log.images.get(camera.name)}
    for k, camera in enumerate(rig.cameras):
        if seen and camera.name not in seen:
            twin = seen[rig.most_alike(camera, seen).name]
            mounts[k] = mounts[twin] @ invert(motion.logged_mounts[twin]) @ camera.ego_from_sensor
            offsets_s[k] = offsets_s[twin]
    cameras = tuple(replace(camera, ego_from_sensor=mounts[k]) for k, camera in enumerate(rig.cameras))
    lidars = tuple(replace(lidar, ego_from_sensor=mounts[len(cameras) + k]) for k, lidar in enumerate(rig.lidars))
    return replace(rig, cameras=cameras, lidars=lidars), dict(zip(rig.sensors, offsets_s.tolist(), strict=True))
