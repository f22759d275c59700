"""The scene that the environment drives in when it is given none: the demo log, reconstructed once and kept."""

import sys
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from drivesim.errors import InputError
from drivesim.files import cache_dir
from drivesim.scene.graph import Scene
from drivesim.sim.sharing import loaded

# Steps and not minutes, so that a slow computer gets the same scene as a quick one.
STEPS, FRAMES, RESOLUTION = 800, 32, (480, 192)


def default_scene_path() -> Path:
    settings = f"{FRAMES}frames-{RESOLUTION[0]}x{RESOLUTION[1]}-{STEPS}steps"
    return cache_dir() / "scenes" / f"demo-{version('drivesim')}-{settings}.scene"


def default_scene() -> Scene:
    path = default_scene_path()
    if scene := _kept(path):
        return scene
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # of processes that start together, one builds and the others wait
            if scene := _kept(path):
                return scene
            reason = "The kept demo scene is damaged" if path.exists() else "This is the first run"
            print(f"drivesim: {reason}. Reconstructing the demo log into {path} (about a minute).", file=sys.stderr)
            _reconstructed().save(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error}. Set DRIVESIM_CACHE to another folder") from None
    return loaded(path)  # from the file, so that the first run sees just what later ones do


def _kept(path: Path) -> Scene | None:
    try:
        return loaded(path)
    except InputError:
        return None


def _reconstructed() -> Scene:
    # Only the first run pays for these imports.
    from drivesim.demo.log import demo_log
    from drivesim.fitting.reconstruct import reconstruct

    announced = set()

    def announce(stage: str, _: float) -> None:
        if stage not in announced:
            announced.add(stage)
            print(f"drivesim: {stage}", file=sys.stderr)

    return reconstruct(demo_log(frames=FRAMES, resolution=RESOLUTION), steps=STEPS, progress=announce)
