"""The spinning LiDAR."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Lidar:
    """A head that turns about z and fires all its beams once per column. Axes are x forward, y left, z up.

    A sweep is stamped at its middle, when the head points away from `start_azimuth_rad`.
    """

    name: str
    ego_from_sensor: np.ndarray
    elevations_rad: np.ndarray  # [beams], highest first
    origins_m: np.ndarray  # [beams, 2]: where each beam leaves the head, left of the spin axis and above the origin
    columns: int
    period_s: float = 0.1
    start_azimuth_rad: float = np.pi
    clockwise: bool = True  # seen from above
    min_range_m: float = 1.0
    max_range_m: float = 120.0

    @property
    def beams(self) -> int:
        return len(self.elevations_rad)

    @property
    def turn_rad(self) -> float:
        """The change in azimuth over one sweep."""
        return -2 * np.pi if self.clockwise else 2 * np.pi

    def same_optics(self, other: object) -> bool:
        """Whether that is a LiDAR whose beams and columns point the same ways."""
        if not isinstance(other, Lidar) or (self.beams, self.columns) != (other.beams, other.columns):
            return False
        ours, theirs = ([*head.elevations_rad, np.exp(1j * head.start_azimuth_rad)] for head in (self, other))
        return self.clockwise == other.clockwise and np.allclose(ours, theirs, atol=2e-3)

    def phase(self, azimuth_rad: ArrayLike) -> np.ndarray:
        """How far through the sweep the head points at this azimuth, from 0 to 1."""
        return (np.subtract(azimuth_rad, self.start_azimuth_rad) / self.turn_rad) % 1.0

    def column(self, phase: np.ndarray) -> np.ndarray:
        return np.minimum(phase * self.columns, self.columns - 1).astype(np.intp)

    @property
    def column_phases(self) -> np.ndarray:
        return (np.arange(self.columns) + 0.5) / self.columns

    @property
    def column_offsets_s(self) -> np.ndarray:
        """When each column fires, from the sweep's stamp."""
        return (self.column_phases - 0.5) * self.period_s

    def beam_rays(self, beam: np.ndarray, phase: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Origins and unit directions [..., 3] in the sensor's frame, for beam numbers and phases that broadcast."""
        azimuth_rad = self.start_azimuth_rad + self.turn_rad * phase
        cos, sin = np.cos(azimuth_rad), np.sin(azimuth_rad)
        left_m, up_m = self.origins_m[beam, 0], self.origins_m[beam, 1]
        level, rise = np.cos(self.elevations_rad)[beam], np.sin(self.elevations_rad)[beam]
        origins_m = np.stack(np.broadcast_arrays(-left_m * sin, left_m * cos, up_m), -1)
        return origins_m, np.stack(np.broadcast_arrays(level * cos, level * sin, rise), -1)

    @cached_property
    def rays(self) -> tuple[np.ndarray, np.ndarray]:
        """Origins and directions [beams, columns, 3] of a whole sweep, as float32."""
        origins_m, directions = self.beam_rays(np.arange(self.beams)[:, None], self.column_phases)
        return origins_m.astype(np.float32), directions.astype(np.float32)

    def locate(self, beam: np.ndarray, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The phase and the range from the beam's origin at which each beam reaches its point."""
        left_m, up_m = self.origins_m[beam, 0], self.origins_m[beam, 1]
        along_m = np.sqrt(np.maximum(points_m[..., 0] ** 2 + points_m[..., 1] ** 2 - left_m**2, 0))
        azimuth_rad = np.arctan2(points_m[..., 1], points_m[..., 0]) - np.arctan2(left_m, along_m)
        return self.phase(azimuth_rad), np.hypot(along_m, points_m[..., 2] - up_m)


def dropped_rays(returned: np.ndarray) -> np.ndarray:
    """Which cells of a real sweep's grid [beams, columns] surely lost their ray.

    A real head does not fire on a grid, so one empty column between two returns is no dropped ray.
    """
    return ~returned & ~(np.roll(returned, 1, 1) & np.roll(returned, -1, 1))
