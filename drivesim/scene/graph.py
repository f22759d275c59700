"""The scene graph: sky, ground, the static world and one node for each actor."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from drivesim.geometry.boxes import Track
from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import pose
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.gaussians import Gaussians
from drivesim.scene.response import Exposure, LidarResponse
from drivesim.sensors.rig import Rig
from drivesim.state.findings import Finding, weather_of
from drivesim.state.weather import Weather
from drivesim.state.world import WorldState

if TYPE_CHECKING:
    from drivesim.scene.stretches.shelf import Shelf


@dataclass(frozen=True, eq=False)
class Node:
    """One thing. Cameras and LiDARs disagree about glass, leaves and reflections, so each has its own Gaussians."""

    visual: Gaussians
    lidar: Gaussians


@dataclass(frozen=True, eq=False)
class Actor:
    track: Track  # as logged; the node's frame is that of the box
    node: Node
    parked: bool


@dataclass(frozen=True, eq=False)
class Sky:
    """Gaussians on a far dome that travels with the camera, and the colour wherever they leave a gap."""

    visual: Gaussians
    colour: tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Recording:
    """The drive that a scene was made from, without its sensor data."""

    name: str
    rig: Rig
    ego: Trajectory
    frames: dict[int, float]  # the log's frame numbers, in order, and their times
    sensor_times_s: dict[str, dict[int, float]]  # by sensor and frame
    held_out: tuple[int, ...] = ()
    drivable: tuple[np.ndarray, ...] = ()  # polygons [N, 2] in the world, whose union is the map's drivable area
    findings: tuple[Finding, ...] = ()  # what degraded it, and was kept out of the scene

    @cached_property
    def weather(self) -> Weather:
        """What puts the findings back."""
        return weather_of(self.findings, min(self.frames.values()))


class Near(NamedTuple):
    scene: Scene  # without stretches
    state: WorldState  # with only the actors that it draws
    weight: float


@dataclass(frozen=True, eq=False)
class Scene:
    recording: Recording
    terrain: HeightField
    sky: Sky
    ground: Node
    static: Node
    actors: dict[str, Actor]
    exposures: dict[str, Exposure] = field(default_factory=dict)  # by camera
    responses: dict[str, LidarResponse] = field(default_factory=dict)  # by LiDAR
    retired: tuple[int, ...] = ()  # the instance numbers of removed actors, which no other takes
    # Of a long log. Its `ground` and `static` are then put together only if asked for, which reads the whole file.
    stretches: Shelf | None = None

    @property
    def rig(self) -> Rig:
        return self.recording.rig

    @property
    def instances(self) -> dict[str, int]:
        """Each actor's number in labels, from 1."""
        return dict(zip(self.actors, (number for number in count(1) if number not in self.retired), strict=False))

    def tracks_at(self, time_s: float) -> tuple[Track, ...]:
        """The logged traffic: parked actors always, and the others while the log tracked them."""
        return tuple(actor.track for actor in self.actors.values() if actor.parked or actor.track.present(time_s))

    def logged_state(self, frame: int, shift_m: float = 0.0) -> WorldState:
        """The world at one of the log's frames, with the ego moved `shift_m` to its left, along the ground."""
        recording = self.recording
        time_s, ego = recording.frames[frame], recording.ego
        if shift_m:
            shifted = ego.attached(pose(translation_m=(0, shift_m, 0)))
            clearances_m = [p[:, 2] - self.terrain.height_m(p[:, :2]) for p in (ego.positions_m, shifted.positions_m)]
            rises_m = np.outer(clearances_m[0] - clearances_m[1], (0, 0, 1))
            ego = Trajectory(ego.times_s, pose(translation_m=rises_m) @ shifted.world_from_body)
        times_s = {name: times[frame] for name, times in recording.sensor_times_s.items() if frame in times}
        return WorldState(time_s, ego, self.tracks_at(time_s), times_s)

    def near(self, state: WorldState) -> list[Near]:
        """What draws a state: this scene; or the stretch of it that the ego is in, and over a border the other too."""
        if self.stretches is None:
            return [Near(self, state, 1.0)]
        from drivesim.scene.stretches.near import near

        return near(self, self.stretches, state)

    def save(self, path: str | Path) -> None:
        """Write one file, which replaces any that is there only once it is whole."""
        from drivesim.scene.storage import save_scene

        save_scene(self, Path(path))

    @staticmethod
    def load(path: str | Path) -> Scene:
        from drivesim.scene.storage import load_scene

        return load_scene(Path(path))
