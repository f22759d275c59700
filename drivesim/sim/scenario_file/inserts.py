"""What an `[insert.NAME]` table's actor looks like, and where it goes."""

from pathlib import Path

import numpy as np

from drivesim.geometry.trajectory import Trajectory
from drivesim.scene import edits
from drivesim.scene.edits import Look
from drivesim.scene.graph import Scene
from drivesim.sim.plane import as_xy
from drivesim.sim.scenario_file.tables import InsertTable
from drivesim.sim.site import Site

_STEP_S = 0.1


class Wardrobe:
    """Looks from other files, which are read once and not for each episode."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._scenes: dict[str, Scene] = {}
        self._splats: dict[str, Look] = {}

    def load(self, table: InsertTable) -> None:
        if table.splats:
            path, axes = self._folder / Path(table.splats).expanduser(), {"up": table.up, "forward": table.forward}
            self._splats[repr(table)] = edits.splat_look(path, table.label, height_m=table.height_m, **axes)
        if table.scene and table.scene not in self._scenes:
            self._scenes[table.scene] = Scene.load(self._folder / Path(table.scene).expanduser())

    def look(self, table: InsertTable, own: Scene, variant: int) -> Look:
        if table.splats:
            return self._splats[repr(table)]
        if table.stock:
            return edits.stock(table.label, variant)
        scene = self._scenes[table.scene] if table.scene else own
        return (
            edits.look_of(scene, table.actor)
            if table.actor
            else edits.best_look(scene, table.label, table.side, variant)
        )


def route_path(
    site: Site,
    start_s: float,
    waypoints: list[list[float]] | None,
    *,
    along_m: float,
    left_m: float,
    turn_rad: float,
    speed_m_s: float,
    wait_s: float,
) -> tuple[Trajectory, bool]:
    """From places against the route and the ego's start. Also whether the actor is parked."""
    along_m += float(np.interp(start_s, site.frames_s, site.logged_along_m))
    if not (waypoints or speed_m_s):
        point_m, yaw_rad = site.route.at(np.array([along_m]), left_m)
        return edits.plan([start_s], as_xy(point_m), yaw_rad + turn_rad), True
    times_s = np.arange(site.frames_s[0] - start_s, site.time_limit_s() + 1, _STEP_S)
    if waypoints:
        from scipy.interpolate import PchipInterpolator  # slow to import, and seldom needed

        table = np.array(waypoints)
        curve, at_s = PchipInterpolator(table[:, 0], table[:, 1:]), (times_s - wait_s).clip(table[0, 0], table[-1, 0])
        moves_m = curve(at_s) @ np.array([1, 1j])
        steps_m = np.gradient(moves_m)
        moving = np.flatnonzero(abs(steps_m) > 1e-4)  # while it stands, it keeps its heading
        turns_rad = np.interp(times_s, times_s[moving], np.unwrap(np.angle(steps_m[moving]))) if len(moving) else 0.0
    else:
        moves_m, turns_rad = speed_m_s * (times_s - wait_s).clip(min=0) * np.exp(1j * turn_rad), turn_rad
    points_m, yaws_rad = site.route.at(along_m + moves_m.real, left_m + moves_m.imag)
    return edits.plan(start_s + times_s, as_xy(points_m), yaws_rad + turns_rad), False
