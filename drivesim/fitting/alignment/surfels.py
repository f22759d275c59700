"""Scans reduced to small flat patches, whose centres average the range noise away."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drivesim.fitting.alignment.motion import Motion, Shot
from drivesim.geometry.boxes import Track, inside_box
from drivesim.geometry.poses import invert, transform
from drivesim.state.frame import Scan

_VOXELS_M = (0.6, 1.2, 2.4)  # a patch is the smallest of these that spans more than one ring
_FEWEST_POINTS = 6
_THICKEST_M = 0.04
_NOISE_M = 0.01  # what no averaging removes: beams disagree by about this much
_MOST_SURFELS = 2400
_BOX_MARGIN_M = 0.6


class Surfels(NamedTuple):
    """Each is in the sensor's frame at its own time."""

    centres_m: np.ndarray  # [N, 3]
    normals: np.ndarray  # [N, 3] on the side that was seen
    stamps_s: np.ndarray  # [N]
    reaches_m: np.ndarray  # [N] how far from its centre the plane holds
    sigmas_m: np.ndarray  # [N] along the normal

    def take(self, index: np.ndarray) -> Surfels:
        return Surfels(*(field[index] for field in self))


def voxel_keys(points_m: np.ndarray, size_m: float) -> np.ndarray:
    cells = np.floor(points_m / size_m).astype(np.int64)
    return (cells[:, 0] << 40) + (cells[:, 1] << 20) + cells[:, 2]


def towards_sensor(normals: np.ndarray, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normals on the side that was seen, and their cosines with the ray.

    A small cosine is suspect: one ring across a corner also fits a plane, the one through the sensor.
    """
    cosines = np.vecdot(normals, points_m) / (np.linalg.norm(points_m, axis=1) + 1e-9)
    return normals * np.where(cosines > 0, -1, 1)[:, None], np.abs(cosines)


def scene_surfels(scan: Scan, shot: Shot, motion: Motion, tracks: Sequence[Track], most_points: int) -> Surfels:
    """The flat patches outside all boxes, in random order, with rare orientations kept before common ones."""
    world_from_sensor = motion.world_from_sensor(shot.sensor, shot.time_s)
    drift = (invert(world_from_sensor) @ motion.world_from_sensor(shot.sensor, shot.time_s + 0.01) - np.eye(4)) / 0.01
    rng = np.random.default_rng(abs(shot.frame))
    sample = np.flatnonzero(rng.random(len(scan.beam)) * len(scan.beam) < most_points)  # a stride may skip whole beams
    samples = np.vstack([scan.points_m[sample].T, scan.offsets_s[sample]], dtype=float)
    i, j = np.triu_indices(4)
    sums = np.vstack([np.ones(samples.shape[1]), samples, samples[i] * samples[j]])
    found = []
    for size_m in _VOXELS_M:
        _, voxel = np.unique(voxel_keys((sums[1:4] / sums[0]).T, size_m), return_inverse=True)
        sums = np.array([np.bincount(voxel, row) for row in sums], float)
        full = np.flatnonzero(sums[0] >= _FEWEST_POINTS)
        means = (sums[1:5, full] / sums[0, full]).T
        moments = np.empty((len(full), 4, 4))
        moments[:, i, j] = moments[:, j, i] = (sums[5:, full] / sums[0, full]).T
        deskew = np.tile(np.eye(3, 4), (len(full), 1, 1))
        deskew[:, :, 3] = transform(drift, means[:, :3])
        variances, axes = np.linalg.eigh(deskew @ (moments - means[:, :, None] * means[:, None]) @ deskew.mT)
        thickness_m, width_m = np.sqrt(np.maximum(variances[:, :2], 0)).T
        centres_m = means[:, :3]
        normals, cosines = towards_sensor(axes[:, :, 0], centres_m)
        wide = width_m > 0.1 * size_m
        flat = wide & (cosines > 0.03) & (thickness_m < np.minimum(_THICKEST_M, 0.25 * width_m))
        sigmas_m = np.hypot(_NOISE_M, 0.5 * thickness_m)
        reaches_m = np.full(len(full), 0.8 * size_m)
        found.append(Surfels(centres_m, normals, shot.time_s + means[:, 3], reaches_m, sigmas_m).take(flat))
        sums = np.delete(sums, full[wide], 1)
    surfels = Surfels(*map(np.concatenate, zip(*found, strict=True)))
    world_m = transform(world_from_sensor, surfels.centres_m)
    clear = np.ones(len(world_m), bool)
    for track in tracks:
        if track.present(shot.time_s):
            grown_m = np.add(track.size_m, [2 * _BOX_MARGIN_M, _BOX_MARGIN_M, _BOX_MARGIN_M / 2])
            clear &= ~inside_box(track.path.at(shot.time_s), grown_m, world_m)
    surfels = surfels.take(clear)
    direction = np.abs(surfels.normals).argmax(1)
    draws = rng.random(len(direction))
    return surfels.take(np.argsort(draws * np.sqrt(np.bincount(direction))[direction])[:_MOST_SURFELS])
