"""The cells that the static world fills at the height of the ego's body."""

import numpy as np
from scipy.spatial import KDTree

from drivesim.scene.gaussians import MEAN, OPACITY
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Vehicle
from drivesim.sim.kernels.shapes import Footprints, separation_m
from drivesim.sim.plane import as_xy, from_above
from drivesim.sim.vehicle import footprints

CELL_M = 0.1
_BUMPER_M = 0.35  # clears kerbs, and the terrain's own error
_NEIGHBOURS, _NEIGHBOURHOOD_M = 3, 0.6  # an opaque Gaussian with fewer others this near is a stray
# Around the logged car. A LiDAR's echoes off its own car leave a trail in the air on both sides, so more is cleared
# above the bonnet. What really stands there still blocks with its foot.
_LOW_MARGIN_M, _HIGH_MARGIN_M, _BONNET_M = 0.3, 0.9, 0.85
_NO_TURN = np.ones(1, complex)


def _solid_points_m(scene: Scene, vehicle: Vehicle) -> np.ndarray:
    """x, y and height above the terrain."""
    if shelf := scene.stretches:
        found = (_solid_points_m(stretch, vehicle) for stretch in shelf)
        return np.concatenate([points_m[shelf.owner(points_m[:, :2]) == k] for k, points_m in enumerate(found)])
    gaussians = scene.static.lidar if scene.static.lidar.count else scene.static.visual
    means_m = np.column_stack([gaussians.column(k) for k in range(MEAN.start, MEAN.stop)]).astype(float)
    means_m = means_m[gaussians.column(OPACITY) > 0]
    means_m[:, 2] = heights_m = means_m[:, 2] - scene.terrain.height_m(means_m[:, :2])
    raised = heights_m > _BUMPER_M
    witnesses_m = means_m[raised & (heights_m < vehicle.height_m + _NEIGHBOURHOOD_M)]
    candidates_m = means_m[raised & (heights_m < vehicle.height_m)]
    gaps_m, _ = KDTree(witnesses_m).query(candidates_m, [_NEIGHBOURS + 1], distance_upper_bound=_NEIGHBOURHOOD_M)
    return candidates_m[np.isfinite(gaps_m[:, 0])]


def corridor(scene: Scene, margin_m: float) -> Footprints:
    """The logged car, at least once in every cell of its way."""
    frames_s = np.array(list(scene.recording.frames.values()))
    positions_m, _ = from_above(scene.recording.ego.at(frames_s))
    samples = np.append(0, np.ceil(abs(np.diff(positions_m)) / CELL_M + 1e-9).cumsum())
    poses = scene.recording.ego.at(np.interp(np.arange(samples[-1] + 1), samples, frames_s))
    return footprints(scene.rig.vehicle, *from_above(poses), margin_m)


class Obstacles:
    """An occupancy grid. Only its filled cells are kept, so it grows with the drive and not with the area around it."""

    def __init__(self, cells_m: np.ndarray) -> None:
        self.cells_m = np.unique(cells_m)
        self._tree = KDTree(as_xy(self.cells_m))

    @classmethod
    def of(cls, scene: Scene, vehicle: Vehicle) -> Obstacles:
        """Wherever the logged car drove is free, whatever the reconstruction put there."""
        x_m, y_m, heights_m = _solid_points_m(scene, vehicle).T
        cells_m = np.round((x_m + 1j * y_m) / CELL_M) * CELL_M
        layers = (heights_m < _BONNET_M, _LOW_MARGIN_M), (heights_m >= _BONNET_M, _HIGH_MARGIN_M)
        return cls(np.concatenate([cls(cells_m[layer])._outside(corridor(scene, m)) for layer, m in layers]))

    def _outside(self, way: Footprints) -> np.ndarray:
        free = np.zeros(len(self.cells_m), bool)
        for first in range(0, len(way.centre_m), 16):
            run = slice(first, first + 16)
            near, inside = self._under(Footprints(way.centre_m[run], way.heading[run], way.half_m))
            free[near[inside.any(1)]] = True
        return self.cells_m[~free]

    def _under(self, run: Footprints) -> tuple[np.ndarray, np.ndarray]:
        """The cells near a short run of footprints, and which is in which: [cells, footprints]."""
        middle_m = run.centre_m[len(run.centre_m) // 2]
        radius_m = abs(run.centre_m - middle_m).max() + abs(run.half_m)
        near = np.array(self._tree.query_ball_point((middle_m.real, middle_m.imag), radius_m), np.intp)
        if not len(near):
            return near, np.zeros((0, len(run.centre_m)), bool)
        return near, separation_m(run, Footprints(self.cells_m[near, None], _NO_TURN, 0j)) <= 0

    def touched(self, run: Footprints) -> np.ndarray:
        return np.logical_or.reduce(self._under(run)[1])
