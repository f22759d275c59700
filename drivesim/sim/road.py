"""Maps of where one may drive, how far it is to the nearest obstacle, and which ground the log observed."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from drivesim.scene.gaussians import LOG_SCALE, SEEN_FROM, Gaussians
from drivesim.scene.graph import Scene
from drivesim.scene.rows import MEASURED_DISC_M
from drivesim.sim.kerbs import road_edges_m
from drivesim.sim.kernels.shapes import CELL_M, Map
from drivesim.sim.mosaic import Mosaic
from drivesim.sim.obstacles import Obstacles, corridor
from drivesim.sim.plane import as_xy
from drivesim.sim.route import Route

if TYPE_CHECKING:
    from drivesim.scene.stretches.shelf import Shelf

_AROUND_M = 45.0  # the maps reach this far from the route
_BEHIND_M, _BEYOND_M, _STATION_M = 10.0, 30.0, 0.5
_LOGGED_MARGIN_M = 0.4
_WITNESS_M = 1.5  # ground this near to a measurement counts as observed
_SUBPIXEL_BITS = 4


class Road(NamedTuple):
    margin_m: Map  # to the edge of the drivable area, and below 0 outside it
    clearance_m: Map  # to the nearest static obstacle
    observed: Map  # 1 or 0

    @classmethod
    def of(cls, scene: Scene, route: Route, obstacles: Obstacles, first: bool = True, last: bool = True) -> Road:
        """The drivable area is the log's map if it has one, and always holds the logged car's own way.

        It runs on behind the `first` stretch of a drive, and beyond the `last`.
        """
        if scene.stretches:
            return cls._of_stretches(scene.stretches, obstacles)
        stations_m = np.arange(-_BEHIND_M * first, route.length_m + _BEYOND_M * last, _STATION_M)
        canvas, way = _Canvas(route.at(np.append(0, stations_m.clip(0, route.length_m)))[0]), corridor(scene, 0.0)
        corners_m = np.array([1, 1, -1, -1]) * way.half_m.real + np.array([1j, -1j, -1j, 1j]) * way.half_m.imag
        driven = _distance_m(canvas.filled((way.centre_m[:, None] + way.heading[:, None] * corners_m)[::2]))
        clearance_m = canvas.map(_distance_m(canvas.marked(obstacles.cells_m)))

        areas_m = [polygon_m @ np.array([1, 1j]) for polygon_m in scene.recording.drivable]
        if not areas_m:
            right_m, left_m = route.at(stations_m, road_edges_m(scene, route, stations_m, clearance_m))[0]
            areas_m = list(np.stack([right_m[:-1], right_m[1:], left_m[1:], left_m[:-1]], 1))
        drivable = canvas.filled(areas_m) | (driven <= _LOGGED_MARGIN_M)
        margin_m = np.where(drivable, _distance_m(~drivable) - CELL_M / 2, CELL_M / 2 - _distance_m(drivable))

        measured_m = _measured_m(scene)
        observed = np.minimum(_distance_m(canvas.marked(measured_m)), driven) <= _WITNESS_M
        # A scene with no ground at all says nothing about what its log saw.
        return cls(canvas.map(margin_m), clearance_m, canvas.map(observed | (not len(measured_m))))

    @classmethod
    def _of_stretches(cls, shelf: Shelf, obstacles: Obstacles) -> Road:
        mosaics = Mosaic(-_AROUND_M, np.maximum), Mosaic(_AROUND_M, np.minimum), Mosaic(0.0, np.maximum)
        for k, stretch in enumerate(shelf):
            route = Route(stretch.recording.ego.at(np.array(list(stretch.recording.frames.values()))))
            for mosaic, own in zip(
                mosaics, cls.of(stretch, route, obstacles, k == 0, k == len(shelf) - 1), strict=True
            ):
                mosaic.add(own)
        return cls(*(mosaic.map() for mosaic in mosaics))


def _measured_m(scene: Scene) -> np.ndarray:
    """Where a camera saw the ground, or a LiDAR's return came from it."""

    def centres_m(part: Gaussians, wanted: np.ndarray) -> np.ndarray:
        return part.groups[:, 0][wanted] + 1j * part.groups[:, 1][wanted]

    visual, lidar = scene.ground.visual, scene.ground.lidar
    fine = lidar.groups[:, LOG_SCALE].max(1) < np.log(MEASURED_DISC_M)
    return np.concatenate([centres_m(visual, abs(visual.groups[:, SEEN_FROM]).max(1) > 0), centres_m(lidar, fine)])


def _distance_m(marks: np.ndarray) -> np.ndarray:
    cells = cv2.distanceTransform((~marks).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.minimum(cells * CELL_M, _AROUND_M)


class _Canvas:
    def __init__(self, line_m: np.ndarray) -> None:
        low_m, high_m = as_xy(line_m).min(0) - _AROUND_M, as_xy(line_m).max(0) + _AROUND_M
        self._origin_m, self._shape = complex(*low_m), tuple(np.ceil((high_m - low_m) / CELL_M).astype(int))

    def map(self, values: np.ndarray) -> Map:
        return Map(self._origin_m, np.zeros((1, 1), np.int32), values.astype(np.float32)[None])

    def marked(self, points_m: np.ndarray) -> np.ndarray:
        nodes, marks = np.rint(as_xy(points_m - self._origin_m) / CELL_M).astype(np.intp), np.zeros(self._shape, bool)
        marks[tuple(nodes[((nodes >= 0) & (nodes < self._shape)).all(1)].T)] = True
        return marks

    def filled(self, polygons_m: Iterable[np.ndarray]) -> np.ndarray:
        marks = np.zeros(self._shape, np.uint8)
        for polygon_m in polygons_m:  # one by one, or their overlaps would cancel
            corners = as_xy(polygon_m - self._origin_m)[:, ::-1] / CELL_M * 2**_SUBPIXEL_BITS
            cv2.fillPoly(marks, [np.rint(corners).astype(np.int32)], (1,), shift=_SUBPIXEL_BITS)
        return marks.view(bool)
