"""A rig file's tables, with the keys that only a recording needs. Users' files depend on every name."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import model_validator

from drivesim.geometry.poses import euler_from_rotation
from drivesim.sensors.rig_tables import (
    LOOKING_AHEAD,
    CameraTable,
    LidarTable,
    Mounted,
    RigTable,
    must_be,
    one_of,
    within,
)

MOUNT_KEYS = ("position_m", "roll_deg", "pitch_deg", "yaw_deg")
BEAM_KEYS = frozenset({"beams", "lowest_deg", "highest_deg", "elevations_deg"})
Stamp = Literal["start", "middle", "end"]
Flag = Annotated[bool, must_be("true or false")]


def mount_keys(ego_from_sensor: np.ndarray, optical: bool) -> dict[str, Any]:
    """The keys that put a sensor there. Optical axes are x right, y down and z forward."""
    angles_rad = euler_from_rotation(ego_from_sensor @ LOOKING_AHEAD.T if optical else ego_from_sensor)
    return dict(zip(MOUNT_KEYS, (ego_from_sensor[:3, 3].tolist(), *np.degrees(angles_rad).tolist()), strict=True))


def _rigid(given: Any) -> np.ndarray:
    try:
        matrix = np.array(given, float)
    except TypeError, ValueError:
        matrix = np.zeros(0)
    if matrix.shape not in ((3, 4), (4, 4)) or not np.allclose(matrix[3:], (0, 0, 0, 1)):
        raise ValueError("has an ego_from_sensor that is not the rows of a 3 x 4 or 4 x 4 pose")
    rotation = matrix[:3, :3]
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01) or np.linalg.det(rotation) < 0:
        raise ValueError("has an ego_from_sensor whose first three columns are not a rotation")
    return matrix


class _Logged(Mounted):
    _optical: ClassVar[bool] = False
    time_offset_s: Annotated[float, within(-4e9, 4e9)] = 0.0

    @model_validator(mode="before")
    @classmethod
    def _from_matrix(cls, given: Any) -> Any:
        """Calibration tools give a matrix."""
        if not isinstance(given, dict) or "ego_from_sensor" not in given:
            return given
        if both := [key for key in MOUNT_KEYS if key in given]:
            raise ValueError(f"has both ego_from_sensor and {both[0]}; give one")
        others = {key: value for key, value in given.items() if key != "ego_from_sensor"}
        return others | mount_keys(_rigid(given["ego_from_sensor"]), cls._optical)

    @property
    def time_offset_ns(self) -> int:
        return round(self.time_offset_s * 1e9)


class LoggedCamera(_Logged, CameraTable):
    _optical: ClassVar[bool] = True


class LoggedLidar(_Logged, LidarTable):
    stamp: Annotated[Stamp | None, one_of(Stamp)] = None
    compensated: Flag = False
    intensity_max: Annotated[float | None, within(1e-6, 1e10)] = None

    def _elevations_deg(self) -> list[float]:
        return super()._elevations_deg() if BEAM_KEYS & self.model_fields_set else []  # else the points give them


class Body(_Logged):
    """The frame whose poses were logged."""

    position_m: Annotated[list[float], within(-30, 30, "[forward, left, up], each", (3,))] = [0.0] * 3


class Calibration(RigTable):
    cameras: Mapping[str, LoggedCamera] = {}
    lidars: Mapping[str, LoggedLidar] = {}
    body: Body = Body()
