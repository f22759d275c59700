"""Drawing a scene's Gaussians through a camera."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drivesim.compute.buffers import scratch
from drivesim.geometry.poses import invert, pose
from drivesim.geometry.trajectory import Trajectory, all_at
from drivesim.raster.drawing import Drawing, Layer
from drivesim.raster.pinhole import pixel_rays
from drivesim.render.detail.choice import Sight, pieces
from drivesim.render.formulas import camera as formulas
from drivesim.render.formulas.camera import Climate, Stage
from drivesim.render.formulas.optics import Blur
from drivesim.scene.gaussians import Gaussians, standing
from drivesim.scene.graph import Scene
from drivesim.sensors.camera import Camera
from drivesim.state.world import WorldState


class Look(NamedTuple):
    """What the weather does to Gaussians before they are blended."""

    stage: Stage = Stage.RECORDED
    climate: Climate | None = None  # from the FOGGED stage on
    mattes: Sequence[np.ndarray] = ()  # one for each part, from the EVENED stage on
    blur: Blur | None = None


AS_RECORDED = Look()


def draw_camera(
    camera: Camera,
    parts: Sequence[Gaussians],
    camera_from_parts: np.ndarray,
    look: Look = AS_RECORDED,
    observed: bool = False,
    rates: np.ndarray | None = None,
    chosen: Sequence[np.ndarray] = (),
    thrift: Sequence[float] | float = 0.0,
) -> Drawing:
    """Red, green, blue and inverse depth; or with `observed`, in place of the last, how well the log saw it.

    `rates` are from `part_rates`. Without them, everything stands still while the shutter is open. `chosen`
    lists the groups to draw of each part. In training, `thrift` weighs each one's `pinhole.haziness`.
    """
    setbacks_m, blender = [part.setback_m for part in parts], formulas.blender(look.stage)
    settings = formulas.settings(camera, camera_from_parts, rates, setbacks_m, look.blur, look.climate, thrift)
    layers = [
        Layer(
            (part.groups, look.mattes[k]) if look.mattes else part.groups, part.count, settings[k], *chosen[k : k + 1]
        )
        for k, part in enumerate(parts)
    ]
    planes = scratch((blender.channels + 1, camera.height_px, camera.width_px))
    projector = formulas.projector(look.stage, observed, camera.is_pinhole and not look.blur)
    return Drawing(projector, blender, layers, pixel_rays(camera.width_px, camera.height_px), planes[:-1], planes[-1])


def part_poses(world_from_camera: np.ndarray, world_from_actors: Sequence[np.ndarray]) -> np.ndarray:
    """camera_from_part for the sky, the ground, the static world and then each actor."""
    dome = pose(translation_m=world_from_camera[:3, 3])
    return invert(world_from_camera) @ np.array([dome, np.eye(4), np.eye(4), *world_from_actors])


def part_rates(
    camera: Camera, ego: Trajectory, actors: Sequence[Trajectory], time_s: float, exposure_s: float = 0.0
) -> np.ndarray | None:
    """The change per second of `part_poses` while the shutter is open. None if that takes no time."""
    if not (camera.readout_s or exposure_s):
        return None
    open_s = max(camera.readout_s + exposure_s, 1e-4)
    ends = all_at([ego, *actors], np.array([time_s - open_s / 2, time_s + open_s / 2]))
    first, last = (part_poses(ends[0, k] @ camera.ego_from_sensor, list(ends[1:, k])) for k in (0, 1))
    return (last - first) / open_s


def draw_world(
    scene: Scene, state: WorldState, camera: Camera, time_s: float, look: Look = AS_RECORDED, depth: bool = False
) -> Drawing:
    """With how well the log observed each pixel; or with inverse `depth`, and then without the sky."""
    nodes = [scene.ground, scene.static, *(scene.actors[track.name].node for track in state.actors)]
    parts, paths = [scene.sky.visual, *(node.visual for node in nodes)], [track.path for track in state.actors]
    ego, *actors = all_at([state.ego, *paths], time_s)
    poses, exposure_s = part_poses(ego @ camera.ego_from_sensor, actors), look.blur.exposure_s if look.blur else 0.0
    rates = part_rates(camera, state.ego, paths, time_s, exposure_s)
    changes = np.zeros_like(poses) if rates is None else rates * (camera.readout_s + exposure_s)
    sight = Sight.of(camera, scene.rig.cameras)
    found = [
        (k, piece)
        for k in range(int(depth), len(parts))
        for piece in pieces(parts[k], look.mattes[k] if look.mattes else None, sight, poses[k], changes[k])
    ]
    owners, chosen = [k for k, _ in found], [piece.chosen for _, piece in found]
    parts = standing([piece.gaussians for _, piece in found], time_s, chosen)
    look = look._replace(mattes=[piece.matte for _, piece in found if piece.matte is not None])
    return draw_camera(camera, parts, poses[owners], look, not depth, None if rates is None else rates[owners], chosen)


def render_depth(scene: Scene, state: WorldState, camera: Camera) -> np.ndarray:
    """float32 [height, width], in metres as `Camera.depth_m`. It is inf where the sky fills most of a pixel."""
    scene, state, _ = scene.near(state)[0]
    drawing = draw_world(scene, state, camera, state.time_of(camera.name), depth=True)
    depth_m = np.full_like(drawing.alpha, np.inf)
    np.divide(drawing.alpha, drawing.image[3], out=depth_m, where=drawing.alpha > 0.5)
    return depth_m if camera.blind is None else np.where(camera.blind, np.inf, depth_m)
