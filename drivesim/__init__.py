"""Reconstruct a driving log as Gaussians, then drive in it with camera, LiDAR and weather."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from drivesim.errors import InputError as InputError
    from drivesim.evaluate.perception import perceive as perceive
    from drivesim.fitting.imported import import_splats as import_splats
    from drivesim.fitting.reconstruct import reconstruct as reconstruct
    from drivesim.jobs import Pool as Pool
    from drivesim.logs.open import open_log as open_log
    from drivesim.raster.rasterize import rasterize as rasterize
    from drivesim.render.labels import label as label
    from drivesim.render.observe import observe as observe
    from drivesim.scene.graph import Scene as Scene
    from drivesim.sensors.rig_file import read_rig as read_rig
    from drivesim.state.weather import Weather as Weather
    from drivesim.writers.export import export as export

# Imported on first use, so that nobody waits for torch or Numba who does not need them.
_HOMES = {
    "InputError": "errors",
    "Pool": "jobs",
    "Scene": "scene.graph",
    "Weather": "state.weather",
    "export": "writers.export",
    "import_splats": "fitting.imported",
    "label": "render.labels",
    "observe": "render.observe",
    "open_log": "logs.open",
    "perceive": "evaluate.perception",
    "rasterize": "raster.rasterize",
    "read_rig": "sensors.rig_file",
    "reconstruct": "fitting.reconstruct",
}
__all__ = list(_HOMES)

gymnasium.register("R3EDrive-v0", entry_point="drivesim.sim.env:DriveEnv", order_enforce=False)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'drivesim' has no attribute {name!r}")
    return getattr(import_module(f"drivesim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
