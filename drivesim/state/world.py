"""Where everything is."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from drivesim.geometry.boxes import Track
from drivesim.geometry.trajectory import Trajectory


@dataclass(frozen=True, eq=False)
class WorldState:
    """The world at `time_s`. Poses are trajectories, because a sweep or a shutter spans an interval around it."""

    time_s: float
    ego: Trajectory
    actors: tuple[Track, ...] = ()  # those to draw; each name is an actor of the scene
    sensor_times_s: Mapping[str, float] = field(default_factory=dict)  # for sensors that fire off `time_s`

    def time_of(self, sensor: str) -> float:
        return self.sensor_times_s.get(sensor, self.time_s)
