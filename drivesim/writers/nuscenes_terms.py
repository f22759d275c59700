"""Our sensors and labels in the terms of nuScenes."""

import numpy as np

from drivesim.sensors.rig import Rig
from drivesim.state.labels import CLASSES, Box, Labels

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
    """By sensor name. The devkit draws only nuScenes' own channels, so those are all given out before any other."""
    offers = [(lidar.name.upper() != LIDAR_TOP, 0.0, lidar.name, LIDAR_TOP) for lidar in rig.lidars]
    for camera in rig.cameras:
        heading_rad = np.arctan2(camera.ego_from_sensor[1, 2], camera.ego_from_sensor[0, 2])
        for side, side_deg in _HEADINGS_DEG.items():
            apart = round(1 - np.cos(np.radians(side_deg) - heading_rad), 1)
            # Of a stereo pair, the first takes the middle and the other the side that it is on.
            apart += 0.01 * (side_deg * (camera.ego_from_sensor[1, 3] - rig.cameras[0].ego_from_sensor[1, 3]) < 0)
            offers.append((camera.name.upper() != f"CAM_{side}", apart, camera.name, f"CAM_{side}"))
    given: dict[str, str] = {}
    for _, _, name, channel in sorted(offers, key=lambda offer: offer[:2]):
        if name not in given and channel not in given.values():
            given[name] = channel
    for number, (name, sensor) in enumerate(rig.sensors.items(), 1):
        given.setdefault(name, f"{'LIDAR' if sensor in rig.lidars else 'CAM'}_{number}")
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
