"""The scenario that is being edited. It is staged by the code that reads scenario files, so it saves as it looks."""

import os
import re
from itertools import chain, count
from pathlib import Path
from typing import Any

import tomli_w

from drivesim.errors import InputError
from drivesim.scene.graph import Scene
from drivesim.sensors.rig_file import DEVICE_NAME, read_tables
from drivesim.sim.scenario import Setup
from drivesim.sim.scenario_file import ScenarioFile
from drivesim.sim.scenarios import SCENARIOS, find_scenario
from drivesim.state.weather import Weather
from drivesim.viewer.requests import Edits, Setting

_FILE_NAME = re.compile(r"\w[\w .-]{0,79}")


class Draft:
    """The page's edits, over the rest of the scenario that the viewer was opened with."""

    def __init__(self, scene: Scene, scenario: str | None, weather: str | None, seed: int) -> None:
        self._scene, self._seed, self.folder = scene, seed, Path.cwd()
        self._tables: dict[str, Any] = {}
        if isinstance(found := find_scenario(scenario), ScenarioFile):
            path = Path(str(scenario)).expanduser()
            self._tables, self.folder = read_tables(path), path.absolute().parent  # where its paths still hold
        else:
            self._tables = {"base": scenario} if scenario in SCENARIOS else {}
            found = ScenarioFile(Path("the scenario"), SCENARIOS, self._tables | {"remove": []})
        self._file, self._weather = found, None if weather is None else Weather.parse(weather)
        if weather is not None:
            is_file = weather.strip().lower().endswith(".toml")
            self._tables["weather"] = str(Path(weather.strip()).expanduser().absolute()) if is_file else weather
        self.opened = Edits(**{key: self._tables.pop(key) for key in Edits.model_fields if key in self._tables})
        self.inserted = list(self._tables.get("insert", ()))
        self._staged: tuple[Edits, Setup] | None = None

    def setup(self, edits: Edits) -> Setup:
        if self._staged is None or self._staged[0] != edits:
            tables = self._with(edits)
            setup = self._file.rewritten(tables)(self._scene, self._seed) if tables else Setup(self._scene)
            self._staged = edits, setup
        return self._staged[1]

    def weather(self, setting: Setting) -> Weather | None:
        if setting.weather is None:
            return self._weather or self.setup(setting.edits).weather
        return Weather.parse(_spec(setting.weather))

    def free_name(self) -> str:
        names = chain(["scenario.toml"], (f"scenario-{number}.toml" for number in count(2)))
        return next(name for name in names if not os.path.lexists(self.folder / name))

    def save(self, setting: Setting, name: str) -> Path:
        """As a new file in the folder, and never in place of one."""
        stem = re.sub(r"(?i)\.toml$", "", name.strip())
        if not _FILE_NAME.fullmatch(stem) or DEVICE_NAME.fullmatch(stem.partition(".")[0].strip().lower()):
            raise InputError(f"{name!r} cannot be a file's name: use up to 80 letters, digits, spaces, _, - and .")
        self.setup(setting.edits)  # what would not load is not written
        self.weather(setting)
        tables = self._with(setting.edits) | ({} if setting.weather is None else {"weather": _spec(setting.weather)})
        if not tables:
            raise InputError("there is nothing to save yet: move an actor, or choose a weather")
        path = self.folder / f"{stem}.toml"
        try:
            _write_new(path, tomli_w.dumps(tables).encode())
        except FileExistsError:
            raise InputError(f"{path}: exists, so it is kept; choose another name") from None
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None
        return path

    def _with(self, edits: Edits) -> dict[str, Any]:
        return self._tables | edits.model_dump(exclude_defaults=True)


def _spec(values: dict[str, float]) -> str:
    return ",".join(f"{key}={value:.10g}" for key, value in values.items()) or "clear"


def _write_new(path: Path, content: bytes) -> None:
    file = path.open("xb")
    try:
        with file:
            file.write(content)
    except OSError:
        path.unlink()
        raise
