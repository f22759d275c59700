"""Finding and reading Argoverse 2 logs: `<split>/<log>/`."""

from functools import partial
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import invert, pose
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.assembling import absences, nearest_by_frame, path_through, photos, pinhole, road_height_m
from drivesim.logs.av2.labels import read_drivable, read_tracks
from drivesim.logs.av2.sweeps import LIDARS, PERIOD_S, Sweeps, read_cloud
from drivesim.logs.av2.tables import numeric, placements, read_table, stamps_ns
from drivesim.logs.log import Log, Source
from drivesim.logs.reading import blame, either_case, folders, numbered_files
from drivesim.logs.records import columns
from drivesim.sensors.camera import Camera
from drivesim.sensors.rig import Rig, Vehicle

_FUSION = Vehicle(wheelbase_m=2.85, length_m=4.87, width_m=1.85, height_m=1.47, rear_overhang_m=1.07)
_POSES = "city_SE3_egovehicle.feather"
_AXLE_HEIGHT_M = 0.33
_LEAD_NS = round(PERIOD_S / 2 * 1e9)  # a sweep is stamped at its start
_BEYOND_POSES_S = 0.5


def find(path: Path) -> list[Source]:
    """The log at `path`, or those of a split or of the whole data set. A log's number is the start of its name."""

    def is_log(folder: Path) -> bool:
        return either_case(folder / _POSES).exists() or any(folder.glob("sensors/lidar/*.feather"))

    return [Source(log.name, log.name.split("-")[0], partial(read, log)) for log in folders(path, 3, is_log)]


def _axle_path(path: Path, origin_ns: int, frames_s: np.ndarray) -> Trajectory:
    table = read_table(path)
    with blame(path):
        times_s = (stamps_ns(table) - origin_ns) / 1e9
        if not len(times_s) or max(times_s.min() - frames_s[0], frames_s[-1] - times_s.max()) > _BEYOND_POSES_S:
            raise ValueError("its poses do not cover the times of the sensors' files")
        return path_through(times_s, placements(table))


def _mounts(path: Path, ego_from_axle: np.ndarray) -> dict[str, np.ndarray]:
    if not path.exists():
        return {}
    table = read_table(path)
    with blame(path):
        return dict(zip(map(str, columns(table, "sensor_name")[0]), ego_from_axle @ placements(table), strict=True))


def _cameras(path: Path, mounts: dict[str, np.ndarray]) -> dict[str, Camera]:
    """The images are already undistorted, so the table's k1 to k3 do not apply."""
    if not path.exists():
        return {}
    table = read_table(path)
    with blame(path):
        rows = numeric(table, "width_px", "height_px", "fx_px", "fy_px", "cx_px", "cy_px")
        named = zip(map(str, columns(table, "sensor_name")[0]), rows, strict=True)
        return {n: pinhole(n, mounts[n], (int(row[0]), int(row[1])), row[2:]) for n, row in named if n in mounts}


def _image_files(folder: Path) -> dict[str, dict[int, Path]]:
    """The grey stereo pair serves only where there is no colour."""
    found = {camera.name: files for camera in sorted(folder.glob("*/")) if (files := numbered_files(camera, ".jpg"))}
    return {name: files for name, files in found.items() if not name.startswith("stereo")} or found


def read(folder: Path) -> Log:
    sweeps, shots = numbered_files(folder / "sensors/lidar", ".feather"), _image_files(folder / "sensors/cameras")
    if not sweeps and not shots:
        raise InputError(f"{folder}: has neither images nor sweeps")
    stamps, lead_ns = (list(sweeps), _LEAD_NS) if sweeps else (list(next(iter(shots.values()))), 0)
    origin_ns = stamps[0] + lead_ns
    frames_s = np.array([(stamp_ns - stamps[0]) / 1e9 for stamp_ns in stamps])

    ego_from_axle = pose(translation_m=(0, 0, _AXLE_HEIGHT_M))
    if sweeps:
        ego_from_axle[2, 3] -= road_height_m(read_cloud(sweeps[stamps[0]]).points_m + ego_from_axle[:3, 3])
    in_city = _axle_path(either_case(folder / _POSES), origin_ns, frames_s)
    origin_m = (in_city.at(0.0) @ invert(ego_from_axle))[:3, 3]
    axle = Trajectory(in_city.times_s, pose(translation_m=-origin_m) @ in_city.world_from_body)
    ego = axle.attached(invert(ego_from_axle))

    mounts = _mounts(either_case(folder / "calibration/egovehicle_SE3_sensor.feather"), ego_from_axle)
    cameras, images, warnings = _cameras(either_case(folder / "calibration/intrinsics.feather"), mounts), {}, []
    if lacking := [*(n for n in shots if n not in cameras), *(n for n in LIDARS if sweeps and n not in mounts)]:
        warnings.append(f"calibration/ lacks the pose or the intrinsics of {', '.join(lacking)}; left out")
    for name in filter(cameras.__contains__, shots):
        paths, times_s = (
            list(shots[name].values()),
            np.array([(stamp_ns - origin_ns) / 1e9 for stamp_ns in shots[name]]),
        )
        if files := {frame: (float(times_s[k]), paths[k]) for frame, k in nearest_by_frame(frames_s, times_s).items()}:
            images[name] = photos(cameras[name], files)
        else:
            warnings.append(f"no image of {name} was taken during a frame; left out")
    frames = dict(enumerate(frames_s.tolist()))
    files = {frame: (frames[frame] - PERIOD_S / 2, path) for frame, path in enumerate(sweeps.values())}
    lidars = Sweeps(ego, ego_from_axle).lidars(files, mounts, warnings) if sweeps else {}
    scans = {lidar.name: found for lidar, found in lidars.items()}

    labels = either_case(folder / "annotations.feather")
    tracks = read_tracks(labels, origin_ns, frames_s, axle) if labels.exists() else None
    archives = sorted(path for path in folder.glob("map/log_map_archive_*") if path.suffix.lower() == ".json")
    drivable = read_drivable(archives[0], origin_m) if archives else ()
    rig = Rig(tuple(cameras[name] for name in images), tuple(lidars), _FUSION)
    warnings += absences(images, scans, tracks)
    return Log(folder.name, "av2", rig, frames, ego, images, scans, tracks, tuple(warnings), drivable)
