"""R3EDrive-v0: the world, the sensors and the reward behind Gymnasium's interface."""

import multiprocessing
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from drivesim.compute import gpu
from drivesim.compute.gpu import choice
from drivesim.errors import InputError
from drivesim.render.observe import observe
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.sensors.rig_file import read_rig
from drivesim.sim import sharing, spaces
from drivesim.sim.default_scene import default_scene
from drivesim.sim.episode import Episode, Episodes, options
from drivesim.sim.reward import Reward, reward_terms
from drivesim.sim.route import command
from drivesim.sim.scenario import Behaviour, Result, Scenario
from drivesim.sim.scenarios import find_scenario
from drivesim.sim.state import State, Timing
from drivesim.sim.traffic import behaviour_number
from drivesim.sim.world import World
from drivesim.state.frame import Frame
from drivesim.state.weather import Weather
from drivesim.state.world import WorldState

Observation = dict[str, np.ndarray]
File = str | os.PathLike[str]


class ResetNeeded(InputError, gymnasium.error.ResetNeeded):
    """Caught as either."""


class Snapshot(NamedTuple):
    """All that changes in an environment. It is small, and can be pickled."""

    seed: int
    world: int  # its `fingerprint`
    state: State
    reward: float
    generator: Mapping[str, Any]  # which gives the seeds of later episodes


class DriveEnv(gymnasium.Env[Observation, Any]):
    """Drive through a reconstructed log. See docs/environment.md."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / Timing.step_s)}  # noqa: RUF012

    def __init__(
        self,
        scene: File | Scene | Sequence[File | Scene | None] | None = None,
        *,
        scenario: File | Scenario | Sequence[File | Scenario | None] | None = None,
        weather: str | Path | Weather | Sequence[str | Path | Weather | None] | None = None,
        traffic: Behaviour = "react",
        rig: File | Rig | None = None,
        sensors: Iterable[str] | None = None,
        resolution: tuple[int, int] | None = None,
        actions: str = "controls",
        step_s: float = Timing.step_s,
        sensor_latency_s: float = Timing.sensor_latency_s,
        actuator_delay_s: float = Timing.actuator_delay_s,
        random_start: bool = False,
        reward: Reward = reward_terms,
        render_mode: str | None = None,
        device: str = "cpu",
        tensors: bool = False,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")
        if not isinstance(rig, str | os.PathLike | Rig | None):
            raise InputError(f"rig must be a Rig or the path of a rig file, not a {type(rig).__name__}")
        if not callable(reward):
            raise InputError(f"reward must be a function of two states, not a {type(reward).__name__}")
        if random_start not in (False, True):
            raise InputError(f"random_start must be True or False, not {random_start!r}")
        if tensors not in (False, True):
            raise InputError(f"tensors must be True or False, not {tensors!r}")
        behaviour_number(traffic)
        self.device, self._tensors = choice.choose(device), tensors
        self.timing, self.action_space = (
            Timing(step_s, sensor_latency_s, actuator_delay_s),
            spaces.action_space(actions),
        )
        rig = rig if isinstance(rig, Rig | None) else read_rig(rig)
        weathers = [None if one is None else Weather.parse(one) for one in options("weather", weather)]
        scenarios = [find_scenario(one) for one in options("scenario", scenario)]
        scenes = [_scene(one) for one in options("scene", scene)]

        whole = rig or scenes[0].rig
        self.rig = spaces.chosen_rig(whole, sensors, resolution)
        cameras = self.rig.cameras or spaces.chosen_rig(whole, None, resolution).cameras
        if render_mode and not cameras:
            raise InputError("render_mode 'rgb_array' needs a camera, and the rig has none")
        self.render_mode, self._viewer = render_mode, replace(whole, cameras=cameras[:1], lidars=())
        self.metadata = self.metadata | {"render_fps": round(1 / step_s, 6)}
        self.actions, self.observation_space, self._reward = actions, spaces.observation_space(self.rig), reward
        self.episodes = Episodes(scenes, scenarios, weathers, self.rig.vehicle, self.timing, traffic, random_start)
        self._shared = (
            [path for one in scenes for path in sharing.share(one)] if multiprocessing.parent_process() else []
        )
        self._episode: Episode | None = None

    @property
    def episode(self) -> Episode:
        return self._begun()[0]

    @property
    def state(self) -> State:
        return self._begun()[1]

    @property
    def world(self) -> World:
        return self.episode.world

    @property
    def scene(self) -> Scene:
        """This episode's, as its scenario edited it. Before any, the first that was given."""
        return self.world.setup.scene if self._episode else self.episodes.scenes[0]

    @property
    def world_state(self) -> WorldState:
        """What the sensors are rendered from. Pass it to `observe` for another rig or other weather."""
        return self.world.to_render(self.state, self.timing.sensor_latency_s)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        if options:
            raise InputError(f"reset() has no options, but was given {', '.join(map(str, options))}")
        super().reset(seed=seed)
        self._episode = self.episodes.draw(int(self.np_random.integers(2**31, 2**53)) if seed is None else seed)
        self._state, self._total = self._episode.world.reset(), 0.0
        observation, info = self._observe()
        return observation, info | {"calibration": spaces.calibration(self.rig)}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        before, values, terms = self.state, spaces.read_action(action, self.actions), {}
        if before.outcome == "driving":
            after = self.world.step(before, values)
            given = self._reward(before, after)
            self._state, terms = after, dict(given) if isinstance(given, Mapping) else {"reward": given}
        else:
            gymnasium.logger.warn(f"the episode has ended ({before.outcome}), and nothing moves until reset()")
        reward, outcome = float(sum(terms.values())), self._state.outcome
        self._total += reward
        (observation, info), truncated = self._observe(), outcome in ("out_of_time", "unobserved")
        info["reward_terms"] = terms
        if outcome != "driving":
            info["result"] = self.result()
        return observation, reward, outcome != "driving" and not truncated, truncated, info

    def render(self) -> Any:
        """The first camera's picture, even if the policy is not given it."""
        if self.render_mode is None:
            gymnasium.logger.warn("render() draws nothing unless the environment is made with render_mode='rgb_array'")
            return None
        return self._frame(self._viewer).images[self._viewer.cameras[0].name]

    def close(self) -> None:
        sharing.release(self._shared)
        self._shared = []

    def briefing(self) -> dict[str, Any]:
        """What an agent is told before an episode."""
        told = {"seed": self.episode.seed, "step_s": self.timing.step_s, "vehicle": asdict(self.rig.vehicle)}
        return told | {"calibration": spaces.calibration(self.rig)}

    def result(self, error: str = "") -> Result:
        """The episode so far. With an `error`, it has failed."""
        return self.episode.result(self.state, self._total, error)

    def save_state(self) -> Snapshot:
        generator = self.np_random.bit_generator.state
        return Snapshot(self.episode.seed, self.world.fingerprint, self.state, self._total, generator)

    def restore_state(self, snapshot: Snapshot) -> tuple[Observation, dict[str, Any]]:
        """In this environment, or in any that was made with the same settings."""
        if not isinstance(snapshot, Snapshot):
            raise InputError(f"restore_state() takes what save_state() gave, not a {type(snapshot).__name__}")
        same = self._episode and self._episode.seed == snapshot.seed
        episode = self.episode if same else self.episodes.draw(snapshot.seed)
        if episode.world.fingerprint != snapshot.world:
            raise InputError("that state was saved in an environment with another scene, scenario or timing")
        self._episode, self._state, self._total = episode, snapshot.state, snapshot.reward
        self.np_random.bit_generator.state = snapshot.generator
        return self._observe()

    def _begun(self) -> tuple[Episode, State]:
        if self._episode is None:
            raise ResetNeeded("no episode has begun: call reset() first")
        return self._episode, self._state

    def _frame(self, rig: Rig, tensors: bool = False) -> Frame:
        weather, seed = self.episode.weather, self.episode.seed
        return observe(self.scene, self.world_state, rig, weather, seed, device=self.device, tensors=tensors)

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        episode, state, observation, observed = self.episode, self._state, {}, 1.0
        world, ego, collision = episode.world, state.ego, state.collision
        if self.rig.cameras or self.rig.lidars:
            frame = self._frame(self.rig, self._tensors)
            observation, observed = spaces.sensor_entries(frame), frame.observed_share
            # Or environments that share a long scene would push each other's stretches out of memory.
            self._stretches = self.scene.stretches and self.scene.stretches.loaded.recent
        route = world.route.ahead(ego, state.place.along_m)
        entries = {"ego": spaces.ego_entry(ego, self.rig.vehicle), "route": route}
        if self._tensors:
            with gpu.using(choice.torch_device(self.device)):
                entries = {name: gpu.as_tensor(entry) for name, entry in entries.items()}
        return observation | entries, {
            "command": command(route),
            "time_s": state.time_s - world.start_s,
            "position_m": np.array([ego.position_m.real, ego.position_m.imag]),
            "yaw_rad": ego.yaw_rad,
            "offset_m": state.place.left_m,
            "completion": episode.completion(state),
            "observed": observed,
            "outcome": state.outcome,
            "collided": collision is not None,
            "collided_with": collision.other if collision else "",
            "actors": world.traffic.boxes(state.bodies, ego),
        }


def _scene(given: Any) -> Scene:
    if not isinstance(given, str | os.PathLike | Scene | None):
        raise InputError(f"scene must be a Scene or the path of one, not a {type(given).__name__}")
    return given if isinstance(given, Scene) else default_scene() if given is None else sharing.loaded(Path(given))
