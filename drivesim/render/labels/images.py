"""Masks, depth and 2D boxes."""

from collections.abc import Sequence

import numpy as np

from drivesim.raster.drawing import Drawing, Front
from drivesim.render.labels.flow import flow_px
from drivesim.render.labels.legend import FIRST_ACTOR, GROUND_LAYER, STATIC_LAYER, Legend
from drivesim.render.labels.normals import normals
from drivesim.render.labels.silhouettes import body_of, specks, window
from drivesim.render.labels.view import View
from drivesim.scene.graph import Scene
from drivesim.sensors.camera import Camera
from drivesim.state.labels import EGO, Box, ImageBox, ImageLabels
from drivesim.state.world import WorldState

_INVERSE_DEPTH = 3
_ONE_SURFACE = 0.1  # of the depth
_ON_GROUND_M = 0.08
_IN_BOX = (np.indices((16, 16, 8)).reshape(3, -1).T + 0.5) / (16, 16, 8) - 0.5


def label_image(
    scene: Scene, state: WorldState, camera: Camera, legend: Legend, boxes: Sequence[Box], dense: bool, flow_s: float
) -> ImageLabels:
    time_s = state.time_of(camera.name)
    view, bodies = View.of(state, camera, time_s), [body_of(scene.actors[box.name], time_s) for box in boxes]
    parts = [scene.ground.visual.at(time_s), scene.static.visual.at(time_s), *bodies]
    front, depth_m = _surface(view.draw(parts))
    layer, lit = front.layer, True if camera.blind is None else ~camera.blind
    exposure, own = scene.exposures.get(camera.name), np.zeros(layer.shape, bool)
    if exposure and exposure.body and scene.rig.carries(camera):
        own = exposure.body.hidden(camera.width_px, camera.height_px, margin_px=0) & lit
    unknown = own | np.logical_not(lit)
    layer[unknown], depth_m[unknown] = -1, 0

    found = []
    for index in np.flatnonzero(np.bincount(layer[layer >= FIRST_ACTOR])).tolist():
        visible = layer == index
        whole = visible | ((view.draw([parts[index]], index).alpha > 0.5) & lit)
        stray = specks(whole)
        layer[visible & stray] = STATIC_LAYER
        visible, whole = visible & ~stray, whole & ~stray
        if pixels := int(np.count_nonzero(visible)):
            box = boxes[index - FIRST_ACTOR]
            inside = view.project(index, _IN_BOX * box.size_m)[1]
            shares = 1 - pixels / int(np.count_nonzero(whole)), 1 - float(inside.mean())
            found.append(ImageBox(box, _extent_px(visible), _extent_px(whole), pixels, *shares))

    _settle_ground(scene, view, layer, depth_m)
    classes = legend.classes.take(layer)
    classes[own] = EGO
    facing = normals(camera, depth_m, layer) if dense else None
    moves_px = flow_px(scene, state, view, front, depth_m, flow_s) if dense else None
    return ImageLabels(tuple(found), legend.instances.take(layer), classes, depth_m, facing, moves_px, flow_s)


def _surface(drawing: Drawing) -> tuple[Front, np.ndarray]:
    """As for a LiDAR: the mean depth is the less noisy, but at an edge it lies in the air between two surfaces."""
    front, solid = drawing.front(_INVERSE_DEPTH), drawing.alpha > 0.5
    front.layer[~solid] = -1
    mean = drawing.image[_INVERSE_DEPTH] / np.maximum(drawing.alpha, 0.5)
    inverse = np.where(abs(mean - front.value) < _ONE_SURFACE * mean, mean, front.value)
    return front, np.divide(1, inverse, out=np.full_like(inverse, np.inf), where=front.layer >= 0)


def _settle_ground(scene: Scene, view: View, layer: np.ndarray, depth_m: np.ndarray) -> None:
    """The static world paints patches of road. What lies on the terrain is ground."""
    pixels = np.flatnonzero(layer == STATIC_LAYER)
    points_m = view.seen_m(STATIC_LAYER, pixels, depth_m)
    low = np.flatnonzero(points_m[:, 2] < scene.terrain.heights_m.max() + _ON_GROUND_M)
    heights_m = points_m[low, 2] - scene.terrain.height_m(points_m[low, :2])
    layer.flat[pixels[low[heights_m < _ON_GROUND_M]]] = GROUND_LAYER


def _extent_px(mask: np.ndarray) -> tuple[float, float, float, float]:
    rows, columns = window(mask)
    return float(columns.start), float(rows.start), float(columns.stop), float(rows.stop)
