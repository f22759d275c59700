"""Between images and the layout that kernels blend in: tile by tile, block by block, and a lane for each pixel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import uint64

from drivesim.compute.jit import inline
from drivesim.compute.simd import LANES, scalar_reader
from drivesim.raster.tiles import BLOCK_PX, TILE_BLOCKS, TILE_PX

BLOCKS = TILE_BLOCKS**2
Rays = np.ndarray  # [tiles, blocks, planes, lanes]
_read_run = scalar_reader(BLOCK_PX)


def tile_rays(planes: np.ndarray) -> Rays:
    """Lay out per-pixel values [planes, height, width] as the kernels read them. Edge pixels fill the last tiles."""
    count, height, width = planes.shape
    padded = np.pad(planes, ((0, 0), (0, -height % TILE_PX), (0, -width % TILE_PX)), "edge")
    split = padded.reshape(count, -1, TILE_BLOCKS, BLOCK_PX, padded.shape[2] // TILE_PX, TILE_BLOCKS, BLOCK_PX)
    return np.ascontiguousarray(split.transpose(1, 4, 2, 5, 0, 3, 6), np.float32).reshape(-1, BLOCKS, count, LANES)


@inline
def tile_window(tile: int, image: np.ndarray) -> tuple[int, int, int, int]:
    tiles_x = (image.shape[1] + TILE_PX - 1) // TILE_PX
    left, top = tile % tiles_x * TILE_PX, tile // tiles_x * TILE_PX
    return left, top, min(TILE_PX, image.shape[1] - left), min(TILE_PX, image.shape[0] - top)


@inline
def blocks_within(width_px: int, height_px: int) -> Any:
    columns, rows = (width_px + BLOCK_PX - 1) // BLOCK_PX, (height_px + BLOCK_PX - 1) // BLOCK_PX
    return uint64((1 << columns) - 1) * (uint64(0x0101010101010101) >> uint64(64 - TILE_BLOCKS * rows))


@inline
def place(x: Any, y: Any, block_size: int) -> Any:
    """Where a tile's pixel lies in the first plane of its block."""
    side = uint64(BLOCK_PX)
    return (y // side * uint64(TILE_BLOCKS) + x // side) * uint64(block_size) + y % side * side + x % side


def _copier(into_blocks: bool) -> Callable[..., None]:
    def copy(state: np.ndarray, first: int, block_size: int, plane: np.ndarray, window: tuple[int, ...]) -> None:
        """One plane of a tile, between its blocks and its image. A whole tile's loop is unrolled."""
        left, top, width, height = window
        one, two, three = uint64(1), uint64(2), uint64(3)
        for y in range(uint64(height)):
            row, start = plane[uint64(top) + y, left:], uint64(first) + place(uint64(0), y, block_size)
            if width == TILE_PX:
                for block in range(uint64(TILE_BLOCKS)):
                    at, x = start + block * uint64(block_size), block * uint64(BLOCK_PX)
                    if into_blocks:
                        run = row[x], row[x + one], row[x + two], row[x + three]
                        state[at], state[at + one], state[at + two], state[at + three] = run
                    else:
                        row[x], row[x + one], row[x + two], row[x + three] = _read_run(state, at)
            else:
                for x in range(uint64(width)):
                    if into_blocks:
                        state[start + place(x, uint64(0), block_size)] = row[x]
                    else:
                        row[x] = state[start + place(x, uint64(0), block_size)]

    copy.__qualname__ = f"copy_{into_blocks}"  # compiled code goes by its name
    return inline(copy)


untile, tile_up = _copier(into_blocks=False), _copier(into_blocks=True)
