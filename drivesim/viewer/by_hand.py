"""An episode that is driven from the keyboard, under the environment's own dynamics, traffic and rules."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Vehicle
from drivesim.sim.episode import Episodes
from drivesim.sim.scenario import Setup
from drivesim.sim.state import Timing
from drivesim.sim.vehicle import MAX_STEERING_RAD
from drivesim.state.world import WorldState

_TIMING = Timing(step_s=0.04)
_LONGEST_S = 0.25  # between two pictures: on a slow computer the world slows down, and does not leap
_SIDEWAYS_M_S2 = 3.0  # a key is all or nothing, so it asks for a firm turn and not for full lock


class Drive:
    def __init__(self, scene: Scene, setup: Setup, vehicle: Vehicle, time_s: float, seed: int) -> None:
        after_s = time_s - next(iter(scene.recording.frames.values()))
        setup = replace(setup, start=replace(setup.start, after_s=after_s))
        self._episode = Episodes([scene], [lambda *_: setup], [None], vehicle, _TIMING, "react", False).draw(seed)
        self._world, self._owed_s = self._episode.world, 0.0
        self.scene, self.state = setup.scene, self._world.reset()

    def advance(self, steer: float, accelerate: float, duration_s: float) -> None:
        steps, self._owed_s = divmod(self._owed_s + min(duration_s, _LONGEST_S), _TIMING.step_s)
        for _ in range(int(steps)):
            if self.state.outcome == "driving":
                firm_rad = math.atan2(_SIDEWAYS_M_S2 * self._world.vehicle.wheelbase_m, self.state.ego.speed_m_s**2)
                action = np.array([steer * min(firm_rad / MAX_STEERING_RAD, 1), accelerate])
                self.state = self._world.step(self.state, action)

    @property
    def world_state(self) -> WorldState:
        return self._world.to_render(self.state)

    def status(self) -> dict[str, Any]:
        state, episode = self.state, self._episode
        status: dict[str, Any] = {
            "outcome": state.outcome,
            "speed_m_s": state.ego.speed_m_s,
            "completion": episode.completion(state),
        }
        if state.outcome != "driving":
            result = episode.result(state, 0.0)
            status |= {"score": result.score, "collided_with": result.collided_with}
        return status
