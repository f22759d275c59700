"""What is kept of an episode. These records are a file format: users' files depend on every name."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from drivesim.errors import InputError
from drivesim.scene.graph import Scene
from drivesim.sim.env import DriveEnv
from drivesim.sim.scenario import Behaviour, Result
from drivesim.sim.state import Timing

_MAX_BYTES = 2**26


class Settings(BaseModel):
    """All that the environment is made with, but for the scene."""

    model_config = ConfigDict(extra="forbid")

    scenario: str | None = None
    weather: str | None = None
    rig: str | None = None
    traffic: Behaviour = "react"
    sensors: list[str] | None = None
    resolution: tuple[int, int] | None = None
    actions: str = "controls"
    step_s: float = Timing.step_s
    device: str = "cpu"

    def make(self, scene: Scene) -> DriveEnv:
        return DriveEnv(scene, **dict(self))


class Step(BaseModel):
    action: list[float] | list[list[float]] | None  # None for the start
    ego: tuple[float, float, float, float]  # after it: x and y in the world, yaw and speed
    checksum: int  # of the observation


class Record(BaseModel):
    format: Literal["drivesim-episode"] = "drivesim-episode"
    version: Literal[1] = 1
    agent: str
    seed: NonNegativeInt
    settings: Settings
    result: Result
    steps: list[Step]

    @classmethod
    def read(cls, path: Path) -> Record:
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path}: is not an episode's record, which is a file of up to {_MAX_BYTES:,} bytes")
        try:
            return cls.model_validate_json(path.read_bytes().decode("utf-8-sig", "replace"))
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
            raise InputError(f"{path}: is not an episode's record: {cause}") from None


def checksum(observation: Mapping[str, np.ndarray]) -> int:
    value = 0
    for name in sorted(observation):
        value = zlib.crc32(np.ascontiguousarray(observation[name]).data, value)
    return value
