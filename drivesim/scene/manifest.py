"""The JSON part of a scene file. These records are the format: files on users' disks depend on every name.

A field added later needs a default, so that older files still open. Unknown fields are ignored.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, model_validator

from drivesim.sensors.camera import Direction
from drivesim.sensors.fisheye import Fisheye
from drivesim.sensors.lens import NO_DISTORTION, Coefficients
from drivesim.state.findings import Finding, weather_of

VERSION = 1  # rises only when an older drivesim would misread the file

_Pixels = Annotated[int, Field(ge=1, le=16384)]


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, from_attributes=True)

    @classmethod
    def of(cls, source: object, **fields: Any) -> Self:
        """From `fields`, and for the rest from the attributes of the same names."""
        return cls(**{name: getattr(source, name) for name in cls.model_fields if name not in fields}, **fields)


class Header(Record):
    """What every version has."""

    format: Literal["drivesim-scene"]
    version: int = Field(ge=1)


class VehicleRecord(Record):
    wheelbase_m: PositiveFloat
    length_m: PositiveFloat
    width_m: PositiveFloat
    height_m: PositiveFloat
    rear_overhang_m: float


class CameraRecord(Record):
    name: str
    width_px: _Pixels
    height_px: _Pixels
    fx_px: PositiveFloat
    fy_px: PositiveFloat
    cx_px: float
    cy_px: float
    distortion: Coefficients = NO_DISTORTION
    fisheye: Fisheye | None = None
    readout_s: float = Field(0.0, ge=0)
    readout_direction: Direction = "down"


class LidarRecord(Record):
    name: str
    beams: int = Field(ge=1, le=4096)
    columns: int = Field(ge=2, le=32768)
    period_s: PositiveFloat
    start_azimuth_rad: float
    clockwise: bool
    min_range_m: float = Field(ge=0)
    max_range_m: PositiveFloat


class ActorRecord(Record):
    name: str
    label: str
    size_m: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    parked: bool


class TerrainRecord(Record):
    origin_m: tuple[float, float]
    spacing_m: PositiveFloat


class ResponseRecord(Record):
    min_echo: float


class Manifest(Header):
    name: str
    frames: dict[NonNegativeInt, float] = Field(min_length=1)
    sensor_times_s: dict[str, dict[NonNegativeInt, float]]
    held_out: tuple[int, ...]
    vehicle: VehicleRecord
    cameras: list[CameraRecord]
    lidars: list[LidarRecord]
    terrain: TerrainRecord
    sky_colour: tuple[float, float, float]
    actors: list[ActorRecord]
    retired: tuple[int, ...] = ()
    findings: tuple[Finding, ...] = ()
    exposures: list[str]  # names of cameras
    responses: dict[str, ResponseRecord]  # by LiDAR

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _require_distinct("sensors", [*(c.name for c in self.cameras), *(lidar.name for lidar in self.lidars)])
        _require_distinct("actors", (actor.name for actor in self.actors))
        if list(self.frames) != sorted(self.frames):
            raise ValueError("the frame numbers do not rise")
        weather_of(self.findings)
        return self


def _require_distinct(what: str, names: Iterable[str]) -> None:
    listed = list(names)
    if len(set(listed)) < len(listed):
        raise ValueError(f"two {what} have the same name")
