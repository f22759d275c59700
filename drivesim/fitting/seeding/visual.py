"""Gaussians for cameras: one for every few pixels of a key photo that the earlier ones do not yet cover."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from drivesim.compute.threads import parallel_map
from drivesim.fitting.evidence import Evidence, Photo, belongs, reach_m
from drivesim.fitting.seeding.depth import dense_depth, lidar_depth, sky_mask
from drivesim.geometry.boxes import VEHICLES, Track
from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import invert, transform
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, VISUAL_COLUMNS
from drivesim.scene.rows import facing, visual_rows
from drivesim.sensors.camera import Camera

SKY, GROUND, STATIC, FIRST_ACTOR = range(4)  # the order of the nodes
SKY_RADIUS_M = 5000.0
GROUND_THICKNESS_M = 0.004
_STRIDE_PX = 4
_KEY_DISTANCE_M, _KEY_TURN_RAD, _KEY_INTERVAL_S = 2.5, 0.15, 0.7
_KEYS_REMEMBERED = 24
_ON_GROUND_M = 0.12
_OPACITY = 0.6


@dataclass(frozen=True, eq=False)
class _Key:
    photo: Photo
    grid: Camera
    inverse_depth: np.ndarray
    colours: np.ndarray
    sky: np.ndarray
    hidden: np.ndarray  # by the car's own body


def key_photos(evidence: Evidence) -> list[Photo]:
    """Photos that each show something new. Latest first, as a car sees things closest just before it passes them."""
    keys: list[Photo] = []
    firsts = {photo.camera.name: photo for photo in reversed(evidence.photos)}.values()
    for photo in reversed(evidence.photos):
        if photo in firsts or not any(_alike(photo, key) for key in keys[-_KEYS_REMEMBERED:]):
            keys.append(photo)
    return keys


def _alike(a: Photo, b: Photo) -> bool:
    a_from_b = invert(a.world_from_camera) @ b.world_from_camera
    near = np.linalg.norm(a_from_b[:3, 3]) < _KEY_DISTANCE_M and abs(a.time_s - b.time_s) < _KEY_INTERVAL_S
    return bool(near and a_from_b[2, 2] > np.cos(_KEY_TURN_RAD))


def seed_visual(evidence: Evidence, terrain: HeightField) -> list[np.ndarray]:
    """Rows for the sky, the ground, the static world and each track."""
    for remedy in evidence.remedies:
        evidence = remedy.for_seeding(evidence)
    keys = parallel_map(lambda photo: _key(evidence, terrain, photo), key_photos(evidence))
    nodes = FIRST_ACTOR + len(evidence.tracks)
    seeded: list[dict[int, np.ndarray]] = []
    for key in keys:
        seeded.append(_seed(evidence, terrain, key, seeded[-_KEYS_REMEMBERED:]))
    nothing = np.empty((0, VISUAL_COLUMNS), np.float32)
    rows = [np.concatenate([nothing, *(found[node] for found in seeded if node in found)]) for node in range(nodes)]
    rows[SKY] = _dome(keys)
    return rows


def _key(evidence: Evidence, terrain: HeightField, photo: Photo) -> _Key:
    size = max(photo.camera.width_px // _STRIDE_PX, 2), max(photo.camera.height_px // _STRIDE_PX, 2)
    grid = photo.camera.resized(*size)
    sky = sky_mask(photo, lidar_depth(evidence, photo, photo.camera, sweeps=1) > 0)
    inverse_depth = dense_depth(evidence, terrain, photo, grid)
    colours = cv2.resize(photo.pixels, size, interpolation=cv2.INTER_AREA) / 255
    for remedy in evidence.remedies:
        inverse_depth, colours = remedy.seeded(photo, grid, inverse_depth, colours)
    return _Key(
        photo,
        grid,
        inverse_depth,
        colours / photo.gain,
        cv2.resize(sky.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0.6,
        photo.body.hidden(*size, margin_px=0) if photo.body else np.zeros(size[::-1], bool),
    )


def _seed(
    evidence: Evidence, terrain: HeightField, key: _Key, earlier: list[dict[int, np.ndarray]]
) -> dict[int, np.ndarray]:
    photo, grid = key.photo, key.grid
    eye_m = photo.world_from_camera[:3, 3]
    rays = grid.unproject(grid.pixel_centres_px()).reshape(-1, 3) @ photo.world_from_camera[:3, :3].T
    depths_m = 1 / key.inverse_depth.ravel()
    world_from_node = {GROUND: np.eye(4), STATIC: np.eye(4)}
    nodes = np.full(len(rays), STATIC)
    units = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    for index, world_from_box in evidence.in_sight(photo).items():
        track, world_from_node[FIRST_ACTOR + index] = evidence.tracks[index], world_from_box
        box_from_world, towards_m = invert(world_from_box), world_from_box[:3, 3] - eye_m
        near = np.flatnonzero((units @ towards_m) ** 2 > towards_m @ towards_m - reach_m(track) ** 2)
        start_m, steps = transform(box_from_world, eye_m), rays[near] @ box_from_world[:3, :3].T
        if track.label in VEHICLES:
            depths_m[near] = _stopped_by_body(track, start_m, steps, depths_m[near])
        nodes[near[belongs(track, start_m + steps * depths_m[near, None])]] = FIRST_ACTOR + index
    points_m = eye_m + rays * depths_m[:, None]
    if grid.readout_s:  # each line was seen from its own place
        offsets_s = grid.offsets_s(grid.pixel_centres_px()).ravel()
        points_m += np.outer(offsets_s * (nodes == STATIC), evidence.recording.ego.velocity_m_s(photo.time_s))
    floors_m = terrain.height_m(points_m[:, :2])
    nodes[(nodes == STATIC) & (points_m[:, 2] - floors_m < _ON_GROUND_M)] = GROUND

    on_actors = (nodes >= FIRST_ACTOR).reshape(key.sky.shape)
    fringe = (cv2.dilate(on_actors.astype(np.uint8), np.ones((3, 3))) > 0) & ~on_actors  # has some of their colour
    fresh = ~(key.sky | key.hidden | fringe).ravel() & ~_covered(key, depths_m, nodes, world_from_node, earlier)
    sizes_m, colours, found = 0.6 * depths_m / grid.fx_px, key.colours.reshape(-1, 3), {}
    for node in np.unique(nodes[fresh]).tolist():
        own = fresh & (nodes == node)
        means_m, scales_m = transform(invert(world_from_node[node]), points_m[own]), np.tile(sizes_m[own, None], 3)
        rotations = np.eye(3)
        if node == GROUND:  # flat on the terrain, and as long as its pixel's footprint
            means_m[:, 2], normals = floors_m[own], terrain.normal(means_m[:, :2])
            scales_m[:, 0] /= np.clip(abs(np.vecdot(normals, rays[own])), 0.06, 1)
            scales_m[:, 2], rotations = GROUND_THICKNESS_M, facing(normals, rays[own])
        found[node] = visual_rows(means_m, scales_m, rotations, _OPACITY, colours[own])
    return found


def _stopped_by_body(track: Track, start_m: np.ndarray, steps: np.ndarray, depths_m: np.ndarray) -> np.ndarray:
    """Glass and black paint return few beams, but no ray passes through the core of a vehicle."""
    size_m = np.array(track.size_m)
    for low, high in (((-0.45, -0.44, -0.3), (0.45, 0.44, 0.05)), ((-0.28, -0.36, 0.0), (0.12, 0.36, 0.42))):
        with np.errstate(divide="ignore", invalid="ignore"):
            a, b = (low * size_m - start_m) / steps, (high * size_m - start_m) / steps
        enter_m, leave_m = np.minimum(a, b).max(1), np.maximum(a, b).min(1)
        depths_m = np.where((enter_m < leave_m) & (enter_m > 0.5), np.minimum(depths_m, enter_m), depths_m)
    return depths_m


def _covered(
    key: _Key,
    depths_m: np.ndarray,
    nodes: np.ndarray,
    world_from_node: dict[int, np.ndarray],
    earlier: list[dict[int, np.ndarray]],
) -> np.ndarray:
    """Which pixels already show a seed of their own node, at about their depth and fine enough."""
    grid, covered = key.grid, np.zeros(len(depths_m), np.uint8)
    for node, pose in world_from_node.items():
        if found := [seeds[node] for seeds in earlier if node in seeds]:
            rows = np.concatenate(found)
            points_m = transform(invert(key.photo.world_from_camera) @ pose, rows[:, MEAN])
            pixels_px, inside = grid.project(points_m)
            (u, v), z_m = pixels_px[inside].astype(np.intp).T, points_m[inside, 2]
            pixel = v * grid.width_px + u
            fine = np.exp(rows[inside, LOG_SCALE][:, 1]) * grid.fx_px < 1.2 * z_m
            same = (abs(np.log(z_m / depths_m[pixel])) < 0.35) & ((nodes[pixel] == node) | (node <= STATIC))
            covered[pixel[fine & same & ((node > STATIC) | (nodes[pixel] <= STATIC))]] = 1
    return cv2.blur(covered.reshape(key.sky.shape) * np.float32(1), (3, 3)).ravel() + covered > 0.4


def _dome(keys: list[_Key], count: int = 4000) -> np.ndarray:
    """Evenly spread, in the colour of the nearest sky that was seen; and under the horizon, in that of the ground."""
    z, azimuth_rad = np.linspace(1, -0.5, count), np.arange(count) * np.pi * (3 - np.sqrt(5))
    units = np.stack([np.sqrt(1 - z * z) * np.cos(azimuth_rad), np.sqrt(1 - z * z) * np.sin(azimuth_rad), z], 1)
    rays = [k.grid.unproject(k.grid.pixel_centres_px()[k.sky]) @ k.photo.world_from_camera[:3, :3].T for k in keys]
    colours = np.full((count, 3), (0.86, 0.91, 0.98))
    if sum(map(len, rays)):
        seen, seen_colours = np.concatenate(rays), np.concatenate([key.colours[key.sky] for key in keys])
        gaps, nearest = KDTree(seen / np.linalg.norm(seen, axis=1, keepdims=True)).query(units, 8, eps=0.5)
        trust, usual = np.exp(-gaps[:, :1] / 0.25), np.median(seen_colours, 0)
        colours = usual + (seen_colours[nearest % len(seen)].mean(1) - usual) * trust
    colours[z < -0.03] = np.median(keys[0].colours[~keys[0].hidden][-keys[0].grid.width_px :], 0)
    spacing_m = SKY_RADIUS_M * np.sqrt(2 * np.pi * 1.5 / count)
    return visual_rows(units * SKY_RADIUS_M, [0.7 * spacing_m] * 2 + [1.0], facing(units), 0.97, colours)


def sky_colour(rows: np.ndarray) -> np.ndarray:
    return np.median(rows[:, COLOUR], 0)
