"""The closed loop without its sensors. An episode's state is plain data, and `step` maps one state to the next."""

from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Vehicle
from drivesim.sim.collisions import Obstacles, actors_touched
from drivesim.sim.route import Place, Route
from drivesim.sim.traffic import Traffic
from drivesim.sim.vehicle import Chassis, Ego, advance, controlled, footprints, logged_start, placements
from drivesim.state.world import WorldState

STEP_S = 0.1
MAX_OFFSET_M = 6.0  # from the route: room for a lane change, and little more was seen well
STATIC = "static"  # what `collided_with` says of the static world
_SUBSTEPS_S = np.linspace(0, STEP_S, 6)[1:]  # to pass through a car unseen would take 230 m/s
_SPARE_TIME_S = 10.0  # an episode may last this much longer than twice the log

Outcome = Literal["driving", "collision", "off_route", "completed", "out_of_time"]


class State(NamedTuple):
    steps: int
    time_s: float  # on the log's clock
    ego: Ego
    before_s: float
    ego_before: Ego  # a step ago, since a sweep began before now
    place: Place
    gone: np.ndarray  # which of the traffic's actors have left for good
    outcome: Outcome = "driving"
    collided_with: str = ""


class World:
    """All that stays the same through an episode."""

    def __init__(self, scene: Scene, vehicle: Vehicle) -> None:
        recording = scene.recording
        frames_s = np.array(list(recording.frames.values()))
        world_from_logged, first = recording.ego.at(frames_s), next(iter(recording.frames))
        self.vehicle, self.start_s = vehicle, float(frames_s[0])
        self.max_steps = round((2 * (frames_s[-1] - frames_s[0]) + _SPARE_TIME_S) / STEP_S)
        self.route = Route(world_from_logged)
        self.traffic = Traffic(scene, self.route, self.start_s + self.max_steps * STEP_S)
        self.obstacles = Obstacles.of(scene, vehicle)
        self._chassis = Chassis(vehicle, scene.terrain, world_from_logged)
        self._start = logged_start(recording.ego, self.start_s, vehicle)
        self._lags_s = {name: t[first] - self.start_s for name, t in recording.sensor_times_s.items() if first in t}

    def reset(self) -> State:
        ego, gone = self._start, self.traffic.over(self.start_s)
        before = advance(ego, self.vehicle, -STEP_S)
        return State(0, self.start_s, ego, self.start_s - STEP_S, before, Place(0.0, 0.0), gone)

    def step(self, state: State, steer: float, accelerate: float) -> State:
        """A step that ends in a collision stops at the moment of contact."""
        start, times_s = controlled(state.ego, steer, accelerate), state.time_s + _SUBSTEPS_S
        egos = [advance(start, self.vehicle, duration_s) for duration_s in _SUBSTEPS_S.tolist()]
        run = footprints(self.vehicle, *placements(egos))
        hits = actors_touched(run, self.traffic.footprints(times_s), self.traffic.entered(times_s) & ~state.gone)
        touched = hits.any(1) | self.obstacles.touched(run)
        last = int(touched.argmax()) if touched.any() else -1
        ego, time_s, steps = egos[last], float(times_s[last]), state.steps + 1
        place = self.route.locate(ego.position_m, state.place.along_m)

        outcome: Outcome = "driving"
        collided_with = ""
        if touched[last]:
            outcome = "collision"
            collided_with = next((track.name for track in compress(self.traffic.tracks, hits[last])), STATIC)
        elif max(abs(place.left_m), -place.along_m) > MAX_OFFSET_M:
            outcome = "off_route"
        elif place.along_m >= self.route.length_m:
            outcome = "completed"
        elif steps >= self.max_steps:
            outcome = "out_of_time"
        gone = state.gone | self.traffic.leaving(ego, time_s, self.vehicle.rear_overhang_m)
        return State(steps, time_s, ego, state.time_s, state.ego, place, gone, outcome, collided_with)

    def present(self, state: State) -> np.ndarray:
        return self.traffic.entered(state.time_s) & ~state.gone

    def to_render(self, state: State) -> WorldState:
        """A sweep is stamped at its middle: the first half is the motion just made, and the second carries it on."""
        poses = self._chassis.poses([state.ego_before, state.ego, advance(state.ego, self.vehicle, STEP_S)])
        ego = Trajectory(np.array([state.before_s, state.time_s, state.time_s + STEP_S]), poses)
        times_s = {name: state.time_s + lag_s for name, lag_s in self._lags_s.items()}
        return WorldState(state.time_s, ego, tuple(compress(self.traffic.tracks, self.present(state))), times_s)
