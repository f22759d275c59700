"""One copy of a scene for all environments: the same object within a process, and the same pages between workers."""

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from drivesim.files import atomic_file, cache_dir
from drivesim.scene.gaussians import Gaussians
from drivesim.scene.graph import Scene

_LEAST_BYTES = 1 << 18
_loaded: WeakValueDictionary[tuple[int, ...], Scene] = WeakValueDictionary()


def loaded(path: Path) -> Scene:
    """Read once, for as long as the file stays the same and someone holds the scene."""
    try:
        status = path.expanduser().stat()
    except OSError:
        return Scene.load(path)  # which names the cause
    key = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, zlib.crc32(os.fsencode(path.absolute()))
    if (scene := _loaded.get(key)) is None:
        scene = _loaded[key] = Scene.load(path)
    return scene


def share(scene: Scene) -> list[Path]:
    """Swap the scene's large arrays for equal ones, mapped from files that are named by their content.

    Gives the files. If the cache folder cannot be written, the scene keeps its own arrays.
    """
    from filelock import FileLock

    if scene.stretches:  # each worker is somewhere else, and loads what it needs
        return []
    nodes, folder = [scene.ground, scene.static, *(a.node for a in scene.actors.values())], cache_dir() / "shared"
    parts = [scene.sky.visual, *(part for node in nodes for part in (node.visual, node.lidar))]
    paths = []
    with suppress(OSError, ValueError):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            for part in parts:
                if part.groups.nbytes >= _LEAST_BYTES:
                    paths.append(folder / f"{part.groups.nbytes}-{zlib.crc32(part.groups.data):08x}.f32")
                    _map(part, paths[-1])
    return paths


def _map(part: Gaussians, path: Path) -> None:
    def mapped() -> np.ndarray:
        # Copy on write, since kernels would be compiled again for read-only arrays.
        return np.asarray(np.memmap(path, np.float32, "c", shape=part.groups.shape))

    if not (path.exists() and path.stat().st_size == part.groups.nbytes and np.array_equal(mapped(), part.groups)):
        with atomic_file(path) as partial:
            part.groups.tofile(partial)
    # In place, because Gymnasium keeps hold of a scene that it was given as an object.
    object.__setattr__(part, "groups", mapped())


def release(paths: Iterable[Path]) -> None:
    """Other workers keep what they have mapped."""
    for path in paths:
        with suppress(OSError):
            path.unlink()
