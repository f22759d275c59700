"""Changing a scene's actors. Each edit returns a new scene, which shares with the old all that it did not touch.

    look = best_look(scene, "car", side="rear")  # the scene's best-observed car from behind, or else a stock one
    scene = insert(scene, "stalled", look, plan([0.0], [(30.0, 0.0)], 0.0), parked=True)

Other actors keep their instance numbers. See docs/scenarios.md.
"""

from drivesim.scene.edits.choice import SIDES, best_look, best_observed
from drivesim.scene.edits.looks import Look, look_of
from drivesim.scene.edits.operations import clone, insert, move, remove, retime
from drivesim.scene.edits.paths import plan
from drivesim.scene.edits.scanned import splat_look
from drivesim.scene.edits.stock import STOCK, stock

__all__ = [
    "SIDES",
    "STOCK",
    "Look",
    "best_look",
    "best_observed",
    "clone",
    "insert",
    "look_of",
    "move",
    "plan",
    "remove",
    "retime",
    "splat_look",
    "stock",
]
