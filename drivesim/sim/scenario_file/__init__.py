"""Scenarios from TOML files. See docs/scenarios.md."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from drivesim.errors import InputError
from drivesim.scene import edits
from drivesim.scene.edits.looks import actor_named
from drivesim.scene.graph import Scene
from drivesim.sensors.rig_file import faults_of, read_tables
from drivesim.sensors.rig_tables import Table
from drivesim.sim.scenario import Scenario, Setup
from drivesim.sim.scenario_file.inserts import Wardrobe, route_path
from drivesim.sim.scenario_file.tables import ScenarioTable
from drivesim.sim.site import Site
from drivesim.state.weather import Weather
from drivesim.weather.chance import stream


class ScenarioFile:
    """All that can be checked without a scene is checked, and every file that it names is read, at once."""

    def __init__(self, path: Path, bases: Mapping[str, Scenario], tables: Mapping[str, Any] | None = None) -> None:
        """Given its `tables`, the file need not exist."""
        self._path, self.name = path.expanduser(), path.stem
        table = self._table = self._checked(tables or read_tables(self._path, "scenario"))
        if table.base and table.base not in bases:
            raise InputError(f"{path}: base is {table.base!r}, but must be one of {', '.join(bases)}")
        self._base, folder = bases.get(table.base or ""), self._path.parent
        specs = [table.weather] if isinstance(table.weather, str) else table.weather or []
        with self._blaming("weather"):
            self._weathers = [
                Weather.parse(folder / Path(s).expanduser() if s.lower().endswith(".toml") else s) for s in specs
            ]
        self._wardrobe = Wardrobe(folder)
        for name, insert in table.insert.items():
            with self._blaming(f"insert.{name}"):
                self._wardrobe.load(insert)

    def rewritten(self, tables: Mapping[str, Any]) -> ScenarioFile:
        """With other edits. The base, the weathers and the looks stay, so that no file is read again."""
        other = copy(self)
        other._table = self._checked(tables)
        return other

    def _checked(self, tables: Mapping[str, Any]) -> ScenarioTable:
        with faults_of(self._path, "[start], [insert.NAME] or [move.NAME]"):
            return ScenarioTable.model_validate(tables)

    def __call__(self, scene: Scene, seed: int) -> Setup:
        table, site = self._table, Site.of(scene)
        setup = self._base(scene, seed) if self._base else Setup(scene)
        start = replace(setup.start, **_drawn(table.start, seed, "start"))
        if (latest_s := np.max(table.start.after_s or 0)) > site.duration_s:  # whatever this seed draws
            verb = "reaches" if isinstance(table.start.after_s, list) else "is"
            raise InputError(
                f"{self._path}: start.after_s {verb} {latest_s:g}, but the log lasts {site.duration_s:g} s"
            )
        cleared = set(scene.actors) - set(setup.scene.actors)  # by the base, for some seeds only
        for name, clone in table.clone.items():
            if clone.of in cleared:
                cleared.add(name)
        edited = self._edited(scene, setup.scene, cleared, site, float(site.frames_s[0] + start.after_s), seed)
        for key, names in (("behaviours", table.behaviours), ("targets", table.targets)):
            with self._blaming(key):
                for name in (name for name in names if name not in cleared):
                    actor_named(edited, name)
        # What is inserted does as it is told, unless `behaviours` says otherwise.
        behaviours: dict[str, Any] = {**setup.behaviours, **dict.fromkeys(table.insert, "replay"), **table.behaviours}
        return Setup(
            edited,
            {name: behaviour for name, behaviour in behaviours.items() if name in edited.actors},
            table.traffic or setup.traffic,
            start,
            self._weathers[stream(seed, "file's weather").integers(len(self._weathers))] if self._weathers else None,
            tuple(name for name in dict.fromkeys([*setup.targets, *table.targets]) if name in edited.actors),
        )

    def _edited(self, logged: Scene, scene: Scene, cleared: set[str], site: Site, start_s: float, seed: int) -> Scene:
        table = self._table
        for name, clone in table.clone.items():
            with self._blaming(key := f"clone.{name}"):
                if clone.of not in cleared:
                    scene = edits.clone(scene, clone.of, name, **_drawn(clone, seed, key))
        for name, insert in table.insert.items():
            with self._blaming(key := f"insert.{name}"):
                look = self._wardrobe.look(insert, logged, int(stream(seed, key).integers(1000)))
                path, parked = route_path(site, start_s, insert.waypoints, **_drawn(insert, seed, key))
                scene = edits.insert(scene, name, look, path, parked=parked)
        for edit, tables in ((edits.move, table.move), (edits.retime, table.retime)):
            for name in (name for name in tables if name not in cleared):
                with self._blaming(key := f"{edit.__name__}.{name}"):
                    scene = edit(scene, name, **_drawn(tables[name], seed, key))
        moving = [name for name, actor in logged.actors.items() if table.remove_moving and not actor.parked]
        with self._blaming("remove"):
            return edits.remove(scene, *(name for name in (*table.remove, *moving) if name not in cleared))

    @contextmanager
    def _blaming(self, key: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._path}: {key}: {str(error).removeprefix(f'{key}: ')}") from None


def _drawn(table: Table, seed: int, topic: str) -> dict[str, Any]:
    """The table's numbers, with angles in radians. Each has a stream of its own, so a new key changes no other."""
    values = {}
    for key, given in table:
        if key not in ("height_m", "waypoints") and isinstance(given, float | list):
            value = float(np.interp(stream(seed, f"{topic}.{key}").random(), (0, 1), np.resize(given, 2)))
            values[key.replace("_deg", "_rad")] = math.radians(value) if key.endswith("_deg") else value
    return values
