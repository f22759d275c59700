import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pykitti
import pytest

from drivesim.errors import InputError
from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import invert, pose, rotation_from_euler, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.open import open_log
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig, Vehicle
from drivesim.state.frame import Frame, RangeImage
from drivesim.state.world import WorldState
from drivesim.writers.kitti import DATE, write_kitti


def placed(yaw_rad, *position_m):
    return pose(rotation_from_euler(0.01, -0.02, yaw_rad), position_m)


def camera(name, yaw_rad, width_px=40):
    optical = pose([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    return Camera(name, placed(yaw_rad, 1.5, yaw_rad / 2, 1.6) @ optical, width_px, 24, 30, 31, 19, 12.5)


ORIGINS_M = np.c_[np.resize([0.02, -0.02], 32), np.linspace(0.1, 0, 32)]
LIDAR = Lidar("lidar", placed(0.3, 1, 0, 1.9), np.radians(np.linspace(10, -30, 32)), ORIGINS_M, 90, 0.08, 1.0, False)
CAMERAS = (camera("front", 0), camera("front_left", 0.9, 32), camera("front_right", -0.9))
RIG = Rig(CAMERAS, (LIDAR,), Vehicle(wheelbase_m=3))
EGO = Trajectory(np.array([0.0, 2]), np.array([placed(0.2, 100, 50, 3), placed(0.8, 118, 59, 4)]))
BUS = Track("the 42", "bus", (12, 2.5, 3), Trajectory(EGO.times_s, np.array([placed(2, x, 70, 5) for x in (120, 110)])))


def frames(rig, numbers):
    for number in numbers:
        random = np.random.default_rng(number)
        images = {c.name: random.integers(0, 256, (c.height_px, c.width_px, 3), np.uint8) for c in rig.cameras}
        range_m, intensity = random.random((2, 32, 90), np.float32)
        range_m = (2 + 40 * range_m) * (intensity > (1 if number == 7 else 0.3))  # frame 7 is lost in fog
        state = WorldState(number / 10, EGO, () if number == 6 else (BUS,), {"front_left": number / 10 + 0.02})
        yield number, Frame(state, images, {lidar.name: RangeImage(range_m, intensity) for lidar in rig.lidars})


@pytest.mark.parametrize("numbers", [range(3), range(4, 9), (1, 3, 4), (9,)])
@pytest.mark.parametrize("names", [RIG.sensors, ["front"], ["lidar"]])
def test_round_trip(tmp_path, names, numbers):
    rig = RIG.select(names)
    write_kitti(tmp_path, rig, frames(rig, numbers))
    log, start_s = open_log(tmp_path), numbers[0] / 10
    assert list(log.rig.sensors) == list(names) and log.rig.vehicle == rig.vehicle and not log.warnings
    for name, sensor in rig.sensors.items():
        for field, value in vars(log.rig.sensors[name]).items():
            assert value == pytest.approx(getattr(sensor, field), abs=1e-9), field
    assert log.frames == pytest.approx({number: number / 10 - start_s for number in numbers})
    shift = pose(translation_m=-EGO.at(start_s)[:3, 3])
    assert log.ego.world_from_body == pytest.approx(shift @ EGO.at(log.ego.times_s + start_s), abs=1e-6)
    (bus,) = log.tracks
    assert (bus.name, bus.label, bus.size_m) == (BUS.name, BUS.label, BUS.size_m)
    assert len(bus.path.times_s) == len(set(numbers) - {6})
    if len(numbers) > 1:  # one pose tells no speed, which timing a box within the sweep needs
        assert bus.path.world_from_body == pytest.approx(shift @ BUS.path.at(bus.path.times_s + start_s), abs=1e-4)
    for index, (_, frame) in enumerate(frames(rig, numbers)):
        for name, image in frame.images.items():
            assert np.array_equal(log.images[name][index].load(), image)
            assert log.images[name][index].time_s == pytest.approx(frame.state.time_of(name) - start_s)
        for name, sweep in frame.sweeps.items():
            read, wrote = log.scans[name][index].load(), sweep.scan(LIDAR)
            order = np.lexsort((read.offsets_s, read.beam))
            for field, values in vars(wrote).items():
                np.testing.assert_allclose(getattr(read, field)[order], values, atol=1e-6)


def test_pykitti_reads_and_projects(tmp_path):
    write_kitti(tmp_path, RIG, frames(RIG, range(4, 7)))
    theirs = pykitti.raw(str(tmp_path), DATE, "0001")
    calib, points_m = theirs.calib, theirs.get_velo(0)[:, :3].astype(float)
    assert len(theirs) == 3 and np.array_equal(theirs.get_cam2(0), next(frames(RIG, [4]))[1].images["front"])
    for sensor, projection in zip(CAMERAS, (calib.P_rect_20, calib.P_rect_30, calib.P_rect_10), strict=True):
        pixels_px, seen = sensor.project(transform(invert(sensor.ego_from_sensor) @ LIDAR.ego_from_sensor, points_m))
        expected = transform(projection @ calib.R_rect_00 @ calib.T_cam0_velo_unrect, points_m[seen])
        assert seen.any() and pixels_px[seen] == pytest.approx(expected[:, :2] / expected[:, 2:] + 0.5)
    first, last = (theirs.oxts[index].T_w_imu @ invert(calib.T_velo_imu) for index in (0, 2))
    start, end = EGO.at(np.array([0.4, 0.6])) @ LIDAR.ego_from_sensor
    assert invert(first) @ last == pytest.approx(invert(start) @ end, abs=1e-6)
    packet = theirs.oxts[0].packet
    assert (packet.ve, packet.vn, packet.wu) == pytest.approx((9, 4.5, 0.3), abs=0.15)
    assert (np.diff(np.arctan2(points_m[:, 1], points_m[:, 0]) % (2 * np.pi)) < 0).sum() == LIDAR.beams - 1


def test_the_scorer_finds_a_drive_equal_to_itself(tmp_path, shared):
    rig = replace(RIG, cameras=(camera("image_03", 0), camera("image_02", 0)))
    drive = write_kitti(tmp_path, rig, frames(rig, range(2, 5)))
    output = subprocess.check_output([sys.executable, shared / "tools/score_kitti.py", drive, tmp_path])
    assert json.loads(output)["fscore_10cm"] == 1


def test_a_second_lidar_gets_a_folder_and_a_calibration_of_its_own(tmp_path):
    rig = replace(RIG, lidars=(LIDAR, rear := replace(LIDAR, name="rear", ego_from_sensor=placed(3, -1, 0, 0.5))))
    drive, ((_, frame),) = write_kitti(tmp_path, rig, frames(rig, [0])), frames(rig, [0])
    written = pykitti.utils.load_velo_scan(drive / "velodyne_points_2/data/0000000000.bin")
    assert np.sort(written[:, :3], 0) == pytest.approx(np.sort(frame.sweeps["rear"].scan(rear).points_m, 0), abs=1e-4)
    first, second = (pykitti.utils.read_calib_file(drive.parent / f"calib_imu_to_velo{end}.txt") for end in ("", "_2"))
    first, second = (pose(keys["R"].reshape(3, 3), keys["T"]) for keys in (first, second))
    assert first @ invert(second) == pytest.approx(invert(LIDAR.ego_from_sensor) @ rear.ego_from_sensor)
    assert list(open_log(drive).scans) == ["lidar"]


def test_what_cannot_be_written(tmp_path):
    with pytest.raises(InputError, match="no frames"):
        write_kitti(tmp_path, RIG, [])
