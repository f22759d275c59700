"""Fog by Koschmieder's law, in images and scans, and the usual way to take it out of one image."""

import cv2
import numpy as np
from scipy import ndimage

from degraded.clips import decoded, encoded
from drivesim.state.frame import Scan

VISIBILITY_M = 60.0
EXTINCTION_PER_M = np.log(20) / VISIBILITY_M
AIRLIGHT = np.array([0.70, 0.71, 0.74], np.float32)
_FOG_RETURNS = 0.03  # of the beams


def _lidar_range_m(shot):
    """Each pixel takes the range of the nearest return in the image. The bright sky over the returns has none."""
    log, camera = shot.log, shot.camera
    camera_from_world = np.linalg.inv(shot.world_from_ego @ camera.ego_from_sensor)
    inverse = np.zeros((camera.height_px, camera.width_px), np.float32)
    for lidar in log.rig.lidars:
        capture = min(log.scans[lidar.name], key=lambda capture: abs(capture.time_s - shot.time_s))
        to_camera = camera_from_world @ log.ego.at(capture.time_s) @ lidar.ego_from_sensor
        points_m = capture.load().points_m @ to_camera[:3, :3].T + to_camera[:3, 3]
        pixels_px, inside = camera.project(points_m)
        columns, rows = pixels_px[inside].astype(int).T
        np.maximum.at(inverse, (rows, columns), 1 / np.linalg.norm(points_m[inside], axis=1))
    image = next(c for c in log.images[camera.name] if c.frame == shot.frame).load()
    gaps_px, nearest = ndimage.distance_transform_edt(inverse == 0, (0.4, 1), return_indices=True)
    bright, _ = ndimage.label((image[..., 2] > 230) & (gaps_px > 3))
    sky = np.isin(bright, bright[0][bright[0] > 0])
    inverse = cv2.blur(cv2.medianBlur(inverse[tuple(nearest)], 5), (5, 5))
    return 1 / np.maximum(inverse * ~sky, 1e-4)


def fogged(source):
    def light(shot):
        if shot.street:
            range_m = shot.street.view(shot.camera, shot.world_from_ego, shot.time_s).range_m
        else:
            range_m = _lidar_range_m(shot)
        kept = cv2.GaussianBlur(np.exp(-EXTINCTION_PER_M * range_m).astype(np.float32), (3, 3), 0.55)[..., None]
        return np.minimum(source(shot), 1) * kept + AIRLIGHT * (1 - kept)

    return light


def with_echoes(scan, which, ranges_m, intensity):
    """The returns marked by `which` are replaced by nearer ones along the same rays."""
    scales = np.where(which, ranges_m / np.linalg.norm(scan.points_m, axis=1), 1).astype(np.float32)
    intensity = np.where(which, intensity, scan.intensity).astype(np.float32)
    return Scan(scan.points_m * scales[:, None], intensity, scan.beam, scan.offsets_s)


def fogged_scan(scan, lidar, rng):
    """Echoes are dimmed on the way out and back, and lost if fainter than a black target at the greatest range."""
    ranges_m = np.linalg.norm(scan.points_m, axis=1)
    kept = np.exp(-2 * EXTINCTION_PER_M * ranges_m)
    heard = (0.1 + scan.intensity) * kept / ranges_m**2 > 0.1 / lidar.max_range_m**2
    fog_m = 1.5 + rng.gamma(2, 1.0, len(kept))
    weather = (rng.random(len(kept)) < _FOG_RETURNS) & (fog_m < ranges_m - 0.5)
    scan = with_echoes(Scan(scan.points_m, scan.intensity * kept, scan.beam, scan.offsets_s), weather, fog_m, 0)
    return Scan(*(values[heard | weather] for values in vars(scan).values())), weather[heard | weather]


def dehazed(image):
    """The dark channel prior of He, Sun and Tang, in linear light, with their guided filter."""
    light, patch = decoded(image), np.ones((15, 15), np.uint8)
    dark = cv2.erode(light.min(2), patch)
    airlight = np.median(light[dark >= np.quantile(dark, 0.99)], 0)
    rough, guide = 1 - 0.95 * cv2.erode((light / airlight).min(2), patch), light.mean(2)

    def mean(values):
        return cv2.blur(values, (61, 61))

    slope = (mean(guide * rough) - mean(guide) * mean(rough)) / (mean(guide**2) - mean(guide) ** 2 + 1e-3)
    kept = mean(slope) * guide + mean(mean(rough) - slope * mean(guide))
    return encoded(airlight + (light - airlight) / np.maximum(kept, 0.1)[..., None])
