"""Nearest hits for a packet of rays. The whole packet walks the tree together, so every loop over it is SIMD."""

import numpy as np

from drivesim.compute.jit import inline

LANES = 64
# A packet is one flat float32 array of rows, LANES long: constant offsets prove to the compiler that none overlap.
OX, OY, OZ, DX, DY, DZ = (LANES * row for row in range(6))  # origin and unit direction in the world
RANGE, U, V, HIT = (LANES * row for row in range(6, 10))  # a negative range switches a lane off; HIT is a patch
_OX, _OY, _OZ, _DX, _DY, _DZ, _IX, _IY, _IZ = (LANES * row for row in range(10, 19))  # in the body; 1 / direction
END = 19 * LANES

# Columns of a patch's plane: a corner, the unit normal, the gradients of u and v, and the limit of u + v.
CORNER, NORMAL, U_PER_M, V_PER_M, REACH = 0, 3, 6, 9, 12

Single = np.float32  # one double in a loop would halve its SIMD width
_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-20)
_OVERLAP = np.float32(2e-4)  # so that no ray slips between neighbours


@inline
def _least(a: Single, b: Single) -> Single:
    return a if a < b else b


@inline
def _most(a: Single, b: Single) -> Single:
    return a if a > b else b


@inline
def _near_body(p: np.ndarray, poses: np.ndarray, body: int, radius_m: float) -> bool:
    cx, cy, cz = poses[body, 3], poses[body, 7], poses[body, 11]
    near = False
    for i in range(LANES):
        x, y, z = cx - p[OX + i], cy - p[OY + i], cz - p[OZ + i]
        t = _least(x * p[DX + i] + y * p[DY + i] + z * p[DZ + i], p[RANGE + i])
        x, y, z = x - t * p[DX + i], y - t * p[DY + i], z - t * p[DZ + i]
        near |= x * x + y * y + z * z < radius_m * radius_m
    return near


@inline
def _enter_body(p: np.ndarray, poses: np.ndarray, body: int) -> None:
    cx, cy, cz = poses[body, 3], poses[body, 7], poses[body, 11]
    for axis in range(3):
        a, b, c, row = poses[body, axis], poses[body, 4 + axis], poses[body, 8 + axis], axis * LANES
        for i in range(LANES):
            direction = a * p[DX + i] + b * p[DY + i] + c * p[DZ + i]
            p[_OX + row + i] = a * (p[OX + i] - cx) + b * (p[OY + i] - cy) + c * (p[OZ + i] - cz)
            p[_DX + row + i] = direction
            p[_IX + row + i] = _ONE / (direction if direction != _ZERO else _TINY)


@inline
def _crosses_box(p: np.ndarray, nodes: np.ndarray, node: int) -> bool:
    x0, y0, z0 = nodes[node, 0], nodes[node, 1], nodes[node, 2]
    x1, y1, z1 = nodes[node, 3], nodes[node, 4], nodes[node, 5]
    crosses = False
    for i in range(LANES):
        x, y, z, ix, iy, iz = p[_OX + i], p[_OY + i], p[_OZ + i], p[_IX + i], p[_IY + i], p[_IZ + i]
        ax, ay, az = (x0 - x) * ix, (y0 - y) * iy, (z0 - z) * iz
        bx, by, bz = (x1 - x) * ix, (y1 - y) * iy, (z1 - z) * iz
        enters = _most(_most(_least(ax, bx), _least(ay, by)), _most(_least(az, bz), _ZERO))
        leaves = _least(_least(_most(ax, bx), _most(ay, by)), _least(_most(az, bz), p[RANGE + i]))
        crosses |= bool(enters <= leaves)
    return crosses


@inline
def _hit_patch(p: np.ndarray, planes: np.ndarray, patch: int, any_hit: bool) -> None:
    cx, cy, cz = planes[patch, CORNER], planes[patch, CORNER + 1], planes[patch, CORNER + 2]
    nx, ny, nz = planes[patch, NORMAL], planes[patch, NORMAL + 1], planes[patch, NORMAL + 2]
    ux, uy, uz = planes[patch, U_PER_M], planes[patch, U_PER_M + 1], planes[patch, U_PER_M + 2]
    vx, vy, vz = planes[patch, V_PER_M], planes[patch, V_PER_M + 1], planes[patch, V_PER_M + 2]
    reach, number, sign = planes[patch, REACH], np.float32(patch), -_ONE if any_hit else _ONE
    for i in range(LANES):
        x, y, z, dx, dy, dz = p[_OX + i] - cx, p[_OY + i] - cy, p[_OZ + i] - cz, p[_DX + i], p[_DY + i], p[_DZ + i]
        t = -(x * nx + y * ny + z * nz) / (dx * nx + dy * ny + dz * nz)
        x, y, z = x + t * dx, y + t * dy, z + t * dz
        u, v = x * ux + y * uy + z * uz, x * vx + y * vy + z * vz
        inside = _least(_least(u, v), _least(_ONE - _most(u, v), reach - u - v)) > -_OVERLAP
        if inside & (t > _ZERO) & (t < p[RANGE + i]):
            p[RANGE + i], p[U + i], p[V + i], p[HIT + i] = t * sign, u, v, number


@inline
def trace(
    p: np.ndarray,
    stack: np.ndarray,
    nodes: np.ndarray,
    links: np.ndarray,
    planes: np.ndarray,
    radii_m: np.ndarray,
    poses: np.ndarray,
    any_hit: bool,
) -> None:
    """Shorten each lane to its nearest hit or, with `any_hit`, switch it off at the first.

    `poses` holds each body's flattened world_from_body. A body of radius 0 is left out.
    """
    for body in range(len(radii_m)):
        if radii_m[body] == 0 or not _near_body(p, poses, body, radii_m[body]):
            continue
        _enter_body(p, poses, body)
        stack[0], depth = body, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if not _crosses_box(p, nodes, node):
                continue
            first, count = links[node, 0], links[node, 1]
            for patch in range(first, first + count):
                _hit_patch(p, planes, patch, any_hit)
            if count == 0:
                forward = p[_DX + LANES * links[node, 2]] > 0
                stack[depth], stack[depth + 1] = first + forward, first + 1 - forward
                depth += 2
