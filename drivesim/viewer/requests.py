"""What the page may ask for."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_SIDE_PX = 4096
_Side = Annotated[int, Field(ge=16, le=MAX_SIDE_PX)]
_Metres = Annotated[float, Field(ge=-1e6, le=1e6)]
_Control = Annotated[float, Field(ge=-1, le=1)]
_Tables = dict[str, dict[str, float | list[float] | str]]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Edits(Request):
    """Those tables of a scenario file that the page can change. None of them names a file."""

    clone: _Tables = {}
    move: _Tables = {}
    retime: _Tables = {}
    remove: list[str] = []


class Setting(Request):
    """All that decides what the sensors record."""

    time_s: float = 0.0
    weather: dict[str, float] | None = None  # None is the one that the viewer was opened with
    edits: Edits = Edits()
    hidden_nodes: frozenset[Literal["sky", "ground", "static"]] = frozenset()
    hidden_actors: frozenset[str] = frozenset()
    drive: int | None = None  # the number of a drive by hand, whose state replaces the logged one


class Eye(Request):
    """A free camera. If it `follows`, it is placed against the ego, but stays level."""

    position_m: tuple[_Metres, _Metres, _Metres] = (0, 0, 2)
    yaw_rad: float = 0.0
    pitch_rad: float = 0.0  # down
    field_deg: Annotated[float, Field(ge=10, le=130)] = 70.0  # across the longer side
    follows: bool = True


class Look(Request):
    """One picture. A LiDAR's points are seen from the eye, and with no sensor, the scene is."""

    setting: Setting = Setting()
    sensor: str | None = None
    eye: Eye = Eye()
    size_px: tuple[_Side, _Side] = (640, 360)  # to fit in
    exact: bool = False  # without loss, and a rig's camera at its own size
    points: bool = False
    observed: bool = False


class Placing(Request):
    look: Look
    name: str
    at: tuple[float, float]  # where its foot is wanted, in shares of the picture's width and height


class Steering(Request):
    drive: int
    steer: _Control
    accelerate: _Control
    duration_s: Annotated[float, Field(ge=0)]


class Saving(Request):
    setting: Setting
    name: str
