"""Finding a scene's surfaces.

Gaussians say neither which side is out nor which of them are hidden, so the scene is scanned, with a LiDAR much finer
than the log's.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from drivesim.geometry.boxes import inside_box
from drivesim.geometry.poses import pose, transform
from drivesim.render.camera import render_depth
from drivesim.render.lidar import render_clear_sweep
from drivesim.scene.gaussians import LOG_SCALE, MEAN, OPACITY
from drivesim.scene.graph import Scene
from drivesim.scene.response import LidarResponse
from drivesim.scene.rows import MEASURED_DISC_M
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig
from drivesim.state.world import WorldState
from drivesim.writers.export.discs import NORMAL, POINT, grid_discs, merged_discs, refitted
from drivesim.writers.export.tour import Tour

_ELEVATIONS_RAD = np.radians(50) * np.sinh(np.linspace(2.2, -2.2, 144)) / np.sinh(2.2)  # closest at the horizon
_COLUMNS, _FARTHEST_M, _CAMERA_FARTHEST_M = 1536, 150.0, 40.0
_LEAST_ECHO = 0.01  # glass and dark paint are surfaces too
_BRIDGED_M, _FRINGE_M = 1.0, 0.5


def survey(tour: Tour, cell_m: float, progress: Callable[[float], object]) -> np.ndarray:
    """Discs in the world, at most one in each cube. A scene with no LiDAR Gaussians gives its cameras' depths."""
    mount, origins_m = pose(None, tour.mount_m), np.zeros((len(_ELEVATIONS_RAD), 2))
    scanner = Lidar("survey", mount, _ELEVATIONS_RAD, origins_m, _COLUMNS, max_range_m=_FARTHEST_M)
    scanned, ground = any(node.lidar.count for node, _ in tour.placed), _measured_ground(tour.scene)
    found = [ground]  # far off, rays meet it too seldom
    for k, (scene, state) in enumerate(tour.visits()):
        progress(k / len(tour.stops))
        for world_from_sensor, grid_m in _sweeps(scene, state, scanner) if scanned else _depths(scene, state, tour):
            discs = grid_discs(grid_m)
            discs[:, POINT] = transform(world_from_sensor, discs[:, POINT])
            discs[:, NORMAL] = discs[:, NORMAL] @ world_from_sensor[:3, :3].T
            found.append(merged_discs(discs, cell_m))
    discs = merged_discs(np.concatenate(found), cell_m)
    if tour.bounds_m:
        discs = discs[inside_box(np.eye(4), tour.bounds_m, discs[:, POINT])]
    if scanned:  # where no ray of the log passed, nothing has kept a Gaussian's fringe in bounds
        centres_m = [transform(where, node.lidar.at(tour.time_s).rows()[:, MEAN]) for node, where in tour.placed[1:]]
        discs = discs[_near(discs[:, POINT], np.concatenate([ground[:, POINT], *centres_m]), _FRINGE_M)]
    return refitted(discs)


def _near(points_m: np.ndarray, others_m: np.ndarray, reach_m: float) -> np.ndarray:
    return np.isfinite(KDTree(others_m, balanced_tree=False).query(points_m, eps=0.1, distance_upper_bound=reach_m)[0])


def _measured_ground(scene: Scene) -> np.ndarray:
    """The ground's own discs, but for those that bridge wide gaps between returns."""
    rows = scene.ground.lidar.rows()
    rows = rows[rows[:, OPACITY] > 0]
    points_m, radii_m = rows[:, MEAN], np.exp(rows[:, LOG_SCALE].max(1))
    discs = np.column_stack([points_m, scene.terrain.normal(rows[:, :2]), radii_m]).astype(np.float32)
    measured = radii_m < MEASURED_DISC_M
    return discs[_near(points_m, points_m[measured], _BRIDGED_M)] if measured.any() else discs


def _sweeps(scene: Scene, state: WorldState, scanner: Lidar) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    response = replace(LidarResponse.ideal(scanner.beams, scanner.columns), min_echo=_LEAST_ECHO)
    recording = replace(scene.recording, rig=Rig(lidars=(scanner,)))
    scene = replace(scene, recording=recording, responses={scanner.name: response})
    range_m = render_clear_sweep(scene, state, scanner, scanner.ego_from_sensor).range_m
    grid_m = scanner.rays[1] * np.where(range_m > 0, range_m, np.nan)[..., None]
    yield state.ego.at(state.time_s) @ scanner.ego_from_sensor, grid_m


def _depths(scene: Scene, state: WorldState, tour: Tour) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for camera in tour.cameras:
        coarse = camera.resized(camera.width_px // 2, max(camera.height_px // 2, 2))
        depth_m = render_depth(scene, state, coarse)[..., None]
        grid_m = coarse.unproject(coarse.pixel_centres_px()) * np.where(depth_m < _CAMERA_FARTHEST_M, depth_m, np.nan)
        yield state.ego.at(state.time_s) @ camera.ego_from_sensor, grid_m
