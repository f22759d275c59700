"""Whether a camera's images would fit the LiDAR clearly better if it were turned a little.

Two cues are tried at each turn: outlines in range lie on edges in the image, and what reflects more is brighter.
"""

import cv2
import numpy as np
from scipy import ndimage

from drivesim.logs.checks.sample import Cloud, View
from drivesim.sensors.camera import Camera

_TURNS_DEG = np.linspace(-5, 5, 41)
_TOLERANCE_DEG = 0.75  # published calibrations miss by up to this
_FOCAL_PX = 500.0  # sharper images are shrunk to this
_MOST_POINTS, _FEWEST_POINTS = 1000, 40  # of a cue in one view, and in all
_PEAK, _MARGIN = 4.5, 2.5  # in standard deviations of the score over all turns


def _cues(cloud: Cloud) -> np.ndarray:
    """[2, N]: each return's weight as the near side of an outline, and its intensity over that of its ring nearby."""
    scan = cloud.scan
    azimuth_rad = np.arctan2(scan.points_m[:, 1], scan.points_m[:, 0])
    order = np.argsort(scan.beam * 8.0 + azimuth_rad)
    steps = np.diff(np.log(np.linalg.norm(scan.points_m[order], axis=1) + 1e-3), append=0)
    adjacent = abs(np.diff(azimuth_rad[order], append=9)) < 2.5 * 2 * np.pi / cloud.lidar.columns
    smooth = adjacent & (abs(steps) < 0.02)  # from each return to the next
    solid = smooth & np.roll(smooth, 1)  # leaves are all edges, and fit anywhere
    outline = (adjacent & (steps > 0.1) & np.roll(solid, 1)) | np.roll(adjacent & (steps < -0.1), 1) & np.roll(
        solid, -1
    )
    light = np.sqrt(scan.intensity[order])
    contrast = (light - ndimage.uniform_filter1d(light, 11)) * ndimage.minimum_filter1d(smooth, 11)
    cues = np.empty((2, len(order)), np.float32)
    cues[:, order] = outline, contrast
    return cues


def _planes(view: View, scale: float) -> list[np.ndarray]:
    """Edge strength and brightness, each less its mean over the degree or two around."""
    image = cv2.resize(view.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    degree_px = view.camera.fx_px * scale * np.radians(1)
    light = np.log(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) + np.float32(10))
    planes = np.sqrt(abs(cv2.Sobel(light, -1, 1, 0))), light
    window = 2 * round(degree_px) + 3, 1
    return [cv2.GaussianBlur(plane - cv2.blur(plane, window), (0, 0), max(0.15 * degree_px, 0.5)) for plane in planes]


def _turned_px(camera: Camera, points_m: np.ndarray) -> np.ndarray:
    """[2, turns down x turns right, N]: where points land, to first order in the turn."""
    turned_m = (points_m + np.radians(np.cross(axis, points_m)) for axis in ((0, 0, 0), (0, 1, 0), (-1, 0, 0)))
    start_px, right_px, down_px = (camera.project(part_m)[0].T.astype(np.float32)[:, None] for part_m in turned_m)
    turns_deg = _TURNS_DEG.astype(np.float32)[:, None]
    rows_px, columns_px = start_px + turns_deg * (down_px - start_px), turns_deg * (right_px - start_px)
    return (rows_px[:, :, None] + columns_px[:, None]).reshape(2, -1, len(points_m))


def _scores(view: View, cloud: Cloud) -> tuple[np.ndarray, np.ndarray]:
    """[2, turns down x turns right], and how many returns each cue had."""
    camera, cues = view.camera, _cues(cloud)
    telling = np.flatnonzero(cues.any(0))
    points_m = view.locate(cloud.at(view.time_s)[telling], cloud.velocities_m_s[telling])
    seen = camera.project(points_m)[1]
    scale = min(_FOCAL_PX / camera.fx_px, 1)
    scores, counts = np.zeros((2, len(_TURNS_DEG) ** 2)), np.zeros(2)
    for k, (weights, plane) in enumerate(zip(cues[:, telling] * seen, _planes(view, scale), strict=True)):
        best = np.argsort(-abs(weights))[: min(np.count_nonzero(weights), _MOST_POINTS)]
        if len(best):
            u_px, v_px = _turned_px(camera, points_m[best]) * scale - 0.5
            values = cv2.remap(plane, u_px, v_px, cv2.INTER_LINEAR)
            scores[k], counts[k] = values @ weights[best], len(best)
    return scores, counts


def misalignment_deg(shots: list[tuple[View, list[Cloud]]]) -> tuple[float, float] | None:
    """How far right and down the points should move. None if they fit, or if the images do not tell."""
    found = [_scores(view, cloud) for view, clouds in shots for cloud in clouds if len(cloud.ego_m)]
    if not found:
        return None
    scores, counts = (np.sum(parts, 0) for parts in zip(*found, strict=True))
    total = np.zeros(len(_TURNS_DEG) ** 2)
    for score in scores[counts >= _FEWEST_POINTS]:
        total += (score - score.mean()) / (score.std() + 1e-9)
    grid = total.reshape(len(_TURNS_DEG), -1) / (total.std() + 1e-9)
    near = abs(_TURNS_DEG) <= _TOLERANCE_DEG
    if grid.max() < max(_PEAK, grid[np.ix_(near, near)].max() + _MARGIN):
        return None
    down, right = np.unravel_index(grid.argmax(), grid.shape)
    return float(_TURNS_DEG[right]), float(_TURNS_DEG[down])
