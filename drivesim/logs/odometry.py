"""The car's path from a LiDAR's sweeps alone: each is straightened and laid on the planes of a map of those before.

It only has to be near enough for alignment, which refines it against all sensors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from drivesim.geometry.poses import invert, nudge, pose, rotation_from_euler, transform, vector_from_rotation
from drivesim.geometry.trajectory import Trajectory

_VOXEL_M, _REACH_M = 0.5, 70.0
_MOST_POINTS, _PROBES, _FEWEST_MATCHES = 40_000, 1500, 50
_NEIGHBOURS, _NEIGHBOURHOOD_M, _THICKEST_M, _NARROWEST_M = 8, 2.0, 0.05, 0.1
_TOLERANCES_M = (0.5, 0.15, 0.05)
_KEYFRAME_M = 1.0
_REVERSING_M_S, _FASTEST_M_S, _TURN_RAD_S = 8.0, 45.0, 0.6  # what the first step may have
_STIFFNESS = np.diag([50.0] * 3 + [0.3] * 3)  # of the guess that the motion goes on, in matches
_LEAST_GRIP = 3.0  # matches that face the direction in which the fewest do


class Sweep(NamedTuple):
    points_m: np.ndarray  # [N, 3], each in the ego's frame at its own time, and none on the car
    offsets_s: np.ndarray  # [N]

    def take(self, index: np.ndarray) -> Sweep:
        return Sweep(self.points_m[index], self.offsets_s[index])

    def straight_m(self, rates: np.ndarray) -> np.ndarray:
        """In the ego's frame at the sweep's time, given its turn rate and velocity."""
        return self.points_m + self.offsets_s[:, None] * (np.cross(rates[:3], self.points_m) + rates[3:])


def _one_per_voxel(points_m: np.ndarray, size_m: float) -> np.ndarray:
    keys = np.floor(points_m / size_m).astype(np.int64) @ [2**40, 2**20, 1]
    return np.unique(keys, return_index=True)[1]


def _thinned(sweep: Sweep) -> tuple[Sweep, Sweep]:
    """Points for the map, and fewer to be matched against it."""
    rng = np.random.default_rng(0)
    sweep = sweep.take(rng.permutation(len(sweep.offsets_s))[:_MOST_POINTS])
    sweep = sweep.take(np.linalg.norm(sweep.points_m, axis=1) < _REACH_M)
    sweep = sweep.take(_one_per_voxel(sweep.points_m, _VOXEL_M))
    return sweep, sweep.take(rng.permutation(len(sweep.offsets_s))[:_PROBES])


def _rates(before: np.ndarray, after: np.ndarray, duration_s: float) -> np.ndarray:
    step = invert(before) @ after
    return np.r_[vector_from_rotation(step[:3, :3]), step[:3, 3]] / duration_s


class _Map:
    def __init__(self, points_m: np.ndarray, centre_m: np.ndarray) -> None:
        points_m = points_m[np.linalg.norm(points_m - centre_m, axis=1) < _REACH_M]
        self.points_m, self.centre_m = points_m[_one_per_voxel(points_m, _VOXEL_M)], centre_m
        self.tree = KDTree(self.points_m, balanced_tree=False, compact_nodes=False)

    def planes(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which points have a plane beside them, and its centre and normal."""
        distances_m, near = self.tree.query(points_m, _NEIGHBOURS, distance_upper_bound=_NEIGHBOURHOOD_M)
        which = np.flatnonzero(np.isfinite(distances_m[:, -1]))
        patches_m = self.points_m[near[which]]
        centres_m = patches_m.mean(1)
        spread_m = patches_m - centres_m[:, None]
        variances, axes = np.linalg.eigh(spread_m.mT @ spread_m / _NEIGHBOURS)
        flat = (variances[:, 0] < _THICKEST_M**2) & (variances[:, 1] > _NARROWEST_M**2)
        return which[flat], centres_m[flat], axes[flat, :, 0]


def _register(
    probes: Sweep, known: _Map, guess: np.ndarray, before: np.ndarray, duration_s: float
) -> tuple[np.ndarray, float]:
    """The pose, and how many matches hold it in its loosest direction."""
    found, grip = guess, 0.0
    for tolerance_m in _TOLERANCES_M:
        which, centres_m, normals = known.planes(transform(found, probes.straight_m(_rates(before, found, duration_s))))
        if len(which) < _FEWEST_MATCHES:
            return guess, 0.0
        matched = probes.take(which)
        for _ in range(3):
            local_m, facing = matched.straight_m(_rates(before, found, duration_s)), normals @ found[:3, :3]
            misses_m = np.vecdot(transform(found, local_m) - centres_m, normals)
            slopes = np.hstack([np.cross(local_m, facing), facing]) * (1 + matched.offsets_s / duration_s)[:, None]
            weighted = slopes.T / (1 + (misses_m / tolerance_m) ** 2) ** 2
            pull = weighted @ misses_m + _STIFFNESS @ _rates(guess, found, 1.0)
            found = nudge(found, -np.linalg.solve(weighted @ slopes + _STIFFNESS, pull))
        grip = float(np.linalg.eigvalsh((weighted @ slopes)[3:, 3:])[0])
    return found, grip


def _first_step(first: Sweep, probes: Sweep, duration_s: float) -> np.ndarray:
    """A log may start at any speed, so arcs are tried until what stands above the road overlaps. Skew cancels."""
    raised_m = probes.points_m[probes.points_m[:, 2] > 0.5][:400]
    if not len(raised_m) or not len(first.points_m):
        return np.eye(4)
    span_s = min(duration_s, 0.5)
    lengths_m = np.arange(-_REVERSING_M_S * span_s, _FASTEST_M_S * span_s, 0.25)
    ahead_m, yaw_rad = np.reshape(np.meshgrid(lengths_m, np.linspace(-1, 1, 9) * _TURN_RAD_S * span_s), (2, -1))
    steps = pose(
        rotation_from_euler(0, 0, yaw_rad), np.column_stack([ahead_m, ahead_m * yaw_rad / 2, np.zeros_like(ahead_m)])
    )
    distances_m, _ = KDTree(first.points_m).query(transform(steps[:, None], raised_m), distance_upper_bound=1.0)
    return steps[(distances_m.clip(0.3, 1.0) ** 2).mean(1).argmin()]


def lidar_odometry(times_s: np.ndarray, load: Callable[[int], Sweep]) -> tuple[Trajectory, list[int]]:
    """The ego's path in the frame of its first pose, and the sweeps that showed too little to fix it."""
    first, poses, loose = _thinned(load(0))[0], [np.eye(4)], []
    for index in range(1, len(times_s)):
        (sweep, probes), duration_s = _thinned(load(index)), times_s[index] - times_s[index - 1]
        if index == 1:
            guess = _first_step(first, probes, duration_s)
            for _ in range(3):  # the map cannot be straightened until the motion is known
                known = _Map(first.straight_m(_rates(poses[0], guess, duration_s)), np.zeros(3))
                guess, grip = _register(probes, known, guess, poses[0], duration_s)
        else:
            guess = Trajectory(times_s[index - 2 : index], np.array(poses[-2:])).at(times_s[index])
            guess, grip = _register(probes, known, guess, poses[-1], duration_s)
        if grip < _LEAST_GRIP:
            loose.append(index)
        if grip < _LEAST_GRIP or np.linalg.norm(guess[:3, 3] - known.centre_m) > _KEYFRAME_M:
            seen_m = transform(guess, sweep.straight_m(_rates(poses[-1], guess, duration_s)))
            known = _Map(np.vstack([known.points_m, seen_m]), guess[:3, 3])
        poses.append(guess)
    return Trajectory(times_s, np.array(poses)), loose
