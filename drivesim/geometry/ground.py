"""The ground as a height field, and as a plane under the car."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from drivesim.compute import gpu

_GROUND_WITHIN_M, _GROUND_CELLS = 14.0, 30


@dataclass(frozen=True, eq=False)
class HeightField:
    """Heights on a regular grid, bilinear between its nodes and level beyond its edges."""

    origin_m: tuple[float, float]  # world x and y of node [0, 0]
    spacing_m: float
    heights_m: np.ndarray  # [along x, along y], at least 2 x 2

    def height_m(self, xy_m: ArrayLike) -> np.ndarray:
        last = np.subtract(self.heights_m.shape, 1)
        position = np.clip(np.subtract(xy_m, self.origin_m) / self.spacing_m, 0, last)
        node = np.minimum(position.astype(np.intp), last - 1)
        i, j, x, y = node[..., 0], node[..., 1], position[..., 0] - node[..., 0], position[..., 1] - node[..., 1]
        z = gpu.beside(self.heights_m, position)
        return (z[i, j] * (1 - y) + z[i, j + 1] * y) * (1 - x) + (z[i + 1, j] * (1 - y) + z[i + 1, j + 1] * y) * x

    def normal(self, xy_m: np.ndarray) -> np.ndarray:
        steps_m = np.eye(2) * self.spacing_m / 2
        falls_m = [self.height_m(xy_m - step_m) - self.height_m(xy_m + step_m) for step_m in steps_m]
        normal = np.stack([*falls_m, np.full_like(falls_m[0], self.spacing_m)], -1)
        return normal / np.linalg.norm(normal, axis=-1, keepdims=True)

    def nodes_m(self) -> np.ndarray:
        """[along x, along y, 3]"""
        x_m, y_m = np.indices(self.heights_m.shape) * self.spacing_m + np.reshape(self.origin_m, (2, 1, 1))
        return np.stack([x_m, y_m, self.heights_m], -1)

    def nearest_node(self, xy_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Indices into `heights_m`."""
        position = np.clip((xy_m - self.origin_m) / self.spacing_m, 0, np.subtract(self.heights_m.shape, 1))
        node = np.rint(position).astype(np.intp)
        return node[..., 0], node[..., 1]


def ground_plane(points_m: np.ndarray, amid: bool = False) -> np.ndarray | None:
    """A plane through each square metre's lowest return: its two slopes, and its height at the origin or amid them."""
    points_m = points_m[np.hypot(points_m[:, 0], points_m[:, 1]) < _GROUND_WITHIN_M]
    points_m = points_m[points_m[:, 2].argsort()]
    lowest_m = points_m[np.unique(np.floor(points_m[:, :2]) @ (1, 1000), return_index=True)[1]]
    if len(lowest_m) < _GROUND_CELLS:
        return None
    places = np.column_stack([lowest_m[:, :2] - amid * lowest_m[:, :2].mean(0), np.ones(len(lowest_m))])
    plane = np.array([0, 0, np.quantile(lowest_m[:, 2], 0.3)])
    for tolerance_m in np.geomspace(1, 0.05, 12):
        weights = 1 / (1 + ((lowest_m[:, 2] - places @ plane) / tolerance_m) ** 2)
        plane = np.linalg.lstsq(places * weights[:, None], lowest_m[:, 2] * weights)[0]
    return plane
