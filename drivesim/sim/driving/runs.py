"""One episode, driven by an agent or by a record."""

import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from pydantic import ValidationError

from drivesim.errors import InputError
from drivesim.sensors.rig import Rig
from drivesim.sim import spaces
from drivesim.sim.driving.record import Record, Settings, Step, checksum
from drivesim.sim.driving.remote import AgentFailure
from drivesim.sim.env import DriveEnv, Observation
from drivesim.sim.scenario import Agent, Result
from drivesim.sim.state import Timing


def granted(settings: Settings, wishes: Mapping[str, Any], rig: Rig) -> Settings:
    """With what an agent asks for. On any rig, `camera` is the front one and `lidar` the first."""
    try:
        settings = Settings.model_validate(dict(settings) | dict(wishes))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]} is {reprlib.repr(first['input'])}: {first['msg']}") from None
    kinds = {"camera": front_camera(rig), "lidar": next((lidar.name for lidar in rig.lidars), None)}
    if settings.sensors:
        settings.sensors = [name if name in rig.sensors else kinds.get(name) or name for name in settings.sensors]
    spaces.chosen_rig(rig, settings.sensors, settings.resolution)
    spaces.action_space(settings.actions)
    Timing(settings.step_s)
    return settings


def front_camera(rig: Rig) -> str | None:
    """The first of a stereo pair."""
    return max(rig.cameras, key=lambda camera: round(camera.ego_from_sensor[0, 2], 1)).name if rig.cameras else None


def run_episode(env: DriveEnv, agent: Agent, seed: int) -> tuple[Result, list[Step]]:
    """Whatever goes wrong with the agent fails this episode, and raises nothing."""
    observation, _ = env.reset(seed=seed)
    steps, error = [_step(env, None, observation)], ""
    while env.state.outcome == "driving":
        try:
            if len(steps) == 1:
                agent.reset(env.briefing())
            action = spaces.read_action(agent(observation), env.actions)
        except (AgentFailure, InputError) as failure:
            error = str(failure) or "it reported an error"
            break
        except Exception as failure:
            error = f"{type(failure).__name__}: {failure}"
            break
        observation = env.step(action)[0]
        steps.append(_step(env, action, observation))
    return env.result(error), steps


def replayed(env: DriveEnv, record: Record) -> Iterator[tuple[Step, dict[str, Any]]]:
    """The record's actions again, for as long as the episode lasts: each step and its `info`."""
    observation, info = env.reset(seed=record.seed)
    yield _step(env, None, observation), info
    for step in record.steps[1:]:
        if env.state.outcome != "driving":
            return
        observation, *_, info = env.step(step.action)
        yield _step(env, step.action, observation), info


def difference(recorded: Record, again: Record) -> str | None:
    """The first way in which a replay departs from its record."""
    pairs = list(enumerate(zip(recorded.steps, again.steps, strict=False)))
    for number, (old, new) in pairs:
        if old.ego != new.ego:
            gap_m = np.hypot(*np.subtract(old.ego[:2], new.ego[:2]))
            return f"the ego's state differs from step {number} on, where it is {gap_m:.3g} m off"
    for key, value in vars(again.result).items():
        if value != (was := getattr(recorded.result, key)):
            return f"{key} is {value}, but was {was}"
    differing = [number for number, (old, new) in pairs if old.checksum != new.checksum]
    return f"the drive is the same, but the sensors' data differ from step {differing[0]} on" if differing else None


def _step(env: DriveEnv, action: Any, observation: Observation) -> Step:
    ego, given = env.state.ego, None if action is None else np.asarray(action).tolist()
    state = ego.position_m.real, ego.position_m.imag, ego.yaw_rad, ego.speed_m_s
    return Step(action=given, ego=state, checksum=checksum(observation))
