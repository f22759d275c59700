"""Optical flow: where each pixel's point is a moment later, whether it is hidden by then or not."""

import numpy as np

from drivesim.geometry.poses import transform
from drivesim.raster.drawing import Front
from drivesim.render.labels.legend import FIRST_ACTOR
from drivesim.render.labels.view import View, pixel_grid
from drivesim.scene.gaussians import MEAN
from drivesim.scene.graph import Scene
from drivesim.state.world import WorldState


def flow_px(
    scene: Scene, state: WorldState, view: View, front: Front, depth_m: np.ndarray, flow_s: float
) -> np.ndarray:
    """float32 [height, width, 2]. It is 0 where the depth is, and NaN for a point that ends up behind the lens."""
    camera, time_s = view.camera, state.time_of(view.camera.name)
    later = View.of(state, camera, time_s + flow_s)
    centres_px, rays_m = (table.reshape(depth_m.size, -1) for table in pixel_grid(camera.grid))
    layers, depths_m = front.layer.ravel(), depth_m.ravel()
    moves_px = np.zeros((depth_m.size, 2), np.float32)
    for layer in (np.flatnonzero(np.bincount(layers + 1)) - 1).tolist():
        pixels = np.flatnonzero((layers == layer) & (depths_m > 0))
        starts_px, points_m = centres_px.take(pixels, 0), rays_m.take(pixels, 0)
        if layer >= 0:  # the sky travels with the camera, so any depth will do for it
            points_m *= depths_m[pixels, None]
        points_m = view.in_layer(layer, starts_px, points_m)
        if layer >= FIRST_ACTOR:
            body = scene.actors[state.actors[layer - FIRST_ACTOR].name].node.visual
            if body.deformation:
                strides_m = body.at(time_s + flow_s).rows()[:, MEAN] - body.at(time_s).rows()[:, MEAN]
                points_m += strides_m[front.gaussian.ravel()[pixels]]
        ends_px, inside = later.project(layer, points_m)
        gone = np.flatnonzero(~inside)
        ends_px[gone[camera.depth_m(transform(later.camera_from_layers[layer], points_m[gone])) <= 1e-3]] = np.nan
        moves_px[pixels] = ends_px - starts_px
    return moves_px.reshape(*depth_m.shape, 2)
