"""Agents that plan in the world's frame. They drive through the same actuators as any policy."""

import cmath
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, cast

import gymnasium
import numpy as np

from drivesim.sim.env import DriveEnv
from drivesim.sim.plane import as_xy
from drivesim.sim.state import State
from drivesim.sim.tracking import WAYPOINT_TIMES_S, track
from drivesim.sim.world import World

_CRAWL_M_S, _MOVING_OFF_M_S = 1.0, 3.0


class Planner(ABC):
    def __init__(self, env: gymnasium.Env) -> None:
        self._env = cast(DriveEnv, env.unwrapped)

    def reset(self, briefing: Mapping[str, Any]) -> None:  # noqa: B027
        """There is nothing to forget: a plan follows from the environment's state alone."""

    def __call__(self, observation: Mapping[str, np.ndarray]) -> np.ndarray:
        world, ego = self._env.world, self._env.state.ego
        waypoints_m = (self.plan(world, self._env.state) - ego.position_m) * cmath.rect(1, -ego.yaw_rad)
        by_waypoints = self._env.actions == "waypoints"
        return np.array(as_xy(waypoints_m) if by_waypoints else track(waypoints_m, ego, ego, world.vehicle), np.float32)

    @abstractmethod
    def plan(self, world: World, state: State) -> np.ndarray:
        """Where the rear axle is to be at `WAYPOINT_TIMES_S` from now."""


def cruising_m_s(world: World) -> float:
    """The start's speed; or, from a standstill, the log's mean. A target is timed for the start's, however low."""
    if world.start.speed_m_s > (0 if world.setup.targets else _CRAWL_M_S):
        return world.start.speed_m_s
    return max(world.route.length_m / max(world.site.duration_s, 2.0), _MOVING_OFF_M_S)


class Straight(Planner):
    """Follows the route at a constant speed, blind to obstacles."""

    def plan(self, world: World, state: State) -> np.ndarray:
        return world.route.at(state.place.along_m + cruising_m_s(world) * WAYPOINT_TIMES_S)[0]


class Replay(Planner):
    """Is where the logged car was, when it was. Past the log's end it rolls on to the finish."""

    def plan(self, world: World, state: State) -> np.ndarray:
        site, times_s = world.site, state.time_s + WAYPOINT_TIMES_S
        end_s, end_m = site.frames_s[-1], site.logged_along_m[-1]
        last_m_s = max((end_m - np.interp(end_s - 0.5, site.frames_s, site.logged_along_m)) / 0.5, _CRAWL_M_S)
        along_m = np.interp(times_s, site.frames_s, site.logged_along_m) + last_m_s * (times_s - end_s).clip(min=0)
        return world.route.at(along_m)[0]
