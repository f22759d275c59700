"""The demo street as a Waymo car would have logged it, and the makers' own test files."""

import os
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import waymo_by_hand as hand
from round_trip import held_out_psnr_db

from drivesim.demo.log import demo_log, demo_street
from drivesim.fitting.evidence import in_memory
from drivesim.geometry.poses import transform
from drivesim.logs.checks import check_records
from drivesim.logs.checks.sample import read_sample
from drivesim.logs.log import Capture, describe
from drivesim.logs.open import open_log

THEIR_WORLD = hand.rigid((0, 0, -0.76), hand.FAR_AWAY_M)
OURS_FROM_THEIRS = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])


@cache
def recorded():
    """The direct route's log, whose cameras fire one after the other, and the same as Waymo's frames."""
    lens = {"distortion": (0.04, -0.12, 0.001, -0.0016, 0), "readout_s": hand.READOUT_S, "readout_direction": "right"}
    log, street = demo_log(frames=8, resolution=(160, 64), **lens), demo_street(frames=8)
    mounted = {"ego_from_sensor": hand.TOP_MOUNT, "start_azimuth_rad": np.pi - hand.TOP_YAW_RAD}
    lidar = replace(log.rig.lidars[0], origins_m=np.zeros((32, 2)), max_range_m=75, **mounted)
    sweeps = {k: street.sweep(lidar, street.ego, time_s) for k, time_s in log.frames.items()}
    cameras, images = dict(enumerate(log.rig.cameras, 1)), {}
    for number, camera in cameras.items():
        times_s = {k: time_s - 0.05 + hand.FIRED_S[number] for k, time_s in log.frames.items()}
        images[camera.name] = [
            Capture(k, t, partial(street.image, camera, street.ego.at(t), t)) for k, t in times_s.items()
        ]
    scans = {lidar.name: [Capture(k, t, partial(sweeps[k].scan, lidar)) for k, t in log.frames.items()]}
    log = in_memory(replace(log, rig=replace(log.rig, lidars=(lidar,)), images=images, scans=scans))

    calibrations = {
        n: ((c.fx_px, c.fy_px, c.cx_px, c.cy_px, *c.distortion), c.ego_from_sensor @ OURS_FROM_THEIRS, (160, 64))
        for n, c in cameras.items()
    }
    frames = []
    for k, time_s in log.frames.items():
        stamp_us, ego_from_world = hand.START_US + round(time_s * 1e6), np.linalg.inv(log.ego.at(time_s))

        def pose_at(after_stamp_s, stamp_s=time_s - 0.05):
            return THEIR_WORLD @ log.ego.at(stamp_s + after_stamp_s)

        jpegs = {number: hand.jpeg(log.images[camera.name][k].load()) for number, camera in cameras.items()}
        kinds = {"pedestrian": 2, "cyclist": 4}
        frames.append(
            {
                "context": hand.context(calibrations, lidar.elevations_rad),
                "timestamp_micros": stamp_us,
                "pose": hand.transform(pose_at(0.05)),
                "images": [hand.image(number, jpeg, stamp_us, pose_at) for number, jpeg in jpegs.items()],
                "lasers": [
                    hand.top_laser(sweeps[k].range_m, sweeps[k].intensity, pose_at(np.arange(0.5, 1024) / 10240))
                ],
                "laser_labels": [
                    hand.label(
                        track.name, kinds.get(track.label, 1), ego_from_world @ track.path.at(time_s), track.size_m
                    )
                    for track in log.tracks
                    if track.present(time_s)
                ],
            }
        )
    return log, frames


@cache
def direct_db():
    return held_out_psnr_db(recorded()[0])


@pytest.mark.parametrize("write", [hand.write_v1, hand.write_v2])
def test_the_street_reconstructs_as_by_the_direct_route(tmp_path, write):
    found_db = held_out_psnr_db(open_log(write(tmp_path, recorded()[1])))
    assert direct_db() > 20 and found_db == pytest.approx(direct_db(), abs=0.5)


@pytest.fixture
def source():
    if not os.environ.get("DRIVESIM_WAYMO_REPOSITORY"):
        pytest.skip("set DRIVESIM_WAYMO_REPOSITORY to a clone of waymo-research/waymo-open-dataset")
    return Path(os.environ["DRIVESIM_WAYMO_REPOSITORY"]) / "src/waymo_open_dataset"


def test_the_makers_frame(source):
    """Its boxes must fall on the makers' own projections of them."""
    schema = pytest.importorskip("waymo_open_dataset.dataset_pb2", reason="needs Waymo's classes; see .ci/run")
    path = source / "utils/testdata/pvps_data_one_frame.tfrecord"
    log, frame = open_log(path), schema.Frame.FromString(path.read_bytes()[12:-4])
    assert log.name == frame.context.name and log.warnings == ("the log has no LiDAR scans",) and not check_records(log)
    labels, tracks = {label.id: label for label in frame.laser_labels}, {track.name: track for track in log.tracks}
    assert tracks.keys() == {name for name, label in labels.items() if label.type != label.TYPE_SIGN}
    for name, track in tracks.items():
        box = labels[name].box
        wanted = hand.rigid((0, 0, box.heading), (box.center_x, box.center_y, box.center_z))
        np.testing.assert_allclose(np.linalg.inv(log.ego.at(0.0)) @ track.path.at(0.0), wanted, atol=2e-3)
        assert track.size_m == (box.length, box.width, box.height)
    views, errors_px = read_sample(log)[0][0].views, []
    for group in frame.projected_lidar_labels:
        name = schema.CameraName.Name.Name(group.name)
        view = views[name.lower()]
        assert view.camera.readout_s == pytest.approx(0.044, abs=3e-4)
        for label in group.labels:
            if track := tracks.get(label.id.removesuffix(f"_{name}")):
                corners_m = transform(track.path.at(0.0), np.array(list(product((-0.5, 0.5), repeat=3))) * track.size_m)
                pixels_px, seen = view.camera.project(view.locate(corners_m, np.zeros(3)))
                if seen.all():
                    box = label.box
                    found_px = np.r_[(pixels_px.min(0) + pixels_px.max(0)) / 2, np.ptp(pixels_px, axis=0)]
                    errors_px.append(found_px - (box.center_x, box.center_y, box.length, box.width))
    assert len(errors_px) > 10 and np.median(np.abs(errors_px), 0).max() < 0.1 and np.abs(errors_px).max() < 1


def test_the_makers_table_of_poses(source):
    summary = describe(log := open_log(source / "v2/testdata/dataset"))
    assert summary["frames"] > 1 and "missing from the folders camera_calibration" in log.warnings[0]
    assert not check_records(log)
