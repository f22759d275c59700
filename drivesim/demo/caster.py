"""Rigid bodies made ready for the kernel, and rays cast against them."""

import numpy as np

from drivesim.compute.threads import parallel_for
from drivesim.demo import bvh, shade
from drivesim.demo.atlas import Atlas
from drivesim.demo.mesh import bounds_m, join, unit
from drivesim.demo.trace import LANES

_PADDING_M = 1e-3  # gives flat patches a box with some thickness


def packets(rays: np.ndarray) -> np.ndarray:
    """Cut each row of ray numbers into packets, repeating its last ray to fill them."""
    return np.pad(rays, ((0, 0), (0, -rays.shape[1] % LANES)), "edge").reshape(-1, LANES).astype(np.int32, order="C")


def _changes(at_corners: np.ndarray) -> np.ndarray:
    """Values at the three corners as the first one and its changes with u and v."""
    return np.concatenate([at_corners[:, :1], at_corners[:, 1:] - at_corners[:, :1]], 1)


def _area_normals(mesh: np.ndarray) -> np.ndarray:
    return np.cross(*_changes(mesh["corners_m"]).swapaxes(0, 1)[1:])


class Caster:
    """Body 0 is the world, which stands still. It is read-only once made, so threads can share it."""

    def __init__(self, bodies: list[np.ndarray], atlas: Atlas) -> None:
        bodies = [mesh[np.linalg.norm(_area_normals(mesh), axis=1) > 1e-7] for mesh in bodies]
        mesh, counts = join(bodies), [len(body) for body in bodies]
        boxes_m = bounds_m(mesh) + np.repeat([-_PADDING_M, _PADDING_M], 3)
        order, nodes_m, links = bvh.build(np.ascontiguousarray(boxes_m, np.float32), counts)
        self.mesh, self.body = mesh.take(order), np.repeat(np.arange(len(bodies)), counts)
        self._radii_m = np.linalg.norm(np.abs(nodes_m[: len(bodies)]).reshape(-1, 2, 3).max(1), axis=1)
        self._radii_m[0] = np.inf

        mesh = self.mesh
        corner_m, along_u, along_v = _changes(mesh["corners_m"]).swapaxes(0, 1)
        area = _area_normals(mesh)
        self.normals = unit(area)
        dual = area / (area * area).sum(1, keepdims=True)
        gradients = np.stack([np.cross(along_v, dual), np.cross(dual, along_u)], 1)
        st = _changes(mesh["uv"])
        planes = [corner_m, self.normals, gradients, mesh["reach"]]
        looks = [_changes(mesh["normals"]), st, st[:, 1:].mT @ gradients, mesh["tint"], mesh["gloss"], mesh["texture"]]
        plane_table, look_table = [
            np.hstack([column.reshape(len(mesh), -1) for column in columns], dtype=np.float32)
            for columns in (planes, [*looks, self.body])
        ]
        self._tables = (nodes_m, links, plane_table, look_table, *atlas.packed())

    def cast(
        self,
        world_from_body: np.ndarray,
        drawn: np.ndarray,
        world_from_rays: np.ndarray,
        origins_m: np.ndarray,
        directions: np.ndarray,
        packets: np.ndarray,
        spread_rad: float = 0.0,
        lit: bool = False,
    ) -> np.ndarray:
        """Radiance [N, 3] if `lit`, else the kernel's OUT columns, for unit directions [N, 3] from 1 or N origins.

        The poses, [T, bodies, 4, 4] and [T, 4, 4], hold for all packets or for one each. `drawn` picks bodies.
        Textures are filtered over a cone `spread_rad` wide.
        """
        poses = np.concatenate([world_from_body, world_from_rays[:, None]], 1, dtype=np.float32)
        poses = np.ascontiguousarray(poses).reshape(len(poses), -1, 16)
        origins_m, directions = (np.require(a.reshape(-1, 3), np.float32, ["C", "W"]) for a in (origins_m, directions))
        out = np.empty((len(directions), 3 if lit else shade.OUT_COLUMNS), np.float32)
        job: tuple = (
            np.where(drawn, self._radii_m, 0),
            poses,
            origins_m,
            directions,
            packets,
            float(spread_rad),
            lit,
            out,
        )

        def run(first: int, last: int) -> None:
            memory = np.zeros(shade.PACKET_SIZE + 16, np.float32)
            packet = memory[-memory.ctypes.data % 64 // 4 :]  # on a cache line, as SIMD loads like it
            shade.cast(first, last, packet, np.empty(bvh.MAX_DEPTH + 2, np.int64), *self._tables, *job)

        parallel_for(run, len(packets), grain=64)
        return out
