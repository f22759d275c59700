"""The tables of a mapping file. Users' files depend on every name."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict

from drivesim.logs.streams.tables import Body, Calibration, Flag, LoggedCamera, LoggedLidar
from drivesim.sensors.rig_tables import must_be, one_of

OPEN = "?"  # a value that only the user can give
LIDAR_POSES, TF_POSES = "lidar", "tf:"
_Axes = Literal["optical", "body"]
_Text = Annotated[str, must_be("a name in quotes")]


class _Route(BaseModel):
    """Where something is in the bag. The calibration beside it is checked once the bag's own has been filled in."""

    model_config = ConfigDict(strict=True)


class LidarRoute(_Route):
    topic: _Text
    frame: _Text = ""


class CameraRoute(LidarRoute):
    info: _Text = ""
    rectified: Flag = False
    axes: Annotated[_Axes, one_of(_Axes)] = "optical"


class _Body(Body):
    frame: _Text = "base_link"


class _Sources(_Route):
    poses: _Text
    pose_frame: _Text = ""
    boxes: _Text = ""


class Routes(_Sources):
    body: _Body = _Body()
    cameras: Mapping[str, CameraRoute] = {}
    lidars: Mapping[str, LidarRoute] = {}


class _Camera(CameraRoute, LoggedCamera):
    pass


class _Lidar(LidarRoute, LoggedLidar):
    pass


class BagCalibration(_Sources, Calibration):
    body: _Body = _Body()
    cameras: Mapping[str, _Camera] = {}
    lidars: Mapping[str, _Lidar] = {}


def open_keys(values: dict[str, Any], above: str = "") -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from open_keys(value, f"{above}{key}.")
        elif value == OPEN:
            yield above + key
