"""Blending one tile at a time."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from drivesim.compute.buffers import scratch
from drivesim.compute.formula import Value, Values
from drivesim.compute.jit import kernel
from drivesim.compute.lanewise import constants, lanewise
from drivesim.compute.records import record_reader
from drivesim.compute.simd import LANES, SLICE, plane_reader, prefetch, scalar_reader, write_planes
from drivesim.raster.blender import Blender
from drivesim.raster.blocks import BLOCKS, Rays, blocks_within, tile_window, untile
from drivesim.raster.tiles import ROW, TILE_BLOCKS, Lists, next_tile, sort_list

_BATCH = 48  # rows are copied a batch at a time, while the next batch is fetched
# With narrower vectors, one long loop would fill the processor with instructions that wait for each other.
WIDE = SLICE.count == LANES
_read_plane, _read_row, _read_rows = plane_reader(1), scalar_reader(ROW), record_reader(ROW)
_opacity = lanewise(lambda planes: (1 - abs(planes[0]),), "opacity")


def pair_size(blender: Blender) -> int:
    """The floats that are kept between passes for a *pair*, which is one splat on one block."""
    return max(blender.met_planes, 2) * LANES


def workspace(blender: Blender) -> list[np.ndarray]:
    """The `state`, `batch` and `met` that each running kernel needs."""
    shapes = (BLOCKS * (blender.channels + 2) * LANES,), (_BATCH, ROW), (_BATCH * BLOCKS * pair_size(blender),)
    return [*map(scratch, shapes)]


@cache
def tile_blender(blender: Blender) -> Callable[..., None]:
    def block_bits(rows: Values, tile_x_px: Value, tile_y_px: Value) -> Values:
        """The blocks that each of 16 splats reaches, as three floats that hold three, three and two rows of bits."""
        words = [0.0] * 3
        for y, (first, last) in enumerate(blender.reach(rows, tile_x_px, tile_y_px)):
            start, stop = np.clip(first, 0.0, TILE_BLOCKS), np.clip(last + 1, 0.0, TILE_BLOCKS)
            words[y // 3] += np.maximum(np.ldexp(256.0 ** (y % 3), stop) - np.ldexp(256.0 ** (y % 3), start), 0.0)
        return words

    reached, meet, blend = (lanewise(formula, blender.name) for formula in (block_bits, blender.meet, blender.blend))
    is_open = lanewise(lambda planes: planes[0] > blender.min_transmittance, blender.name)
    outputs, blank, met_size = blender.outputs, constants(1.0, *(0.0,) * blender.outputs), blender.met_planes * LANES
    read_state, read_ray, read_met = map(plane_reader, (outputs + 1, blender.ray_planes, blender.met_planes))
    state_size, rays_size = (outputs + 1) * LANES, blender.ray_planes * LANES

    def blend_tiles(
        turn: np.ndarray,
        lists: Lists,
        sorting: tuple[np.ndarray, np.ndarray, np.ndarray],
        rows: np.ndarray,
        rays: Rays,
        state: np.ndarray,
        batch: np.ndarray,
        met: np.ndarray,
        image: np.ndarray,
        alpha: np.ndarray,
    ) -> None:
        starts, splats, drawn = lists
        words, pairs = np.empty((3, _BATCH), np.int32), np.empty(_BATCH * BLOCKS, np.uint32)
        tile = int64(-1)
        for _ in range(len(rays)):
            tile = next_tile(turn, tile, len(rays))
            if tile >= len(rays):
                break
            sort_list(starts[0, tile], starts[-1, tile], splats, *sorting)
            left, top, width, height = window = tile_window(tile, alpha)
            for block in range(BLOCKS):
                write_planes(state, block * state_size, LANES, blank())
            open_blocks, end = blocks_within(width, height), starts[-1, tile]
            for begin in range(starts[0, tile], end, _BATCH):
                if not open_blocks:
                    drawn[begin:end] = 0
                    break
                count = min(_BATCH, end - begin)
                for k in range(count):
                    write_planes(batch, k * ROW, 0, _read_plane(rows, int64(splats[uint64(begin + k)]) * ROW, 0))
                for k in range(0, count, LANES):
                    write_planes(words, k, _BATCH, reached(_read_rows((batch,), k), left, top))
                # Blocks close between batches only, or each loop below would wait for the results of the last.
                closed, listed = uint64(0), 0
                for k in range(uint64(count)):
                    low, middle, high = uint64(words[0, k]), uint64(words[1, k]), uint64(words[2, k])
                    todo = (low | middle << uint64(24) | high << uint64(48)) & open_blocks
                    drawn[uint64(begin) + k] = todo
                    prefetch(rows, int64(splats[uint64(begin + _BATCH) + k]) * ROW)
                    row = _read_row(batch, k * uint64(ROW))
                    while todo:
                        block = int64(trailing_zeros(todo))
                        todo &= todo - uint64(1)
                        found = meet(row, read_ray(rays, (tile * BLOCKS + block) * rays_size, LANES))
                        if WIDE:
                            at = block * state_size
                            write_planes(state, at, LANES, blend(read_state(state, at, LANES), row, found))
                        else:
                            write_planes(met, listed * met_size, LANES, found)
                            pairs[uint64(listed)] = int64(k) * BLOCKS + block
                            listed += 1
                for j in range(listed):
                    pair = int64(pairs[uint64(j)])
                    at, row = pair % BLOCKS * state_size, _read_row(batch, pair // BLOCKS * ROW)
                    blended = blend(read_state(state, at, LANES), row, read_met(met, j * met_size, LANES))
                    write_planes(state, at, LANES, blended)
                for block in range(BLOCKS):
                    closed |= uint64(not is_open(_read_plane(state, block * state_size, 0))) << uint64(block)
                open_blocks &= ~closed
            for block in range(BLOCKS):
                write_planes(state, block * state_size, 0, _opacity(_read_plane(state, block * state_size, 0)))
            untile(state, 0, state_size, alpha, window)
            for c in range(outputs):
                untile(state, (c + 1) * LANES, state_size, image[c], window)

    return kernel(blend_tiles, blender.name)
