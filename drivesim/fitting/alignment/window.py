"""A few seconds of measurements, linearised together. Windows bound the memory and share out the work."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from operator import attrgetter

import numpy as np
from scipy.spatial import cKDTree

from drivesim.fitting.alignment.equations import Equations, Rows, linearise, robust_weights
from drivesim.fitting.alignment.features import Features
from drivesim.fitting.alignment.motion import Motion, Shot, rotate
from drivesim.fitting.alignment.reprojection import Bundle, Ties
from drivesim.fitting.alignment.surfels import Surfels
from drivesim.geometry.poses import transform

Pair = tuple[Shot, Shot]

LONGEST_GAP_S = 2.5  # between two captures that are compared

_TIME = attrgetter("time_s")
_WINDOW_S = 2.0
_SOURCES_PER_PAIR = 600
_APART_M = 1e3  # sweeps lie this far apart along a fourth axis, so that one tree serves them all
_PARALLEL = 0.9  # the least cosine between matched normals


class Window:
    """After `linearise`, `gaps_m` and the bundle's `errors_px` hold the residuals that it found."""

    def __init__(self, clouds: Mapping[Shot, Surfels], pairs: Sequence[Pair], features: Sequence[Features]) -> None:
        self.bundle = Bundle(features) if features else None
        shots = self.bundle.shots if self.bundle else []
        self.images = len(shots)
        sweeps = sorted({shot for pair in pairs for shot in pair})
        sizes = np.array([len(clouds[shot].stamps_s) for shot in sweeps], int)
        self.sensors = np.array([shot.sensor for shot in shots + sweeps]).repeat([1] * len(shots) + list(sizes))
        self.stamps_s = np.concatenate([[shot.time_s for shot in shots], *(clouds[shot].stamps_s for shot in sweeps)])
        self.surfels = None
        self.gaps_m = np.zeros(0)
        if not pairs:
            return
        self.surfels = Surfels(*map(np.concatenate, zip(*(clouds[shot] for shot in sweeps), strict=True)))
        self.layers_m = np.arange(len(sweeps)).repeat(sizes) * _APART_M
        starts, sources, layers = np.cumsum(sizes) - sizes, [], []
        for turn, pair in enumerate(pairs):  # successive pairs draw different surfels of a sweep
            source, target = map(sweeps.index, pair)
            stride = -(-sizes[source] // _SOURCES_PER_PAIR)
            sources.append(starts[source] + np.arange(turn % stride, sizes[source], stride))
            layers.append(np.full(len(sources[-1]), target))
        self.sources, self.target_layers_m = np.concatenate(sources), np.concatenate(layers) * _APART_M
        delays_s = np.subtract.outer(self.stamps_s[: self.images], [shot.time_s for shot in sweeps])
        self.image_layers_m = np.abs(delays_s).argmin(1) * _APART_M

    def linearise(self, motion: Motion, slack: float) -> Equations:
        views = motion.views(self.sensors, self.stamps_s)
        scene_from_camera, scene_from_lidar = np.split(views.scene_from_sensor, [self.images])
        batches, ties = [], None
        if self.bundle:
            self.bundle.place(scene_from_camera)
            self.bundle.triangulate(4 * slack)
            self.bundle.triangulate(slack)
        if self.surfels:
            centres_m = transform(scene_from_lidar, self.surfels.centres_m)
            normals = rotate(scene_from_lidar[:, :3, :3], self.surfels.normals)
            tree = cKDTree(np.column_stack([centres_m, self.layers_m]), balanced_tree=False, compact_nodes=False)
            batches.append(self._register(self.surfels, tree, centres_m, normals, slack))
            if self.bundle:
                layers_m = self.image_layers_m[self.bundle.anchors]
                tied, planes = _nearest(tree, self.bundle.points_m, layers_m, self.surfels.reaches_m)
                ties = Ties(tied, planes + self.images, centres_m[planes], normals[planes])
                self.bundle.triangulate(slack, ties)
        if self.bundle:
            batches.append(self.bundle.rows(slack, ties))
        return linearise(motion, views, batches)

    def _register(
        self, surfels: Surfels, tree: cKDTree, centres_m: np.ndarray, normals: np.ndarray, slack: float
    ) -> Rows:
        reaches_m = surfels.reaches_m + surfels.sigmas_m * 2 * (slack - 1)
        matched, b = _nearest(tree, centres_m[self.sources], self.target_layers_m, reaches_m)
        a = self.sources[matched]
        cosines = np.vecdot(normals[a], normals[b])
        a, b, cosines = (values[cosines > _PARALLEL] for values in (a, b, cosines))
        # Along the mean of both normals, two points of one curved surface have no gap either.
        shared = (normals[a] + normals[b]) / np.sqrt(2 + 2 * cosines)[:, None]
        self.gaps_m = np.vecdot(shared, centres_m[a] - centres_m[b])
        weights = robust_weights(self.gaps_m / slack, np.hypot(surfels.sigmas_m[a], surfels.sigmas_m[b]))
        no_feature, no_slope = np.full(len(a), -1), np.zeros(len(a))
        return Rows(a + self.images, b + self.images, centres_m[a], shared, self.gaps_m, weights, no_feature, no_slope)


def _nearest(
    tree: cKDTree, points_m: np.ndarray, layers_m: np.ndarray, reaches_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which points are within reach of their sweep's nearest surfel, and those surfels."""
    distances_m, nearest = tree.query(np.column_stack([points_m, layers_m]), distance_upper_bound=reaches_m.max())
    matched = np.flatnonzero(distances_m < np.append(reaches_m, 0)[nearest])
    return matched, nearest[matched]


def neighbours(shot: Shot, among: Sequence[Shot], steps: Sequence[int]) -> list[Shot]:
    """The captures so many places after (or, if negative, before) a shot, among some that are in order of time."""
    before, after = bisect_left(among, shot.time_s, key=_TIME), bisect_right(among, shot.time_s, key=_TIME)
    places = [after + step - 1 if step > 0 else before + step for step in steps]
    return [among[k] for k in places if 0 <= k < len(among) and abs(among[k].time_s - shot.time_s) < LONGEST_GAP_S]


def windows(clouds: Mapping[Shot, Surfels], pairs: Sequence[Pair], features: Sequence[Features] = ()) -> list[Window]:
    pairs = [pair for pair in pairs if all(len(clouds[shot].stamps_s) for shot in pair)]
    features = [group for group in features if len(group.rays)]
    times_s = np.array([pair[0].time_s for pair in pairs] + [group.anchor.time_s for group in features])
    if not len(times_s):
        return []
    span_s = np.ptp(times_s) + 1e-6
    slots = ((times_s - times_s.min()) / span_s * 2 * np.ceil(span_s / (2 * _WINDOW_S))).astype(int)  # an even count
    of_pairs, of_features = np.split(slots, [len(pairs)])
    return [
        Window(
            clouds,
            [pairs[k] for k in np.flatnonzero(of_pairs == slot)],
            [features[k] for k in np.flatnonzero(of_features == slot)],
        )
        for slot in np.unique(slots)
    ]
