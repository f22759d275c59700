"""What holds for nuScenes, Argoverse 2, PandaSet and KITTI odometry alike, on the demo street in each layout."""

import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import sets_by_hand as hand
from round_trip import held_out_psnr_db
from scipy.spatial import KDTree

from drivesim.cli import main
from drivesim.errors import InputError
from drivesim.fitting.evidence import in_memory
from drivesim.fitting.reconstruct import reconstruct
from drivesim.logs.log import Capture, describe
from drivesim.logs.open import open_log
from drivesim.render.observe import observe
from drivesim.state.frame import Scan

FORMATS = ("nuscenes", "av2", "pandaset", "odometry")
AV2, PANDA, KITTI, TABLES = "val/0a1b2c3d-4e5f/", "042/", "dataset/sequences/04/", "v1.0-mini/"


def truth(name):
    return getattr(hand, f"{name}_street")()


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    @cache
    def root(name):
        getattr(hand, f"write_{name}")(folder := tmp_path_factory.mktemp(name), truth(name))
        return folder

    return root


@pytest.fixture
def copy(written, tmp_path):
    return lambda name: shutil.copytree(written(name), tmp_path / "mes données [1]")


def from_first_camera(log):
    """A frame that does not depend on where a format puts the world or the ego."""
    camera = log.rig.cameras[0]
    return hand.inv(log.ego.at(log.images[camera.name][0].time_s) @ camera.ego_from_sensor)


@pytest.mark.parametrize("name", FORMATS)
def test_sensors_and_boxes_come_back(written, name):
    true, log = truth(name), open_log(written(name))
    ours, theirs = from_first_camera(log), from_first_camera(true)
    slack_m = 0.08 if name == "nuscenes" else 0.003  # its heights are estimated
    assert log.frames == pytest.approx(true.frames, abs=1e-5)
    assert abs(log.ego.at(0.0)[:3, 3]).max() < 1e-6
    for camera, known in zip(log.rig.cameras, true.rig.cameras, strict=True):
        assert camera.same_optics(known) and camera.readout_s == known.readout_s
        assert camera.ego_from_sensor[2, 3] == pytest.approx(known.ego_from_sensor[2, 3], abs=0.04)
        capture, taken = log.images[camera.name][5], true.images[known.name][5]
        pose = ours @ log.ego.at(capture.time_s) @ camera.ego_from_sensor
        assert pose == pytest.approx(theirs @ true.ego.at(taken.time_s) @ known.ego_from_sensor, abs=slack_m)
        assert np.abs(capture.load() - taken.load().astype(int)).mean() < 1
    for lidar, known in zip(log.rig.lidars, true.rig.lidars, strict=True):
        capture, taken = log.scans[lidar.name][5], true.scans[known.name][5]
        assert (lidar.beams, lidar.period_s) == (known.beams, known.period_s) and abs(lidar.columns - 512) <= 2
        tree = KDTree(hand.moved(theirs, hand.in_world(true, known.name, taken)))
        gaps_m, twin = tree.query(hand.moved(ours, hand.in_world(log, lidar.name, capture)))
        scan, fired = capture.load(), taken.load()
        assert len(twin) == len(fired.beam) and np.quantile(gaps_m, 0.9) < slack_m + 0.01  # half floats round
        beam = scan.beam if known.ego_from_sensor[2, 2] > 0 else known.beams - 1 - scan.beam
        late_s = capture.time_s + scan.offsets_s - taken.time_s - fired.offsets_s[twin]
        right = (
            (beam == fired.beam[twin]) & (abs(late_s) < 3e-4) & (abs(scan.intensity - fired.intensity[twin]) < 0.003)
        )
        assert right.mean() > 0.95
    assert (log.tracks is None) == (true.tracks is None) and len(log.tracks or ()) == len(true.tracks or ())
    known = {track.name: track for track in true.tracks or ()}
    for track in log.tracks or ():
        times_s = track.path.times_s
        errors = ours @ track.path.world_from_body - theirs @ known[track.name].path.at(times_s)
        assert (
            track.size_m == pytest.approx(known[track.name].size_m)
            and np.median(abs(errors).max((1, 2))) < slack_m + 0.04
        )
        assert track.label == known[track.name].label.replace("van", "car")


@pytest.mark.parametrize("name", FORMATS)
def test_the_street_reconstructs_as_well_as_by_the_direct_route(written, name):
    direct_db, read_db = held_out_psnr_db(truth(name)), held_out_psnr_db(open_log(written(name)))
    print(f"{name}: {read_db:.2f} dB, and {direct_db:.2f} dB directly")
    assert read_db > direct_db - 0.5


def fingerprint(log):
    loaded = [found[-1].load() for found in log.images.values()] + [s[-1].load().points_m for s in log.scans.values()]
    arrays = [
        *loaded,
        log.ego.world_from_body,
        *(track.path.world_from_body for track in log.tracks or ()),
        *log.drivable,
    ]
    return describe(log), log.frames, [array.tobytes() for array in arrays]


@pytest.mark.parametrize("name", FORMATS)
def test_files_as_users_save_them(written, copy, name):
    root = copy(name)
    for path in list(root.rglob("*")):
        if path.is_dir():
            for stray in (".DS_Store", "._00.jpg", "._00.pkl.gz", "._1.feather", "00 copy.jpg", "Thumbs.db"):
                hand.put(path / stray, "x")
            continue
        if path.suffix in (".json", ".txt"):
            path.write_text(path.read_text() + "\n \n", "utf-8-sig", newline="\r\n")
        path.rename(path.with_suffix(path.suffix.upper()))
    shutil.copytree(written(name), root / "__MACOSX")
    assert fingerprint(open_log(root)) == fingerprint(open_log(written(name)))


@pytest.mark.parametrize(
    ("name", "lost", "cameras", "lidars", "warning"),
    [
        ("nuscenes", "s*/LIDAR_TOP", 3, 0, "8 of the files that sample_data.json names are missing"),
        ("nuscenes", "s*/CAM_*", 0, 1, "no images"),
        ("nuscenes", TABLES + "calibrated_sensor.json", 0, 0, "no calibration for CAM_FRONT"),
        ("nuscenes", TABLES + "sample_annotation.json", 3, 1, "unlabelled"),
        ("av2", AV2 + "sensors/lidar", 3, 0, "no LiDAR"),
        ("av2", AV2 + "calibration/intrinsics.feather", 0, 2, "lacks the pose or the intrinsics of ring_front"),
        ("av2", AV2 + "calibration", 0, 0, "up_lidar"),
        ("av2", AV2 + "annotations.feather", 3, 2, "unlabelled"),
        ("pandaset", PANDA + "lidar", 3, 0, "no LiDAR"),
        ("pandaset", PANDA + "camera/front_camera", 2, 1, "less exact lidar/poses.json"),
        ("pandaset", PANDA + "camera/*left*/intrinsics.json", 2, 1, "front_left_camera lacks intrinsics.json"),
        ("pandaset", PANDA + "lidar/0[23].pkl.gz", 3, 1, "lidar lacks frames 2-3"),
        ("pandaset", PANDA + "annotations", 3, 1, "unlabelled"),
        ("odometry", KITTI + "velodyne", 2, 0, "no LiDAR"),
        ("odometry", KITTI + "calib.txt", 0, 1, "calib.txt is missing"),
    ],
)
def test_a_log_that_lacks_a_part_opens_with_a_warning(copy, name, lost, cameras, lidars, warning):
    for path in list((root := copy(name)).glob(lost)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    summary = describe(log := open_log(root))
    assert (len(summary["cameras"]), len(summary["lidars"])) == (cameras, lidars)
    assert warning in " ".join(log.warnings) and (log.tracks is None) == ("unlabelled" in " ".join(log.warnings))
    if not cameras:
        with pytest.raises(InputError, match=r"has no (camera images|sensor data)"):
            reconstruct(log, steps=1)


@pytest.mark.parametrize("fraction", [0, 0.61])
@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        *(("nuscenes", part) for part in ("*/scene.json", "*/sample_data.json", "*/*/*.pcd.bin", "*/*/*.jpg")),
        *(("av2", AV2 + part) for part in ("city*", "annot*", "sensors/lidar/*", "calibration/intr*", "map/*")),
        *(
            ("pandaset", PANDA + part)
            for part in ("lidar/*.gz", "*/cuboids/*", "camera/*/poses.json", "camera/*/00.jpg")
        ),
        *(("odometry", part) for part in (KITTI + "times.txt", KITTI + "calib.txt", "*/poses/*", KITTI + "velodyne/*")),
    ],
)
def test_empty_and_cut_off_files_are_named(copy, name, pattern, fraction):
    path = min((root := copy(name)).glob(pattern))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction) | 1 if fraction else 0])
    with pytest.raises(InputError) as raised:
        in_memory(open_log(root).subset(range(1)))
    assert path.name in str(raised.value) and "\n" not in str(raised.value)


@pytest.mark.parametrize("name", FORMATS)
def test_sensor_data_is_read_only_when_asked_for(copy, name):
    log = open_log(root := copy(name))
    shutil.rmtree(root)
    for captures in (*log.images.values(), *log.scans.values()):
        with pytest.raises(InputError, match="the file is missing"):
            captures[1].load()


def test_render_has_no_dead_end_for_rolling_shutters_and_two_lidars(tmp_path, capsys):
    """The second LiDAR looks only ahead, as PandaSet's does, and must not see all round in the scene."""
    log = hand.with_lidars(truth("pandaset"), top={"columns": 512}, ahead={"columns": 512}).subset(range(1))
    scan = log.scans["ahead"][0].load()
    front = Scan(*(values[scan.points_m[:, 0] > abs(scan.points_m[:, 1])] for values in vars(scan).values()))
    log = replace(log, scans=log.scans | {"ahead": (Capture(0, 0.0, lambda: front),)})
    reconstruct(log, steps=8).save(tmp_path / "a.scene")
    assert main(["render", str(tmp_path / "a.scene"), "-o", str(tmp_path / "out")]) == 0
    assert "without distortion or rolling shutter" in capsys.readouterr().err
    assert len(list(tmp_path.glob("out/*/*/image_*/data/*.png"))) == 3
    top, ahead = (np.fromfile(p, "<f4").reshape(-1, 4) for p in sorted(tmp_path.glob("out/*/*/velodyne*/data/*")))
    assert top[:, 0].min() < -10 and ahead[:, 0].min() > 0 and len(ahead) > 0.8 * len(front.beam)


def test_a_scene_renders_with_no_actors_and_with_all_of_them_removed(written, small_scene):
    bare = reconstruct(replace(open_log(written("pandaset")).subset(range(1)), tracks=()), steps=4)
    assert not bare.actors and small_scene.actors
    for scene in (bare, small_scene):
        frame = observe(scene, replace(scene.logged_state(0), actors=()))
        assert all(image.std() > 10 for image in frame.images.values())
        assert all((sweep.range_m > 0).mean() > 0.5 for sweep in frame.sweeps.values())


def test_kitti_odometry_without_poses_gets_them_from_its_scans(written, copy, monkeypatch, tmp_path):
    monkeypatch.setenv("DRIVESIM_CACHE", str(tmp_path / "cache"))
    ((root := copy("odometry")) / "dataset/poses/04.txt").unlink()
    log, logged = open_log(root), open_log(written("odometry"))
    assert "04.txt is missing" in log.warnings[0] and abs(log.ego.positions_m - logged.ego.positions_m).max() < 0.15
    shutil.rmtree(root / KITTI / "velodyne")
    with pytest.raises(InputError, match=r"04\.txt: is missing, and there are no scans"):
        open_log(root)


@pytest.mark.parametrize(("folder", "sequence"), [("nuscenes", "61"), ("pandaset/001", None)])
def test_a_real_frame_reconstructs_and_renders_every_sensor(shared, folder, sequence, monkeypatch):
    monkeypatch.setattr("drivesim.fitting.long.plan.MOST_PIXELS", 1_000_000)
    log = open_log(shared / "logs" / folder, sequence)
    scene = reconstruct(log, steps=120)
    frame = observe(scene, scene.logged_state(next(iter(log.frames))))
    assert len(frame.images) >= 2 and set(frame.sweeps) == set(log.scans) != set()
    for name, (capture,) in log.images.items():
        assert np.mean((frame.images[name] / 255 - capture.load() / 255) ** 2) < 10**-2.1
    for lidar in scene.rig.lidars:
        real_m, ours_m = log.scans[lidar.name][0].load().points_m, frame.sweeps[lidar.name].scan(lidar).points_m
        assert np.median(KDTree(real_m).query(ours_m)[0]) < 0.15 and len(ours_m) > 0.5 * len(real_m)
