"""One pass over a bag. Poses and transforms are kept, and of images and clouds only the stamps and the first."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from drivesim.errors import InputError
from drivesim.logs.bags import FORMATS, messages
from drivesim.logs.bags.containers import Entry
from drivesim.logs.bags.mcap import mcap_entries
from drivesim.logs.bags.ros1 import ros1_entries
from drivesim.logs.bags.sqlite import sqlite_entries
from drivesim.logs.bags.transforms import Transforms
from drivesim.logs.reading import blame, file_size, limited

MAX_TOPICS, MAX_MESSAGES = 10_000, 20_000_000
_CONTAINERS = {".bag": ros1_entries, ".db3": sqlite_entries, ".mcap": mcap_entries}
_VIDEO = re.compile(r"theora|ffmpeg|Video", re.IGNORECASE)
_PACKETS = re.compile(r"Packet|(Velodyne|Pandar|rslidar)Scan|UdpFrame|livox.*CustomMsg", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Stored:
    """A message that is still in its file."""

    path: Path
    entry: Entry

    def load(self, convert: Callable[[Any], Any]) -> Any:
        with blame(self.path, self.entry.topic):
            return convert(messages.decode(self.entry.fetch(), self.entry.kind, self.entry.encoding))


@dataclass(eq=False)
class Topic:
    name: str
    kind: str
    first: Any
    stored: list[tuple[int, Stored]] = field(default_factory=list)  # by the stamps of their headers
    poses: list[tuple[int, tuple[float, ...]]] = field(default_factory=list)

    @property
    def frame(self) -> str:
        return messages.frame_of(self.first)


@dataclass(eq=False)
class Survey:
    path: Path
    format: str
    topics: dict[str, Topic] = field(default_factory=dict)
    others: dict[str, str] = field(default_factory=dict)  # the types of the topics that are not read
    transforms: Transforms = field(default_factory=Transforms)
    warnings: list[str] = field(default_factory=list)

    def of_kind(self, *kinds: str) -> list[Topic]:
        return [topic for _, topic in sorted(self.topics.items()) if topic.kind in kinds]

    def topic(self, key: str, name: str, *kinds: str) -> Topic:
        """The one that a mapping's `key` names."""
        if (topic := self.topics.get(name)) and topic.kind in kinds:
            return topic
        known = ", ".join(topic.name for topic in self.of_kind(*kinds)) or "none"
        raise ValueError(f"{key} is {name!r}, but the bag's topics of that kind are: {known}")

    def add(self, path: Path, entry: Entry) -> None:
        name, kind, encoding, data, _ = entry
        if kind not in messages.KINDS or encoding not in messages.ENCODINGS:
            self.others[name] = kind if encoding in messages.ENCODINGS else f"{kind} as {encoding}"
        elif kind in messages.TRANSFORMS:
            self.transforms.add(messages.decode(data, kind, encoding), static=name.endswith("tf_static"))
        elif kind == messages.MARKERS:
            topic = self.topics.setdefault(name, Topic(name, kind, None))
            topic.stored.append((0, Stored(path, entry._replace(data=b""))))
        else:
            if name not in self.topics:
                self.topics[name] = Topic(name, kind, messages.decode(data, kind, encoding))
            topic, stamp_ns = self.topics[name], messages.header_stamp_ns(data, encoding)
            if kind in messages.POSES:
                found = messages.decode(data, kind, encoding).pose
                found = getattr(found, "pose", found)  # from beside its covariance
                if row := messages.pose_row(found.position, found.orientation):
                    topic.poses.append((stamp_ns, row))
            elif kind == topic.kind != messages.INFO:
                topic.stored.append((stamp_ns, Stored(path, entry._replace(data=b""))))


def _needs(found: Survey) -> Iterator[str]:
    for name, kind in sorted(found.others.items()):
        if _VIDEO.search(kind):
            if not found.of_kind(messages.IMAGE, messages.COMPRESSED):
                yield f"{name} holds video ({kind}); decode it, and record it as sensor_msgs/Image or CompressedImage"
        elif _PACKETS.search(kind) and not found.of_kind(messages.CLOUD):
            yield (
                f"{name} holds raw LiDAR packets ({kind}); play the bag through the LiDAR's driver, "
                "and record the sensor_msgs/PointCloud2 that it makes"
            )
    if not found.topics and found.others:
        kinds = ", ".join(sorted(set(found.others.values())))[:300]
        yield f"it has no standard ROS images or point clouds, but only {kinds}"


def survey(path: Path, files: tuple[Path, ...]) -> Survey:
    if (suffix := files[0].suffix.lower()) not in FORMATS:
        raise InputError(f"{files[0]}: is compressed as a whole; unpack it first, with `zstd -d`")
    found, count = Survey(path, FORMATS[suffix]), 0
    for file in files:
        file_size(file, 2**60)
        with blame(file):
            for entry in _CONTAINERS[file.suffix.lower()](file, messages.KINDS, found.warnings):
                try:
                    found.add(file, entry)
                except ValueError as error:
                    raise ValueError(f"{entry.topic}: {error}") from None
                count = limited(count + (entry.kind in messages.KINDS), MAX_MESSAGES, "messages or more")
                limited(len(found.topics) + len(found.others), MAX_TOPICS, "topics or more")
    found.warnings += _needs(found)
    return found
