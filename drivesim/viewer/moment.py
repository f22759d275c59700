"""One state of the world, and the cameras that it is looked at through."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import euler_from_rotation, invert, pose, rotation_from_euler, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.render.observe import observe
from drivesim.scene.graph import Scene
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig
from drivesim.sensors.rig_tables import LOOKING_AHEAD
from drivesim.state.frame import Frame, RangeImage
from drivesim.state.weather import Weather
from drivesim.state.world import WorldState
from drivesim.viewer.requests import Look

_WITH_EGO_M = 10.0
_FARTHEST_M = 150.0  # that an actor is dragged, as the ground's rays run out towards the horizon


@dataclass(frozen=True, eq=False)
class Moment:
    scene: Scene
    state: WorldState
    rig: Rig
    weather: Weather | None
    seed: int
    _sweeps: dict[str, tuple[RangeImage, np.ndarray]] = field(default_factory=dict)

    @property
    def world_from_level(self) -> np.ndarray:
        """The ego's pose without its roll and pitch."""
        world_from_ego = self.state.ego.at(self.state.time_s)
        return pose(rotation_from_euler(0, 0, euler_from_rotation(world_from_ego)[2]), world_from_ego[:3, 3])

    def camera(self, look: Look) -> Camera:
        if look.sensor is not None and isinstance(own := self.rig.select([look.sensor]).sensors[look.sensor], Camera):
            scale = min(look.size_px[0] / own.width_px, look.size_px[1] / own.height_px)
            if look.exact or scale >= 1:
                return own
            return own.resized(math.ceil(own.width_px * scale), math.ceil(own.height_px * scale))
        eye, (width_px, height_px) = look.eye, look.size_px
        placed = pose(rotation_from_euler(0, eye.pitch_rad, eye.yaw_rad), eye.position_m) @ LOOKING_AHEAD
        world_from_eye = self.world_from_level @ placed if eye.follows else placed
        focal_px = max(look.size_px) / 2 / math.tan(math.radians(eye.field_deg) / 2)
        mount = invert(self.state.ego.at(self.state.time_s)) @ world_from_eye
        return Camera("the viewer", mount, width_px, height_px, focal_px, focal_px, width_px / 2, height_px / 2)

    def world_from(self, camera: Camera) -> np.ndarray:
        return self.state.ego.at(self.state.time_of(camera.name)) @ camera.ego_from_sensor

    def photo(self, camera: Camera) -> Frame:
        """Of a long scene, an eye that has flown off sees the stretch that it is in, and not the ego's."""
        scene, state = self.scene, self.state
        if scene.stretches and np.linalg.norm(camera.ego_from_sensor[:2, 3]) > _WITH_EGO_M:
            there = Trajectory.still(self.world_from(camera) @ invert(LOOKING_AHEAD))
            near = scene.near(replace(state, ego=there))[0]
            scene, state = near.scene, replace(state, actors=near.state.actors)
        return observe(scene, state, replace(self.rig, cameras=(camera,), lidars=()), self.weather, self.seed)

    def sweep(self, lidar: Lidar) -> tuple[RangeImage, np.ndarray]:
        """With its returns [N, 3] in the world. It is kept, so that flying around it costs little."""
        if lidar.name not in self._sweeps:
            frame = observe(self.scene, self.state, self.rig.select([lidar.name]), self.weather, self.seed)
            sweep, (origins_m, directions) = frame.sweeps[lidar.name], lidar.rays
            poses = self.state.ego.at(self.state.time_of(lidar.name) + lidar.column_offsets_s) @ lidar.ego_from_sensor
            columns_m = (origins_m + directions * sweep.range_m[..., None]).swapaxes(0, 1)
            points_m = columns_m @ poses[:, :3, :3].mT + poses[:, None, :3, 3]
            self._sweeps[lidar.name] = sweep, points_m.swapaxes(0, 1)[sweep.range_m > 0]
        return self._sweeps[lidar.name]

    def offset_m(self, camera: Camera, name: str, at: tuple[float, float]) -> list[float]:
        """How far ahead and left an actor must go for its foot to be at a place in the picture."""
        if not (track := next((track for track in self.state.actors if track.name == name), None)):
            raise InputError(f"no actor named {name!r} is there at this time")
        world_from_box, world_from_camera = track.path.at(self.state.time_of(camera.name)), self.world_from(camera)
        foot_m, eye_m = transform(world_from_box, np.array([0, 0, -track.size_m[2] / 2])), world_from_camera[:3, 3]
        ray = world_from_camera[:3, :3] @ camera.directions(np.multiply([at], (camera.width_px, camera.height_px)))[0]
        drop_m = eye_m[2] - foot_m[2]
        range_m = -drop_m / ray[2] if ray[2] * drop_m < 0 else math.inf
        way_m = eye_m + ray * min(range_m, _FARTHEST_M + abs(drop_m)) - foot_m
        return (way_m[:2] @ rotation_from_euler(0, 0, euler_from_rotation(world_from_box)[2])[:2, :2]).tolist()
