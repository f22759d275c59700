"""Write frames as a nuScenes data set."""

from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import invert, transform
from drivesim.logs.kitti.calibration import OURS_FROM_KITTI_PX
from drivesim.logs.kitti.extras import LidarExtras
from drivesim.logs.nuscenes.sweeps import OURS_FROM_THEIRS
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig
from drivesim.state.frame import RangeImage
from drivesim.state.labels import SweepLabels
from drivesim.state.world import WorldState
from drivesim.writers.drive import Frames, Truth, checked
from drivesim.writers.encoding import Files, as_json, jpeg, png
from drivesim.writers.nuscenes_tables import MAP_FILE, Tables
from drivesim.writers.nuscenes_terms import CATEGORY_OF_CLASS, LIDAR_TOP, channels

VERSION = "v1.0-mini"
_KEYFRAME_S = 0.5


def write_nuscenes(folder: Path, rig: Rig, frames: Frames, truth: Truth) -> Path:
    """Returns the devkit's `dataroot`, which is `folder`. Only keyframes are labelled."""
    if unfit := [camera.name for camera in rig.cameras if camera.distorts]:
        raise InputError(
            f"nuScenes holds undistorted images, unlike those of {', '.join(unfit)}; "
            "write them as coco or video, or render with each camera's as_pinhole()"
        )
    tables, channel_of = Tables(), channels(rig)
    for camera in rig.cameras:
        intrinsics = np.linalg.solve(OURS_FROM_KITTI_PX, camera.intrinsics)  # pixel centres are whole numbers here too
        tables.add_sensor(channel_of[camera.name], camera.name, camera.ego_from_sensor, intrinsics.tolist())
    for lidar in rig.lidars:
        tables.add_sensor(
            channel_of[lidar.name],
            lidar.name,
            lidar.ego_from_sensor @ OURS_FROM_THEIRS,
            [],
            lidar=LidarExtras.of(lidar).model_dump(),
        )
    if not rig.lidars:  # the devkit takes a sample's pose from this channel, so it gets empty sweeps
        tables.add_sensor(LIDAR_TOP, None, OURS_FROM_THEIRS, [])

    key_s = previous_s = -np.inf
    with Files() as files:
        for number, frame in checked(frames, folder):
            state, labels = frame.state, None
            # The frame that is nearest to half a second after the last keyframe.
            if state.time_s - key_s > _KEYFRAME_S - min(state.time_s - previous_s, _KEYFRAME_S) / 2 + 1e-6:
                key_s, labels = state.time_s, truth(state, dense=False)
                tables.add_sample(number, state, labels)
            previous_s = state.time_s
            for name, sensor in rig.sensors.items():
                if name in frame.dropped and not labels:  # a keyframe must have every channel
                    continue
                time_s = state.time_of(name)
                size_px = (0, 0) if isinstance(sensor, Lidar) else (sensor.width_px, sensor.height_px)
                capture = tables.add_capture(channel_of[name], number, time_s, state.ego.at(time_s), size_px)
                if not isinstance(sensor, Lidar):
                    files.write(folder / capture["filename"], jpeg, frame.images[name])
                    continue
                sweep = frame.sweeps[name]
                files.write(folder / capture["filename"], _points, sweep, sensor, state)
                if labels and sweep.range_m.any():  # the devkit refuses an empty file of labels
                    tables.add_point_labels(capture, path := f"lidarseg/{VERSION}/{capture['token']}_lidarseg.bin")
                    files.write(folder / path, _point_labels, sweep, labels.sweeps[name])
            if not rig.lidars:
                capture = tables.add_capture(LIDAR_TOP, number, state.time_s, state.ego.at(state.time_s), (0, 0))
                files.write(folder / capture["filename"], bytes)
        files.write(folder / MAP_FILE, png, np.zeros((1, 1), np.uint8))
        for name, records in tables.finished(rig.vehicle).items():
            files.write(folder / VERSION / f"{name}.json", as_json, records)
    return folder


def _firing_order(sweep: RangeImage) -> np.ndarray:
    """Of the points of `sweep.scan`: column by column, each from the lowest beam up."""
    beam, column = np.nonzero(sweep.range_m)
    return np.argsort(column * len(sweep.range_m) - beam)


def _points(sweep: RangeImage, lidar: Lidar, state: WorldState) -> bytes:
    """With the ego's motion taken out, in the sensor's frame at the sweep's stamp."""
    scan, time_s = sweep.scan(lidar), state.time_of(lidar.name)
    theirs_from_world = invert(state.ego.at(time_s) @ lidar.ego_from_sensor @ OURS_FROM_THEIRS)
    theirs_from_columns = theirs_from_world @ state.ego.at(time_s + lidar.column_offsets_s) @ lidar.ego_from_sensor
    points_m = transform(theirs_from_columns.astype(np.float32)[np.nonzero(sweep.range_m)[1]], scan.points_m)
    rows = np.column_stack([points_m, np.rint(scan.intensity * 255), lidar.beams - 1 - scan.beam])
    return rows.astype("<f4").take(_firing_order(sweep), 0).tobytes()


def _point_labels(sweep: RangeImage, rays: SweepLabels) -> bytes:
    return CATEGORY_OF_CLASS[rays.of_points(sweep).classes][_firing_order(sweep)].tobytes()
