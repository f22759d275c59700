"""Residuals of features: where they reproject, and how far they lie from the LiDAR's surfaces."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drivesim.fitting.alignment.equations import DEPTH_DAMPING, Rows, robust_weights
from drivesim.fitting.alignment.features import Features
from drivesim.fitting.alignment.motion import rotate

_SIGMA_PX = 0.3
_TIE_SIGMA_M = 0.04
_INVERSE_DEPTHS = (1 / 2000, 1 / 0.5)


class Ties(NamedTuple):
    """The planes that some features lie on."""

    features: np.ndarray
    views: np.ndarray
    centres_m: np.ndarray
    normals: np.ndarray


class Bundle:
    """Several images' features in flat arrays. Their views are numbered as in `shots`."""

    def __init__(self, groups: Sequence[Features]) -> None:
        self.groups = groups
        self.shots = sorted({shot for group in groups for shot in (group.anchor, *group.targets)})
        number = {shot: k for k, shot in enumerate(self.shots)}
        counts = [len(group.rays) for group in groups]
        self.starts = np.cumsum([0, *counts])
        self.anchors = np.repeat([number[group.anchor] for group in groups], counts)
        self.rays = np.concatenate([group.rays for group in groups])
        self.inverse_depths = np.concatenate([group.inverse_depths for group in groups])
        sightings, eyes_m = [], []
        for group, start in zip(groups, self.starts, strict=False):
            row, column = np.nonzero(np.isfinite(group.seen[..., 0]))
            targets = np.array([number[shot] for shot in group.targets])
            sightings.append((start + row, targets[column], group.seen[row, column], group.focals_px[column]))
            if group.eyes_m is not None:
                eyes_m.append((group.eyes_m[:, 0], group.eyes_m[row, 1 + column]))
        self._eyes_m = [np.concatenate(part) for part in zip(*eyes_m, strict=True)]  # of anchors, then of sightings
        self.features, self.targets, self.seen, self.focals_px = map(np.concatenate, zip(*sightings, strict=True))
        self.errors_px = np.zeros(len(self.features))

    def place(self, scene_from_camera: np.ndarray) -> None:
        """Take the poses of `shots`."""
        rotations, origins_m = scene_from_camera[:, :3, :3], scene_from_camera[:, :3, 3]
        rays = np.column_stack([self.rays, np.ones(len(self.rays))])
        self.origins_m, self.directions = origins_m[self.anchors], rotate(rotations[self.anchors], rays)
        self._axes = rotations[self.targets].mT
        self._far = rotate(self._axes, self.directions[self.features])
        if self._eyes_m:
            self.origins_m += rotate(rotations[self.anchors], self._eyes_m[0])
        self._baselines_m = rotate(self._axes, self.origins_m[self.features] - origins_m[self.targets])
        if self._eyes_m:
            self._baselines_m -= self._eyes_m[1]

    @property
    def points_m(self) -> np.ndarray:
        return self.origins_m + self.directions / self.inverse_depths[:, None]

    def triangulate(self, slack: float, ties: Ties | None = None) -> None:
        """One step towards the best depths for the present poses."""
        _, _, errors_px, slopes, weights = self._reproject(slack)
        count = len(self.rays)
        gradient = np.bincount(self.features, weights * np.vecdot(slopes, errors_px), count)
        stiffness = np.bincount(self.features, weights * np.vecdot(slopes, slopes), count) + DEPTH_DAMPING
        if ties is not None:
            gaps_m, slopes, weights = self._gaps(ties, slack)
            gradient[ties.features] += weights * slopes * gaps_m
            stiffness[ties.features] += weights * slopes**2
        self.inverse_depths = np.clip(self.inverse_depths - gradient / stiffness, *_INVERSE_DEPTHS)
        for group, start in zip(self.groups, self.starts, strict=False):
            group.inverse_depths[:] = self.inverse_depths[start : start + len(group.rays)]

    def rows(self, slack: float, ties: Ties | None) -> Rows:
        projected, scales, errors_px, slopes, weights = self._reproject(slack)
        self.errors_px = np.linalg.norm(errors_px, axis=1)
        gradients = self._axes[:, :2] - projected[:, :, None] * self._axes[:, 2:]
        gradients *= (scales * self.inverse_depths[self.features])[:, None, None]
        features, points_m = self.features.repeat(2), self.points_m
        rows = Rows(
            self.anchors[features],
            self.targets.repeat(2),
            points_m[features],
            gradients.reshape(-1, 3),
            errors_px.ravel(),
            weights.repeat(2),
            features,
            slopes.ravel(),
        )
        if ties is None:
            return rows
        gaps_m, slopes, weights = self._gaps(ties, slack)
        tied = ties.features
        more = Rows(self.anchors[tied], ties.views, points_m[tied], ties.normals, gaps_m, weights, tied, slopes)
        order = np.argsort(np.concatenate([features, tied]), kind="stable")
        return Rows(*(np.concatenate(pair)[order] for pair in zip(rows, more, strict=True)))

    def sound_points(self) -> tuple[np.ndarray, np.ndarray]:
        """The features that at least two other images confirm and place to within 5%, and their anchors' frames."""
        _, _, errors_px, slopes, weights = self._reproject(1)
        count = len(self.rays)
        agreeing = np.bincount(self.features, np.hypot(*errors_px.T) < 2 * _SIGMA_PX, count)
        stiffness = np.bincount(self.features, weights * np.vecdot(slopes, slopes), count)
        sound = (agreeing >= 2) & (stiffness * (0.05 * self.inverse_depths) ** 2 > 1)
        return self.points_m[sound], np.array([shot.frame for shot in self.shots])[self.anchors[sound]]

    def _reproject(self, slack: float) -> tuple[np.ndarray, ...]:
        scaled = self._far + self._baselines_m * self.inverse_depths[self.features, None]
        depths = np.maximum(scaled[:, 2], 0.05)
        projected, scales = scaled[:, :2] / depths[:, None], self.focals_px / depths
        errors_px = (projected - self.seen) * self.focals_px[:, None]
        slopes = (self._baselines_m[:, :2] - projected * self._baselines_m[:, 2:]) * scales[:, None]
        weights = robust_weights(np.hypot(*errors_px.T) / slack, _SIGMA_PX) * (scaled[:, 2] > 0.05)
        return projected, scales, errors_px, slopes, weights

    def _gaps(self, ties: Ties, slack: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        gaps_m = np.vecdot(ties.normals, self.points_m[ties.features] - ties.centres_m)
        slopes = -np.vecdot(ties.normals, self.directions[ties.features]) / self.inverse_depths[ties.features] ** 2
        return gaps_m, slopes, robust_weights(gaps_m / slack, _TIE_SIGMA_M)
