"""Images."""

from collections.abc import Sequence

import numpy as np

from drivesim.compute.buffers import scratch
from drivesim.geometry.poses import invert, pose
from drivesim.geometry.trajectory import Trajectory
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
_SAME_MOUNT = 0.05  # in metres and radians: more than calibration moves a camera


def draw_camera(
    camera: Camera,
    parts: Sequence[Gaussians],
    camera_from_parts: np.ndarray,
    extinction_per_m: float = 0.0,
    observed: bool = False,
    rates: np.ndarray | None = None,
) -> Drawing:
    """Red, green, blue and inverse depth; or with `observed`, in place of the last, how well the log saw it.

    `rates` are from `part_rates`. Without them, everything stands still during the readout.
    """
    settings = formulas.settings(camera, camera_from_parts, rates, [part.setback_m for part in parts], extinction_per_m)
    layers = [Layer(part.groups, part.count, row) for part, row in zip(parts, settings, strict=True)]
    planes = scratch((formulas.CHANNELS + 1, camera.height_px, camera.width_px))
    rays = pixel_rays(camera.width_px, camera.height_px)
    projector = formulas.projector(extinction_per_m > 0, observed, camera.is_pinhole)
    return Drawing(projector, formulas.BLENDER, layers, rays, planes[:-1], planes[-1])


def part_poses(world_from_camera: np.ndarray, world_from_actors: Sequence[np.ndarray]) -> np.ndarray:
    """camera_from_part for the sky, the ground, the static world and then each actor."""
    dome = pose(translation_m=world_from_camera[:3, 3])
    return invert(world_from_camera) @ np.array([dome, np.eye(4), np.eye(4), *world_from_actors])


def part_rates(camera: Camera, ego: Trajectory, actors: Sequence[Trajectory], time_s: float) -> np.ndarray | None:
    """The change per second of `part_poses` during the readout. None for a global shutter."""
    if not camera.readout_s:
        return None
    first, last = (
        part_poses(ego.at(end_s) @ camera.ego_from_sensor, [path.at(end_s) for path in actors])
        for end_s in (time_s - camera.readout_s / 2, time_s + camera.readout_s / 2)
    )
    return (last - first) / camera.readout_s


def _rates(state: WorldState, camera: Camera) -> np.ndarray | None:
    return part_rates(camera, state.ego, [track.path for track in state.actors], state.time_of(camera.name))


def _as_mounted_in_log(scene: Scene, camera: Camera) -> bool:
    logged = scene.rig.sensors.get(camera.name, camera)
    return bool(abs(logged.ego_from_sensor - camera.ego_from_sensor).max() < _SAME_MOUNT)


def _parts(scene: Scene, state: WorldState, camera: Camera) -> tuple[list[Gaussians], np.ndarray]:
    """What there is to draw, the sky first, and each one's camera_from_part."""
    time_s = state.time_of(camera.name)
    nodes = [scene.ground, scene.static, *(scene.actors[track.name].node for track in state.actors)]
    poses = part_poses(state.ego.at(time_s) @ camera.ego_from_sensor, [t.path.at(time_s) for t in state.actors])
    return [scene.sky.visual, *(node.visual.at(time_s) for node in nodes)], poses


def render_depth(scene: Scene, state: WorldState, camera: Camera) -> np.ndarray:
    """float32 [height, width], in metres along the camera's axis. It is inf where the sky fills most of a pixel."""
    (parts, poses), rates = _parts(scene, state, camera), _rates(state, camera)
    drawing = draw_camera(camera, parts[1:], poses[1:], rates=None if rates is None else rates[1:])
    depth_m = np.full_like(drawing.alpha, np.inf)
    return np.divide(drawing.alpha, drawing.image[3], out=depth_m, where=drawing.alpha > 0.5)


def render_image(scene: Scene, state: WorldState, camera: Camera, weather: Weather) -> tuple[np.ndarray, np.ndarray]:
    """The sRGB image as uint8 [height, width, 3], and how well the log observed each pixel, from 0 to 1."""
    extinction_per_m, exposure = weather.extinction_per_m, scene.exposures.get(camera.name) or Exposure.ideal()
    drawing = draw_camera(
        camera, *_parts(scene, state, camera), extinction_per_m, observed=True, rates=_rates(state, camera)
    )
    sky = np.array(seen_through(scene.sky.colour, _SKY_RANGE_M, extinction_per_m))
    tone = tone_table(sky, exposure.at(state.time_of(camera.name)), exposure.shading, camera.width_px)
    image, observed = record(drawing, tone, exposure.pattern), drawing.image[3].copy()
    if exposure.body and _as_mounted_in_log(scene, camera):
        exposure.body.draw(image, observed)
    return image, observed
