"""Water and snow on the ground: where they lie, and what they do to light."""

from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numba import uint32
from scipy import ndimage
from scipy.spatial import KDTree

from drivesim.compute import gpu
from drivesim.compute.buffers import scratch
from drivesim.compute.formula import Value, Values, mix, ramp
from drivesim.compute.jit import inline, kernel
from drivesim.compute.threads import parallel_for
from drivesim.scene.gaussians import COLOUR, MEAN, OPACITY
from drivesim.scene.graph import Node, Scene
from drivesim.weather.chance import TEXTURE_PX, texture

WATER_INDEX = 1.33
SOAKED_MM = 1.2  # a road's texture is under water from here on
LEAST_GROUND = 0.02  # of a pixel, for it to have marks
_TEXELS_PER_M = 6.0, 23.0  # of the hollows, and of the grain
_LANE_M, _TRACK_M = 3.5, 1.6
_maps: WeakKeyDictionary[Node, tuple[np.ndarray, np.ndarray]] = WeakKeyDictionary()  # by `static`, which edits share


class Marks(NamedTuple):
    """What is known of the ground where a ray meets it."""

    range_m: Value
    hollow: Value  # a normal variate, as is the next
    grain: Value
    left_m: Value  # of the logged path
    open: Value  # to the sky, from 0 to 1
    paved: Value


def fresnel(cosine: Value) -> tuple[Value, Value]:
    """Water's reflectance for both polarisations, s and p."""
    inside = np.sqrt(1 - (1 - cosine * cosine) * WATER_INDEX**-2)
    s = (cosine - WATER_INDEX * inside) / (cosine + WATER_INDEX * inside)
    p = (WATER_INDEX * cosine - inside) / (WATER_INDEX * cosine + inside)
    return s * s, p * p


def wet_albedo(albedo: Value) -> Value:
    """Light that the water's surface turns back has another chance to be absorbed (Lekner and Dorf)."""
    return albedo * (1 - 0.47) / (1 - 0.47 * np.minimum(albedo, 1.0))


def grassiness(colours: np.ndarray) -> np.ndarray:
    """From 0 for asphalt and stone to 1 for grass, leaves and soil, which lack blue or, in shade, are still green."""
    red, green, blue = np.moveaxis(colours, -1, 0)
    return np.maximum(ramp(2 * blue / (red + green), 0.92, 0.75), ramp(2 * green / (red + blue), 1.03, 1.12))


def _rut(marks: Marks) -> Value:
    """1 where wheels run: in the logged lane, and one to each side."""
    lanes = marks.left_m * (1 / _LANE_M)
    from_middle_m = abs(lanes - np.floor(lanes + 0.5)) * _LANE_M
    return ramp(abs(from_middle_m - _TRACK_M / 2), 0.5, 0.05) * ramp(abs(lanes), 1.6, 0.3) * marks.paved


def water(marks: Marks, water_mm: Value) -> tuple[Value, Value]:
    """How far the ground is covered by a film of water, and by a puddle."""
    depth_mm = water_mm * (0.4 + 0.6 * marks.open)
    depth_mm = depth_mm * mix(0.08, 1.0, marks.paved)  # soil drains
    level = marks.hollow + 0.12 * marks.grain + 0.5 * _rut(marks) + np.log2(depth_mm + 1e-6) * 0.6
    return np.clip(depth_mm * (1 + 0.2 * marks.hollow) * (1 / SOAKED_MM), 0.0, 1.0), ramp(level, 1.2, 1.7)


def snow(marks: Marks, cover: Value) -> Value:
    """How far the ground is white."""
    kept = cover * (0.7 + 0.3 * marks.open) * (1 - 0.62 * _rut(marks))
    return ramp(kept * (1 + 0.1 * marks.hollow + 0.13 * marks.grain), 0.0, 0.8)


def roofs_m(scene: Scene) -> np.ndarray:
    """On the terrain's nodes: the height of the highest static thing."""
    return _road_maps(scene)[0]


def _road_maps(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """The roofs; and for each node its height, its offset from the logged path, and how open and paved it is."""
    if scene.static not in _maps:
        terrain, rows, poses = scene.terrain, scene.static.visual.rows(), scene.recording.ego.world_from_body
        points_m, roofs = rows[rows[:, OPACITY] > 0, MEAN], terrain.heights_m.astype(np.float32)
        np.maximum.at(roofs, terrain.nearest_node(points_m[:, :2]), points_m[:, 2])
        open_sky = ndimage.gaussian_filter(ramp(roofs - terrain.heights_m, 3.0, 1.5), 1 / terrain.spacing_m)
        nodes_m = terrain.nodes_m()[..., :2]
        nearest = poses[KDTree(poses[:, :2, 3]).query(nodes_m, eps=0.01)[1]]
        left_m = ndimage.uniform_filter(np.vecdot(nodes_m - nearest[..., :2, 3], nearest[..., :2, 1]), 3)
        rows, colours = scene.ground.visual.rows(), np.full((*roofs.shape, 3), 1e-6)
        np.add.at(colours, terrain.nearest_node(rows[:, :2]), rows[:, COLOUR].clip(0.02, 1))
        paved = 1 - grassiness(ndimage.gaussian_filter(colours, 0.4 / terrain.spacing_m, axes=(0, 1)))
        _maps[scene.static] = roofs, np.stack([terrain.heights_m, left_m, open_sky, paved], -1, dtype=np.float32)
    return _maps[scene.static]


@lru_cache(maxsize=4)
def _textures(seed: int) -> np.ndarray:
    noise = np.stack([texture(seed, "hollows", 10, 1.9), texture(seed, "grain", 12, 0.9)], -1)
    return np.pad(noise, ((0, 1), (0, 1), (0, 0)), "wrap")


def ground_marks(
    scene: Scene, eye_m: np.ndarray, rays: np.ndarray, range_m: np.ndarray, on_ground: np.ndarray, seed: int
) -> np.ndarray:
    """`Marks` as planes, for unit rays [3, ...] and about how far they go. Off the ground, only the range is set.

    On it, the range is taken to the terrain, as that of blended Gaussians would let puddles swim.
    """
    place = tuple(map(float, (*eye_m, *scene.terrain.origin_m, 1 / scene.terrain.spacing_m)))
    return _marked(rays, range_m, on_ground, place, _road_maps(scene)[1], _textures(seed))


@gpu.twin("drivesim.weather.gpu.twins")
def _marked(
    rays: np.ndarray, range_m: np.ndarray, on_ground: np.ndarray, place: Values, maps: np.ndarray, textures: np.ndarray
) -> np.ndarray:
    marks, size = scratch((len(Marks._fields), *range_m.shape)), range_m.size
    planes = rays.reshape(3, size), range_m.ravel(), on_ground.ravel(), marks.reshape(-1, size)
    parallel_for(_mark, size, *planes, place, maps, textures, grain=32768)
    return marks


@inline
def _sample(table: np.ndarray, x: float, y: float, channel: int) -> float:
    x, y = min(max(x, 0.0), table.shape[0] - 1.001), min(max(y, 0.0), table.shape[1] - 1.001)
    i, j = uint32(x), uint32(y)
    low = _mix(table[i, j, channel], table[i, j + 1, channel], y - j)
    return _mix(low, _mix(table[i + 1, j, channel], table[i + 1, j + 1, channel], y - j), x - i)


@inline
def _noise(textures: np.ndarray, x_m: float, y_m: float, channel: int) -> float:
    x, y = x_m * _TEXELS_PER_M[channel] / TEXTURE_PX, y_m * _TEXELS_PER_M[channel] / TEXTURE_PX
    return _sample(textures, (x - np.floor(x)) * TEXTURE_PX, (y - np.floor(y)) * TEXTURE_PX, channel)


_mix = inline(mix)


@inline
def marks_at(ray: Values, rough_m: float, on_ground: float, place: Values, maps: Value, textures: Value) -> Values:
    """`place` is the eye, then the maps' origin and their nodes per metre."""
    eye_x_m, eye_y_m, eye_z_m, west_m, south_m, per_m = place
    x_m, y_m = eye_x_m + ray[0] * rough_m, eye_y_m + ray[1] * rough_m
    # A step of Newton's method, damped where the ray skims the ground.
    gap_m = _sample(maps, (x_m - west_m) * per_m, (y_m - south_m) * per_m, 0) - eye_z_m - ray[2] * rough_m
    range_m = rough_m + on_ground * gap_m * ray[2] / (ray[2] ** 2 + 0.002)
    x_m, y_m = eye_x_m + ray[0] * range_m, eye_y_m + ray[1] * range_m
    x, y = (x_m - west_m) * per_m, (y_m - south_m) * per_m
    hollow = _noise(textures, x_m, y_m, 0) / (1 + (range_m / 60) ** 2)  # or it would sparkle far off
    grain = _noise(textures, x_m, y_m, 1) / (1 + (range_m / 20) ** 2)
    return max(range_m, 0.1), hollow, grain, _sample(maps, x, y, 1), _sample(maps, x, y, 2), _sample(maps, x, y, 3)


@kernel
def _mark(
    first: int,
    last: int,
    rays: np.ndarray,
    ranges_m: np.ndarray,
    on_ground: np.ndarray,
    marks: np.ndarray,
    place: Values,
    maps: np.ndarray,
    textures: np.ndarray,
) -> None:
    marks[0, first:last], marks[1:, first:last] = ranges_m[first:last], 0
    for n in range(first, last):
        if on_ground[n] > LEAST_GROUND:
            found = marks_at((rays[0, n], rays[1, n], rays[2, n]), ranges_m[n], on_ground[n], place, maps, textures)
            for k in range(len(found)):
                marks[k, n] = found[k]
