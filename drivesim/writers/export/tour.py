"""Where to look from, so as to find a scene's surfaces and their colours."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from drivesim.geometry.boxes import Track, inside_box
from drivesim.geometry.poses import pose, rotation_from_euler, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.edits.looks import Look
from drivesim.scene.graph import Actor, Node, Scene
from drivesim.sensors.camera import Camera
from drivesim.sensors.rig_tables import LOOKING_AHEAD
from drivesim.state.world import WorldState

_STOP_M, _BERTH_M, _WIDTH_PX, _RING_STOPS = 2.0, 2.0, 640, 12
_MARGIN_M = (0.5, 0.5, 0.2)  # mirrors and limbs stick out of a box


@dataclass(frozen=True, eq=False)
class Tour:
    """The ego goes from stop to stop while time stands still."""

    scene: Scene
    time_s: float
    actors: tuple[Track, ...]
    stops: np.ndarray  # [N, 4, 4] world_from_ego
    cameras: tuple[Camera, ...]
    mount_m: np.ndarray  # where the scanner is, in the ego's frame
    bounds_m: tuple[float, ...] | None = None  # the size of a box about the origin, outside which nothing counts

    @classmethod
    def along(cls, scene: Scene, state: WorldState) -> Tour:
        """The logged path, since the scene is right only as seen from there."""
        recording, rig = scene.recording, scene.rig
        poses = recording.ego.at(np.array(list(recording.frames.values())))
        along_m = np.append(0, np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1).cumsum())
        stops = poses[np.union1d(np.unique(along_m // _STOP_M, return_index=True)[1], len(poses) - 1)]
        cameras = (
            camera.as_pinhole().resized(_WIDTH_PX, max(_WIDTH_PX * camera.height_px // camera.width_px, 1))
            for camera in rig.cameras
        )
        mounts_m = np.array([sensor.ego_from_sensor[:3, 3] for sensor in rig.lidars or rig.cameras])
        return cls(scene, state.time_s, state.actors, stops, tuple(cameras), mounts_m[mounts_m[:, 2].argmax()])

    @classmethod
    def around(cls, scene: Scene, look: Look, time_s: float) -> Tour:
        """One actor, alone at the origin, from beside it and from above."""
        nothing = Node(*(part.take(np.zeros(0, np.intp)) for part in (look.node.visual, look.node.lidar)))
        track = Track("actor", look.label, look.size_m, Trajectory.still(np.eye(4)))
        actors = {track.name: Actor(track, look.node, parked=True)}
        alone = Scene(scene.recording, scene.terrain, scene.sky, nothing, nothing, actors)
        turns = np.arange(_RING_STOPS)
        facing = pose(rotation_from_euler(0, np.where(turns % 2, 0.6, 0.1), 2 * np.pi * turns / _RING_STOPS))
        stops = facing @ pose(translation_m=(-np.linalg.norm(look.size_m) - 1, 0, 0))
        camera = Camera("ring", LOOKING_AHEAD, _WIDTH_PX, _WIDTH_PX, *np.array([1, 1, 0.5, 0.5]) * _WIDTH_PX)
        return cls(alone, time_s, (track,), stops, (camera,), np.zeros(3), tuple(np.add(look.size_m, _MARGIN_M)))

    @property
    def placed(self) -> list[tuple[Node, np.ndarray]]:
        return placed_nodes(self.scene, self.actors, self.time_s)

    def visits(self) -> Iterator[tuple[Scene, WorldState]]:
        """What draws each stop, which in a long scene is one stretch. An actor that stands in the way is left out."""
        frozen = [replace(track, path=Trajectory.still(track.path.at(self.time_s))) for track in self.actors]
        for stop in self.stops:
            eye_m = transform(stop, self.mount_m)
            clear = (t for t in frozen if not inside_box(t.path.at(0.0), np.add(t.size_m, _BERTH_M), eye_m))
            yield self.scene.near(WorldState(self.time_s, Trajectory.still(stop), tuple(clear)))[0][:2]


def placed_nodes(scene: Scene, actors: tuple[Track, ...], time_s: float) -> list[tuple[Node, np.ndarray]]:
    """The ground, the static world and these actors, each with its world_from_node."""
    moving = [(scene.actors[track.name].node, track.path.at(time_s)) for track in actors]
    return [(scene.ground, np.eye(4)), (scene.static, np.eye(4)), *moving]
