"""A scene with nodes of its graph switched off."""

from dataclasses import replace
from functools import partial

import numpy as np

from drivesim.scene.gaussians import Gaussians
from drivesim.scene.graph import Node, Scene, Sky

_VOID = (0.06, 0.075, 0.1)


def without(scene: Scene, hidden: frozenset[str]) -> Scene:
    """Of the sky, the ground and the static world, only those that are not named."""
    if scene.stretches and hidden:
        return replace(scene, stretches=scene.stretches.shown_as(partial(without, hidden=hidden)))
    if "sky" in hidden:
        scene = replace(scene, sky=Sky(_emptied(scene.sky.visual), _VOID))
    if hidden - {"sky"}:
        # Weather remembers for each of these two what it worked out from both, so the other must be a new one too.
        ground, static = (
            Node(*(_emptied(part) if name in hidden else replace(part) for part in (node.visual, node.lidar)))
            for name, node in (("ground", scene.ground), ("static", scene.static))
        )
        scene = replace(scene, ground=ground, static=static)
    return scene


def _emptied(part: Gaussians) -> Gaussians:
    return Gaussians.from_rows(np.zeros((0, part.groups.shape[1])))
