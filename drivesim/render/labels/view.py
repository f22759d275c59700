"""Where the layers of a scene stand before a camera, during one readout."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drivesim.geometry.poses import invert, transform
from drivesim.raster.drawing import Drawing
from drivesim.render.camera import draw_camera, part_poses, part_rates
from drivesim.scene.gaussians import Gaussians
from drivesim.sensors.camera import Camera
from drivesim.sensors.pixels import pixel_centres_px, pixel_rays
from drivesim.state.world import WorldState


class View(NamedTuple):
    """Layers are numbered as in a Legend, and -1 is the sky."""

    camera: Camera
    camera_from_layers: np.ndarray
    rates: np.ndarray | None  # of those poses, per second; None for a global shutter

    @classmethod
    def of(cls, state: WorldState, camera: Camera, time_s: float) -> View:
        paths = [track.path for track in state.actors]
        poses = part_poses(state.ego.at(time_s) @ camera.ego_from_sensor, [path.at(time_s) for path in paths])
        rates = part_rates(camera, state.ego, paths, time_s)
        return cls(camera, np.roll(poses, -1, 0), None if rates is None else np.roll(rates, -1, 0))

    def draw(self, parts: Sequence[Gaussians], first_layer: int = 0) -> Drawing:
        layers = slice(first_layer, first_layer + len(parts))
        rates = None if self.rates is None else self.rates[layers]
        return draw_camera(self.camera, parts, self.camera_from_layers[layers], rates=rates)

    def project(self, layer: int, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Camera.project`, for points in a layer's frame, each at the time when the readout meets it."""
        middle_m = transform(self.camera_from_layers[layer].astype(points_m.dtype), points_m)
        pixels_px, inside = self.camera.project(middle_m)
        if self.rates is not None:
            velocities = transform(self.rates[layer], points_m)
            for _ in range(3):
                pixels_px, inside = self.camera.project(middle_m + velocities * self._offsets_s(pixels_px))
        return pixels_px, inside

    def seen_m(self, layer: int, pixels: np.ndarray, depth_m: np.ndarray) -> np.ndarray:
        """The points of a depth image at these flat indices, in a layer's frame."""
        pixels_px, points_m = (
            table(self.camera.grid).reshape(depth_m.size, -1).take(pixels, 0)
            for table in (pixel_centres_px, pixel_rays)
        )
        if layer >= 0:  # the sky travels with the camera, so any depth will do for it
            points_m *= depth_m.take(pixels)[:, None]
        layer_from_camera = invert(self.camera_from_layers[layer]).astype(points_m.dtype)
        found_m = transform(layer_from_camera, points_m)
        if self.rates is not None:
            moves_m = transform(self.rates[layer], found_m) * self._offsets_s(pixels_px)
            found_m = transform(layer_from_camera, points_m - moves_m)
        return found_m

    def _offsets_s(self, pixels_px: np.ndarray) -> np.ndarray:
        return self.camera.offsets_s(pixels_px)[..., None]
