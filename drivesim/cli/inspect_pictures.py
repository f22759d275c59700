"""LiDAR and boxes over each camera's image, and from above."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from drivesim.geometry.boxes import OUTLINE, Track
from drivesim.geometry.poses import invert, transform
from drivesim.logs.checks.sample import Cloud, Moment, View
from drivesim.logs.log import Log
from drivesim.writers.birds_eye import Plan
from drivesim.writers.encoding import png

_WIDTH_PX = 1600
_NEAR_M, _FAR_M = 3.0, 80.0  # red and blue
_NEAR_S = 0.5
_BOX = (255, 60, 255)
_PLAN = Plan(900, 900, ahead=0.5)


def _tracks(log: Log, moment: Moment) -> list[Track]:
    return [track for track in log.tracks or () if track.present(log.frames[moment.frame])]


def _outline_m(track: Track, time_s: float) -> np.ndarray:
    return transform(track.path.at(time_s), OUTLINE.reshape(-1, 3) * track.size_m)


def _draw_box(image: np.ndarray, pixels_px: np.ndarray, seen: np.ndarray) -> None:
    pixels_px, seen = pixels_px.reshape(len(OUTLINE), -1, 2), seen.reshape(len(OUTLINE), -1)
    pieces_px = np.stack([pixels_px[:, :-1], pixels_px[:, 1:]], 2)[seen[:, :-1] & seen[:, 1:]]
    cv2.polylines(image, list((16 * pieces_px - 8).astype(np.int32)), False, _BOX, 1, cv2.LINE_AA, shift=4)


def _over_camera(view: View, clouds: list[Cloud], tracks: list[Track]) -> np.ndarray:
    size_px = np.array([view.camera.width_px, view.camera.height_px])
    camera = view.camera.resized(*np.ceil(size_px * _WIDTH_PX / size_px.max()).astype(int).tolist())
    image = cv2.resize(view.image, (camera.width_px, camera.height_px))
    for cloud in clouds:
        points_m = view.locate(cloud.at(view.time_s), cloud.velocities_m_s)
        pixels_px, seen = camera.project(points_m)
        nearness = np.log(_FAR_M / np.linalg.norm(points_m[seen], axis=1)) / np.log(_FAR_M / _NEAR_M)
        shades, (u, v) = np.zeros(image.shape[:2], np.uint8), pixels_px[seen].astype(np.intp).T
        np.maximum.at(shades, (v, u), (255 * nearness).clip(20, 240).astype(np.uint8))
        side_px = 3 if len(u) < shades.size / 100 else 2 if len(u) < shades.size / 30 else 1  # or they hide the image
        dots = cv2.dilate(shades, np.ones((side_px, side_px)))
        image[dots > 0] = cv2.applyColorMap(dots, cv2.COLORMAP_TURBO)[dots > 0, ::-1]
    for track in tracks:
        points_m = view.locate(_outline_m(track, view.time_s), track.path.velocity_m_s(view.time_s))
        _draw_box(image, *camera.project(points_m))
    return image


def _from_above(log: Log, moment: Moment) -> np.ndarray:
    time_s = log.frames[moment.frame]
    ego_from_world = invert(log.ego.at(time_s))
    points_m = np.concatenate([cloud.at(time_s) for cloud in moment.clouds.values()])
    image = _PLAN.draw(transform(ego_from_world, points_m), log.rig.vehicle)
    for track in _tracks(log, moment):
        pixels_px = _PLAN.pixels(transform(ego_from_world, _outline_m(track, time_s)))
        _draw_box(image, pixels_px + 0.5, abs(pixels_px).max(1) < 10 * _PLAN.width_px)
    return image


def _clouds_near(log: Log, moments: list[Moment], view: View) -> list[Cloud]:
    """A sweep of each LiDAR. Sensors that run at different rates may share no frame."""
    near = [m for m in moments if abs(log.frames[m.frame] - view.time_s) < _NEAR_S]
    near.sort(key=lambda moment: -abs(log.frames[moment.frame] - view.time_s))
    return list({name: cloud for moment in near for name, cloud in moment.clouds.items()}.values())


def pictures(log: Log, moments: list[Moment]) -> Iterator[tuple[str, np.ndarray]]:
    """Each of the first frame that has most to show."""
    moments = sorted(moments, key=lambda moment: -len(moment.clouds))
    for name in log.images:
        if moment := next((moment for moment in moments if name in moment.views), None):
            view = moment.views[name]
            yield f"{name}-{moment.frame}", _over_camera(view, _clouds_near(log, moments, view), _tracks(log, moment))
    if moments and moments[0].clouds:
        yield f"above-{moments[0].frame}", _from_above(log, moments[0])


def file_name(text: str) -> str:
    """A name from a log, made safe to be one part of a path."""
    return re.sub(r"[^\w-]+", "_", text).strip("_")[-60:] or "unnamed"


def save(folder: Path, name: str, image: np.ndarray) -> Path:
    """Under a name that is still free."""
    folder.mkdir(parents=True, exist_ok=True)
    for copy in count(1):
        path = folder / f"{file_name(name)}{f'.{copy}' if copy > 1 else ''}.png"
        try:
            with path.open("xb") as file:
                file.write(png(image))
            break
        except FileExistsError:
            continue
    return path
