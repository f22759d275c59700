"""The kernels of `road`, `mirror` and `streaks`, around the same code for one pixel."""

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.formula import Term, Values, mix
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.array import empty
from drivesim.compute.gpu.launch import gridwise
from drivesim.compute.gpu.source import Table, traced
from drivesim.raster.gpu.folding import TILE_PX, Fold
from drivesim.raster.gpu.lists import listed, new_boxes, store_box
from drivesim.weather import mirror, road, streaks


@gridwise
def _mark(y: Term, x: Term, marks: Table, rays: Table, ranges_m: Table, on_ground: Table, *tables: Table) -> None:
    (place, maps, textures), range_m, share = tables, ranges_m[y, x], on_ground[y, x]
    found = traced(road.marks_at)(rays.planes(3, y, x), range_m, share, place.planes(6), maps, textures)
    for k, mark in enumerate(found):
        marks[k, y, x] = np.where(share > road.LEAST_GROUND, mark, 0.0 if k else range_m)


def marked(
    rays: Array, range_m: Array, on_ground: Array, place: Values, maps: np.ndarray, textures: np.ndarray
) -> Array:
    marks = empty((len(road.Marks._fields), *range_m.shape))
    _mark(range_m.shape, marks, rays, range_m, on_ground, np.array(place), gpu.resident(maps), gpu.resident(textures))
    return marks


@gridwise
def _trace(y: Term, x: Term, found: Table, planes: Table, ends_px: Table) -> None:
    v, u = traced(mirror.mirrored_pixel)(planes, ends_px, y, x)
    for c in range(3):
        found[c, y, x] = np.where(planes[3, y, x] > mirror.LEAST_MIRRORED, planes[c, v, u], planes[c, y, x])


def mirrored(planes: Array, ends_px: Array) -> Array:
    found = empty((3, *planes.shape[1:]))
    _trace(planes.shape[1:], found, planes, ends_px)
    return found


@gridwise
def _bound(n: Term, _: Term, rows: Table, light: Table, *boxes: Table) -> None:
    *ends_px, radius_px = rows.columns(5, n)
    window_px = []
    for start, end, side in zip(ends_px[:2], ends_px[2:], light.shape[:0:-1], strict=True):
        low, high = np.minimum(start, end) - 0.5 - radius_px, np.maximum(start, end) - 0.5 + radius_px
        window_px += [np.maximum(np.ceil(low), 0.0), np.minimum(np.floor(high), side - 1.0)]
    visible = (window_px[0] <= window_px[1]) & (window_px[2] <= window_px[3])
    store_box([*boxes], n, window_px, n + 1.0, visible, TILE_PX)  # later ones go over earlier ones


def _begin(y: Term, x: Term, light: Table, inverse_range: Table) -> tuple[Values, Values]:
    return light.planes(3, y, x), (x + 0.5, y + 0.5, inverse_range[y, x])


def _cover(colour: Values, row: Values, pixel: Values) -> tuple[Values, Values]:
    shape = traced(streaks.profile)(row[2] - row[0], row[3] - row[1], row[4], row[5])
    opacity = traced(streaks.opacity_at)(pixel[0] - row[0], pixel[1] - row[1], shape)
    opacity = np.where((opacity > 0) & (pixel[2] < row[6]), np.minimum(opacity, 1.0), 0.0)
    return [mix(own, other, opacity) for own, other in zip(colour, row[7:], strict=True)], ()


def _end(y: Term, x: Term, colour: Values, light: Table, _: Table) -> None:
    for c, value in enumerate(colour):
        light[c, y, x] = value


_streaks = Fold("streaks", 10, _begin, _cover, _end)


def draw_rows(light: Array, inverse_range: Array, rows: Array) -> None:
    if len(rows):
        rows, boxes = gpu.placed(rows), new_boxes(len(rows))
        _bound((len(rows), 1), rows, light, *boxes)
        _streaks(light.shape[1:], listed(boxes, light.shape[1:], TILE_PX), rows, rows, light, inverse_range)
