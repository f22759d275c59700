"""The tables of a scenario file. Users' files depend on every name."""

from typing import Annotated, Any, Literal

from pydantic import model_validator

from drivesim.scene.edits import SIDES
from drivesim.scene.splats.axes import AXES
from drivesim.sensors.rig_tables import Table, must_be, one_of, within
from drivesim.sim.scenario import Behaviour

MAX_ACTORS, MAX_WAYPOINTS = 200, 1000
Label = Literal["car", "van", "truck", "bus", "tram", "pedestrian", "cyclist", "other"]
Drawn = float | list[float]  # a number, or the range that each episode draws one from


def _drawn(low: float, high: float) -> Any:
    return within(low, high, "a number or [low, high]", (1, 2))


def _among(choices: Any) -> Any:
    return must_be(" or ".join(f'"{choice}"' for choice in choices), lambda value: value in choices)


def _rising(waypoints: list[list[float]]) -> bool:
    if not 2 <= len(waypoints) <= MAX_WAYPOINTS or any(len(point) != 3 for point in waypoints):
        return False
    times_s = [point[0] for point in waypoints]
    return times_s == sorted(set(times_s)) and all(0 <= t <= 600 and abs(x) + abs(y) < 1e4 for t, x, y in waypoints)


_Metres = Annotated[Drawn, _drawn(-1000, 1000)]
_Degrees = Annotated[Drawn, _drawn(-360, 360)]
_Text = Annotated[str | None, must_be("text in quotes", bool)]
_Behaviour = Annotated[Behaviour, one_of(Behaviour)]


class StartTable(Table):
    after_s: Annotated[Drawn | None, _drawn(0, 3600)] = None
    left_m: Annotated[Drawn | None, _drawn(-5, 5)] = None
    turn_deg: Annotated[Drawn | None, _drawn(-90, 90)] = None
    speed_m_s: Annotated[Drawn | None, _drawn(0, 50)] = None


class MoveTable(Table):
    ahead_m: _Metres = 0.0
    left_m: _Metres = 0.0
    turn_deg: _Degrees = 0.0


class CloneTable(MoveTable):
    of: Annotated[str, must_be("an actor's name in quotes")]


class RetimeTable(Table):
    delay_s: Annotated[Drawn, _drawn(-600, 600)] = 0.0
    speed: Annotated[Drawn, _drawn(0.05, 20)] = 1.0


class InsertTable(Table):
    label: Annotated[Label, one_of(Label)] = "car"
    side: Annotated[str, _among(SIDES)] = "rear"
    stock: Annotated[bool, must_be("true or false")] = False
    scene: _Text = None
    actor: _Text = None
    splats: _Text = None
    height_m: Annotated[float | None, within(0.05, 10)] = None
    up: Annotated[str, _among(AXES)] = "-y"
    forward: Annotated[str, _among(AXES)] = "z"

    along_m: _Metres = 0.0
    left_m: _Metres = 0.0
    turn_deg: _Degrees = 0.0
    speed_m_s: Annotated[Drawn, _drawn(0, 50)] = 0.0
    wait_s: Annotated[Drawn, _drawn(0, 600)] = 0.0
    waypoints: Annotated[
        list[list[float]] | None,
        must_be(f"2 to {MAX_WAYPOINTS} of [time_s, along_m, left_m], with times that rise within 0 to 600", _rising),
    ] = None

    @model_validator(mode="after")
    def _consistent(self) -> InsertTable:
        given = self.model_fields_set
        if not given & {"along_m", "waypoints"}:
            raise ValueError("needs along_m or waypoints, to say where it is")
        if "splats" not in given and (stray := sorted(given & {"height_m", "up", "forward"})):
            raise ValueError(f"has {stray[0]}, which is only for splats")
        for key, others in _EXCLUDED.items():
            if getattr(self, key) and (clash := sorted(given & others)):
                raise ValueError(f"has both {key} and {clash[0]}, which do not go together")
        return self


_EXCLUDED = {
    "splats": {"scene", "actor", "stock", "side"},
    "stock": {"scene", "actor", "side"},
    "actor": {"label", "side"},
    "waypoints": {"turn_deg", "speed_m_s"},
}
_Names = Annotated[list[str], must_be('a list of names, such as ["car_0"]')]


class ScenarioTable(Table):
    base: _Text = None
    weather: Annotated[str | list[str] | None, must_be('a weather such as "fog", or a list of them', bool)] = None
    traffic: Annotated[Behaviour | None, one_of(Behaviour)] = None
    targets: _Names = []  # noqa: RUF012
    remove: _Names = []  # noqa: RUF012
    remove_moving: Annotated[bool, must_be("true or false")] = False
    start: StartTable = StartTable()
    clone: dict[str, CloneTable] = {}  # noqa: RUF012
    insert: dict[str, InsertTable] = {}  # noqa: RUF012
    move: dict[str, MoveTable] = {}  # noqa: RUF012
    retime: dict[str, RetimeTable] = {}  # noqa: RUF012
    behaviours: dict[str, _Behaviour] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _limited(self) -> ScenarioTable:
        if not self.model_fields_set:
            raise ValueError("is empty; the drive as it was logged needs no scenario")
        if (count := len(self.clone) + len(self.insert)) > MAX_ACTORS:
            raise ValueError(f"adds {count} actors, but may add {MAX_ACTORS}")
        return self
