"""An episode's settings and its state, as plain data."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from drivesim.errors import InputError
from drivesim.sim.route import Place
from drivesim.sim.scenario import Outcome
from drivesim.sim.vehicle import Ego

STATIC = "static"  # what a collision with the static world is with
_LONGEST_TICK_S = 0.1
_LONGEST_SUBSTEP_S = 0.02  # to pass through even the ego's width unseen would take 90 m/s


def require_within(name: str, value: object, low: float, high: float) -> None:
    if isinstance(value, bool) or not (isinstance(value, Real) and low <= float(value) <= high):
        raise InputError(f"{name} is {value!r}, but must be a number from {low:g} to {high:g}")


@dataclass(frozen=True)
class Timing:
    """A step is cut into ticks, at which traffic and the tracking controller decide, and those into sub-steps."""

    step_s: float = 0.1
    sensor_latency_s: float = 0.0
    actuator_delay_s: float = 0.06

    def __post_init__(self) -> None:
        for name, least_s in (("step_s", 0.01), ("sensor_latency_s", 0), ("actuator_delay_s", 0)):
            require_within(name, getattr(self, name), least_s, 1)

    @property
    def ticks(self) -> int:
        return math.ceil(self.step_s / _LONGEST_TICK_S - 1e-6)

    @property
    def substeps(self) -> int:
        return math.ceil(self.step_s / self.ticks / _LONGEST_SUBSTEP_S - 1e-6)


class Moment(NamedTuple):
    time_s: float  # on the log's clock
    ego: Ego
    bodies: np.ndarray  # see `Traffic`; never changed once it is here


class Tally(NamedTuple):
    """What the scores need of the drive so far."""

    safe_m: float = 0.0
    comfortable_m: float = 0.0
    acceleration_m_s2: complex = 0j  # smoothed; forward + i left
    yaw_rate_rad_s: float = 0.0  # smoothed


class Collision(NamedTuple):
    other: str  # an actor's name, or STATIC
    speed_m_s: float  # of one against the other
    at_fault: bool


class State(NamedTuple):
    steps: int
    history: tuple[Moment, ...]  # the last is now; sensors show the past
    commands: tuple[tuple[float, float, float], ...]  # when each takes effect, steer and accelerate
    place: Place
    progress_m: float  # along the route from the start, up to the finish
    tally: Tally
    outcome: Outcome = "driving"
    collision: Collision | None = None

    @property
    def time_s(self) -> float:
        return self.history[-1].time_s

    @property
    def ego(self) -> Ego:
        return self.history[-1].ego

    @property
    def bodies(self) -> np.ndarray:
        return self.history[-1].bodies
