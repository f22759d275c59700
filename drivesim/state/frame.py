"""What sensors record."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from drivesim.sensors.lidar import Lidar
from drivesim.state.world import WorldState


@dataclass(frozen=True, eq=False)
class Scan:
    """A sweep's returns. Each point is in the sensor's frame at its own time: nothing is motion compensated."""

    points_m: np.ndarray  # [N, 3] float32
    intensity: np.ndarray  # [N] float32, 0 to 1
    beam: np.ndarray  # [N] rows of the Lidar's beam table
    offsets_s: np.ndarray  # [N] float32, from the sweep's stamp


@dataclass(frozen=True, eq=False)
class RangeImage:
    """A sweep on its LiDAR's grid of [beams, columns]. Both values are 0 where nothing returned."""

    range_m: np.ndarray  # float32, from the beam's own origin
    intensity: np.ndarray  # float32, 0 to 1
    clutter: np.ndarray | None = None  # bool: returns from fog, rain, snow or spray. None where there can be none

    def scan(self, lidar: Lidar) -> Scan:
        """The returns as points, beam by beam in firing order."""
        beam, column = np.nonzero(self.range_m)
        origins_m, directions = lidar.rays
        points_m = origins_m[beam, column] + directions[beam, column] * self.range_m[beam, column, None]
        return Scan(points_m, self.intensity[beam, column], beam, lidar.column_offsets_s[column].astype(np.float32))


@dataclass(frozen=True, eq=False)
class Frame:
    """Everything that a rig recorded in one state of the world, by sensor name."""

    state: WorldState
    images: dict[str, np.ndarray]  # uint8 [height, width, 3], sRGB
    sweeps: dict[str, RangeImage]
    # float32 [height, width]: 1 where the log saw the same thing from about the same side, 0 where it is a guess
    observed: dict[str, np.ndarray] = field(default_factory=dict)
    dropped: frozenset[str] = frozenset()  # sensors that delivered nothing: a black image or an empty sweep

    @property
    def observed_share(self) -> float:
        """The mean of `observed` over all cameras; 1 with none. Of tensors it is a tensor, which is not waited for."""
        means: list[Any] = [pixels.mean() for pixels in self.observed.values()]
        share = sum(means) / len(means) if means else 1.0
        return float(share) if isinstance(share, np.generic) else share

    def converted(self, convert: Callable[[Any], Any]) -> Frame:
        """With each array passed through a function."""

        def each(arrays: dict[str, Any]) -> dict[str, Any]:
            return {name: None if array is None else convert(array) for name, array in arrays.items()}

        sweeps = {name: RangeImage(**each(vars(sweep))) for name, sweep in self.sweeps.items()}
        return replace(self, images=each(self.images), sweeps=sweeps, observed=each(self.observed))
