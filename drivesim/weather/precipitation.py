"""How many drops and flakes there are, how large and how fast. Cameras and LiDARs both draw on these."""

import math
from typing import NamedTuple

import numpy as np

_EDGES_MM = np.array([0.3, 0.5, 0.7, 1.0, 1.3, 1.7, 2.2, 2.8, 3.5, 4.5, 6.0])  # of classes of diameter, as water
_FLAKE_DENSITY_MM = 0.17  # a flake of size s melts to a diameter D, with D^3 = this * s^2 (Holroyd)
_LARGEST_FLAKE_MM = 20.0


class Shower(NamedTuple):
    """The arrays are by class of size. The extinction covers the particles that are too small for any class too."""

    per_m3: np.ndarray
    sizes_m: np.ndarray
    speeds_m_s: np.ndarray
    extinction_per_m: float


def _classes(intercept: float, slope_per_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Numbers in a cubic metre, and middle diameters in mm, of an exponential distribution."""
    return -np.diff(np.exp(-slope_per_mm * _EDGES_MM)) * intercept / slope_per_mm, np.sqrt(
        _EDGES_MM[1:] * _EDGES_MM[:-1]
    )


def drop_slope_per_mm(rain_mm_h: float) -> float:
    """Marshall and Palmer's."""
    return 4.1 * max(rain_mm_h, 1e-30) ** -0.21


def drop_speed_m_s(diameter_mm: np.ndarray) -> np.ndarray:
    """Atlas's fit."""
    return np.maximum(9.65 - 10.3 * np.exp(-0.6 * diameter_mm), 0)


def rain(rain_mm_h: float) -> Shower:
    slope = drop_slope_per_mm(rain_mm_h)
    per_m3, diameters_mm = _classes(8000, slope)
    extinction_per_m = math.pi * 8000e-6 / slope**3 if rain_mm_h else 0.0
    return Shower(per_m3, diameters_mm / 1e3, drop_speed_m_s(diameters_mm), extinction_per_m)


def snow(snow_mm_h: float) -> Shower:
    """Gunn and Marshall's distribution, and Locatelli and Hobbs's speeds."""
    rate = max(snow_mm_h, 1e-30)
    intercept, slope = 3800 * rate**-0.87, 2.55 * rate**-0.48
    per_m3, melted_mm = _classes(intercept, slope)
    sizes_mm = np.minimum(np.sqrt(melted_mm**3 / _FLAKE_DENSITY_MM), _LARGEST_FLAKE_MM)
    extinction_per_m = 3 * math.pi * intercept * 1e-6 / (_FLAKE_DENSITY_MM * slope**4) if snow_mm_h else 0.0
    return Shower(per_m3, sizes_mm / 1e3, 0.8 * sizes_mm**0.16, extinction_per_m)
