"""A spinning LiDAR's beam table from its points alone, for formats that record neither.

A beam sweeps a cone about the spin axis, so its points lie on one line in the plane of radius and height.
Scans must be raw (not motion compensated) and list their points ring by ring, by rising azimuth.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from drivesim.sensors.lidar import Lidar

_FALL_RAD = 0.02  # parallax at a depth edge steps back less than this; a new ring steps back more
_MIN_POINTS = 6
_MIN_TOLERANCE_M = 0.002
_OFFSET_PRECISION_M = 0.003  # an offset that the points fix less well than this is not taken from them
_ROUNDING_M = 0.0003  # the spread of rounding to a millimetre
_SIDEWAYS_M = np.linspace(-0.06, 0.06, 121)


@dataclass(frozen=True, eq=False)
class BeamTable:
    """The fields of `Lidar` that points reveal."""

    elevations_rad: np.ndarray
    origins_m: np.ndarray
    columns: int
    residual_m: float  # how far a typical point lies from its cone


@dataclass(frozen=True, eq=False)
class _Arc:
    """Consecutive points of one scan."""

    azimuth_rad: np.ndarray
    radius_m: np.ndarray
    z_m: np.ndarray

    def __len__(self) -> int:
        return len(self.z_m)

    def split(self, starts: Iterable[int]) -> list[_Arc]:
        bounds = [0, *starts, len(self)]
        parts = map(slice, bounds[:-1], bounds[1:], strict=True)
        arcs = (_Arc(self.azimuth_rad[part], self.radius_m[part], self.z_m[part]) for part in parts)
        return [arc for arc in arcs if len(arc) >= _MIN_POINTS]

    def line(self) -> tuple[float, float]:
        """The slope and the height on the axis that fit best."""
        spread_m = self.radius_m - self.radius_m.mean()
        slope = spread_m @ self.z_m / (spread_m @ spread_m + 1e-12)
        return slope, self.z_m.mean() - slope * self.radius_m.mean()

    def miss_m(self, slope: float, height_m: float) -> float:
        return float(np.sqrt(np.mean((self.z_m - height_m - slope * self.radius_m) ** 2)))

    def leverage(self) -> float:
        """Noise over this is the error in the fitted height. It is zero if all points are equally far."""
        return float(np.sqrt(len(self) * self.radius_m.var() / np.mean(self.radius_m**2)))


def azimuths_rad(points_m: np.ndarray) -> np.ndarray:
    """From 0 straight ahead to a full turn, counter-clockwise."""
    azimuth_rad = np.arctan2(points_m[:, 1], points_m[:, 0])
    return np.where(azimuth_rad < 0, azimuth_rad + 2 * np.pi, azimuth_rad)


def _run_starts(azimuth_rad: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(azimuth_rad) < -_FALL_RAD) + 1


def _single_beams(runs: list[_Arc], tolerance_m: float) -> Iterator[_Arc]:
    """Sparse rings can follow each other with no fall in azimuth, so a run off its cone is cut at its widest gap."""
    while runs:
        arc = runs.pop()
        if arc.miss_m(*arc.line()) <= tolerance_m:
            yield arc
        else:
            runs += arc.split([int(np.diff(arc.azimuth_rad).argmax()) + 1])


def _sideways_m(arc: _Arc, step_rad: float) -> float:
    """A beam that leaves left of the axis sees near things further left. At depth edges that breaks the even steps."""
    turn_rad, parallax = np.diff(arc.azimuth_rad), np.diff(1 / arc.radius_m)
    # Coordinates are rounded, so the azimuths of near points say less.
    noise_rad = _ROUNDING_M * np.hypot(1 / arc.radius_m[1:], 1 / arc.radius_m[:-1]) + 1e-5
    edge = (np.abs(parallax) > 30 * noise_rad) & (turn_rad < 6 * step_rad)
    turn_rad, parallax, noise_rad = turn_rad[edge], parallax[edge], noise_rad[edge]
    tick_rad = step_rad / 2  # the HDL-64E's encoder ticks about twice per firing
    ticks = (turn_rad - _SIDEWAYS_M[:, None] * parallax) / tick_rad
    misfits = (ticks - ticks.round()) * tick_rad / noise_rad
    costs = np.minimum(misfits**2, 9).sum(1)
    best, signal = costs.argmin(), parallax / noise_rad
    if len(signal) < _MIN_POINTS or costs[best] > 0.7 * costs.mean():
        return 0.0
    return float(_SIDEWAYS_M[best] + signal @ misfits[best].clip(-3, 3) / (signal @ signal))


def fit_beams(scans: Iterable[np.ndarray], beams: int) -> BeamTable | None:
    """Fit to scans [N, 3], taking no more of them than it needs to see `beams` beams. None if they show no rings."""
    cones: list[tuple[float, float, _Arc]] = []  # slope, height and the points that gave them
    residual_m = 0.0
    for points_m in scans:
        x_m, y_m, z_m = points_m.T.astype(float)
        azimuth_rad = azimuths_rad(points_m.astype(float))
        runs = _Arc(azimuth_rad, np.hypot(x_m, y_m), z_m).split(_run_starts(azimuth_rad))
        if not runs:
            continue
        residual_m = float(np.median([run.miss_m(*run.line()) for run in runs]))
        tolerance_m = max(5 * residual_m, _MIN_TOLERANCE_M)
        for arc in sorted(_single_beams(runs, tolerance_m), key=_Arc.leverage, reverse=True):
            slope, height_m = arc.line()
            known = np.array([cone[:2] for cone in cones] or [(np.inf, 0.0)])
            nearest = known[np.abs(known @ [arc.radius_m.mean(), 1] - arc.z_m.mean()).argmin()]
            if len(cones) == beams or arc.miss_m(*nearest) <= max(2 * residual_m, _MIN_TOLERANCE_M):
                continue
            if max(residual_m, 1e-4) > _OFFSET_PRECISION_M * arc.leverage():
                height_m = nearest[1]
                slope = (arc.z_m.mean() - height_m) / arc.radius_m.mean()
            cones.append((slope, height_m, arc))
        if len(cones) == beams:
            break
    if not cones:
        return None
    cones.sort(key=lambda cone: -cone[0])
    steps_rad = np.concatenate([np.diff(arc.azimuth_rad) for _, _, arc in cones])
    step_rad = float(np.median(steps_rad))
    if step_rad <= 0:
        return None
    # Firings are not evenly spaced in azimuth, so their number comes from the mean step where none was dropped.
    smooth = np.concatenate([np.abs(np.diff(1 / arc.radius_m)) < 0.003 for _, _, arc in cones])
    unbroken_rad = steps_rad[smooth & (steps_rad > 0) & (steps_rad < 1.25 * step_rad)]
    return BeamTable(
        elevations_rad=np.arctan([slope for slope, _, _ in cones]),
        origins_m=np.array([(_sideways_m(arc, step_rad), height_m) for _, height_m, arc in cones]),
        columns=round(2 * np.pi / (unbroken_rad.mean() if len(unbroken_rad) else step_rad)),
        residual_m=residual_m,
    )


def nearest_beam(lidar: Lidar, points_m: np.ndarray) -> np.ndarray:
    left_m, up_m = lidar.origins_m.T.astype(np.float32)
    along_m = np.sqrt(np.maximum(points_m[:, :1] ** 2 + points_m[:, 1:2] ** 2 - left_m**2, 0))
    return np.abs(points_m[:, 2:] - up_m - along_m * np.tan(lidar.elevations_rad).astype(np.float32)).argmin(1)


def assign_beams(lidar: Lidar, points_m: np.ndarray) -> np.ndarray:
    """Each point's row in the beam table. File order only saves work: the cones decide, so no gap can shift a ring."""
    if not len(points_m):
        return np.zeros(0, np.intp)
    bounds = np.r_[0, _run_starts(azimuths_rad(points_m)), len(points_m)]
    first, last = nearest_beam(lidar, points_m[bounds[:-1]]), nearest_beam(lidar, points_m[bounds[1:] - 1])
    beam = np.repeat(first, np.diff(bounds))
    mixed = np.repeat(first != last, np.diff(bounds))
    beam[mixed] = nearest_beam(lidar, points_m[mixed])
    return beam
