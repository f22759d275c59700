"""Waymo v2: `<split>/<component>/<segment>.parquet`, joined on their keys."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from drivesim.logs.log import Log, Source
from drivesim.logs.waymo import parts
from drivesim.logs.waymo.segment import to_log
from drivesim.logs.waymo.tables import Stream, Table

_STAMP, _CAMERA, _LASER = "key.frame_timestamp_micros", "key.camera_name", "key.laser_name"
_BOX = (*(f"box.{part}.{axis}" for part in ("center", "size") for axis in "xyz"), "box.heading")
_SHUTTER = (f"rolling_shutter_params.{name}" for name in ("shutter", "camera_trigger_time", "camera_readout_done_time"))
_TIMES = ("pose_timestamp", *_SHUTTER)
_INTRINSIC = tuple(f"intrinsic.{name}" for name in ("f_u", "f_v", "c_u", "c_v", "k1", "k2", "p1", "p2", "k3"))
# By folder: the name in its columns, and the most rows that it may have.
_COMPONENTS = {
    "vehicle_pose": ("VehiclePose", parts.MOST_FRAMES),
    "camera_calibration": ("CameraCalibration", parts.MOST_SENSORS),
    "camera_image": ("CameraImage", parts.MOST_FRAMES * parts.MOST_SENSORS),
    "lidar_calibration": ("LiDARCalibration", parts.MOST_SENSORS),
    "lidar": ("LiDAR", parts.MOST_FRAMES * parts.MOST_SENSORS),
    "lidar_pose": ("LiDARPose", parts.MOST_FRAMES),
    "lidar_box": ("LiDARBox", 250 * parts.MOST_BOXES),
}


def _segments(split: Path) -> dict[str, dict[str, Path]]:
    """Files by segment and component."""
    found: dict[str, dict[str, Path]] = {}
    for folder in _COMPONENTS:
        for file in sorted((split / folder).glob("*.[pP][aA][rR][qQ][uU][eE][tT]")):
            if not file.name.startswith((".", "_")):
                found.setdefault(file.stem, {})[folder] = file
    # Other data sets have Parquet files in a folder named lidar too.
    return found if any(files.keys() - {"lidar"} for files in found.values()) else {}


def find(path: Path) -> list[Source]:
    """From a split, the folder of the splits, one component's folder or any one file of a segment."""
    only = path.stem if path.suffix.lower() == ".parquet" else None
    if only:
        splits = [path.parent.parent]
    elif path.name in _COMPONENTS and path.name != "lidar":
        splits = [path.parent]
    else:
        splits = [path, *sorted(path.glob("*/"))]
    return [
        Source(name, name.split("_")[0], partial(read, name, split, files))
        for split in splits
        for name, files in _segments(split).items()
        if only in (None, name)
    ]


def _numbers(values: list[float | None] | None) -> np.ndarray:
    """Null is 0, as an absent field is in v1."""
    return np.array([value or 0 for value in values or ()], float)


def _range_images(table: Table, channels: int, others: set[int]) -> dict[int, Callable[[], np.ndarray]]:
    """The top LiDAR's, by stamp. The other LiDARs that have any are added to `others`."""
    rows = dict(enumerate(table.rows(_STAMP, _LASER, "range_image_return1.shape")))
    others.update(laser for _, laser, shape in rows.values() if shape and laser != parts.TOP)
    most = max((parts.image_values(shape, channels) for _, _, shape in rows.values() if shape), default=1)
    top = {row: (stamp, shape) for row, (stamp, laser, shape) in rows.items() if shape and laser == parts.TOP}
    stream = Stream(table, "range_image_return1.values", most, top)

    def load(row: int, shape: list[int]) -> np.ndarray:
        with table.blamed():
            return parts.shaped(stream.floats(row), shape, channels)

    return {stamp: partial(load, row, shape) for row, (stamp, shape) in top.items()}


class _Joiner:
    """Each component's method adds its table to the segment."""

    def __init__(self, segment: parts.Segment) -> None:
        self.segment, self.frames = segment, dict[int, parts.Frame]()

    def _frame(self, stamp_us: int) -> parts.Frame:
        return self.frames.setdefault(int(stamp_us), parts.Frame(int(stamp_us)))

    def vehicle_pose(self, table: Table) -> None:
        for stamp_us, matrix in table.rows(_STAMP, "world_from_vehicle.transform"):
            self._frame(stamp_us).world_from_ego = parts.rigid(_numbers(matrix), "a frame's pose")

    def camera_calibration(self, table: Table) -> None:
        fields = _CAMERA, "extrinsic.transform", "width", "height", "rolling_shutter_direction", *_INTRINSIC
        for number, matrix, width_px, height_px, direction, *intrinsic in table.rows(*fields):
            mount, size_px = parts.rigid(_numbers(matrix), "a camera's extrinsic"), (int(width_px), int(height_px))
            self.segment.cameras[int(number)] = parts.CameraCalibration(_numbers(intrinsic), mount, size_px, direction)

    def camera_image(self, table: Table) -> None:
        stream = Stream(table, "image", 1, range(table.count))
        for row, (stamp_us, number, matrix, *times_s) in enumerate(
            table.rows(_STAMP, _CAMERA, "pose.transform", *_TIMES)
        ):
            jpeg, world_from_ego = partial(stream.binary, row), parts.rigid(_numbers(matrix), "an image's pose")
            self._frame(stamp_us).shots[int(number)] = parts.Shot(table.path, jpeg, world_from_ego, *_numbers(times_s))

    def lidar_calibration(self, table: Table) -> None:
        fields = _LASER, "extrinsic.transform", *(f"beam_inclination.{name}" for name in ("values", "min", "max"))
        for number, matrix, values, low_rad, high_rad in table.rows(*fields, values_per_row=4096):
            if number == parts.TOP:
                mount = parts.rigid(_numbers(matrix), "the top LiDAR's extrinsic")
                self.segment.top = parts.LaserCalibration(_numbers(values), (low_rad or 0, high_rad or 0), mount)

    def lidar(self, table: Table) -> None:
        for stamp_us, load in _range_images(table, 4, self.segment.short_range).items():
            self._frame(stamp_us).sweep = parts.Sweep(table.path, load, None)

    def lidar_pose(self, table: Table) -> None:
        for stamp_us, load in _range_images(table, 6, set()).items():
            if sweep := (frame := self._frame(stamp_us)).sweep:
                frame.sweep = parts.Sweep(sweep.file, sweep.returns, load)

    def lidar_box(self, table: Table) -> None:
        self.segment.annotated = table.count > 0  # as in v1: a labelled segment always has something
        for stamp_us, name, *values in table.rows(_STAMP, "key.laser_object_id", "type", *_BOX):
            self._frame(stamp_us).boxes[str(name)] = _numbers(values).tolist()


def read(name: str, split: Path, files: dict[str, Path]) -> Log:
    joiner = _Joiner(segment := parts.Segment(name, "waymo-v2", split))
    for folder, path in files.items():
        table = Table(path, *_COMPONENTS[folder])
        with table.blamed():
            getattr(joiner, folder)(table)
    if missing := [folder for folder in _COMPONENTS if folder not in files]:
        segment.warnings.append(f"{name}.parquet is missing from the folders {', '.join(missing)}")
    segment.frames = [joiner.frames[stamp_us] for stamp_us in sorted(joiner.frames)]
    return to_log(segment)
