"""A scene or an actor for other programs: splats, a point cloud or a mesh. See docs/reference/export.md."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.files import atomic_file
from drivesim.logs.ply import ply_bytes
from drivesim.scene import splats
from drivesim.scene.edits.looks import bare_look
from drivesim.scene.graph import Scene
from drivesim.state.world import WorldState
from drivesim.writers.export import mesh
from drivesim.writers.export.discs import NORMAL, POINT
from drivesim.writers.export.gaussians import actor_splats, scene_splats
from drivesim.writers.export.paint import paint
from drivesim.writers.export.survey import survey
from drivesim.writers.export.tour import Tour

SUFFIXES = {"splats": splats.SUFFIXES, "cloud": (".ply",), "mesh": (".ply", ".obj")}
_VOXEL_M, _ACTOR_VOXEL_M, _FINEST_M, _COARSEST_M = 0.1, 0.05, 0.01, 2.0
_SCANNING = 0.5  # of the progress bar

Report = Callable[[str, float], object]


def checked_format(path: Path, format: str | None, voxel_m: float | None, overwrite: bool) -> str:
    """The format that is meant, once all is checked that needs no scene."""
    fitting = [name for name, suffixes in SUFFIXES.items() if path.suffix.lower() in suffixes]
    format = format or next(iter(fitting), "an export")
    if format not in fitting:
        known = "; ".join(f"{', '.join(suffixes)} for {name}" for name, suffixes in SUFFIXES.items())
        raise InputError(f"{path}: cannot hold {format}; a name ends in {known}")
    if voxel_m is not None and (format == "splats" or not _FINEST_M <= voxel_m <= _COARSEST_M):
        raise InputError(f"a voxel is for a cloud or a mesh, and is from {_FINEST_M:g} to {_COARSEST_M:g} m")
    if path.is_dir():
        raise InputError(f"{path}: is a folder, but an export is one file")
    if not overwrite and path.exists() and path.stat().st_size:
        raise InputError(f"{path}: exists, so it is kept; choose another output, or give --overwrite")
    if format == "mesh":
        mesh.open3d()
    return format


def export(
    scene: Scene,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    frame: int | None = None,
    actor: str | None = None,
    actors: bool = True,
    voxel_m: float | None = None,
    overwrite: bool = False,
    progress: Report = lambda stage, fraction: None,
) -> None:
    """`format` is splats, cloud or mesh: by default the first of them that the name's ending allows.

    The whole scene is written as it stands at `frame`, by default the first, with or without its `actors`. Or one
    `actor` is, in the frame of its box. Splats have -y up, as viewers expect. Clouds and meshes have z up.
    """
    path = Path(path).expanduser()
    format, suffix = checked_format(path, format, voxel_m, overwrite), path.suffix.lower()
    if actor is not None and not actors:
        raise InputError("one actor cannot be exported without actors")
    look, state = None if actor is None else bare_look(scene, actor), _state(scene, frame, actors)
    if format == "splats":
        progress("Gathering Gaussians", 0)
        rows, note = actor_splats(look, state.time_s) if look else scene_splats(scene, state)
        data = splats.encoded(_some(rows, "Gaussians"), note, suffix)
    elif look:
        data = _surfaces(Tour.around(scene, look, state.time_s), format, suffix, voxel_m or _ACTOR_VOXEL_M, progress)
    else:
        data = _surfaces(Tour.along(scene, state), format, suffix, voxel_m or _VOXEL_M, progress)
    with atomic_file(path.resolve()) as partial_path:  # through a link, and not over it
        partial_path.write_bytes(data)


def _state(scene: Scene, frame: int | None, actors: bool) -> WorldState:
    frames = scene.recording.frames
    if frame is not None and frame not in frames:
        raise InputError(f"the scene has no frame {frame}; its {len(frames)} are from {min(frames)} to {max(frames)}")
    state = scene.logged_state(min(frames) if frame is None else frame)
    return state if actors else replace(state, actors=())


def _some(rows: np.ndarray, what: str) -> np.ndarray:
    if not len(rows):
        raise InputError(f"there are no {what} to export")
    return rows


def _surfaces(tour: Tour, format: str, suffix: str, voxel_m: float, progress: Report) -> bytes:
    def report(stage: str, start: float, done: float) -> None:
        progress(stage, start + done * _SCANNING)

    discs = _some(survey(tour, voxel_m, partial(report, "Scanning", 0)), "surfaces")
    colours = partial(paint, tour, progress=partial(report, "Colouring", _SCANNING))
    if format == "cloud":
        columns = *discs[:, POINT].T, *discs[:, NORMAL].T, *colours(discs[:, POINT], discs[:, NORMAL]).T
        return ply_bytes(dict(zip(("x", "y", "z", "nx", "ny", "nz", "red", "green", "blue"), columns, strict=True)))
    progress("Meshing", _SCANNING)
    vertices_m, normals, triangles = mesh.triangulate(discs, voxel_m)
    return mesh.mesh_bytes(vertices_m, normals, colours(_some(vertices_m, "triangles"), normals), triangles, suffix)
