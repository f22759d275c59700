"""Gaussians for LiDARs: thin discs through the returns, as fine as the nearest sweep sampled them."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from drivesim.compute.threads import THREADS, parallel_map
from drivesim.fitting.alignment.surfels import voxel_keys
from drivesim.fitting.evidence import STATIC, Evidence, Sweep
from drivesim.fitting.free_space import FreeSpace
from drivesim.fitting.terrain import fill_gaps
from drivesim.geometry.ground import HeightField
from drivesim.scene.gaussians import INTENSITY, LIDAR_COLUMNS, MEAN
from drivesim.scene.rows import facing, lidar_rows

_FINEST_M, _ACTOR_VOXEL_M, _VOXEL_PER_RANGE = 0.14, 0.05, 0.008
_THICKNESS_M = 0.003
_LEVELS = 4
_NEIGHBOURS = 10
_ON_GROUND_M = 0.1
_BRIDGED_M = 6.0  # the widest gap in the ground's returns that is still taken to be ground, either way


def seed_lidar(evidence: Evidence, terrain: HeightField, space: FreeSpace) -> list[np.ndarray]:
    """Rows for the ground, the static world and each track."""

    def samples(sweep: Sweep, owner: int) -> np.ndarray:
        own = sweep.owners == owner
        ranges_m = np.linalg.norm(sweep.scan.points_m[own], axis=1)
        return np.column_stack([sweep.points_m[own], sweep.scan.intensity[own], ranges_m])

    def merged(owner: int, finest_m: float) -> np.ndarray:
        return _merge(
            np.concatenate([np.empty((0, 5), np.float32), *(samples(s, owner) for s in evidence.sweeps)]), finest_m
        )

    world = merged(STATIC, _FINEST_M)
    low = abs(world[:, 2] - terrain.height_m(world[:, :2])) < _ON_GROUND_M
    ground = _discs(world[low], terrain.normal(world[low, :2]))
    standing = world[~low]
    through, hit = space.votes(standing[:, :3])  # what moved without a box left a trail that other sweeps see through
    actors = parallel_map(lambda owner: _discs(merged(owner, _ACTOR_VOXEL_M)), range(len(evidence.tracks)))
    return [
        np.concatenate([ground, underlay(ground, terrain)]),
        _discs(standing[(through < 2) | (through <= hit)]),
        *actors,
    ]


def _merge(samples: np.ndarray, finest_m: float) -> np.ndarray:
    """From (point, intensity, range) to the means in voxels, as (point, intensity, voxel's size).

    Far returns are sparse, so they go in larger voxels, and only in those that hold nothing finer.
    """
    levels = np.clip(np.rint(np.log2(np.maximum(samples[:, 4], 1) * _VOXEL_PER_RANGE / finest_m)), 0, _LEVELS - 1)
    found = np.empty((0, 5))
    for level in range(_LEVELS):
        size_m, own = finest_m * 2**level, samples[levels == level]
        keys, voxel, counts = np.unique(voxel_keys(own[:, :3], size_m), return_inverse=True, return_counts=True)
        means = np.stack(
            [*(np.bincount(voxel, column) / counts for column in own[:, :4].T), np.full(len(keys), size_m)], 1
        )
        found = np.concatenate([found, means[~np.isin(keys, voxel_keys(found[:, :3], size_m))]])
    return found


def _discs(samples: np.ndarray, normals: np.ndarray | None = None) -> np.ndarray:
    points_m, sizes_m = samples[:, :3], samples[:, 4]
    if len(samples) < _NEIGHBOURS:
        return lidar_rows(points_m, np.tile(0.5 * sizes_m[:, None], 3), np.eye(3), samples[:, 3])
    tree = KDTree(points_m, balanced_tree=False)
    gaps_m, nearest = tree.query(points_m, _NEIGHBOURS, workers=THREADS)
    radii_m = 0.6 * np.clip(gaps_m[:, 1:5].mean(1), 0.6 * sizes_m, 1.5 * sizes_m)
    thickness_m = np.full(len(samples), _THICKNESS_M)
    if normals is None:
        offsets_m = (points_m[nearest] - points_m[:, None]).astype(np.float32)
        offsets_m -= offsets_m.mean(1, keepdims=True)
        spreads, axes = np.linalg.eigh(offsets_m.mT @ offsets_m)
        normals = axes[:, :, 0]
        # Leaves have no plane, and a lone line of points has many: those start round.
        planar = (spreads[:, 0] < 0.15 * spreads[:, 1]) & (spreads[:, 1] > 0.05 * spreads[:, 2])
        radii_m = np.where(planar, radii_m, 0.6 * radii_m)
        thickness_m = np.where(planar, thickness_m, 0.7 * radii_m)
    return lidar_rows(points_m, np.stack([radii_m, radii_m, thickness_m], 1), facing(normals), samples[:, 3])


def underlay(scanned: np.ndarray, terrain: HeightField) -> np.ndarray:
    """Coarse discs all over, as the road goes on between the rings of a sweep and under the cars."""
    if not len(scanned):
        return np.empty((0, LIDAR_COLUMNS), np.float32)
    counts, intensities = np.zeros((2, *terrain.heights_m.shape))
    nodes = terrain.nearest_node(scanned[:, MEAN][:, :2])
    np.add.at(counts, nodes, 1)
    np.add.at(intensities, nodes, scanned[:, INTENSITY])
    wanted = ndimage.distance_transform_edt(counts == 0, terrain.spacing_m) < _BRIDGED_M
    points_m, radius_m = terrain.nodes_m()[wanted], 0.6 * terrain.spacing_m
    intensities = fill_gaps(intensities / np.maximum(counts, 1), counts > 0)[wanted]
    return lidar_rows(
        points_m, (radius_m, radius_m, _THICKNESS_M), facing(terrain.normal(points_m[:, :2])), intensities
    )
