"""Which splat each ray stops at. Names cannot be blended as colours can, so labels are drawn this way."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from drivesim.compute.formula import Value, Values
from drivesim.compute.jit import kernel
from drivesim.compute.lanewise import constants, lanewise
from drivesim.compute.simd import LANES, plane_reader, scalar_reader, write_planes
from drivesim.raster.blender import Blender
from drivesim.raster.blocks import BLOCKS, Rays, place, tile_window
from drivesim.raster.tiles import ROW, Lists

_read_row = scalar_reader(ROW)


@cache
def picker(blender: Blender, channel: int) -> Callable[..., None]:
    """A kernel that goes over tiles that were blended, as far as the splat that takes each ray's light below a half.

    It writes that splat's number and its value in one channel. A ray that gets through has the last that it met, or -1.
    """
    name, rays_size, state_size = f"{blender.name}_{channel}", blender.ray_planes * LANES, 3 * LANES

    def pick(state: Values, row: Values, ray: Values, rank: Value) -> Values:
        log_alpha, values = blender.hit(row, ray)
        weight, behind = blender.step(state[0], blender.alpha(log_alpha))
        met = (state[0] > 0.5) & (weight > 0)
        return behind, np.where(met, rank, state[1]), np.where(met, values[channel], state[2])

    step, is_open = lanewise(pick, name), lanewise(lambda state: state[0] > 0.5, "undecided")
    read_state, read_ray, blank = plane_reader(3), plane_reader(blender.ray_planes), constants(1.0, 0.0, 0.0)

    def pick_tiles(
        first: int,
        last: int,
        lists: Lists,
        rows: np.ndarray,
        rays: Rays,
        splats: np.ndarray,
        values: np.ndarray,
    ) -> None:
        starts, listed, drawn = lists
        state = np.empty(BLOCKS * state_size, np.float32)
        for tile in range(first, last):
            for block in range(BLOCKS):
                write_planes(state, block * state_size, LANES, blank())
            begin, open_blocks = starts[0, tile], ~uint64(0)
            for rank in range(starts[-1, tile] - begin):
                todo = drawn[begin + rank] & open_blocks
                if todo:
                    row = _read_row(rows, int64(listed[begin + rank]) * ROW)
                    while todo:
                        block = int64(trailing_zeros(todo))
                        todo &= todo - uint64(1)
                        ray = read_ray(rays, (tile * BLOCKS + block) * rays_size, LANES)
                        after = step(read_state(state, block * state_size, LANES), row, ray, rank)
                        write_planes(state, block * state_size, LANES, after)
                        open_blocks &= ~(uint64(not is_open(after)) << uint64(block))
            left, top, width, height = tile_window(tile, values)
            for y in range(height):
                for x in range(width):
                    at, splat = int64(place(uint64(x), uint64(y), state_size)), np.int64(-1)
                    if state[at] < 1:
                        splat = int64(listed[begin + int64(state[at + LANES])])
                    splats[top + y, left + x], values[top + y, left + x] = splat, state[at + 2 * LANES]

    return kernel(pick_tiles, name)
