"""A scene at one instant, or one actor, as a plain list of Gaussians in the axes of a PLY file."""

import numpy as np

from drivesim.geometry.poses import invert, pose, transform
from drivesim.scene.edits.looks import Look
from drivesim.scene.gaussians import MEAN
from drivesim.scene.graph import Scene
from drivesim.scene.splats.axes import moved, upright_from_file
from drivesim.scene.splats.note import Box, Layers, Note
from drivesim.state.world import WorldState
from drivesim.writers.export.tour import placed_nodes

_FILE_FROM_WORLD = invert(upright_from_file())
_DOME_MARGIN = 1.5


def scene_splats(scene: Scene, state: WorldState) -> tuple[np.ndarray, Note]:
    time_s, placed = state.time_s, placed_nodes(scene, state.actors, state.time_s)
    parts = [moved(node.visual.at(time_s).rows(), _FILE_FROM_WORLD @ where) for node, where in placed]

    # The dome cannot follow another program's camera, so it stands around ours. It is only as large as it must be,
    # since viewers clip what is far off, and frame all that they load.
    mounts_m = [camera.ego_from_sensor[:3, 3] for camera in scene.rig.cameras] or [np.zeros(3)]
    eye_m, dome = transform(_FILE_FROM_WORLD @ state.ego.at(time_s), mounts_m[0]), scene.sky.visual.rows()
    reach_m = max(np.linalg.norm(rows[:, MEAN] - eye_m, axis=1).max(initial=100) for rows in parts)
    scale = _DOME_MARGIN * reach_m / np.linalg.norm(dome[:, MEAN], axis=1).min() if len(dome) else 1.0
    layers = Layers(
        sky=len(dome),
        ground=len(parts[0]),
        setback_m=scene.ground.visual.setback_m,
        sky_colour=scene.sky.colour,
        dome_centre_m=eye_m.tolist(),
        dome_scale=scale,
    )
    dome = moved(dome, pose(translation_m=eye_m) @ _FILE_FROM_WORLD, scale)
    return np.concatenate([dome, *parts]), Note(layers=layers)


def actor_splats(look: Look, time_s: float) -> tuple[np.ndarray, Note]:
    rows = moved(look.node.visual.at(time_s).rows(), _FILE_FROM_WORLD)
    return rows, Note(box=Box(size_m=look.size_m, clearance_m=look.clearance_m))
