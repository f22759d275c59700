"""`raster.drawing.Drawing` on a GPU."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate, islice, pairwise
from typing import Any

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.formula import Term, Value, Values
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.array import empty
from drivesim.compute.gpu.launch import gridwise
from drivesim.compute.gpu.source import Table
from drivesim.compute.simd import LANES
from drivesim.raster.blending import Blender
from drivesim.raster.drawing import Layer, LayerGradient
from drivesim.raster.gpu.compositors import Compositor, compositor
from drivesim.raster.gpu.lists import listed, new_boxes, store_box
from drivesim.raster.projection import Projector

_LANE_BITS = 2 ** np.arange(LANES, dtype=np.float32)


class DeviceDrawing:
    """Takes only the shape of `alpha`: `image` and `alpha` are new arrays on the device in use."""

    def __init__(
        self, projector: Projector, blender: Blender, layers: Sequence[Layer], rays: Array, image: Array, alpha: Array
    ) -> None:
        self._device, self._projector, self._compositor = gpu.current(), projector, compositor(blender)
        self._layers = [(layer, [*map(gpu.resident, _each(layer.tables))]) for layer in layers]
        self._settings = gpu.placed(np.stack([layer.settings for layer in layers])) if layers else None
        self._firsts = [0, *accumulate(layer.groups for layer in layers)]
        picks = [layer.chosen if len(layer.chosen) else np.arange(layer.groups, dtype=np.int32) for layer in layers]
        count, chosen = self._firsts[-1] * LANES, gpu.placed(np.concatenate([np.zeros(0, np.int32), *picks]))
        boxes, packed = new_boxes(count), [empty((count, width)) for width in self._compositor.widths]
        self._each_layer(_projection, lambda _: (chosen, *boxes, *packed))
        lists = listed(boxes, alpha.shape, self._compositor.tile_px)
        self.image, self.alpha, self._kept = self._compositor.forward(packed, lists, rays, alpha.shape)

    def _each_layer(self, kernels: Callable[..., Any], arguments: Callable[[int], Sequence[Array]]) -> None:
        for k, (layer, tables) in enumerate(self._layers):
            if layer.size:
                widths = tuple(table.shape[1] if table.ndim == 2 else 0 for table in tables)
                first, last = self._firsts[k : k + 2]
                kernel = kernels(self._projector, self._compositor, widths)
                kernel((last - first, LANES), int(layer.size), first, k, self._settings, *tables, *arguments(k))

    def backward(self, by_image: Array, by_alpha: Array, gradients: Sequence[Any]) -> list[LayerGradient]:
        """Every group's gradients are written, into tables on the device."""
        with gpu.using(self._device):
            pulls = self._compositor.backward(self._kept, gpu.placed(by_image), gpu.placed(by_alpha))
            sums = empty((1 + self._projector.learned_settings, self._firsts[-1], LANES))
            self._each_layer(_unprojection, lambda k: (sums, *pulls, *_each(gradients[k])))
            touched, by_group = (sums[0] * gpu.resident(_LANE_BITS)).sum(1).astype(np.int32), sums[1:].sum(2)
        return [LayerGradient(touched[a:b], by_group[:, a:b].sum(1)) for a, b in pairwise(self._firsts)]


def _each(tables: Any) -> tuple[Any, ...]:
    return tables if isinstance(tables, tuple) else (tables,)


def _places(widths: Sequence[int]) -> list[tuple[int, int]]:
    """The table and the column of each value, where tables hold so many each."""
    return [(table, column) for table, width in enumerate(widths) for column in range(width)]


def _read(projector: Projector, tables: Sequence[Table], widths: Sequence[int], group: Term, lane: Term) -> Values:
    """As `projector.read` does. `widths` are those of tables of records, and 0 for tables of groups."""
    planes = projector.read.result(tables, None)
    if widths[0]:
        row = group * LANES + lane
        return [tables[table][row, column] for table, column in _places(widths)[: len(planes)]]
    if len(tables) == 1:
        return tables[0].columns(len(planes), group, lane)
    return [table.columns(len(own), group, lane) for table, own in zip(tables, planes, strict=True)]


@cache
def _projection(projector: Projector, compositor: Compositor, widths: tuple[int, ...]) -> Callable[..., None]:
    def project(group: Term, lane: Term, size: Term, first: Term, layer: Term, views: Table, *tables: Table) -> None:
        given, at = iter(tables), (first + group) * LANES + lane
        own, group = [*islice(given, len(widths))], next(given)[first + group]
        gaussian = _read(projector, own, widths, group, lane)
        boxes, packed, view = [*islice(given, 3)], [*given], views.columns(projector.settings, layer)
        splat = projector.project(gaussian, view)
        visible = splat.visible & projector.nearby(gaussian, view) & (group * LANES + lane < size)
        store_box(boxes, at, splat.window_px, splat.depth_m, visible, compositor.tile_px)
        for (table, column), value in zip(_places(compositor.widths), compositor.pack(splat.row), strict=True):
            packed[table].store((at, column), value, visible)

    return gridwise(project)


@cache
def _unprojection(projector: Projector, compositor: Compositor, widths: tuple[int, ...]) -> Callable[..., None]:
    def unproject(group: Term, lane: Term, size: Term, first: Term, layer: Term, views: Table, *tables: Table) -> None:
        given, at, row = iter(tables), (first + group) * LANES + lane, group * LANES + lane
        gaussian, sums = _read(projector, [*islice(given, len(widths))], widths, group, lane), next(given)
        pulls: list[Value] = [pull for width in compositor.pull_widths for pull in next(given).columns(width, at)]
        view, gradients = views.columns(projector.settings, layer), [*given]
        by_row = compositor.unpack(projector.project(gaussian, view).row, pulls)
        by_gaussian, by_settings = projector.unproject(gaussian, view, by_row)
        for k, value in enumerate(by_gaussian):
            if widths[0]:
                table, column = _places(widths)[k]
                gradients[table].store((row, column), value, row < size)
            else:
                gradients[0][group, k, lane] = value
        drawn = np.where(projector.drawn(by_row), 1.0, 0.0)
        for k, value in enumerate((drawn, *by_settings[: projector.learned_settings])):
            sums[k, first + group, lane] = value

    return gridwise(unproject)
