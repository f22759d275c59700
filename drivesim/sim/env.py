"""R3EDrive-v0: the world, the sensors and the reward behind Gymnasium's interface."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from drivesim.errors import InputError
from drivesim.render.observe import observe
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.sensors.rig_file import read_rig
from drivesim.sim import spaces
from drivesim.sim.default_scene import default_scene
from drivesim.sim.reward import reward_terms
from drivesim.sim.route import command
from drivesim.sim.world import STEP_S, State, World
from drivesim.state.weather import Weather
from drivesim.state.world import WorldState

Observation = dict[str, np.ndarray]


class ResetNeeded(InputError, gymnasium.error.ResetNeeded):
    """Caught as either."""


class DriveEnv(gymnasium.Env[Observation, Any]):
    """Drive through a reconstructed log. The action is (steer left, accelerate), each from -1 to 1."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / STEP_S)}  # noqa: RUF012

    def __init__(
        self,
        scene: str | os.PathLike[str] | Scene | None = None,
        *,
        rig: str | os.PathLike[str] | Rig | None = None,
        weather: str | Path | Weather | None = None,
        sensors: Iterable[str] | None = None,
        resolution: tuple[int, int] | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")
        if not isinstance(rig, str | os.PathLike | Rig | None):
            raise InputError(f"rig must be a Rig or the path of a rig file, not a {type(rig).__name__}")
        if not isinstance(scene, str | os.PathLike | Scene | None):
            raise InputError(f"scene must be a Scene or the path of one, not a {type(scene).__name__}")
        rig = rig if isinstance(rig, Rig | None) else read_rig(rig)
        self.weather = None if weather is None else Weather.parse(weather)
        self.scene = (
            scene if isinstance(scene, Scene) else default_scene() if scene is None else Scene.load(Path(scene))
        )
        whole = rig or self.scene.rig
        self.rig = spaces.chosen_rig(whole, sensors, resolution)
        cameras = self.rig.cameras or spaces.chosen_rig(whole, None, resolution).cameras
        if render_mode and not cameras:
            raise InputError("render_mode 'rgb_array' needs a camera, and the rig has none")
        self.render_mode, self._viewer = render_mode, replace(whole, cameras=cameras[:1], lidars=())
        self.world = World(self.scene, self.rig.vehicle)
        self.action_space = gymnasium.spaces.Box(-1, 1, (2,))
        self.observation_space = spaces.observation_space(self.rig)
        self._state: State | None = None

    @property
    def state(self) -> State:
        if self._state is None:
            raise ResetNeeded("no episode has begun: call reset() first")
        return self._state

    @property
    def world_state(self) -> WorldState:
        """What the sensors are rendered from. Pass it to `observe` for another rig or other weather."""
        return self.world.to_render(self.state)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        if options:
            raise InputError(f"reset() has no options, but was given {', '.join(map(str, options))}")
        super().reset(seed=seed)
        self._state, self._weather_seed = self.world.reset(), int(self.np_random.integers(2**31))
        observation = self._observation()
        return observation, self._info(observation) | {"calibration": spaces.calibration(self.rig)}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        before, controls = self.state, spaces.read_action(action)
        if before.outcome == "driving":
            self._state = self.world.step(before, *controls)
            terms = reward_terms(before, self._state, self.world.route.length_m)
        else:
            gymnasium.logger.warn(f"the episode has ended ({before.outcome}), and nothing moves until reset()")
            terms = dict.fromkeys(reward_terms(before, before, self.world.route.length_m), 0.0)
        observation, outcome = self._observation(), self.state.outcome
        info = self._info(observation) | {"reward_terms": terms}
        truncated = outcome == "out_of_time"
        return observation, sum(terms.values()), outcome != "driving" and not truncated, truncated, info

    def render(self) -> Any:
        """The first camera's picture, even if the policy is not given it."""
        if self.render_mode is None:
            gymnasium.logger.warn("render() draws nothing unless the environment is made with render_mode='rgb_array'")
            return None
        (image,) = observe(self.scene, self.world_state, self._viewer, self.weather, self._weather_seed).images.values()
        return image

    def _observation(self) -> Observation:
        state, entries = self.state, {}
        self._observed = 1.0
        if self.rig.cameras or self.rig.lidars:
            frame = observe(self.scene, self.world_state, self.rig, self.weather, self._weather_seed)
            entries, self._observed = spaces.sensor_entries(frame), frame.observed_share
        entries["ego"] = spaces.ego_entry(state.ego, self.rig.vehicle)
        entries["route"] = self.world.route.ahead(state.ego, state.place.along_m)
        return entries

    def _info(self, observation: Observation) -> dict[str, Any]:
        state, world = self.state, self.world
        return {
            "command": command(observation["route"]),
            "time_s": state.time_s - world.start_s,
            "position_m": np.array([state.ego.position_m.real, state.ego.position_m.imag]),
            "yaw_rad": state.ego.yaw_rad,
            "offset_m": state.place.left_m,
            "completion": min(max(state.place.along_m / world.route.length_m, 0.0), 1.0),
            "observed": self._observed,
            "outcome": state.outcome,
            "collided": state.outcome == "collision",
            "collided_with": state.collided_with,
            "actors": world.traffic.boxes(state.ego, state.time_s, world.present(state)),
        }
