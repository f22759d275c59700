"""From the layers of a drawing to classes and instances."""

from typing import NamedTuple

import numpy as np

from drivesim.scene.graph import Scene
from drivesim.state.labels import EMPTY, GROUND, NO_INSTANCE, STATIC, class_of
from drivesim.state.world import WorldState

GROUND_LAYER, STATIC_LAYER, FIRST_ACTOR = range(3)


class Legend(NamedTuple):
    """By layer: the ground, the static world and each of a state's actors. The last entry, -1, is for no layer."""

    instances: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, scene: Scene, state: WorldState) -> Legend:
        numbers = scene.instances
        instances = [NO_INSTANCE, NO_INSTANCE, *(numbers[track.name] for track in state.actors), NO_INSTANCE]
        classes = [GROUND, STATIC, *(class_of(track.label) for track in state.actors), EMPTY]
        return cls(np.array(instances, np.uint16), np.array(classes, np.uint8))

    @property
    def actor_instances(self) -> list[int]:
        return self.instances[FIRST_ACTOR:-1].tolist()
