"""Boxes as the page draws them over a picture, and picks them by."""

from typing import Any

import cv2
import numpy as np

from drivesim.geometry.boxes import OUTLINE
from drivesim.geometry.poses import invert, pose, transform
from drivesim.sensors.camera import Camera
from drivesim.viewer.moment import Moment


def outlines(moment: Moment, camera: Camera) -> list[dict[str, Any]]:
    """Those in view, farthest first, in pixels. The ego's has no name, and is left out from close by."""
    time_s, car = moment.state.time_of(camera.name), moment.rig.vehicle
    camera_from_world = invert(moment.world_from(camera))
    boxes: list[tuple[str | None, np.ndarray, tuple[float, ...]]] = [
        (track.name, camera_from_world @ track.path.at(time_s), track.size_m) for track in moment.state.actors
    ]
    centre = pose(translation_m=(car.length_m / 2 - car.rear_overhang_m, 0, car.height_m / 2))
    if np.linalg.norm((own := invert(camera.ego_from_sensor) @ centre)[:3, 3]) > 0.75 * car.length_m:
        boxes.append((None, own, (car.length_m, car.width_m, car.height_m)))
    found = []
    for name, camera_from_box, size_m in sorted(boxes, key=lambda box: -np.linalg.norm(box[1][:3, 3])):
        pixels_px, seen = camera.project(transform(camera_from_box, OUTLINE * size_m))
        if seen.any():
            pixels_px = pixels_px.round(1)
            # With their middles, because a lens bends them.
            lines = [
                line[on][[0, on.sum() // 2, -1]].tolist() for line, on in zip(pixels_px, seen, strict=True) if on.any()
            ]
            hull = cv2.convexHull(pixels_px[seen].astype(np.float32), returnPoints=False)[:, 0]
            foot_px = camera.project(transform(camera_from_box, np.array([[0, 0, -size_m[2] / 2]])))[0][0]
            found.append(
                {"name": name, "lines": lines, "hull": pixels_px[seen][hull].tolist(), "foot": foot_px.tolist()}
            )
    return found
