"""Write frames as a KITTI raw drive."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.logs.beams import azimuths_rad
from drivesim.logs.kitti import oxts
from drivesim.logs.kitti.drive import camera_name
from drivesim.logs.kitti.extras import FILE_NAME, Extras, LidarExtras
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig
from drivesim.state.frame import Frame, RangeImage
from drivesim.state.world import WorldState
from drivesim.writers.kitti_calibration import camera_numbers, ego_from_velo, write_calibration
from drivesim.writers.kitti_tracklets import Tracklets

DATE = "2000_01_01"  # a simulation has no date, but the layout needs one
_NOON = np.datetime64("2000-01-01T12:00:00", "ns")
_FILES_IN_FLIGHT = 8


def write_kitti(folder: Path, rig: Rig, frames: Iterable[tuple[int, Frame]]) -> Path:
    """Write numbered frames, in rising order, under `folder` and return the drive's path.

    Files are encoded on a thread while the next frame is made, so a frame's arrays must not be reused.
    """
    if len(rig.lidars) > 1:
        raise InputError(f"a KITTI drive holds one LiDAR, but the rig has {', '.join(s.name for s in rig.lidars)}")
    if unfit := [camera.name for camera in rig.cameras if not camera.is_pinhole]:
        raise InputError(
            f"a KITTI drive holds rectified images from global shutters, unlike those of {', '.join(unfit)}; "
            "render with each camera's as_pinhole()"
        )
    lidar, cameras = next(iter(rig.lidars), None), camera_numbers(rig)
    drive = folder / DATE / f"{DATE}_drive_0001_sync"
    for name in ["oxts", *map(camera_name, cameras), *(["velodyne_points"] if lidar else [])]:
        (drive / name / "data").mkdir(parents=True)
    write_calibration(drive.parent, rig)

    tracklets, origin_m, previous = Tracklets(lidar, ego_from_velo(rig)), None, -1
    pending: deque[Future[None]] = deque()
    with ThreadPoolExecutor(2) as pool:
        for number, frame in frames:
            if number <= previous:
                raise ValueError(f"frame numbers must rise from 0 or more, but {number} follows {previous}")
            state, stem, previous = frame.state, f"data/{number:010d}", number
            time_s = state.time_of(lidar.name) if lidar else _camera_time_s(state, rig)
            origin_m = state.ego.at(time_s)[:3, 3] if origin_m is None else origin_m
            (drive / f"oxts/{stem}.txt").write_bytes(oxts.format_record(state.ego, time_s, origin_m).encode())
            _stamp(drive / "oxts/timestamps.txt", time_s)
            tracklets.add(number, state, time_s)
            for slot, camera in cameras.items():
                part = drive / camera_name(slot)
                pending.append(pool.submit(_write_png, part / f"{stem}.png", frame.images[camera.name]))
                _stamp(part / "timestamps.txt", state.time_of(camera.name))
            if lidar:
                part = drive / "velodyne_points"
                pending.append(pool.submit(_write_scan, part / f"{stem}.bin", frame.sweeps[lidar.name], lidar))
                for suffix, turns in (("_start", -0.5), ("", 0), ("_end", 0.5)):
                    _stamp(part / f"timestamps{suffix}.txt", time_s + turns * lidar.period_s)
            while len(pending) > _FILES_IN_FLIGHT:
                pending.popleft().result()
        for file in pending:
            file.result()
    if origin_m is None:
        raise InputError("there are no frames to write")

    tracklets.write(drive / "tracklet_labels.xml")
    extras = Extras(
        vehicle=rig.vehicle,
        cameras={slot: camera.name for slot, camera in cameras.items()},
        lidar=LidarExtras.of(lidar) if lidar else None,
        tracklets=tracklets.names(),
    )
    (drive / FILE_NAME).write_text(extras.model_dump_json(), "utf-8")
    return drive


def _camera_time_s(state: WorldState, rig: Rig) -> float:
    return state.time_of(rig.cameras[0].name) if rig.cameras else state.time_s


def _stamp(path: Path, time_s: float) -> None:
    """One line per file and no blank ones, which pykitti cannot read, even if the frames do not start at 0."""
    with path.open("a", encoding="ascii", newline="\n") as file:
        print(str(_NOON + np.timedelta64(round(time_s * 1e9), "ns")).replace("T", " "), file=file)


def _write_png(path: Path, image: np.ndarray) -> None:
    import cv2

    # OpenCV's default is its quickest setting that still compresses.
    path.write_bytes(cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].data)


def _write_scan(path: Path, sweep: RangeImage, lidar: Lidar) -> None:
    """Rings from the top down, each counter-clockwise from straight ahead."""
    scan = sweep.scan(lidar)
    order = np.argsort(scan.beam * 8.0 + azimuths_rad(scan.points_m), kind="stable")
    path.write_bytes(np.column_stack([scan.points_m, scan.intensity]).astype("<f4").take(order, 0).data)
