"""Whole reconstructions, against the demo street's truth and the real clips."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import drivesim
from drivesim import InputError, Weather, observe
from drivesim.cli import main
from drivesim.demo.log import demo_log, demo_street
from drivesim.demo.mesh import CLASSES
from drivesim.fitting.evidence import in_memory
from drivesim.geometry.poses import pose, rotation_from_euler, transform

FRAMES, FRAME = 12, 7
reconstruct = partial(drivesim.reconstruct, restore="off")  # these images are small only to save time


@pytest.fixture(scope="module")
def log():
    return in_memory(demo_log(frames=FRAMES, resolution=(240, 96), pose_noise=0.3))


@pytest.fixture(scope="module")
def street():
    return demo_street(frames=FRAMES)


@pytest.fixture(scope="module")
def scene(log):
    return reconstruct(log, steps=500, holdout=4)


def psnr_db(a, b):
    return -10 * np.log10(np.mean((a / 255 - b / 255) ** 2))


def front(scene, state, weather=None):
    return observe(scene, state, scene.rig.select(["front"]), weather)


def true_front(log, street, shift_m):
    time_s = log.frames[FRAME]
    return street.image(log.rig.sensors["front"], street.ego.at(time_s) @ pose(None, (0, shift_m, 0)), time_s)


@pytest.mark.parametrize(("shift_m", "floor_db"), [(0, 26), (2, 23.5)])
def test_a_held_out_view_matches_the_truth(scene, log, street, shift_m, floor_db):
    image = front(scene, scene.logged_state(FRAME, shift_m)).images["front"]
    assert psnr_db(image, true_front(log, street, shift_m)) > floor_db


@pytest.mark.parametrize("shift_m", [0, 2])
def test_a_held_out_sweep_matches_the_truth_ahead_and_behind(scene, log, street, shift_m):
    [lidar], state = log.rig.lidars, scene.logged_state(FRAME, shift_m)
    found_m = observe(scene, state, scene.rig.select(["lidar"])).sweeps["lidar"].range_m
    true_m = street.sweep(lidar, street.ego.attached(pose(None, (0, shift_m, 0))), state.time_s).range_m
    behind = lidar.rays[1][..., 0] < -0.5
    for part in (behind, ~behind):
        errors_m = abs(found_m - true_m)[part & (true_m > 0) & (true_m < 40)]
        assert np.median(errors_m) < 0.04 and np.mean(errors_m < 0.3) > 0.85


def test_the_terrain_is_the_true_ground(scene, street):
    along_m = street.ego.at(np.linspace(0, 2, 30))
    xy_m = np.concatenate([transform(along_m, np.tile((5.0, left_m, 0), (30, 1)))[:, :2] for left_m in (0, 3, 6)])
    assert abs(scene.terrain.height_m(xy_m) - street.ground_height_m(xy_m)).max() < 0.08


def test_a_frame_says_what_the_log_did_not_see(scene):
    state = scene.logged_state(0)
    turned = replace(state, ego=state.ego.attached(pose(rotation_from_euler(0, 0, np.pi))))
    ahead, behind = front(scene, state), front(scene, turned)
    assert ahead.observed_share > 0.95 and behind.observed_share < 0.05
    road = behind.images["front"][-15:]  # filled in all the same, and not with sky
    assert abs(road.mean() - ahead.images["front"][-15:].mean()) < 40 and road.max() < 200


def test_removing_the_actors_leaves_the_road_that_they_hid(scene, log, street):
    state, camera = scene.logged_state(FRAME), log.rig.sensors["front"]
    full, empty = (front(scene, shown).images["front"] for shown in (state, replace(state, actors=())))
    truth = street.view(camera, street.ego.at(state.time_s), state.time_s)
    world_from_camera = street.ego.at(state.time_s) @ camera.ego_from_sensor
    ends_m = transform(world_from_camera, 14 * camera.unproject(camera.pixel_centres_px()))
    hidden_road = (truth.labels == CLASSES.index("car")) | (truth.labels == CLASSES.index("van"))
    hidden_road &= ends_m[..., 2] < street.ground_height_m(ends_m[..., :2].reshape(-1, 2)).reshape(hidden_road.shape)
    assert hidden_road.sum() > 50 and psnr_db(full[hidden_road], empty[hidden_road]) < 20
    assert np.mean(np.ptp(empty[hidden_road], axis=1) < 25) > 0.9  # grey: neither paint nor sky


def test_fog_hides_the_distance_first(scene, log, street):
    state = scene.logged_state(FRAME)
    clear, foggy = (front(scene, state, weather).images["front"] / 1 for weather in (None, Weather(40)))
    range_m = street.view(log.rig.sensors["front"], street.ego.at(state.time_s), state.time_s).range_m
    assert foggy[range_m > 80].std(0).max() < 4 and foggy[range_m < 10].std(0).min() > 0.2 * clear[range_m < 10].std()


def saved(scene, path):
    scene.save(path)
    return path.read_bytes()


def test_steps_with_a_seed_repeat_exactly(log, tmp_path):
    first, again, other = (reconstruct(log, steps=60, frames=range(4), seed=seed) for seed in (1, 1, 2))
    assert saved(first, tmp_path / "a") == saved(again, tmp_path / "b") != saved(other, tmp_path / "c")


def test_a_log_with_too_many_pixels_is_trained_smaller_and_keeps_its_rig(log, monkeypatch):
    monkeypatch.setattr("drivesim.fitting.long.plan.MOST_PIXELS", 3 * 4 * 144 * 58)
    scene = reconstruct(log, steps=150, frames=range(4))
    np.testing.assert_allclose(scene.rig.cameras[0].intrinsics, log.rig.cameras[0].intrinsics)
    assert psnr_db(front(scene, scene.logged_state(2)).images["front"], log.images["front"][2].load()) > 24


def test_held_out_measurements_shape_nothing(log):
    def spoilt(captures, spoil):
        return {
            name: tuple(replace(c, load=lambda c=c: spoil(c.load())) if c.frame == 3 else c for c in found)
            for name, found in captures.items()
        }

    other = replace(
        log,
        images=spoilt(log.images, lambda image: 255 - image),
        scans=spoilt(
            log.scans, lambda scan: replace(scan, points_m=scan.points_m * 1.01, intensity=scan.intensity * 0)
        ),
    )
    a, b = (reconstruct(source, steps=40, holdout=4, boxes=False, frames=range(6)) for source in (log, other))
    for ours, theirs in ((a.static.visual, b.static.visual), (a.ground.lidar, b.ground.lidar)):
        np.testing.assert_array_equal(ours.groups, theirs.groups)
    np.testing.assert_array_equal(a.exposures["front"].settings, b.exposures["front"].settings)


def test_other_cameras_are_not_read_and_still_render(log):
    unreadable = {name: tuple(replace(c, load=None) for c in found) for name, found in log.images.items()}
    scene = reconstruct(replace(log, images=unreadable | {"front": log.images["front"]}), steps=20, cameras=["front"])
    assert set(observe(scene, scene.logged_state(0)).images) == set(log.images)


def test_a_log_without_lidar_reconstructs_from_its_images(log, street):
    scene = reconstruct(replace(log, scans={}, rig=replace(log.rig, lidars=())), steps=500, holdout=4)
    assert psnr_db(front(scene, scene.logged_state(FRAME)).images["front"], true_front(log, street, 0)) > 24
    assert psnr_db(front(scene, scene.logged_state(FRAME, 1)).images["front"], true_front(log, street, 1)) > 21


def test_one_frame_is_enough(log):
    scene = reconstruct(log, steps=60, frames=range(5, 6))
    assert psnr_db(front(scene, scene.logged_state(5)).images["front"], log.images["front"][5].load()) > 20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"minutes": 1, "steps": 1}, "not both"),
        ({"minutes": float("nan")}, "minutes is nan"),
        ({"steps": -1}, "steps is -1"),
        ({"holdout": 1}, "no image to train on"),
        ({"cameras": ["rear"]}, "no camera named rear"),
    ],
)
def test_bad_options_are_refused_by_name(log, options, cause):
    with pytest.raises(InputError, match=cause):
        reconstruct(log, **options)


@pytest.mark.parametrize(("clip", "floor_db"), [("town_path", 22.5), ("road_path", 22.5)])
def test_a_real_clip_scores_with_the_outside_scorer(request, shared, tmp_path, clip, floor_db):
    path, scene, drive = str(request.getfixturevalue(clip)), str(tmp_path / "clip.scene"), str(tmp_path / "drive")
    assert not main(["reconstruct", path, "-o", scene, "--holdout", "4", "--steps", "400"])
    assert not main(["render", scene, "-o", drive])
    scores = json.loads(subprocess.check_output([sys.executable, shared / "tools/score_kitti.py", path, drive]))
    assert scores["psnr_db"] > floor_db and scores["range_median_m"] < 0.06
    assert scores["returns_ratio"] == pytest.approx(1, abs=0.05)


def test_a_camera_that_is_left_out_takes_the_exposure_of_its_neighbour(log):
    exposures = reconstruct(log, steps=20, frames=range(3), cameras=["front", "front_left"]).exposures
    np.testing.assert_array_equal(exposures["front_right"].settings, exposures["front"].settings)
    assert exposures["front_right"].veils is None and exposures["front_right"].pattern is None
