"""Tracks: which actors are parked, and where exactly the others go."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from drivesim.fitting.alignment.features import Features
from drivesim.fitting.alignment.motion import Motion, Shot, difference, rotate, subdivide
from drivesim.fitting.alignment.solver import Prior, solve
from drivesim.fitting.alignment.surfels import Surfels, towards_sensor, voxel_keys
from drivesim.fitting.alignment.window import neighbours, windows
from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import invert, pose, rotation_from_vector, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.state.frame import Scan

_MARGIN_M = 0.3
_GROUND_M = 0.2  # the bottom of a box holds road
_VOXEL_M = 0.08
_FEWEST_POINTS, _MOST_POINTS = 12, 300
_GRAZING = 0.25  # cosine
_FLAT = 0.3  # ratio of variances
_SIGMA_M, _REACH_M = 0.03, 0.25
_BOX_NOISE_M = 0.6  # with no other evidence, a box that stays within this is parked
_WALKING_M_S = 0.8  # unless it is seen so briefly that it may be going as fast as this
_BOX_DRIFT_M = 4.0  # whatever the evidence, one that goes further than this is not


def is_parked(track: Track) -> bool:
    """Whether `refine_track` gave this track one pose."""
    return len(track.path.times_s) == 2 and np.array_equal(*track.path.world_from_body)


def carried(track: Track, logged: Trajectory, refined: Trajectory) -> Track:
    """Boxes were drawn relative to the car, so they follow its correction."""
    times_s = track.path.times_s
    corrections = refined.at(times_s) @ invert(logged.at(times_s))
    return replace(track, path=Trajectory(times_s, corrections @ track.path.world_from_body))


def refine_track(track: Track, scans: Mapping[Shot, Scan], features: Sequence[Features], motion: Motion) -> Track:
    """Give a parked actor one pose for the whole log, and register a moving one to its own points and features."""
    if len(track.path.times_s) < 2:
        return track
    clouds = {
        shot: cloud
        for shot, scan in scans.items()
        if track.present(shot.time_s) and len((cloud := _gather(track, shot, scan, motion)).stamps_s) >= _FEWEST_POINTS
    }
    if _parked(track, clouds, motion):
        return replace(track, path=Trajectory(motion.ego.times_s[[0, -1]], np.stack([_median_pose(track.path)] * 2)))
    times_s = subdivide(track.path.times_s, 0.1)
    logged = Trajectory(times_s, track.path.at(times_s))
    # People change shape as they go, which a rigid fit would take for tumbling.
    tilt_rad, turn_rad = (0.003, 0.03) if track.label in ("pedestrian", "cyclist") else (0.02, 0.06)
    prior = Prior(
        logged,
        pose=(tilt_rad, tilt_rad, turn_rad, 0.1, 0.1, 0.06),
        velocity=(0.3, 0.3, 1.0, 0.15, 0.15, 0.15),
        acceleration=(0.1, 0.1, 0.5, 1.5, 1.5, 0.5),
    )
    motion = replace(motion, actor=logged)
    shots = list(clouds)
    for steps, slacks in (((1, 2), (6, 4, 2)), ((1, 2, 5, 12), (2, 1, 1))):
        pairs = [(shot, other) for shot in shots for other in neighbours(shot, shots, steps)]
        motion = solve(motion, prior, windows(_with_normals(clouds, motion), pairs, features), slacks)
    return replace(track, path=motion.path)


def _gather(track: Track, shot: Shot, scan: Scan, motion: Motion) -> Surfels:
    """An even sample of the returns in a box, as yet with no normals."""
    centre_m = (invert(motion.world_from_sensor(shot.sensor, shot.time_s)) @ track.path.at(shot.time_s))[:3, 3]
    reach_m = np.linalg.norm(track.size_m) / 2 + 2.0  # both cars move during the sweep
    near = np.flatnonzero(np.abs(scan.points_m[:, 0] - np.float32(centre_m[0])) < reach_m)
    near = near[np.abs(scan.points_m[near, 1] - centre_m[1]) < reach_m]
    near = near[np.unique(voxel_keys(scan.points_m[near], _VOXEL_M), return_index=True)[1]]
    points_m, stamps_s = scan.points_m[near].astype(float), shot.time_s + scan.offsets_s[near].astype(float)
    moments_s, moment = np.unique(stamps_s.round(3), return_inverse=True)
    box_from_sensor = invert(track.path.at(moments_s)) @ motion.world_from_sensor(shot.sensor, moments_s)
    local_m, half_m = transform(box_from_sensor[moment], points_m), np.divide(track.size_m, 2)
    inside = np.flatnonzero((np.abs(local_m) < half_m + _MARGIN_M).all(1) & (local_m[:, 2] > _GROUND_M - half_m[2]))
    keep = np.random.default_rng(abs(shot.frame)).permutation(inside)[:_MOST_POINTS]
    ones = np.ones(len(keep))
    return Surfels(points_m[keep], np.zeros((len(keep), 3)), stamps_s[keep], _REACH_M * ones, _SIGMA_M * ones)


def _with_normals(clouds: Mapping[Shot, Surfels], motion: Motion) -> dict[Shot, Surfels]:
    """One sweep is too sparse for normals, so they come from the sweeps around it, gathered in the box."""
    if not clouds:
        return {}
    sizes = [len(cloud.stamps_s) for cloud in clouds.values()]
    every = Surfels(*map(np.concatenate, zip(*clouds.values(), strict=True)))
    box_from_sensor = motion.views(np.repeat([shot.sensor for shot in clouds], sizes), every.stamps_s).scene_from_sensor
    local_m = transform(box_from_sensor, every.centres_m)
    spread = np.column_stack([local_m, every.stamps_s * 0.6])  # a tenth of a second counts as 6 cm
    around_m = local_m[cKDTree(spread).query(spread, min(20, len(spread)))[1]]
    around_m -= around_m.mean(1, keepdims=True)
    variances, axes = np.linalg.eigh(around_m.mT @ around_m / around_m.shape[1])
    normals, cosines = towards_sensor(rotate(box_from_sensor[:, :3, :3].mT, axes[:, :, 0]), every.centres_m)
    every = every._replace(normals=normals, sigmas_m=np.sqrt(every.sigmas_m**2 + variances[:, 0]))
    sound = (cosines > _GRAZING) & (variances[:, 0] < _FLAT * variances[:, 1])
    sweeps = np.split(np.arange(len(spread)), np.cumsum(sizes)[:-1])
    return {shot: every.take(index[sound[index]]) for shot, index in zip(clouds, sweeps, strict=True)}


def _parked(track: Track, clouds: Mapping[Shot, Surfels], motion: Motion) -> bool:
    """Whether sweeps a second apart agree as well where they are as when they are moved with the box."""
    travel_m = np.linalg.norm(np.ptp(track.path.positions_m[:, :2], axis=0))
    if travel_m > _BOX_DRIFT_M:
        return False
    shots, votes = list(clouds), []
    gap = min(10, len(shots) - 1)
    firsts = np.unique(np.linspace(0, len(shots) - 1 - gap, 8).astype(int)) if gap > 0 else np.zeros(0, int)
    for first in firsts:
        still, moved = [], []
        for shot in (shots[first], shots[first + gap]):
            cloud = clouds[shot]
            still.append(transform(motion.world_from_sensor(shot.sensor, cloud.stamps_s), cloud.centres_m))
            moved.append(transform(invert(track.path.at(cloud.stamps_s)), still[-1]))
        votes.append(_mismatch_m(*still) > 1.3 * _mismatch_m(*moved) + 0.01)
    if not votes or shots[-1].time_s - shots[0].time_s < np.ptp(track.path.times_s) / 2:
        noise_m = min(_BOX_NOISE_M + 0.02 * _distance_m(track, motion), _WALKING_M_S * np.ptp(track.path.times_s))
        return bool(travel_m < noise_m) and not any(votes)
    return sum(votes) < (2 if travel_m < _BOX_NOISE_M and len(votes) > 2 else 1)


def _distance_m(track: Track, motion: Motion) -> float:
    return float(np.linalg.norm(track.path.positions_m - motion.ego.at(track.path.times_s)[:, :3, 3], axis=1).mean())


def _mismatch_m(a_m: np.ndarray, b_m: np.ndarray) -> float:
    """The mean distance from one cloud to the other, taken from whichever shows less of the actor."""
    return min(float(np.minimum(cKDTree(q).query(p)[0], 1.0).mean()) for p, q in ((a_m, b_m), (b_m, a_m)))


def _median_pose(path: Trajectory) -> np.ndarray:
    middle = path.world_from_body[len(path.times_s) // 2]
    step = np.median(difference(path.world_from_body, middle), axis=0)
    return pose(rotation_from_vector(step[:3]) @ middle[:3, :3], middle[:3, 3] + step[3:])
