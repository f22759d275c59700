"""Write frames as a ROS 2 recording in one MCAP file."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from mcap.writer import Writer

from drivesim.logs.bags import MAPPING_SUFFIX
from drivesim.logs.bags.draft_text import toml_value
from drivesim.logs.bags.messages import types
from drivesim.sensors.rig import Rig
from drivesim.writers.drive import Frames, Truth, checked
from drivesim.writers.mcap_messages import BOXES, ODOMETRY, STATIC, Message, Publisher

# Reliable and transient local, so that a viewer that joins late still gets the mounts. Every distribution reads these.
_LATCHED = """\
- history: 1
  depth: 1
  reliability: 1
  durability: 1
  deadline: {sec: 0, nsec: 0}
  lifespan: {sec: 0, nsec: 0}
  liveliness: 1
  liveliness_lease_duration: {sec: 0, nsec: 0}
  avoid_ros_namespace_conventions: false"""


class _Recorder:
    def __init__(self, file: BinaryIO) -> None:
        self.writer, self._schemas, self._channels = Writer(file), dict[str, int](), dict[str, int]()
        self.writer.start(profile="ros2", library="drivesim")

    def _channel(self, topic: str, kind: str) -> int:
        if kind not in self._schemas:
            definition, _ = types("cdr").generate_msgdef(kind, ros_version=2)
            self._schemas[kind] = self.writer.register_schema(kind, "ros2msg", definition.encode())
        if topic not in self._channels:
            metadata = {"offered_qos_profiles": _LATCHED if topic == STATIC else ""}
            self._channels[topic] = self.writer.register_channel(topic, "cdr", self._schemas[kind], metadata)
        return self._channels[topic]

    def record(self, number: int, messages: Iterator[Message]) -> None:
        for stamp_ns, topic, message in sorted(messages, key=lambda message: message[0]):
            data = bytes(types("cdr").serialize_cdr(message, message.__msgtype__))
            self.writer.add_message(self._channel(topic, message.__msgtype__), stamp_ns, data, stamp_ns, number % 2**32)


def _mapping(rig: Rig, publisher: Publisher) -> str:
    """What ROS's messages cannot say."""
    tables: dict[str, dict[str, Any]] = {"body": {"position_m": [0.0] * 3}, "vehicle": asdict(rig.vehicle)}
    for camera in rig.cameras:
        table = tables[f"cameras.{publisher.names[camera.name]}"] = {
            "topic": publisher.topic(camera, "image_raw"),
            "info": publisher.topic(camera, "camera_info"),
            "readout_ms": camera.readout_s * 1000.0,
            "readout_direction": camera.readout_direction,
        }
        if camera.fisheye:
            table["fov_deg"] = float(np.degrees(camera.fisheye.field_rad))
    for lidar in rig.lidars:
        tables[f"lidars.{publisher.names[lidar.name]}"] = {
            "topic": publisher.topic(lidar, "points"),
            "stamp": "middle",
            "rate_hz": 1 / lidar.period_s,
            "columns": lidar.columns,
            "start_azimuth_deg": float(np.degrees(lidar.start_azimuth_rad)),
            "clockwise": lidar.clockwise,
            "min_range_m": lidar.min_range_m,
            "max_range_m": lidar.max_range_m,
        }
    lines = ["# How drivesim reads this recording back.", f'poses = "{ODOMETRY}"', f'boxes = "{BOXES}"']
    for name, table in tables.items():
        lines += [f"\n[{name}]", *(f"{key} = {toml_value(value)}" for key, value in table.items())]
    return "\n".join(lines) + "\n"


def write_mcap(folder: Path, rig: Rig, frames: Frames, truth: Truth | None = None) -> Path:
    """Returns the file's path. Its boxes come from the frames' states, so it needs no `truth`."""
    path, publisher = folder / "drive.mcap", Publisher(rig)
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file, ThreadPoolExecutor(1) as thread:
        recorder, pending = _Recorder(file), list[Future[None]]()
        for number, frame in checked(frames, folder):
            pending.append(thread.submit(recorder.record, number, publisher.messages(frame)))
            if len(pending) > 2:
                pending.pop(0).result()
        for job in pending:
            job.result()
        recorder.writer.finish()
    Path(f"{path}{MAPPING_SUFFIX}").write_text(_mapping(rig, publisher), "utf-8", newline="\n")
    return path
