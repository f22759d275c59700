"""What a scene says about driving in it, whatever its actors do. It is worked out once and shared by all edits."""

from weakref import WeakKeyDictionary

import numpy as np

from drivesim.scene.graph import Node, Scene
from drivesim.sensors.rig import Vehicle
from drivesim.sim.obstacles import Obstacles
from drivesim.sim.plane import from_above
from drivesim.sim.road import Road
from drivesim.sim.route import Route

_SPARE_TIME_S = 10.0
_sites: WeakKeyDictionary[Node, dict[tuple, Site]] = WeakKeyDictionary()


class Site:
    def __init__(self, scene: Scene, vehicle: Vehicle) -> None:
        self.recording, self.terrain, self.vehicle = scene.recording, scene.terrain, vehicle
        self.frames_s = np.array(list(scene.recording.frames.values()))
        self.world_from_logged = scene.recording.ego.at(self.frames_s)
        self.route, self.obstacles = Route(self.world_from_logged), Obstacles.of(scene, vehicle)
        self.road = Road.of(scene, self.route, self.obstacles)
        self.logged_m, self.logged_yaws_rad = from_above(self.world_from_logged)
        along_m = [0.0]
        for position_m in self.logged_m[1:].tolist():
            along_m.append(max(self.route.locate(position_m, along_m[-1]).along_m, along_m[-1]))
        self.logged_along_m = np.array(along_m)  # at each frame

    @classmethod
    def of(cls, scene: Scene, vehicle: Vehicle | None = None) -> Site:
        vehicle, known = vehicle or scene.rig.vehicle, _sites.setdefault(scene.static, {})
        # Equal by identity. The ground's Gaussians stand for its node, which may be the one that this is kept under.
        key = scene.recording, scene.terrain, scene.stretches or (scene.ground.visual, scene.ground.lidar), vehicle
        if key not in known:
            known[key] = cls(scene, vehicle)
        return known[key]

    @property
    def duration_s(self) -> float:
        return float(self.frames_s[-1] - self.frames_s[0])

    def time_limit_s(self, start_s: float | None = None) -> float:
        """How long an episode may last. One from the log's first frame, the default, has longest."""
        return 2 * (self.duration_s if start_s is None else float(self.frames_s[-1]) - start_s) + _SPARE_TIME_S
