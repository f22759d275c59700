"""Frames as standard ROS 2 messages."""

import colorsys
from collections.abc import Iterator
from typing import Any

import numpy as np

from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import quaternion_from_rotation, vector_from_rotation
from drivesim.logs.bags.messages import types
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig
from drivesim.state.frame import Frame, RangeImage
from drivesim.state.world import WorldState
from drivesim.writers.drive import file_names

Message = tuple[int, str, Any]  # its stamp, its topic and itself
STATIC, MOVING, ODOMETRY, BOXES = "/tf_static", "/tf", "/odom", "/boxes"
_WORLD, _BODY = "map", "base_link"
_NOON_NS = 946_728_000 * 10**9  # of 1 January 2000: a simulation has no date, and ROS takes a stamp of 0 for "latest"
_POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity", "time")] + [("ring", "<u2")], align=True)
_FLOAT32, _UINT16, _CUBE, _ADD, _DELETE_ALL = 7, 4, 1, 0, 3
_NO_BYTES = np.zeros(0, np.uint8)


def _new(kind: str, *fields: Any) -> Any:
    return types("cdr").types[kind.replace("/", "/msg/")](*fields)


def _stamp_ns(time_s: float) -> int:
    return _NOON_NS + round(time_s * 1e9)


def _header(time_s: float, frame: str) -> Any:
    return _new("std_msgs/Header", _new("builtin_interfaces/Time", *divmod(_stamp_ns(time_s), 10**9)), frame)


def _vector(values: Any) -> Any:
    return _new("geometry_msgs/Vector3", *map(float, values))


def _turn(a_from_b: np.ndarray) -> Any:
    return _new("geometry_msgs/Quaternion", *np.roll(quaternion_from_rotation(a_from_b[:3, :3]), -1).tolist())


def _pose(a_from_b: np.ndarray) -> Any:
    return _new("geometry_msgs/Pose", _new("geometry_msgs/Point", *a_from_b[:3, 3].tolist()), _turn(a_from_b))


def _link(time_s: float, parent: str, child: str, parent_from_child: np.ndarray) -> Any:
    transform = _new("geometry_msgs/Transform", _vector(parent_from_child[:3, 3]), _turn(parent_from_child))
    return _new("geometry_msgs/TransformStamped", _header(time_s, parent), child, transform)


def _odometry(state: WorldState, time_s: float) -> Any:
    now, before, after = state.ego.at(time_s + np.array([0, -0.005, 0.005]))
    linear = _vector((after - before)[:3, 3] @ now[:3, :3] / 0.01)
    angular = _vector(vector_from_rotation(before[:3, :3].T @ after[:3, :3]) / 0.01)
    twist = _new("geometry_msgs/TwistWithCovariance", _new("geometry_msgs/Twist", linear, angular), np.zeros(36))
    place = _new("geometry_msgs/PoseWithCovariance", _pose(now), np.zeros(36))
    return _new("nav_msgs/Odometry", _header(time_s, _WORLD), _BODY, place, twist)


def _info(header: Any, camera: Camera) -> Any:
    k = camera.intrinsics - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]  # to OpenCV's pixels
    model, d = ("equidistant", camera.fisheye.coefficients) if camera.fisheye else ("plumb_bob", camera.distortion)
    matrices = np.array(d), k.ravel(), np.eye(3).ravel(), np.c_[k, np.zeros(3)].ravel()
    whole = _new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return _new("sensor_msgs/CameraInfo", header, camera.height_px, camera.width_px, model, *matrices, 0, 0, whole)


def _cloud(header: Any, lidar: Lidar, sweep: RangeImage) -> Any:
    scan = sweep.scan(lidar)
    points = np.zeros(len(scan.beam), _POINT)
    points["x"], points["y"], points["z"] = scan.points_m.T
    points["intensity"], points["time"], points["ring"] = scan.intensity, scan.offsets_s, lidar.beams - 1 - scan.beam
    fields = [
        _new("sensor_msgs/PointField", name, offset, _UINT16 if name == "ring" else _FLOAT32, 1)
        for name, (_, offset, *_) in (_POINT.fields or {}).items()
    ]
    layout = 1, len(points), fields, False, _POINT.itemsize, points.nbytes
    return _new("sensor_msgs/PointCloud2", header, *layout, points.view(np.uint8), True)


def _marker(time_s: float, number: int, actor: Track | None) -> Any:
    """With no actor, it clears the boxes of the frame before."""
    header, colour = _header(time_s, _WORLD), colorsys.hsv_to_rgb(number * 0.618 % 1, 0.8, 1.0)
    label, name, size_m = (actor.label, actor.name, actor.size_m) if actor else ("", "", (1, 1, 1))
    shape = _CUBE, _ADD if actor else _DELETE_ALL, _pose(actor.path.at(time_s) if actor else np.eye(4)), _vector(size_m)
    look: Any = _new("std_msgs/ColorRGBA", *colour, 0.4), _new("builtin_interfaces/Duration", 0, 0), False, [], []
    texture: Any = "", _new("sensor_msgs/CompressedImage", header, "", _NO_BYTES), []
    mesh = "", _new("visualization_msgs/MeshFile", "", _NO_BYTES), False
    return _new("visualization_msgs/Marker", header, label, number, *shape, *look, *texture, name, *mesh)


class Publisher:
    """It is given the frames in order."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._latest_s, self._actors = rig, -np.inf, dict[str, int]()
        # ROS allows no hyphen in a name, and no digit at its start. `file_names` turns a dot into an underscore.
        wanted = {name: (name if name[:1].isalpha() else f"s{name}").replace("-", ".") for name in rig.sensors}
        self.names = dict(zip(wanted, file_names(wanted.values()).values(), strict=True))

    def topic(self, sensor: Camera | Lidar, last: str) -> str:
        return f"/{'cameras' if isinstance(sensor, Camera) else 'lidars'}/{self.names[sensor.name]}/{last}"

    def _frame(self, sensor: Camera | Lidar) -> str:
        return f"{self.names[sensor.name]}_{'optical' if isinstance(sensor, Camera) else 'lidar'}"

    def _motion(self, state: WorldState) -> Iterator[Message]:
        """At every sensor's time and at both ends of its sweep or its readout, so that no viewer extrapolates."""
        spans_s = {c.name: c.readout_s for c in self._rig.cameras} | {
            one.name: one.period_s for one in self._rig.lidars
        }
        times_s = [state.time_of(name) + part * span_s for name, span_s in spans_s.items() for part in (-0.5, 0, 0.5)]
        for time_s in sorted([state.time_s, *times_s]):
            if self._latest_s == -np.inf:
                mounts = [_link(time_s, _BODY, self._frame(s), s.ego_from_sensor) for s in self._rig.sensors.values()]
                yield _stamp_ns(time_s), STATIC, _new("tf2_msgs/TFMessage", mounts)
            if time_s > self._latest_s + 1e-6:
                self._latest_s, link = time_s, _link(time_s, _WORLD, _BODY, state.ego.at(time_s))
                yield _stamp_ns(time_s), MOVING, _new("tf2_msgs/TFMessage", [link])
                yield _stamp_ns(time_s), ODOMETRY, _odometry(state, time_s)

    def messages(self, frame: Frame) -> Iterator[Message]:
        state = frame.state
        yield from self._motion(state)
        for sensor in self._rig.sensors.values():
            if sensor.name in frame.dropped:
                continue
            time_s = state.time_of(sensor.name)
            stamp_ns, header = _stamp_ns(time_s), _header(time_s, self._frame(sensor))
            if isinstance(sensor, Lidar):
                yield stamp_ns, self.topic(sensor, "points"), _cloud(header, sensor, frame.sweeps[sensor.name])
            else:
                layout = sensor.height_px, sensor.width_px, "rgb8", 0, 3 * sensor.width_px
                image = _new("sensor_msgs/Image", header, *layout, frame.images[sensor.name].ravel())
                yield stamp_ns, self.topic(sensor, "camera_info"), _info(header, sensor)
                yield stamp_ns, self.topic(sensor, "image_raw"), image
        markers = [_marker(state.time_s, 0, None)]
        for actor in state.actors:
            markers.append(_marker(state.time_s, self._actors.setdefault(actor.name, len(self._actors) + 1), actor))
        yield _stamp_ns(state.time_s), BOXES, _new("visualization_msgs/MarkerArray", markers)
