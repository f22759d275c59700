import json
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import waymo_by_hand as waymo
from PIL import Image
from round_trip import street

from drivesim.cli import main
from drivesim.cli.inspect_pictures import pictures, save
from drivesim.demo.log import demo_log, demo_street
from drivesim.errors import InputError
from drivesim.fitting.evidence import in_memory
from drivesim.geometry.poses import invert, pose, rotation_from_vector
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.checks import check_records
from drivesim.logs.checks.content import check_content
from drivesim.logs.checks.sample import read_sample
from drivesim.logs.open import open_log


def findings(log):
    moments, unreadable = read_sample(log)
    return [*unreadable, *check_records(log), *check_content(log, moments)]


def turn(*vector_deg):
    return pose(rotation_from_vector(np.radians(vector_deg)))


def with_camera(log, **changes):
    return replace(log, rig=replace(log.rig, cameras=(replace(log.rig.cameras[0], **changes), *log.rig.cameras[1:])))


def camera_moved(log, motion):
    return with_camera(log, ego_from_sensor=log.rig.cameras[0].ego_from_sensor @ motion)


def lidar_moved(log, motion):
    (lidar,) = log.rig.lidars
    return replace(log, rig=replace(log.rig, lidars=(replace(lidar, ego_from_sensor=lidar.ego_from_sensor @ motion),)))


def with_poses(log, change):
    return replace(log, ego=Trajectory(log.ego.times_s, change(log.ego.world_from_body.copy())))


def from_frame_4(motion):
    return lambda poses: np.concatenate([poses[:4], poses[4:] @ motion])


def with_images(log, change):
    return replace(log, images=log.images | {"front": tuple(map(change, log.images["front"]))})


def late_from_frame_4(log, delay_s):
    return with_images(log, lambda capture: replace(capture, time_s=capture.time_s + delay_s * (capture.frame > 3)))


def loading(load):
    return partial(with_images, change=lambda capture: replace(capture, load=load))


def with_tracks(log, change):
    return replace(log, tracks=tuple(map(change, log.tracks)))


def boxes_moved(log, motion):
    return with_tracks(log, lambda track: replace(track, path=track.path.attached(motion)))


def unreadable():
    raise InputError("7.png: the image is damaged")


def without_points(log):
    first, *others = log.scans["lidar"]
    scan = first.load()
    empty = replace(scan, **{name: values[:0] for name, values in vars(scan).items()})
    return replace(log, scans={"lidar": (replace(first, load=lambda: empty), *others)})


FAULTS = {
    "front: there is a gap of 0.4 s after frame 3": partial(late_from_frame_4, delay_s=0.2),
    "front: the clock jumps 37.2 s after frame 3": partial(late_from_frame_4, delay_s=37),
    "front: the clock stalls or runs back after frame 3": partial(late_from_frame_4, delay_s=-0.3),
    "front: stamps are +18 s from their frames": partial(
        with_images, change=lambda c: replace(c, time_s=c.time_s + 18)
    ),
    "the nearest ego pose to frame 7 is 0.8 s": lambda log: replace(
        log, ego=Trajectory(log.ego.times_s[:4], log.ego.world_from_body[:4])
    ),
    "jumps by 2.0 m after frame 3": partial(with_poses, change=from_frame_4(pose(None, (0, 2, 0)))),
    "jumps by 15 degrees after frame 3": partial(with_poses, change=from_frame_4(turn(0, 0, 15))),
    "poses in metres": partial(with_poses, change=lambda poses: pose(poses[:, :3, :3], 100 * poses[:, :3, 3])),
    "is z up": partial(with_poses, change=lambda poses: poses @ turn(180, 0, 0)),
    "to its own x axis": partial(with_poses, change=invert),
    "front is mounted 170 m": partial(camera_moved, motion=pose(None, (0, 0, 168.3))),
    "front looks at the sky": lambda log: with_camera(log, ego_from_sensor=pose(None, (1.7, 0, 1.6))),
    "front is on its side": partial(camera_moved, motion=turn(0, 0, 90)),
    "another image size": partial(with_camera, cx_px=160.0, cy_px=64.0),
    "another size than its calibration": partial(with_camera, width_px=170),
    "7.png: the image is damaged": loading(unreadable),
    "6 of the 6 images looked at are blank": loading(partial(np.zeros, (64, 160, 3), np.uint8)),
    "frozen": lambda log: loading(log.images["front"][0].load)(log),
    "1 of the 6 sweeps looked at have under 100 points": without_points,
    "ground at z = -0.9": partial(lidar_moved, motion=pose(None, (0, 0, -0.95))),
    "ground tilted by 6 degrees": partial(lidar_moved, motion=turn(0, 6, 0)),
    "of a sweep lies on the one before": partial(lidar_moved, motion=turn(0, 0, 90)),
    "length and width swapped": partial(with_tracks, change=lambda t: replace(t, size_m=np.take(t.size_m, (1, 0, 2)))),
    "go sideways": partial(boxes_moved, motion=turn(0, 0, 90)),
    "hold no LiDAR point": partial(boxes_moved, motion=pose(None, (0, 0, -2))),
}


@pytest.mark.parametrize("finding", FAULTS)
def test_a_fault_is_named(finding):
    found = findings(FAULTS[finding](street().subset(cameras=["front"])))
    assert any(finding in text for text in found), found


@pytest.mark.parametrize("seed", range(3))
def test_the_demo_street_raises_no_alarm(seed):
    log = demo_log(seed=seed, frames=4, resolution=(160, 64), readout_s=0.03 * seed, bonnet=seed == 1)
    assert findings(log) == []


@pytest.mark.parametrize(
    ("folder", "sequence"),
    [
        ("kitti-raw", None),
        ("kitti-tracking", None),
        ("nuscenes", "scene-0061"),
        ("nuscenes", "scene-0103"),
        ("nuscenes-tables-only", "scene-0103"),
        ("nuscenes-tables-only", "scene-0916"),
        ("av2", None),
        ("pandaset", None),
    ],
)
def test_real_logs_raise_no_alarm(shared, folder, sequence):
    assert findings(open_log(shared / "logs" / folder, sequence)) == []


@pytest.mark.parametrize("turn_deg", [(0, 2, 0), (1.5, -1, 0), (-3, 0, 0)])
def test_a_turned_camera_is_found_on_a_real_drive(town_path, turn_deg):
    up_deg, right_deg, _ = turn_deg
    (found,) = findings(camera_moved(open_log(town_path).subset(cameras=["image_02"]), turn(*turn_deg)))
    named_deg = [float(word) for word in found.split() if word[0] in "+-"]
    assert found.startswith("image_02 does not line up") and named_deg == pytest.approx([right_deg, -up_deg], abs=0.3)


@cache
def sharp():
    lens = {"distortion": (-0.3, 0.1, 0, 0, 0), "readout_s": 0.05, "readout_direction": "right"}
    return in_memory(demo_log(frames=4, resolution=(480, 192), pose_noise=0, **lens).subset(cameras=["front"]))


def test_a_turned_camera_is_found_on_the_demo_street():
    assert findings(sharp()) == []
    assert "does not line up" in findings(camera_moved(sharp(), turn(0, 3, 0)))[0]


def test_points_are_drawn_on_what_they_hit():
    """Against the ray caster's own ranges, through a lens and a rolling shutter."""
    moment, truth = read_sample(sharp())[0][1], demo_street(frames=4)
    view, cloud = moment.views["front"], moment.clouds["lidar"]
    points_m = view.locate(cloud.at(view.time_s), cloud.velocities_m_s)
    pixels_px, seen = view.camera.project(points_m)
    u, v = pixels_px[seen].astype(int).T
    ranges_m = truth.view(view.camera, truth.ego.at(view.time_s), view.time_s).range_m[v, u]
    assert np.median(abs(np.linalg.norm(points_m[seen], axis=1) / ranges_m - 1)) < 0.005

    black = replace(moment, views={"front": replace(view, image=0 * view.image)})
    (name, picture), (above, _) = pictures(sharp(), [black])
    u, v = (pixels_px[seen] * 1600 / 480).astype(int).T
    assert (name, above) == ("front-3", "above-3") and picture[v, u].any(1).all() and picture.any(2).mean() < 0.15
    assert (picture == (255, 60, 255)).all(2).any()


def test_a_sensors_name_cannot_lead_out_of_the_folder(tmp_path):
    assert save(tmp_path / "a", "../../cam/é:1", np.zeros((2, 2, 3), np.uint8)) == tmp_path / "a/cam_é_1.png"


def test_pictures_replace_none_of_the_users_files(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DRIVESIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(waymo.write_v1(tmp_path / "log", waymo.plain(cameras=(1,))).parent)
    mine = tmp_path / "front-0.png"
    mine.write_text("mine")

    def inspect(*options):
        assert main(["inspect", ".", "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    first, again = inspect()["pictures"], inspect()["pictures"]
    assert first == again and sorted(first) == sorted(map(str, tmp_path.glob("cache/inspect/*/*")))
    assert len(list(tmp_path.glob("log/*"))) == 1 and Image.open(first[0]).width == 1600
    assert inspect("-o", str(tmp_path))["pictures"][0].endswith("front-0.2.png")
    assert main(["inspect", ".", "-o", str(mine)]) == 1 and "need a folder" in capsys.readouterr().err
    assert mine.read_text() == "mine"
    monkeypatch.setenv("DRIVESIM_CACHE", str(mine))
    summary = inspect("--frames", "2:")
    assert (summary["frames"], summary["pictures"]) == (2, []) and "with -o" in summary["warnings"][-1]
