"""Waymo v1: a TFRecord file of `Frame` messages. The numbers are those of dataset.proto, label.proto and map.proto."""

import zlib
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.logs.log import Log, Source
from drivesim.logs.reading import blame, limited
from drivesim.logs.waymo import parts
from drivesim.logs.waymo.segment import to_log
from drivesim.logs.waymo.tfrecord import is_tfrecord, read_span, records
from drivesim.logs.waymo.wire import Message

_MOST_INFLATED_BYTES = parts.MOST_CELLS * 6 * 5 + 64  # six floats to a cell, each with a key if they are not packed
_MOST_MAP_POINTS = 500_000


def find(path: Path) -> list[Source]:
    """The file at `path`, whatever it is called, or the `.tfrecord` files in that folder or in those of its splits."""
    if path.is_dir():
        below = (file for pattern in ("*", "*/*") for file in sorted(path.glob(f"{pattern}.[tT][fF][rR]*")))
        files = [file for file in below if file.suffix.lower() == ".tfrecord" and not file.name.startswith(".")]
    else:
        files = [path] if path.is_file() and (path.suffix.lower() == ".tfrecord" or is_tfrecord(path)) else []
    names = {file: file.stem.rpartition("segment-")[2].removesuffix("_with_camera_labels") for file in files}
    return [Source(name, name.split("_")[0], partial(read, file)) for file, name in names.items() if file.is_file()]


def _transform(message: Message, number: int, what: str) -> np.ndarray | None:
    return parts.rigid(message.child(number).floats(1), what)


def _named(message: Message, number: int) -> dict[int, Message]:
    """Lists of sensors are in no order."""
    return {sensor.integer(1): sensor for sensor in message.children(number, parts.MOST_SENSORS, "sensors")}


def _matrix(path: Path, span: tuple[int, int], channels: int) -> np.ndarray:
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(read_span(path, *span), _MOST_INFLATED_BYTES)
    except zlib.error:
        raise ValueError("a range image cannot be unpacked") from None
    if not inflater.eof:
        raise ValueError(f"a range image is cut off, or unpacks to over the limit of {_MOST_INFLATED_BYTES:,} bytes")
    matrix = Message(data)
    return parts.shaped(matrix.floats(1, "<f4"), matrix.child(2).integers(1), channels)


def _add_calibration(segment: parts.Segment, context: Message) -> None:
    for number, camera in _named(context, 2).items():
        mount, size_px = _transform(camera, 3, "a camera's extrinsic"), (camera.integer(4), camera.integer(5))
        segment.cameras[number] = parts.CameraCalibration(camera.floats(2), mount, size_px, camera.integer(6))
    if top := _named(context, 3).get(parts.TOP):
        low_rad, high_rad = top.doubles(3, 4)
        mount = _transform(top, 5, "the top LiDAR's extrinsic")
        segment.top = parts.LaserCalibration(top.floats(2), (low_rad, high_rad), mount)


def _roads(message: Message) -> parts.Roads:
    roads, left = parts.Roads([], [], []), _MOST_MAP_POINTS
    for feature in message.children(10, _MOST_MAP_POINTS, "map features"):
        for lines, kind, number in ((roads.lanes, 3, 8), (roads.edges, 5, 2), (roads.driveways, 10, 1)):
            if points := feature.child(kind).children(number, left, "further map points"):
                lines.append(np.array([point.doubles(1, 2, 3) for point in points]))
                left -= len(points)
    return roads


def _frame(segment: parts.Segment, message: Message, start: int) -> parts.Frame:
    """`start` is where the message lies in the file. Images and range images are left there."""

    def span(parent: Message, number: int) -> tuple[int, int] | None:
        first, stop = parent.span(number)
        return (start + first, start + stop) if stop > first else None

    path, frame = segment.path, parts.Frame(message.integer(2), _transform(message, 3, "the frame's pose"))
    frame.map_offset_m = tuple(message.child(11).doubles(1, 2, 3))
    for number, image in _named(message, 4).items():
        if jpeg := span(image, 2):
            world_from_ego, times_s = _transform(image, 3, "an image's pose"), image.doubles(5, 6, 7, 8)
            frame.shots[number] = parts.Shot(path, partial(read_span, path, *jpeg), world_from_ego, *times_s)
    for number, laser in _named(message, 5).items():
        returns, poses = (span(laser.child(2), field) for field in (2, 4))
        if returns and number == parts.TOP:
            load_poses = partial(_matrix, path, poses, 6) if poses else None
            frame.sweep = parts.Sweep(path, partial(_matrix, path, returns, 4), load_poses, virtual=not poses)
        elif returns:
            segment.short_range.add(number)
    for label in message.children(6, parts.MOST_BOXES, "boxes"):
        frame.boxes[label.text(4)] = [label.integer(3), *label.child(1).doubles(1, 2, 3, 5, 4, 6, 7)]
    return frame


def read(path: Path) -> Log:
    segment, frames, others, remaining = parts.Segment("", "waymo-v1", path), {}, 0, records(path)
    for index in count():
        with blame(path, f"record {index}"):
            if not (record := next(remaining, None)):
                break
            limited(index + 1, parts.MOST_FRAMES, "frames or more")
            message = Message(record[1])
            if 1 not in message or not 0 < message.integer(2) < 2**63:
                raise ValueError("is not a Waymo Perception frame: it lacks a context or a time stamp")
            if not index:
                segment.name = message.child(1).text(1)
                _add_calibration(segment, message.child(1))
            if message.child(1).text(1) not in ("", segment.name) or message.integer(2) in frames:
                others += 1
                continue
            frames[message.integer(2)] = _frame(segment, message, record[0])
            if 10 in message and not segment.roads:
                segment.roads = _roads(message)
    if not frames:
        raise InputError(f"{path}: the file is empty")
    if others:
        segment.warnings.append(f"{others} records repeat a frame or belong to another segment, and are left out")
    segment.name, segment.frames = segment.name or path.stem, [frames[stamp_us] for stamp_us in sorted(frames)]
    segment.annotated = any(frame.boxes for frame in segment.frames)
    return to_log(segment)
