"""The colours of points on a scene's surfaces."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from drivesim.geometry.poses import invert, transform
from drivesim.render.camera import draw_world
from drivesim.scene.edits.scanned import is_solid
from drivesim.scene.gaussians import COLOUR, MEAN
from drivesim.scene.splats.rows import levels
from drivesim.writers.export.tour import Tour

_SEEN_WITHIN_M = 100.0
_SLACK, _SLACK_M = 0.1, 0.2  # the cameras' depth and the LiDAR's differ this much on one surface
_NEIGHBOURS = 4


def paint(tour: Tour, points_m: np.ndarray, normals: np.ndarray, progress: Callable[[float], object]) -> np.ndarray:
    """uint8 sRGB, mostly from the nearest views. Gaussians blend, so their own colours serve only where none looks."""
    sums = np.zeros((len(points_m), 4), np.float32)
    axis = np.ptp(tour.stops[:, :2, 3], axis=0).argmax()
    order = points_m[:, axis].argsort()  # so that each stop of a long drive takes only a slice
    points_m, normals, along_m = points_m[order], normals[order], np.sort(points_m[:, axis])
    for k, (scene, state) in enumerate(tour.visits()):
        progress(k / len(tour.stops))
        first, last = along_m.searchsorted(tour.stops[k, axis, 3] + np.array([-_SEEN_WITHIN_M, _SEEN_WITHIN_M]))
        for camera in tour.cameras:
            camera_from_world = invert(tour.stops[k] @ camera.ego_from_sensor).astype(np.float32)
            local_m = transform(camera_from_world, points_m[first:last])
            pixels_px, inside = camera.project(local_m)
            which, local_m, (x, y) = first + np.flatnonzero(inside), local_m[inside], pixels_px[inside].astype(int).T
            drawing = draw_world(scene, state, camera, state.time_s, depth=True)
            alphas = drawing.alpha[y, x]
            *colours, inverse_depths = drawing.image[:4, y, x] / np.maximum(alphas, 1e-6)
            shown = (alphas > 0.5) & (abs(local_m[:, 2] * inverse_depths - 1) < _SLACK + _SLACK_M * inverse_depths)
            facing_m = -np.vecdot(normals[which] @ camera_from_world[:3, :3].T, local_m)
            weights = shown * np.maximum(facing_m, 0) / np.vecdot(local_m, local_m) ** 2.5
            sums[which] += np.column_stack([*np.clip(colours, 0, 1), np.ones_like(weights)]) * weights[:, None]
    unseen = sums[:, 3] == 0
    sums[unseen, :3], sums[unseen, 3] = _nearest_colours(tour, points_m[unseen]), 1
    return levels(255 * sums[:, :3] / sums[:, 3:])[order.argsort()]


def _nearest_colours(tour: Tour, points_m: np.ndarray) -> np.ndarray | float:
    places_m, colours = [], []
    for node, world_from_node in tour.placed:
        rows = node.visual.at(tour.time_s).rows()
        rows = rows[is_solid(rows)]
        places_m.append(transform(world_from_node, rows[:, MEAN]))
        colours.append(rows[:, COLOUR].clip(0, 1))
    if sum(map(len, colours)) < _NEIGHBOURS:
        return 0.5
    nearest = KDTree(np.concatenate(places_m), balanced_tree=False).query(points_m, _NEIGHBOURS, eps=1)[1]
    return np.concatenate(colours)[nearest].mean(1)
