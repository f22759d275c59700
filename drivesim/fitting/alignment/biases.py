"""How much too far each beam of a LiDAR measures. On KITTI's, this is half of the range error."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from drivesim.compute.threads import parallel_map
from drivesim.fitting.alignment.equations import robust_weights
from drivesim.fitting.alignment.motion import Motion, Shot, rotate
from drivesim.fitting.alignment.surfels import Surfels
from drivesim.fitting.alignment.window import neighbours
from drivesim.geometry.poses import transform
from drivesim.state.frame import Scan

_SWEEPS, _POINTS = 8, 12_000
_REACH_M = 0.5
_SIGMA_M = 0.025
_FEWEST_POINTS = 3  # a beam with this many square hits gets half of its apparent bias


def unbiased(scan: Scan, biases_m: np.ndarray) -> Scan:
    """The scan with each beam's bias taken off its ranges."""
    ranges_m = np.sqrt(np.einsum("ni,ni->n", scan.points_m, scan.points_m))
    factors = 1 - biases_m.astype(np.float32)[scan.beam] / np.maximum(ranges_m, 0.5)
    return replace(scan, points_m=scan.points_m * factors[:, None])


def range_biases(
    scans: Mapping[Shot, Scan], clouds: Mapping[Shot, Surfels], motion: Motion, sensor: int, beams: int
) -> np.ndarray:
    """One LiDAR's returns against the surfels of its other sweeps, each of which averages several other beams.

    Some of the bias is left in those surfels, so a second pass on unbiased ones finds more.
    """
    shots = [shot for shot in scans if shot.sensor == sensor]

    def compare(shot: Shot) -> np.ndarray:
        others = [clouds[other] for other in neighbours(shot, shots, (-7, -3, 3, 7))]
        if not others:
            return np.zeros((3, 0))
        surfels, scan = Surfels(*map(np.concatenate, zip(*others, strict=True))), scans[shot]
        world_from_surfel = motion.world_from_sensor(shot.sensor, surfels.stamps_s)
        centres_m = transform(world_from_surfel, surfels.centres_m)
        sample = np.random.default_rng(abs(shot.frame)).integers(
            0, max(len(scan.beam), 1), min(len(scan.beam), _POINTS)
        )
        world_from_sensor = motion.world_from_sensor(shot.sensor, shot.time_s + scan.offsets_s[sample].astype(float))
        points_m = transform(world_from_sensor, scan.points_m[sample])
        apart_m, nearest = cKDTree(centres_m, balanced_tree=False).query(points_m, distance_upper_bound=_REACH_M)
        hit = np.isfinite(apart_m)
        nearest, rays_m = nearest[hit], points_m[hit] - world_from_sensor[hit, :3, 3]
        normals = rotate(world_from_surfel[nearest, :3, :3], surfels.normals[nearest])
        cosines = np.vecdot(normals, rays_m) / np.linalg.norm(rays_m, axis=1)
        return np.array([scan.beam[sample][hit], np.vecdot(normals, points_m[hit] - centres_m[nearest]), cosines])

    compared = parallel_map(compare, shots[:: len(shots) // _SWEEPS + 1])
    beam, gaps_m, cosines = np.concatenate([np.zeros((3, 0)), *compared], 1)
    beam, biases_m = beam.astype(int), np.zeros(beams)
    for _ in range(5):
        weights = robust_weights(gaps_m - cosines * biases_m[beam], _SIGMA_M) * _SIGMA_M**2
        evidence = np.bincount(beam, weights * cosines**2, beams)
        biases_m = np.bincount(beam, weights * cosines * gaps_m, beams) / (evidence + _FEWEST_POINTS)
    return biases_m
