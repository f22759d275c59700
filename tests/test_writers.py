import json
import os
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
import pykitti
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from street_by_hand import CAMERA, LIDAR, STREET_RIG, board, street, walker
from worlds_by_hand import arc

import drivesim
from drivesim.demo.log import demo_rig
from drivesim.geometry.boxes import inside_box
from drivesim.geometry.poses import pose, rotation_from_euler
from drivesim.sensors.fisheye import Fisheye
from drivesim.state.frame import Frame, RangeImage
from drivesim.state.labels import CLASSES, WEATHER
from drivesim.writers import WRITERS
from drivesim.writers.drive import checked, file_names
from drivesim.writers.kitti import DATE
from drivesim.writers.nuscenes_terms import channels

REAR = replace(CAMERA, name="rear", ego_from_sensor=pose(rotation_from_euler(0, 0, np.pi)) @ CAMERA.ego_from_sensor)
RIG = replace(STREET_RIG, cameras=(CAMERA, REAR))
ACTORS = walker("../car", 14, 1, 5), walker("Zoë", 24, 1.2, label="pedestrian"), walker("bus", -6, -3, 8, label="bus")
WORLD = street(*ACTORS, ego=arc(8), rig=RIG, static=board(6, 3, (25, -8, 4)))
STATES = [WORLD.logged_state(number) for number in range(12)]


@cache
def truth(state, dense, rig=RIG):
    return drivesim.label(WORLD, state, rig, dense=dense)


@cache
def clear(number):
    return drivesim.observe(WORLD, STATES[number])


def bad_weather(number):
    """Half of the rays end on a flake 2 m off, and the rear camera fails in frames 4 and 5."""
    frame, sweep = clear(number), clear(number).sweeps["lidar"]
    clutter = np.random.default_rng(number).random(sweep.range_m.shape) < 0.5
    sweeps = {"lidar": RangeImage(np.where(clutter, np.float32(2), sweep.range_m), sweep.intensity, clutter)}
    return replace(frame, sweeps=sweeps, dropped=frozenset(["rear"] if number in (4, 5) else []))


def write(name, folder, numbers=range(12), make=clear, rig=RIG, labels=False):
    frames = ((number, make(number)) for number in numbers)
    return WRITERS[name](folder, rig, frames, lambda state, dense: truth(state, dense, rig), labels=labels)


def test_pycocotools_loads_and_evaluates(tmp_path):
    data, results = COCO(write("coco", tmp_path, (0, 7))), []
    for image in data.imgs.values():
        labels = truth(STATES[image["frame"]], False).images[image["sensor"]]
        pixels = cv2.imread(str(tmp_path / image["file_name"]), cv2.IMREAD_COLOR_RGB)
        assert np.array_equal(pixels, clear(image["frame"]).images[image["sensor"]])
        for note in data.imgToAnns[image["id"]]:
            mask = data.annToMask(note)
            assert np.array_equal(mask, labels.instances == note["instance"]) and mask.sum() == note["area"]
            assert list(cv2.boundingRect(mask)) == note["bbox"] and pixels[mask > 0].mean() > 190  # boards are bright
            assert data.cats[note["category_id"]]["name"] == WORLD.actors[note["name"]].track.label
            results.append(
                {"score": 1.0, "segmentation": data.annToRLE(note)}
                | {k: note[k] for k in ("image_id", "category_id", "bbox")}
            )
    assert len(results) >= 4
    for kind in ("bbox", "segm"):
        judged = COCOeval(data, data.loadRes(results), kind)
        judged.evaluate(), judged.accumulate(), judged.summarize()
        assert judged.stats[0] == pytest.approx(1)


def test_a_coco_mask_may_fill_the_image(tmp_path):
    rig = replace(RIG, cameras=(replace(CAMERA, fx_px=1e4, fy_px=1e4, cx_px=800.0),), lidars=())
    data = COCO(write("coco", tmp_path, [0], lambda n: drivesim.observe(WORLD, STATES[n], rig), rig))
    assert data.annToMask(data.anns[1]).all()


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """By the devkit: clear, in bad weather, with cameras alone and with the LiDAR alone."""
    if not (python := os.environ.get("DRIVESIM_NUSCENES_PYTHON")):
        pytest.skip("set DRIVESIM_NUSCENES_PYTHON to a Python that has nuscenes-devkit 1.2")
    folder = tmp_path_factory.mktemp("nuscenes")
    cases = (clear, RIG), (bad_weather, RIG), (clear, RIG.select(["front"])), (clear, RIG.select(["lidar"]))
    roots = [write("nuscenes", folder / str(k), make=make, rig=rig) for k, (make, rig) in enumerate(cases)]
    subprocess.run([python, "-I", Path(__file__).with_name("nuscenes_judge.py"), folder / "out", *roots], check=True)
    return json.loads((folder / "out").read_text())


def test_the_devkit_finds_boxes_on_their_points_and_pixels(judged):
    assert [keyframe["frame"] for keyframe in judged[0]["keyframes"]] == [0, 5, 10]
    for keyframe in judged[0]["keyframes"]:
        for name, box in keyframe["boxes"].items():
            assert box["own_points"] == box["num_lidar_pts"]
            assert box["velocity"] == pytest.approx(WORLD.actors[name].track.path.velocity_m_s(0.0), abs=1e-3)
        assert min(keyframe["boxes"][name]["num_lidar_pts"] for name in ("../car", "bus")) > 30
        assert [box["visibility_token"] for box in keyframe["boxes"].values()] == ["4", "1", "4"]
        for channel, camera in (("CAM_FRONT", "front"), ("CAM_BACK", "rear")):
            for shown in truth(STATES[keyframe["frame"]], False).images[camera].boxes:
                theirs_px = keyframe["pixels"][f"{channel} {shown.box.name}"]
                margins_px = (np.add(theirs_px, 0.5) - shown.whole_px) * (-1, -1, 1, 1)
                assert margins_px.min() > -1 and margins_px[:3].max() < 8  # below a board, its box is empty


def test_the_devkit_merges_sweeps_into_one_thin_wall(judged):
    assert judged[0]["lags_s"] == [0, 0.1, 0.2, 0.3, 0.4, 0.5]
    assert judged[0]["high_points_forward_m"] == pytest.approx([25 - 8 - 1.1] * 2, abs=0.02)


def test_the_devkit_sees_the_same_truth_in_bad_weather(judged):
    for fine, foul in zip(judged[0]["keyframes"], judged[1]["keyframes"], strict=True):
        assert not fine["noise_ranges"] and len(foul["noise_ranges"]) > 5000
        assert foul["noise_ranges"] == pytest.approx([2] * len(foul["noise_ranges"]), abs=0.5)
        assert foul["boxes"]["bus"]["own_points"] < 0.7 * fine["boxes"]["bus"]["own_points"]
        assert foul["pixels"] == fine["pixels"]
        assert all(box | {"own_points": 0} == fine["boxes"][n] | {"own_points": 0} for n, box in foul["boxes"].items())


def test_the_devkits_evaluation_gives_the_truth_full_marks(judged):
    assert [case["average_precision"]["car"] for case in judged] == pytest.approx([1] * 4)
    assert [case["average_precision"]["bus"] for case in judged] == pytest.approx([1, 1, 0, 1])  # it is behind


def test_a_sweep_belongs_to_the_next_keyframe_and_a_dropped_one_is_left_out(tmp_path):
    write("nuscenes", tmp_path, make=bad_weather)
    samples, captures = (json.loads((tmp_path / f"v1.0-mini/{n}.json").read_text()) for n in ("sample", "sample_data"))
    frame_of = {sample["token"]: sample["frame"] for sample in samples}
    rear = [frame_of[capture["sample_token"]] for capture in captures if "CAM_BACK" in capture["filename"]]
    assert rear == [0, 5, 5, 5, 5, 10, 10, 10, 10, 10, 10]
    assert all((tmp_path / capture["filename"]).is_file() for capture in captures)
    assert json.loads((tmp_path / "dropped.json").read_text()) == {"4": ["rear"], "5": ["rear"]}


def test_dense_labels_decode_and_sit_on_what_pykitti_reads(tmp_path):
    write("kitti", tmp_path, [3], bad_weather, labels=True)
    labels, folder = truth(STATES[3], True), tmp_path / "labels"
    image = labels.images["front"]

    def read(kind):
        return cv2.imread(str(folder / f"cameras/front/{kind}/0000000003.png"), cv2.IMREAD_UNCHANGED)

    assert np.array_equal(read("classes"), image.classes) and np.array_equal(read("instances"), image.instances)
    assert read("depth") / 256 == pytest.approx(np.nan_to_num(image.depth_m, posinf=0), abs=1 / 500)
    assert abs(read("normals")[..., ::-1] / 127.5 - 1 - image.normals).max() < 0.005
    valid, down, right = np.moveaxis(read("flow").astype(float), 2, 0)
    assert valid.all() and abs((np.dstack([right, down]) - 2**15) / 64 - image.flow_px).max() < 0.01
    with np.load(folder / "occupancy/0000000003.npz") as grid:
        assert np.array_equal(grid["classes"], labels.occupancy.classes) and grid["voxel_m"] == 0.4
    assert json.loads((folder / "legend.json").read_text())["classes"] == list(CLASSES)

    theirs = pykitti.raw(str(tmp_path), DATE, "0001")
    points, words = theirs.get_velo(0), np.fromfile(folder / "lidars/lidar/labels/0000000003.label", "<u4")
    assert points.tobytes() == (folder / "lidars/lidar/points/0000000003.bin").read_bytes()
    assert np.array_equal(words & 0xFFFF == WEATHER, np.linalg.norm(points[:, :3], axis=1) < 2.1)
    boxes = json.loads((folder / "boxes/0000000003.json").read_text())
    car, shown = boxes["boxes"][0], boxes["cameras"]["front"]["boxes"][0]
    own_m = points[words >> 16 == car["instance"], :3]
    velo_from_box = np.linalg.inv(LIDAR.ego_from_sensor) @ car["ego_from_box"]
    assert len(own_m) > 10 and inside_box(velo_from_box, car["size_m"], own_m).all()
    landed = np.c_[own_m, np.ones(len(own_m))] @ (theirs.calib.P_rect_20 @ theirs.calib.T_cam0_velo).T
    pixels_px = landed[:, :2] / landed[:, 2:] + 0.5
    assert (pixels_px > np.subtract(shown["visible_px"][:2], 1)).all()
    assert (pixels_px < np.add(shown["visible_px"][2:], 1)).all()


@pytest.mark.parametrize(("name", "plain"), [("kitti", 0), ("video", 0), ("coco", 6), ("nuscenes", 2)])
@pytest.mark.parametrize("labels", [False, True])
def test_labels_are_asked_for_once_and_only_when_needed(tmp_path, name, plain, labels):
    asked = []

    def counting(state, dense):
        asked.append(dense)
        return truth(state, dense)

    assert WRITERS[name](tmp_path, RIG, ((n, clear(n)) for n in range(6)), counting, labels=labels).exists()
    assert asked == ([True] * 6 if labels else [False] * plain)


@pytest.mark.parametrize("size_px", [(1, 1), (161, 97), (5001, 3), (2, 3001)])
@pytest.mark.parametrize("names", [["front"], ["lidar"], RIG.sensors])
def test_a_video_plays_in_real_time_at_any_size(tmp_path, names, size_px):
    rig, colours = RIG.select(names).resized(*size_px), {"front": (200, 40, 30), "rear": (20, 180, 60)}
    images = {name: np.full((*size_px[::-1], 3), colour, np.uint8) for name, colour in colours.items()}
    path = write("video", tmp_path / "a:b", (2, 3, 7), lambda n: Frame(STATES[n], images, clear(n).sweeps), rig)
    with av.open(str(path)) as container:
        pictures = list(container.decode(video=0))
        assert container.streams.video[0].codec_context.name == "h264"
    assert [picture.time for picture in pictures] == pytest.approx([0, 0.1, 0.5])
    pixels = pictures[-1].to_ndarray(format="rgb24", src_colorspace="ITU709").astype(int)
    assert pictures[-1].colorspace == 1  # BT.709
    assert pixels.shape[0] <= 1080 and pixels.shape[1] <= 1920
    for camera in rig.cameras if size_px == (161, 97) else ():
        assert (abs(pixels - colours[camera.name]).max(-1) < 6).sum() > 0.85 * 161 * 97
    assert not rig.lidars or size_px[0] > 1920 or (pixels[..., 2] > 150).sum() > 200


@pytest.mark.parametrize("name", WRITERS)
def test_names_stay_inside_the_folder(tmp_path, name):
    cameras = replace(CAMERA, name="../../up"), replace(CAMERA, name=str(tmp_path / "root"))
    rig = replace(RIG, cameras=cameras, lidars=(replace(LIDAR, name=".."),))
    write(name, tmp_path / "a/b/out", [0], lambda n: drivesim.observe(WORLD, STATES[n], rig), rig, labels=True)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) > 15 and all(path.is_relative_to(tmp_path / "a/b/out") for path in files)


@given(st.sets(st.sampled_from(["a", "A", "a_", "a/", "NUL", "", "front", "CAM_FRONT", "back", "top"]) | st.text()))
def test_any_names_become_distinct_files_and_channels(names):
    rig = replace(RIG, cameras=tuple(replace(CAMERA, name=name) for name in sorted(names)), lidars=())
    for made in file_names(names), channels(rig):
        assert len({safe.lower() for safe in made.values()} - {"nul"}) == len(names)
        assert all(safe.replace("_", "x").replace("-", "x").isalnum() for safe in made.values())


def test_cameras_get_the_channels_that_they_face():
    rig = demo_rig()
    assert channels(rig) == {"lidar": "LIDAR_TOP"} | {c.name: f"CAM_{c.name.upper()}" for c in rig.cameras}
    right = replace(CAMERA, name="right", ego_from_sensor=pose(translation_m=(0, -0.5, 0)) @ CAMERA.ego_from_sensor)
    stereo = replace(RIG, cameras=(CAMERA, right), lidars=(LIDAR, replace(LIDAR, name="LIDAR_TOP")))
    expected = {"front": "CAM_FRONT", "right": "CAM_FRONT_RIGHT", "lidar": "LIDAR_3", "LIDAR_TOP": "LIDAR_TOP"}
    assert channels(stereo) == expected


@pytest.mark.parametrize(
    ("name", "cameras", "reason"),
    [
        ("nuscenes", (replace(CAMERA, distortion=(0.1, 0, 0, 0, 0)),), "undistorted.*front"),
        ("nuscenes", (replace(CAMERA, fisheye=Fisheye(3.0)),), "undistorted.*front"),
        ("kitti", (replace(CAMERA, fisheye=Fisheye(3.0)),), "rectified.*front"),
        ("coco", (), "no camera"),
    ],
)
def test_a_rig_that_does_not_fit_is_refused_before_any_work(tmp_path, name, cameras, reason):
    with pytest.raises(drivesim.InputError, match=reason):
        write(name, tmp_path, make=pytest.fail, rig=replace(RIG, cameras=cameras), labels=True)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", WRITERS)
def test_no_frames_are_refused_and_nothing_is_overwritten(tmp_path, name):
    with pytest.raises(drivesim.InputError, match="no frames"):
        write(name, tmp_path / "none", [])
    write(name, tmp_path / "twice", [0])
    with pytest.raises(FileExistsError):
        write(name, tmp_path / "twice", [0])


def test_dropped_sensors_are_listed_before_any_frame_is_on_disk(tmp_path):
    list(checked([(4, Frame(STATES[4], {}, {}, dropped=frozenset(["rear"])))], tmp_path / "new"))
    assert json.loads((tmp_path / "new/dropped.json").read_text()) == {"4": ["rear"]}


@pytest.mark.parametrize("name", WRITERS)
def test_a_drive_in_which_every_sensor_fails_is_written(tmp_path, name):
    def nothing(number):
        return drivesim.observe(WORLD, STATES[number], weather=drivesim.Weather(dropped_frames=1))

    assert write(name, tmp_path, [0, 1], nothing, labels=True).exists()
    assert json.loads((tmp_path / "dropped.json").read_text()) == dict.fromkeys("01", sorted(RIG.sensors))
