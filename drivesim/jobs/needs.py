"""Roughly what one job takes, from which a pool decides how many to run at once."""

import math
from dataclasses import dataclass

from drivesim.sensors.rig import Rig

UNKNOWN = math.inf  # the memory of a user's model or of work on a GPU; a computer then runs one job, unless told

_RAYS_PER_S = 1e7
_BYTES_PER_RAY = 200


@dataclass(frozen=True)
class Needs:
    memory_bytes: float
    seconds: float
    cores: int = 4  # that it keeps busy; a worker with fewer would cost memory and gain nothing

    @classmethod
    def to_draw(cls, rig: Rig, frames: int, device: str) -> Needs:
        """Of a scene that this process has loaded. A worker briefly holds that twice, as it unpacks it."""
        import psutil

        rays = sum(c.width_px * c.height_px for c in rig.cameras)
        rays += sum(len(lidar.elevations_rad) * lidar.columns for lidar in rig.lidars)
        memory_bytes = 2 * psutil.Process().memory_info().rss + rays * _BYTES_PER_RAY
        memory_bytes = UNKNOWN if rays and device != "cpu" else memory_bytes
        return cls(memory_bytes, frames * (1e-3 + rays / _RAYS_PER_S), cls.cores if rays else 1)
