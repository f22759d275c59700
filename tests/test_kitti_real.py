import numpy as np
import pykitti
import pytest
from scipy.spatial import cKDTree

from drivesim.geometry.boxes import inside_box
from drivesim.geometry.poses import invert, transform
from drivesim.logs.open import open_log


@pytest.fixture(scope="module")
def town(town_path):
    return open_log(town_path), pykitti.raw(str(town_path.parents[1]), "2011_09_26", "0005")


@pytest.fixture(scope="module", params=["town_path", "road_path"])
def log(request):
    return open_log(request.getfixturevalue(request.param))


def in_world_m(log, capture, spin=1):
    scan = capture.load()
    ego = log.ego.at(capture.time_s + spin * scan.offsets_s[::4].astype(float))
    return transform(ego @ log.rig.lidars[0].ego_from_sensor, scan.points_m[::4])


def test_data_and_poses_agree_with_pykitti(town):
    log, theirs = town
    scan = log.scans["velodyne"][5].load()
    assert np.array_equal(np.c_[scan.points_m, scan.intensity], theirs.get_velo(5))
    assert np.array_equal(log.images["image_03"][5].load(), theirs.get_cam3(5))
    ours = log.ego.world_from_body @ log.rig.lidars[0].ego_from_sensor
    expected = np.array([record.T_w_imu for record in theirs.oxts]) @ np.linalg.inv(theirs.calib.T_velo_imu)
    expected[:, :3, 3] += ours[0, :3, 3] - expected[0, :3, 3]
    assert ours == pytest.approx(expected, abs=1e-5)


def test_projection_agrees_with_pykitti(town):
    log, theirs = town
    points_m, calib = theirs.get_velo(0)[::50, :3].astype(float), theirs.calib
    for camera, projection in zip(log.rig.cameras, (calib.P_rect_20, calib.P_rect_30), strict=True):
        camera_from_velo = invert(camera.ego_from_sensor) @ log.rig.lidars[0].ego_from_sensor
        pixels_px, seen = camera.project(transform(camera_from_velo, points_m))
        expected = transform(projection @ calib.R_rect_00 @ calib.T_cam0_velo_unrect, points_m[seen])
        assert pixels_px[seen] == pytest.approx(expected[:, :2] / expected[:, 2:] + 0.5, abs=1e-3)


def test_the_beam_table_reproduces_a_later_scan(log):
    lidar, scan = log.rig.lidars[0], log.scans["velodyne"][19].load()
    phase, range_m = lidar.locate(scan.beam, scan.points_m)
    origins_m, directions = lidar.beam_rays(scan.beam, phase)
    assert np.abs(origins_m + directions * range_m[:, None] - scan.points_m).max() < 0.002
    assert lidar.beams == 64 and (np.diff(scan.beam) >= 0).all()
    assert np.percentile(np.abs((phase - 0.5) * lidar.period_s - scan.offsets_s), 99.9) < 1e-6
    assert np.abs(lidar.origins_m[:32, 0]) == pytest.approx(0.026, abs=0.001)  # as in Velodyne's calibration files


def test_the_ego_frame_is_on_the_ground(log):
    points_m = transform(log.rig.lidars[0].ego_from_sensor, log.scans["velodyne"][10].load().points_m)
    assert abs(np.median(points_m[(np.abs(points_m) < (8, 1, 0.5)).all(1), 2])) < 0.06


def test_boxes_hold_the_points_of_their_objects(log):
    track, capture = log.tracks[0], log.scans["velodyne"][10]
    points_m, box = in_world_m(log, capture), track.path.at(capture.time_s)
    around = inside_box(box, np.add(track.size_m, (1.5, 1.5, -0.5)), points_m).sum()
    assert inside_box(box, np.add(track.size_m, (0.4, 0.4, -0.5)), points_m).sum() > 0.9 * around > 20


def test_the_head_turns_clockwise(road_path):
    log = open_log(road_path)

    def overlap(spin):
        a_m, b_m = (in_world_m(log, log.scans["velodyne"][frame], spin) for frame in (8, 20))
        return (cKDTree(b_m).query(a_m[a_m[:, 2] > 0.7], distance_upper_bound=0.2)[0] < 0.2).mean()

    assert overlap(1) > 1.2 * overlap(-1)
