"""Rounding a scene onto the grids that its file codes compactly. No other step of storage loses anything."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from drivesim.scene.coding.spectra import analyse, synthesise
from drivesim.scene.graph import Node, Scene
from drivesim.scene.response import Exposure
from drivesim.scene.snapping.sets import Sight, rounded, snap_lidar, snap_visual

_NEAREST_M = 5.0  # from which a camera is taken to see the world
_ACTORS_AT_M = 6.0  # wherever the log had them, as scenarios move them
_HEIGHT_EXPONENT, _VEIL_EXPONENT = -10, -10
_PATTERN_ROUNDING = 0.4


def snap(scene: Scene) -> Scene:
    """The scene with the same Gaussians in the same order, changed too little to see, and a tenth as large on disk.

    Rows may be dropped, reordered or joined afterwards. A set in which any value is changed is saved as floats again.
    """
    terrain, px_per_rad = scene.terrain, max((camera.fx_px for camera in scene.rig.cameras), default=1000.0)
    off_path = np.ones(terrain.heights_m.shape, bool)
    off_path[terrain.nearest_node(scene.recording.ego.positions_m[:, :2])] = False
    ranges_m = np.hypot(ndimage.distance_transform_edt(off_path) * terrain.spacing_m, _NEAREST_M, dtype=np.float32)

    def world(means_m: np.ndarray) -> np.ndarray:
        return ranges_m[terrain.nearest_node(means_m[:2].T)] / px_per_rad

    def node(node: Node, sight: Sight, level: bool = False) -> Node:
        return Node(snap_visual(node.visual, sight, level), snap_lidar(node.lidar, level))

    dome = snap_visual(scene.sky.visual, lambda means_m: (np.linalg.norm(means_m, axis=0) + 1) / px_per_rad, False)
    return replace(
        scene,
        terrain=replace(terrain, heights_m=rounded(terrain.heights_m, _HEIGHT_EXPONENT)),
        sky=replace(scene.sky, visual=dome),
        ground=node(scene.ground, world, level=True),
        static=node(scene.static, world),
        actors={
            name: replace(actor, node=node(actor.node, lambda _: _ACTORS_AT_M / px_per_rad))
            for name, actor in scene.actors.items()
        },
        exposures={name: _snap_exposure(exposure) for name, exposure in scene.exposures.items()},
    )


def _snap_exposure(exposure: Exposure) -> Exposure:
    pattern, veils = exposure.pattern, exposure.veils
    return replace(
        exposure,
        pattern=None if pattern is None else synthesise(analyse(pattern, _PATTERN_ROUNDING), *pattern.shape[2:]),
        veils=None if veils is None else rounded(veils, _VEIL_EXPONENT),
    )
