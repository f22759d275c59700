"""Images."""

from collections.abc import Sequence

import numpy as np

from drivesim.compute.buffers import scratch
from drivesim.geometry.poses import invert, pose
from drivesim.raster.drawing import Drawing, Layer
from drivesim.raster.pinhole import pixel_rays
from drivesim.render.formulas import camera as formulas
from drivesim.render.image import record
from drivesim.scene.gaussians import Gaussians
from drivesim.scene.graph import Scene
from drivesim.scene.response import Exposure, tone_table
from drivesim.sensors.camera import Camera
from drivesim.state.weather import Weather
from drivesim.state.world import WorldState
from drivesim.weather.fog import seen_through

_SKY_RANGE_M = 5000.0


def draw_camera(
    camera: Camera,
    parts: Sequence[Gaussians],
    camera_from_parts: np.ndarray,
    extinction_per_m: float = 0.0,
    observed: bool = False,
) -> Drawing:
    """Red, green, blue and inverse depth; or with `observed`, in place of the last, how well the log saw it."""
    settings = formulas.settings(camera, camera_from_parts, [part.setback_m for part in parts], extinction_per_m)
    layers = [Layer(part.groups, part.count, row) for part, row in zip(parts, settings, strict=True)]
    planes = scratch((formulas.CHANNELS + 1, camera.height_px, camera.width_px))
    rays = pixel_rays(camera.width_px, camera.height_px)
    return Drawing(
        formulas.projector(extinction_per_m > 0, observed), formulas.BLENDER, layers, rays, planes[:-1], planes[-1]
    )


def part_poses(world_from_camera: np.ndarray, world_from_actors: Sequence[np.ndarray]) -> np.ndarray:
    """camera_from_part for the sky, the ground, the static world and then each actor."""
    dome = pose(translation_m=world_from_camera[:3, 3])
    return invert(world_from_camera) @ np.array([dome, np.eye(4), np.eye(4), *world_from_actors])


def _parts(scene: Scene, state: WorldState, camera: Camera) -> tuple[list[Gaussians], np.ndarray]:
    """What there is to draw, the sky first, and each one's camera_from_part."""
    time_s = state.time_of(camera.name)
    nodes = [scene.ground, scene.static, *(scene.actors[track.name].node for track in state.actors)]
    poses = part_poses(state.ego.at(time_s) @ camera.ego_from_sensor, [t.path.at(time_s) for t in state.actors])
    return [scene.sky.visual, *(node.visual.at(time_s) for node in nodes)], poses


def render_depth(scene: Scene, state: WorldState, camera: Camera) -> np.ndarray:
    """float32 [height, width], in metres along the camera's axis. It is inf where the sky fills most of a pixel."""
    parts, poses = _parts(scene, state, camera)
    drawing = draw_camera(camera, parts[1:], poses[1:])
    depth_m = np.full_like(drawing.alpha, np.inf)
    return np.divide(drawing.alpha, drawing.image[3], out=depth_m, where=drawing.alpha > 0.5)


def render_image(scene: Scene, state: WorldState, camera: Camera, weather: Weather) -> tuple[np.ndarray, np.ndarray]:
    """The sRGB image as uint8 [height, width, 3], and how well the log observed each pixel, from 0 to 1."""
    extinction_per_m, exposure = weather.extinction_per_m, scene.exposures.get(camera.name) or Exposure.ideal()
    drawing = draw_camera(camera, *_parts(scene, state, camera), extinction_per_m, observed=True)
    sky = np.array(seen_through(scene.sky.colour, _SKY_RANGE_M, extinction_per_m))
    tone = tone_table(sky, exposure.at(state.time_of(camera.name)), exposure.shading, camera.width_px)
    return record(drawing, tone, exposure.pattern), drawing.image[3].copy()
