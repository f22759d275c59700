"""Pairing detections with targets, and average precision: COCO's for images, and that of nuScenes in 3D."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drivesim.evaluate.perception.detections import Box2D, Box3D, Detection, Kind

# How close a pair must be: an IoU, or a distance on the ground in metres, negated. The first is the one for recall.
BARS: dict[Kind, np.ndarray] = {"2d": np.linspace(0.5, 0.95, 10), "3d": -np.array([2.0, 0.5, 1.0, 4.0])}
ANY_CLASS = "*"
_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class Item:
    """A detection or a target. Missing a target that does not count is no fault, nor is a false box that does not."""

    box: Detection
    category: str
    place_m: complex = 0j  # on the ground in the ego's frame, as x + iy
    counts: bool = True
    name: str = ""  # of a target, the same in every frame


View = tuple[int, str]  # a frame, and a camera or for 3D boxes ""
Items = dict[View, list[Item]]


def _closeness(found: Sequence[Detection], targets: Sequence[Detection]) -> np.ndarray:
    if isinstance(found[0], Box3D):
        a, b = (np.array([box.centre_m[:2] for box in side if isinstance(box, Box3D)]) for side in (found, targets))
        return -np.linalg.norm(a[:, None] - b, axis=-1)
    a, b = (np.array([box.box_px for box in side if isinstance(box, Box2D)]) for side in (found, targets))
    a = a[:, None]
    both = (np.minimum(a[..., 2:], b[:, 2:]) - np.maximum(a[..., :2], b[:, :2])).clip(0).prod(-1)
    either = (a[..., 2:] - a[..., :2]).prod(-1) + (b[:, 2:] - b[:, :2]).prod(-1) - both
    return both / np.maximum(either, 1e-12)


def match(found: Sequence[Item], targets: Sequence[Item], bars: np.ndarray) -> np.ndarray:
    """[bars, found]: the index of each detection's target, or -1.

    From the highest score down, each takes the closest free target of its class, and one that counts if it can.
    """
    pairs = np.full((len(bars), len(found)), -1)
    if not found or not targets:
        return pairs
    closeness = _closeness([item.box for item in found], [item.box for item in targets])
    ours, theirs = (np.array([item.category for item in side]) for side in (found, targets))
    closeness[(ours[:, None] != theirs) & (theirs != ANY_CLASS)] = -np.inf
    preference = closeness + 1000 * np.array([target.counts for target in targets])
    free = np.ones((len(bars), len(targets)), bool)
    order = np.argsort([-item.box.score for item in found], kind="stable")
    for index in order[closeness[order].max(1) >= bars.min()]:
        possible = free & (closeness[index] >= bars[:, None])
        rows = np.flatnonzero(possible.any(1))
        pairs[rows, index] = np.where(possible[rows], preference[index], -np.inf).argmax(1)
        free[rows, pairs[rows, index]] = False
    return pairs


def average_precision(kind: Kind, right: np.ndarray, targets: int) -> float:
    """`right` says of each detection, from the highest score down, whether it found one of so many targets."""
    if not right.any():
        return 0.0
    recalls, precisions = right.cumsum() / targets, right.cumsum() / np.arange(1, len(right) + 1)
    if kind == "2d":
        best_beyond = np.append(np.maximum.accumulate(precisions[::-1])[::-1], 0)
        return float(best_beyond[np.searchsorted(recalls, _RECALLS)].mean())
    # nuScenes leaves out the first tenth of both recall and precision.
    return float((np.interp(_RECALLS[11:], recalls, precisions, right=0) - 0.1).clip(0).mean() / 0.9)
