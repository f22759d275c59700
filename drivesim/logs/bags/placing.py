"""A mapping, with the bag's own calibration filled in wherever it states none."""

from typing import Any

import numpy as np

from drivesim.geometry.ground import ground_plane
from drivesim.geometry.poses import transform
from drivesim.logs.assembling import road_height_m
from drivesim.logs.bags import messages
from drivesim.logs.bags.mapping import CameraRoute, LidarRoute, Routes
from drivesim.logs.bags.optics import Info
from drivesim.logs.bags.payloads import cloud_points, size_px
from drivesim.logs.bags.survey import Survey, Topic
from drivesim.logs.streams.tables import MOUNT_KEYS, mount_keys
from drivesim.sensors.rig_tables import LOOKING_AHEAD

_ON_THE_GROUND_M = 0.1


def _above_road_m(points_m: np.ndarray) -> float | None:
    """Roughly from all the ground around, and then from the car's own lane, as verges are higher."""
    if (plane := ground_plane(points_m)) is None:
        return None
    return -(plane[2] + road_height_m(points_m - (0, 0, plane[2])))


class Placing:
    """`values` has every sensor. `lacking` names those that cannot be used, and `warnings` says what they need."""

    def __init__(self, survey: Survey, given: dict[str, Any], warnings: list[str]) -> None:
        self._survey, self._warnings, self.routes = survey, warnings, Routes.model_validate(given)
        self.lacking: set[str] = set()
        self.topics: dict[str, Topic] = {}
        for kind, routes, kinds in (
            ("cameras", self.routes.cameras, (messages.IMAGE, messages.COMPRESSED)),
            ("lidars", self.routes.lidars, (messages.CLOUD,)),
        ):
            for name, route in routes.items():
                self.topics[name] = survey.topic(f"{kind}.{name}.topic", route.topic, *kinds)
        body = dict(given.get("body", {}))
        self.ego_from_body = self.routes.body.placement()
        if "position_m" not in body and "ego_from_sensor" not in body:
            self.ego_from_body[2, 3] = self._height_m()
            body["position_m"] = self.ego_from_body[:3, 3].tolist()
        cameras = {name: self._camera(name, one, given["cameras"][name]) for name, one in self.routes.cameras.items()}
        lidars = {name: self._lidar(name, one, given["lidars"][name]) for name, one in self.routes.lidars.items()}
        self.values = given | {"body": body, "cameras": cameras, "lidars": lidars}

    def ego_from(self, frame: str) -> np.ndarray | None:
        body_from_frame = self._survey.transforms.rigid(self.routes.body.frame, frame)
        return None if body_from_frame is None else self.ego_from_body @ body_from_frame

    def _height_m(self) -> float:
        """ROS does not say how high base_link is, so the first LiDAR that sees the ground tells."""
        for name in self.routes.lidars:
            if (ego_from_cloud := self.ego_from(self.topics[name].frame)) is not None:
                stored = self.topics[name].stored
                clouds = (one.load(cloud_points) for _, one in stored[:: 2 * (len(stored) // 6 + 1)])
                found_m = (_above_road_m(transform(ego_from_cloud, cloud.points_m)) for cloud in clouds)
                if heights_m := [height_m for height_m in found_m if height_m is not None]:
                    if abs(height_m := round(float(np.median(heights_m)), 2)) < _ON_THE_GROUND_M:
                        return 0.0
                    self._warnings.append(
                        f"{self.routes.body.frame} is taken to be over the rear axle, and {name} shows it to be "
                        f"{height_m:g} m above the ground; position_m under [body] states its place"
                    )
                    return height_m
        return 0.0

    def _leave_out(self, name: str, cause: str) -> None:
        self.lacking.add(name)
        self._warnings.append(f"{name} is left out: {cause}")

    def _mounted(self, name: str, frame: str, found: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        if "ego_from_sensor" in given:
            found = {key: value for key, value in found.items() if key not in MOUNT_KEYS}
        elif "position_m" not in given:
            body, advice = self.routes.body.frame, "give it position_m and its angles in the mapping"
            if "position_m" not in found:
                tree = self._survey.transforms
                cause = f"no static transform joins {frame!r} to {body!r}"
                cause = cause if tree.any_rigid else "the bag has no static transforms"
                self._leave_out(name, f"{cause}; record /tf_static, or {advice}")
            elif found["position_m"][2] < _ON_THE_GROUND_M:
                self._leave_out(name, f"{frame!r} is not above the ground; name its own frame, or {advice}")
        return found | given

    def _lidar(self, name: str, route: LidarRoute, given: dict[str, Any]) -> dict[str, Any]:
        mount = self.ego_from(frame := route.frame or self.topics[name].frame)
        return self._mounted(name, frame, {} if mount is None else mount_keys(mount, optical=False), given)

    def sensor_from_cloud(self, name: str) -> np.ndarray | None:
        """Where a LiDAR's points were published in another frame on the car than its own."""
        own, published = self.routes.lidars[name].frame, self.topics[name].frame
        return self._survey.transforms.rigid(own, published) if own and own != published else None

    def _camera(self, name: str, route: CameraRoute, given: dict[str, Any]) -> dict[str, Any]:
        topic, found, frame_from_camera = self.topics[name], dict[str, Any](), np.eye(4)
        stated = "intrinsics_px" in given or "fov_deg" in given
        try:
            found["resolution"] = list(size := size_px(topic.first, self._survey.path))
        except ValueError as error:
            self._leave_out(name, f"{topic.name}: {str(error).removeprefix(f'{self._survey.path}: ')}")
            return given
        if route.info:
            source = self._survey.topic(f"cameras.{name}.info", route.info, messages.INFO)
            info = Info.of(source.first)
            pair = [one for one in self._survey.of_kind(messages.INFO) if one.frame == topic.frame and not route.frame]
            first = min([info, *(Info.of(one.first) for one in pair)], key=lambda one: abs(one.baseline_m))
            frame_from_camera = info.frame_from_camera(route.rectified, first)
            try:
                found |= info.keys(route.rectified, size)
            except ValueError as error:
                if not stated:
                    self._leave_out(name, f"{source.name} {error}; or give it intrinsics_px in the mapping")
            if "fov_deg" in given and (found | given).get("lens") != "fisheye":
                found.pop("intrinsics_px", None)
        elif not stated:
            self._leave_out(name, f"{topic.name} has no CameraInfo; record it, or give it intrinsics_px in the mapping")
        if (mount := self.ego_from(frame := route.frame or topic.frame)) is not None:
            optical = mount if route.axes == "optical" else mount @ LOOKING_AHEAD
            found = mount_keys(optical @ frame_from_camera, optical=True) | found
        return self._mounted(name, frame, found, given)
