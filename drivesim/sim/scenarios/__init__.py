"""The built-in scenarios. Each places a target so that the ego will hit it unless it acts."""

import os
import reprlib
from pathlib import Path
from typing import Any

from drivesim.errors import InputError
from drivesim.scene.graph import Scene
from drivesim.sim.scenario import Scenario, Setup
from drivesim.sim.scenario_file import ScenarioFile
from drivesim.sim.scenarios import threats
from drivesim.sim.scenarios.staging import Staged


def logged(scene: Scene, seed: int) -> Setup:
    """The drive as it was recorded."""
    return Setup(scene)


SCENARIOS: dict[str, Scenario] = {
    staged.name: staged
    for staged in (
        Staged("stationary", "car", ("rear",), threats.stationary),
        Staged("frontal", "car", ("front",), threats.frontal),
        Staged("side", "car", ("left", "right"), threats.side),
        Staged("cut-in", "car", ("rear", "left", "right"), threats.cut_in),
        Staged("hard-brake", "car", ("rear",), threats.hard_brake),
        Staged("pedestrian", "pedestrian", ("left", "right"), threats.pedestrian),
    )
}


def find_scenario(given: Any) -> Scenario:
    """From a name, a .toml file, a scenario or None."""
    if callable(given):
        return given
    if isinstance(given, os.PathLike) or (isinstance(given, str) and given.lower().endswith(".toml")):
        return ScenarioFile(Path(given), SCENARIOS)
    if given is None or given == logged.__name__:
        return logged
    if not isinstance(given, str) or given not in SCENARIOS:
        raise InputError(
            f"scenario is {reprlib.repr(given)}, but must be a .toml file or one of {', '.join(SCENARIOS)}"
        )
    return SCENARIOS[given]
