"""Which voxels around the ego are filled, and by what."""

from collections.abc import Sequence

import numpy as np

from drivesim.geometry.poses import invert, pose, transform
from drivesim.scene.gaussians import MEAN, OPACITY
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Vehicle
from drivesim.state.labels import EGO, GROUND, STATIC, Box, Occupancy, class_of
from drivesim.state.world import WorldState

# The grid of Occ3D-nuScenes.
SHAPE, CORNER_M, VOXEL_M = (200, 200, 16), (-40.0, -40.0, -1.0), 0.4


def occupancy(scene: Scene, state: WorldState, vehicle: Vehicle, boxes: Sequence[Box]) -> Occupancy:
    """The ground and the static world fill the voxels that their surfaces cross. Boxes are filled right through."""
    classes, world_from_ego = np.zeros(SHAPE, np.uint8), state.ego.at(state.time_s)
    ego_from_world = invert(world_from_ego)

    def fill(points_m: np.ndarray, kind: int) -> None:
        cells = np.floor((points_m - CORNER_M) / VOXEL_M).astype(np.intp)
        classes[*cells[((cells >= 0) & (cells < SHAPE)).all(1)].T] = kind

    solid = scene.static.lidar if scene.static.lidar.count else scene.static.visual
    means_m = np.column_stack([solid.column(k) for k in range(MEAN.start, MEAN.stop)])
    fill(transform(ego_from_world, means_m[solid.column(OPACITY) > 0]), STATIC)

    ground_m = (np.indices((*SHAPE[:2], 1)).reshape(3, -1).T + 0.5) * VOXEL_M + CORNER_M
    for _ in range(2):  # the ego's z is not quite the world's
        above_m = transform(world_from_ego, ground_m)
        ground_m[:, 2] += scene.terrain.height_m(above_m[:, :2]) - above_m[:, 2]
    fill(ground_m, GROUND)

    own = pose(translation_m=(vehicle.length_m / 2 - vehicle.rear_overhang_m, 0, vehicle.height_m / 2))
    _fill_box(classes, own, (vehicle.length_m, vehicle.width_m, vehicle.height_m), EGO)
    for box in boxes:
        _fill_box(classes, box.ego_from_box, box.size_m, class_of(box.label))
    return Occupancy(classes, CORNER_M, VOXEL_M)


def _fill_box(classes: np.ndarray, ego_from_box: np.ndarray, size_m: tuple[float, float, float], kind: int) -> None:
    """The voxels whose centres are in it. A box thinner than a voxel's diagonal is widened, so that it shows."""
    half_m = np.maximum(size_m, VOXEL_M * np.sqrt(2)) / 2
    ends = (ego_from_box[:3, 3] + np.outer((-1, 1), abs(ego_from_box[:3, :3]) @ half_m) - CORNER_M) / VOXEL_M
    first, last = np.clip([np.floor(ends[0]), np.ceil(ends[1])], 0, SHAPE).astype(np.intp)
    cells = np.indices(tuple(last - first)).reshape(3, -1).T + first
    inside = (abs(transform(invert(ego_from_box), (cells + 0.5) * VOXEL_M + CORNER_M)) <= half_m).all(1)
    classes[*cells[inside].T] = kind
