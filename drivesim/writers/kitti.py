"""Write frames as a KITTI raw drive."""

from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.logs.kitti import oxts
from drivesim.logs.kitti.drive import camera_name
from drivesim.logs.kitti.extras import FILE_NAME, Extras, LidarExtras
from drivesim.sensors.rig import Rig
from drivesim.state.world import WorldState
from drivesim.writers.drive import Frames, Truth, checked
from drivesim.writers.encoding import Files, kitti_scan, png
from drivesim.writers.kitti_calibration import camera_numbers, ego_from_velo, lidar_suffixes, write_calibration
from drivesim.writers.kitti_tracklets import Tracklets

DATE = "2000_01_01"  # a simulation has no date, but the layout needs one
_NOON = np.datetime64("2000-01-01T12:00:00", "ns")


def write_kitti(folder: Path, rig: Rig, frames: Frames, truth: Truth | None = None) -> Path:
    """Returns the drive's path. Its boxes come from the frames' states, so it needs no `truth`."""
    if unfit := [camera.name for camera in rig.cameras if not camera.is_pinhole]:
        raise InputError(
            f"a KITTI drive holds rectified images from global shutters, unlike those of {', '.join(unfit)}; "
            "write them as coco or video, or render with each camera's as_pinhole()"
        )
    lidar, cameras = next(iter(rig.lidars), None), camera_numbers(rig)
    drive = folder / DATE / f"{DATE}_drive_0001_sync"
    scanners = {f"velodyne_points{suffix}": scanner for suffix, scanner in lidar_suffixes(rig).items()}
    for name in ["oxts", *map(camera_name, cameras), *scanners]:
        (drive / name / "data").mkdir(parents=True)
    write_calibration(drive.parent, rig)

    tracklets, origin_m = Tracklets(lidar, ego_from_velo(rig)), None
    with Files() as files:
        for number, frame in checked(frames, folder):
            state, stem = frame.state, f"data/{number:010d}"
            time_s = state.time_of(lidar.name) if lidar else _camera_time_s(state, rig)
            origin_m = state.ego.at(time_s)[:3, 3] if origin_m is None else origin_m
            (drive / f"oxts/{stem}.txt").write_bytes(oxts.format_record(state.ego, time_s, origin_m).encode())
            _stamp(drive / "oxts/timestamps.txt", time_s)
            tracklets.add(number, state, time_s)
            for slot, camera in cameras.items():
                part = drive / camera_name(slot)
                files.write(part / f"{stem}.png", png, frame.images[camera.name])
                _stamp(part / "timestamps.txt", state.time_of(camera.name))
            for name, scanner in scanners.items():
                part = drive / name
                files.write(part / f"{stem}.bin", kitti_scan, frame.sweeps[scanner.name], scanner)
                for suffix, turns in (("_start", -0.5), ("", 0), ("_end", 0.5)):
                    _stamp(part / f"timestamps{suffix}.txt", state.time_of(scanner.name) + turns * scanner.period_s)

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
