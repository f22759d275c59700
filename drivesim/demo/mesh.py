"""Surfaces as arrays of flat patches, and the simple shapes that the street is made of."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from drivesim.geometry.poses import transform

CLASSES = ("sky", "road", "pavement", "building", "vegetation", "furniture", "car", "van", "pedestrian")

# A patch is the points corner0 + u (corner1 - corner0) + v (corner2 - corner0) with u, v in [0, 1] and u + v <= reach.
TRIANGLE, PARALLELOGRAM = 1, 2
PATCH = np.dtype(
    [
        ("corners_m", "f4", (3, 3)),
        ("normals", "f4", (3, 3)),  # for shading, at the corners
        ("uv", "f4", (3, 2)),  # in repeats of the texture
        ("tint", "f4", 3),
        ("gloss", "f4"),
        ("reach", "f4"),
        ("texture", "i4"),
        ("label", "i4"),  # into CLASSES
        ("instance", "i4"),  # into the street's tracks, or -1
    ]
)


@dataclass(frozen=True)
class Material:
    label: str
    tint: ArrayLike = (1.0, 1.0, 1.0)  # linear; multiplies the texture
    texture: int = -1  # in the Atlas
    gloss: float = 0.0  # 1 reflects as much as glass


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-20)


def patches(corners_m: ArrayLike, material: Material, uv: ArrayLike = 0.0, reach: int = PARALLELOGRAM) -> np.ndarray:
    """Flat-shaded patches from corners [..., 3, 3]."""
    corners_m = np.reshape(corners_m, (-1, 3, 3))
    mesh = np.zeros(len(corners_m), PATCH)
    mesh["corners_m"], mesh["uv"], mesh["reach"], mesh["instance"] = corners_m, uv, reach, -1
    mesh["normals"] = unit(np.cross(corners_m[:, 1] - corners_m[:, 0], corners_m[:, 2] - corners_m[:, 0]))[:, None]
    mesh["tint"], mesh["gloss"], mesh["texture"] = material.tint, material.gloss, material.texture
    mesh["label"] = CLASSES.index(material.label)
    return mesh


def join(meshes: list[np.ndarray]) -> np.ndarray:
    return np.frombuffer(bytearray().join(mesh.tobytes() for mesh in meshes), PATCH)  # concatenate is slow on records


def panel(
    top_left_m: ArrayLike, right_m: ArrayLike, down_m: ArrayLike, material: Material, repeats: ArrayLike = (1, 1)
) -> np.ndarray:
    """A parallelogram that shows its texture so many times across and down."""
    corners_m = np.add(top_left_m, [np.zeros(3), right_m, down_m])  # type: ignore[arg-type]
    return patches(corners_m, material, np.multiply([[0, 0], [1, 0], [0, 1]], repeats))


_CUBE = np.array([np.roll([[s, 0, 0], [s, 1, 0], [s, 0, 1]], axis, 1) for axis in range(3) for s in (0, 1)])


def box(low_m: ArrayLike, high_m: ArrayLike, material: Material) -> np.ndarray:
    return patches(_CUBE * np.subtract(high_m, low_m) + low_m, material, [[0, 0], [1, 0], [0, 1]])


def _triangles(grid: np.ndarray) -> np.ndarray:
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    return np.stack([a, b, c, d, c, b], 2).reshape(-1, 3, grid.shape[-1])


def sheet(points_m: np.ndarray, material: Material, uv: np.ndarray | None = None) -> np.ndarray:
    """A smooth-shaded surface through a grid of points [rows, columns, 3]: two triangles a cell, row by row."""
    mesh = patches(_triangles(points_m), material, 0.0 if uv is None else _triangles(uv), TRIANGLE)
    down, across = (unit(np.diff(points_m, axis=axis)) for axis in (0, 1))
    down, across = np.concatenate([down[:1], down, down[-1:]]), np.hstack([across[:, :1], across, across[:, -1:]])
    if np.allclose(points_m[:, 0], points_m[:, -1]):  # closed, so leave no seam
        across[:, 0], across[:, -1] = across[:, -2], across[:, 1]
    normals = _triangles(unit(np.cross(across[:, 1:] + across[:, :-1], down[1:] + down[:-1])))
    mesh["normals"] = np.where(normals.any(-1, keepdims=True), normals, mesh["normals"])
    return mesh


def tube(centres_m: ArrayLike, radii_m: ArrayLike, material: Material, sides: int = 8) -> np.ndarray:
    """Circles strung along a path. A radius of 0 closes an end."""
    centres_m = np.asarray(centres_m, float)
    along = unit(np.gradient(centres_m, axis=0))
    first = unit(np.cross(along, np.eye(3)[np.abs(along).max(0).argmin()]))
    turn = np.linspace(0, 1, sides + 1)
    cos, sin = np.cos(2 * np.pi * turn)[:, None], np.sin(2 * np.pi * turn)[:, None]
    circles = first[:, None] * cos + np.cross(along, first)[:, None] * sin
    uv = np.stack(np.broadcast_arrays(turn, centres_m[:, 2:]), -1)
    return sheet(centres_m[:, None] + circles * np.reshape(radii_m, (-1, 1, 1)), material, uv)


def ball(centre_m: ArrayLike, radii_m: ArrayLike, material: Material) -> np.ndarray:
    angles = np.linspace(0, np.pi, 7)
    mesh = tube(np.outer(np.cos(angles), (0, 0, 1)), np.sin(angles).round(9), material, 10)
    mesh["normals"] = unit(mesh["normals"] / radii_m)
    mesh["corners_m"] = mesh["corners_m"] * radii_m + centre_m
    return mesh


def moved(a_from_b: np.ndarray, mesh_b: np.ndarray) -> np.ndarray:
    mesh = join([mesh_b])
    mesh["corners_m"] = transform(a_from_b, mesh["corners_m"].reshape(-1, 3)).reshape(-1, 3, 3)
    mesh["normals"] = (mesh["normals"].reshape(-1, 3) @ a_from_b[:3, :3].T).reshape(-1, 3, 3)
    return mesh


def bounds_m(mesh: np.ndarray) -> np.ndarray:
    """Each patch's lowest and highest x, y and z, as [N, 6]."""
    a, b, c = mesh["corners_m"].swapaxes(0, 1)
    d = np.where(mesh["reach"][:, None] == PARALLELOGRAM, b + c - a, a)
    return np.hstack([np.minimum.reduce([a, b, c, d]), np.maximum.reduce([a, b, c, d])])
