"""Where the road ends on each side of the route, in a scene with no map: at the first kerb, verge or obstacle."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from drivesim.scene.gaussians import COLOUR, OPACITY, SEEN_FROM
from drivesim.scene.graph import Scene
from drivesim.sim.kernels.shapes import Map
from drivesim.sim.plane import as_xy
from drivesim.sim.route import Route
from drivesim.weather.road import grassiness

_REACH_M, _ACROSS_M = 11.0, 0.125
_KERB_M, _KERB_WIDTH_M, _CAMBER_WIDTH_M = 0.04, 0.625, 3.0
_WALL_M = 0.25
_VERGE_CELLS = (13, 17)  # along and across
_SMOOTHING_M, _GAP_M = 2.5, 7.5  # along the route; narrower gaps in a kerb are driveways, or hidden by parked cars


def road_edges_m(scene: Scene, route: Route, stations_m: np.ndarray, clearance_m: Map) -> np.ndarray:
    """[right and left, stations]: how far to the left of the route each edge is. Stations are evenly spaced."""
    offsets_m = np.arange(-_REACH_M, _REACH_M + _ACROSS_M / 2, _ACROSS_M)
    points_m = route.at(stations_m[:, None], offsets_m)[0]
    run, gap = (round(length_m / (stations_m[1] - stations_m[0])) | 1 for length_m in (_SMOOTHING_M, _GAP_M))

    width = round(_KERB_WIDTH_M / _ACROSS_M) | 1
    rises_m = ndimage.correlate1d(_heights_m(scene, points_m), [-1, *[0] * (width - 2), 1], mode="nearest")
    rises_m -= ndimage.median_filter(rises_m, (1, round(_CAMBER_WIDTH_M / _ACROSS_M) | 1))
    kerb = abs(ndimage.median_filter(rises_m, (run, 1))) > _KERB_M
    ends = kerb | (clearance_m.at(points_m) < _WALL_M) | _verges(scene, points_m)
    ends[:, abs(offsets_m) < scene.rig.vehicle.width_m / 2] = False
    ends[:, [0, -1]] = True

    middle = len(offsets_m) // 2
    widths_m = np.array([ends[:, middle::-1].argmax(1), ends[:, middle:].argmax(1)]) * _ACROSS_M
    widths_m = ndimage.grey_opening(ndimage.median_filter(widths_m, (1, run)), (1, gap))
    return widths_m * [[-1], [1]]


def _nearest_mean(
    places_m: np.ndarray, values: np.ndarray, points_m: np.ndarray, count: int, reach_m: float
) -> np.ndarray:
    """The mean of a few values [N, any] around each point; NaN where there is none."""
    tree = KDTree(places_m, balanced_tree=False)
    gaps_m, nearest = tree.query(as_xy(points_m), count, distance_upper_bound=reach_m)
    found = np.isfinite(gaps_m).sum(-1, keepdims=True)
    return np.pad(values, ((0, 1), (0, 0)))[nearest].sum(-2) / np.where(found, found, np.nan)


def _heights_m(scene: Scene, points_m: np.ndarray) -> np.ndarray:
    """From the LiDAR's discs, since the terrain is too coarse for a low kerb."""
    discs = scene.ground.lidar.rows()
    discs = discs[discs[:, OPACITY] > 0]
    heights_m = _nearest_mean(discs[:, :2], discs[:, 2:3], points_m, 4, 0.25)[..., 0]
    return np.where(np.isnan(heights_m), scene.terrain.height_m(as_xy(points_m)), heights_m)


def _verges(scene: Scene, points_m: np.ndarray) -> np.ndarray:
    """Grass and soil, over an area larger than a marking or a patch of sunlight."""
    rows = scene.ground.visual.rows()
    rows = rows[(rows[:, OPACITY] > -1) & rows[:, SEEN_FROM].any(1)]
    colours = _nearest_mean(rows[:, :2], rows[:, COLOUR].clip(0.02, 1), points_m, 8, 0.5)
    grassy = grassiness(np.nan_to_num(colours, nan=0.5)) > 0.7
    return ndimage.uniform_filter(grassy.astype(float), _VERGE_CELLS) > 0.6
