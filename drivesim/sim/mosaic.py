"""One map from many that overlap, with tiles only where some map reaches."""

from itertools import product

import numpy as np

from drivesim.sim.kernels.shapes import CELL_M, Map

_TILE = 64  # cells each way


class Mosaic:
    def __init__(self, elsewhere: float, merge: np.ufunc) -> None:
        self._blank, self._merge = np.full((_TILE + 1, _TILE + 1), elsewhere, np.float32), merge
        self._tiles: dict[tuple[int, int], np.ndarray] = {}

    def add(self, piece: Map) -> None:
        """A map of one tile."""
        low = np.array([piece.origin_m.real, piece.origin_m.imag]) / CELL_M
        high = low + piece.values.shape[1:] - 1
        for i, j in product(*(range(int(a // _TILE), int(b // _TILE) + 1) for a, b in zip(low, high, strict=True))):
            x, y = np.arange(_TILE + 1)[:, None] + i * _TILE, np.arange(_TILE + 1) + j * _TILE
            inside = (x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1])
            tile = self._tiles.setdefault((i, j), self._blank.copy())
            self._merge(tile, piece.at((x + 1j * y) * CELL_M), out=tile, where=inside, casting="same_kind")

    def map(self) -> Map:
        places = np.array(list(self._tiles))
        corner = places.min(0)
        tiles = np.zeros(np.ptp(places, axis=0) + 1, np.int32)
        tiles[*(places - corner).T] = np.arange(1, len(places) + 1)
        return Map(complex(*corner) * _TILE * CELL_M, tiles, np.stack([self._blank, *self._tiles.values()]))
