"""From discs to triangles: signed distances in Open3D's sparse grid, and its marching cubes."""

import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from drivesim.compute.jit import kernel
from drivesim.compute.threads import parallel_for
from drivesim.extras import require
from drivesim.writers.export.discs import POINT, RADIUS

_BLOCK = 8  # voxels along a side
# In voxels. A cube is meshed only if all its corners have a distance, so discs are made wider and thicker.
_WIDER, _WIDEST, _DEEP = 1.0, 3.99, 1.75
_LEAST_VERTICES = 8  # smaller islands are specks


def open3d() -> Any:
    return require("open3d", "mesh", "a mesh")


def triangulate(discs: np.ndarray, voxel_m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices, their normals, and triangles. Nothing is made up: the mesh is open where there are no discs."""
    o3d, discs = open3d(), discs.copy()
    discs[:, POINT] /= voxel_m
    discs[:, RADIUS] = np.minimum(discs[:, RADIUS] / voxel_m + _WIDER, _WIDEST)
    blocks, starts, members = _by_block(discs)
    grid = o3d.t.geometry.VoxelBlockGrid(
        ("tsdf", "weight"), [o3d.core.float32] * 2, (1, 1), voxel_m, _BLOCK, len(blocks) + 1
    )
    slots = grid.hashmap().activate(o3d.core.Tensor(blocks))[0].numpy()
    fields = (grid.attribute(name).numpy()[..., 0] for name in ("tsdf", "weight"))  # Open3D's own memory
    parallel_for(_fill, len(blocks), discs, blocks, starts, members, slots, *fields, grain=64)
    mesh = grid.extract_triangle_mesh(weight_threshold=0.0)
    return _without_specks(mesh.vertex.positions.numpy(), mesh.vertex.normals.numpy(), mesh.triangle.indices.numpy())


def _by_block(discs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The blocks that discs reach, and for each a run of their numbers. A disc reaches at most two along an axis."""
    reach = np.maximum(discs[:, RADIUS, None], _DEEP)
    low, high = (np.ceil(discs[:, POINT] - reach) // _BLOCK).astype(int), ((discs[:, POINT] + reach) // _BLOCK)
    corners = np.array(list(product((0, 1), repeat=3)))
    members, corner = np.nonzero((corners <= (high - low)[:, None]).all(2))
    blocks = low[members] + corners[corner]
    order = (keys := blocks @ (1 << 42, 1 << 21, 1)).argsort(kind="stable")
    starts = np.unique(keys[order], return_index=True)[1]
    return blocks[order[starts]].astype(np.int32), np.append(starts, len(order)), members[order]


@kernel
def _fill(
    first: int,
    last: int,
    discs: np.ndarray,
    blocks: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    slots: np.ndarray,
    distances: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Each voxel's mean height over the discs around it. The nearest and smallest count the most."""
    for block in range(first, last):
        distance, weight = distances[slots[block]], weights[slots[block]]  # [z, y, x]
        distance.fill(0)
        weight.fill(0)
        for member in members[starts[block] : starts[block + 1]]:
            x, y, z, nx, ny, nz, radius = discs[member]
            x, y, z = x - _BLOCK * blocks[block, 0], y - _BLOCK * blocks[block, 1], z - _BLOCK * blocks[block, 2]
            reach = max(radius, _DEEP)
            for k in range(max(int(np.ceil(z - reach)), 0), min(int(z + reach + 1), _BLOCK)):
                for j in range(max(int(np.ceil(y - reach)), 0), min(int(y + reach + 1), _BLOCK)):
                    for i in range(max(int(np.ceil(x - reach)), 0), min(int(x + reach + 1), _BLOCK)):
                        height = (i - x) * nx + (j - y) * ny + (k - z) * nz
                        square = (i - x) ** 2 + (j - y) ** 2 + (k - z) ** 2
                        if abs(height) < _DEEP and square - height * height < radius * radius:
                            share = 1 / (radius * (square + 0.25)) ** 2
                            weight[k, j, i] += share
                            distance[k, j, i] += (height - distance[k, j, i]) * share / weight[k, j, i]


def _without_specks(
    vertices_m: np.ndarray, normals: np.ndarray, triangles: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    edges = triangles[:, :2].ravel(), triangles[:, 1:].ravel()
    islands = connected_components(coo_array((np.ones(len(edges[0]), bool), edges), (len(vertices_m),) * 2), False)[1]
    kept = np.bincount(islands)[islands] >= _LEAST_VERTICES
    return vertices_m[kept], normals[kept], (kept.cumsum() - 1)[triangles[kept[triangles[:, 0]]]]


def mesh_bytes(
    vertices_m: np.ndarray, normals: np.ndarray, colours: np.ndarray, triangles: np.ndarray, suffix: str
) -> bytes:
    o3d = open3d()
    vectors = o3d.utility.Vector3dVector
    mesh = o3d.geometry.TriangleMesh(
        vectors(vertices_m.astype(float)), o3d.utility.Vector3iVector(triangles.astype("i4"))
    )
    mesh.vertex_normals, mesh.vertex_colors = vectors(normals.astype(float)), vectors(colours / 255)
    with tempfile.TemporaryDirectory() as folder:  # Open3D tells formats by the name
        path = Path(folder, f"mesh{suffix}")
        if not o3d.io.write_triangle_mesh(str(path), mesh, write_triangle_uvs=False):
            raise OSError(f"Open3D could not write in {folder}")
        return path.read_bytes()
