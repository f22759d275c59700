"""`raster.drawing.Drawing` on a GPU."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.formula import Term, Value, Values
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.array import empty
from drivesim.compute.gpu.parts import Parts, Place, partwise
from drivesim.compute.gpu.source import Table
from drivesim.compute.simd import LANES
from drivesim.raster.blender import Blender
from drivesim.raster.drawing import Layer, LayerGradient
from drivesim.raster.gpu.compositors import Compositor, compositor
from drivesim.raster.gpu.lists import listed, new_boxes, store_box
from drivesim.raster.projection import Projector

_LANE_BITS = 2 ** np.arange(LANES, dtype=np.float32)
_NO_CHOICE = np.zeros(1, np.int32)


class DeviceDrawing:
    """Takes only the shape of `alpha`: `image` and `alpha` are new arrays on the device in use."""

    def __init__(
        self, projector: Projector, blender: Blender, layers: Sequence[Layer], rays: Array, image: Array, alpha: Array
    ) -> None:
        self._device, self._projector, self._compositor = gpu.current(), projector, compositor(blender)
        self._groups, self._sizes = [layer.groups for layer in layers], [layer.size for layer in layers]
        self._tables = _by_kind([layer.tables for layer in layers])
        count = sum(self._groups) * LANES
        boxes, packed = new_boxes(count), [empty((count, width)) for width in self._compositor.widths]
        if count:
            self._settings = gpu.placed(np.stack([layer.settings for layer in layers]))
            picks = [layer.chosen for layer in layers]
            chosen = np.concatenate(picks) if any(map(len, picks)) else gpu.resident(_NO_CHOICE)
            counts = np.array([*map(len, picks)])
            starts = np.where(counts > 0, counts.cumsum() - counts, -1)
            own = Parts(self._groups, (self._sizes, starts), self._tables)
            _projection(projector, self._compositor)(own, self._settings, chosen, *boxes, *packed)
        lists = listed(boxes, alpha.shape, self._compositor.tile_px)
        self.image, self.alpha, self._kept = self._compositor.forward(packed, lists, rays, alpha.shape)

    def backward(self, by_image: Array, by_alpha: Array, gradients: Sequence[Any]) -> list[LayerGradient]:
        """Every group's gradients are written, into tables on the device."""
        with gpu.using(self._device):
            pulls = self._compositor.backward(self._kept, gpu.placed(by_image), gpu.placed(by_alpha))
            sums = empty((1 + self._projector.learned_settings, sum(self._groups), LANES))
            if sums.size:
                own = Parts(self._groups, (self._sizes,), (*self._tables, *_by_kind(gradients)))
                _unprojection(self._projector, self._compositor, len(self._tables))(own, self._settings, sums, *pulls)
            touched = (sums[0] * gpu.resident(_LANE_BITS)).sum(1).astype(np.int32)
        spans = [slice(*ends) for ends in pairwise([0, *accumulate(self._groups)])]
        learns, nothing = self._projector.learned_settings, np.empty(0)
        return [LayerGradient(touched[own], sums[1:, own].sum((1, 2)) if learns else nothing) for own in spans]


def _by_kind(tables: Sequence[Any]) -> list[list[Array]]:
    """From each layer's table or tables, to all layers' first, second and so on."""
    each = (own if isinstance(own, tuple) else (own,) for own in tables)
    return [[*map(gpu.resident, kind)] for kind in zip(*each, strict=True)]


def _places(widths: Sequence[int]) -> list[tuple[int, int]]:
    """The table and the column of each value, where tables hold so many each."""
    return [(table, column) for table, width in enumerate(widths) for column in range(width)]


def _cells(tables: Sequence[Table], group: Term, lane: Term) -> list[tuple[Table, Values]]:
    """Where each of a Gaussian's values is, in tables of records or in one table of groups."""
    places, row = _places([table.shape[1] for table in tables]), group * LANES + lane
    return [(tables[k], (row, column) if len(tables[k].shape) == 2 else (group, column, lane)) for k, column in places]


def _read(projector: Projector, tables: Sequence[Table], group: Term, lane: Term) -> Values:
    """As `projector.read` does."""
    planes = projector.read.result(tables, None)
    if len(tables[0].shape) == 2 or len(tables) == 1:
        return [table[cell] for table, cell in _cells(tables, group, lane)[: len(planes)]]
    return [table.columns(len(own), group, lane) for table, own in zip(tables, planes, strict=True)]


@cache
def _projection(projector: Projector, compositor: Compositor) -> Callable[..., None]:
    def project(place: Place, own: Parts, views: Table, chosen: Table, *results: Table) -> None:
        (size, start), boxes, packed = own.numbers, [*results[:3]], results[3:]
        group: Value = np.where(start < 0, place.group, chosen.whole(start + place.group))
        gaussian, view = _read(projector, own.arrays, group, place.lane), views.columns(projector.settings, place.part)
        splat = projector.project(gaussian, view)
        visible = splat.visible & projector.nearby(gaussian, view) & (group * LANES + place.lane < size)
        store_box(boxes, place.item, splat.window_px, splat.depth_m, visible, compositor.tile_px)
        for (table, column), value in zip(_places(compositor.widths), compositor.pack(splat.row), strict=True):
            packed[table].store((place.item, column), value, visible)

    return partwise(project)


@cache
def _unprojection(projector: Projector, compositor: Compositor, inputs: int) -> Callable[..., None]:
    """So many `inputs` come before the tables of gradients."""

    def unproject(place: Place, own: Parts, views: Table, sums: Table, *by_splat: Table) -> None:
        (layer, group, lane, at), (size,) = place, own.numbers
        gaussian, view = _read(projector, own.arrays[:inputs], group, lane), views.columns(projector.settings, layer)
        pulls: list[Value] = [by_splat[table][at, column] for table, column in _places(compositor.pull_widths)]
        by_row = compositor.unpack(projector.project(gaussian, view).row, pulls)
        by_gaussian, by_settings = projector.unproject(gaussian, view, by_row)
        for (table, cell), value in zip(_cells(own.arrays[inputs:], group, lane), by_gaussian, strict=False):
            table.store(cell, value, group * LANES + lane < size if len(table.shape) == 2 else None)
        drawn = np.where(projector.drawn(by_row), 1.0, 0.0)
        for k, value in enumerate((drawn, *by_settings[: projector.learned_settings])):
            sums[k, at // LANES, lane] = value

    return partwise(unproject)
