import shutil

import kitti_by_hand as hand
import numpy as np
import pytest

from drivesim.errors import InputError
from drivesim.geometry.poses import euler_from_rotation
from drivesim.logs.log import describe
from drivesim.logs.open import open_log

SCAN, IMAGE = "velodyne_points/data/0000000003.bin", "image_03/data/0000000003.png"
RECORD, XML, STAMPS = "oxts/data/0000000003.txt", "tracklet_labels.xml", "image_02/timestamps.txt"


@pytest.fixture
def drive(tmp_path):
    return hand.write_raw(tmp_path / "mes données [1]")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def fingerprint(log):
    poses = [sensor.ego_from_sensor for sensor in log.rig.sensors.values()]
    poses += [log.ego.world_from_body, *(track.path.world_from_body for track in log.tracks)]
    return describe(log), log.frames, [matrix.tolist() for matrix in poses]


def test_raw_drive_in_our_conventions(drive):
    log = open_log(drive)
    camera, lidar = log.rig.cameras[0], log.rig.lidars[0]
    assert list(log.rig.sensors) == ["image_02", "image_03", "velodyne"] and not log.warnings
    assert (camera.cx_px, camera.cy_px) == pytest.approx((16, 8))
    assert camera.ego_from_sensor[:3, 3] == pytest.approx([1.03, 0.06, 1.65])
    assert lidar.ego_from_sensor[:3, 3] == pytest.approx([0.76, 0, 1.73])
    assert (lidar.columns, lidar.period_s) == pytest.approx((hand.COLUMNS, hand.PERIOD_S))
    assert log.frames == pytest.approx({n: n * hand.PERIOD_S for n in range(hand.FRAMES)})
    assert log.images["image_02"][2].time_s == pytest.approx(2 * hand.PERIOD_S + 0.01)
    assert log.images["image_02"][2].load()[0, 0].tolist() == [2, 100, 200]
    assert log.ego.at(0.32)[:3, 3] == pytest.approx([0, 3, 0], abs=1e-4)
    scan = log.scans["velodyne"][1].load()
    assert np.array_equal(scan.beam, np.repeat(np.arange(64), hand.COLUMNS))
    assert scan.offsets_s == pytest.approx(-np.arctan2(*scan.points_m[:, 1::-1].T) / 2 / np.pi * 0.104, abs=1e-6)


def test_a_parked_van_stands_still_because_its_box_is_timed_by_its_azimuth(drive):
    (van,) = open_log(drive).tracks
    assert (van.label, van.size_m, len(van.path.times_s)) == ("van", (5, 1.8, 2), hand.FRAMES - 1)
    assert van.path.positions_m == pytest.approx(np.tile([-15, 15 + 0.76 - 0.2, 1], (5, 1)), abs=1e-3)
    assert euler_from_rotation(van.path.world_from_body)[2] == pytest.approx(np.pi / 2 + 0.5)


@pytest.mark.parametrize(
    "keys", [("R_rect", "Tr_velo_cam", "Tr_imu_velo"), ("R0_rect:", "Tr_velo_to_cam:", "Tr_imu_to_velo:")]
)
def test_tracking_with_either_spelling(tmp_path, keys):
    hand.write_tracking(tmp_path, keys=keys)
    log = open_log(tmp_path)
    (car,) = log.tracks
    assert describe(log)["distance_m"] == pytest.approx(5)
    assert car.size_m == (4.2, 1.8, 1.5) and car.path.times_s == pytest.approx([0, 0.1, 0.4])
    assert car.path.positions_m == pytest.approx(np.tile([0, 21.03, 0.75], (3, 1)), abs=1e-4)
    assert car.path.at(0.0)[:3, 0] == pytest.approx(
        [np.cos(1), np.sin(1), 0]
    )  # facing north, camera axes are the map's


def test_a_missing_key_is_named(tmp_path):
    edit(hand.write_tracking(tmp_path) / "calib/0007.txt", "Tr_imu_velo", "Other")
    with pytest.raises(InputError, match=r"0007\.txt: lacks the key Tr_imu_velo"):
        open_log(tmp_path)


def test_absent_labels_differ_from_empty_ones(tmp_path):
    hand.put(hand.write_tracking(tmp_path) / "label_02/0007.txt")
    hand.write_tracking(tmp_path, split="testing")
    empty, absent = open_log(tmp_path, "training/0007"), open_log(tmp_path / "testing")
    assert empty.tracks == () and "0007.txt is empty" in empty.warnings[0]
    assert absent.tracks is None and "unlabelled" in absent.warnings[0]


def test_missing_scans_with_blank_stamps_shift_nothing(drive):
    for frame in (2, 3):
        (drive / f"velodyne_points/data/{frame:010d}.bin").unlink()
    for path in drive.glob("velodyne_points/timestamps*.txt"):
        lines = path.read_text().splitlines()
        path.write_text("\n".join([*lines[:2], "", "", *lines[4:]]))
    log = open_log(drive)
    assert len(log.warnings) == 1 and "2-3" in log.warnings[0] and len(log.images["image_02"]) == hand.FRAMES
    assert log.frames[3] == pytest.approx(3 * hand.PERIOD_S)
    scan = log.scans["velodyne"][2]
    assert (scan.frame, scan.time_s, scan.load().intensity[0]) == pytest.approx((4, 4 * hand.PERIOD_S, 0.4))


def test_a_gap_in_time_does_not_stretch_the_sweep(drive):
    for path in drive.rglob("timestamps*.txt"):
        *lines, last = path.read_text().splitlines()
        path.write_text("\n".join([*lines, last.replace(":30.", ":31.")]))
    log = open_log(drive)
    assert (log.frames[5], log.rig.lidars[0].period_s) == pytest.approx((1.52, hand.PERIOD_S))


def test_grey_cameras_serve_only_without_colour(tmp_path):
    log = open_log(hand.write_raw(tmp_path, cameras=(0, 1)))
    assert list(log.images) == ["image_00", "image_01"] and log.images["image_00"][0].load().shape == (16, 32, 3)
    assert list(open_log(hand.write_raw(tmp_path)).images) == ["image_02", "image_03"]


def test_without_scans_the_camera_leads(drive):
    shutil.rmtree(drive / "velodyne_points")
    log = open_log(drive)
    assert log.images["image_02"][0].time_s == 0 and not log.rig.lidars and "no LiDAR" in log.warnings[0]


def test_without_oxts_the_scans_give_the_poses(tmp_path, drive, monkeypatch):
    monkeypatch.setenv("DRIVESIM_CACHE", str(tmp_path / "cache"))
    for path in (drive, hand.write_tracking(tmp_path)):
        shutil.rmtree(path / "oxts")
        log = open_log(path)
        assert "oxts" in log.warnings[0] and "estimated from the sweeps" in log.warnings[1]
        assert describe(log)["distance_m"] < 0.1  # every scan is the same


def test_files_as_users_save_them(tmp_path, drive):
    for path in (drive, hand.write_tracking(tmp_path)):
        clean = fingerprint(open_log(path))
        for file in [*path.parent.rglob("*.txt"), *path.rglob("*.xml")]:
            file.write_text(file.read_text() + "\n \n", "utf-8-sig", newline="\r\n")
        for folder in [folder for folder in path.rglob("*") if folder.is_dir()]:
            for name in (".DS_Store", "._0000000000.png", "._0000000000.bin", "0000000001 copy.txt", "Thumbs.db"):
                hand.put(folder / name, "x")
        assert fingerprint(open_log(path)) == clean


def test_calibration_inside_the_drive(drive):
    clean = fingerprint(open_log(drive))
    for path in list(drive.parent.glob("calib*")):
        path.rename(drive / path.name)
    assert fingerprint(open_log(drive)) == clean


@pytest.mark.parametrize("fraction", [0, 0.61])
@pytest.mark.parametrize("name", [SCAN, IMAGE, RECORD, XML, STAMPS, "../calib_cam_to_cam.txt"])
def test_empty_and_cut_off_files_are_named(drive, name, fraction):
    path = drive / name
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])
    with pytest.raises(InputError, match=path.name):
        open_log(drive)


@pytest.mark.parametrize("name", [RECORD, STAMPS])
def test_missing_files_are_named(drive, name):
    (drive / name).unlink()
    with pytest.raises(InputError, match=f"{(drive / name).name}: the file is missing"):
        open_log(drive)


@pytest.mark.parametrize(("name", "cameras"), [("imu_to_velo", 2), ("velo_to_cam", 0), ("cam_to_cam", 0)])
def test_without_its_calibration_a_drive_opens_with_a_warning(drive, name, cameras):
    (drive.parent / f"calib_{name}.txt").unlink()
    log = open_log(drive)
    assert len(log.images) == cameras and log.scans and f"calib_{name}.txt is missing" in log.warnings[0]


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        (RECORD, "110", "nan", "NaN"),
        (XML, "<h>2<", "<h>-2<", "positive"),
        (XML, "<rz>0.5</rz>", "", "lacks <rz>"),
        (STAMPS, ":30.3", ":29.3", "line 4: time runs backwards"),
        ("../calib_imu_to_velo.txt", "R: 1.0", "R: 2.0", "not a rotation"),
        ("../calib_imu_to_velo.txt", "-8.000000000000e-01\n", "-8.000", "last number is cut off"),
        ("../calib_cam_to_cam.txt", "32 16", "64 32", "64 x 32"),
    ],
)
def test_wrong_values_are_explained(drive, name, old, new, cause):
    edit(drive / name, old, new)
    with pytest.raises(InputError, match=cause):
        open_log(drive)


def test_files_damaged_after_opening_are_named(drive):
    log = open_log(drive)
    for name, capture in ((SCAN, log.scans["velodyne"][3]), (IMAGE, log.images["image_03"][3])):
        (drive / name).write_bytes((drive / name).read_bytes()[:-9])
        with pytest.raises(InputError, match=r"0000000003.*cut off"):
            capture.load()


def test_points_that_are_nan_are_left_out(drive):
    rows = hand.scan(0)
    rows[::7, 2] = np.nan
    rows.tofile(drive / "velodyne_points/data/0000000000.bin")
    np.full_like(rows, np.nan).tofile(drive / SCAN)
    scans = open_log(drive).scans["velodyne"]
    assert np.array_equal(scans[0].load().beam, np.flatnonzero(np.isfinite(rows[:, 2])) // hand.COLUMNS)
    with pytest.raises(InputError, match=r"0000000003\.bin: every point is NaN"):
        scans[3].load()


def test_runaway_entities_are_refused(drive):
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 8))
    hand.put(drive / XML, f'<!DOCTYPE a [<!ENTITY e0 "0123456789">{entities}]><tracklets>&e7;</tracklets>')
    with pytest.raises(InputError, match=XML):
        open_log(drive)
