"""A logged camera's blur, laid over a sharp drawing. Reconstruction fits through it, and rendering puts it back."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from drivesim.compute import gpu
from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import invert, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.render.camera import draw_world
from drivesim.render.spreading import TILE_PX, spread, tile_counts
from drivesim.scene.graph import Scene
from drivesim.scene.response import Exposure
from drivesim.scene.smear import AXES, DEGREES, SWEEP, TIME, instants
from drivesim.sensors.camera import Camera
from drivesim.state.world import WorldState

_FARTHEST_PX = 48  # that light is moved
_TOE = np.float32(0.06)  # the square of an sRGB value plus this is nearly its light
_STEP = 1e-3  # in radians, for derivatives
_MOMENT_S = 0.01
_BOX_MARGIN_M = 0.6


def _tile_grid(camera: Camera) -> Camera:
    """With about one pixel for each tile."""
    return camera.resized(*tile_counts(camera.width_px, camera.height_px))


def shake_fields(camera: Camera, pixels_px: np.ndarray, turns: bool) -> np.ndarray:
    """[..., 2, AXES]: how far pixel positions [..., 2] move along each axis of a path. That of time is left at 0."""
    rays, fields = camera.unproject(pixels_px), np.zeros((*pixels_px.shape, AXES), np.float32)
    for k, axis in enumerate(((0, 1, 0), (-1, 0, 0), (0, 0, 1))):
        fields[..., k] = (camera.project(rays + _STEP * np.cross(axis, rays))[0] - camera.project(rays)[0]) / _STEP
    if not turns:
        fields[..., :2] = np.diag([camera.fx_px, camera.fy_px])
    return fields


def flows_px_s(
    camera: Camera, points_m: np.ndarray, ego: Trajectory, tracks: Sequence[Track], time_s: float
) -> np.ndarray:
    """How fast points [N, 3] in a camera's frame cross its image. Those in a track's box move with it."""
    times_s = time_s + _MOMENT_S * np.array([-0.5, 0.5])
    camera_from_world = invert(ego.at(times_s) @ camera.ego_from_sensor)
    later_m = transform(camera_from_world[1] @ invert(camera_from_world[0]), points_m)
    for track in tracks:
        before, after = camera_from_world @ track.path.at(times_s)
        if before[2, 3] > -max(track.size_m):
            in_box_m = transform(invert(before), points_m)
            inside = (abs(in_box_m) < np.add(track.size_m, (2 * _BOX_MARGIN_M, 2 * _BOX_MARGIN_M, 0)) / 2).all(1)
            later_m[inside] = transform(after, in_box_m[inside])
    return (camera.project(later_m)[0] - camera.project(points_m)[0]) / _MOMENT_S


@lru_cache(maxsize=32)
def _tiles(grid: tuple, turns: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rays and the `shake_fields` of the tiles of a Camera.grid."""
    camera = Camera("", np.eye(4), *grid)
    middles_px = np.minimum(_tile_grid(camera).pixel_centres_px() * TILE_PX, grid[:2])
    return camera.unproject(middles_px).reshape(-1, 3), shake_fields(camera, middles_px, turns)


def tile_fields(
    camera: Camera,
    turns: bool,
    inverse_depth: np.ndarray | None,
    ego: Trajectory,
    tracks: Sequence[Track],
    time_s: float,
) -> np.ndarray:
    """[rows, columns, 2, AXES]: `shake_fields`, with the flow of time if there is a depth for each tile."""
    rays, fields = _tiles(camera.grid, turns)
    if inverse_depth is not None:
        fields, points_m = fields.copy(), rays / np.clip(inverse_depth, 1e-3, 1).reshape(-1, 1)
        fields[..., TIME] = flows_px_s(camera, points_m, ego, tracks, time_s).reshape(fields.shape[:3])
    return fields


def clouds_px(camera: Camera, fields: np.ndarray, path: np.ndarray, circle_rad: float) -> list[np.ndarray]:
    """What to `blur` an image by: the streaks of its `tile_fields`, then the circle of confusion."""
    if camera.width_px < TILE_PX[0] or camera.height_px < TILE_PX[1]:
        return []
    return ([_streaks_px(fields, path)] if path.any() else []) + (
        [_disc_px(circle_rad * camera.fx_px)] if circle_rad else []
    )


def _streaks_px(fields: np.ndarray, path: np.ndarray) -> np.ndarray:
    """[rows, columns, points, 2], about a pixel apart."""
    terms_px = fields.reshape(-1, AXES) @ path.T.astype(np.float32)
    count = int(np.clip(np.quantile(2 * abs(terms_px) @ np.arange(DEGREES), 0.95), 3, _FARTHEST_PX))
    points_px = (terms_px @ instants(count).T).clip(-_FARTHEST_PX, _FARTHEST_PX)
    return np.ascontiguousarray(points_px.reshape(*fields.shape[:3], count).mT)


def _disc_px(diameter_px: float) -> np.ndarray:
    """[1, 1, points, 2], spread evenly like a sunflower's seeds, and each with its opposite."""
    count = int(np.clip(diameter_px, 2, 20) ** 2)
    seeds = np.sqrt((np.arange(count) + 0.5) / count) * np.exp(1j * np.pi * (3 - 5**0.5) * np.arange(count))
    half_px = min(diameter_px / 2, _FARTHEST_PX) * np.stack([seeds.real, seeds.imag], 1)
    return np.concatenate([half_px, -half_px])[None, None]


def blur(colours: np.ndarray, clouds: Sequence[np.ndarray], linear: bool) -> None:
    """`spread` planes over each cloud in turn, in place. With `linear`, they are sRGB and their light is spread."""
    if linear:
        np.square(np.add(colours, _TOE, colours), colours)
    for points_px in clouds:
        spread(colours, points_px, colours)
    if linear:
        np.subtract(np.sqrt(colours, colours), _TOE, colours)


def blur_as_logged(
    colours: np.ndarray, scene: Scene, state: WorldState, camera: Camera, exposure: Exposure, share: float, srgb: bool
) -> None:
    """In place, with the shake of the image nearest in time. Streaks follow how the car and the actors move now."""
    if not (share and (smear := exposure.smear)):
        return
    time_s, inverse_depth = state.time_of(camera.name), None
    path = smear.paths[abs(exposure.times_s - time_s).argmin()]
    if path[SWEEP, TIME]:
        inverse_depth = gpu.hosted(draw_world(scene, state, _tile_grid(camera), time_s, depth=True).image[3])
    fields = tile_fields(camera, smear.turns, inverse_depth, state.ego, state.actors, time_s)
    hosted = gpu.hosted(colours)
    blur(hosted, clouds_px(camera, fields, share * path, share * smear.circle_rad), srgb and smear.linear)
    if hosted is not colours:
        colours[:] = gpu.placed(hosted)
