"""What lies behind fog of a known density, and what to guess where too little comes through."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from drivesim.compute.formula import mix
from drivesim.fitting.evidence import Photo, Sweep
from drivesim.fitting.restore.remedy import evenly
from drivesim.fitting.restore.visibility import Sight, like_air, whiteness
from drivesim.fitting.seeding.depth import FARTHEST_M
from drivesim.geometry.poses import invert, transform
from drivesim.scene.gaussians import COLOUR, MEAN, SEEN_FROM, SHEEN, Gaussians
from drivesim.sensors.camera import Camera
from drivesim.sensors.pixels import pixel_rays
from drivesim.weather.colour import linear_from_srgb, srgb_from_linear

VISIBLE_DEPTH = math.log(20)  # the optical depth of a path as long as the visibility
_HALF_TRUSTED = 0.06  # the transmission at which a colour counts as much as the guess
_SKYLINE = 0.05  # the sine of the elevation under which something is taken to stand, unseen
_HORIZON, _HIGH_SKY = np.array([0.86, 0.91, 0.98]), np.array([0.62, 0.76, 0.96])  # the guess for the sky


@dataclass(frozen=True, eq=False)
class Veil:
    per_m: float
    usual: np.ndarray  # the mean sRGB colour of what is plainly seen

    @classmethod
    def of(cls, per_m: float, sights: Sequence[Sight], airlights: np.ndarray) -> Veil:
        colours = [np.full((1, 3), 0.4)]
        for sight, airlight in evenly(list(zip(sights, airlights, strict=True)), 12):
            plain = (sight.range_m > 0) & (sight.range_m * per_m < VISIBLE_DEPTH / 2)
            colours.append(_unveiled(sight.light[plain], airlight, np.exp(-per_m * sight.range_m[plain])))
        return cls(per_m, np.concatenate(colours).mean(0))

    def seeds(
        self,
        photo: Photo,
        grid: Camera,
        inverse_depth: np.ndarray,
        pixels: np.ndarray,
        airlight: np.ndarray,
        measured: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `Remedy.seeded`. Beyond what the LiDAR `measured`, how pale a thing is tells about how far off it is."""
        assert photo.sky is not None
        rays, light = pixel_rays(grid.grid), linear_from_srgb(pixels).astype(np.float32)
        lengths, size_px = np.linalg.norm(rays, axis=-1), (grid.width_px, grid.height_px)
        rise, range_m = rays @ photo.world_from_camera[2, :3] / lengths, lengths / inverse_depth
        measured, sky = (cv2.resize(mask.view(np.uint8), size_px) for mask in (measured, photo.sky))
        farthest_m = whiteness(light, airlight) / self.per_m
        darkest_m = cv2.erode(farthest_m, np.ones((5, 5)))
        slack_m = np.quantile((darkest_m - range_m)[measured > 0], 0.7) if measured.any() else 0  # nothing is black
        on_ground = (rise < -0.02) & (darkest_m * self.per_m < VISIBLE_DEPTH)
        guess_m = np.clip(range_m, darkest_m - slack_m, farthest_m).clip(2, FARTHEST_M)
        range_m = np.where((measured > 0) | on_ground, range_m, guess_m)
        kept = np.exp(-self.per_m * range_m)
        colours = mix(_unveiled(light, airlight, kept), self.usual * photo.gain, _doubt(kept))
        high = cv2.dilate(sky, np.ones((3, 3))) > 0
        colours[high] = photo.gain * mix(_HORIZON, _HIGH_SKY, np.clip(2 * rise[high, None], 0, 1))
        return (lengths / range_m).astype(np.float32), colours

    def doubted(self, part: Gaussians, photos: Sequence[Photo]) -> Gaussians:
        """What was only ever seen deep in the fog gives way to the guess, and counts as unobserved."""
        rows = part.rows()
        range_m = np.full(len(rows), np.inf, np.float32)
        for photo in photos:
            local_m = transform(invert(photo.world_from_camera).astype(np.float32), rows[:, MEAN])
            distance_m = np.sqrt(np.einsum("ij,ij->i", local_m, local_m))
            np.minimum(range_m, distance_m, out=range_m, where=photo.camera.project(local_m)[1])
        fitted = rows[:, SEEN_FROM].any(1) & (range_m < 2 * FARTHEST_M)  # neither a guess already, nor the sky
        doubt = _doubt(np.exp(-self.per_m * range_m)) * fitted[:, None]
        rows[:, COLOUR], rows[:, SHEEN] = mix(rows[:, COLOUR], self.usual, doubt), rows[:, SHEEN] * (1 - doubt)
        rows[(range_m * self.per_m > VISIBLE_DEPTH) & (range_m < np.inf), SEEN_FROM] = 0
        return part.with_rows(rows)


def _unveiled(light: np.ndarray, airlight: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """sRGB [..., 3], from the light that arrived and the share of a thing's own that is in it."""
    return srgb_from_linear(np.clip(airlight + (light - airlight) / np.maximum(kept, 1e-3)[..., None], 0, 1))


def _doubt(kept: np.ndarray) -> np.ndarray:
    """A Wiener filter's weight for the guess, [..., 1]."""
    return 1 / (1 + (kept[..., None] / _HALF_TRUSTED) ** 2)


def open_air(sight: Sight, airlight: np.ndarray) -> np.ndarray:
    """bool, of the sight's size: what is taken for sky."""
    high = pixel_rays(sight.camera.grid) @ sight.photo.world_from_camera[2, :3] > _SKYLINE
    sky = like_air(sight.light, airlight) & high & (sight.range_m == 0)
    return cv2.morphologyEx(sky.astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5))) > 0


def undimmed(sweeps: Sequence[Sweep], per_m: float) -> tuple[Sweep, ...]:
    """With the intensities of clear air, if they do fade with range: some LiDARs make up for that themselves."""

    def depths(sweep: Sweep) -> np.ndarray:
        return per_m * np.linalg.norm(sweep.scan.points_m, axis=1)

    def brightened(sweep: Sweep) -> Sweep:
        intensity = np.minimum(sweep.scan.intensity * np.exp(np.minimum(2 * depths(sweep), 4)), 1)
        return replace(sweep, scan=replace(sweep.scan, intensity=intensity))

    depth, intensity = np.hstack([(depths(sweep), sweep.scan.intensity) for sweep in evenly(sweeps, 8)])
    if not len(depth):
        return tuple(sweeps)
    near, far = depth <= np.quantile(depth, 0.3), depth >= np.quantile(depth, 0.8)
    half_faded = np.quantile(intensity[near], 0.9) * np.exp(np.median(depth[near]) - np.median(depth[far]))
    return tuple(map(brightened, sweeps) if np.quantile(intensity[far], 0.9) < half_faded else sweeps)
