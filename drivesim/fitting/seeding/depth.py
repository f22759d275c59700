"""What is known of an image's depth before training: LiDAR returns, the sky, the ground and parallax."""

from collections.abc import Sequence

import cv2
import numpy as np

from drivesim.fitting.evidence import STATIC, Evidence, Photo, Sweep
from drivesim.fitting.seeding.warps import bent, straightened
from drivesim.fitting.terrain import fill_gaps
from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import invert, transform
from drivesim.render.camera import part_rates
from drivesim.sensors.camera import Camera
from drivesim.sensors.pixels import pixel_rays

FARTHEST_M = 300.0
_PLANES = np.linspace(FARTHEST_M**-0.5, 3**-0.5, 40) ** 2  # inverse depths that parallax is tried at


def beam_gap_px(evidence: Evidence, camera: Camera) -> int:
    """How far apart neighbouring beams land in an image."""
    gaps_rad = [np.ptp(lidar.elevations_rad) / max(lidar.beams - 1, 1) for lidar in evidence.recording.rig.lidars]
    return int(np.clip(np.ceil(min(gaps_rad, default=0) * camera.fy_px), 1, 32))


def lidar_depth(evidence: Evidence, photo: Photo, camera: Camera, sweeps: int) -> np.ndarray:
    """Inverse depth at the pixels that the nearest sweeps hit, and 0 elsewhere."""
    inverse = np.zeros((camera.height_px, camera.width_px), np.float32)
    camera_from_world, actors = invert(photo.world_from_camera), evidence.in_sight(photo)
    for sweep in sorted(evidence.sweeps, key=lambda sweep: abs(sweep.time_s - photo.time_s))[:sweeps]:
        points_m = transform(camera_from_world.astype(np.float32), sweep.points_m)
        points_m[sweep.owners != STATIC] = 0
        on_actors = np.flatnonzero(sweep.owners >= 0)
        owners = sweep.owners[on_actors]
        for index, world_from_box in actors.items():
            own = on_actors[owners == index]
            points_m[own] = transform(camera_from_world @ world_from_box, sweep.points_m[own])
        if camera.readout_s:
            _move_to_readout(points_m, evidence, photo, sweep)
        points_m = points_m[points_m[:, 2] > 0.5]
        pixels_px, inside = camera.project(points_m)
        u, v = pixels_px[inside].astype(np.intp).T
        np.maximum.at(inverse.reshape(-1), v * camera.width_px + u, 1 / points_m[inside, 2])
    # The LiDAR sees past edges that hide things from the camera: drop returns that lie among much nearer ones.
    gap_px = beam_gap_px(evidence, camera)
    nearest = cv2.morphologyEx(inverse, cv2.MORPH_CLOSE, np.ones((gap_px // 2 * 2 + 3, gap_px // 2 * 2 + 1)))
    return np.where(inverse > 0.8 * nearest, inverse, 0)


def _move_to_readout(points_m: np.ndarray, evidence: Evidence, photo: Photo, sweep: Sweep) -> None:
    """Move a sweep's points, given in the camera's frame, on to when their lines of the photo were read."""
    camera, present = photo.camera, evidence.in_sight(photo)
    rates = part_rates(camera, evidence.recording.ego, [evidence.tracks[k].path for k in present], photo.time_s)
    assert rates is not None
    for owner, rate in zip([STATIC, *present], rates[-1 - len(present) :], strict=True):
        own = np.flatnonzero((sweep.owners == owner) & (points_m[:, 2] > 0.5))
        middle_m, velocities_m_s = points_m[own], transform(rate, sweep.points_m[own])
        for _ in range(2):
            points_m[own] = middle_m + velocities_m_s * camera.offsets_s(camera.project(points_m[own])[0])[:, None]


def sky_mask(photo: Photo, lidar_hits: np.ndarray) -> np.ndarray:
    """Smooth regions, bright and no warmer than white, that reach the top of the image and that no beam hit."""
    if photo.sky is not None:
        return cv2.resize(photo.sky.view(np.uint8), lidar_hits.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0
    (red, green, blue), camera = photo.planes.astype(np.int16), photo.camera
    up = photo.world_from_camera[2, :3]
    across = (np.arange(camera.width_px, dtype=np.float32) - camera.cx_px) / camera.fx_px
    down = (np.arange(camera.height_px, dtype=np.float32) - camera.cy_px) / camera.fy_px
    above_horizon = up[1] * down[:, None] + up[2] > -up[0] * across
    if camera.distorts:
        above_horizon = pixel_rays(camera.grid) @ up > 0
    smooth = cv2.morphologyEx(photo.planes[1], cv2.MORPH_GRADIENT, np.ones((3, 3))) < 14
    likely = above_horizon & smooth & (blue > 140) & (blue > red - 12) & (blue > green - 12)
    count, regions = cv2.connectedComponents(likely.astype(np.uint8), connectivity=4)
    sizes, hits = np.bincount(regions[likely], minlength=count), np.bincount(regions[lidar_hits], minlength=count)
    is_sky = (np.bincount(regions[0], minlength=count) > 0) & (sizes > 0.002 * likely.size) & (hits < 0.002 * sizes)
    return is_sky[regions] & likely


def ground_depth(terrain: HeightField, photo: Photo, camera: Camera) -> np.ndarray:
    """Inverse depth at which each pixel's ray goes under the terrain, and 0 where it does not."""
    rays = camera.unproject(camera.pixel_centres_px()) @ photo.world_from_camera[:3, :3].T
    eye_m, inverse = photo.world_from_camera[:3, 3], np.zeros(rays.shape[:2], np.float32)
    flying = np.flatnonzero(rays[..., 2] < 0.1)
    before_m, clearance_m = 0.0, np.full(len(flying), eye_m[2] - terrain.height_m(eye_m[:2]))
    for depth_m in np.geomspace(3, 120, 12):
        points_m = eye_m + rays.reshape(-1, 3)[flying] * depth_m
        height_m = points_m[:, 2] - terrain.height_m(points_m[:, :2])
        under = (height_m < 0) & (clearance_m > 0)
        share = clearance_m[under] / (clearance_m - height_m)[under]
        inverse.flat[flying[under]] = 1 / (before_m + (depth_m - before_m) * share)
        flying, clearance_m, before_m = flying[~under], height_m[~under], depth_m
    return inverse


def parallax_depth(photo: Photo, others: Sequence[Photo], camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Inverse depth by sweeping planes through the other photos, and where it is distinct enough to trust."""

    def detail(photo: Photo, camera: Camera) -> np.ndarray:
        grey = cv2.resize(photo.planes[1], (camera.width_px, camera.height_px), interpolation=cv2.INTER_AREA)
        grey = grey.astype(np.float32)
        grey -= cv2.blur(grey, (9, 9))
        levels = np.clip(128 + 40 * grey / np.sqrt(cv2.blur(grey * grey, (9, 9)) + 9), 1, 255).astype(np.uint8)
        return straightened(levels, camera)  # so that a plane's motion is a homography

    def lens(camera: Camera) -> np.ndarray:  # OpenCV has pixel centres at whole numbers
        return camera.as_pinhole().intrinsics - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]

    size, ours, costs = (camera.width_px, camera.height_px), detail(photo, camera), []
    for other in others:
        scale = camera.fx_px / other.camera.fx_px
        small = other.camera.resized(
            *(max(round(side * scale), 1) for side in (other.camera.width_px, other.camera.height_px))
        )
        theirs, other_from_ours, volume = (
            detail(other, small),
            invert(other.world_from_camera) @ photo.world_from_camera,
            [],
        )
        their_lens, from_our_pixels = lens(small), np.linalg.inv(lens(camera))
        for inverse in _PLANES:
            motion = other_from_ours[:3, :3] + np.outer(other_from_ours[:3, 3], (0, 0, inverse))
            warp = their_lens @ motion @ from_our_pixels
            seen = cv2.warpPerspective(theirs, warp, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
            volume.append(cv2.blur(cv2.absdiff(ours, seen), (7, 7)))
        costs.append(np.minimum(volume, 36))  # out of view or hidden costs no more than a plain mismatch
    if not costs:
        return np.zeros(ours.shape, np.float32), np.zeros(ours.shape, bool)
    cost = np.sum(costs, 0, np.uint16)
    best: np.ndarray = cv2.medianBlur(cost.argmin(0).astype(np.uint8), 5)
    distinct = np.take_along_axis(cost, best[None], 0)[0] < 0.75 * cost.mean(0, np.float32)
    steady = cv2.morphologyEx(best, cv2.MORPH_GRADIENT, np.ones((5, 5))) <= 3
    return _PLANES[bent(best, camera)].astype(np.float32), bent((distinct & steady).astype(np.uint8), camera) > 0


def partners(evidence: Evidence, photo: Photo) -> list[Photo]:
    """Up to four photos that look the same way, from about half a metre to two metres off, before and after."""
    alike = [
        other
        for other in evidence.photos
        if abs(other.time_s - photo.time_s) < 3
        and other.world_from_camera[:3, 2] @ photo.world_from_camera[:3, 2] > 0.85
    ]
    offsets_m = np.array([(invert(photo.world_from_camera) @ other.world_from_camera)[:3, 3] for other in alike])
    gaps_m = np.linalg.norm(offsets_m, axis=1)
    signed_m = gaps_m * np.sign([other.time_s - photo.time_s + 1e-9 for other in alike])
    picks = {int(np.argmin(abs(signed_m - wanted_m))) for wanted_m in (-2.0, -0.8, 1.2)}
    picks.add(int(np.argmax(np.hypot(*offsets_m[:, :2].T) - abs(offsets_m[:, 2]) - 0.5 * np.maximum(gaps_m - 1, 0))))
    return [alike[pick] for pick in sorted(picks) if gaps_m[pick] > 0.15]


def dense_depth(evidence: Evidence, terrain: HeightField, photo: Photo, grid: Camera) -> np.ndarray:
    """The best guess of inverse depth at every pixel of `grid`, a coarser version of the photo's camera."""
    size, fine = (grid.width_px, grid.height_px), grid.resized(2 * grid.width_px, 2 * grid.height_px)
    guess, trusted = (part[::2, ::2] for part in parallax_depth(photo, partners(evidence, photo), fine))
    returns = lidar_depth(evidence, photo, fine, sweeps=3).reshape(size[1], 2, size[0], 2).max((1, 3))
    gap_px = beam_gap_px(evidence, grid)
    between_beams = cv2.morphologyEx(returns, cv2.MORPH_CLOSE, np.ones((gap_px // 2 * 2 + 3, 3)))
    measured = np.where(returns > 0, returns, between_beams)
    guess, trusted = np.where(measured > 0, measured, guess), trusted | (measured > 0)
    ground = ground_depth(terrain, photo, grid)
    guess = fill_gaps(np.where(trusted, guess, ground), trusted | (ground > 1 / 30))
    return np.maximum(np.maximum(guess, ground), 1 / FARTHEST_M)
