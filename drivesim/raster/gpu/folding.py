"""A Triton kernel in which each ray goes through its tile's list, for any formula of a ray's state and a splat."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from drivesim.compute import gpu
from drivesim.compute.formula import Term, Value, Values
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.array import DeviceArray
from drivesim.compute.gpu.launch import WARP, Kernel
from drivesim.compute.gpu.source import Source, Table
from drivesim.raster.gpu.lists import Lists

TILE_PX = 8, WARP // 8  # one warp, so that no ray waits at a barrier
_BATCH = 4  # so many rows are asked for at once, to overlap their latencies


@dataclass(frozen=True)
class Fold:
    name: str
    row_size: int
    begin: Callable[..., tuple[Values, Values]]  # (y, x, *tables) -> the state, and what stays the same for the ray
    step: Callable[[Values, Values, Values], tuple[Values, Values]]  # (state, row, that) -> state, the splat's gains
    end: Callable[..., None] = lambda *_: None  # (y, x, state, *tables)
    is_open: Callable[[Values], Value] | None = None  # a tile stops once none of its rays is

    def __call__(self, shape: tuple[int, ...], lists: Lists, rows: Array, sums: Array, *tables: Array) -> None:
        """Over an image of this height and width. Each splat's gains, from all rays, are added to its row of `sums`."""
        rows = rows if len(rows) else gpu.zeros((1, self.row_size))  # past a list's end, the first row is read
        starts = torch.nn.functional.pad(lists.starts.flatten(), (0, 1), value=len(lists.splats))
        self._kernel(len(starts) - 1, *shape, DeviceArray(starts), DeviceArray(lists.splats), rows, sums, *tables)

    @cached_property
    def _kernel(self) -> Kernel:
        return Kernel(self.name, self._record, block=1, warps=1)

    def _record(self, source: Source, height: Term, width: Term, starts: Table, splats: Table, *tables: Table) -> None:
        (rows, sums, *own), (wide, high) = tables, TILE_PX
        source.write("tile = item[:, None]", f"lane = tl.arange(0, {WARP})[None, :]")
        tile, lane, across = source.variable("tile"), source.variable("lane"), (width + (wide - 1)) // wide
        y, x = tile // across * high + lane // wide, tile % across * wide + lane % wide
        inside, first, last = source.lower([(y < height) & (x < width), starts.address(tile), starts.address(tile + 1)])
        source.write(f"inside = real[:, None] & {inside}", f"entry = tl.load({first})", f"end = tl.load({last})")
        start, ray = self.begin(y, x, *own)
        source.lower(ray)
        state = [source.variable(f"s{k}") for k in range(len(start))]
        source.write(
            *(f"s{k} = tl.zeros((BLOCK, {WARP}), tl.float32) + {v}" for k, v in enumerate(source.lower(start)))
        )
        source.write("end = tl.where(real[:, None], end, entry)")
        with source.block("while tl.max(end - entry) > 0:"):
            self._batch(source, state, ray, splats, rows, sums)
        self.end(y, x, state, *own)

    def _batch(self, source: Source, state: Values, ray: Values, splats: Table, rows: Table, sums: Table) -> None:
        entry, end, batch = source.variable("entry"), source.variable("end"), []
        for k in range(_BATCH):
            listed = entry + k < end
            splat = Term("tl.load({0}, {1}, 0)", splats.address(entry + k), listed)
            batch.append((listed, splat, rows.columns(self.row_size, splat)))
        for listed, splat, row in batch:
            after, gains = self.step(state, row, ray)
            state = [Term("tl.where({0}, {1}, {2})", listed, *pair) for pair in zip(after, state, strict=True)]
            for k, gain in enumerate(gains):
                total: Any = Term("tl.sum(tl.where(inside, {0}, 0.0), 1, keep_dims=True)", gain)
                sums.add((splat, k), total, listed)
        *names, still_open = source.lower([*state, self.is_open(state) if self.is_open else Term("inside")])
        source.write(
            *(f"s{k} = {name}" for k, name in enumerate(names)),
            f"going = tl.max(tl.where(inside & {still_open}, 1, 0), 1, keep_dims=True) > 0",
            f"entry = tl.where(going, entry + {_BATCH}, end)",
        )
