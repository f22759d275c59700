"""Finding and reading PandaSet's sequences."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import invert, pose, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.assembling import absences, photos, pinhole, road_height_m, spans
from drivesim.logs.images import image_size_px
from drivesim.logs.log import Log, Source
from drivesim.logs.pandaset.cuboids import read_cuboids, to_tracks
from drivesim.logs.pandaset.poses import SWEEP_S, Stream, body_path, mean_pose
from drivesim.logs.pandaset.sweeps import Sweeps, read_points
from drivesim.logs.reading import blame, either_case, folders, numbered_files
from drivesim.logs.records import Record, read_json
from drivesim.sensors.camera import Camera
from drivesim.sensors.rig import Rig, Vehicle

_PACIFICA = Vehicle(wheelbase_m=3.09, length_m=5.17, width_m=2.02, height_m=1.78, rear_overhang_m=1.12)
_FRONT = "front_camera"
_READOUT_S = 0.03


class _Intrinsics(Record):
    fx: float
    fy: float
    cx: float
    cy: float


def find(path: Path) -> list[Source]:
    """The sequence at `path`, or those in the data set's folder."""

    def is_sequence(folder: Path) -> bool:
        return bool(_tables(folder / "lidar")) or any(
            either_case(f / "poses.json").exists() for f in folder.glob("camera/*_camera")
        )

    return [Source(found.name, found.name, partial(read, found)) for found in folders(path, 2, is_sequence)]


def _tables(folder: Path) -> dict[int, Path]:
    """Some mirrors hand them out unzipped."""
    return numbered_files(folder, ".pkl") | numbered_files(folder, ".pkl.gz")


def _listed(files: dict[int, Path], count: int) -> dict[int, Path]:
    if files and (last := max(files)) >= count:
        raise InputError(f"{files[last]}: has no time or pose, as timestamps.json lists only {count}")
    return files


def _camera(folder: Path, first: Path, ego_from_sensor: np.ndarray) -> Camera:
    lens = read_json(path := either_case(folder / "intrinsics.json"), _Intrinsics)
    with blame(path):
        camera = pinhole(folder.name, ego_from_sensor, image_size_px(first), (lens.fx, lens.fy, lens.cx, lens.cy))
    return replace(camera, readout_s=_READOUT_S)


def _clock(folder: Path, front: Stream | None, listed: Stream | None) -> np.ndarray:
    """The stamps of the middles of the sweeps."""
    if front:
        return front.stamps_s
    if listed:
        return listed.stamps_s - SWEEP_S / 2
    raise InputError(f"{folder}: needs poses.json and timestamps.json in camera/{_FRONT} or in lidar")


def read(folder: Path) -> Log:
    front, listed = Stream.read(folder / "camera" / _FRONT), Stream.read(folder / "lidar")
    stamps_s = _clock(folder, front, listed)
    origin_s = float(stamps_s[0])
    times_s = (stamps_s - origin_s).tolist()
    warnings = [] if front else [f"{_FRONT} has no poses, so the ego follows the less exact lidar/poses.json"]
    sweeps = _listed(_tables(folder / "lidar"), len(times_s))

    body, body_from_top = body_path(front, listed, origin_s)
    body_from_ego = np.eye(4)
    if sweeps:
        first = min(sweeps)
        body_from_ego[2, 3] = road_height_m(
            transform(invert(body.at(times_s[first])), read_points(sweeps[first])[:, :3])
        )
    origin_m = (body.at(0.0) @ body_from_ego)[:3, 3]
    ego = Trajectory(body.times_s, pose(translation_m=-origin_m) @ body.world_from_body @ body_from_ego)

    cameras, images, present = [], {}, {"lidar": sweeps} if sweeps else {}
    for place in sorted(folder.glob("camera/*/"), key=lambda place: (place.name != _FRONT, place.name)):
        if not (shots := numbered_files(place, ".jpg")):
            continue
        if not (stream := Stream.read(place)) or not either_case(place / "intrinsics.json").exists():
            warnings.append(f"camera/{place.name} lacks intrinsics.json, poses.json or timestamps.json; left out")
            continue
        own_s = stream.stamps_s - origin_s
        present[place.name] = _listed(shots, min(len(own_s), len(times_s)))
        mount = mean_pose(invert(ego.at(own_s)) @ pose(translation_m=-origin_m) @ stream.world_from_sensor)
        cameras.append(_camera(place, shots[min(shots)], mount))
        images[place.name] = photos(cameras[-1], {frame: (float(own_s[frame]), path) for frame, path in shots.items()})

    frames = {frame: times_s[frame] for frame in sorted(set().union(*present.values()) or range(len(times_s)))}
    for name, files in present.items():
        if missing := frames.keys() - files.keys():
            warnings.append(f"{name} lacks frames {spans(missing)}; its other files are paired by frame number")
    labels = _tables(folder / "annotations/cuboids")
    cuboids = {frames[frame]: read_cuboids(path, origin_m) for frame, path in labels.items() if frame in frames}
    timed = {frame: (frames[frame], path) for frame, path in sweeps.items()}
    reader = Sweeps(ego, origin_m, origin_s, cuboids)
    lidars = reader.lidars(timed, invert(body_from_ego) @ body_from_top, warnings) if sweeps else {}
    scans = {lidar.name: found for lidar, found in lidars.items()}
    tracks = to_tracks(cuboids, next(iter(lidars), None), ego) if cuboids else None
    warnings += absences(images, scans, tracks)
    rig = Rig(tuple(cameras), tuple(lidars), _PACIFICA)
    return Log(f"pandaset_{folder.name}", "pandaset", rig, frames, ego, images, scans, tracks, tuple(warnings))
