"""The built-in agents. Each is made from the environment that it is to drive in."""

from collections.abc import Callable

from drivesim.sim.agents.expert import Expert
from drivesim.sim.agents.follower import RouteFollower
from drivesim.sim.agents.planners import Replay, Straight
from drivesim.sim.scenario import Agent

AGENTS: dict[str, Callable[..., Agent]] = {"replay": Replay, "expert": Expert, "straight": Straight}
__all__ = ["AGENTS", "Expert", "Replay", "RouteFollower", "Straight"]
