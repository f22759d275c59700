"""Drops and flakes as things in the world, so that every camera sees the same ones."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from drivesim.compute.jit import inline, kernel
from drivesim.compute.threads import parallel_map
from drivesim.weather.chance import stream
from drivesim.weather.conditions import Conditions
from drivesim.weather.precipitation import rain, snow

# A particle is drawn out to so many times its size, where it is a fraction of a pixel. Beyond, it is the medium.
_REACH = {"rain": 2400.0, "snow": 1100.0}
_FLUTTER_M = {"rain": 0.0, "snow": 0.08}
_FLUTTER_RAD_S = 3.0
_CELLS = 4  # from the eye to the reach
_STEPS = np.mgrid[(slice(-_CELLS, _CELLS + 1),) * 3].reshape(3, -1).T


class Particles(NamedTuple):
    offsets_m: np.ndarray  # [3, N], from the eye, in the world's axes
    velocities_m_s: np.ndarray  # [3, N]
    sizes_m: np.ndarray
    shares: np.ndarray  # of each that is drawn, which falls to 0 at its reach
    frozen: np.ndarray  # 1 for a flake


def drawn_m(conditions: Conditions) -> float:
    """The stretch of a ray that, on average, holds as much extinction as the particles that are drawn."""
    showers = {"rain": rain(conditions.rain_mm_h), "snow": snow(conditions.snow_mm_h)}
    depth = sum(np.pi / 4 * _REACH[kind] * (s.per_m3 * s.sizes_m**3).sum() for kind, s in showers.items())
    return float(depth / conditions.shower_per_m) if conditions.shower_per_m else 0.0


def particles_near(
    conditions: Conditions, eye_m: np.ndarray, axis: np.ndarray, half_angle_rad: float, seed: int
) -> Particles:
    """Those within a cone from the eye.

    Each class of size is a lattice of cells that falls and drifts as a whole. A cell's particles follow from its place
    in the lattice, so they do not depend on who looks, and a heavier shower only adds to them.
    """
    wind, drift = conditions.wind_m_s, conditions.drift_m

    def of_class(job: tuple[str, int, float, float, float]) -> np.ndarray:
        kind, key, per_m3, size_m, speed_m_s = job
        cell_m = _REACH[kind] * size_m / _CELLS
        eye = (eye_m - (drift.real, drift.imag, -speed_m_s * conditions.elapsed_s)) / cell_m
        cells = np.floor(eye).astype(np.int64) + _STEPS
        middles = cells + 0.5 - eye
        distances = np.linalg.norm(middles, axis=1) + 1e-9
        outside_rad = np.arccos((middles @ axis / distances).clip(-1, 1)) - half_angle_rad
        cells = cells[(distances < _CELLS + 0.87) & (np.sin(outside_rad.clip(0, np.pi / 2)) * distances < 1.1)]
        rows = np.empty((len(cells) * int(per_m3 * cell_m**3 + 1), 9), np.float32)
        sway = _FLUTTER_M[kind], _FLUTTER_RAD_S * conditions.elapsed_s
        rows = rows[: _scatter(cells, key, per_m3 * cell_m**3, eye, cell_m, axis, np.cos(half_angle_rad), sway, rows)]
        rows[:, 3:6] += np.array([wind.real, wind.imag, -speed_m_s], np.float32)
        rows[:, 6], rows[:, 8] = size_m, kind == "snow"
        return rows

    jobs = [
        (kind, int(key), *numbers)
        for kind, shower in (("rain", rain(conditions.rain_mm_h)), ("snow", snow(conditions.snow_mm_h)))
        for key, *numbers in zip(stream(seed, kind).integers(2**62, size=len(shower.per_m3)), *shower[:3], strict=True)
        if shower.extinction_per_m
    ]
    planes = np.concatenate(parallel_map(of_class, jobs)).T.copy()  # type: ignore[arg-type]
    return Particles(planes[:3], planes[3:6], *planes[6:])


@inline
def _mixed(bits: int) -> int:
    """SplitMix64's finaliser."""
    bits = (bits ^ bits >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
    return bits ^ bits >> uint64(31)


@inline
def _share(bits: int, quarter: int) -> float:
    return np.int64(bits >> uint64(16 * quarter) & uint64(0xFFFF)) / 65536


@kernel
def _scatter(
    cells: np.ndarray,
    key: int,
    mean: float,
    eye: np.ndarray,
    cell_m: float,
    axis: np.ndarray,
    least_cosine: float,
    sway: tuple[float, float],
    rows: np.ndarray,
) -> int:
    count, reach_m = 0, _CELLS * cell_m
    for i, j, k in cells:
        cell = _mixed(_mixed(_mixed(uint64(key + i)) + uint64(j)) + uint64(k))
        for number in range(1, int(mean + _share(cell, 0)) + 1):
            bits = _mixed(cell + uint64(number) * uint64(0x9E3779B97F4A7C15))
            x, y = (i + _share(bits, 0) - eye[0]) * cell_m, (j + _share(bits, 1) - eye[1]) * cell_m
            z, cos, sin = (k + _share(bits, 2) - eye[2]) * cell_m, 0.0, 0.0
            if sway[0]:
                phase = sway[1] + 2 * np.pi * _share(bits, 3)
                cos, sin = sway[0] * np.cos(phase), sway[0] * np.sin(phase)
            x, y = x + cos, y + sin
            range_m = np.sqrt(x * x + y * y + z * z)
            if range_m < reach_m and x * axis[0] + y * axis[1] + z * axis[2] > least_cosine * range_m:
                row = rows[count]
                row[0], row[1], row[2], row[7] = x, y, z, min(5 * (1 - range_m / reach_m), 1.0)
                row[3], row[4], row[5] = -_FLUTTER_RAD_S * sin, _FLUTTER_RAD_S * cos, 0.0
                count += 1
    return count
