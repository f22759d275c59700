"""A failing frame with its boxes."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from drivesim.evaluate.perception.drives import simulated
from drivesim.evaluate.perception.suite import Condition
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.writers.birds_eye import Plan

_COLOURS = {"found": (90, 235, 110), "missed": (255, 70, 70), "false": (255, 200, 60)}
_WIDEST_PX = 1280
_PLAN = Plan(640, 720, ahead=0.5)


def picture(
    scene: Scene,
    rig: Rig,
    condition: Condition,
    seed: int,
    frame: int,
    camera: str | None,
    boxes: Sequence[Mapping[str, Any]],
) -> np.ndarray:
    """A camera's image, or without one the scans from above. Frames are not kept, so it is rendered again."""
    rig = rig.select([camera] if camera else [lidar.name for lidar in rig.lidars])
    sample = next(simulated(scene, rig, [frame], condition.weather, condition.shift_m, seed))
    if camera:
        scale = min(_WIDEST_PX / rig.cameras[0].width_px, 1)
        image = cv2.resize(sample.images[camera], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        outlines_px = [scale * np.take(box["box_px"], [[0, 1], [2, 1], [2, 3], [0, 3]]) for box in boxes]
    else:
        points_m = np.concatenate([np.zeros((0, 3)), *map(sample.points_m, sample.scans)])
        image = _PLAN.draw(points_m, rig.vehicle, points_m[:, 2].clip(0, 1) / 4)  # all blue, unlike any box
        outlines_px = [_PLAN.pixels(_footprint_m(box)) for box in boxes]
    for box, outline_px in zip(boxes, outlines_px, strict=True):
        cv2.polylines(image, [outline_px.clip(-1e4, 1e4).astype(np.int32)], True, _COLOURS[box["outcome"]], 2)
    return image


def _footprint_m(box: Mapping[str, Any]) -> np.ndarray:
    """A little larger than it is, so that the outline leaves the points in sight."""
    corners_m = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) * (np.array(box["size_m"][:2]) / 2 + 0.4) @ (1, 1j)
    corners_m = corners_m * np.exp(1j * box["yaw_rad"]) + complex(*box["centre_m"][:2])
    return np.column_stack([corners_m.real, corners_m.imag])
