"""Surface normals. Depth from Gaussians is too rough to differentiate, so a plane is fitted around each pixel."""

import numpy as np

from drivesim.compute.jit import inline, kernel
from drivesim.compute.threads import parallel_for
from drivesim.render.labels.legend import FIRST_ACTOR, GROUND_LAYER
from drivesim.sensors.camera import Camera
from drivesim.sensors.pixels import pixel_rays

_TAPS = 2  # to each side
_WORLD_RADIUS_M, _ACTOR_RADIUS_M = 0.5, 0.2
_WIDEST_RAD = 0.06
_JUMP = 0.1  # of the depth: more than this is an edge


def normals(camera: Camera, depth_m: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """float32 [height, width, 3], in the camera's axes and facing it. They are 0 where the layer is -1."""
    import cv2

    inverse = np.divide(1, depth_m, out=np.zeros_like(depth_m), where=layer >= 0)
    found, rays_m = np.zeros((*layer.shape, 3), np.float32), pixel_rays(camera.grid)
    focals_px = float(camera.fx_px), float(camera.fy_px)
    parallel_for(_fit, len(layer), rays_m, inverse, layer, *focals_px, found, grain=16)
    # Where a sample lands on an edge, one pixel differs from its neighbours.
    calm = cv2.medianBlur(found, 5).reshape(found.shape)
    lengths = np.sqrt(np.einsum("...k,...k", calm, calm))
    usable = (lengths > 0.5) & (layer >= 0) & (np.einsum("...k,...k", calm, rays_m) < 0)
    return np.divide(calm, lengths[..., None], out=found, where=usable[..., None])


@kernel
def _fit(
    first: int,
    last: int,
    rays_m: np.ndarray,
    inverse: np.ndarray,
    layer: np.ndarray,
    fx_px: float,
    fy_px: float,
    found: np.ndarray,
) -> None:
    """On a plane m . point = 1, inverse depth is m . ray. So m is a linear fit, with any lens."""
    height, width = layer.shape
    for row in range(first, last):
        for column in range(width):
            own, middle = layer[row, column], inverse[row, column]
            if own < 0:
                continue
            step_rad = min((_WORLD_RADIUS_M if own < FIRST_ACTOR else _ACTOR_RADIUS_M) * middle, _WIDEST_RAD) / _TAPS
            across, down = max(int(step_rad * fx_px + 0.5), 1), max(int(step_rad * fy_px + 0.5), 1)
            # A faint pull toward facing the camera settles what is too thin to fit.
            x0, y0, z0 = rays_m[row, column, 0], rays_m[row, column, 1], rays_m[row, column, 2]
            pull = 1e-3 / (fx_px * fy_px)
            ahead = pull * middle / (x0 * x0 + y0 * y0 + z0 * z0)
            xx, xy, xz, yy, yz, zz, u, v, w = pull, 0.0, 0.0, pull, 0.0, pull, ahead * x0, ahead * y0, ahead * z0
            for i in range(-_TAPS, _TAPS + 1):
                r, mirror_r = _within(row + i * down, height), _within(row - i * down, height)
                for j in range(-_TAPS, _TAPS + 1):
                    c = _within(column + j * across, width)
                    near = np.float64(inverse[r, c])
                    if layer[r, c] != own:
                        continue
                    # A surface at a grazing angle changes depth quickly too, but evenly to both sides.
                    if own != GROUND_LAYER and abs(near - middle) > _JUMP * middle:
                        bend = near + inverse[mirror_r, _within(column - j * across, width)] - 2 * middle
                        if abs(bend) > _JUMP * middle:
                            continue
                    x, y, z = np.float64(rays_m[r, c, 0]), np.float64(rays_m[r, c, 1]), np.float64(rays_m[r, c, 2])
                    xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
                    u, v, w = u + x * near, v + y * near, w + z * near
            a, b, d = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy  # the adjugate, as only direction counts
            e, f, g = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
            nx, ny, nz = a * u + b * v + d * w, b * u + e * v + f * w, d * u + f * v + g * w
            scale = np.copysign(1 / np.sqrt(nx * nx + ny * ny + nz * nz + 1e-300), -(nx * x0 + ny * y0 + nz * z0))
            found[row, column, 0], found[row, column, 1], found[row, column, 2] = nx * scale, ny * scale, nz * scale


@inline
def _within(index: int, count: int) -> int:
    return np.uint64(min(max(index, 0), count - 1))  # type: ignore[return-value]
