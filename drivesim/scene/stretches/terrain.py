"""The ground along a whole drive, which takes no room for the land that the drive goes around."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from drivesim.geometry.ground import HeightField
from drivesim.scene.stretches.way import Way


class Patchwork(HeightField):
    """Each place has the height that its own stretch gives it."""

    def __init__(self, patches: Sequence[HeightField], way: Way) -> None:
        self.patches, self._way = patches, way
        origin_m = tuple(np.min([patch.origin_m for patch in patches], 0).tolist())
        vars(self).update(origin_m=origin_m, spacing_m=patches[0].spacing_m)

    def __repr__(self) -> str:
        return f"Patchwork({len(self.patches)} patches)"

    def fingerprinted(self) -> object:
        return self.patches

    def height_m(self, xy_m: ArrayLike) -> np.ndarray:
        places_m = np.reshape(xy_m, (-1, 2))
        owners, heights_m = self._way.owners(places_m), np.zeros(len(places_m))
        for k in np.union1d(np.floor(owners), np.ceil(owners)).astype(int):
            own = np.flatnonzero(abs(owners - k) < 1)
            heights_m[own] += (1 - abs(owners[own] - k)) * self.patches[k].height_m(places_m[own])
        return heights_m.reshape(np.shape(xy_m)[:-1])[()]

    @cached_property
    def heights_m(self) -> np.ndarray:
        """One grid over everything, which grows with the square of the drive. Driving and rendering never ask."""
        ends_m = [np.add(p.origin_m, np.subtract(p.heights_m.shape, 1) * p.spacing_m) for p in self.patches]
        shape = np.ceil((np.max(ends_m, 0) - self.origin_m) / self.spacing_m).astype(int) + 1
        return self.height_m(np.moveaxis(np.indices(tuple(shape)), 0, -1) * self.spacing_m + self.origin_m)
