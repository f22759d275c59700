"""Holding the camera Gaussians to what else is known of the world. The photos alone would accept floaters."""

from collections.abc import Sequence

import numpy as np

from drivesim.fitting.evidence import Evidence, belongs
from drivesim.fitting.free_space import FreeSpace, in_view
from drivesim.fitting.growth import COVERAGE
from drivesim.fitting.optimiser import Trainee
from drivesim.fitting.seeding.visual import FIRST_ACTOR, SKY, STATIC, key_photos
from drivesim.fitting.shadows import lift_shadow, shadow_reach_m
from drivesim.geometry.poses import invert, transform
from drivesim.scene.gaussians import MEAN

_MIN_COVERAGE_PX = 0.3  # summed over the photos since the last round
_SEEN_THROUGH = 3  # sweeps
_ACTOR_MARGIN_M = 0.35


class Gardener:
    """Works on the nodes of a VisualFit, between rounds of growth."""

    def __init__(self, evidence: Evidence, space: FreeSpace) -> None:
        self._evidence, self._space = evidence, space
        self._parked = [track for track in evidence.tracks if track.name in evidence.parked]
        self._photos = list(dict.fromkeys([*key_photos(evidence), *evidence.photos]))  # key ones settle most points

    def lift_shadows(self, ground: Trainee) -> None:
        if self._parked:
            rows = ground.gaussians.rows()
            for track in self._parked:
                lift_shadow(rows, track)
            ground.gaussians = ground.gaussians.with_rows(rows)

    def weed(self, nodes: Sequence[Trainee], thorough: bool) -> list[np.ndarray]:
        """Which of each node's Gaussians to keep. The `thorough` tests take a while."""
        keeps = [(node.tally(COVERAGE) > _MIN_COVERAGE_PX) | (k == SKY) for k, node in enumerate(nodes)]
        tracks = self._evidence.tracks
        margins_m = [*[0.0] * len(tracks), *map(shadow_reach_m, tracks)]
        for k, (track, margin_m) in enumerate(zip(tracks + tracks, margins_m, strict=True), FIRST_ACTOR):
            half_m = np.divide(track.size_m, 2) + _ACTOR_MARGIN_M + margin_m
            keeps[k] &= (abs(nodes[k].gaussians.rows()[:, MEAN]) < half_m).all(1)
        if thorough:
            means_m = np.stack([nodes[STATIC].gaussians.column(axis) for axis in range(3)], 1)
            through, hit = self._space.votes(means_m)
            keeps[STATIC] &= ((through < _SEEN_THROUGH) | (hit > 0)) & in_view(means_m, self._photos)
            for track in self._parked:  # or it would leave a ghost when it is taken away
                world_from_box = track.path.world_from_body[0]
                near = np.flatnonzero(abs(means_m[:, 0] - world_from_box[0, 3]) < max(track.size_m))
                keeps[STATIC][near] &= ~belongs(track, transform(invert(world_from_box), means_m[near]))
        return keeps
