"""Finding and reading the scenes of a nuScenes download."""

from functools import partial
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.logs.assembling import absences, photos, pinhole
from drivesim.logs.log import Log, Source
from drivesim.logs.nuscenes.boxes import read_tracks
from drivesim.logs.nuscenes.channels import Channel, by_frame, read_channels
from drivesim.logs.nuscenes.poses import Motion, placements
from drivesim.logs.nuscenes.sweeps import period_s, read_lidar
from drivesim.logs.nuscenes.tables import EgoPose, Sample, SampleData, SceneRow, Tables
from drivesim.logs.reading import blame, folders
from drivesim.sensors.rig import Rig, Vehicle

_ZOE = Vehicle(wheelbase_m=2.59, length_m=4.08, width_m=1.73, height_m=1.56, rear_overhang_m=0.66)
_FLAT = "the log's ego height is always 0; heights are estimated from the car's pitch, and the boxes move with them"


def _is_version(folder: Path) -> bool:
    return sum(map(Tables(folder).has, ("scene", "sample", "sample_data"))) > 1


def find(path: Path) -> list[Source]:
    """The scenes of a download's root or of one version's folder. One that two versions have comes from the first."""
    scenes: dict[str, Source] = {}
    for tables in map(Tables, folders(path, 1, _is_version)):
        for scene in tables.rows("scene", SceneRow).values():
            scenes.setdefault(scene.name, Source(scene.name, scene.name.split("-")[-1], partial(read, tables, scene)))
    return list(scenes.values())


def _lag_us(channel: Channel) -> int:
    """From the middle of a capture to its stamp. A sweep is stamped at its end, except in what drivesim writes."""
    if channel.sensor.modality == "camera" or "sensor" in channel.sensor.model_fields_set:
        return 0
    return round(period_s([row.timestamp for row in channel.rows]) * 1e6 / 2)


def read(tables: Tables, scene: SceneRow) -> Log:
    samples = tables.rows("sample", Sample, "scene_token", [scene.token])
    if not (rows := tables.rows("sample_data", SampleData, "sample_token", samples).values()):
        raise InputError(f"{tables.path('sample_data' if samples else 'sample')}: has nothing of {scene.name}")
    warnings: list[str] = []
    channels = read_channels(tables, rows, warnings)
    lag_us = _lag_us(channels[0]) if channels else 0
    stamps_us, keys_us, placed = by_frame(channels, samples, lag_us)
    poses = tables.named("ego_pose", EgoPose, (row.ego_pose_token for row in rows))
    with blame(tables.path("ego_pose")):
        motion = Motion.of(list(poses.values()), stamps_us[0] - lag_us)
    if motion.flat and not scene.vehicle:
        warnings.append(_FLAT)

    numbers = {stamp_us: frame for frame, stamp_us in enumerate(stamps_us)}
    cameras, lidars, images, scans = [], [], {}, {}
    for channel, own in zip(channels, placed, strict=True):
        if not own:
            continue
        own_lag_us, name = _lag_us(channel), channel.name
        files = {
            numbers[stamp_us]: (motion.time_s(row.timestamp - own_lag_us), channel.files[row.token])
            for stamp_us, row in own.items()
        }
        with blame(tables.path("calibrated_sensor"), name):
            (mount,), first = placements([channel.calibration]), channel.rows[0]
            if channel.sensor.modality == "camera":
                (fx_px, _, cx_px), (_, fy_px, cy_px), _ = channel.calibration.camera_intrinsic
                cameras.append(pinhole(name, mount, (first.width, first.height), (fx_px, fy_px, cx_px, cy_px)))
                images[name] = photos(cameras[-1], files)
                continue
        lidar, scans[name] = read_lidar(name, channel.sensor, mount, files, own_lag_us / 1e6, motion, warnings)
        lidars.append(lidar)

    frames = {frame: motion.time_s(stamp_us - lag_us) for stamp_us, frame in numbers.items()}
    samples_s = {token: motion.time_s(stamp_us - lag_us) for token, stamp_us in keys_us.items()}
    swept_by = lidars[0] if lidars and lag_us else None  # drivesim's own boxes are of one instant
    tracks = read_tracks(tables, samples_s, np.array(list(frames.values())), lag_us / 1e6, motion, swept_by)
    warnings += absences(images, scans, tracks)
    rig = Rig(tuple(cameras), tuple(lidars), scene.vehicle or _ZOE)
    return Log(scene.name, "nuscenes", rig, frames, motion.ego, images, scans, tracks, tuple(warnings))
