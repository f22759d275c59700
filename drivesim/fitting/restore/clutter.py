"""Finding a LiDAR's returns from snow, rain and fog.

A pole or a leaf has few neighbours too, but other sweeps hit it. They see through a pedestrian, but who has many.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from drivesim.fitting.movers.sweeps import Witness
from drivesim.fitting.restore.remedy import changed, evenly, nearest_training
from drivesim.geometry.poses import transform
from drivesim.logs.log import Capture, Log
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import Scan

_REACH_M = 25.0  # farther particles echo too faintly
_FAINT = 0.15  # the intensity of nearly all particles
_SAME_M, _SAME_SHARE = 0.04, 0.012  # two returns in neighbouring rays are on one thing if their ranges differ by less
_AROUND = [(beam, column) for beam in (-1, 0, 1) for column in (-2, -1, 0, 1, 2) if beam or column]
_WITNESSES = 4
_LEAST_SHARE = 0.002  # of the returns, that must surely be weather


def _company(scan: Scan, lidar: Lidar) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which returns are near and all but alone; and how many rays around each end beside it, and how many behind."""
    (phase, range_m), pitch = lidar.locate(scan.beam, scan.points_m), lidar.columns + 4
    cells, range_m = (scan.beam.astype(np.intp) + 1) * pitch + lidar.column(phase) + 2, range_m.astype(np.float32)
    grid = np.full((lidar.beams + 2, pitch), np.inf, np.float32)
    np.minimum.at(grid.reshape(-1), cells, range_m)
    grid[:, :2], grid[:, -2:] = grid[:, -4:-2], grid[:, 2:4]
    near = np.flatnonzero(range_m < _REACH_M)
    gaps = grid.take(cells[near] + (np.array(_AROUND) @ (pitch, 1))[:, None]) - range_m[near]
    gaps /= _SAME_M + _SAME_SHARE * range_m[near]
    beside = (abs(gaps) < 1).sum(0)
    gaps = gaps[:, beside <= 1]
    return near[beside <= 1], beside[beside <= 1], ((gaps > 5) & (gaps < np.inf)).sum(0)


class Jury:
    """The sweeps of one LiDAR. Each is judged by the training sweeps just before and after it."""

    def __init__(self, log: Log, lidar: Lidar, held_out: frozenset[int]) -> None:
        self._log, self._lidar, self._held_out = log, lidar, held_out
        self._witness = cache(lambda capture: Witness(lidar, capture.time_s, capture.load(), log.ego, log.rig.vehicle))

    def verdict(self, capture: Capture[Scan]) -> tuple[np.ndarray, np.ndarray]:
        """bool [N] each: the returns that are taken for weather, and those that are beyond doubt."""
        scan, lidar = capture.load(), self._lidar
        which, beside, behind = _company(scan, lidar)
        votes, (weather, certain) = np.zeros((2, len(which)), int), np.zeros((2, len(scan.beam)), bool)
        if not len(which):
            return weather, certain
        poses = self._log.ego.at(capture.time_s + scan.offsets_s[which].astype(float)) @ lidar.ego_from_sensor
        points_m = transform(poses, scan.points_m[which])
        for other in nearest_training(self._log.scans[lidar.name], capture, self._held_out, _WITNESSES):
            votes += self._witness(other).testify(points_m)
        (through, hit), alone, in_front = votes, beside == 0, behind >= 8
        certain[which] = alone & in_front & (hit == 0) & (through >= 2)
        likely = (through > hit) | ((hit == 0) & (alone | in_front)) | (alone & (behind >= 10))
        weather[which] = likely & (scan.intensity[which] < _FAINT)
        return weather | certain, certain


def is_cluttered(log: Log, held_out: frozenset[int]) -> bool:
    def share(lidar: Lidar, capture: Capture[Scan]) -> float:
        count = max(len(capture.load().beam), 1)
        _, beside, behind = _company(capture.load(), lidar)
        if ((beside == 0) & (behind >= 8)).sum() < _LEAST_SHARE * count:  # which spares asking the other sweeps
            return 0.0
        return float(Jury(log, lidar, held_out).verdict(capture)[1].sum() / count)

    sweeps = [(lidar, c) for lidar in log.rig.lidars for c in log.scans.get(lidar.name, ()) if c.frame not in held_out]
    return bool(sweeps) and float(np.median([share(*sweep) for sweep in evenly(sweeps, 3)])) > _LEAST_SHARE


def cleared(log: Log, held_out: frozenset[int]) -> tuple[Log, float]:
    """The log without its weather returns, and their share of those in the training sweeps."""
    juries = {lidar.name: Jury(log, lidar, held_out) for lidar in log.rig.lidars}

    def clear(name: str, capture: Capture[Scan]) -> Scan:
        kept, scan = ~juries[name].verdict(capture)[0], capture.load()
        return Scan(scan.points_m[kept], scan.intensity[kept], scan.beam[kept], scan.offsets_s[kept])

    def count(log: Log) -> int:
        return sum(len(c.load().beam) for found in log.scans.values() for c in found if c.frame not in held_out)

    left = replace(log, scans=changed(log.scans, clear))
    return left, 1 - count(left) / count(log) if count(log) else 0.0
