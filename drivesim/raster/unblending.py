"""The way back through blending: from the gradients of a tile's rays to those of each entry in its list."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from drivesim.compute.jit import kernel
from drivesim.compute.lanewise import lanewise
from drivesim.compute.simd import LANES, plane_reader, prefetch, scalar_reader, write_planes
from drivesim.compute.sums import halved, totals, zero_sums
from drivesim.raster.blender import Blender
from drivesim.raster.blending import WIDE, pair_size
from drivesim.raster.blocks import BLOCKS, Rays, tile_up, tile_window
from drivesim.raster.tiles import ROW, TILE_PX, Lists, next_tile

_BATCH = 32  # splats at a time, while the next batch is fetched
_CLEAR = np.ones((TILE_PX, TILE_PX), np.float32)
_read_plane, _read_row = plane_reader(1), scalar_reader(ROW)
_read_two = plane_reader(2)
_of_alpha = lanewise(lambda state: (0.0, (state[0] - 1) * state[1]), "of_alpha")
_of_channel = lanewise(lambda state, pull: (0.0, state[1] + state[0] * pull[0]), "of_channel")


@kernel
def _begin_unblending(
    state: np.ndarray,
    size: int,
    results: tuple[np.ndarray, np.ndarray],
    pulls: tuple[np.ndarray, np.ndarray],
    window: tuple[int, ...],
) -> None:
    """Fill each block with its transmittance, what its loss owes to all that lies behind, and its channels' pulls."""
    if window[2] < TILE_PX or window[3] < TILE_PX:
        state[:] = 0
    tile_up(state, 0, size, results[1], window)
    tile_up(state, LANES, size, pulls[1], window)
    for at in range(0, BLOCKS * size, size):
        write_planes(state, at, LANES, _of_alpha(_read_two(state, at, LANES)))
    for c in range(size // LANES - 2):  # a median, which the image may have too, has no gradient
        tile_up(state, 0, size, results[0][c], window)
        tile_up(state, (2 + c) * LANES, size, pulls[0][c], window)
        for at in range(0, BLOCKS * size, size):
            pull = _read_plane(state, at + (2 + c) * LANES, 0)
            write_planes(state, at, LANES, _of_channel(_read_two(state, at, LANES), pull))
    tile_up(state, 0, size, _CLEAR, (0, 0, window[2], window[3]))  # lanes outside the image must count for nothing


@cache
def unblender(blender: Blender) -> Callable[..., None]:
    formulas = blender.meet, blender.alpha, blender.unblend, blender.gain
    meet, alpha, unblend, gain = (lanewise(formula, blender.name) for formula in formulas)
    read_pulls, read_ray, read_met = map(plane_reader, (blender.channels, blender.ray_planes, blender.met_planes))
    rays_size, state_size = blender.ray_planes * LANES, (2 + blender.channels) * LANES
    met_size, halves_size = LANES if WIDE else pair_size(blender), 8 * LANES
    zeros, read_halves = zero_sums(blender.sums), plane_reader(min(blender.sums, 8))

    def unblend_tiles(
        turn: np.ndarray,
        lists: Lists,
        rows: np.ndarray,
        rays: Rays,
        state: np.ndarray,
        batch: np.ndarray,
        met: np.ndarray,
        results: tuple[np.ndarray, np.ndarray],
        pulls: tuple[np.ndarray, np.ndarray],
        found: tuple[np.ndarray, np.ndarray, np.ndarray],
    ) -> None:
        starts, splats, drawn = lists
        order, live, by_entry = found
        ranks = np.empty(_BATCH, np.uint64)  # of those in a batch that were drawn
        pairs, halves = np.empty(_BATCH * BLOCKS, np.uint32), np.empty(_BATCH * halves_size, np.float32)
        tile = int64(-1)
        for _ in range(len(rays)):
            tile = next_tile(turn, tile, len(rays))
            if tile >= len(rays):
                break
            _begin_unblending(state, state_size, results, pulls, tile_window(tile, results[1]))
            live[starts[0, tile] : starts[-1, tile]] = False
            for begin in range(starts[0, tile], starts[-1, tile], _BATCH):
                count = uint64(0)
                for rank in range(uint64(begin), uint64(min(begin + _BATCH, starts[-1, tile]))):
                    ranks[count] = rank
                    count += uint64(drawn[rank] != 0)
                if not count:
                    continue
                for ahead in range(uint64(begin + _BATCH), uint64(begin + 2 * _BATCH)):
                    prefetch(rows, int64(splats[ahead]) * ROW)
                # Several short loops, as in one the processor would fill up with instructions that wait for each other.
                listed = 0
                for k in range(count):
                    write_planes(batch, int64(k) * ROW, 0, _read_plane(rows, int64(splats[ranks[k]]) * ROW, 0))
                for k in range(count):
                    todo, row = drawn[ranks[k]], _read_row(batch, int64(k) * ROW)
                    while todo:
                        block = int64(trailing_zeros(todo))
                        hit = meet(row, read_ray(rays, (tile * BLOCKS + block) * rays_size, LANES))
                        if WIDE:
                            write_planes(met, listed * met_size, LANES, (alpha(hit[0]),))
                        else:
                            write_planes(met, listed * met_size, LANES, hit)
                            pairs[uint64(listed)] = int64(k) * BLOCKS + block
                        todo, listed = todo & todo - uint64(1), listed + 1
                for j in range(0 if WIDE else listed):
                    pair = int64(pairs[uint64(j)])
                    at, row = pair % BLOCKS * state_size, _read_row(batch, pair // BLOCKS * ROW)
                    before, pull = _read_two(state, at, LANES), read_pulls(state, at + 2 * LANES, LANES)
                    hit = read_met(met, j * met_size, LANES)
                    passed, share = unblend(before, row, hit, alpha(hit[0]), pull)
                    write_planes(state, at, LANES, passed)
                    write_planes(met, j * met_size, LANES, share)
                at = 0
                for k in range(count):
                    prefetch(by_entry, int64(order[ranks[k]]) * ROW)
                    todo, row, sums = drawn[ranks[k]], _read_row(batch, int64(k) * ROW), zeros()
                    while todo:
                        block = int64(trailing_zeros(todo))
                        ray = read_ray(rays, (tile * BLOCKS + block) * rays_size, LANES)
                        pull = read_pulls(state, block * state_size + 2 * LANES, LANES)
                        if WIDE:  # with registers enough, the loop above is part of this one
                            before, own = _read_two(state, block * state_size, LANES), _read_plane(met, at, 0)
                            passed, share = unblend(before, row, meet(row, ray), own[0], pull)
                            write_planes(state, block * state_size, LANES, passed)
                        else:
                            share = _read_two(met, at, LANES)
                        sums = gain(sums, row, ray, pull, share)
                        todo, at = todo & todo - uint64(1), at + met_size
                    write_planes(halves, int64(k) * halves_size, LANES, halved(sums))
                for k in range(count):
                    total = totals(read_halves(halves, int64(k) * halves_size, LANES))
                    write_planes(by_entry, int64(order[ranks[k]]) * ROW, 0, total)
                    live[order[ranks[k]]] = True

    return kernel(unblend_tiles, blender.name)
