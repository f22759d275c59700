import os
import pickle
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from folder_by_hand import npy, pcd, ply, put, write_folder
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.recfunctions import repack_fields, structured_to_unstructured
from pypcd4 import Encoding, PointCloud
from recorded_street import START_NS, UTM_M, assert_is_the_street, box_lines, hesai, ouster, stamp_ns, velodyne
from round_trip import direct_psnr_db, held_out_psnr_db, street
from scipy.spatial import KDTree

from drivesim import InputError, open_log
from drivesim.cli import main
from drivesim.logs.folder.clouds import read_cloud

POINTS = velodyne(street().scans["lidar"][0])[1][:200]
SIX = ["x", "y", "z", "intensity", "ring", "time"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("own") / "Zoë's drive #1"
    return write_folder(root, encode=lambda points: pcd(points, "binary_compressed"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / original.name)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def warned(log, words):
    return any(words in warning for warning in log.warnings)


def assert_same_tracks(log, true):
    assert {track.name for track in log.tracks} == {track.name for track in true.tracks}
    for ours, theirs in zip(*(sorted(one.tracks, key=lambda track: track.name) for one in (log, true)), strict=True):
        time_s = theirs.path.times_s[-1]
        boxes = [
            np.linalg.inv(one.ego.at(time_s)) @ track.path.at(time_s) for one, track in ((log, ours), (true, theirs))
        ]
        assert np.allclose(*boxes, atol=0.02) and np.allclose(ours.size_m, theirs.size_m) and ours.label == theirs.label


def test_the_street_reconstructs_as_well_from_a_folder(original):
    log = open_log(original)
    assert_is_the_street(log)
    assert_same_tracks(log, street())
    assert not log.warnings and log.format == "folder"
    assert held_out_psnr_db(log) > direct_psnr_db() - 0.5


def test_the_street_reconstructs_as_well_with_no_poses(folder, tmp_path, monkeypatch):
    (folder / "poses.csv").unlink()
    with monkeypatch.context() as patched:
        patched.setenv("DRIVESIM_CACHE", str(tmp_path / "cache"))
        log = open_log(folder)
        patched.setattr("drivesim.logs.odometry.lidar_odometry", None)  # the second time, it is remembered
        assert np.array_equal(open_log(folder).ego.world_from_body, log.ego.world_from_body)
    assert warned(log, "poses are estimated") and not warned(log, "too little")
    assert held_out_psnr_db(log) > direct_psnr_db() - 0.5


@pytest.mark.parametrize(
    ("suffix", "data"),
    [
        *((".pcd", pcd(POINTS, encoding)) for encoding in ("ascii", "binary", "binary_compressed")),
        (".PCD", b"\xef\xbb\xbf" + pcd(POINTS, "ascii").replace(b"\n", b"\r\n")),
        *((".ply", ply(POINTS, encoding)) for encoding in ("ascii", "binary_little_endian", "binary_big_endian")),
        (".ply", ply(POINTS, "ascii").replace(b"\n", b"\r\n").replace(b"float intensity", b"float scalar_Intensity")),
        (".npy", npy(POINTS)),
        (".npy", npy(np.asfortranarray(structured_to_unstructured(POINTS, float)))),
        (".bin", structured_to_unstructured(POINTS, "<f4").tobytes()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_cloud_format_gives_the_same_points(tmp_path, suffix, data):
    put(path := tmp_path / f"sweep{suffix}", data)
    found = read_cloud(path, SIX)
    assert np.array_equal(np.c_[found.points_m, found.intensity, found.ring, found.times], POINTS.tolist())


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_another_programs_pcd_files(tmp_path, encoding):
    rows = structured_to_unstructured(POINTS, "f4")
    PointCloud.from_xyzirt_points(rows).save(tmp_path / "a.pcd", encoding=encoding)
    found = read_cloud(tmp_path / "a.pcd", None)
    assert np.allclose(np.c_[found.points_m, found.intensity, found.ring, found.times], rows, atol=1e-6)


def test_padding_and_fields_of_several_values(tmp_path):
    head = "FIELDS x y z _ normal _\nSIZE 4 4 4 1 4 1\nTYPE F F F U F U\nCOUNT 1 1 1 4 3 4\nPOINTS 2\nDATA binary\n"
    put(tmp_path / "a.pcd", head.encode() + np.arange(16, dtype="<f4").tobytes())
    assert read_cloud(tmp_path / "a.pcd", None).points_m.tolist() == [[0, 1, 2], [8, 9, 10]]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.pcd", pcd(POINTS)[:-1], "cut off after 199 of its 200"),
        ("a.pcd", pcd(POINTS, "binary_compressed")[:-1], "cut off"),
        ("a.pcd", pcd(POINTS, "binary_compressed").replace(b"POINTS 200", b"POINTS 4000001"), "limit is 4,000,000"),
        ("a.pcd", pcd(POINTS).replace(b"COUNT 1", b"COUNT 999999999"), "limit is 1,024"),
        ("a.pcd", pcd(POINTS).replace(b"FIELDS x", b"FIELDS u"), "no field x"),
        ("a.ply", ply(POINTS).replace(b"vertex 200", b"vertex 99999999999"), "limit is 4,000,000"),
        ("a.npy", npy(np.zeros((2, 4))).replace(b"(2, 4), }" + b" " * 9, b"(9999999999, 4), }"), "not a whole .npy"),
        ("a.npy", npy(np.zeros((2, 5))), "has 5 columns"),
        ("a.npy", npy(np.ones((2, 3)) * UTM_M), "over 10 km away"),
        ("a.bin", bytes(20), "needs other fields"),
        ("a.bin", b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_clouds_are_named(tmp_path, name, data, cause):
    put(tmp_path / name, data)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_cloud(tmp_path / name, None)


@given(st.sampled_from([(".pcd", pcd), (".ply", ply), (".npy", npy)]), st.integers(0, 260), st.binary(max_size=3))
def test_a_damaged_header_is_never_a_crash(tmp_path_factory, kind, place, damage):
    data, path = kind[1](POINTS), tmp_path_factory.getbasetemp() / f"damaged{kind[0]}"
    put(path, data[:place] + damage + data[place + 2 :])
    try:
        assert np.isfinite(read_cloud(path, None).points_m).all()
    except InputError as error:
        assert str(path) in str(error)


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for data in (npy(np.array([Trap()])), pickle.dumps(Trap())):
        put(tmp_path / "a.npy", data)
        with pytest.raises(InputError, match="plain numbers"):
            read_cloud(tmp_path / "a.npy", None)
    assert not (tmp_path / "ran").exists()


def own_clock(capture):
    """A sensor that counts from when it was switched on."""
    stamp, points = hesai(capture)
    points["timestamp"] -= START_NS // 10**9 - 77
    return stamp, points


def zero_times(capture):
    stamp, points = velodyne(capture)
    points["time"] = 0
    return stamp, points


def bare(capture):
    stamp, points = velodyne(capture)
    return stamp, repack_fields(points[SIX[:4]])


def compensated(capture):
    """Moved to where the sensor is at the end of the sweep."""
    (stamp, points), log = velodyne(capture), street()
    times_s = capture.time_s + 0.05 + np.r_[0, points["time"]]
    poses = log.ego.at(times_s) @ log.rig.lidars[0].ego_from_sensor
    seen = np.c_[points["x"], points["y"], points["z"], np.ones(len(points))][..., None]
    points["x"], points["y"], points["z"], _ = (np.linalg.inv(poses[0]) @ poses[1:] @ seen)[..., 0].T
    return stamp, points


@pytest.mark.parametrize(
    ("sweep", "keys", "warning"),
    [
        (hesai, [], None),
        (ouster, ["yaw_deg = 180"], None),
        (own_clock, [], "another clock"),
        (zero_times, ['stamp = "end"', "rate_hz = 10"], None),
        (bare, ['stamp = "end"', "rate_hz = 10"], None),
        (compensated, ["compensated = true"], None),
    ],
)
def test_point_times_in_any_unit_or_none(tmp_path, sweep, keys, warning):
    log = open_log(write_folder(tmp_path, sweep, npy, ".npy", keys))
    assert warned(log, warning) if warning else not log.warnings
    scan, true = log.scans["top"][5].load(), street().scans["lidar"][5].load()
    assert log.rig.lidars[0].beams == 32 and log.images["front"][5].time_s == pytest.approx(1, abs=2e-4)
    ours = np.c_[scan.points_m * ((-1, -1, 1) if sweep is ouster else 1), scan.offsets_s * 10]
    gaps, nearest = KDTree(np.c_[true.points_m, true.offsets_s * 10]).query(ours[::7])
    assert len(ours) == len(true.beam) and np.quantile(gaps, 0.99) < 0.005
    assert np.mean(scan.beam[::7] == true.beam[nearest]) > 0.99


def test_it_says_when_deskewing_by_time_is_off(tmp_path):
    assert warned(open_log(write_folder(tmp_path, zero_times, npy, ".npy")), "deskewing by time is off")


def test_missing_scans_shift_nothing_and_keep_the_images(folder):
    for path in sorted((folder / "lidars/top").iterdir())[2:4]:
        path.unlink()
    log = open_log(folder)
    assert [capture.frame for capture in log.scans["top"]] == [0, 1, 4, 5, 6, 7] and len(log.images["front"]) == 8
    assert log.frames[5] == pytest.approx(1, abs=1e-3) and log.rig.lidars[0].period_s == pytest.approx(0.1, abs=1e-3)
    assert log.warnings == ("top lacks frames 2-3; its other captures are paired by time",)


def test_files_as_people_save_them(folder):
    for name, separator in (("poses.csv", ";"), ("boxes.csv", "\t"), ("cameras/front_left/times.csv", " , ")):
        text = (folder / name).read_text().replace(",", separator)
        text = text.replace(".", ",") if separator == ";" else text
        (folder / name).write_bytes(f"\ufeffMy drive\n\n{text}\n\n".replace("\n", "\r\n").encode())
    text = (folder / "calibration.toml").read_text()
    (folder / "calibration.toml").write_bytes(f"\ufeff{text}".replace("\n", "\r\n").encode())
    for path in [*folder.glob("*/*/*.p*"), folder / "poses.csv", folder / "lidars"]:
        path.rename(path.with_name(path.name.upper()))
    edit(folder / "cameras/front_right/times.csv", "image 9", "imag\u00e9 9")  # macOS stores the accent apart
    (folder / "cameras/front_right/IMAGE 9.PNG").rename(folder / "cameras/front_right/image\u0301 9.png")
    for stray in ("cameras/front/Thumbs.db", "cameras/front/._1700000000.5.png", "cameras/.DS_Store", "notes.txt"):
        put(folder / stray, b"stray")
    log = open_log(folder.parent)
    assert_is_the_street(log)
    assert_same_tracks(log, street())
    assert not log.warnings


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("cameras/front_left/times.csv", "image 9", "../../../image 9", "not inside the log"),
        ("cameras/front_left/times.csv", "image 9", "C:\\image 9", "not inside the log"),
        ("cameras/front_left/times.csv", "time_us", "time", "line 2: time .* name its unit"),
        ("calibration.toml", "[cameras.front]", '[cameras."../front"]', "must be a letter"),
        ("calibration.toml", "[lidars.top]", "[lidars.top]\nstamp = 'late'", 'must be "start" or "middle" or "end"'),
        ("calibration.toml", "[cameras.front]", "[cameras.front]\nyaw_deg = 3", "both ego_from_sensor and yaw_deg"),
        ("calibration.toml", "[[0.0, 0.0, 1.0", "[[0.0, 0.0, 2.0", "not a rotation"),
        ("poses.csv", "qw", "w", "no column named qw"),
        ("poses.csv", str(stamp_ns(0.2)), str(stamp_ns(0)), "line 3: another pose has the same time"),
        ("poses.csv", str(stamp_ns(0.2)), "NaN", "line 3: time_ns is 'NaN'"),
        ("poses.csv", f"{stamp_ns(0.2)},", "", "line 3: has 7 values, but the header names 8"),
        ("poses.csv", "\n17", "\n16", "set time_offset_s under .body."),
        ("boxes.csv", "\n1,", "\n0,", "already has a box at this time"),
    ],
)
def test_mistakes_are_named(folder, name, old, new, cause):
    edit(folder / name, old, new)
    with pytest.raises(InputError, match=cause):
        open_log(folder)


def test_numbered_files_need_their_times(folder):
    (folder / "cameras/front_left/times.csv").unlink()
    with pytest.raises(InputError, match=r"front_left: has no times\.csv"):
        open_log(folder)


def test_a_sensor_without_data_or_calibration_is_left_out(folder):
    (folder / "cameras/front").rename(folder / "cameras/rear")
    shutil.rmtree(folder / "lidars")
    log = open_log(folder)
    assert list(log.images) == ["front_left", "front_right"] and len(log.frames) == 8
    assert all(warned(log, words) for words in ("front is left out", "no [cameras.rear]", "no LiDAR"))


def test_a_lidar_that_shows_no_beams_is_left_out(folder):
    for path in (folder / "lidars/top").iterdir():
        put(path, pcd(POINTS[:3]))
    log = open_log(folder)
    assert not log.scans and len(log.images) == 3 and warned(log, "top: its sweeps have too few points")


def test_a_clock_that_differs_can_be_offset(folder):
    edit(folder / "cameras/front_left/times.csv", ",17000000", ",17000001")
    assert warned(open_log(folder), "front_left is left out: it starts +100.000 s from top")
    edit(folder / "calibration.toml", "[cameras.front_left]", "[cameras.front_left]\ntime_offset_s = -100")
    assert_is_the_street(open_log(folder))


def test_level_poses_are_reported(folder):
    put(folder / "poses.csv", ["time_ns x y z yaw_deg", *(f"{stamp_ns(k / 5)} {2 * k} 0 0 -90" for k in range(6))])
    log = open_log(folder)
    assert warned(log, "height never changes") and np.allclose(log.ego.velocity_m_s(0.5), (10, 0, 0))
    assert warned(log, "7 are left out, because the poses do not reach them") and 7 not in log.frames


def test_absent_boxes_differ_from_none(folder):
    put(folder / "boxes.csv", box_lines()[:1])
    assert open_log(folder).tracks == ()
    (folder / "boxes.csv").unlink()
    assert (log := open_log(folder)).tracks is None and warned(log, "unlabelled")


def test_boxes_by_time_in_any_frame(original, tmp_path, capsys):
    rows = [
        "time_ns,id,class,x,y,z,length,width,height,yaw_deg,relative_to",
        f"{stamp_ns(0.4)},a,Person,10,2,1,1,1,2,90,ego",
        f"{stamp_ns(0.4)},b,deer,8.9,2,-0.9,1,1,2,90,top",
    ]
    ego = street().ego.at(0.4)
    x_m, y_m, z_m, _ = ego @ (10, 2, 1, 1) + (*UTM_M, 0)
    put(tmp_path / "mine.csv", [*rows, f"{stamp_ns(0.4)},c,car,{x_m},{y_m},{z_m},4,2,2,0,world"])
    log = open_log(original, boxes=tmp_path / "mine.csv")
    assert [track.label for track in log.tracks] == ["pedestrian", "other", "car"] and warned(log, "deer")
    boxes = [np.linalg.inv(log.ego.at(0.4)) @ track.path.at(0.4) for track in log.tracks]
    assert np.allclose([box[:3, 3] for box in boxes], (10, 2, 1), atol=0.003) and np.allclose(
        boxes[0][:3, 0], (0, 1, 0), atol=1e-3
    )
    assert main(["inspect", str(original), "--boxes", str(tmp_path / "mine.csv"), "-o", str(tmp_path)]) == 0
    assert "tracks   3" in capsys.readouterr().out
    edit(tmp_path / "mine.csv", "world", "ego")
    with pytest.raises(InputError, match="line 4: the box is over 2 km from the car"):
        open_log(original, boxes=tmp_path / "mine.csv")


def test_boxes_for_a_data_sets_log(town_path, tmp_path):
    """KITTI's own tracklets, written as a tracker on its LiDAR would."""
    rows = ["frame,track,label,x_m,y_m,z_m,length_m,width_m,height_m,yaw_rad,relative_to"]
    item = ElementTree.parse(town_path / "tracklet_labels.xml").find("tracklets/item")
    sizes_m = [float(item.findtext(key)) for key in "lwh"]
    for frame, one in enumerate(item.findall("poses/item"), int(item.findtext("first_frame"))):
        x_m, y_m, z_m, yaw_rad = (float(one.findtext(key)) for key in ("tx", "ty", "tz", "rz"))
        rows.append(
            ",".join(map(str, (frame, 7, "Van", x_m, y_m, z_m + sizes_m[2] / 2, *sizes_m, yaw_rad, "velodyne")))
        )
    put(tmp_path / "van.csv", rows)
    (ours,), theirs = open_log(town_path, boxes=tmp_path / "van.csv").tracks, open_log(town_path).tracks[0]
    assert np.allclose(ours.path.times_s, theirs.path.times_s) and ours.label == "van"
    assert np.allclose(ours.path.world_from_body, theirs.path.world_from_body, atol=1e-6)
