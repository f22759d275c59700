"""Images."""

from collections.abc import Sequence

import numpy as np
from numba import float32

from drivesim.compute.buffers import scratch
from drivesim.compute.jit import inline, kernel
from drivesim.compute.threads import parallel_for
from drivesim.geometry.poses import invert, pose
from drivesim.raster.drawing import Drawing, Layer
from drivesim.raster.pinhole import pixel_rays
from drivesim.render.formulas import camera as formulas
from drivesim.scene.gaussians import Gaussians
from drivesim.scene.graph import Scene
from drivesim.scene.response import NEUTRAL_EXPOSURE
from drivesim.sensors.camera import Camera
from drivesim.state.weather import Weather
from drivesim.state.world import WorldState
from drivesim.weather.fog import seen_through

_develop = inline(formulas.develop)


def draw_camera(
    camera: Camera, parts: Sequence[Gaussians], camera_from_parts: np.ndarray, extinction_per_m: float = 0.0
) -> Drawing:
    settings = formulas.settings(camera, camera_from_parts, extinction_per_m)
    layers = [Layer(part.groups, part.count, row) for part, row in zip(parts, settings, strict=True)]
    planes = scratch((formulas.CHANNELS + 1, camera.height_px, camera.width_px))
    rays = pixel_rays(camera.width_px, camera.height_px)
    return Drawing(formulas.projector(extinction_per_m > 0), formulas.BLENDER, layers, rays, planes[:-1], planes[-1])


def part_poses(world_from_camera: np.ndarray, world_from_actors: Sequence[np.ndarray]) -> np.ndarray:
    """camera_from_part for the sky, the ground, the static world and then each actor."""
    dome = pose(translation_m=world_from_camera[:3, 3])
    return invert(world_from_camera) @ np.array([dome, np.eye(4), np.eye(4), *world_from_actors])


def _parts(scene: Scene, state: WorldState, camera: Camera) -> tuple[list[Gaussians], np.ndarray]:
    """What there is to draw, the sky first, and each one's camera_from_part."""
    time_s = state.time_of(camera.name)
    nodes = [scene.ground, scene.static, *(scene.actors[track.name].node for track in state.actors)]
    poses = part_poses(state.ego.at(time_s) @ camera.ego_from_sensor, [t.path.at(time_s) for t in state.actors])
    return [scene.sky.visual, *(node.visual for node in nodes)], poses


def render_depth(scene: Scene, state: WorldState, camera: Camera) -> np.ndarray:
    """float32 [height, width], in metres along the camera's axis. It is inf where the sky fills most of a pixel."""
    parts, poses = _parts(scene, state, camera)
    drawing = draw_camera(camera, parts[1:], poses[1:])
    depth_m = np.full_like(drawing.alpha, np.inf)
    return np.divide(drawing.alpha, drawing.image[3], out=depth_m, where=drawing.alpha > 0.5)


def render_image(scene: Scene, state: WorldState, camera: Camera, weather: Weather) -> np.ndarray:
    """uint8 [height, width, 3], sRGB."""
    time_s, extinction_per_m = state.time_of(camera.name), weather.extinction_per_m
    drawing = draw_camera(camera, *_parts(scene, state, camera), extinction_per_m)
    sky = seen_through(scene.sky.colour, scene.sky.visual.radius_m or 1e9, extinction_per_m)  # no dome: far
    exposure = scene.exposures[camera.name].at(time_s) if camera.name in scene.exposures else NEUTRAL_EXPOSURE
    image = np.empty((camera.height_px, camera.width_px, 3), np.uint8)
    tone = np.array([*sky, *exposure], np.float32).reshape(3, 3)
    parallel_for(_quantise, camera.height_px, drawing.image, drawing.alpha, tone, image, grain=128)
    return image


@kernel
def _quantise(
    first: int, last: int, planes: np.ndarray, alpha: np.ndarray, tone: np.ndarray, image: np.ndarray
) -> None:
    line = np.empty((3, alpha.shape[1]), np.uint8)
    for y in range(first, last):
        for c in range(3):
            sky, gain, offset = tone[0, c], tone[1, c], tone[2, c]
            for x in range(alpha.shape[1]):
                value = _develop(planes[c, y, x], alpha[y, x], sky, gain, offset) * float32(255) + float32(0.5)
                line[c, x] = np.int32(min(max(value, float32(0)), float32(255)))
        pixels = image[y].reshape(-1)
        for x in range(alpha.shape[1]):
            pixels[3 * x], pixels[3 * x + 1], pixels[3 * x + 2] = line[0, x], line[1, x], line[2, x]
