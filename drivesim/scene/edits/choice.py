"""Which of a scene's actors will look best from a given side."""

from weakref import WeakKeyDictionary

import numpy as np

from drivesim.errors import InputError
from drivesim.scene.edits.looks import Look, look_of
from drivesim.scene.edits.stock import stock
from drivesim.scene.gaussians import MEAN, OPACITY, SEEN_FROM
from drivesim.scene.graph import Actor, Scene

# The direction of a view of each side, in the box's frame.
SIDES = {"rear": (1.0, 0.0), "front": (-1.0, 0.0), "left": (0.0, -1.0), "right": (0.0, 1.0)}
WELL_SEEN = 0.8
_CELL_M, _LIDAR_CELL_M = 0.08, 0.25
_CORE = 0.75  # of the box's width and height, which a body fills whatever its shape
_SAME_VIEW = np.cos(np.radians(35))
_shares: WeakKeyDictionary[Actor, dict[str, float]] = WeakKeyDictionary()


def seen_share(actor: Actor, side: str) -> float:
    """How much of one side a camera resolved from about that direction, and a LiDAR covered: the lesser of the two."""
    if side not in SIDES:
        raise InputError(f"side is {side!r}, but must be one of {', '.join(SIDES)}")
    known = _shares.setdefault(actor, {})
    if side not in known:
        view, visual, lidar = np.array(SIDES[side]), actor.node.visual.rows(), actor.node.lidar.rows()
        seen_from = visual[:, SEEN_FROM][:, :2]
        facing = seen_from @ view > _SAME_VIEW * np.linalg.norm(seen_from, axis=1)
        known[side] = min(_filled(actor, visual[facing], view, _CELL_M), _filled(actor, lidar, view, _LIDAR_CELL_M))
    return known[side]


def _filled(actor: Actor, rows: np.ndarray, view: np.ndarray, cell_m: float) -> float:
    axes, size_m = [int(view[0] != 0), 2], np.array(actor.track.size_m)
    half_m = size_m[axes] * _CORE / 2
    near_m = rows[(rows[:, OPACITY] > -1) & (rows[:, :2] @ view < 0.15), MEAN][:, axes]
    bins = np.ceil(2 * half_m / cell_m).astype(int)
    return float((np.histogramdd(near_m, bins, [(-half, half) for half in half_m])[0] > 0).mean())


def best_observed(scene: Scene, label: str, side: str = "rear", least: float = WELL_SEEN) -> list[str]:
    """The actors of a class whose `seen_share` of that side is at least `least`, best first."""
    shares = {name: seen_share(actor, side) for name, actor in scene.actors.items() if actor.track.label == label}
    return sorted((name for name in shares if shares[name] >= least), key=lambda name: -shares[name])


def best_look(scene: Scene, label: str, side: str = "rear", seed: int = 0) -> Look:
    """One of the scene's well-seen actors, or else a stock one. Seed 0 gives the best, and others take turns."""
    names = best_observed(scene, label, side)
    return look_of(scene, names[seed % len(names)]) if names else stock(label, seed)
