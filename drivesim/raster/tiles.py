"""From splats to per-tile lists in depth order.

A tile is 8 x 8 blocks, so that one uint64 can name any set of them, and a block is 4 x 4 pixels, one for each lane.
An *entry* is one splat in one tile's list. Each list holds its entries in the order of the splats, job after job.
"""

import numpy as np
from numba import uint32, uint64
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from drivesim.compute.jit import inline, kernel
from drivesim.compute.lanewise import add_planes, constants
from drivesim.compute.simd import LANES, plane_reader, take_turn, write_planes

BLOCK_PX = 4
TILE_BLOCKS = 8
TILE_PX = BLOCK_PX * TILE_BLOCKS
ROW = 16  # floats that describe a splat: one cache line
_DIGITS = 3
RADIX_SLOTS = _DIGITS << 11
OVERRUN = 64  # kernels fetch ahead, and so read this many splats' numbers past the last list
# Where each job's entries start [jobs + 1, tiles]; then by depth, each entry's splat and the blocks it was drawn on.
Lists = tuple[np.ndarray, np.ndarray, np.ndarray]
_read_plane = plane_reader(1)
_blank_rows = constants(*(0.0,) * LANES)


@kernel
def count_entries(first: int, last: int, visible: np.ndarray, bounds: np.ndarray, counts: np.ndarray) -> None:
    """Add up, by tile, the entries of a job's splats. `bounds` holds their first and last tile in x, then in y."""
    for group in range(first, last):
        lanes = uint64(visible[group])
        while lanes:
            lane = trailing_zeros(lanes)
            lanes &= lanes - uint64(1)
            # Marking the corners and summing afterwards spares two loops that the processor cannot predict.
            left, right = uint32(bounds[group, 0, lane]), uint32(bounds[group, 1, lane] + 1)
            top, bottom = uint32(bounds[group, 2, lane]), uint32(bounds[group, 3, lane] + 1)
            counts[top, left] += 1
            counts[top, right] -= 1
            counts[bottom, left] -= 1
            counts[bottom, right] += 1


def list_starts(counts: np.ndarray) -> np.ndarray:
    """From the jobs' corner marks to where each job's entries start in each list: [jobs + 1, tiles]."""
    sizes = counts.cumsum(1).cumsum(2)[:, :-1, :-1].reshape(len(counts), -1)
    starts = np.zeros((len(sizes) + 1, sizes.shape[1]), np.int64)
    np.cumsum(sizes, axis=0, out=starts[1:])
    return starts + (np.cumsum(starts[-1]) - starts[-1])


@kernel
def fill_entries(
    first: int,
    last: int,
    visible: np.ndarray,
    bounds: np.ndarray,
    depth_bits: np.ndarray,
    tiles_x: int,
    cursors: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Write each entry as its depth's bits above its splat's number."""
    for group in range(first, last):
        lanes = uint64(visible[group])
        while lanes:
            lane = trailing_zeros(lanes)
            lanes &= lanes - uint64(1)
            entry = uint64(depth_bits[group, lane]) << uint64(32) | uint64(group * LANES) + lane
            left, right, top = bounds[group, 0, lane], bounds[group, 1, lane], bounds[group, 2, lane]
            x, row = np.int64(left), top * tiles_x
            for _ in range((right - left + 1) * (bounds[group, 3, lane] - top + 1)):
                tile = uint64(row + x)
                entries[uint64(cursors[tile])] = entry
                cursors[tile] += 1
                row, x = (row + tiles_x, np.int64(left)) if x == right else (row, x + 1)


@inline
def next_tile(turn: np.ndarray, done: int, tiles: int) -> int:
    """Start with -1 for `done`. A thread takes a few neighbours at a time, as they share splats and cache lines."""
    return done + 1 if (done + 1) % (tiles // 64 + 1) else take_turn(turn) * (tiles // 64 + 1)


@kernel
def sort_list(
    begin: int, end: int, splats: np.ndarray, entries: np.ndarray, order: np.ndarray, spare: np.ndarray
) -> None:
    """Write a list's splats and entry numbers, nearest first, by a stable radix sort that stays in cache."""
    start, count, slots = uint64(begin), uint64(end - begin), np.empty(RADIX_SLOTS, np.uint32)
    nearest, farthest = uint64(0xFFFFFFFF), uint64(0)
    for k in range(count):
        nearest = min(nearest, entries[start + k] >> uint64(32))
        farthest = max(farthest, entries[start + k] >> uint64(32))
    if count == 0:
        return
    bits = uint64((66 - np.int64(leading_zeros(farthest - nearest))) // _DIGITS)
    size = uint64(1) << bits
    mask = size - uint64(1)
    for slot in range(uint64(_DIGITS) * size):
        slots[slot] = 0
    for k in range(count):
        key = (entries[start + k] >> uint64(32)) - nearest
        slots[key & mask] += 1
        slots[size + (key >> bits & mask)] += 1
        slots[size + size + (key >> bits >> bits)] += 1
    low = middle = high = uint64(0)
    for slot in range(size):
        low, slots[slot] = low + slots[slot], low
        middle, slots[size + slot] = middle + slots[size + slot], middle
        high, slots[size + size + slot] = high + slots[size + size + slot], high
    for k in range(count):
        key = (entries[start + k] >> uint64(32)) - nearest
        spare[0, _take(slots, key & mask)] = key >> bits << uint64(32) | start + k
    for k in range(count):
        spare[1, _take(slots, size + (spare[0, k] >> uint64(32) & mask))] = spare[0, k]
    for k in range(count):
        order[start + _take(slots, size + size + (spare[1, k] >> uint64(32) >> bits))] = uint32(spare[1, k])
    for rank in range(start, start + count):
        splats[rank] = uint32(entries[order[rank]])


@inline
def _take(slots: np.ndarray, slot: int) -> int:
    slots[slot] += 1
    return uint64(slots[slot] - 1)


@kernel
def sum_entries(
    job: int,
    first: int,
    last: int,
    visible: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    live: np.ndarray,
    by_entry: np.ndarray,
    by_splat: np.ndarray,
) -> None:
    """Add the gradients of a job's entries onto its own splats. The order is fixed, so the sums repeat exactly."""
    for group in range(first, last):
        if visible[group]:
            write_planes(by_splat, (group - first) * LANES * ROW, ROW, _blank_rows())
    for tile in range(starts.shape[1]):
        for entry in range(uint64(starts[job, tile]), uint64(starts[job + 1, tile])):
            if live[entry]:
                at = (np.int64(uint32(entries[entry])) - first * LANES) * ROW
                total = add_planes(_read_plane(by_splat, at, 0), _read_plane(by_entry, np.int64(entry) * ROW, 0))
                write_planes(by_splat, at, 0, total)
