"""One pass of splatting over all cores: project, list, sort and blend; and the way back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.buffers import scratch
from drivesim.compute.simd import LANES
from drivesim.compute.threads import on_all_threads, parallel_for, parallel_map
from drivesim.raster import tiles
from drivesim.raster.blender import Blender
from drivesim.raster.blending import tile_blender, workspace
from drivesim.raster.blocks import Rays
from drivesim.raster.picking import picker
from drivesim.raster.projection import Projector
from drivesim.raster.tiles import OVERRUN, ROW, TILE_PX
from drivesim.raster.unblending import unblender

# Jobs depend on the Gaussians alone, so that sums come out the same on any number of cores.
_MIN_JOB_GROUPS = 1536
_MAX_JOBS_PER_LAYER = 64


class Layer(NamedTuple):
    """Gaussians that share one pose."""

    tables: Any  # as the projector reads them
    size: int
    settings: np.ndarray  # float32
    chosen: np.ndarray = np.empty(0, np.int32)  # if any, only these groups are drawn; and then there is no way back

    @property
    def groups(self) -> int:
        return len(self.chosen) or -(-self.size // LANES)


class LayerGradient(NamedTuple):
    touched: np.ndarray  # for each group of 16 Gaussians, a bit for each one that has a gradient
    by_settings: Any  # of those that are learned


class Front(NamedTuple):
    """For each ray [height, width], the Gaussian at which half of its light has been stopped, or the last it met."""

    layer: np.ndarray  # -1 if it met none, and then the others mean nothing
    gaussian: np.ndarray  # its number in that layer
    value: np.ndarray  # in the channel that was asked for


class _Job(NamedTuple):
    layer: int
    shift: int  # the number of the layer's first group
    first: int
    last: int


class Drawing:
    """Draws layers into `image` [channels, height, width] and `alpha` [height, width] when constructed.

    While a GPU is in use, this makes a `DeviceDrawing`.
    """

    def __new__(cls, *arguments: Any) -> Any:
        if gpu.current():
            from drivesim.raster.gpu.drawing import DeviceDrawing

            return DeviceDrawing(*arguments)
        return super().__new__(cls)

    def __init__(
        self,
        projector: Projector,
        blender: Blender,
        layers: Sequence[Layer],
        rays: Rays,
        image: np.ndarray,
        alpha: np.ndarray,
    ) -> None:
        self.image, self.alpha = image, alpha
        self._projector, self._blender, self._layers, self._rays = projector, blender, layers, rays
        self._jobs: list[_Job] = []
        groups = 0
        for index, layer in enumerate(layers):
            end = groups + layer.groups
            step = max(_MIN_JOB_GROUPS, (end - groups) // _MAX_JOBS_PER_LAYER)
            self._jobs += [_Job(index, groups, first, min(first + step, end)) for first in range(groups, end, step)]
            groups = end
        self._rows, self._visible = scratch((groups * LANES, ROW)), scratch((groups,), np.uint16)
        self._list_splats(scratch((groups, 4, LANES), np.int32), scratch((groups, LANES)))
        self._blend_tiles = tile_blender(blender)  # here, or each thread might build its own
        on_all_threads(self._blend)

    def _list_splats(self, bounds: np.ndarray, depths_m: np.ndarray) -> None:
        tiles_y, tiles_x = (-(-side // TILE_PX) for side in self.alpha.shape)
        counts = np.zeros((max(len(self._jobs), 1), tiles_y + 1, tiles_x + 1), np.int32)
        project_groups, splats = self._projector.forward, (self._rows, bounds, depths_m, self._visible)

        def project(index: int) -> None:
            layer, shift, first, last = self._jobs[index]
            project_groups(first, last, *self._layers[layer], shift, splats, counts[index])

        parallel_map(project, range(len(self._jobs)))
        starts = tiles.list_starts(counts)
        total = int(starts[-1, -1])
        entries, depth_bits = scratch((total,), np.uint64), depths_m.view(np.uint32)

        def fill(index: int) -> None:
            _, _, first, last = self._jobs[index]
            tiles.fill_entries(first, last, self._visible, bounds, depth_bits, tiles_x, starts[index].copy(), entries)

        parallel_map(fill, np.flatnonzero((starts[1:] > starts[:-1]).any(1)).tolist())
        self._order, splats_in_order = (scratch((total + OVERRUN,), np.uint32) for _ in range(2))
        self._entries, self._lists = entries, (starts, splats_in_order, scratch((total,), np.uint64))
        self._longest_list = int((starts[-1] - starts[0]).max())

    def _blend(self, turn: np.ndarray) -> None:
        sorting = self._entries, self._order, scratch((2, self._longest_list), np.uint64)
        spare = workspace(self._blender)
        self._blend_tiles(turn, self._lists, sorting, self._rows, self._rays, *spare, self.image, self.alpha)

    def front(self, channel: int) -> Front:
        splats, values = np.empty(self.alpha.shape, np.int32), np.empty(self.alpha.shape, np.float32)
        pick = picker(self._blender, channel)
        parallel_for(pick, len(self._rays), self._lists, self._rows, self._rays, splats, values)
        groups = [layer.groups for layer in self._layers]
        layer_of_group = np.repeat(np.array([*range(len(groups)), -1], np.int32), [*groups, 1])
        layer = layer_of_group[splats // LANES]
        return Front(layer, splats - (LANES * np.cumsum([0, *groups], dtype=np.int32))[layer], values)

    def backward(self, by_image: np.ndarray, by_alpha: np.ndarray, gradients: Sequence[Any]) -> list[LayerGradient]:
        """Write each layer's gradients into its tables in `gradients`."""
        starts, entries = self._lists[0], self._entries
        live, by_entry = scratch(entries.shape, bool), scratch((len(entries), ROW))
        results, pulls, found = (self.image, self.alpha), (by_image, by_alpha), (self._order, live, by_entry)
        unblend_tiles, unproject_groups = unblender(self._blender), self._projector.backward

        def unblend(turn: np.ndarray) -> None:
            unblend_tiles(turn, self._lists, self._rows, self._rays, *workspace(self._blender), results, pulls, found)

        on_all_threads(unblend)
        touched = [np.empty(layer.groups, np.uint16) for layer in self._layers]
        by_job = np.empty((len(self._jobs), LANES), np.float32)

        def unproject(index: int) -> None:
            layer, shift, first, last = self._jobs[index]
            tables, _, settings, _ = self._layers[layer]
            by_row = scratch(((last - first) * LANES, ROW))  # the last job's, and so still in cache
            tiles.sum_entries(index, first, last, self._visible, starts, entries, live, by_entry, by_row)
            outputs = gradients[layer], touched[layer], by_job[index]
            unproject_groups(first, last, tables, settings, shift, self._visible, by_row, *outputs)

        parallel_map(unproject, range(len(self._jobs)))
        by_settings = np.zeros((len(self._layers), LANES))
        np.add.at(by_settings, [job.layer for job in self._jobs], by_job)
        return list(map(LayerGradient, touched, by_settings, strict=True))
