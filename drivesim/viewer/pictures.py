"""What the page shows of a moment."""

from base64 import b64encode
from typing import Any

import cv2
import numpy as np

from drivesim.geometry.poses import euler_from_rotation, invert, transform
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import RangeImage
from drivesim.viewer.moment import Moment
from drivesim.viewer.outlines import outlines
from drivesim.viewer.requests import Look
from drivesim.writers.birds_eye import BACKGROUND, height_colours
from drivesim.writers.encoding import jpeg, png

_UNOBSERVED, _CLUTTER = (255, 50, 160), (255, 255, 255)
_TINT = 0.65
_NEAR_M, _FAR_M = 2.0, 100.0  # red and blue in a range image
_RANGE_COLUMNS = 2048


def picture(moment: Moment, look: Look) -> dict[str, Any]:
    camera, sensor, facts = moment.camera(look), moment.rig.sensors.get(look.sensor or ""), dict[str, Any]()
    if isinstance(sensor, Lidar):
        image = np.full((camera.height_px, camera.width_px, 3), BACKGROUND, np.uint8)
        sweep, points_m = moment.sweep(sensor)
        _draw_points(image, moment, camera, sensor)
        facts |= {"returns": len(points_m), "ranges": encoded(_unrolled(sweep, sensor), look.exact)}
    else:
        frame = moment.photo(camera)
        image, facts["observed"] = frame.images[camera.name], frame.observed_share
        if look.observed:
            doubt = _TINT * (1 - frame.observed[camera.name].clip(0, 1))
            image[:] = cv2.blendLinear(image, np.full_like(image, _UNOBSERVED), 1 - doubt, doubt)
        for lidar in moment.rig.lidars if look.points else ():
            _draw_points(image, moment, camera, lidar)
    level = moment.world_from_level
    return facts | {
        "image": encoded(image, look.exact),
        "size_px": [camera.width_px, camera.height_px],
        "time_s": moment.state.time_s,
        "ego": {"position_m": level[:3, 3].tolist(), "yaw_rad": float(euler_from_rotation(level)[2])},
        "outlines": outlines(moment, camera),
    }


def encoded(image: np.ndarray, exact: bool) -> str:
    kind, content = ("png", png(image)) if exact else ("jpeg", jpeg(image))
    return f"data:image/{kind};base64,{b64encode(content).decode()}"


def _draw_points(image: np.ndarray, moment: Moment, camera: Camera, lidar: Lidar) -> None:
    """Coloured by height over the ground and shaded by intensity. The nearest of a pixel shows."""
    sweep, world_m = moment.sweep(lidar)
    points_m = transform(invert(moment.world_from(camera)), world_m)
    pixels_px, seen = camera.project(points_m)
    order = np.flatnonzero(seen)[np.argsort(-camera.depth_m(points_m[seen]))]
    world_m, returned = world_m[order], sweep.range_m > 0
    colours = height_colours(world_m[:, 2] - moment.scene.terrain.height_m(world_m[:, :2]))
    colours *= (0.55 + 0.9 * sweep.intensity[returned][order, None]).clip(0, 1)
    if sweep.clutter is not None:
        colours[sweep.clutter[returned][order]] = _CLUTTER
    ranks, (x, y) = np.zeros(image.shape[:2], np.float32), pixels_px[order].astype(np.intp).T
    ranks[y, x] = np.arange(1, len(order) + 1)
    if side_px := round(camera.width_px / 700):
        ranks[:] = cv2.dilate(ranks, np.ones((side_px, side_px)))
    dots = ranks > 0
    image[dots] = colours.astype(np.uint8)[ranks[dots].astype(np.intp) - 1]


def _unrolled(sweep: RangeImage, lidar: Lidar) -> np.ndarray:
    """Ranges above intensities, with the sensor's x axis in the middle and its left on the left."""
    columns = lidar.column(lidar.phase(np.linspace(np.pi, -np.pi, min(lidar.columns, _RANGE_COLUMNS))))
    range_m, intensity = sweep.range_m[:, columns], sweep.intensity[:, columns]
    nearness = np.log(_FAR_M / range_m.clip(_NEAR_M, _FAR_M)) / np.log(_FAR_M / _NEAR_M)
    ranges = cv2.applyColorMap((15 + 230 * nearness).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
    image = np.concatenate([ranges, (255 * np.sqrt(intensity.clip(0, 1))).astype(np.uint8)[..., None].repeat(3, 2)])
    image[np.tile(range_m == 0, (2, 1))] = BACKGROUND
    return image
