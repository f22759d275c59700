"""An episode as a video: the front camera, with the ground truth from above in a corner."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from drivesim.files import atomic_file
from drivesim.render.observe import observe
from drivesim.sensors.rig import Rig
from drivesim.sim.driving.record import Record
from drivesim.sim.driving.runs import front_camera, replayed
from drivesim.sim.env import DriveEnv
from drivesim.sim.plane import as_xy
from drivesim.writers.video import encode_video

_WIDTH_PX, _HEIGHTS_PX = 960, (256, 720)
_INSET_PX, _EGO_PX, _PX_PER_M, _MARGIN_PX = (150, 230), (75, 180), 5.0, 8
_VERGE, _ROAD, _WALL, _ROUTE = (18, 22, 30), (62, 68, 80), (125, 118, 105), (90, 170, 255)
_EGO, _ACTOR, _TARGET, _HIT = (255, 255, 255), (110, 215, 150), (255, 200, 70), (255, 70, 60)
_LAST_PICTURE_S = 1.0
_CORNERS = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)]) / 2


def write_film(path: Path, env: DriveEnv, rig: Rig, record: Record) -> None:
    """By replaying the record in `env`, which needs no sensors. `rig` is the whole one, whatever the agent saw."""
    viewer, height_px = rig.select(filter(None, [front_camera(rig)])), _HEIGHTS_PX[0]
    for camera in viewer.cameras:
        scale = min(_WIDTH_PX / camera.width_px, _HEIGHTS_PX[1] / camera.height_px)
        viewer = viewer.resized(max(int(camera.width_px * scale), 1), max(int(camera.height_px * scale), 1))
        height_px = max(height_px, (viewer.cameras[0].height_px + 1) // 2 * 2)

    def pictures() -> Iterator[tuple[float, np.ndarray]]:
        for number, (step, info) in enumerate(replayed(env, record), 1):
            picture = np.zeros((height_px, _WIDTH_PX, 3), np.uint8)
            frame = observe(env.scene, env.world_state, viewer, env.episode.weather, record.seed, device=env.device)
            for image in frame.images.values():
                picture[: image.shape[0], : image.shape[1]] = image
            picture[_MARGIN_PX:, :-_MARGIN_PX][: _INSET_PX[1], -_INSET_PX[0] :] = from_above(env, info)
            ending = f"   {record.result.outcome}, score {record.result.score:.2f}" * (number == len(record.steps))
            _caption(picture, f"{info['time_s']:4.1f} s   {step.ego[3]:4.1f} m/s{ending}")
            yield info["time_s"], picture
        yield info["time_s"] + _LAST_PICTURE_S, picture

    with atomic_file(path) as partial, partial.open("wb") as file:
        encode_video(file, (_WIDTH_PX, height_px), pictures())


def from_above(env: DriveEnv, info: dict[str, Any]) -> np.ndarray:
    """Forward is up."""
    world, ego, car = env.world, env.state.ego, env.rig.vehicle
    heading, road = np.exp(1j * ego.yaw_rad), world.site.road
    down, right = np.indices(_INSET_PX[::-1])
    places_m = ego.position_m + heading * (_EGO_PX[1] - down + 1j * (_EGO_PX[0] - right)) / _PX_PER_M
    kinds = np.where(road.clearance_m.at(places_m) < 0.2, 2, road.margin_m.at(places_m) > 0)
    image = np.array([_VERGE, _ROAD, _WALL], np.uint8)[kinds]

    def sixteenths(points_m: np.ndarray) -> list[np.ndarray]:
        return [np.rint(16 * (_EGO_PX - as_xy(points_m)[:, ::-1] * _PX_PER_M)).astype(np.int32)]

    def box(centre_m: complex, yaw_rad: float, size_m: tuple[float, ...], colour: tuple[int, int, int]) -> None:
        corners_m = centre_m + np.exp(1j * yaw_rad) * (_CORNERS * size_m[:2] @ np.array([1, 1j]))
        cv2.fillPoly(image, sixteenths(corners_m), colour, cv2.LINE_AA, 4)

    line_m = world.route.at(np.linspace(0, world.route.length_m, int(world.route.length_m) + 2))[0]
    cv2.polylines(image, sixteenths((line_m - ego.position_m) / heading), False, _ROUTE, 1, cv2.LINE_AA, 4)
    colours = dict.fromkeys(world.setup.targets, _TARGET) | {info["collided_with"]: _HIT}
    for actor in info["actors"]:
        box(complex(actor.x_m, actor.y_m), actor.yaw_rad, actor.size_m, colours.get(actor.name, _ACTOR))
    box(car.length_m / 2 - car.rear_overhang_m, 0.0, (car.length_m, car.width_m), _EGO)
    return image


def _caption(picture: np.ndarray, text: str) -> None:
    (width_px, height_px), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.55, 1)
    picture[: height_px + 2 * _MARGIN_PX, : width_px + 2 * _MARGIN_PX] //= 4
    cv2.putText(
        picture, text, (_MARGIN_PX, height_px + _MARGIN_PX), cv2.FONT_HERSHEY_SIMPLEX, 0.55, _EGO, 1, cv2.LINE_AA
    )
