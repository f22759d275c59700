import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import waymo_by_hand as hand
from hypothesis import given
from hypothesis import strategies as st

from drivesim.errors import InputError
from drivesim.fitting.reconstruct import reconstruct
from drivesim.geometry.poses import transform
from drivesim.jobs import fingerprint
from drivesim.logs.checks import check_records
from drivesim.logs.checks.sample import read_sample
from drivesim.logs.open import open_log
from drivesim.logs.waymo import tables
from drivesim.logs.waymo.wire import Message

ORIGIN_M = hand.ego_at(0.05)[:3, 3]
BOTH = pytest.mark.parametrize("write", [hand.write_v1, hand.write_v2])


def write_official(folder, frames):
    schema = pytest.importorskip("waymo_open_dataset.dataset_pb2", reason="needs Waymo's classes; see .ci/run")

    def compressed(image):
        matrix = schema.MatrixFloat(data=image.ravel().tolist(), shape={"dims": image.shape})
        return zlib.compress(matrix.SerializeToString())

    def serialise(frame):
        lasers = [
            laser | {"ri_return1": {key: compressed(image) for key, image in laser["ri_return1"].items()}}
            for laser in frame["lasers"]
        ]
        return schema.Frame(**frame | {"lasers": lasers}).SerializeToString()

    return hand.write_v1(folder, frames, serialise)


@pytest.fixture(scope="module", params=[hand.write_v1, write_official, hand.write_v2])
def log(request, tmp_path_factory):
    return open_log(request.param(tmp_path_factory.mktemp("waymo"), hand.plain()))


def test_a_log_can_be_sent_to_a_worker(log):
    assert fingerprint(log) == fingerprint(cloudpickle.loads(cloudpickle.dumps(log)))


def matrix(message):
    return np.reshape(message["transform"], (4, 4))


def top(frame):
    return frame["lasers"][1]["ri_return1"]


def defined_points_m(frame, pose_of=None):
    """In Waymo's world, one return at a time, as the format defines them."""
    calibration, returns = frame["context"]["laser_calibrations"][1], top(frame)["range_image_compressed"]
    (beams, columns), mount, found = returns.shape[:2], matrix(calibration["extrinsic"]), []
    low, high = calibration["beam_inclination_min"], calibration["beam_inclination_max"]
    rising = calibration.get("beam_inclinations") or low + (np.arange(beams) + 0.5) * (high - low) / beams
    for row, column in np.argwhere(returns[..., 0] > 0):
        azimuth, up = np.pi * (1 - (2 * column + 1) / columns) - np.arctan2(mount[1, 0], mount[0, 0]), rising[-1 - row]
        ray = np.array([np.cos(azimuth) * np.cos(up), np.sin(azimuth) * np.cos(up), np.sin(up)])
        pose = (
            pose_of(column)
            if pose_of
            else hand.rigid(*top(frame)["range_image_pose_compressed"][row, column].reshape(2, 3))
        )
        found.append((pose @ mount @ np.r_[returns[row, column, 0] * ray, 1])[:3])
    return np.array(found)


def placed_m(log, frame):
    scan = (capture := log.scans["top"][frame]).load()
    world_from_sensor = log.ego.at(capture.time_s + scan.offsets_s.astype(float)) @ log.rig.lidars[0].ego_from_sensor
    return transform(world_from_sensor, scan.points_m) + ORIGIN_M


def test_what_a_segment_holds(log):
    assert (log.name, list(log.images), list(log.scans)) == (hand.NAME, ["front", "front_left", "side_left"], ["top"])
    assert log.frames == pytest.approx({0: 0, 1: 0.1, 2: 0.2, 3: 0.3})
    assert len(log.warnings) == 1 and "short-range LiDARs (rear) are left out" in log.warnings[0]
    assert not check_records(log)
    for name, number in (("front", 1), ("side_left", 4)):
        assert [c.load()[0, 0, 0] for c in log.images[name]] == [40 * number + 4 * k for k in range(4)]
        assert log.images[name][2].time_s == pytest.approx(0.15 + hand.FIRED_S[number], abs=2e-6)


def test_points_land_where_the_pixel_poses_put_them(log):
    for k, frame in enumerate(hand.plain()):
        np.testing.assert_allclose(placed_m(log, k), defined_points_m(frame), rtol=0, atol=1e-3)
    scan, returns = log.scans["top"][3].load(), top(frame)["range_image_compressed"]
    np.testing.assert_allclose(scan.intensity, returns[returns[..., 0] > 0][:, 1].clip(0, 1), atol=1e-6)
    origins_m, rays = log.rig.lidars[0].beam_rays(scan.beam, scan.offsets_s / 0.1 + 0.5)
    assert np.linalg.norm(np.cross(scan.points_m - origins_m, rays), axis=1).max() < 0.1  # 3 ms of driving


def test_the_frames_pose_belongs_to_the_middle_of_the_sweep(log):
    for time_s in np.linspace(-0.05, 0.35, 17):
        np.testing.assert_allclose(log.ego.at(time_s)[:3, 3] + ORIGIN_M, hand.ego_at(time_s + 0.05)[:3, 3], 0, 4e-3)
    (car,) = log.tracks
    assert (car.name, car.label, car.size_m) == ("car", "car", (4.5, 1.9, 1.6))
    np.testing.assert_allclose(car.path.at(0.2)[:3, 3] + ORIGIN_M, hand.car_at(0.25)[:3, 3], 0, 1e-3)
    np.testing.assert_allclose(car.path.at(0.2)[:3, :3], hand.car_at(0.25)[:3, :3], atol=0.01)


@BOTH
def test_a_crossing_car_projects_through_lens_and_shutter(tmp_path, write):
    frames = hand.plain(size_px=(1920, 1280), cameras=(2, 1), stamps_s=(0, 0.1))
    log, calibration = open_log(write(tmp_path, frames)), frames[0]["context"]["camera_calibrations"][0]
    fu, fv, cu, cv, *distortion = calibration["intrinsic"]
    shot, wanted_px = frames[1]["images"][1], (0, 0)
    for _ in range(5):
        time_s = shot["camera_trigger_time"] - hand.START_US / 1e6 + 0.0015 + 0.044 * wanted_px[0] / 1920
        x, y, z, _ = np.linalg.solve(hand.ego_at(time_s) @ matrix(calibration["extrinsic"]), hand.car_at(time_s)[:, 3])
        lens = np.array([[fu, 0, cu], [0, fv, cv], [0, 0, 1]]), np.array(distortion)
        wanted_px = cv2.projectPoints(np.array([[-y, -z, x]]), np.zeros(3), np.zeros(3), *lens)[0].ravel()
    view, path = read_sample(log)[0][-1].views["front"], log.tracks[0].path
    centre_m = path.at(view.time_s)[None, :3, 3]
    found_m = view.locate(centre_m, path.velocity_m_s(view.time_s))
    np.testing.assert_allclose(view.camera.project(found_m)[0][0], wanted_px, rtol=0, atol=0.2)
    instant_m = transform(np.linalg.inv(log.ego.at(view.time_s) @ view.camera.ego_from_sensor), centre_m)
    assert abs(view.camera.project(instant_m)[0][0] - wanted_px).max() > 0.5
    # Far off the axis, depth is not range.
    assert view.camera.depth_m(found_m) == pytest.approx(x, abs=0.01) and np.linalg.norm(found_m) > 1.03 * x


def test_range_is_not_depth(log):
    lidar, returns = log.rig.lidars[0], top(hand.plain()[0])["range_image_compressed"][..., 0]
    scan = log.scans["top"][0].load()
    np.testing.assert_allclose(lidar.locate(scan.beam, scan.points_m)[1], returns[returns > 0], atol=0.07)


@BOTH
def test_a_gap_stretches_no_sweep(tmp_path, write):
    frames = hand.plain((0, 0.1, 0.3, 0.4, 0.5))
    log = open_log(write(tmp_path, frames))
    assert list(log.frames.values()) == pytest.approx([0, 0.1, 0.3, 0.4, 0.5]) and log.rig.lidars[0].period_s == 0.1
    assert abs(log.scans["top"][1].load().offsets_s).max() < 0.05
    np.testing.assert_allclose(placed_m(log, 1), defined_points_m(frames[1]), rtol=0, atol=1e-3)
    assert check_records(log) == ["there is a gap of 0.2 s after frame 1; the usual step is 0.1 s"]


@BOTH
def test_a_zero_pixel_pose_is_no_pose(tmp_path, write):
    frames = hand.plain()
    wanted_m = defined_points_m(frames[1])
    top(frames[1])["range_image_pose_compressed"][:, :30] = 0
    errors_m = np.linalg.norm(placed_m(open_log(write(tmp_path, frames)), 1) - wanted_m, axis=1)
    posed = np.nonzero(top(frames[1])["range_image_compressed"][..., 0] > 0)[1] >= 30
    assert errors_m[posed].max() < 1e-3 and errors_m[~posed].max() < 0.1


@BOTH
def test_even_beams_and_no_pixel_poses(tmp_path, write):
    """In v1 such an image is in the frame's pose. In v2 only a folder was not downloaded."""
    frames = hand.plain()
    del frames[0]["context"]["laser_calibrations"][1]["beam_inclinations"]
    for frame in frames:
        del top(frame)["range_image_pose_compressed"]

    def pose_of(column):
        return matrix(frames[1]["pose"]) if write is hand.write_v1 else hand.ego_at(0.1 + (column + 0.5) / 600)

    found_m = placed_m(open_log(write(tmp_path, frames)), 1)
    np.testing.assert_allclose(found_m, defined_points_m(frames[1], pose_of), rtol=0, atol=3e-3)


@BOTH
@pytest.mark.parametrize(
    ("gone", "warning"),
    [
        ("images", "has no images"),
        ("lasers", "has no LiDAR"),
        ("laser_labels", "moving objects are unlabelled"),
        ("camera_calibrations", "front has no usable calibration"),
        ("laser_calibrations", "top LiDAR has no calibration"),
    ],
)
def test_a_segment_opens_without_any_one_part(tmp_path, write, gone, warning):
    frames = hand.plain()
    for frame in frames:
        (frame if gone in frame else frame["context"])[gone] = []
    log = open_log(write(tmp_path, frames))
    assert any(warning in text for text in log.warnings) and (log.tracks is None) == (gone == "laser_labels")
    np.testing.assert_allclose(
        log.ego.at(0.2)[:3, 3] - log.ego.at(0)[:3, 3], hand.ego_at(0.25)[:3, 3] - ORIGIN_M, 0, 0.01
    )
    if gone in ("images", "camera_calibrations"):
        with pytest.raises(InputError, match="no camera images"):
            reconstruct(log)


@pytest.mark.parametrize("write", [hand.write_v1, write_official])
def test_the_map_reaches_the_kerb_and_no_further(tmp_path, write):
    frames, offset_m = hand.plain(), np.array([0.7, -0.4, 0.1])

    def line(*corners_m):
        return hand.points(transform(hand.ego_at(0), np.array(corners_m, float)) + offset_m)

    frames[0]["map_features"] = [
        {"lane": {"polyline": line((-20, 0, 0), (0, 0, 0), (11, 0, 0))}},
        {"lane": {"polyline": line((11, 0, 0), (40, 0, 0))}},
        {"road_edge": {"polyline": line((-30, -4.6, 0.1), (50, -4.6, 0.1))}},
        {"road_edge": {"polyline": line((-30, -1.5, 6), (50, -1.5, 6))}},  # on a bridge
        {"driveway": {"polygon": line((5, -4, 0), (8, -4, 0), (8, -9, 0), (5, -9, 0))}},
    ]
    for frame in frames:
        frame["map_pose_offset"] = hand.points([offset_m])[0]
    polygons = [polygon.astype("f") for polygon in open_log(write(tmp_path, frames)).drivable]
    for x_m, y_m in np.random.default_rng(0).uniform((-19, -8), (39, 4), (300, 2)):
        place_m = (transform(hand.ego_at(0), np.array([x_m, y_m, 0])) - ORIGIN_M)[:2]
        inside = any(cv2.pointPolygonTest(polygon, place_m, False) >= 0 for polygon in polygons)
        assert inside == (-4.6 < y_m < 2 or (5 < x_m < 8 and y_m < 0))


def test_paths_as_people_have_them(tmp_path):
    file, split = hand.write_v1(tmp_path / "v1 é/training", hand.plain()), hand.write_v2(tmp_path / "v2", hand.plain())
    for stray in (file.with_name(f"._{file.name}"), file.with_name("LICENSE"), split / "lidar/._x.parquet"):
        stray.write_text("stray")
    folders = file.parent, file.parents[1], split, split.parent, split / "camera_image"
    for path in (file, *folders, split / f"lidar/{hand.NAME}.parquet"):
        assert open_log(path).name == hand.NAME
    file.with_name("segment-77_0_1.TFRECORD").write_bytes(file.read_bytes())
    with pytest.raises(InputError, match="holds 2 logs"):
        open_log(file.parent)
    assert len(open_log(file.parent, hand.NAME.split("_")[0]).frames) == 4
    assert len(open_log(file.rename(tmp_path / "frames")).frames) == 4


def with_range_image(content):
    frames = hand.plain()
    top(frames[0])["range_image_compressed"] = content
    return hand.encode(frames[0])


def record(payload):
    return hand.checked(struct.pack("<Q", len(payload))) + hand.checked(payload)


HUGE_SHAPE = hand.field(2, b"".join(hand.field(1, size) for size in (4000, 30000, 4)))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:-9], "record 3: is cut off"),
        (lambda data: data + b"abc", "record 4: is cut off"),
        (lambda data: data[:900] + b"?" + data[901:], "record 0: is damaged"),
        (lambda data: zlib.compress(data, wbits=31), "unpack"),
        (lambda data: hand.checked(struct.pack("<Q", 2**40)), "the limit is 67,108,864"),
        (lambda data: record(hand.field(1, 0.1) + hand.field(5, "scenario")), "not a Waymo Perception frame"),
        (lambda data: record(with_range_image(zlib.compress(bytes(2**25), 1))), "over the limit"),
        (lambda data: record(with_range_image(zlib.compress(HUGE_SHAPE))), "cells in a range image"),
        (lambda data: record(with_range_image(b"no zlib")), "cannot be unpacked"),
        (lambda data: record(hand.encode(hand.plain()[0] | {"pose": {"transform": [np.nan] * 16}})), "not a rigid"),
    ],
)
def test_a_bad_tfrecord_is_named(tmp_path, spoil, cause):
    path = hand.write_v1(tmp_path, hand.plain())
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=f"{path.name}.*{cause}"):
        open_log(path)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [("shape", [4000, 30000, 4], "cells"), ("shape", [2, 2, 4], "values, but the limit"), ("values", None, "lacks")],
)
def test_a_bad_table_is_named(tmp_path, column, value, cause):
    path = hand.write_v2(tmp_path, hand.plain()) / f"lidar/{hand.NAME}.parquet"
    name = f"[LiDARComponent].range_image_return1.{column}"
    table = pq.read_table(path).drop_columns(name)
    pq.write_table(table.append_column(name, pa.array([value] * len(table))) if value else table, path)
    with pytest.raises(InputError, match=f"lidar.{path.name}.*{cause}"):
        open_log(tmp_path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"lidar.{path.name}: is cut off"):
        open_log(tmp_path)


@BOTH
def test_sensor_data_is_read_only_when_asked_for(tmp_path, write):
    frames = hand.plain()
    frames[2]["images"][1]["image"] = b"no picture"
    top(frames[2])["range_image_compressed"] = np.ones((3, 5, 4))
    log = open_log(write(tmp_path, frames))
    for capture, cause in ((log.images["front"][2], "not a JPEG"), (log.scans["top"][2], "not 8 x 60")):
        with pytest.raises(InputError, match=cause):
            capture.load()
    assert log.images["front"][3].load()[0, 0, 0] == 52


def test_rows_come_in_any_order_on_any_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_KEPT_BYTES", 2000)
    captures = open_log(hand.write_v2(tmp_path, hand.plain(np.arange(12) / 10))).images["front"]
    frames = np.random.default_rng(0).integers(12, size=100)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda k: captures[k].load()[0, 0, 0], frames)) == list(40 + 4 * frames)


def test_one_thread_keeps_few_of_the_rows_that_it_passes(tmp_path):
    frames = hand.plain(np.arange(40) / 10, cameras=(1,), grid=(64, 600))
    scans = open_log(hand.write_v2(tmp_path, frames, row_group_size=256, shuffled=False)).scans["top"]
    scans[0].load()
    before_bytes = pa.total_allocated_bytes()
    scans[-1].load()
    assert pa.total_allocated_bytes() - before_bytes < 30e6  # the rows that it passed have 60 MB


def test_a_table_of_boxes_with_no_rows_leaves_movers_unlabelled(tmp_path):
    (path,) = hand.write_v2(tmp_path, hand.plain()).glob("lidar_box/*")
    pq.write_table(pq.read_table(path)[:0], path)
    log = open_log(tmp_path)
    assert log.tracks is None and "unlabelled" in log.warnings[-1]


@given(st.lists(st.floats(allow_nan=False)), st.lists(st.integers(0, 2**63)))
def test_repeats_may_be_packed_or_not(floats, integers):
    unpacked = b"".join([*(hand.field(1, value) for value in floats), *(hand.field(900, n) for n in integers)])
    packed = hand.field(1, np.array(floats).tobytes()) + hand.field(900, b"".join(map(hand.varint, integers)))
    for message in map(Message, (unpacked, packed)):
        assert (message.floats(1).tolist(), message.integers(900)) == (floats, integers)


def test_scrambled_records_fail_with_a_message(tmp_path):
    frame, rng = hand.plain(size_px=(8, 8), cameras=(1,), grid=(2, 4))[0], np.random.default_rng(0)
    payload, path, outcomes = np.frombuffer(hand.encode(frame), np.uint8), tmp_path / "a.tfrecord", set()
    for _ in range(300):
        spoiled = payload.copy()
        spoiled[rng.integers(len(payload), size=2)] = rng.integers(256, size=2)
        path.write_bytes(record(spoiled.tobytes()))
        try:
            outcomes.add(len(open_log(path).frames))
        except InputError as error:
            outcomes.add(str(error).split(": ")[0])
    assert outcomes == {1, str(path)}


def test_no_devkit_is_imported(tmp_path):
    code = "import sys, drivesim; drivesim.open_log(sys.argv[1]).scans['top'][0].load(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, hand.write_v1(tmp_path, hand.plain())], text=True)
    assert not {"tensorflow", "waymo_open_dataset", "google.protobuf"} & set(modules.split())
