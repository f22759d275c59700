"""Textures of the sky and the ground."""

import cv2
import numpy as np

from drivesim.demo.atlas import Canvas, noise
from drivesim.demo.layout import CROSSING_M, KERBS_M, LANE_M, ONCOMING_M, SIDE_STREET_M

ROAD_TILE_M = 24.0
_ASPHALT, _PAINT = (0.108, 0.105, 0.104), (0.62, 0.62, 0.58)


def _directions(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What each texel of a stereographic map of the sky looks at."""
    s, t = np.meshgrid(*[((np.arange(size, dtype=np.float32) + 0.5) / size - 0.5) / 0.49] * 2)
    scale = 2 / (1 + s * s + t * t)
    return s * scale, t * scale, np.maximum(scale - 1, 0)


def sky(size: int = 512) -> Canvas:
    x, y, z = _directions(size)
    canvas = Canvas((size, size), 1, (0.13, 0.30, 0.74))
    colour = canvas.pixels[..., :3]
    colour += np.exp(-4.5 * z)[..., None] * (np.array([0.62, 0.74, 0.88], np.float32) - colour)
    field = noise((512, 512), (8, 8), 5, 6)
    # The clouds lie on a level sheet. Where it thickens toward the horizon, the viewer sees their shaded base.
    density, lower = (
        cv2.remap(field, x * 95 / (z + lift), y * 95 / (z + lift), cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
        for lift in (0.25, 0.27)
    )
    cover = ((density - 0.25) / 0.9).clip(0, 1)
    cloud = 0.93 - (0.13 * lower - 0.06 * density).clip(0, 0.4)[..., None] * np.array([2.0, 1.8, 1.35], np.float32)
    colour += (cover * cover * (3 - 2 * cover) * (z * 12).clip(0, 1))[..., None] * (cloud - colour)
    return canvas


def surroundings() -> Canvas:
    """What glass and paintwork reflect: the sky over a blurred skyline."""
    canvas, (_, y, z) = sky(128), _directions(128)
    skyline = 0.06 + np.abs(y) * (0.36 + 0.1 * noise(z.shape, (16, 16), 1))
    walls = (1 + 0.4 * noise(z.shape, (32, 32), 2)).clip(0.2)[..., None] * (0.24, 0.21, 0.18)
    canvas.pixels[..., :3] += ((skyline - z) * 14).clip(0, 1)[..., None] * (walls - canvas.pixels[..., :3])
    return canvas


def _weathered(canvas: Canvas, seed: int) -> Canvas:
    canvas.mottle(0.055, (4, 4), seed, 5)
    canvas.mottle(0.05, (256, 256), seed)
    return canvas


def asphalt() -> Canvas:
    return _weathered(Canvas((256, 256), 1, _ASPHALT), 3)


def road(junction: bool) -> Canvas:
    """One tile from kerb to kerb. The picture's x runs along the street and its y to the left."""
    right, left = KERBS_M
    start = ROAD_TILE_M * (CROSSING_M[0] // ROAD_TILE_M)
    canvas = Canvas((512, 512), (ROAD_TILE_M, left - right), _ASPHALT, (start, right))
    rng = np.random.default_rng(int(junction))
    across_m = np.linspace(left, right, 512)[:, None]
    ruts_m = np.add.outer([0, LANE_M, ONCOMING_M], [-0.8, 0.8]).ravel()
    canvas.shade(1 + 0.17 * np.exp(-(((across_m - ruts_m) / 0.35) ** 2)).sum(1, keepdims=True))
    for _ in range(4):  # repairs
        x, y = start + rng.uniform(0, 19), rng.uniform(right, left - 2)
        canvas.rectangle(x, y, rng.uniform(1.5, 5), rng.uniform(0.7, 1.8), rng.choice([0.06, 0.16]), alpha=0.45)
    for _ in range(5):  # sealed cracks
        crack = rng.uniform((start, right), (start + 19, left)) + rng.normal((0.2, 0), 0.1, (16, 2)).cumsum(0)
        canvas.polygon(np.vstack([crack, crack[::-1] + 0.005]), 0.075)
    for x, y in ((start + 4, 0.4), (start + 17, 4.2)):  # manholes
        for radius, grey in ((0.42, 0.17), (0.33, 0.05), (0.27, 0.085)):
            canvas.disc(x, y, radius, grey)

    ends = (start, CROSSING_M[0] - 1.5) if junction else (start, start + ROAD_TILE_M)
    for x0, x1 in [ends, (SIDE_STREET_M[1], start + ROAD_TILE_M)][: 1 + junction]:
        for y in (right, left - 0.25):
            canvas.rectangle(x0, y, x1 - x0, 0.25, 0.17)
        canvas.rectangle(x0, -LANE_M / 2 - 0.12, x1 - x0, 0.12, _PAINT)
        for y in (-0.17, 0.06):
            canvas.rectangle(x0, 1.5 * LANE_M + y, x1 - x0, 0.11, (0.66, 0.47, 0.07))
        for x in np.arange(x0, x1 - 3, 6.0):
            canvas.rectangle(x, LANE_M / 2 - 0.07, 3, 0.14, _PAINT)
    if junction:
        for y in np.arange(right + 0.3, left - 0.5, 1.0):
            canvas.rectangle(CROSSING_M[0], y, CROSSING_M[1] - CROSSING_M[0], 0.5, _PAINT)
    else:
        arrow = np.array([(0, 0.08), (2.4, 0.08), (2.4, 0.32), (4, 0)])
        for y in (0, LANE_M):
            canvas.polygon(np.add(np.vstack([arrow, arrow[::-1] * (1, -1)]), (start + 11, y)), _PAINT)
    return _weathered(canvas, 3)


def blocks(colour: tuple[float, float, float], joint: float, columns: int, rows: int, size: int = 256) -> Canvas:
    """Slabs, bricks or tiles in a running bond, with joints `joint` times as bright."""
    canvas = Canvas((size, size), 1, colour)
    steps = (np.arange(size) + 0.5) / size
    down = steps[:, None] * rows
    across = steps * columns + down.astype(int) % 2 / 2
    tones = np.random.default_rng(rows).normal(1, 0.09, (rows, columns))
    seam = (down % 1 < rows / size) | (across % 1 < columns / size)
    canvas.shade(np.where(seam, joint, tones[down.astype(int), across.astype(int) % columns]))
    canvas.mottle(0.04, (4, 4), rows, 5)
    return canvas


def grain(cells: tuple[int, int], strength: float) -> Canvas:
    """Bark or plaster, to be tinted."""
    canvas = Canvas((64, 64), 1, 0.7)
    canvas.mottle(strength, cells, 7, 3)
    return canvas


def crossing_sign() -> Canvas:
    canvas = Canvas((64, 64), 1, 0.8)
    canvas.rectangle(0.04, 0.04, 0.92, 0.92, (0.02, 0.1, 0.5))
    canvas.polygon([(0.12, 0.16), (0.88, 0.16), (0.5, 0.88)], 0.8)
    canvas.polygon([(0.36, 0.22), (0.47, 0.54), (0.54, 0.54), (0.64, 0.22), (0.5, 0.38)], 0.02)
    canvas.disc(0.5, 0.62, 0.04, 0.02)
    return canvas
