"""What a seed decides: the scene, the scenario, the weather and the start. And what the episode then comes to."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from drivesim.errors import InputError
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Vehicle
from drivesim.sim import scores
from drivesim.sim.kernels.shapes import separation_m
from drivesim.sim.scenario import Behaviour, Result, Scenario, Setup
from drivesim.sim.site import Site
from drivesim.sim.state import State, Timing
from drivesim.sim.vehicle import MAX_SPEED_M_S, footprints
from drivesim.sim.world import World, started
from drivesim.state.weather import Weather
from drivesim.weather.chance import stream

_START_LEFT_M, _START_TURN_RAD, _START_SPEED = 0.6, 0.06, 0.2  # each either way
_REFERENCE_STEP_S = 0.02


def options(name: str, given: Any) -> list[Any]:
    """A setting that may be one thing or a list to draw from."""
    found = list(given) if isinstance(given, list | tuple) else [given]
    if not found:
        raise InputError(f"{name} is an empty list, so there is nothing to draw from")
    return found


@dataclass(frozen=True, eq=False)
class Episode:
    seed: int
    scenario: str
    weather: Weather | None
    world: World

    def completion(self, state: State) -> float:
        return max(state.progress_m / self.world.length_m, 0.0)

    def result(self, state: State, reward: float, error: str = "") -> Result:
        world, collision = self.world, state.collision
        outcome, completion = "failed" if error else state.outcome, self.completion(state)
        terms, impact_m_s = scores.terms(state, outcome, completion), collision.speed_m_s if collision else 0.0
        reference_m_s, settings = self._reference_m_s(), self.weather.settings() if self.weather else {}
        weather = ",".join(f"{key}={value:g}" if key != "later" else "changing" for key, value in settings.items())
        return Result(
            seed=self.seed,
            scene=world.site.recording.name,
            scenario=self.scenario,
            weather=weather or ("clear" if self.weather else "as recorded"),
            outcome=outcome,
            steps=state.steps,
            duration_s=state.time_s - world.start_s,
            reward=reward,
            score=scores.driving_score(terms),
            terms=terms,
            completion=completion,
            collided=collision is not None,
            collided_with=collision.other if collision else "",
            at_fault=bool(collision and collision.at_fault),
            off_road=outcome in ("off_road", "off_route"),
            neuroncap=scores.neuroncap(outcome, impact_m_s, reference_m_s) if world.setup.targets else None,
            impact_speed_m_s=impact_m_s,
            reference_speed_m_s=reference_m_s,
            error=error,
        )

    def _reference_m_s(self) -> float | None:
        """The speed of the first impact on a target, if all kept to their tracks and the ego to its speed and line."""
        world, impacts = self.world, []
        if not world.setup.targets:
            return None
        place, speed_m_s = world.start_place, world.start.speed_m_s
        lasts_s = min(world.length_m / max(speed_m_s, 1e-9), world.max_steps * world.timing.step_s)
        elapsed_s = np.arange(0, lasts_s + 2 * _REFERENCE_STEP_S, _REFERENCE_STEP_S)
        ego = footprints(world.vehicle, *world.route.at(place.along_m + speed_m_s * elapsed_s, place.left_m))
        for name in world.setup.targets:
            course = world.traffic.courses[world.traffic.names.index(name)]
            target = course.footprints(world.start_s + elapsed_s)
            if (
                touches := (separation_m(ego, target) <= 0) & (world.start_s + elapsed_s >= course.body["enters_s"])
            ).any():
                first = int(touches.argmax())
                velocity_m_s = np.gradient(target.centre_m, _REFERENCE_STEP_S)[first]
                impacts.append((first, float(abs(velocity_m_s - speed_m_s * ego.heading[first]))))
        return min(impacts)[1] if impacts else None


@dataclass(frozen=True, eq=False)
class Episodes:
    """All the episodes that an environment can run."""

    scenes: Sequence[Scene]
    scenarios: Sequence[Scenario]
    weathers: Sequence[Weather | None]
    vehicle: Vehicle
    timing: Timing
    traffic: Behaviour
    random_start: bool

    def draw(self, seed: int) -> Episode:
        def drawn[Item](items: Sequence[Item], topic: str) -> Item:
            return items[int(stream(seed, topic).integers(len(items)))]

        scene, scenario = drawn(self.scenes, "scene"), drawn(self.scenarios, "scenario")
        name = str(getattr(scenario, "name", getattr(scenario, "__name__", type(scenario).__name__)))
        if not isinstance(setup := scenario(scene, seed), Setup):
            raise InputError(f"the scenario {name} must return a Setup, not {reprlib.repr(setup)}")
        site = Site.of(setup.scene, self.vehicle)
        world = World(scene, setup, site, self.timing, self.traffic)
        if self.random_start:
            rng = stream(seed, "start")
            tries = (World(scene, _jittered(setup, site, rng), site, self.timing, self.traffic) for _ in range(10))
            world = next(filter(_starts_well, tries), world)
        return Episode(seed, name, drawn(self.weathers, "weather") or setup.weather, world)


def _jittered(setup: Setup, site: Site, rng: np.random.Generator) -> Setup:
    """A scenario with targets is timed from its own start, so that one keeps its place along the route."""
    start, (left, turn, speed) = setup.start, rng.uniform(-1, 1, 3).tolist()
    if not setup.targets:
        start = replace(start, after_s=start.after_s + rng.uniform(0, (site.duration_s - start.after_s) / 2))
    speed_m_s = min(started(site, start)[1].speed_m_s * (1 + _START_SPEED * speed), MAX_SPEED_M_S)
    left_m, turn_rad = start.left_m + _START_LEFT_M * left, start.turn_rad + _START_TURN_RAD * turn
    return replace(setup, start=replace(start, left_m=left_m, turn_rad=turn_rad, speed_m_s=speed_m_s))


def _starts_well(world: World) -> bool:
    """Whether the first half second goes by with no action."""
    state = world.reset()
    while state.outcome == "driving" and state.time_s < world.start_s + 0.5:
        state = world.step(state, np.zeros(2))
    return state.outcome == "driving"
