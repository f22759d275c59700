"""Town houses: shops below, rows of windows above, and a roof."""

from itertools import pairwise

import numpy as np

from drivesim.demo.atlas import Atlas, Canvas
from drivesim.demo.layout import KERB_HEIGHT_M
from drivesim.demo.mesh import TRIANGLE, Material, box, join, moved, panel, patches
from drivesim.demo.pictures import blocks, grain
from drivesim.geometry.poses import pose, rotation_from_euler

DEPTH_M = 10.0
_BAY_M, _STOREY_M, _SHOP_M = 3.0, 3.0, 3.8
_TRIM, _GLASS = (0.62, 0.6, 0.55), (0.015, 0.022, 0.03)
# A wall's colour, whether it is brick, and the colour of its shutters.
_WALLS = (
    ((0.36, 0.12, 0.07), True, None),
    ((0.66, 0.54, 0.36), False, (0.05, 0.14, 0.09)),
    ((0.64, 0.63, 0.58), False, (0.08, 0.16, 0.28)),
    ((0.62, 0.36, 0.12), False, None),
    ((0.44, 0.29, 0.17), True, None),
    ((0.3, 0.42, 0.5), False, None),
    ((0.6, 0.33, 0.26), False, (0.5, 0.48, 0.42)),
)
_DOORS = ((0.16, 0.07, 0.03), (0.03, 0.09, 0.06), (0.03, 0.06, 0.13), (0.2, 0.035, 0.03))
_SHOPS = (
    ("BAKERY", (0.3, 0.03, 0.03)),
    ("BOOKS", (0.02, 0.13, 0.07)),
    ("CAFE", (0.03, 0.03, 0.035)),
    ("FLOWERS", (0.1, 0.26, 0.22)),
    ("CYCLES", (0.03, 0.09, 0.3)),
    ("MARKET", (0.5, 0.2, 0.02)),
    ("RECORDS", (0.14, 0.04, 0.16)),
)


def _wall(style: int, height_m: float) -> Canvas:
    colour, brick, _ = _WALLS[style]
    canvas = Canvas((256, 256), (2 * _BAY_M, height_m), colour)
    if brick:
        canvas.pixels = blocks(colour, 1.3, 16, 64).pixels
    canvas.mottle(0.025, (4, 16), style, 4)
    return canvas


def _window(canvas: Canvas, x: float, y: float, rng: np.random.Generator) -> None:
    """1.2 m by 1.7 m, from its lower left corner."""
    canvas.rectangle(x - 0.12, y - 0.1, 1.44, 1.96, _TRIM)
    canvas.rectangle(x, y, 1.2, 1.7, _GLASS, 1)
    cloth, drawn = rng.uniform(0.15, 0.35) * np.array([1, 0.93, 0.8]), rng.uniform(0.12, 0.35)
    if rng.random() < 0.6:
        for left in (x, x + 1.2 - drawn):
            canvas.rectangle(left, y, drawn, 1.7, cloth, 1)
    else:
        canvas.rectangle(x, y + 1.7 - 3 * drawn, 1.2, 3 * drawn, cloth, 1)
    canvas.rectangle(x + 0.57, y, 0.06, 1.7, _TRIM)
    canvas.rectangle(x, y + 1.17, 1.2, 0.06, _TRIM)
    canvas.rectangle(x, y + 1.6, 1.2, 0.1, 0, alpha=0.6)


def _storeys(style: int) -> Canvas:
    """Two bays of two storeys."""
    canvas, rng, shutters = _wall(style, 2 * _STOREY_M), np.random.default_rng(style), _WALLS[style][2]
    for x in (0.9, 0.9 + _BAY_M):
        for y in (0.75, 0.75 + _STOREY_M):
            _window(canvas, x, y, rng)
            for left in (x - 0.62, x + 1.34) if shutters else ():
                canvas.rectangle(left, y, 0.48, 1.7, shutters or 0)
                for panel_y in (y + 0.1, y + 0.9):
                    canvas.rectangle(left + 0.07, panel_y, 0.34, 0.7, 0, alpha=0.3)
    return canvas


def _entrance(style: int) -> Canvas:
    canvas = _wall(style, _SHOP_M)
    canvas.rectangle(0, 0, 6, 0.6, 0.24)
    _window(canvas, 0.9, 1.2, np.random.default_rng(style))
    canvas.rectangle(3.7, 0, 1.6, 3.05, _TRIM)
    canvas.rectangle(3.88, 0.1, 1.24, 2.25, _DOORS[style % len(_DOORS)])
    canvas.rectangle(3.88, 2.43, 1.24, 0.45, _GLASS, 1)
    for x in (4.0, 4.56):
        for y in (0.3, 1.35):
            canvas.rectangle(x, y, 0.44, 0.85, 0, alpha=0.4)
    return canvas


def _shop(kind: int) -> Canvas:
    (name, colour), rng = _SHOPS[kind], np.random.default_rng(kind)
    canvas = Canvas((256, 256), (2 * _BAY_M, _SHOP_M), (0.45, 0.43, 0.38))
    canvas.rectangle(0.25, 0, 5.5, 3.65, colour)
    canvas.text(name, 3 - 0.22 * len(name), 3.05, 0.44 * len(name), 0.42, (0.85, 0.8, 0.6))
    canvas.rectangle(0.45, 0.6, 3.7, 2.2, (0.04, 0.035, 0.03), 1)
    for y in (0.65, 1.25, 1.85):
        canvas.rectangle(0.45, y - 0.04, 3.7, 0.04, 0.25, 1)
        for x in np.arange(0.55, 3.9, 0.33):
            goods = rng.uniform(0.1, 0.7, 3) ** 2 * (1, 0.8, 0.6) + 0.03
            canvas.rectangle(x, y, rng.uniform(0.12, 0.28), rng.uniform(0.1, 0.42), goods, 1)
    canvas.rectangle(2.26, 0.6, 0.08, 2.2, colour)
    canvas.rectangle(4.4, 0.05, 1.15, 2.75, 0, alpha=0.5)
    canvas.rectangle(4.55, 0.4, 0.85, 1.8, _GLASS, 1)
    canvas.rectangle(4.55, 2.35, 0.85, 0.35, _GLASS, 1)
    canvas.rectangle(4.6, 1.0, 0.05, 0.4, 0.6)
    return canvas


def _stripes(kind: int) -> Canvas:
    canvas = Canvas((32, 4), 1, np.multiply(_SHOPS[kind][1], 1.5))
    canvas.rectangle(0, 0, 0.5, 1, 0.65)
    return canvas


def _front(atlas: Atlas, rng: np.random.Generator, width_m: float, storeys: int, style: int, plain: bool) -> np.ndarray:
    """A wall from x = 0 to `width_m` that faces -y. A plain one has no shops and nothing that juts out."""
    units = max(round(width_m / (2 * _BAY_M)), 1)
    unit_m, top_m = width_m / units, _SHOP_M + storeys * _STOREY_M
    upper, trim = Material("building", texture=atlas.number(_storeys, style)), Material("building", _TRIM)
    parts = [
        panel((0, 0, top_m), (width_m, 0, 0), (0, 0, _SHOP_M - top_m), upper, (units, storeys / 2)),
        panel((0, 0, 0), (width_m, 0, 0), (0, 0, -1), Material("building", 0.24)),
    ]
    for x, kind in zip(np.arange(units) * unit_m, np.resize(rng.permutation(len(_SHOPS)), units), strict=True):
        shop = not plain and rng.random() < 0.65
        texture = atlas.number(_shop, kind) if shop else atlas.number(_entrance, style)
        parts.append(panel((x, 0, _SHOP_M), (unit_m, 0, 0), (0, 0, -_SHOP_M), Material("building", texture=texture)))
        if shop and rng.random() < 0.55:
            cloth, span = Material("building", texture=atlas.number(_stripes, kind)), (unit_m - 0.7, 0, 0)
            parts.append(panel((x + 0.35, 0, 2.95), span, (0, -1.1, -0.45), cloth, (10, 1)))
            parts.append(panel((x + 0.35, -1.1, 2.5), span, (0, 0, -0.18), cloth, (10, 1)))
    if not plain:
        parts.append(box((0, -0.12, _SHOP_M - 0.08), (width_m, 0, _SHOP_M + 0.14), trim))
        sill, bay_m = box((-0.27, -0.13, 0.62), (0.27, 0, 0.72), trim), unit_m / 2
        sill["corners_m"][..., 0] *= bay_m
        for x in (np.arange(2 * units) + 0.5) * bay_m:
            parts += [moved(pose(None, (x, 0, _SHOP_M + k * _STOREY_M)), sill) for k in range(storeys)]
    return join(parts)


def _house(atlas: Atlas, rng: np.random.Generator, width_m: float, style: int) -> np.ndarray:
    """Its front is at y = 0 and faces -y."""
    storeys = int(rng.choice([1, 2, 2, 3, 3, 4]))
    top_m, wall = _SHOP_M + storeys * _STOREY_M, Material("building", _WALLS[style][0])
    parts = [_front(atlas, rng, width_m, storeys, style, False)]
    for turns, corner_m in enumerate([(width_m, 0, 0), (width_m, DEPTH_M, 0), (0, DEPTH_M, 0)], 1):
        side = _front(atlas, rng, DEPTH_M if turns % 2 else width_m, storeys, style, True)
        parts.append(moved(pose(rotation_from_euler(0, 0, turns * np.pi / 2), corner_m), side))
    cornice = Material("building", np.divide(_TRIM, 0.8), atlas.number(grain, (4, 16), 0.05))
    parts.append(box((-0.05, -0.35, top_m), (width_m + 0.05, DEPTH_M + 0.35, top_m + 0.3), cornice))
    parts.append(box((0.1, -0.1, -0.5), (0.2, 0, top_m), Material("building", 0.1)))  # drainpipe
    if rng.random() < 0.7:
        eaves_m, rise_m, half_m = top_m + 0.3, rng.uniform(2.6, 3.8), DEPTH_M / 2
        colour = (0.3, 0.1, 0.06) if rng.random() < 0.6 else (0.1, 0.11, 0.13)
        tiles = Material("building", texture=atlas.number(blocks, colour, 0.55, 16, 16, 128))
        for run_m, x in ((-half_m - 0.3, 0), (half_m + 0.3, width_m)):
            parts.append(panel((0, half_m, eaves_m + rise_m), (width_m, 0, 0), (0, run_m, -rise_m), tiles, (3, 1.5)))
            gable_m = [(x, 0, eaves_m), (x, DEPTH_M, eaves_m), (x, half_m, eaves_m + rise_m)]
            parts.append(patches(gable_m, wall, reach=TRIANGLE))
        x = rng.uniform(1, width_m - 2)
        parts.append(box((x, 2.5, eaves_m), (x + 0.9, 3.1, eaves_m + rise_m + 0.3), wall))
    return join(parts)


def terrace(atlas: Atlas, rng: np.random.Generator, corners_m: np.ndarray) -> list[np.ndarray]:
    """Houses between points at road level, which run from left to right as seen from the street."""
    houses, styles = [], np.resize(rng.permutation(len(_WALLS)), len(corners_m) - 1)
    for style, (start_m, end_m) in zip(styles, pairwise(corners_m), strict=True):
        x_m, y_m, rise_m = end_m - start_m
        origin_m = np.add(start_m, (0, 0, rise_m / 2 + KERB_HEIGHT_M))
        world_from_house = pose(rotation_from_euler(0, 0, np.arctan2(y_m, x_m)), origin_m)
        houses.append(moved(world_from_house, _house(atlas, rng, np.hypot(x_m, y_m), int(style))))
    return houses
