"""The ray caster's one kernel: trace packets, filter textures, and light the hits with sun and sky."""

import math

import numpy as np

from drivesim.compute.jit import inline, kernel
from drivesim.demo.atlas import TEXEL_MAX
from drivesim.demo.trace import DX, DY, DZ, END, HIT, LANES, NORMAL, OX, OY, OZ, RANGE, U, V, trace

SUN = (-0.4394, 0.5622, 0.7006)  # toward it: behind the ego's left shoulder, 44 degrees up
SKY, SURROUNDINGS = 0, 1  # textures, as stereographic maps of the upper half of all directions
MISS_M = 1e4

# Columns of a patch's looks. Normals and texture positions are a value at the corner and its changes with u and v.
SHADING_NORMAL, ST, S_PER_M, T_PER_M, TINT, GLOSS, TEXTURE, BODY = 0, 9, 15, 18, 21, 24, 25, 26
# Columns of an unlit result.
OUT_RANGE, OUT_PATCH, OUT_ALBEDO, OUT_GLASS, OUT_NORMAL, OUT_COLUMNS = 0, 1, 2, 3, 4, 7

# More rows of the packet: radiance that nothing can block, and what the sun and the open sky would add.
_SURE, _SUNLIT, _OPEN = (END + 3 * LANES * k for k in range(3))
_OPEN_RANGE = END + 9 * LANES
PACKET_SIZE = _OPEN_RANGE + LANES

_SUNLIGHT = (1.42, 1.27, 1.02)
_LIGHT_ON_WALLS, _MORE_FROM_ABOVE = (0.43, 0.43, 0.46), (-0.03, 0.06, 0.18)
_LIFT_M = 0.004  # shadow rays start this far off their surface
_COVER_M = 0.6  # ground with something this low over it, such as a car, loses most of the sky's light

Vector = tuple[float, float, float]


@inline
def _column(table: np.ndarray, row: int, first: int) -> Vector:
    return np.float64(table[row, first]), np.float64(table[row, first + 1]), np.float64(table[row, first + 2])


@inline
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _plus(a: Vector, b: Vector, times: float) -> Vector:
    return a[0] + b[0] * times, a[1] + b[1] * times, a[2] + b[2] * times


@inline
def _turned(poses: np.ndarray, body: int, vector: Vector) -> Vector:
    x, y, z = _column(poses, body, 0), _column(poses, body, 4), _column(poses, body, 8)
    return _dot(x, vector), _dot(y, vector), _dot(z, vector)


@inline
def _level(gradient: Vector, normal: Vector, direction: Vector, width2: float) -> int:
    """The log2 of how much of a texture's axis a ray's cone covers, given the square of the cone's width."""
    slanted = _plus(gradient, normal, -_dot(gradient, direction) / _dot(normal, direction))
    exponent = int(np.float32(_dot(slanted, slanted) * width2).view(np.int32) >> 23) - 127
    return exponent >> 1


@inline
def _axis(position: float, log_size: int, level: int) -> tuple[int, int, float]:
    """The two texels of a rip map's axis that lie around a position, and the share of the second."""
    size = 1 << min(max(-level, 0), log_size)
    start, texel = (2 << log_size) - 2 * size, position * size - 0.5
    whole = math.floor(texel)
    return start + (whole & (size - 1)), start + ((whole + 1) & (size - 1)), texel - whole


@inline
def _texture(
    texels: np.ndarray, maps: np.ndarray, number: int, s: float, t: float, level_s: int, level_t: int
) -> tuple[float, float, float, float]:
    start, log_width = maps[number, 0], maps[number, 1]
    x0, x1, x = _axis(s, log_width, level_s)
    y0, y1, y = _axis(t, maps[number, 2], level_t)
    red = green = blue = glass = 0.0
    for corner in range(4):
        texel = np.uint64(start + ((y1 if corner & 2 else y0) << (log_width + 1)) + (x1 if corner & 1 else x0))
        share = (x if corner & 1 else 1 - x) * (y if corner & 2 else 1 - y) / TEXEL_MAX
        red, green = red + share * texels[texel, 0], green + share * texels[texel, 1]
        blue, glass = blue + share * texels[texel, 2], glass + share * texels[texel, 3]
    return red, green, blue, glass


@inline
def _surface(
    p: np.ndarray, i: int, planes: np.ndarray, looks: np.ndarray, texels: np.ndarray, maps: np.ndarray,
    poses: np.ndarray, spread_rad: float,
) -> tuple[Vector, float, Vector]:  # fmt: skip
    """Light lane i's hit and aim the lane at the sun. Returns the albedo, the share of glass and the normal."""
    patch, t, u, v = int(p[HIT + i]), np.float64(p[RANGE + i]), np.float64(p[U + i]), np.float64(p[V + i])
    ray: Vector = np.float64(p[DX + i]), np.float64(p[DY + i]), np.float64(p[DZ + i])
    albedo = normal = face = (0.0, 0.0, 0.0)
    glass, mirror, glint, sunlit, seen, backdrop = 0.0, 1.0, 0.0, 0.0, ray, SKY
    if patch >= 0:
        face, albedo = _column(planes, patch, NORMAL), _column(looks, patch, TINT)
        normal = _plus(_column(looks, patch, SHADING_NORMAL), _column(looks, patch, SHADING_NORMAL + 3), u)
        normal = _plus(normal, _column(looks, patch, SHADING_NORMAL + 6), v)
        s_per_m, t_per_m = _column(looks, patch, S_PER_M), _column(looks, patch, T_PER_M)
        body, texture = int(looks[patch, BODY]), int(looks[patch, TEXTURE])
        if body:
            face, normal = _turned(poses, body, face), _turned(poses, body, normal)
            s_per_m, t_per_m = _turned(poses, body, s_per_m), _turned(poses, body, t_per_m)
        if texture >= 0:
            width2 = (t * spread_rad) ** 2 * 2  # the 2 rounds to the nearest level
            red, green, blue, glass = _texture(
                texels, maps, texture,
                looks[patch, ST] + u * looks[patch, ST + 2] + v * looks[patch, ST + 4],
                looks[patch, ST + 1] + u * looks[patch, ST + 3] + v * looks[patch, ST + 5],
                _level(s_per_m, face, ray, width2), _level(t_per_m, face, ray, width2),
            )  # fmt: skip
            albedo = albedo[0] * red, albedo[1] * green, albedo[2] * blue
        side = -1.0 if _dot(face, ray) > 0 else 1.0
        face, normal = (
            _plus((0.0, 0.0, 0.0), face, side),
            _plus((0.0, 0.0, 0.0), normal, side / math.sqrt(_dot(normal, normal) + 1e-12)),
        )
        sunlit, mirror = max(_dot(normal, SUN), 0.0), max(glass, looks[patch, GLOSS])
        if mirror > 0:
            facing = _dot(normal, ray)
            seen, backdrop = _plus(ray, normal, -2 * facing), SURROUNDINGS
            glint = mirror * max(1 - 30 * (1 - _dot(seen, SUN)), 0.0) ** 3
            mirror *= 0.13 + 0.6 * (1 - abs(facing)) ** 4
            mirror *= max(1 + 4 * min(seen[2], 0.0), 0.25)  # below the horizon it shows the dark road
    far = (0.0, 0.0, 0.0, 0.0)
    if mirror > 0:
        scale, finest = 0.49 / (1 + abs(seen[2])), -30
        far = _texture(texels, maps, backdrop, 0.5 + seen[0] * scale, 0.5 + seen[1] * scale, finest, finest)
    upward = face[2] > 0.95
    for c in range(3):
        k = c * LANES + i
        ambient = albedo[c] * (_LIGHT_ON_WALLS[c] + _MORE_FROM_ABOVE[c] * normal[2]) * (1 + 0.5 * min(normal[2], 0.0))
        p[_SURE + k], p[_OPEN + k] = far[c] * mirror + 0.3 * ambient, 0.7 * ambient
        p[_SUNLIT + k] = (albedo[c] * sunlit + glint) * _SUNLIGHT[c]
        p[OX + k] += ray[c] * t + face[c] * _LIFT_M
        p[DX + k] = SUN[c]
    p[RANGE + i], p[_OPEN_RANGE + i] = MISS_M if sunlit > 0 else -1.0, _COVER_M if upward else 0.0
    return albedo, glass, face


@kernel
def cast(
    first: int, last: int, p: np.ndarray, stack: np.ndarray,
    nodes: np.ndarray, links: np.ndarray, planes: np.ndarray, looks: np.ndarray, texels: np.ndarray, maps: np.ndarray,
    radii_m: np.ndarray, poses: np.ndarray, origins_m: np.ndarray, directions: np.ndarray, packets: np.ndarray,
    spread_rad: float, lit: bool, out: np.ndarray,
) -> None:  # fmt: skip
    """Write each ray's radiance if `lit`, else the OUT columns.

    `packets` [P, LANES] numbers the rays. `poses` [P or 1, bodies + 1, 16] ends with the frame that the rays are in.
    """
    sensor = len(radii_m)
    for packet in range(first, last):
        now = poses[min(packet, len(poses) - 1)]
        for i in range(LANES):
            ray = packets[packet, i]
            origin = _turned(now, sensor, _column(origins_m, min(ray, len(origins_m) - 1), 0))
            p[OX + i], p[OY + i], p[OZ + i] = (
                origin[0] + now[sensor, 3],
                origin[1] + now[sensor, 7],
                origin[2] + now[sensor, 11],
            )
            p[DX + i], p[DY + i], p[DZ + i] = _turned(now, sensor, _column(directions, ray, 0))
            p[RANGE + i], p[HIT + i] = MISS_M, -1
        for leg in range(3 if lit else 1):  # to the surface, to the sun, to the sky
            trace(p, stack, nodes, links, planes, radii_m, now, leg > 0)
            for i in range(LANES):
                ray, t = packets[packet, i], p[RANGE + i]
                if leg == 0:
                    widen = 0.78 + 0.21 * (i & 3) if lit else 1.0  # a pixel's four rays blend neighbouring levels
                    albedo, glass, face = _surface(p, i, planes, looks, texels, maps, now, spread_rad * widen)
                    if not lit:
                        out[ray, OUT_RANGE], out[ray, OUT_PATCH] = t, p[HIT + i]
                        out[ray, OUT_ALBEDO], out[ray, OUT_GLASS] = _dot(albedo, (0.5, 0.4, 0.1)), glass
                        out[ray, OUT_NORMAL], out[ray, OUT_NORMAL + 1], out[ray, OUT_NORMAL + 2] = face
                elif leg == 1:
                    for c in range(3):
                        p[_SURE + c * LANES + i] += p[_SUNLIT + c * LANES + i] * (t > 0)
                    # A pixel's four rays lean four ways, which softens the edge of the shade.
                    p[DX + i], p[DY + i], p[DZ + i] = 0.8 * (i & 1) - 0.4, 0.4 * (i & 2) - 0.4, 0.8246
                    p[RANGE + i] = p[_OPEN_RANGE + i] if p[_OPEN_RANGE + i] else -1.0
                else:
                    for c in range(3):
                        k = c * LANES + i
                        out[ray, c] = p[_SURE + k] + p[_OPEN + k] * ((t > 0) | (p[_OPEN_RANGE + i] == 0))
