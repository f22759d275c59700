"""How a scene's Gaussians would look under an even sky, and which way they face. Worked out once for each node."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from drivesim.compute.formula import mix, ramp
from drivesim.raster.gaussian import harmonics, unit_axes
from drivesim.scene.gaussians import (
    COLOUR,
    INTENSITY,
    LOG_SCALE,
    MEAN,
    OPACITY,
    QUATERNION,
    SEEN_FROM,
    SHEEN,
    Gaussians,
)
from drivesim.scene.graph import Actor, Scene
from drivesim.weather.chance import TEXTURE_PX, texture
from drivesim.weather.medium import CLOUDS, COLUMNS, FADE, GAIN, NORMAL, OFFSET, OPEN, SKY
from drivesim.weather.road import grassiness, roofs_m

_EVEN_SHADE, _GRASS_SHADE, _PAINT_SHADE = 0.42, 0.33, 0.9  # sRGB, under an even sky; the first is an average
_SHIFTS = np.array([[0.0, 0.0, 0.0], [0.5, 0.25, 0.75], [0.25, 0.75, 0.5], [0.75, 0.5, 0.25]])
_known: WeakKeyDictionary[Gaussians, np.ndarray] = WeakKeyDictionary()


def mattes(scene: Scene, actors: list[Actor]) -> list[np.ndarray]:
    """Groups of the columns in `medium`, for the sky, the ground, the static world and these actors."""
    makers = [
        (scene.sky.visual, _dome, ()),
        (scene.ground.visual, _ground, (scene,)),
        (scene.static.visual, _static, (scene,)),
        *((actor.node.visual, _actor, (actor,)) for actor in actors),
    ]
    for gaussians, make, arguments in makers:
        if gaussians not in _known:
            table = np.zeros((gaussians.count, COLUMNS), np.float32)
            table[:, GAIN] = table[:, FADE] = 1
            if gaussians.count:
                make(gaussians.rows(), table, *arguments)  # type: ignore[operator]
            _known[gaussians] = Gaussians.from_rows(table).groups
    return [_known[gaussians] for gaussians, *_ in makers]


def _colours(rows: np.ndarray) -> np.ndarray:
    """As the log saw them."""
    basis = np.stack(harmonics(1, [*rows[:, SEEN_FROM].T])[1:], 1)
    return np.clip(rows[:, COLOUR] + np.einsum("nck,nk->nc", rows[:, SHEEN].reshape(-1, 3, 3), basis), 0.03, 1)


def _surroundings(rows: np.ndarray, colours: np.ndarray, cell_m: float) -> np.ndarray:
    """[shifts, N, 3]: the mean colour in each of a few cubes that hold a Gaussian."""
    # Not by area, as the large ones lie under the small ones that are seen.
    weights = expit(rows[:, OPACITY]) * np.where(rows[:, SEEN_FROM].any(1), 1, 0.02)
    weights *= np.exp(np.median(rows[:, LOG_SCALE], 1)).clip(max=0.2 * cell_m)
    return _cube_means(rows[:, MEAN], weights, colours, cell_m)


def _cube_means(points_m: np.ndarray, weights: np.ndarray, values: np.ndarray, cell_m: float) -> np.ndarray:
    found = np.empty((len(_SHIFTS), *values.shape), np.float32)
    for means, shift in zip(found, _SHIFTS, strict=True):
        keys = np.floor(points_m / cell_m + shift).astype(np.int64) @ (1 << 42, 1 << 21, 1)
        cube = np.unique(keys, return_inverse=True)[1]
        sums = np.stack([np.bincount(cube, weights * channel) for channel in values.T], 1)
        means[:] = (sums / np.bincount(cube, weights)[:, None])[cube]
    return found


def _unblued(colours: np.ndarray, strength: float) -> np.ndarray:
    """Gains that take out the blue of a shadow, which only the sky lights."""
    blueness = ramp(colours[:, 2:] / colours[:, :1], 1.0, 1.2)
    return (colours.mean(1, keepdims=True) / colours) ** (strength * blueness)


def _normals(rows: np.ndarray, solids: Gaussians) -> tuple[np.ndarray, np.ndarray]:
    """From the nearest LiDAR discs, which lie in their surfaces; and how far to trust that. Either side may be up."""
    facing = rows[:, SEEN_FROM] * (1, 1, 0) + (1e-3, 0, 0)
    if not solids.count:
        return facing, np.zeros(len(rows))
    discs = solids.rows()
    gaps_m, nearest = KDTree(discs[:, MEAN], balanced_tree=False).query(rows[:, MEAN], eps=1, distance_upper_bound=1)
    trust = ramp(gaps_m, 1.0, 0.4)
    normals = np.stack(unit_axes([*discs[:, QUATERNION].T])[2], 1)[nearest % len(discs)]
    return np.where(trust[:, None] > 0.5, normals, facing), trust


def _dome(rows: np.ndarray, table: np.ndarray) -> None:
    units = rows[:, MEAN] / np.linalg.norm(rows[:, MEAN], axis=1, keepdims=True)
    x, y = (units[:, :2] / (abs(units[:, 2:]) + 0.25) * 25).astype(np.intp).T % TEXTURE_PX
    table[:, SKY], table[:, GAIN], table[:, OFFSET] = 1, 0, 0.05 * texture(0, "clouds", 4, 1.6)[x, y, None] + CLOUDS


def _ground(rows: np.ndarray, table: np.ndarray, scene: Scene) -> None:
    """Any brightness that fills a square metre is taken for light or shade, and what is narrower is toned down.

    Paint is told from a fleck of sunlight by the LiDAR, which brings its own light.
    """
    colours = _colours(rows)
    around, own = _surroundings(rows, colours, 1.2), colours.mean(1)
    contrast = own / np.clip(own, around.mean(2).min(0), around.mean(2).max(0))
    tints = mix(around.mean(0), colours, 0.7)
    tints *= _unblued(tints, 0.9) ** (1 - grassiness(tints)[:, None]) / tints.mean(1, keepdims=True)
    shades = mix(_EVEN_SHADE, _GRASS_SHADE, grassiness(tints)) * np.exp(0.4 * np.tanh(np.log(contrast) / 0.4))
    paint = ramp(own / around.mean((0, 2)), 1.15, 1.5) * _painted(rows, scene.ground.lidar) * (1 - grassiness(tints))
    table[:, GAIN], table[:, OFFSET] = 0, mix(shades[:, None] * tints, _PAINT_SHADE, paint[:, None])
    table[:, NORMAL] = scene.terrain.normal(rows[:, :2])


def _painted(rows: np.ndarray, solids: Gaussians) -> np.ndarray | float:
    """Whether a LiDAR disc nearby is brighter than those around it. Where there is none, it may well be."""
    discs = solids.rows()
    if not len(discs := discs[discs[:, OPACITY] > 0]):
        return 0.7
    intensities, tree = discs[:, INTENSITY], KDTree(discs[:, :2], balanced_tree=False)
    usual = _cube_means(discs[:, MEAN] * (1, 1, 0), np.ones(len(discs)), intensities[:, None], 1.2).mean(0)[:, 0]
    nearest = tree.query(rows[:, :2], 3, eps=0.5, distance_upper_bound=0.3)[1]
    found = np.append(ramp(intensities - usual, 0.04, 0.12), 0)[nearest].max(1)
    return np.where(nearest[:, 0] < len(discs), found, 0.7)


def _static(rows: np.ndarray, table: np.ndarray, scene: Scene) -> None:
    colours = _colours(rows)
    around = _surroundings(rows, colours, 1.5).mean(0)
    shade = _EVEN_SHADE / mix(around, colours, 0.25).mean(1)
    table[:, GAIN] = np.minimum(shade ** np.where(shade < 1, 0.75, 0.3), 1.4)[:, None] * _unblued(around, 0.5)
    table[:, NORMAL], solid = _normals(rows, scene.static.lidar)
    table[:, OPEN] = solid * ramp(roofs_m(scene)[scene.terrain.nearest_node(rows[:, :2])] - rows[:, 2], 12.0, 1.0)
    # Training paints the sky between leaves onto Gaussians among them.
    aloft = ramp(rows[:, 2] - scene.terrain.height_m(rows[:, :2]), 2.5, 4.0)
    table[:, SKY] = aloft * (1 - solid) * ramp(colours[:, 2], 0.75, 0.95) * ramp(colours[:, 2] - colours[:, 0], -0.1, 0)
    table[:, GAIN] *= 1 - table[:, SKY, None]
    table[:, OFFSET] = table[:, SKY, None] * CLOUDS


def _actor(rows: np.ndarray, table: np.ndarray, actor: Actor) -> None:
    half_m, colours = np.divide(actor.track.size_m, 2), _colours(rows)
    around = _surroundings(rows, colours, 0.8).mean(0)
    table[:, GAIN] = np.minimum((0.5 / around.mean(1)) ** 0.35, 1.15)[:, None]
    table[:, GAIN] *= _unblued(around, 0.35) ** ramp(around[:, 2:] / around[:, :1], 1.8, 1.4)  # bluer is blue paint
    # A box's faces, rounded, are smoother than the discs on glass and curved paint.
    table[:, NORMAL] = (rows[:, MEAN] / half_m) ** 3 / half_m + (1e-6, 0, 0)
    if actor.parked:
        table[:, NORMAL] = _normals(rows, actor.node.lidar)[0]
    shadow = ~rows[:, COLOUR].any(1)
    table[:, OPEN] = ~shadow * actor.parked
    outside_m = np.linalg.norm(np.maximum(abs(rows[shadow, :2]) - half_m[:2], 0), axis=1)
    table[shadow, FADE] = ramp(outside_m, 0.4, -0.1)  # an even sky casts a shadow only underneath
