"""What each ray of a LiDAR meets."""

import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.render.formulas.lidar import RANGE
from drivesim.render.labels.legend import Legend
from drivesim.render.lidar import WORLD, Sector, draw_sector, sectors
from drivesim.scene.graph import Scene
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import RangeImage
from drivesim.state.labels import SweepLabels
from drivesim.state.world import WorldState


def label_sweep(scene: Scene, state: WorldState, lidar: Lidar, legend: Legend, clear: RangeImage) -> SweepLabels:
    nodes = [scene.ground, scene.static, *(scene.actors[track.name].node for track in state.actors)]
    parts, paths = [node.lidar for node in nodes], [WORLD, WORLD, *(track.path for track in state.actors)]

    def layers(sector: Sector) -> np.ndarray:
        drawing = draw_sector(sector, state.ego, state.time_of(lidar.name), parts, paths, sector.unmeasured)
        solid = (drawing.alpha > 0.5) | (clear.range_m[:, sector.columns] > 0)  # a thin cover may still echo
        return np.where(solid, drawing.front(RANGE).layer, -1)

    layer = np.hstack(parallel_map(layers, sectors(lidar)))
    return SweepLabels(legend.instances[layer], legend.classes[layer])
