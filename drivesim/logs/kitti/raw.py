"""KITTI raw: `<date>/<date>_drive_<number>_sync`, with the calibration in the date's folder."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import pose
from drivesim.logs.assembling import spans
from drivesim.logs.images import png_size_px
from drivesim.logs.kitti import oxts
from drivesim.logs.kitti.calibration import DRAWN, Calibration, Keys, uncalibrated
from drivesim.logs.kitti.drive import PERIOD_S, Drive, Stream, camera_name, image_files, to_log
from drivesim.logs.kitti.extras import FILE_NAME, Extras, read_extras
from drivesim.logs.kitti.labels import Tracklet, read_tracklets
from drivesim.logs.kitti.stamps import read_stamps_ns, times_s
from drivesim.logs.log import Log, Source
from drivesim.logs.reading import either_case, numbered_files, read_lines

_PARTS = ("oxts", "velodyne_points", *map(camera_name, range(4)))


def _is_drive(folder: Path) -> bool:
    return any((folder / part / "data").is_dir() for part in _PARTS)


def find(path: Path) -> list[Source]:
    """The drive at `path`, or those in a date's folder, a download's root or the folder that one was unpacked in."""
    below = (folder for depth in range(3) for folder in sorted(path.glob("*/" * depth + "*_drive_*")))
    shown = (
        folder
        for folder in below
        if not any(part.startswith((".", "__MACOSX")) for part in folder.relative_to(path).parts)
    )
    drives = [path] if _is_drive(path) else list(filter(_is_drive, shown))
    synced = [drive for drive in drives if not drive.name.endswith("_extract")]
    if drives and not synced:
        raise InputError(f"{drives[0]}: is unsynced and unrectified; download the drive's _sync archive")
    return [Source(drive.name, drive.name.split("_drive_")[-1].split("_")[0], partial(read, drive)) for drive in synced]


def _calibration(drive: Path, images: dict[int, dict[int, Path]], warnings: list[str]) -> Calibration:
    def place(name: str) -> Path:
        return next(filter(Path.exists, (either_case(f / name) for f in (drive, drive.parent))), drive.parent / name)

    def rigid(path: Path) -> np.ndarray:
        file = Keys(path)
        return pose(translation_m=file.matrix(1, 3, "T")[0]) @ file.rigid("R")

    lenses, mount, imu = (place(f"calib_{name}.txt") for name in ("cam_to_cam", "velo_to_cam", "imu_to_velo"))
    if not imu.exists():
        warnings.append(f"{imu} is missing, so the LiDAR is placed on the car as in KITTI's set-up drawing")
    velo_from_imu = rigid(imu) if imu.exists() else DRAWN.velo_from_imu
    if missing := [path for path in (lenses, mount) if not path.exists()]:
        warnings.append(uncalibrated(missing[0]))
        return replace(DRAWN, velo_from_imu=velo_from_imu)
    cameras = Keys(lenses)
    for number, files in images.items():
        first, size_px = next(iter(files.values())), cameras.matrix(1, 2, f"S_rect_{number:02d}")[0]
        if png_size_px(first) != tuple(size_px):
            raise InputError(f"{first}: is not {size_px[0]:g} x {size_px[1]:g} pixels, as {cameras.path.name} says")
    projections = {number: cameras.projection(f"P_rect_{number:02d}") for number in images}
    return Calibration(velo_from_imu, cameras.rigid("R_rect_00") @ rigid(mount), projections)


def _period_s(folder: Path, scans: dict[int, Path]) -> float:
    paths = [either_case(folder / f"timestamps_{end}.txt") for end in ("start", "end")]
    if not scans or not all(path.exists() for path in paths):
        return PERIOD_S
    starts_ns, ends_ns = (read_stamps_ns(path, scans) for path in paths)
    turns_ns = [ends_ns[frame] - starts_ns[frame] for frame in starts_ns.keys() & ends_ns.keys()]
    if not turns_ns or np.median(turns_ns) <= 0:
        raise InputError(f"{paths[1]}: sweeps do not end after their starts in {paths[0].name}")
    return float(np.median(turns_ns)) / 1e9


def _tracklets(path: Path, extras: Extras | None) -> list[Tracklet] | None:
    if not path.exists():
        return None
    tracklets = read_tracklets(path)
    if not extras or len(extras.tracklets) != len(tracklets):  # edited since, so the names no longer line up
        return tracklets
    named = zip(tracklets, extras.tracklets, strict=True)
    return [replace(tracklet, name=name, label=label) for tracklet, (name, label) in named]


def read(drive: Path) -> Log:
    extras = read_extras(drive / FILE_NAME) if (drive / FILE_NAME).exists() else None
    images = image_files(lambda name: drive / name / "data", extras.cameras if extras else None)
    scans = numbered_files(drive / "velodyne_points/data", ".bin")
    files = ({"velodyne_points": scans} if scans else {}) | {camera_name(n): found for n, found in images.items()}
    if not files:
        raise InputError(f"{drive}: has neither images nor scans")
    warnings: list[str] = []
    calibration = _calibration(drive, images, warnings)
    frames, lead = sorted(set().union(*files.values())), next(iter(files))

    paths = []
    if fixes := numbered_files(drive / "oxts/data", ".txt"):
        files["oxts"], paths = fixes, [fixes.get(frame, drive / f"oxts/data/{frame:010d}.txt") for frame in frames]
    records = np.array([oxts.parse_record(" ".join(read_lines(path)), path) for path in paths])

    stamps_ns = {
        part: read_stamps_ns(either_case(drive / part / "timestamps.txt"), found) for part, found in files.items()
    }
    origin_ns = next(iter(stamps_ns[lead].values()))
    origin_ns += round(times_s(stamps_ns[lead], frames[:1], origin_ns)[frames[0]] * 1e9)
    streams = {part: Stream(found, times_s(stamps_ns[part], frames, origin_ns)) for part, found in files.items()}
    if (np.diff(list(streams[lead].times_s.values())) <= 0).any():
        raise InputError(f"{drive / lead / 'timestamps.txt'}: two frames have the same stamp")
    for part, found in files.items():
        if blank := found.keys() - stamps_ns[part].keys():
            warnings.append(f"{part}/timestamps.txt is blank for frames {spans(blank)}; their times are interpolated")
    return to_log(
        Drive(
            name=drive.name,
            format="kitti-raw",
            calibration=calibration,
            frames=streams[lead].times_s,
            ego=oxts.ego_trajectory(records, np.array(list(streams["oxts"].times_s.values())))
            if fixes
            else drive / "oxts/data",
            cameras={number: streams[camera_name(number)] for number in calibration.projections},
            velodyne=streams.get("velodyne_points"),
            tracklets=_tracklets(either_case(drive / "tracklet_labels.xml"), extras),
            period_s=_period_s(drive / "velodyne_points", scans),
            extras=extras,
            warnings=tuple(warnings),
        )
    )
