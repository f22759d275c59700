"""What KITTI's files cannot say about a simulated drive. It is one small JSON file that other tools can ignore."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from drivesim.errors import InputError
from drivesim.logs.reading import read_lines
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Vehicle

FILE_NAME = "drivesim.json"


class LidarExtras(BaseModel):
    """A Lidar without its pose, which is in the calibration."""

    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    beams: Annotated[list[tuple[float, float, float]], Field(min_length=1)]  # elevation_rad, left_m, up_m
    columns: PositiveInt
    period_s: PositiveFloat
    start_azimuth_rad: float
    clockwise: bool
    min_range_m: float
    max_range_m: float

    @classmethod
    def of(cls, lidar: Lidar) -> Self:
        plain = {field.name: getattr(lidar, field.name) for field in fields(lidar) if field.name in cls.model_fields}
        return cls(beams=np.c_[lidar.elevations_rad, lidar.origins_m].tolist(), **plain)

    def lidar(self, ego_from_sensor: np.ndarray) -> Lidar:
        beams = np.array(self.beams)
        plain = self.model_dump(exclude={"beams"})
        return Lidar(ego_from_sensor=ego_from_sensor, elevations_rad=beams[:, 0], origins_m=beams[:, 1:], **plain)


class Extras(BaseModel):
    vehicle: Vehicle
    cameras: dict[int, str]  # names by KITTI's camera number
    lidar: LidarExtras | None
    tracklets: list[tuple[str, str]]  # the name and label of each, in order


def read_extras(path: Path) -> Extras:
    try:
        return Extras.model_validate_json("\n".join(read_lines(path)))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {' '.join([*map(str, first['loc']), first['msg']])}") from error
