"""Blending on a GPU: ellipses by gsplat, and any other kind of splat by its Blender's own formulas."""

from collections.abc import Sequence
from functools import cache

import gsplat
import numpy as np
import torch

from drivesim.compute import gpu
from drivesim.compute.formula import LN_2, Term, Values, detach, dot, pull_back
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.array import DeviceArray, empty
from drivesim.compute.gpu.source import Table
from drivesim.raster import pinhole, tiles
from drivesim.raster.blender import Blender
from drivesim.raster.gpu import folding
from drivesim.raster.gpu.lists import Lists
from drivesim.raster.pinhole import ELLIPSE
from drivesim.raster.tiles import BLOCK_PX, ROW, TILE_BLOCKS

_COMPILED_CHANNELS = 1, 2, 3, 4, 5, 8, 9, 16  # gsplat pads any other number, at the cost of a copy


class Ellipses:
    """A last channel of zeros changes nothing, and its gradient is how many pixels a splat fills."""

    tile_px = 16, 16

    def __init__(self, blender: Blender) -> None:
        self._blender, self._counts = blender, blender.sums > blender.learned
        self._channels = min(count for count in _COMPILED_CHANNELS if count >= blender.channels + self._counts)
        self.widths = 2, 3, self._channels, 1  # centres, conics, colours and opacities
        self.pull_widths = (*self.widths, 2) if self._counts else self.widths

    def pack(self, row: Values) -> Values:
        u, v, a, b, c, log_opacity = row[:ELLIPSE]
        conic = (2 * LN_2 * part for part in (a * a, a * b, b * b + c * c))
        values, spare = row[ELLIPSE : ELLIPSE + self._blender.channels], self._channels - self._blender.channels
        return u, v, *conic, *values, *(0.0,) * spare, np.exp2(log_opacity)

    def unpack(self, row: Values, pulls: Values) -> Values:
        """The row's gradients, and then the blender's statistics."""
        row, packed = [detach(part) for part in row[: self._blender.learned]], sum(self.widths)
        gradients = pull_back(self.pack(row), pulls[:packed], row)
        return *gradients, *(self._blender.statistics(pulls[packed:], pulls[packed - 2]) if self._counts else ())

    def forward(self, tables: Sequence[Array], lists: Lists, rays: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
        """The image, its alpha, and what `backward` needs."""
        centres, conics, colours, opacities = (table.tensor[None] for table in tables)
        leaves = [tensor.requires_grad_() for tensor in (centres, conics, colours, opacities[..., 0])]
        with torch.set_grad_enabled(not torch.is_inference_mode_enabled()):
            image, alpha = gsplat.rasterize_to_pixels(
                *leaves, shape[1], shape[0], self.tile_px[0], lists.starts, lists.splats, absgrad=self._counts
            )
        planes = image.detach()[0, ..., : self._blender.channels].permute(2, 0, 1)
        return DeviceArray(planes), DeviceArray(alpha.detach()[0, ..., 0]), (leaves, image, alpha)

    def backward(self, kept: Array, by_image: Array, by_alpha: Array) -> list[Array]:
        leaves, image, alpha = kept
        by_colours = torch.ones_like(image)
        by_colours[0, ..., : len(by_image)] = by_image.tensor.permute(1, 2, 0)
        outputs = (image, alpha), leaves, (by_colours, by_alpha.tensor[None, ..., None])
        pulls = [*torch.autograd.grad(*outputs, retain_graph=True), *([leaves[0].absgrad] if self._counts else [])]
        return [DeviceArray(pull.reshape(-1, width)) for pull, width in zip(pulls, self.pull_widths, strict=True)]


class AlongRays:
    tile_px = folding.TILE_PX

    def __init__(self, blender: Blender) -> None:
        self._blender, self.widths, self.pull_widths = blender, (ROW,), (blender.sums,)

        def step(state: Values, row: Values, ray: Values) -> tuple[Values, Values]:
            return blender.blend(state, row, blender.meet(row, ray)), ()

        def is_open(state: Values) -> Term:
            return state[0] > blender.min_transmittance

        def begin(y: Term, x: Term, rays: Table, planes: Table) -> tuple[Values, Values]:
            return (1.0, *(0.0,) * blender.outputs), self._ray(y, x, rays, planes)

        def end(y: Term, x: Term, state: Values, _: Table, planes: Table) -> None:
            for k, value in enumerate((*state[1:], 1 - abs(state[0]))):
                planes[k, y, x] = value

        def begin_back(y: Term, x: Term, rays: Table, planes: Table, *pulls: Table) -> tuple[Values, Values]:
            by_image, clear = pulls[0].planes(blender.channels, y, x), planes[blender.outputs, y, x] - 1
            total = dot(planes.planes(blender.channels, y, x), by_image) + clear * pulls[1][y, x]
            return (1.0, total), (*self._ray(y, x, rays, planes), *by_image)

        def step_back(state: Values, row: Values, ray: Values) -> tuple[Values, Values]:
            ray, pulls = ray[: blender.ray_planes], ray[blender.ray_planes :]
            met = blender.meet(row, ray)
            passed, share = blender.unblend(state, row, met, blender.alpha(met[0]), pulls)
            return passed, blender.gain((0.0,) * blender.sums, row, ray, pulls, share)

        self._blend = folding.Fold("blend", ROW, begin, step, end, is_open)
        self._unblend = folding.Fold("unblend", ROW, begin_back, step_back, is_open=is_open)

    def _ray(self, y: Term, x: Term, rays: Table, planes: Table) -> Values:
        """From where `tile_rays` put it."""
        side = tiles.TILE_PX
        tile = y // side * ((planes.shape[2] + (side - 1)) // side) + x // side
        block, lane = y % side // BLOCK_PX * TILE_BLOCKS + x % side // BLOCK_PX, y % BLOCK_PX * BLOCK_PX + x % BLOCK_PX
        return [rays[tile, block, k, lane] for k in range(self._blender.ray_planes)]

    def pack(self, row: Values) -> Values:
        return *row, *(0.0,) * (ROW - len(row))

    def unpack(self, row: Values, pulls: Values) -> Values:
        return pulls

    def forward(self, tables: Sequence[Array], lists: Lists, rays: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
        (rows,), rays, planes = tables, gpu.placed(rays), empty((self._blender.outputs + 1, *shape))
        self._blend(shape, lists, rows, rows, rays, planes)
        return planes[:-1], planes[-1], (lists, rows, rays, planes)

    def backward(self, kept: Array, by_image: Array, by_alpha: Array) -> list[Array]:
        lists, rows, rays, planes = kept
        sums = gpu.zeros((len(rows), *self.pull_widths))
        self._unblend(by_alpha.shape, lists, rows, sums, rays, planes, by_image, by_alpha)
        return [sums]


Compositor = Ellipses | AlongRays


@cache
def compositor(blender: Blender) -> Compositor:
    return Ellipses(blender) if blender.reach is pinhole.reach else AlongRays(blender)
