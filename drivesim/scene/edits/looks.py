"""What an actor looks like, apart from where it goes."""

from dataclasses import dataclass, replace

import numpy as np

from drivesim.errors import InputError
from drivesim.scene.edits.light import DAYLIGHT, Colour, contact_shadow, light_along
from drivesim.scene.edits.paths import pace_m_s
from drivesim.scene.gaussians import COLOUR, MEAN, SEEN_FROM
from drivesim.scene.graph import Actor, Node, Scene

SEEN_ALL_ROUND = 0.01  # so short a mean direction of view says: well seen from anywhere on that side
_MOST_CLEARANCE_M = 0.2  # beyond it, the terrain is more likely wrong than the box
_SILL_M, _MARGIN_M = 0.25, 0.05


@dataclass(frozen=True, eq=False)
class Look:
    """Gaussians in the frame of a box, with the shadow that lies under them."""

    label: str
    size_m: tuple[float, float, float]
    node: Node
    light: Colour = DAYLIGHT  # of the ground that it was seen on
    clearance_m: float = 0.0  # from the ground up to the floor of the box; annotated boxes float or sink a little
    pace_m_s: float = 0.0  # that its gait belongs to, if it has one

    def shadowed(self) -> Look:
        visual, film = self.node.visual, contact_shadow(self.label, self.size_m, self.clearance_m)
        film[:, SEEN_FROM] = (0, 0, -SEEN_ALL_ROUND)
        return replace(self, node=Node(visual.with_rows(np.concatenate([visual.rows(), film])), self.node.lidar))


def actor_named(scene: Scene, name: str) -> Actor:
    if name not in scene.actors:
        names = [*list(scene.actors)[:20], *["..."] * (len(scene.actors) > 20)]
        raise InputError(f"the scene has no actor named {name!r}; it has {', '.join(names) or 'none'}")
    return scene.actors[name]


def as_it_stands(scene: Scene, name: str) -> Look:
    """With the shadow that was fitted to it, which is right only while it keeps its heading."""
    track, node = actor_named(scene, name).track, scene.actors[name].node
    centres_m = track.path.positions_m
    clearance_m = np.median(centres_m[:, 2] - scene.terrain.height_m(centres_m[:, :2])) - track.size_m[2] / 2
    clearance_m = float(np.clip(clearance_m, -_MOST_CLEARANCE_M, _MOST_CLEARANCE_M))
    return Look(track.label, track.size_m, node, light_along(scene, track.path), clearance_m, pace_m_s(track.path))


def look_of(scene: Scene, name: str) -> Look:
    """An actor of any scene, with a contact shadow in place of its own and of the road that was fitted with it."""
    return bare_look(scene, name).shadowed()


def bare_look(scene: Scene, name: str) -> Look:
    """With no shadow and no road."""
    look = as_it_stands(scene, name)
    rows, half_m = look.node.visual.rows(), np.divide(look.size_m, 2)
    if not (len(rows) or look.node.lidar.count):
        raise InputError(f"the actor {name!r} was never seen, so it has no look")
    height_m = rows[:, MEAN][:, 2] + half_m[2]
    black, beside = ~rows[:, COLOUR].any(1), (abs(rows[:, :2]) > half_m[:2] + _MARGIN_M).any(1)
    ground = (height_m < _SILL_M) & (black | beside) | (height_m < -look.clearance_m)
    return replace(look, node=Node(look.node.visual.with_rows(rows[~ground]), look.node.lidar))
