import json
import sqlite3
import tomllib
from contextlib import closing
from functools import cache
from pathlib import Path

import bags_by_hand as ros
import cloudpickle
import cv2
import numpy as np
import pytest
from folder_by_hand import png, put
from hypothesis import given
from hypothesis import strategies as st
from recorded_street import (
    assert_is_the_street,
    body_poses,
    box_lines,
    hesai,
    matrix,
    opencv_intrinsics,
    ouster,
    stamp_ns,
    velodyne,
)
from rosbags.highlevel import AnyReader
from round_trip import direct_psnr_db, held_out_psnr_db, street

from drivesim import InputError, open_log
from drivesim.cli import main
from drivesim.geometry.poses import rotation_from_vector
from drivesim.jobs import fingerprint

BASE = matrix((0, 0, 0.35))  # base_link is on the axle
SIZE_PX, K = (64, 32), (50.0, 52.0, 30.0, 15.0)
AHEAD = street().rig.cameras[0].ego_from_sensor
PIXELS = np.random.default_rng(0).integers(0, 256, (32, 64, 3), np.uint8)


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setattr("drivesim.logs.bags.user_data_path", lambda name: tmp_path / "data")
    monkeypatch.setattr("drivesim.cli.inspect.cache_dir", lambda: tmp_path / "cache")


def sensors(picture, sweep, base=BASE, slash="", lidar_yaw_deg=0, static="/tf_static"):
    log, messages = street(), []
    links = [("base_link", "roof", np.linalg.inv(base) @ matrix((1, 0, 1.5), 30))]
    mounts = {f"{camera.name}_optical": camera.ego_from_sensor for camera in log.rig.cameras}
    mounts["laser"] = matrix((1.1, 0, 1.9), lidar_yaw_deg)
    links += [(slash + "roof", name, np.linalg.inv(matrix((1, 0, 1.5), 30)) @ mount) for name, mount in mounts.items()]
    messages += [ros.transforms(static, stamp_ns(k), *links) for k in ((0, 1) if static == "/tf" else (-5,))]
    for camera in log.rig.cameras:
        space, frame = f"/sensing/{camera.name}/camera", f"{slash}{camera.name}_optical"
        for capture in log.images[camera.name]:
            stamp = stamp_ns(capture.time_s)
            messages.append(picture(f"{space}/image_raw", stamp, frame, capture.load()))
            messages.append(ros.info(f"{space}/camera_info", stamp, frame, (160, 64), opencv_intrinsics(camera)))
    for stamp, points in map(sweep, log.scans["lidar"]):
        messages.append(ros.cloud("/top/points", stamp, slash + "laser", points, padding=8))
    return messages


def odometry(base=BASE, topic="/odom"):
    return [ros.odometry(topic, stamp, "odom", "base_link", pose) for stamp, pose in body_poses(base)]


def tf_poses(base=BASE):
    return [ros.transforms("/tf", stamp, ("/odom", "/base_link", pose)) for stamp, pose in body_poses(base)]


@cache
def ros1_street():
    def picture(topic, stamp, frame, pixels):
        return ros.image(topic, stamp, frame, pixels[..., ::-1], "bgr8", padding=3)

    return sensors(picture, velodyne, slash="/", static="/tf") + tf_poses()


def ros2_street():
    def picture(topic, stamp, frame, pixels):
        return ros.compressed(f"{topic}/compressed", stamp, frame, png(pixels), "rgb8; png compressed bgr8")

    return sensors(picture, ouster, lidar_yaw_deg=180) + odometry() + tf_poses()


def mcap_street():
    def picture(topic, stamp, frame, pixels):
        return ros.image(topic, stamp, frame, np.dstack([pixels, pixels[..., 0]]), "rgba8")

    def big_endian(capture):
        stamp, points = hesai(capture)
        return stamp, points.astype(points.dtype.newbyteorder(">"))

    return sensors(picture, big_endian, base=np.eye(4)) + odometry(np.eye(4))


WRITERS = {
    "ROS 1 bag": lambda folder: ros.write_ros1(folder / "Zoë's drive.BAG", ros1_street(), "lz4"),
    "ROS 2 bag": lambda folder: ros.write_ros2(folder / "Zoë's drive #1 100%", ros2_street(), "zstd"),
    "MCAP": lambda folder: ros.write_mcap(folder / "drive.mcap", mcap_street(), "zstd", "cdr-big"),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_the_street_reconstructs_as_well_from_a_bag(tmp_path, kind):
    put(tmp_path / "boxes.csv", box_lines())
    log = open_log(WRITERS[kind](tmp_path), boxes=tmp_path / "boxes.csv")
    assert log.format == kind and list(log.scans) == ["top"]
    assert_is_the_street(log, turned=kind == "ROS 2 bag", within_m=0.02)
    assert len(log.warnings) == (kind != "MCAP") and all("m above the ground" in one for one in log.warnings)
    assert held_out_psnr_db(log) > direct_psnr_db() - 0.5


def small(picture=None, described=None, mount=AHEAD, space="/front", poses=True, frame="eye", rate=1):
    """One camera, on a car that drives east."""
    messages = [] if mount is None else [ros.transforms("/tf_static", stamp_ns(0), ("base_link", frame, mount))]
    for stamp in map(stamp_ns, np.arange(4 * rate) / 10 / rate):
        messages.append((picture or ros.image)(f"{space}/image_raw", stamp, frame, PIXELS, "rgb8"))
        if described is not False:
            messages.append(
                ros.info(f"{space}/camera_info", stamp, frame, **{"size_px": SIZE_PX, "k": K} | (described or {}))
            )
        if poses:
            messages.append(
                ros.odometry("/odom", stamp, "odom", "base_link", matrix(((stamp - stamp_ns(0)) / 1e8, 0, 0)))
            )
    return messages


def renamed(messages, old, new):
    return [one._replace(topic=one.topic.replace(old, new)) for one in messages]


def opened(tmp_path, messages):
    return open_log(ros.write_mcap(tmp_path / "a.mcap", messages))


@pytest.mark.parametrize(("write", "name"), [(ros.write_ros1, "a.bag"), (ros.write_mcap, "a.mcap")])
def test_a_log_can_be_sent_to_a_worker(tmp_path, write, name):
    log = open_log(write(tmp_path / name, small()))
    assert fingerprint(log) == fingerprint(cloudpickle.loads(cloudpickle.dumps(log)))


def inspected(capsys, *arguments):
    assert main(["inspect", "--json", *map(str, arguments)]) == 0
    return json.loads(capsys.readouterr().out)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def test_rosbags_reads_the_fixture_too(tmp_path):
    path = ros.write_ros1(
        tmp_path / "a.bag", [ros.Message("/say", "std_msgs/String", 10**9, ["hi"])], "bz2", "string data"
    )
    with AnyReader([path]) as reader:
        assert [reader.deserialize(data, one.msgtype).data for one, _, data in reader.messages()] == ["hi"]


@pytest.mark.parametrize(
    "write",
    [
        lambda path, messages: ros.write_ros1(path / "a.bag", messages, "bz2"),
        lambda path, messages: ros.write_ros1(path / "a.bag", messages),
        lambda path, messages: ros.write_ros2(path / "a", messages, parts=1) / "drive_0.db3",
        lambda path, messages: ros.write_mcap(path / "a.mcap", messages, "lz4", "ros1"),
        lambda path, messages: ros.write_mcap(path / "a.mcap", messages, None),
        lambda path, messages: ros.write_mcap(path / "a.mcap", messages, "").parent,
    ],
)
def test_each_capture_is_its_own_message_at_its_headers_time(tmp_path, write):
    def picture(topic, stamp, frame, pixels, encoding):
        return ros.image(topic, stamp, frame, pixels * 0 + round((stamp - stamp_ns(0)) / 1e7), encoding)

    captures = open_log(write(tmp_path, small(picture, rate=10))).images["front"]
    assert [capture.load()[0, 0, 0] for capture in captures] == list(range(40))
    assert np.allclose([capture.time_s for capture in captures], np.arange(40) / 100)


def mosaic(order):
    colour = dict(zip("rgb", (200, 100, 20), strict=True))
    return np.tile(np.reshape([colour[name] for name in order], (2, 2)), (16, 32)).astype(np.uint8)


@pytest.mark.parametrize(
    ("encoding", "pixels", "expected"),
    [
        *((f"bayer_{order}8", mosaic(order), (200, 100, 20)) for order in ("rggb", "bggr", "gbrg", "grbg")),
        ("bayer_rggb16", (mosaic("rggb").astype("u2") * 256 + 9).astype(">u2"), (200, 100, 20)),
        ("mono16", np.full((32, 64), 77 * 256 + 9, "<u2"), (77, 77, 77)),
        ("bgra8", np.full((32, 64, 4), (20, 100, 200, 255), "u1"), (200, 100, 20)),
        ("yuv422", np.tile(np.uint8([[90, 81], [240, 81]]), (32, 32, 1)), (255, 0, 0)),
        ("yuv422_yuy2", np.tile(np.uint8([[81, 90], [81, 240]]), (32, 32, 1)), (255, 0, 0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_encodings(tmp_path, encoding, pixels, expected):
    log = opened(tmp_path, small(lambda *where: ros.image(*where[:3], pixels, encoding)))
    assert np.allclose(log.images["front"][0].load(), expected, atol=1)


def seen_px(camera, points_m):
    """In OpenCV's pixels, from points in the frame that the images name."""
    return (
        camera.project(
            (np.linalg.inv(camera.ego_from_sensor) @ AHEAD @ np.c_[points_m, [1] * len(points_m)].T).T[:, :3]
        )[0]
        - 0.5
    )


POINTS_M = np.random.default_rng(1).uniform((-2, -1, 4), (2, 1, 9), (20, 3))


@pytest.mark.parametrize(
    ("model", "d"),
    [("plumb_bob", (-0.3, 0.1, 0.002, -0.001, 0.01)), ("rational_polynomial", (0.5, 0.1, 0.001, 0, 0, 0.8, 0.2, 0.01))],
)
def test_raw_images_project_as_in_opencv_with_binning_and_a_window(tmp_path, model, d):
    whole = {"size_px": (200, 100), "k": (100, 104, 90, 40), "binning": 2, "roi": (30, 10, 64, 128)}
    (camera,) = opened(tmp_path, small(described={"d": d, "model": model, **whole})).rig.cameras
    k = np.array([[100.0, 0, 90], [0, 104, 40], [0, 0, 1]])
    whole_px = cv2.projectPoints(POINTS_M, np.zeros(3), np.zeros(3), k, np.array(d, float))[0][:, 0]
    assert np.allclose(seen_px(camera, POINTS_M), (whole_px - (30, 10) - 0.5) / 2, atol=0.05)


def test_a_rectified_stereo_pair_that_shares_a_frame(tmp_path):
    r, p = rotation_from_vector((0.01, 0.03, -0.02)), np.array([[48.0, 0, 31, 0], [0, 48, 16, 0], [0, 0, 1, 0]])
    right = p - [[0, 0, 0, 48 * 0.5], [0] * 4, [0] * 4]
    messages = small(described={"d": (-0.3, 0, 0, 0, 0), "r": r, "p": p}, space="/stereo/left")
    messages += small(described={"d": (-0.2, 0, 0, 0, 0), "r": r.T, "p": right}, space="/stereo/right", poses=False)
    cameras = opened(tmp_path, renamed(messages, "image_raw", "image_rect_color")).rig.sensors
    for name, projection in (("left", p), ("right", right)):
        u, v, w = projection @ np.c_[POINTS_M @ r.T, [1] * 20].T
        assert np.allclose(seen_px(cameras[name], POINTS_M), np.c_[u / w, v / w], atol=1e-6)


def moving(parent, child, speed):
    return [ros.transforms("/tf", stamp_ns(k / 10), (parent, child, matrix((0, speed * k, 0)))) for k in range(4)]


DISTORTED = {"d": (-0.1, 0, 0, 0, 0)}
LINK = matrix(AHEAD[:3, 3])
UNNAMED = [ros.stamped_pose("/pose", stamp_ns(k / 10), "map", matrix((k, 0, 0))) for k in range(4)]


@pytest.mark.parametrize(
    ("messages", "key", "answer"),
    [
        (small() + renamed(small(), "/odom", "/gps/odom"), "poses", '"/odom"'),
        (small(poses=False) + moving("odom", "base_link", 1) + moving("map", "odom", 0.1), "poses", '"tf:map"'),
        (small(poses=False) + UNNAMED, "pose_frame", '"base_link"'),
        (small() + renamed(small(), "image_raw", "image_rect"), "cameras.front.topic", '"/front/image_rect"'),
        (renamed(small(described=DISTORTED), "image_raw", "image"), "cameras.front.rectified", "false"),
        (small(mount=LINK), "cameras.front.axes", '"body"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_ambiguous_bag_is_asked_about(tmp_path, capsys, messages, key, answer):
    path = ros.write_mcap(tmp_path / "a.mcap", messages)
    with pytest.raises(InputError, match=f"{key} could be .*{answer}.*drivesim inspect"):
        open_log(path)
    summary = inspected(capsys, path)
    assert summary["frames"] == 0 and any(key in warning for warning in summary["warnings"])
    with pytest.raises(InputError, match=r"edit .*a\.mcap\.drivesim\.toml"):
        open_log(path)
    edit(summary["mapping"], '= "?"', f"= {answer}")
    log = open_log(path)
    assert np.allclose(log.rig.cameras[0].ego_from_sensor, AHEAD) and len(log.frames) == 4
    assert np.linalg.norm(log.ego.velocity_m_s(0.1)) == pytest.approx(11 if "map" in answer else 10)


def test_an_edited_mapping_overrides_the_bag_and_is_kept(tmp_path, capsys):
    path = ros.write_ros2(tmp_path / "drive", small())
    mapping = Path(inspected(capsys, path)["mapping"])
    assert mapping == path / "drivesim.toml"
    edit(mapping, "# position_m = [1.7, 0.0, 1.6]", "position_m = [2, 0, 1]")
    edit(mapping, "# readout_ms = 0.0", "readout_ms = 20")
    edited = b"\xef\xbb\xbf" + mapping.read_bytes().replace(b"\n", b"\r\n")
    mapping.write_bytes(edited)
    assert inspected(capsys, path)["cameras"] == ["front"] and mapping.read_bytes() == edited
    (camera,) = open_log(path).rig.cameras
    assert np.allclose(camera.ego_from_sensor, matrix((0.3, 0, -0.6)) @ AHEAD) and camera.readout_s == 0.02
    edit(mapping, "/front/image_raw", "/rear/image_raw")
    with pytest.raises(InputError, match=r"drivesim\.toml: cameras\.front\.topic .* are: /front/image_raw"):
        open_log(path)


def test_a_read_only_folder_has_its_mapping_elsewhere(tmp_path, capsys, monkeypatch):
    (tmp_path / "disk").mkdir()
    path, real_open = ros.write_ros1(tmp_path / "disk/a.bag", small()), Path.open

    def refusing(self, mode="r", *arguments, **options):  # permissions do not stop root
        if self.parent == path.parent and "r" not in mode:
            raise OSError(30, "Read-only file system")
        return real_open(self, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", refusing)
    mapping = Path(inspected(capsys, path)["mapping"])
    assert mapping.is_relative_to(tmp_path / "data") and list(path.parent.iterdir()) == [path]
    edit(mapping, "[cameras.front]", "[cameras.mine]")
    assert list(open_log(path).images) == ["mine"]
    assert inspected(capsys, path, "--mapping", tmp_path / "other.toml")["cameras"] == ["front"]
    assert list(open_log(path, mapping=tmp_path / "other.toml").images) == ["front"]


def test_a_bag_without_static_transforms_or_camera_info_is_told_what_it_needs(tmp_path, capsys):
    path = ros.write_ros1(tmp_path / "a.bag", small(described=False, mount=None))
    with pytest.raises(
        InputError, match=r"no CameraInfo.*no static transforms; record /tf_static, or give it position_m"
    ):
        open_log(path)
    mapping = inspected(capsys, path)["mapping"]
    edit(mapping, "# position_m = [1.5", "position_m = [1.5")
    edit(mapping, "# intrinsics_px = [1000.0, 1000.0, 640.0, 360.0]", "fov_deg = 90")
    assert open_log(path).rig.cameras[0].fx_px == pytest.approx(32)


@pytest.mark.parametrize("kind", ["velodyne_msgs/VelodyneScan", "ouster_ros/PacketMsg", "livox_ros_driver/CustomMsg"])
def test_raw_packets_are_told_to_go_through_their_driver(tmp_path, kind):
    packets = [ros.Message("/packets", kind, stamp_ns(0), [b"raw"])]
    assert "raw LiDAR packets" in open_log(ros.write_ros1(tmp_path / "a.bag", small() + packets)).warnings[0]
    with pytest.raises(InputError, match=r"/packets holds raw LiDAR packets.*driver.*no poses"):
        open_log(ros.write_ros2(tmp_path / "b", small(poses=False) + packets))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"described": {"k": (0, 0, 0, 0)}}, "is not calibrated"),
        ({"described": {"size_px": (128, 64)}}, "is for 128 x 64 pixels, but the images have 64 x 32"),
        ({"described": {"model": "Mei", "d": (0.9,)}}, "unknown lens model"),
        ({"picture": lambda *where: ros.image(*where[:4], "nv24")}, "encoding 'nv24'"),
        ({"picture": lambda *where: ros.compressed(*where[:3], b"\0\0\0\1", "h264")}, "not a JPEG or PNG"),
        ({"picture": lambda topic, _, *rest: ros.image(topic, 0, *rest)}, "the same header.stamp"),
    ],
)
def test_a_camera_that_cannot_be_used_is_left_out(tmp_path, changes, cause):
    log = opened(tmp_path, small() + small(space="/bad", frame="other", poses=False, **changes))
    assert list(log.images) == ["front"] and any(cause in warning for warning in log.warnings)


def test_a_message_from_before_the_driver_had_a_clock_shifts_nothing(tmp_path):
    clean = opened(tmp_path, small())
    log = opened(tmp_path, [ros.image("/front/image_raw", 0, "eye", PIXELS, "rgb8"), *small()])
    assert log.frames == clean.frames and "header.stamp of 0" in log.warnings[0]


def test_a_bag_without_poses_gets_them_from_its_lidar(tmp_path, monkeypatch):
    monkeypatch.setenv("DRIVESIM_CACHE", str(tmp_path))
    unposed = [one for one in ros1_street() if one not in tf_poses()]
    log, true = open_log(ros.write_ros1(tmp_path / "a.bag", unposed)), street().ego
    assert np.allclose(log.ego.at(1.4), np.linalg.inv(true.at(0)) @ true.at(1.4), atol=0.08)


def test_a_cloud_in_the_cars_frame_goes_back_to_its_sensor(tmp_path, capsys):
    messages = [*small(), ros.transforms("/tf_static", stamp_ns(0), ("base_link", "laser", matrix((1.1, 0, 1.9))))]
    stamp, points = velodyne(capture := street().scans["lidar"][0])
    points["x"] += 1.1
    points["z"] += 1.9
    messages += [ros.cloud("/top/points", stamp + k * 10**8, "base_link", points) for k in range(2)]
    summary = inspected(capsys, path := ros.write_mcap(tmp_path / "a.mcap", messages))
    assert summary["lidars"] == [] and "name its own frame" in summary["warnings"][0]
    edit(summary["mapping"], "[lidars.top]", '[lidars.top]\nframe = "laser"')
    found_m = open_log(path).scans["top"][0].load().points_m
    assert np.allclose(np.sort(found_m, 0), np.sort(capture.load().points_m, 0), atol=1e-4)


def test_a_bags_own_definitions_and_names_are_only_text(tmp_path, capsys, monkeypatch):
    from rosbags.typesys.store import Typestore

    opened(tmp_path, small())  # the standard types are registered by now
    monkeypatch.setattr(Typestore, "register", None)
    odd = renamed(small(), "/front", '/../../"\n[x]\x7f\U0001f697')
    for path in (
        ros.write_ros1(tmp_path / "a.bag", odd, definition="string X='''); raise SystemExit #"),
        ros.write_mcap(tmp_path / "b.mcap", odd, definition="not a definition at all {"),
    ):
        summary = inspected(capsys, path)
        assert summary["frames"] == 4 and summary["cameras"][0].isidentifier()
        assert tomllib.loads(Path(summary["mapping"]).read_text()).keys() == {"poses", "body", "cameras"}


def test_names_in_the_metadata_are_not_followed(tmp_path):
    path = ros.write_ros2(tmp_path / "drive", small())
    ros.write_ros2(tmp_path / "outside", small(space="/secret", frame="other"))
    edit(path / "metadata.yaml", "drive_0.db3", "../outside/drive_0.db3")
    assert list(open_log(path).images) == ["front"]
    with pytest.raises(InputError, match="holds 2 logs"):
        open_log(tmp_path)


def test_limits_come_before_allocating(tmp_path, monkeypatch):
    start, points = b"\x89MCAP0\r\n", velodyne(street().scans["lidar"][0])[1][:9]
    put(tmp_path / "a.mcap", start + ros.mcap_chunk(b"", "zstd", size=2**40))
    with pytest.raises(InputError, match="bytes in a chunk, but the limit"):
        open_log(tmp_path / "a.mcap")
    with pytest.raises(InputError, match="points in a cloud, but the limit"):
        opened(tmp_path, small() + 2 * [ros.cloud("/points", stamp_ns(0), "eye", points, size=(2**20, 2**20))])
    with closing(sqlite3.connect(tmp_path / "a.db3")) as database:
        database.executescript("CREATE TABLE topics(id); CREATE VIEW messages AS SELECT 1")
    with pytest.raises(InputError, match="is not a ROS 2 bag"):
        open_log(tmp_path / "a.db3")
    monkeypatch.setattr("drivesim.logs.bags.containers.MAX_RECORD_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        open_log(ros.write_ros1(tmp_path / "a.bag", small(), "bz2"))


def test_recordings_that_were_cut_off(tmp_path):
    for path in (ros.write_mcap(tmp_path / "a.mcap", small(rate=5)), ros.write_ros1(tmp_path / "a.bag", small())):
        put(path, path.read_bytes()[:-2000])
    log = open_log(tmp_path / "a.mcap")
    assert "is cut off" in log.warnings[0] and 12 <= len(log.frames) < 20
    with pytest.raises(InputError, match=r"a\.bag: is not a whole ROS 1 bag.*rosbag reindex"):
        open_log(tmp_path / "a.bag")


@given(st.sampled_from(["a.bag", "a.mcap"]), st.floats(0, 1), st.binary(min_size=1, max_size=4))
def test_damage_anywhere_is_never_a_crash(tmp_path_factory, name, share, damage):
    path = tmp_path_factory.getbasetemp() / name
    tiny = small(lambda *where: ros.image(*where[:3], PIXELS[:2, :4], "rgb8"), {"size_px": (4, 2), "k": (4, 4, 2, 1)})
    data = (ros.write_ros1(path, tiny) if name == "a.bag" else ros.write_mcap(path, tiny, None)).read_bytes()
    start = 4100 * (name == "a.bag")
    place = start + int(share * (len(data) - start))
    put(path, data[:place] + damage + data[place + len(damage) :])
    try:
        for captures in open_log(path).images.values():
            assert all(capture.load().shape == (2, 4, 3) for capture in captures)
    except InputError as error:
        assert name in str(error)
