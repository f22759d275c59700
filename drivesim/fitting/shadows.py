"""Keeping each actor's shadow with the actor, so that it goes where that goes and leaves clean road behind."""

import numpy as np

from drivesim.geometry.boxes import VEHICLES, Track
from drivesim.geometry.poses import invert, transform
from drivesim.scene.gaussians import COLOUR, MEAN, OPACITY, SHEEN
from drivesim.scene.rows import visual_rows

_SPACING_M = 0.3
_RING_M = 1.5  # of road around a shadow, which tells what colour the road under it is


def shadow_reach_m(track: Track) -> float:
    """How far beyond its box an actor's shadow is looked for: enough for a sun 45 degrees up."""
    return min(track.size_m[2], 2.0)


def _outside_m(track: Track, points_box_m: np.ndarray) -> np.ndarray:
    """From above, the distance to the box."""
    return np.linalg.norm(np.maximum(abs(points_box_m[:, :2]) - np.divide(track.size_m[:2], 2), 0), axis=1)


def film(track: Track) -> np.ndarray:
    """Black Gaussians on the ground, dense under a vehicle and else faint, for its shadow to grow from."""
    reach_m = shadow_reach_m(track)
    x_m, y_m = np.meshgrid(
        *(np.arange(-side_m / 2 - reach_m, side_m / 2 + reach_m, _SPACING_M) for side_m in track.size_m[:2])
    )
    means_m = np.stack([x_m.ravel(), y_m.ravel(), np.full(x_m.size, 0.03 - track.size_m[2] / 2)], 1)
    rows = visual_rows(means_m, (0.6 * _SPACING_M, 0.6 * _SPACING_M, 0.01), np.eye(3), 0.05, 0.0)
    rows[_outside_m(track, means_m) == 0, OPACITY] = 0.5 if track.label in VEHICLES else -2
    return rows[_outside_m(track, means_m) < reach_m]


def lift_shadow(ground: np.ndarray, track: Track) -> None:
    """Brighten the ground's rows around a parked vehicle to the road's colour, in place.

    The photos cannot tell whose that shadow is. Once the ground no longer explains it, the vehicle's film has to.
    """
    world_from_box, reach_m = track.path.world_from_body[0], shadow_reach_m(track)
    near = np.flatnonzero(abs(ground[:, 0] - world_from_box[0, 3]) < max(track.size_m) + reach_m + _RING_M)
    outside_m = _outside_m(track, transform(invert(world_from_box), ground[near, MEAN]))
    brightness = ground[near, COLOUR].mean(1)
    ring = np.flatnonzero((outside_m > reach_m) & (outside_m < reach_m + _RING_M) & (ground[near, OPACITY] > -1))
    if track.label in VEHICLES and len(ring) >= 10:
        ring = ring[np.argsort(brightness[ring], kind="stable")]
        road = ground[near[ring[len(ring) // 4 : len(ring) // 2]], COLOUR].mean(0)  # below the middle: no paint or kerb
        dark = near[(outside_m < reach_m) & (brightness < 0.9 * road.mean())]
        ground[dark, COLOUR], ground[dark, SHEEN] = road, 0
