"""Making an actor sit in a scene's light: its brightness, and the shadow under it."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from drivesim.geometry.boxes import VEHICLES
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.gaussians import COLOUR, OPACITY, SHEEN, Gaussians
from drivesim.scene.graph import Scene
from drivesim.scene.rows import visual_rows

Colour = tuple[float, float, float]
DAYLIGHT: Colour = (0.45, 0.45, 0.45)  # the sRGB of a road, in a photo that is exposed as usual

_AROUND_M = 2.0
# The ground's colour is part light and part what it is made of, so only this power of it is put down to the light.
_BRIGHTNESS_POWER, _TINT_POWER, _MOST_GAIN = 0.7, 0.4, 1.4
_FILM_SPACING_M, _FILM_LIFT_M, _PENUMBRA_M = 0.2, 0.03, 0.4
_maps: WeakKeyDictionary[Gaussians, np.ndarray] = WeakKeyDictionary()


def light_along(scene: Scene, path: Trajectory) -> Colour:
    """The usual colour of the ground around a path."""
    if shelf := scene.stretches:
        scene = shelf.ask(int(shelf.owner(path.positions_m[len(path.times_s) // 2, :2]))).result()
    ground, terrain = scene.ground.visual, scene.terrain
    if ground not in _maps:
        groups = ground.groups
        nodes = terrain.nearest_node(np.stack([groups[:, 0].ravel(), groups[:, 1].ravel()], 1))
        cells, weights = np.ravel_multi_index(nodes, terrain.heights_m.shape), expit(groups[:, OPACITY].ravel())
        planes = [*(weights * plane.ravel().clip(0, 1) for plane in groups[:, COLOUR].swapaxes(0, 1)), weights]
        sums = np.stack([np.bincount(cells, plane, terrain.heights_m.size) for plane in planes], 1, dtype=float)
        sums = sums / np.maximum(sums[:, 3:], 1)  # so that finely fitted spots count no more than others
        blur = _AROUND_M / terrain.spacing_m
        _maps[ground] = ndimage.gaussian_filter(sums.reshape(*terrain.heights_m.shape, 4), (blur, blur, 0), truncate=2)
    total = _maps[ground][terrain.nearest_node(path.positions_m[:, :2])].sum(0)
    return tuple(np.maximum(total[:3] / total[3], 0.01).tolist()) if total[3] > 1e-6 else DAYLIGHT


def relit(visual: Gaussians, was: Colour, now: Colour) -> Gaussians:
    ratios = np.divide(now, was)
    brightness = np.mean(now) / np.mean(was)
    gains = min(brightness**_BRIGHTNESS_POWER, _MOST_GAIN) * (ratios / brightness).clip(0.7, 1.4) ** _TINT_POWER
    groups, gains = visual.groups.copy(), gains.astype(np.float32)[:, None]
    groups[:, COLOUR] *= gains
    groups[:, SHEEN] *= gains.repeat(3, 0)
    return replace(visual, groups=groups)


def contact_shadow(label: str, size_m: tuple[float, float, float], clearance_m: float) -> np.ndarray:
    """Rows of exactly black, flat Gaussians, which is how labels and weather know a shadow."""
    half_m, height_m = np.divide(size_m[:2], 2), _FILM_LIFT_M - clearance_m - size_m[2] / 2
    if label not in VEHICLES:  # on the centre line, where the strides of two legs cancel
        means_m = np.outer((-0.3, 0, 0.3), (half_m[0], 0, 0)) + np.array([0, 0, height_m])
        return visual_rows(means_m, (*(half_m * (0.35, 0.6)), 0.01), np.eye(3), 0.4, 0.0)
    counts = np.ceil((half_m + _PENUMBRA_M) / _FILM_SPACING_M)
    xy_m = np.stack(np.meshgrid(*(np.arange(-n, n + 1) * _FILM_SPACING_M for n in counts)), -1).reshape(-1, 2)
    outside_m = np.linalg.norm(np.maximum(abs(xy_m) - (half_m - _PENUMBRA_M), 0), axis=1)
    opacities = 0.65 * np.exp(-((outside_m / (1.05 * _PENUMBRA_M)) ** 2))
    means_m = np.column_stack([xy_m, np.full(len(xy_m), height_m)])
    rows = visual_rows(means_m, (0.65 * _FILM_SPACING_M, 0.65 * _FILM_SPACING_M, 0.01), np.eye(3), 0.5, 0.0)
    rows[:, OPACITY] = logit(opacities)
    return rows[opacities > 0.01]
