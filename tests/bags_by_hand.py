"""ROS messages and their three containers, byte by byte from their specifications, with no ROS library."""

import bz2
import hashlib
import sqlite3
import struct
import zlib
from contextlib import closing
from typing import NamedTuple

import lz4.frame
import numpy as np
import zstandard
from recorded_street import position_and_xyzw

PACKERS = {"none": bytes, "": bytes, "bz2": lambda data: bz2.compress(data, 1), "lz4": lz4.frame.compress}
PACKERS["zstd"] = zstandard.compress


class Message(NamedTuple):
    """A field is a string, bytes, a list of messages, or (struct code, *values). None is ROS 1's sequence number."""

    topic: str
    kind: str
    stamp_ns: int
    fields: list


def serialised(fields, encoding):
    """`encoding` is ros1, cdr, or cdr-big for big-endian."""
    data, order, cdr = bytearray(), ">" if encoding == "cdr-big" else "<", encoding != "ros1"

    def put(field):
        if isinstance(field, str):
            put(field.encode() + b"\0" * cdr)
        elif isinstance(field, bytes):
            put(("I", len(field))), data.extend(field)
        elif isinstance(field, list):
            put(("I", len(field))), [put(part) for item in field for part in item]
        elif field is None:
            data.extend(b"" if cdr else b"\7\0\0\0")
        elif field[1:]:
            data.extend(bytes(-len(data) % struct.calcsize(field[0]) if cdr else 0))
            data.extend(struct.pack(f"{order}{len(field) - 1}{field[0]}", *field[1:]))

    for field in fields:
        put(field)
    return (bytes([0, order == "<", 0, 0]) if cdr else b"") + data


def header(stamp_ns, frame):
    return [None, ("I", *divmod(stamp_ns, 10**9)), frame]


def transforms(topic, stamp_ns, *links):
    """Each link is a parent, a child and parent_from_child."""
    items = [[*header(stamp_ns, parent), child, ("d", *position_and_xyzw(pose))] for parent, child, pose in links]
    return Message(topic, "tf2_msgs/TFMessage", stamp_ns, [items])


def odometry(topic, stamp_ns, frame, child, pose):
    fields = [*header(stamp_ns, frame), child, ("d", *position_and_xyzw(pose), *[0.0] * (36 + 6 + 36))]
    return Message(topic, "nav_msgs/Odometry", stamp_ns, fields)


def stamped_pose(topic, stamp_ns, frame, pose):
    fields = [*header(stamp_ns, frame), ("d", *position_and_xyzw(pose))]
    return Message(topic, "geometry_msgs/PoseStamped", stamp_ns, fields)


def image(topic, stamp_ns, frame, pixels, encoding, padding=0):
    rows = np.pad(np.ascontiguousarray(pixels).reshape(len(pixels), -1).view("u1"), ((0, 0), (0, padding)))
    layout = ("I", *pixels.shape[:2]), encoding, ("B", pixels.dtype.byteorder == ">"), ("I", rows.shape[1])
    return Message(topic, "sensor_msgs/Image", stamp_ns, [*header(stamp_ns, frame), *layout, rows.tobytes()])


def compressed(topic, stamp_ns, frame, data, form):
    return Message(topic, "sensor_msgs/CompressedImage", stamp_ns, [*header(stamp_ns, frame), form, data])


def info(topic, stamp_ns, frame, size_px, k, d=(), model="plumb_bob", r=None, p=None, binning=0, roi=(0, 0, 0, 0)):
    """`k` is fx, fy, cx and cy, and `roi` is x, y, height and width."""
    k = np.array([[k[0], 0, k[2]], [0, k[1], k[3]], [0, 0, 1]])
    matrices = np.r_[
        k.ravel(), np.ravel(np.eye(3) if r is None else r), np.ravel(np.c_[k, [0] * 3] if p is None else p)
    ]
    lens = ("I", *size_px[::-1]), model, ("I", len(d)), ("d", *d), ("d", *matrices)
    fields = [*header(stamp_ns, frame), *lens, ("I", binning, binning, *roi), ("B", 0)]
    return Message(topic, "sensor_msgs/CameraInfo", stamp_ns, fields)


def cloud(topic, stamp_ns, frame, points, padding=0, size=None):
    grid, codes = np.atleast_2d(points), ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]
    rows = np.pad(np.ascontiguousarray(grid).view("u1"), ((0, 0), (0, padding)))
    named = [
        [n, ("I", at), ("B", codes.index(kind.str[1:]) + 1), ("I", 1)] for n, (kind, at) in grid.dtype.fields.items()
    ]
    layout = (
        ("I", *(size or grid.shape)),
        named,
        ("B", grid.dtype[0].byteorder == ">"),
        ("I", grid.itemsize, rows.shape[1]),
    )
    fields = [*header(stamp_ns, frame), *layout, rows.tobytes(), ("B", 0)]
    return Message(topic, "sensor_msgs/PointCloud2", stamp_ns, fields)


def received(messages):
    """The recorder gets each 30 to 90 ms late. Its clock is coarse, so some share their time."""
    delays_ns = np.random.default_rng(0).integers(30, 90, len(messages)) * 10**6
    timed = [((one.stamp_ns + int(late)) // 10**7 * 10**7, one) for one, late in zip(messages, delays_ns, strict=True)]
    return sorted(timed, key=lambda pair: pair[0])


def sized(data, code="I"):
    return struct.pack(f"<{code}", len(data)) + data


def batches(messages):
    timed = received(messages)
    return [timed[start : start + 12] for start in range(0, len(timed), 12)]


def numbered_topics(messages):
    return {pair: number for number, pair in enumerate(dict.fromkeys(one[:2] for one in messages), 1)}


def write_ros1(path, messages, compression="none", definition=""):
    def fields(**values):
        return b"".join(sized(name.encode() + b"=" + value) for name, value in values.items())

    def record(op, data, **values):
        return sized(fields(op=bytes([op]), **values)) + sized(data)

    def u32(*values):
        return struct.pack(f"<{len(values)}I", *values)

    def time(stamp_ns):
        return u32(*divmod(stamp_ns, 10**9))

    body, infos, topics, start = b"", [], numbered_topics(messages), 13 + 4096
    for batch in batches(messages):
        chunk, index = b"", {}
        for at_ns, one in batch:
            index.setdefault(topics[one[:2]], []).append(time(at_ns) + u32(len(chunk)))
            chunk += record(2, serialised(one.fields, "ros1"), conn=u32(topics[one[:2]]), time=time(at_ns))
        counts = b"".join(u32(number, len(rows)) for number, rows in index.items())
        span = {"start_time": time(batch[0][0]), "end_time": time(batch[-1][0]), "count": u32(len(index))}
        infos.append(record(6, counts, ver=u32(1), chunk_pos=struct.pack("<Q", start + len(body)), **span))
        body += record(5, PACKERS[compression](chunk), compression=compression.encode(), size=u32(len(chunk)))
        for number, rows in index.items():
            body += record(4, b"".join(rows), ver=u32(1), conn=u32(number), count=u32(len(rows)))
    digest = hashlib.md5(definition.encode()).hexdigest().encode()
    counts = {"conn_count": u32(len(topics)), "chunk_count": u32(len(infos))}
    first = record(3, b" " * 4019, index_pos=struct.pack("<Q", start + len(body)), **counts)
    for (topic, kind), number in topics.items():
        described = fields(type=kind.encode(), md5sum=digest, message_definition=definition.encode())
        body += record(7, fields(topic=topic.encode()) + described, conn=u32(number), topic=topic.encode())
    path.write_bytes(b"#ROSBAG V2.0\n" + first + body + b"".join(infos))
    return path


def write_ros2(folder, messages, compression="none", parts=2):
    """As Humble does: split into several databases, which hold no type definitions."""
    folder.mkdir()
    timed, topics = received(messages), numbered_topics(messages)
    for part, rows in enumerate(np.array_split(np.arange(len(timed)), parts)):
        with closing(sqlite3.connect(folder / f"drive_{part}.db3")) as database, database:
            database.execute(
                "CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL, "
                "serialization_format TEXT NOT NULL, offered_qos_profiles TEXT NOT NULL)"
            )
            database.execute(
                "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER NOT NULL, "
                "timestamp INTEGER NOT NULL, data BLOB NOT NULL)"
            )
            for (topic, kind), number in topics.items():
                database.execute(
                    "INSERT INTO topics VALUES (?,?,?,'cdr','')", (number, topic, kind.replace("/", "/msg/"))
                )
            for at_ns, one in map(timed.__getitem__, rows):
                data = PACKERS[compression](serialised(one.fields, "cdr"))
                database.execute("INSERT INTO messages VALUES (NULL,?,?,?)", (topics[one[:2]], at_ns, data))
    names = ", ".join(f"drive_{part}.db3" for part in range(parts))
    (folder / "metadata.yaml").write_text(
        f"rosbag2_bagfile_information:\n  version: 5\n  storage_identifier: sqlite3\n  relative_file_paths: [{names}]\n"
    )
    return folder


def mcap_record(opcode, *parts):
    return bytes([opcode]) + sized(b"".join(parts), "Q")


def mcap_chunk(data, compression, size=None):
    sizes = struct.pack("<QQQI", 0, 2**63, len(data) if size is None else size, zlib.crc32(data))
    return mcap_record(6, sizes, sized(compression.encode()), sized(PACKERS[compression](data), "Q"))


def write_mcap(path, messages, compression="zstd", encoding="cdr", definition=""):
    """With no index, and with no chunks if `compression` is None."""
    ros1, topics, magic = encoding == "ros1", numbered_topics(messages), b"\x89MCAP0\r\n"
    data = magic + mcap_record(1, sized(b"ros1" if ros1 else b"ros2"), sized(b"by hand"))
    for (topic, kind), number in topics.items():
        texts = (kind, "ros1msg", definition) if ros1 else (kind.replace("/", "/msg/"), "ros2msg", definition)
        data += mcap_record(3, struct.pack("<H", number), *(sized(text.encode()) for text in texts))
        texts = topic, encoding.removesuffix("-big"), ""
        data += mcap_record(4, struct.pack("<HH", number, number), *(sized(text.encode()) for text in texts))
    for batch in batches(messages):
        chunk = b"".join(
            mcap_record(5, struct.pack("<HIQQ", topics[one[:2]], 0, at_ns, at_ns), serialised(one.fields, encoding))
            for at_ns, one in batch
        )
        data += chunk if compression is None else mcap_chunk(chunk, compression)
    path.write_bytes(data + mcap_record(15, bytes(4)) + mcap_record(2, bytes(20)) + magic)
    return path
