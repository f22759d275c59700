"""Everything that never moves, block by block."""

import numpy as np

from drivesim.demo import furniture, pictures
from drivesim.demo.atlas import Atlas
from drivesim.demo.buildings import DEPTH_M, terrace
from drivesim.demo.layout import (
    BLOCK_M,
    CROSSING_M,
    FRONTS_M,
    KERB_HEIGHT_M,
    KERBS_M,
    SIDE_PAVEMENT_M,
    SIDE_STREET_M,
    place,
    upright,
)
from drivesim.demo.mesh import Material, join, moved, sheet

_BEYOND_M = 90.0  # the least street that is left ahead when the drive ends
_SIDE_LENGTH_M = 38.0  # of a side street, from the house fronts
_KERB_WIDTH_M = 0.2


def _steps(start_m: float, end_m: float, step_m: float) -> np.ndarray:
    return np.linspace(start_m, end_m, max(round(abs(end_m - start_m) / step_m), 1) + 1)


def _ground(
    along_m: tuple[float, float], left_m: tuple[float, float], up_m: float, material: Material, tile_m: float = 4.0
) -> np.ndarray:
    along, left = np.meshgrid(_steps(*along_m, 2), _steps(*left_m, 14))
    return sheet(place(along, left, up_m), material, np.stack([along, left], -1) / tile_m)


def _road(atlas: Atlas, start_m: float, end_m: float) -> list[np.ndarray]:
    tile_m, tiles = pictures.ROAD_TILE_M, []
    for along_m in tile_m * np.arange(start_m // tile_m, end_m // tile_m + 1):
        junction = bool((CROSSING_M[0] - along_m) % BLOCK_M < tile_m)
        along, left = np.meshgrid(_steps(along_m, along_m + tile_m, 2), KERBS_M)
        uv = np.stack([(along - along_m) / tile_m, (KERBS_M[1] - left) / np.ptp(KERBS_M)], -1)
        tiles.append(sheet(place(along, left), Material("road", texture=atlas.number(pictures.road, junction)), uv))
    return tiles


def _pavement(atlas: Atlas, start_m: float, end_m: float, kerb_m: float, far_m: float) -> list[np.ndarray]:
    """A raised island with kerbstones on its three sides that face a road."""
    slabs = Material("pavement", texture=atlas.number(pictures.blocks, (0.31, 0.285, 0.25), 0.55, 6, 8))
    stone = Material("pavement", texture=atlas.number(pictures.blocks, (0.4, 0.39, 0.37), 0.4, 4, 1, 128))
    inner_m = kerb_m + np.copysign(_KERB_WIDTH_M, far_m)
    along_m, left_m = _steps(start_m, end_m, 2), _steps(kerb_m, far_m, 14)
    outline_m = np.concatenate([place(start_m, left_m[:0:-1]), place(along_m, kerb_m), place(end_m, left_m[1:])])
    run = np.append(0, np.linalg.norm(np.diff(outline_m, axis=0), axis=1).cumsum()) / 4
    uv = np.stack(np.broadcast_arrays(run, [[0.4], [0.6]]), -1)
    face = sheet(outline_m + np.array([[[0, 0, -0.02]], [[0, 0, KERB_HEIGHT_M]]]), stone, uv)
    top = _ground((start_m, end_m), (kerb_m, inner_m), KERB_HEIGHT_M, stone)
    top["uv"][..., 1] = 0.5
    return [face, top, _ground((start_m, end_m), (inner_m, far_m), KERB_HEIGHT_M, slabs)]


def _block_side(atlas: Atlas, rng: np.random.Generator, end_m: float, side: int) -> list[np.ndarray]:
    """One side (0 right, 1 left) of the block that ends at a side street, with that street."""
    out, street_m = 2 * side - 1, SIDE_STREET_M[1] - SIDE_STREET_M[0]
    start_m, kerb_m, front_m = end_m + street_m - BLOCK_M, KERBS_M[side], FRONTS_M[side]
    far_m, first_m, last_m = front_m + out * _SIDE_LENGTH_M, start_m + SIDE_PAVEMENT_M, end_m - SIDE_PAVEMENT_M
    parts = _pavement(atlas, start_m, end_m, kerb_m, far_m)

    plots_m = _steps(first_m, last_m, 12)
    plots_m[1:-1] += rng.uniform(-1.3, 1.3, len(plots_m) - 2)
    behind_m = _steps(front_m + out * DEPTH_M, far_m, 13)
    for corners_m in (place(plots_m, front_m), place(last_m, behind_m), place(first_m, behind_m[::-1])):
        parts += terrace(atlas, rng, corners_m[::out])

    fixtures = [(end_m - SIDE_STREET_M[0] + CROSSING_M[side] + out * 0.6, 0.5, furniture.sign(atlas))]
    lamp, extras = furniture.lamp_post(), (furniture.bench(), furniture.litter_bin())
    for k, along_m in enumerate(np.arange(end_m - 13 - 5 * side, start_m + 4, -15.0)):
        fixtures.append((along_m + rng.uniform(-1, 1), 0.9, furniture.tree(atlas, rng)))
        fixtures.append((along_m + 4, 0.8, extras[k // 2 % 2]) if k % 2 else (along_m - 7, 0.45, lamp))
    return parts + [
        moved(upright(along_m, kerb_m + out * in_m, np.pi * side), mesh) for along_m, in_m, mesh in fixtures
    ]


def _side_street(atlas: Atlas, rng: np.random.Generator, start_m: float, side: int) -> list[np.ndarray]:
    out, end_m = 2 * side - 1, start_m + SIDE_STREET_M[1] - SIDE_STREET_M[0]
    far_m = FRONTS_M[side] + out * _SIDE_LENGTH_M
    road = _ground(
        (start_m, end_m), (KERBS_M[side], far_m + out), 0, Material("road", texture=atlas.number(pictures.asphalt)), 8
    )
    return [road, *terrace(atlas, rng, place(np.array([start_m - 5, end_m + 5])[::out], far_m))]


def scenery(atlas: Atlas, seed: int, drive_m: float) -> np.ndarray:
    """Enough blocks for a drive from the origin, between two T-junctions. A longer street begins the same way."""
    blocks = int(np.ceil((drive_m + _BEYOND_M - SIDE_STREET_M[0]) / BLOCK_M)) + 1
    start_m, end_m = SIDE_STREET_M[0] - BLOCK_M, SIDE_STREET_M[1] + (blocks - 1) * BLOCK_M
    parts = _road(atlas, start_m, end_m)
    for block in range(-1, blocks):
        for side in (0, 1):
            rng, corner_m = np.random.default_rng([seed, 0, block + 1, side]), SIDE_STREET_M[0] + block * BLOCK_M
            parts += _side_street(atlas, rng, corner_m, side)
            parts += _block_side(atlas, rng, corner_m, side) if block >= 0 else []
    across_m = _steps(FRONTS_M[0] - _SIDE_LENGTH_M, FRONTS_M[1] + _SIDE_LENGTH_M, 12)
    rng = np.random.default_rng([seed, 2])
    parts += terrace(atlas, rng, place(start_m, across_m)) + terrace(atlas, rng, place(end_m, across_m[::-1]))
    return join(parts)
