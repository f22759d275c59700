"""Standard messages. They are decoded by the standard definitions, and never by a bag's own, which become code."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore
from scipy.spatial.transform import Rotation

from drivesim.geometry.poses import pose

IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
INFO, CLOUD = "sensor_msgs/msg/CameraInfo", "sensor_msgs/msg/PointCloud2"
ODOMETRY, MARKERS, TF = "nav_msgs/msg/Odometry", "visualization_msgs/msg/MarkerArray", "tf2_msgs/msg/TFMessage"
TRANSFORMS = (TF, "tf/msg/tfMessage")
POSES = (ODOMETRY, "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
KINDS = frozenset({IMAGE, COMPRESSED, INFO, CLOUD, MARKERS, *TRANSFORMS, *POSES})
ENCODINGS = {"ros1": Stores.ROS1_NOETIC, "cdr": Stores.ROS2_HUMBLE}


@cache
def types(encoding: str) -> Typestore:
    store = get_typestore(ENCODINGS[encoding])
    if TF not in store.types:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
    return store


def decode(data: bytes, kind: str, encoding: str) -> Any:
    store = types(encoding)
    deserialize = store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr
    try:
        return deserialize(data, TF if kind in TRANSFORMS else kind)
    except Exception:  # generated code fails in many ways
        raise ValueError(f"a message is damaged, or is not a standard {kind}") from None


def header_stamp_ns(data: bytes, encoding: str) -> int:
    """Without decoding the rest. It follows ROS 1's sequence number, or the four bytes that give CDR's byte order."""
    if len(data) < 12:
        raise ValueError("a message is cut off")
    seconds, nanoseconds = struct.unpack_from("<II" if encoding == "ros1" or data[1] & 1 else ">II", data, 4)
    return seconds * 10**9 + nanoseconds


def stamp_ns(message: Any) -> int:
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def frame_of(message: Any) -> str:
    return message.header.frame_id.lstrip("/")  # tf1 wrote a slash, which tf2 ignores


def pose_row(position: Any, turn: Any) -> tuple[float, ...] | None:
    """None for what an estimator publishes before it has a fix."""
    row = position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w
    return row if all(abs(value) < 1e8 for value in row) and 0.8 < sum(value**2 for value in row[3:]) < 1.2 else None


def poses_of(rows: Sequence[tuple[float, ...]]) -> np.ndarray:
    values = np.array(rows)
    return pose(Rotation.from_quat(values[:, 3:]).as_matrix(), values[:, :3])
