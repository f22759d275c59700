"""What a scenario gives the environment, how an agent is called, and what an episode comes to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from drivesim.scene.graph import Scene
from drivesim.state.weather import Weather

# Keep to the track's times; keep to its path, but follow, yield and change lanes; or steer at the ego.
Behaviour = Literal["replay", "react", "adversarial"]
Outcome = Literal["driving", "completed", "collision", "off_road", "off_route", "unobserved", "out_of_time", "failed"]


@dataclass(frozen=True)
class Start:
    """Where the ego begins, against the logged car."""

    after_s: float = 0.0  # since the log's first frame; the traffic's clock begins there too
    left_m: float = 0.0
    turn_rad: float = 0.0
    speed_m_s: float | None = None  # None is the logged speed


@dataclass(frozen=True, eq=False)
class Setup:
    """One episode before its first step. Tracks keep the log's clock."""

    scene: Scene  # only its actors may differ from those of the scene that the scenario was given
    behaviours: Mapping[str, Behaviour] = field(default_factory=dict)  # by actor
    traffic: Behaviour | None = None  # of all other actors; None leaves it to the environment
    start: Start = Start()
    weather: Weather | None = None  # the environment's own, if it was given one, comes first
    targets: tuple[str, ...] = ()  # the actors that the NeuroNCAP score is about


# From a scene and a seed. Equal arguments must give an equal Setup. Results name it by its `name` or `__name__`.
Scenario = Callable[[Scene, int], Setup]


class Agent(Protocol):
    def reset(self, briefing: Mapping[str, Any]) -> None:
        """Before each episode: its `seed`, and `step_s`, `vehicle` and `calibration`. All are plain data."""

    def __call__(self, observation: Mapping[str, np.ndarray]) -> Any:
        """An action of the kind that the environment was made with: (steer, accelerate), or waypoints [N, 2]."""


@dataclass(frozen=True)
class Result:
    """Plain JSON types. See docs/reference/scores.md."""

    seed: int
    scene: str
    scenario: str
    weather: str
    outcome: Outcome
    steps: int
    duration_s: float
    reward: float
    score: float  # the driving score, from 0 to 1
    terms: dict[str, float]  # all that it is made of
    completion: float
    collided: bool
    collided_with: str
    at_fault: bool
    off_road: bool  # or off the route
    neuroncap: float | None  # from 0 to 5; None with no target
    impact_speed_m_s: float
    reference_speed_m_s: float | None  # of the impact if the ego did nothing; None if there would be none
    error: str = ""  # why the agent `failed`
