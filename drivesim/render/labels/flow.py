"""Optical flow: where each pixel's point is a moment later, whether it is hidden by then or not."""

import numpy as np

from drivesim.geometry.poses import transform
from drivesim.raster.drawing import Front
from drivesim.render.labels.legend import FIRST_ACTOR
from drivesim.render.labels.view import View
from drivesim.scene.gaussians import MEAN
from drivesim.scene.graph import Scene
from drivesim.sensors.pixels import pixel_centres_px
from drivesim.state.world import WorldState


def flow_px(
    scene: Scene, state: WorldState, view: View, front: Front, depth_m: np.ndarray, flow_s: float
) -> np.ndarray:
    """float32 [height, width, 2]. It is 0 where the depth is, and NaN for a point that ends up behind the lens."""
    camera, time_s = view.camera, state.time_of(view.camera.name)
    later = View.of(state, camera, time_s + flow_s)
    centres_px, moves_px = pixel_centres_px(camera.grid).reshape(-1, 2), np.zeros((depth_m.size, 2), np.float32)
    for layer in (np.flatnonzero(np.bincount(front.layer.ravel() + 1)) - 1).tolist():
        pixels = np.flatnonzero((front.layer == layer) & (depth_m > 0))
        points_m = view.seen_m(layer, pixels, depth_m)
        if layer >= FIRST_ACTOR:
            body = scene.actors[state.actors[layer - FIRST_ACTOR].name].node.visual
            if body.deformation:
                strides_m = body.at(time_s + flow_s).rows()[:, MEAN] - body.at(time_s).rows()[:, MEAN]
                points_m += strides_m[front.gaussian.ravel()[pixels]]
        ends_px, inside = later.project(layer, points_m)
        gone = np.flatnonzero(~inside)
        ends_px[gone[camera.depth_m(transform(later.camera_from_layers[layer], points_m[gone])) <= 1e-3]] = np.nan
        moves_px[pixels] = ends_px - centres_px.take(pixels, 0)
    return moves_px.reshape(*depth_m.shape, 2)
