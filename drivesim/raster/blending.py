"""Front-to-back alpha blending of one tile at a time, with its gradient's formula, for any kind of splat and ray."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import int64, uint64
from numba.cpython.unsafe.numbers import trailing_zeros

from drivesim.compute.formula import LN_2, Value, Values, constants, lanewise, pull_back
from drivesim.compute.jit import kernel
from drivesim.compute.records import record_reader
from drivesim.compute.simd import LANES, plane_reader, prefetch, scalar_reader, write_planes
from drivesim.raster.blocks import BLOCKS, Rays, blocks_within, tile_window, untile
from drivesim.raster.tiles import ROW, TILE_BLOCKS, Lists, next_tile, sort_list

MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.999
_BATCH = 48  # rows are copied a batch at a time, while the next batch is fetched
_read_plane, _read_row, _read_rows = plane_reader(1), scalar_reader(ROW), record_reader(ROW)


def _alpha(log_alpha: Value) -> Value:
    """exp2 from -8 to 0, to within 5e-6, as the eighth power of a polynomial. That takes a third less time."""
    root = 1.7618982e-6
    for coefficient in (1.0530483e-4, 3.7472676e-3, 8.6639729e-2, 1.0):
        root = root * log_alpha + coefficient
    return ((root**2) ** 2) ** 2


@dataclass(frozen=True)
class Blender:
    """How a kind of splat meets a kind of ray. Its kernels are compiled on first use."""

    name: str
    ray_planes: int
    channels: int
    hit: Callable[[Values, Values], tuple[Value, Values]]  # (row, ray) -> log2 of alpha, and the channels' values
    reach: Callable[[Values, Value, Value], Values]  # (row, tile's x, y) -> first and last block of each row of blocks
    learned: int  # how many leading values of a row have gradients
    min_transmittance: float
    min_alpha: float = MIN_ALPHA  # no lower than that
    # gsplat caps alpha, and leaves out the splat that would take a pixel below the minimum. Without that, opacities
    # must be below 1 for gradients to exist, and a block stops once all of it is below the minimum.
    like_gsplat: bool = False
    median: bool = False  # add a channel with the first one's value where transmittance falls through a half
    # (row's gradients, weight) -> further sums, kept after the gradients
    statistics: Callable[[Values, Value], Values] = lambda gradients, weight: ()

    def alpha(self, log_alpha: Value) -> Value:
        capped = np.minimum(log_alpha, math.log2(MAX_ALPHA)) if self.like_gsplat else log_alpha
        return np.where(log_alpha >= math.log2(self.min_alpha), _alpha(capped), 0.0)

    def step(self, transmittance: Value, alpha: Value) -> tuple[Value, Value]:
        """A splat's weight, and the transmittance behind it."""
        weight = alpha * transmittance
        behind = transmittance - weight
        if self.like_gsplat:  # the sign marks a finished pixel
            still_open = behind > self.min_transmittance
            return np.where(still_open, weight, 0.0), np.where(still_open, behind, -abs(transmittance))
        return weight, behind

    def blend(self, state: Values, row: Values, ray: Values) -> Values:
        log_alpha, values = self.hit(row, ray)
        weight, behind = self.step(state[0], self.alpha(log_alpha))
        sums = [total + weight * value for total, value in zip(state[1:], values, strict=False)]
        if self.median:
            sums.append(np.where((state[0] > 0.5) & (weight > 0), values[0], state[-1]))
        return behind, *sums

    def unblend(
        self, state: Values, sums: Values, row: Values, ray: Values, pulls: Values, alpha: Value
    ) -> tuple[Values, Values]:
        """Also front to back: what lies behind a splat is the pixel's final value less what has been passed."""
        log_alpha, values = self.hit(row, ray)
        weight, behind = self.step(state[0], alpha)
        own = sum((pull * value for pull, value in zip(pulls[1:], values[1:], strict=True)), pulls[0] * values[0])
        own *= weight
        rest = state[1] - own
        by_log_alpha = own * LN_2 - rest * (alpha * LN_2 / (1 - alpha))  # the division need not wait for `rest`
        if self.like_gsplat:
            by_log_alpha = np.where((weight > 0) & (log_alpha < math.log2(MAX_ALPHA)), by_log_alpha, 0.0)
        gradients = pull_back((log_alpha, *values), (by_log_alpha, *(weight * pull for pull in pulls)), row)
        gains = (*gradients[: self.learned], *self.statistics(gradients, weight))
        return (behind, rest), tuple(total + gain for total, gain in zip(sums, gains, strict=True))

    def _block_bits(self, rows: Values, tile_x_px: Value, tile_y_px: Value) -> Values:
        """The blocks that each of 16 splats reaches, as three floats that hold three, three and two rows of bits."""
        words = [0.0] * 3
        for y, (first, last) in enumerate(self.reach(rows, tile_x_px, tile_y_px)):
            start, stop = np.clip(first, 0.0, TILE_BLOCKS), np.clip(last + 1, 0.0, TILE_BLOCKS)
            words[y // 3] += np.maximum(np.exp2(stop) - np.exp2(start), 0.0) * 256.0 ** (y % 3)
        return words

    @property
    def outputs(self) -> int:
        return self.channels + self.median

    @cached_property
    def forward(self) -> Callable[..., None]:
        blend, block_bits = lanewise(self.blend, self.name), lanewise(self._block_bits, self.name)
        outputs, rays_size = self.outputs, self.ray_planes * LANES
        read_state, read_ray = plane_reader(outputs + 1), plane_reader(self.ray_planes)
        state_size = (outputs + 1) * LANES
        is_open = lanewise(lambda planes: planes[0] > self.min_transmittance, self.name)
        opacity = lanewise(lambda planes: (1 - abs(planes[0]),), "opacity")
        blank = constants(1.0, *(0.0,) * outputs)

        def blend_tiles(
            turn: np.ndarray,
            lists: Lists,
            sorting: tuple[np.ndarray, np.ndarray, np.ndarray],
            rows: np.ndarray,
            rays: Rays,
            state: np.ndarray,
            batch: np.ndarray,
            image: np.ndarray,
            alpha: np.ndarray,
        ) -> None:
            starts, splats, drawn = lists
            words = np.empty((3, _BATCH), np.int32)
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
                        write_planes(words, k, _BATCH, block_bits(_read_rows((batch,), k), left, top))
                    # Blocks close between batches only, or each loop below would wait for the results of the last.
                    closed = uint64(0)
                    for k in range(uint64(count)):
                        low, middle, high = uint64(words[0, k]), uint64(words[1, k]), uint64(words[2, k])
                        todo = (low | middle << uint64(24) | high << uint64(48)) & open_blocks
                        drawn[uint64(begin) + k] = todo
                        prefetch(rows, int64(splats[uint64(begin + _BATCH) + k]) * ROW)
                        row = _read_row(batch, k * uint64(ROW))
                        while todo:
                            block = int64(trailing_zeros(todo))
                            todo &= todo - uint64(1)
                            ray = read_ray(rays, (tile * BLOCKS + block) * rays_size, LANES)
                            blended = blend(read_state(state, block * state_size, LANES), row, ray)
                            write_planes(state, block * state_size, LANES, blended)
                    for block in range(BLOCKS):
                        closed |= uint64(not is_open(_read_plane(state, block * state_size, 0))) << uint64(block)
                    open_blocks &= ~closed
                for block in range(BLOCKS):
                    write_planes(state, block * state_size, 0, opacity(_read_plane(state, block * state_size, 0)))
                untile(state, 0, state_size, alpha, window)
                for c in range(outputs):
                    untile(state, (c + 1) * LANES, state_size, image[c], window)

        return kernel(blend_tiles, self.name)

    def workspace(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shapes of the `state` and `batch` arrays that each running kernel needs."""
        return (BLOCKS * (self.channels + 2) * LANES,), (_BATCH, ROW)
