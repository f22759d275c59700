"""Masks, depth and 2D boxes."""

from collections.abc import Sequence

import numpy as np

from drivesim.render.labels.flow import flow_px
from drivesim.render.labels.legend import FIRST_ACTOR, Legend
from drivesim.render.labels.normals import normals
from drivesim.render.labels.view import View
from drivesim.scene.gaussians import COLOUR, MEAN, OPACITY, Gaussians
from drivesim.scene.graph import Scene
from drivesim.sensors.camera import Camera
from drivesim.state.labels import EGO, Box, ImageBox, ImageLabels
from drivesim.state.world import WorldState

_INVERSE_DEPTH = 3
_ONE_SURFACE = 0.1  # of the depth
_IN_BOX = (np.indices((16, 8, 8)).reshape(3, -1).T + 0.5) / (16, 8, 8) - 0.5


def label_image(
    scene: Scene, state: WorldState, camera: Camera, legend: Legend, boxes: Sequence[Box], dense: bool, flow_s: float
) -> ImageLabels:
    time_s = state.time_of(camera.name)
    bodies = [_without_shadow(scene, track.name, time_s) for track in state.actors]
    view = View.of(state, camera, time_s)
    drawing = view.draw([scene.ground.visual.at(time_s), scene.static.visual.at(time_s), *bodies])
    front = drawing.front(_INVERSE_DEPTH)
    layer = front.layer
    # As for a LiDAR: the mean is the less noisy, but at an edge it lies in the air between two surfaces.
    mean = drawing.image[_INVERSE_DEPTH] / np.maximum(drawing.alpha, 1e-6)
    inverse = np.where(abs(mean - front.value) < _ONE_SURFACE * mean, mean, front.value)
    depth_m = np.divide(1, inverse, out=np.full_like(inverse, np.inf), where=layer >= 0)

    exposure, own = scene.exposures.get(camera.name), np.zeros(layer.shape, bool)
    if exposure and exposure.body and scene.rig.carries(camera):
        own = exposure.body.hidden(camera.width_px, camera.height_px, margin_px=0)
        layer[own], depth_m[own] = -1, 0
    if camera.blind is not None:
        layer[camera.blind], depth_m[camera.blind], own[camera.blind] = -1, 0, False
    classes = legend.classes[layer]
    classes[own] = EGO

    shown, found = np.bincount(layer[layer >= FIRST_ACTOR]), []
    for index in np.flatnonzero(shown).tolist():
        box, visible = boxes[index - FIRST_ACTOR], layer == index
        whole = visible | (view.draw([bodies[index - FIRST_ACTOR]], index).alpha > 0.5)
        _, inside = view.project(index, _IN_BOX * box.size_m)
        shares = 1 - float(shown[index] / np.count_nonzero(whole)), 1 - float(inside.mean())
        found.append(ImageBox(box, _extent_px(visible), _extent_px(whole), int(shown[index]), *shares))

    facing = moves_px = None
    if dense:
        facing = normals(camera, depth_m, layer)
        moves_px = flow_px(scene, state, view, front, depth_m, flow_s)
    return ImageLabels(tuple(found), legend.instances[layer], classes, depth_m, facing, moves_px, flow_s)


def _without_shadow(scene: Scene, name: str, time_s: float) -> Gaussians:
    """A vehicle carries its shadow as black Gaussians on the ground. They are made clear, so that numbers hold."""
    actor = scene.actors[name]
    body = actor.node.visual.at(time_s)
    groups = body.groups.copy()
    low = groups[:, MEAN.stop - 1] < -actor.track.size_m[2] / 4
    groups[:, OPACITY][low & (groups[:, COLOUR].max(1) < 1e-3)] = -30
    return Gaussians(groups, body.count)


def _extent_px(mask: np.ndarray) -> tuple[float, float, float, float]:
    rows = np.flatnonzero(mask.any(1))
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(0))
    return float(columns[0]), float(rows[0]), float(columns[-1] + 1), float(rows[-1] + 1)
