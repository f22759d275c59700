"""Recording what the photos saw, and filling in what they did not: behind the car, under others, on their far sides."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import expit, logit

from drivesim.compute.simd import LANES
from drivesim.compute.threads import parallel_map
from drivesim.fitting.alignment.surfels import voxel_keys
from drivesim.fitting.evidence import Evidence, Photo
from drivesim.fitting.ghosts import coverages, remove_ghosts
from drivesim.fitting.seeding.visual import FIRST_ACTOR, GROUND, GROUND_THICKNESS_M, SKY, STATIC
from drivesim.fitting.terrain import fill_gaps
from drivesim.fitting.visual import VisualFit
from drivesim.geometry.boxes import VEHICLES
from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import invert
from drivesim.scene import gaussians as column
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, OPACITY, QUATERNION, SEEN_FROM, Gaussians, spatial_order
from drivesim.scene.rows import facing, visual_rows

_PROBE_OPACITY = 0.1  # guesses are tried this faint, so that they hide nothing
_SEEN_SHARE = 0.05  # of its own area that a Gaussian must show to count as seen
_SURVEY_INTERVAL_S = 0.25
_COARSE_NODES = 4  # far from any return, the ground gets one Gaussian to this many terrain nodes each way


def survey_photos(evidence: Evidence) -> list[Photo]:
    """A few a second from each camera, and its first and last. Between sparser ones, guesses show at images' edges."""
    latest = {(photo.camera.name, photo.time_s // _SURVEY_INTERVAL_S): photo for photo in evidence.photos}
    firsts = {photo.camera.name: photo for photo in reversed(evidence.photos)}
    return list(dict.fromkeys([*firsts.values(), *latest.values()]))


def complete(
    fit: VisualFit, solids: Sequence[Gaussians], terrain: HeightField, photos: Sequence[Photo]
) -> list[Gaussians]:
    """Each node's Gaussians, marked with where they were seen from, and with guesses wherever no photo looked.

    `solids` are the nodes' LiDAR Gaussians, from the ground on. A guess that any photo would show is dropped, so the
    views along the logged path stay as they were fitted.
    """
    remove_ghosts(fit, photos)
    fitted = [node.gaussians.rows() for node in fit.nodes]
    first_shadow = FIRST_ACTOR + len(fit.evidence.tracks)
    guesses = [fitted[SKY][:0], _ground(fitted[GROUND], solids[0].rows(), terrain)]
    guesses.append(_surfaces(fitted[STATIC], solids[1].rows(), 0.3))
    for track, rows, solid in zip(fit.evidence.tracks, fitted[FIRST_ACTOR:first_shadow], solids[2:], strict=True):
        mirrored = _mirrored(rows) if track.label in VEHICLES else rows[:0]
        guesses.append(np.concatenate([mirrored, _surfaces(np.concatenate([rows, mirrored]), solid.rows(), 0.12)]))
    guesses += [rows[:0] for rows in fitted[first_shadow:]]
    guesses = [rows[spatial_order(rows[:, MEAN])] for rows in guesses]
    sightings = _survey(fit, guesses, photos)

    for rows, (seen, _) in zip(fitted, sightings, strict=True):
        rows[:, SEEN_FROM] = seen

    def finish(node: int) -> Gaussians:
        shadow = [fitted[node - FIRST_ACTOR + first_shadow]] if node >= FIRST_ACTOR else []
        unseen = guesses[node][~sightings[node][1].any(1)]
        own = fitted[node][spatial_order(fitted[node][:, MEAN])]  # training has moved them
        return fit.nodes[node].finished().with_rows(np.concatenate([own, *shadow, unseen]))

    return parallel_map(finish, range(first_shadow))


def _survey(fit: VisualFit, guesses: list[np.ndarray], photos: Sequence[Photo]) -> list[list[np.ndarray]]:
    """For each node's fitted Gaussians and then its guesses: the mean direction of the views that show each."""
    probes = [node.gaussians.with_rows(rows) for node, rows in zip(fit.nodes, guesses, strict=True)]
    for probe in probes:
        probe.groups[:, OPACITY] = logit(_PROBE_OPACITY)
    pairs = [(node.gaussians, probe) for node, probe in zip(fit.nodes, probes, strict=True)]
    sums = [[np.zeros((len(part.groups), 4, LANES), np.float32) for part in pair] for pair in pairs]
    areas_m2 = [[_area_m2(part.groups) for part in pair] for pair in pairs]
    for photo in photos:
        nodes, poses = fit.view(photo)
        parts = [part.at(photo.time_s) for node in nodes for part in pairs[node]]
        eyes_m = invert(poses)[:, :3, 3:].astype(np.float32)
        found = coverages(photo.camera, parts, np.repeat(poses, 2, 0))
        for k, (part, (groups, pixels)) in enumerate(zip(parts, found, strict=True)):
            node = nodes[k // 2]
            rays_m = part.groups[groups, MEAN] - eyes_m[k // 2]
            range2_m2 = (rays_m * rays_m).sum(1) + 1e-6
            shown = pixels * range2_m2 > _SEEN_SHARE * photo.camera.fx_px**2 * areas_m2[node][k % 2][groups]
            sums[node][k % 2][groups] += (
                np.concatenate([rays_m / np.sqrt(range2_m2)[:, None], shown[:, None]], 1) * shown[:, None]
            )
    totals = [
        [Gaussians(s, part.count).rows() for s, part in zip(*both, strict=True)]
        for both in zip(sums, pairs, strict=True)
    ]
    return [[total[:, :3] / np.maximum(total[:, 3:], 1) for total in pair] for pair in totals]


def _area_m2(groups: np.ndarray) -> np.ndarray:
    """A low estimate of what a Gaussian hides, as flat ones are mostly seen at a slant."""
    scales = groups[:, LOG_SCALE]
    return np.exp(2 * (scales.sum(1) - scales.min(1) - scales.max(1))) * expit(groups[:, OPACITY])


def _solid(rows: np.ndarray) -> np.ndarray:
    return rows[rows[:, OPACITY] > 0]


def _ground(fitted: np.ndarray, scanned: np.ndarray, terrain: HeightField) -> np.ndarray:
    """The whole terrain, in the colours of the nearest ground that was seen."""
    fitted, shape = _solid(fitted), terrain.heights_m.shape
    counts, colours, near = np.zeros(shape), np.zeros((*shape, 3)), np.zeros(shape, bool)
    nodes = terrain.nearest_node(fitted[:, :2])
    np.add.at(counts, nodes, 1)
    np.add.at(colours, nodes, fitted[:, COLOUR].clip(0, 1))
    colours = fill_gaps(colours / np.maximum(counts, 1)[..., None], counts > 0) if len(fitted) else colours + 0.3
    near[terrain.nearest_node(scanned[:, :2])] = True
    fine = ndimage.maximum_filter(near | (counts > 0), 2 * _COARSE_NODES + 1)
    coarse = np.zeros(shape, bool)
    coarse[::_COARSE_NODES, ::_COARSE_NODES] = ~ndimage.minimum_filter(fine, _COARSE_NODES + 1)[
        ::_COARSE_NODES, ::_COARSE_NODES
    ]
    wanted = (fine & (counts < 4)) | coarse
    means_m = terrain.nodes_m()[wanted]
    radii_m = 0.7 * terrain.spacing_m * np.where(coarse, _COARSE_NODES, 1)[wanted]
    scales_m = np.stack([radii_m, radii_m, np.maximum(0.03 * radii_m, GROUND_THICKNESS_M)], 1)
    return visual_rows(means_m, scales_m, facing(terrain.normal(means_m[:, :2])), 0.98, colours[wanted])


def _surfaces(fitted: np.ndarray, scanned: np.ndarray, voxel_m: float) -> np.ndarray:
    """What only the LiDAR saw, shaded by its reflectance and tinted like the nearest thing that a camera saw."""
    fitted, scanned = _solid(fitted), _solid(scanned)
    _, first, voxel, counts = np.unique(voxel_keys(scanned[:, MEAN], voxel_m), True, True, True)
    means = np.stack([np.bincount(voxel, scanned[:, k]) / counts for k in (0, 1, 2, column.INTENSITY)], 1)
    colours, bare = np.tile(0.18 + 0.6 * means[:, 3:], 3), np.ones(len(means), bool)
    if len(fitted):
        fitted = fitted[np.unique(voxel_keys(fitted[:, MEAN], voxel_m / 2), return_index=True)[1]]
        gaps_m, nearest = KDTree(fitted[:, MEAN], balanced_tree=False).query(means[:, :3], 4, eps=1.0)
        usual, local = np.median(fitted[:, COLOUR], 0), fitted[nearest % len(fitted), COLOUR].clip(0, 1).mean(1)
        tint = usual + (local - usual) * np.exp(-gaps_m[:, :1] / 3)
        colours, bare = np.clip(tint * (0.65 + 1.3 * means[:, 3:]), 0, 1), gaps_m[:, 0] > 0.7 * voxel_m
    rows = visual_rows(means[:, :3], 1.0, np.eye(3), 0.9, colours)
    rows[:, QUATERNION], scales = scanned[first, QUATERNION], scanned[first, LOG_SCALE]
    flat_side = scales == scales.min(1, keepdims=True)
    rows[:, LOG_SCALE] = np.maximum(scales, np.log(voxel_m * np.where(flat_side, 0.2, 0.5)))
    return rows[bare]


def _mirrored(rows: np.ndarray) -> np.ndarray:
    """A vehicle's left side from its right, and the other way round, where it has nothing of its own."""
    mirrored = rows.copy()
    mirrored[:, column.SHEEN] = 0
    mirrored[:, MEAN] *= (1, -1, 1)
    mirrored[:, QUATERNION] *= (1, -1, 1, -1)
    if not len(solid := _solid(rows)):
        return rows[:0]
    return mirrored[KDTree(solid[:, MEAN]).query(mirrored[:, MEAN], 3, distance_upper_bound=0.12)[0][:, 2] > 0.1]
