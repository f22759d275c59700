"""Our sensors and labels in the terms of nuScenes."""

import numpy as np

from drivesim.sensors.rig import Rig
from drivesim.state.labels import CLASSES, Box, Labels
from drivesim.writers.drive import file_names

LIDAR_TOP = "LIDAR_TOP"
# A category's place here is its number in lidarseg files, so all of them are listed.
CATEGORIES = (
    *("noise", "animal"),
    *(f"human.pedestrian.{kind}" for kind in ("adult", "child", "construction_worker", "personal_mobility")),
    *(f"human.pedestrian.{kind}" for kind in ("police_officer", "stroller", "wheelchair")),
    *(f"movable_object.{kind}" for kind in ("barrier", "debris", "pushable_pullable", "trafficcone")),
    "static_object.bicycle_rack",
    *(f"vehicle.{kind}" for kind in ("bicycle", "bus.bendy", "bus.rigid", "car", "construction")),
    *(f"vehicle.{kind}" for kind in ("emergency.ambulance", "emergency.police", "motorcycle", "trailer", "truck")),
    *(f"flat.{kind}" for kind in ("driveable_surface", "other", "sidewalk", "terrain")),
    *("static.manmade", "static.other", "static.vegetation", "vehicle.ego"),
)
_CATEGORY_OF = {
    "ground": "flat.driveable_surface",
    "car": "vehicle.car",
    "van": "vehicle.car",
    "truck": "vehicle.truck",
    "bus": "vehicle.bus.rigid",
    "tram": "vehicle.bus.bendy",
    "pedestrian": "human.pedestrian.adult",
    "cyclist": "vehicle.bicycle",
    "other": "movable_object.debris",
    "ego": "vehicle.ego",
    "weather": "noise",
}
CATEGORY_OF_CLASS = np.array([CATEGORIES.index(_CATEGORY_OF.get(name, "static.other")) for name in CLASSES], np.uint8)
ATTRIBUTES = ("vehicle.moving", "vehicle.parked", "pedestrian.moving", "pedestrian.standing", "cycle.with_rider")
VISIBILITIES = ((0, 40), (40, 60), (60, 80), (80, 100))  # in percent; their tokens count from "1"
_MOVING_M_S = 0.3
_HEADINGS_DEG = {"FRONT": 0, "FRONT_LEFT": 55, "FRONT_RIGHT": -55, "BACK_LEFT": 110, "BACK_RIGHT": -110, "BACK": 180}


def channels(rig: Rig) -> dict[str, str]:
    """By sensor name. Tools expect nuScenes' own, so each goes to the sensor named so, or else the first that fits."""
    usual = {LIDAR_TOP, *(f"CAM_{side}" for side in _HEADINGS_DEG)}
    fitting = {lidar.name: LIDAR_TOP for lidar in rig.lidars}
    for camera in rig.cameras:
        heading_rad = np.arctan2(camera.ego_from_sensor[1, 2], camera.ego_from_sensor[0, 2])
        nearest = np.cos(np.radians([*_HEADINGS_DEG.values()]) - heading_rad).argmax()
        fitting[camera.name] = f"CAM_{[*_HEADINGS_DEG][nearest]}"
    kinds = {name: channel.split("_")[0] + "_" for name, channel in fitting.items()}
    own = {name: kinds[name] + safe.upper().removeprefix(kinds[name]) for name, safe in file_names(fitting).items()}
    given: dict[str, str] = {}
    for name in sorted(fitting, key=lambda name: own[name] != fitting[name]):
        channel = own[name] if fitting[name] in given.values() else fitting[name]
        while channel in given.values() or (channel in usual and channel != fitting[name]):
            channel += "_"
        given[name] = channel
    return given


def attributes(box: Box) -> list[str]:
    moving = np.linalg.norm(box.velocity_m_s) > _MOVING_M_S
    if box.label == "pedestrian":
        return ["pedestrian.moving" if moving else "pedestrian.standing"]
    if box.label == "cyclist":
        return ["cycle.with_rider"]
    is_vehicle = _CATEGORY_OF.get(box.label, "").startswith("vehicle.")
    return ["vehicle.moving" if moving else "vehicle.parked"] if is_vehicle else []


def visible_share(box: Box, labels: Labels) -> float:
    """Of an actor's pixels in all cameras."""
    shown = [found for image in labels.images.values() for found in image.boxes if found.box.instance == box.instance]
    whole = sum(found.pixels / (1 - found.occlusion) for found in shown)
    return sum(found.pixels for found in shown) / whole if shown else 0.0


def visibility_token(share: float) -> str:
    return str(sum(100 * share >= least for least, _ in VISIBILITIES))
