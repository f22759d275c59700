"""What all of KITTI's layouts hold, and how it becomes a Log."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.boxes import Track
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.assembling import absences, box_offset_s, captures, path_through, spans
from drivesim.logs.clouds import mounted
from drivesim.logs.images import png_size_px, read_image
from drivesim.logs.kitti.calibration import PASSAT, Calibration
from drivesim.logs.kitti.labels import Tracklet
from drivesim.logs.kitti.velodyne import check_scan, fit_lidar, path_from_scans, read_scan
from drivesim.logs.log import Log
from drivesim.logs.reading import numbered_files
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig

if TYPE_CHECKING:
    from drivesim.logs.kitti.extras import Extras

PERIOD_S = 0.1
_MAX_RANGE_M = 80.0  # the sensor reaches 120 m, but the published scans stop here


@dataclass(frozen=True, eq=False)
class Stream:
    """One sensor's files and times, by frame number. There is a time for every frame of the drive."""

    files: dict[int, Path]
    times_s: dict[int, float]

    @property
    def timed(self) -> dict[int, tuple[float, Path]]:
        return {frame: (self.times_s[frame], path) for frame, path in self.files.items()}


@dataclass(frozen=True, eq=False)
class Drive:
    name: str
    format: str
    calibration: Calibration
    frames: dict[int, float]
    ego: Trajectory | Path  # or where the poses would be, if the log has none
    cameras: dict[int, Stream]
    velodyne: Stream | None
    tracklets: list[Tracklet] | None
    period_s: float = PERIOD_S
    compensated: bool = False  # whether the ego's motion has been taken out of the scans
    extras: Extras | None = None
    warnings: tuple[str, ...] = ()


def camera_name(number: int) -> str:
    return f"image_{number:02d}"


def image_files(folder_of: Callable[[str], Path], numbers: Iterable[int] | None = None) -> dict[int, dict[int, Path]]:
    """By camera and frame. Unless `numbers` says otherwise: the colour pair, or failing that the grey pair."""
    for group in [(2, 3), (0, 1)] if numbers is None else [tuple(numbers)]:
        found = {number: numbered_files(folder_of(camera_name(number)), ".png") for number in group}
        if any(found.values()):
            return {number: files for number, files in found.items() if files}
    return {}


def _camera(drive: Drive, number: int) -> Camera:
    first, *others = drive.cameras[number].files.values()
    size_px = png_size_px(first)
    for path in others:
        if (other_px := png_size_px(path)) != size_px:
            sizes = ["{} x {}".format(*size) for size in (other_px, size_px)]
            raise InputError(f"{path}: is {sizes[0]} pixels, but {first.name} is {sizes[1]}")
    name = drive.extras.cameras[number] if drive.extras else camera_name(number)
    return drive.calibration.camera(number, name, *size_px)


def _read_png(path: Path, _: float) -> np.ndarray:
    return read_image(path, png_size_px(path))


def _mounted(drive: Drive) -> Lidar:
    return mounted("velodyne", drive.calibration.ego_from_velo, period_s=drive.period_s, max_range_m=_MAX_RANGE_M)


def _ego(drive: Drive, warnings: list[str]) -> Trajectory:
    if isinstance(drive.ego, Trajectory):
        return drive.ego
    if not drive.velodyne:
        raise InputError(f"{drive.ego}: is missing, and there are no scans to estimate the poses from")
    warnings.append(f"{drive.ego} is missing")
    return path_from_scans(_mounted(drive), drive.velodyne.timed, drive.compensated, warnings)


def _lidar(drive: Drive, velodyne: Stream, compensated_by: Trajectory | None, warnings: list[str]) -> Lidar:
    simulated = drive.extras and drive.extras.lidar
    for path in velodyne.files.values():
        check_scan(path, may_be_empty=bool(simulated))  # thick fog can swallow a whole sweep
    if simulated:
        return simulated.lidar(drive.calibration.ego_from_velo)
    return fit_lidar(_mounted(drive), velodyne.timed, compensated_by, warnings)


def _tracks(drive: Drive, ego: Trajectory, tracklets: list[Tracklet], lidar: Lidar | None) -> tuple[Track, ...]:
    whole: dict[str, Tracklet] = {}  # a simulated actor that leaves and returns is several tracklets of one name
    for tracklet in tracklets:
        whole.setdefault(tracklet.name, replace(tracklet, velo_from_box={})).velo_from_box.update(
            tracklet.velo_from_box
        )
    tracks = []
    for tracklet in whole.values():
        if not (frames := sorted(tracklet.velo_from_box.keys() & drive.frames.keys())):
            continue
        velo_from_box = np.array([tracklet.velo_from_box[frame] for frame in frames])
        times_s = np.array([drive.frames[frame] for frame in frames]) + box_offset_s(lidar, velo_from_box)
        world_from_box = ego.at(times_s) @ drive.calibration.ego_from_velo @ velo_from_box
        path = path_through(times_s, world_from_box, drive.period_s / 5)  # at the seam it is seen twice
        tracks.append(Track(tracklet.name, tracklet.label, tracklet.size_m, path))
    return tuple(tracks)


def to_log(drive: Drive) -> Log:
    warnings = list(drive.warnings)
    cameras = {number: _camera(drive, number) for number in drive.cameras}
    streams = {cameras[number].name: stream for number, stream in drive.cameras.items()}
    images = {name: captures(stream.timed, _read_png) for name, stream in streams.items()}
    ego, lidar, scans = _ego(drive, warnings), None, {}
    if velodyne := drive.velodyne:
        compensated_by = ego if drive.compensated else None
        lidar = _lidar(drive, velodyne, compensated_by, warnings)
        streams[lidar.name] = velodyne
        scans[lidar.name] = captures(velodyne.timed, partial(read_scan, lidar, compensated_by))
    for name, stream in streams.items():
        if missing := drive.frames.keys() - stream.files.keys():
            warnings.append(f"{name} lacks frames {spans(missing)}; its other files are paired by frame number")
    rig = Rig(tuple(cameras.values()), (lidar,) if lidar else (), drive.extras.vehicle if drive.extras else PASSAT)
    tracks = None if drive.tracklets is None else _tracks(drive, ego, drive.tracklets, lidar)
    warnings += absences(images or drive.extras, scans or drive.extras, tracks)  # a simulated rig lacks nothing
    return Log(drive.name, drive.format, rig, drive.frames, ego, images, scans, tracks, tuple(warnings))
