"""A LiDAR detector with nothing learnt: take the ground away, cluster the rest, and judge each cluster by its size."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy import ndimage

from drivesim.evaluate.perception.detections import Box3D
from drivesim.evaluate.perception.sample import Sample

_RANGE_M = 70.0
_GROUND_CELL_M, _GROUND_CELLS = 0.5, 11  # whatever is narrower than so many cells stands on the ground
_LOWEST_M, _HIGHEST_M = 0.3, 3.0
_CELL_M = 0.15  # clusters that come within three cells of each other are one
_FEWEST_POINTS = 6
_TURNS = np.exp(1j * np.radians(np.arange(0, 90, 3)))
# The footprint that a box is padded to, then how well each length, width and height fits: not at all at the outer two
# values, and fully between the inner two. Often only one side shows, so no width is too small.
_SHAPES = {
    "car": ((4.0, 1.7), (1.0, 1.5, 5.5, 6.5), (-1, 0, 2.1, 2.7), (0.9, 1.3, 2.4, 2.9)),
    "cyclist": ((1.7, 0.6), (0.9, 1.3, 1.9, 2.2), (0.2, 0.35, 0.7, 0.9), (1.4, 1.6, 1.9, 2.2)),
    "pedestrian": ((0.6, 0.6), (0.15, 0.35, 0.9, 1.3), (0.05, 0.2, 0.7, 0.9), (1.1, 1.5, 1.9, 2.2)),
}


def detect_in_scans(sample: Sample) -> list[Box3D]:
    points_m = np.concatenate([sample.points_m(name) for name in sample.scans])
    topmost = np.concatenate([scan.beam == 0 for scan in sample.scans.values()])
    car = sample.rig.vehicle
    from_middle_m = abs(points_m[:, :2] - (car.length_m / 2 - car.rear_overhang_m, 0))
    near = (abs(points_m[:, :2]) < _RANGE_M).all(1) & (from_middle_m > (car.length_m / 2, car.width_m / 2 + 0.2)).any(1)
    points_m, topmost = points_m[near], topmost[near]
    heights_m = points_m[:, 2] - _floors_m(points_m)
    standing = np.flatnonzero((heights_m > _LOWEST_M) & (heights_m < _HIGHEST_M))
    clusters = (standing[members] for members in _clusters(points_m[standing]))
    boxes = (_box(points_m[own], heights_m[own], topmost[own].any()) for own in clusters)
    return [box for box in boxes if box]


def _grid(points_m: np.ndarray, cell_m: float) -> tuple[tuple[np.ndarray, ...], tuple[int, int]]:
    side = int(2 * _RANGE_M / cell_m) + 1
    return tuple(((points_m[:, :2] + _RANGE_M) / cell_m).astype(np.intp).T), (side, side)


def _floors_m(points_m: np.ndarray) -> np.ndarray:
    cells, shape = _grid(points_m, _GROUND_CELL_M)
    lowest_m = np.full(shape, np.inf)
    np.minimum.at(lowest_m, cells, points_m[:, 2])
    # Not an opening, which would take the foot of a far object for the ground wherever no ring passes close by.
    return ndimage.minimum_filter(lowest_m, _GROUND_CELLS)[cells]


def _clusters(points_m: np.ndarray) -> Iterator[np.ndarray]:
    cells, shape = _grid(points_m, _CELL_M)
    occupied = np.zeros(shape, np.uint8)
    occupied[cells] = 1
    names = cv2.connectedComponents(cv2.dilate(occupied, np.ones((3, 3), np.uint8)))[1][cells]
    order = np.argsort(names, kind="stable")
    return (own for own in np.split(order, np.flatnonzero(np.diff(names[order])) + 1) if len(own) >= _FEWEST_POINTS)


def _box(points_m: np.ndarray, heights_m: np.ndarray, cut_off: bool) -> Box3D | None:
    """`cut_off` says that it reaches the highest beam, and so may be a wall or a tree."""
    places_m, height_m = points_m[:, 0] + 1j * points_m[:, 1], heights_m.max()
    if height_m < 0.9 or heights_m.min() > 1 or max(np.ptp(places_m.real), np.ptp(places_m.imag)) > 7:
        return None
    turn = _heading(places_m[:: len(places_m) // 256 + 1])
    if np.ptp((places_m / turn).imag) > np.ptp((places_m / turn).real):
        turn *= 1j
    extent_m = (np.ptp((places_m / turn).real), np.ptp((places_m / turn).imag), height_m)
    fits = {
        label: np.prod([np.interp(seen_m, knots, (0, 1, 1, 0)) for seen_m, knots in zip(extent_m, rules, strict=True)])
        for label, (_, *rules) in _SHAPES.items()
    }
    label = max(reversed(fits), key=fits.__getitem__)  # of equals, the smallest
    if not fits[label]:
        return None
    if label == "car" and extent_m[0] < 2.3:  # its front or its back
        turn *= 1j
    along_m = np.array([(places_m / turn).real, (places_m / turn).imag])
    low_m, high_m = along_m.min(1), along_m.max(1)
    size_m = np.maximum(high_m - low_m, _SHAPES[label][0])
    away = 1.0 * (low_m > 0) - (high_m < 0)  # what is unseen lies on the far side
    centre_m = complex(*(low_m + high_m + away * (size_m - (high_m - low_m))) / 2) * turn
    middle_m = (points_m[:, 2] - heights_m).mean() + height_m / 2
    score = fits[label] * len(places_m) / (len(places_m) + 15) * (0.6 if cut_off else 1)
    return Box3D(label, score, (centre_m.real, centre_m.imag, middle_m), (*size_m, height_m), float(np.angle(turn)))


def _heading(places_m: np.ndarray) -> complex:
    """The turn of the enclosing rectangle whose sides the points lie nearest to. The smallest one cuts an L across."""
    turned_m = places_m / _TURNS[:, None]
    sides_m = np.stack([turned_m.real, turned_m.imag])
    gaps_m = np.minimum(sides_m - sides_m.min(2, keepdims=True), sides_m.max(2, keepdims=True) - sides_m).min(0)
    return complex(_TURNS[gaps_m.mean(1).argmin()])
