"""A mosaic's pattern as the cosine transforms of its tiles, in which it is a few sharp frequencies."""

import numpy as np

from drivesim.compute.threads import parallel_map

TILE_PX = 32
_STEP = 20  # of a coefficient, in the pattern's units
_UNIT = 2.0**16
_FREQUENCY, _PIXEL = np.ogrid[:TILE_PX, :TILE_PX]
_COSINES = np.cos(np.pi * _FREQUENCY * (_PIXEL + 0.5) / TILE_PX) * np.sqrt(np.where(_FREQUENCY, 2, 1) / TILE_PX)
_BASIS = np.rint(_COSINES * _UNIT) / _UNIT  # so few digits that float64 sums are exact, in any order


def tiles_of(height_px: int, width_px: int) -> tuple[int, int]:
    return -(-height_px // TILE_PX), -(-width_px // TILE_PX)


def analyse(pattern: np.ndarray, rounding: float = 0.5) -> np.ndarray:
    """int16 [4, 3, tiles down, tiles across, 32, 32]. A `rounding` below a half drops more of the small ones."""
    tiles_y, tiles_x = tiles_of(*pattern.shape[2:])
    margins = (0, -pattern.shape[2] % TILE_PX), (0, -pattern.shape[3] % TILE_PX)
    spectra = np.empty((4, 3, tiles_y, tiles_x, TILE_PX, TILE_PX), np.int16)

    def transform(plane: tuple[int, ...]) -> None:
        strips = np.pad(pattern[plane], margins).reshape(tiles_y, TILE_PX, tiles_x, TILE_PX)
        for strip, target in zip(strips, spectra[plane], strict=True):
            steps = _BASIS @ strip.swapaxes(0, 1).astype(float) @ _BASIS.T / _STEP
            target[:] = steps + np.copysign(rounding, steps)

    parallel_map(transform, np.ndindex(4, 3))
    return spectra


def synthesise(spectra: np.ndarray, height_px: int, width_px: int) -> np.ndarray:
    tiles_y, tiles_x = tiles_of(height_px, width_px)
    pattern = np.empty((4, 3, tiles_y, TILE_PX, tiles_x, TILE_PX), np.int8)

    def transform(plane: tuple[int, ...]) -> None:
        for strip, target in zip(spectra[plane], pattern[plane], strict=True):
            target[:] = np.rint(_BASIS.T @ (strip * float(_STEP)) @ _BASIS).clip(-127, 127).swapaxes(0, 1)

    parallel_map(transform, np.ndindex(4, 3))
    return np.ascontiguousarray(pattern.reshape(4, 3, tiles_y * TILE_PX, -1)[..., :height_px, :width_px])
