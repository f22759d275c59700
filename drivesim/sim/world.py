"""The closed loop without its sensors. An episode's state is plain data, and `step` maps one state to the next."""

import cmath
import math
import zlib
from dataclasses import astuple
from functools import cached_property

import numpy as np

from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.graph import Scene
from drivesim.sim.kernels.contact import first_contact
from drivesim.sim.route import MIN_LENGTH_M, Place
from drivesim.sim.rules import MAX_OFFSET_M, Bounds, at_fault
from drivesim.sim.scenario import Behaviour, Outcome, Setup, Start
from drivesim.sim.scores import opening_tally, tallied
from drivesim.sim.site import Site
from drivesim.sim.state import STATIC, Collision, Moment, State, Timing, require_within
from drivesim.sim.tracking import track
from drivesim.sim.traffic import Traffic
from drivesim.sim.vehicle import MAX_SPEED_M_S, Chassis, Ego, advance, controlled, footprints, logged_start, placements
from drivesim.state.world import WorldState

_DEPARTED_M = 1.0  # from where the logged car was at that time
_SWEEP_S = 0.1  # sensors look this far before and after their stamps


def started(site: Site, start: Start) -> tuple[float, Ego, Place]:
    require_within("the start's after_s", start.after_s, 0, site.duration_s)
    require_within("the start's left_m", start.left_m, -MAX_OFFSET_M, MAX_OFFSET_M)
    require_within("the start's turn_rad", start.turn_rad, -math.pi, math.pi)
    time_s = float(site.frames_s[0] + start.after_s)
    ego = logged_start(site.recording.ego, time_s, site.vehicle)
    speed_m_s = ego.speed_m_s if start.speed_m_s is None else start.speed_m_s
    require_within("the start's speed_m_s", speed_m_s, 0, MAX_SPEED_M_S)
    position_m = ego.position_m + cmath.rect(start.left_m, ego.yaw_rad + math.pi / 2)
    ego = ego._replace(position_m=position_m, yaw_rad=ego.yaw_rad + start.turn_rad, speed_m_s=float(speed_m_s))
    return time_s, ego, site.route.locate(position_m, float(np.interp(time_s, site.frames_s, site.logged_along_m)))


class World:
    """All that stays the same through an episode."""

    def __init__(self, logged: Scene, setup: Setup, site: Site, timing: Timing, traffic: Behaviour) -> None:
        self.setup, self.site, self.timing, self.vehicle, self.route = setup, site, timing, site.vehicle, site.route
        self.traffic, self.bounds = Traffic(logged, setup, site, traffic), Bounds(site)
        self.start_s, self.start, self.start_place = started(site, setup.start)
        self.length_m = max(site.route.length_m - self.start_place.along_m, MIN_LENGTH_M)
        self.max_steps = round(site.time_limit_s(self.start_s) / timing.step_s)
        self._tick_s, self._substeps = timing.step_s / timing.ticks, timing.substeps
        self._remembered = 1 + math.ceil((timing.sensor_latency_s + _SWEEP_S) / self._tick_s - 1e-6)
        first_pose = site.recording.ego.at(self.start_s)
        self._chassis = Chassis(site.vehicle, site.terrain, site.world_from_logged, first_pose)
        first, sensor_times_s = next(iter(site.recording.frames)), site.recording.sensor_times_s
        self._lags_s = {name: t[first] - float(site.frames_s[0]) for name, t in sensor_times_s.items() if first in t}

    def reset(self) -> State:
        ego, bodies = self.start, self.traffic.start(self.start_s)
        self.traffic.seat(bodies, ego, self._departed(ego, self.start_s))
        earlier_s = self._tick_s * np.arange(1 - self._remembered, 1)
        history = tuple(Moment(self.start_s + s, advance(ego, self.vehicle, s), bodies) for s in earlier_s.tolist())
        return State(0, history, (), self.start_place, 0.0, opening_tally(ego, self.vehicle))

    def step(self, state: State, action: np.ndarray) -> State:
        """With (steer, accelerate) or waypoints [N, 2]. A step that ends the episode stops at that moment."""
        planned = state.ego
        for tick in range(self.timing.ticks):
            if action.ndim == 1:
                steer, accelerate = action.tolist()
            else:
                waypoints_m = action @ np.array([1, 1j])
                steer, accelerate = track(waypoints_m, planned, state.ego, self.vehicle, tick * self._tick_s)
            state = self._tick(state, steer, accelerate)
            if state.outcome != "driving":
                break
        late = state.outcome == "driving" and state.steps + 1 >= self.max_steps
        return state._replace(steps=state.steps + 1, outcome="out_of_time" if late else state.outcome)

    @cached_property
    def fingerprint(self) -> int:
        """Of what gives a state its meaning. It is rounded, since processors differ in the last bits."""
        bodies, start = self.traffic.start(self.start_s)[:-1], self.start
        ego = self.start_s, start.position_m, start.yaw_rad, start.speed_m_s, self.length_m, self.vehicle.wheelbase_m
        columns = [bodies[key] for key in ("first", "last", "half_m", "behaviour", "centre_m")]
        numbers = np.concatenate([np.array([*astuple(self.timing), *ego], complex), *columns])
        return zlib.crc32(np.rint(1e3 * numbers.view(float)).astype("<i8").tobytes())

    def _departed(self, ego: Ego, time_s: float) -> bool:
        logged_m = np.interp(time_s, self.site.frames_s, self.site.logged_m)
        return bool(abs(ego.position_m - logged_m) > _DEPARTED_M)

    def _tick(self, state: State, steer: float, accelerate: float) -> State:
        (time_s, ego, before), substep_s = state.history[-1], self._tick_s / self._substeps
        commands, egos = (*state.commands, (time_s + self.timing.actuator_delay_s, steer, accelerate)), []
        for k in range(self._substeps):
            middle_s = time_s + (k + 0.5) * substep_s
            while len(commands) > 1 and commands[1][0] <= middle_s:
                commands = commands[1:]
            if commands[0][0] <= middle_s:
                ego = controlled(ego, commands[0][1], commands[0][2], substep_s)
            ego = advance(ego, self.vehicle, substep_s)
            egos.append(ego)

        run, bodies = footprints(self.vehicle, *placements(egos)), self.traffic.step(before, time_s, self._tick_s)
        (hit, other), wall = first_contact(before, bodies, run.centre_m, run.heading), self.bounds.walls_touched(run)
        if wall >= 0 and not 0 <= hit <= wall:
            hit, other = wall, -1
        duration_s = self._tick_s
        if hit >= 0:
            ego, duration_s = egos[hit], (hit + 1) * substep_s
            bodies = self.traffic.step(before, time_s, duration_s)
        now = Moment(time_s + duration_s, ego, bodies)
        self.traffic.seat(bodies, ego, before["disturbed"][-1] or self._departed(ego, now.time_s))
        place = self.route.locate(ego.position_m, state.place.along_m)
        progress_m = min(place.along_m - self.start_place.along_m, self.length_m)

        collision = None
        outcome: Outcome | None = self.bounds.left(ego, place, self.start_place.along_m)
        if hit >= 0 and other < 0:
            outcome, collision = "collision", Collision(STATIC, ego.speed_m_s, True)
        elif hit >= 0:
            speed_m_s = float(abs(bodies["velocity_m_s"][other] - bodies["velocity_m_s"][-1]))
            blamed = outcome is not None or at_fault(bodies[-1], bodies[other], place)
            outcome, collision = "collision", Collision(self.traffic.names[other], speed_m_s, bool(blamed))
        outcome = outcome or ("completed" if progress_m >= self.length_m else "driving")
        history, tally = (*state.history[1:], now), tallied(state.tally, state.history[-1], now)
        return State(state.steps, history, commands, place, progress_m, tally, outcome, collision)

    def to_render(self, state: State, latency_s: float = 0.0) -> WorldState:
        """A sweep is stamped at its middle. What it needs of the future carries on the motion just made."""
        (now_s, ego, bodies), time_s = state.history[-1], state.time_s - latency_s
        ahead = Moment(
            now_s + _SWEEP_S, advance(ego, self.vehicle, _SWEEP_S), self.traffic.step(bodies, now_s, _SWEEP_S)
        )
        moments_s, egos, history = zip(*state.history, ahead, strict=True)
        times_s = np.array(moments_s)
        tracks = self.traffic.tracks(times_s, history, int(abs(times_s[:-1] - time_s).argmin()))
        sensor_times_s = {name: time_s + lag_s for name, lag_s in self._lags_s.items()}
        return WorldState(time_s, Trajectory(times_s, self._chassis.poses(egos)), tracks, sensor_times_s)
