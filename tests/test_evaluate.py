"""Scores against scikit-image, closed forms and the street's truth; and the command and its page."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scene_by_hand import scene_by_hand
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from worlds_by_hand import RIG, actor, arc, lattice, node, scene

from drivesim import InputError, observe, open_log
from drivesim.cli import main
from drivesim.demo.log import demo_log, demo_street
from drivesim.evaluate import evaluate, evaluate_off_path
from drivesim.evaluate.images import ErrorMaps, flicker, in_boxes
from drivesim.evaluate.lpips import BACKBONE, Lpips
from drivesim.evaluate.off_path import MASKS, masked_scores, normals
from drivesim.evaluate.scans import drop_scores, scan_scores
from drivesim.evaluate.visibility import Witness, seen
from drivesim.geometry.boxes import inside_box
from drivesim.geometry.poses import invert, pose, rotation_from_euler, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.log import Capture, Log
from drivesim.render.camera import render_depth
from drivesim.state.frame import Frame, RangeImage, Scan
from drivesim.writers.kitti import write_kitti

CAMERA, LIDAR = RIG.cameras[0], RIG.lidars[0]
SCENE = scene_by_hand()


def texture(rng, height=96, width=160):
    noise = cv2.GaussianBlur(rng.normal(size=(height, width, 3)), (0, 0), 2)
    return (128 + 30 * noise / noise.std()).clip(30, 225).astype(np.uint8)


def recorded(source):
    """A log that holds exactly what a scene renders."""
    recording, lidar = source.recording, source.rig.lidars[0]
    frames = {number: observe(source, source.logged_state(number)) for number in recording.frames}

    def captures(read):
        return tuple(Capture(n, frame.state.time_s, partial(read, frame)) for n, frame in frames.items())

    images = {c.name: captures(lambda frame, c=c: frame.images[c.name]) for c in source.rig.cameras}
    scans = {lidar.name: captures(lambda frame: frame.sweeps[lidar.name].scan(lidar))}
    return Log(recording.name, "by hand", source.rig, recording.frames, recording.ego, images, scans, None)


def with_recording(source, **changes):
    return replace(source, recording=replace(source.recording, **changes))


@pytest.fixture(scope="module")
def log():
    return recorded(SCENE)


@given(st.integers(0, 999), st.integers(11, 40), st.integers(11, 40), st.sampled_from([2, 20, 200]), st.booleans())
def test_psnr_and_ssim_equal_scikit_image(seed, height, width, noise, white):
    rng = np.random.default_rng(seed)
    real = texture(rng, height, width) | np.uint8(255 * white)
    drawn = (real + rng.normal(0, noise, real.shape)).clip(0, 255).astype(np.uint8)
    settings = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False, "full": True}
    ssim, by_pixel = structural_similarity(real, drawn, **settings)
    errors, mask = ErrorMaps.between(real, drawn), np.zeros((height, width), bool)
    assert errors.scores() == pytest.approx({"psnr_db": peak_signal_noise_ratio(real, drawn), "ssim": ssim}, abs=1e-4)
    mask[:8, :6] = True
    inner = by_pixel[5:-5, 5:-5][mask[5:-5, 5:-5]].mean()
    wanted = {"psnr_db": peak_signal_noise_ratio(real[mask], drawn[mask]), "ssim": inner}
    assert errors.scores(mask) == pytest.approx(wanted, abs=1e-4) and errors.scores(mask & False) == {}


@pytest.mark.parametrize("centre_m", [(9, 1, 1), (2, 1.8, 1), (-9, 0, 1), (6, 40, 1), (1.7, 0, 1.6)])
def test_box_masks_equal_marched_rays_even_beside_and_behind_the_camera(centre_m):
    track = actor("car", arc(0, start_m=centre_m, yaw_rad=-0.2)).track
    points_m = CAMERA.unproject(CAMERA.pixel_centres_px())[:, :, None] * np.arange(0.01, 11, 0.01)[:, None]
    marched = inside_box(track.path.at(0.0), track.size_m, transform(CAMERA.ego_from_sensor, points_m)).any(2)
    mask = in_boxes(CAMERA, CAMERA.ego_from_sensor, [track], 0.0)
    assert mask[marched].all() and (mask != marched).sum() <= 2


def test_flicker_is_the_error_that_does_not_move_with_the_picture():
    rng = np.random.default_rng(0)
    world = texture(rng)
    wrong = (world + (texture(rng) - 128.0) / 4).round().astype(np.uint8)  # by 7.5 levels
    now, before = np.s_[:, 6:], np.s_[:, :-6]

    def levels(drawn, drawn_before):
        return flicker(world[now], drawn, world[before], drawn_before)["flicker_levels"]

    assert levels(world[now], world[before]) == 0
    assert levels(wrong[now], wrong[before]) < 0.5
    assert levels(world[now] + 5, world[before] - 5) == pytest.approx(10, abs=0.01)
    assert levels(wrong[now], world[before]) == pytest.approx(7.5, abs=0.4)
    assert levels(world[before], world[before]) > 20  # a frozen picture is not a steady one


@pytest.mark.parametrize("shape", [(1, 1), (16, 300), (300, 16)])
def test_flicker_of_narrow_images(shape):
    image = texture(np.random.default_rng(0), *shape)
    assert flicker(image, image + 3, image, image) == pytest.approx({"flicker_levels": 3})


def test_lpips_without_its_extra_says_what_to_install(log, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r"\.\[lpips\]"):
        evaluate(SCENE, log, lpips=True)


@pytest.mark.skipif(not find_spec("lpips"), reason="needs the lpips extra")
@pytest.mark.filterwarnings("ignore")
def test_lpips_equals_that_of_its_authors(log, monkeypatch):
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    # Their code takes only VGG-16 from torchvision, which may not match this torch, so the network is built here.
    layers, channels = [], 3
    for width, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(count):
            layers += [torch.nn.Conv2d(channels, width, 3, padding=1), torch.nn.ReLU()]
            channels = width
        layers.append(torch.nn.MaxPool2d(2))
    vgg = torch.nn.ModuleDict({"features": torch.nn.Sequential(*layers)})
    assert not vgg.load_state_dict(load_file(hf_hub_download(BACKBONE, "model.safetensors")), strict=False).missing_keys
    monkeypatch.setitem(sys.modules, "torchvision", SimpleNamespace(models=SimpleNamespace(vgg16=lambda **_: vgg)))
    theirs = import_module("lpips")

    real, mask = texture(np.random.default_rng(0), 45, 83), np.zeros((45, 83), bool)
    drawn, mask[:, :30] = real.copy(), True
    drawn[mask] = cv2.blur(real, (7, 7))[mask]
    wanted = theirs.LPIPS(net="vgg", verbose=False)(theirs.im2tensor(real), theirs.im2tensor(drawn)).item()
    ours = Lpips().scores(real, drawn, mask)
    assert ours["lpips"] == pytest.approx(wanted, abs=1e-5) and ours["movers_lpips"] > 1.5 * wanted > 0.05
    assert evaluate(SCENE, log, cameras=["front"], lpips=True)["lpips"] == pytest.approx(0, abs=1e-6)


def sweep(range_m, intensity=0.5):
    range_m = np.broadcast_to(range_m, (LIDAR.beams, LIDAR.columns)).astype(np.float32)
    return RangeImage(range_m, np.full_like(range_m, intensity))


def test_scan_scores_in_closed_form():
    real, quarter = sweep(20).scan(LIDAR), np.arange(LIDAR.columns) < LIDAR.columns // 4
    wanted = {"range_median_m": 0.04, "chamfer_m": 0.04, "fscore_10cm": 1, "intensity_rmse": 0.1, "returns_ratio": 1}
    assert scan_scores(real, sweep(20.04, 0.6).scan(LIDAR)) == pytest.approx(wanted, abs=1e-4)
    part = scan_scores(real, sweep(20 * quarter).scan(LIDAR))
    assert (part["range_median_m"], part["fscore_10cm"], part["returns_ratio"]) == (np.inf, pytest.approx(0.4), 0.25)
    assert scan_scores(real, sweep(0).scan(LIDAR))["fscore_10cm"] == 0 and scan_scores(sweep(0).scan(LIDAR), real) == {}


def test_a_head_that_fires_off_the_grid_drops_no_rays_by_that():
    beam, phase = (part.ravel() for part in np.meshgrid(np.arange(LIDAR.beams), np.arange(0.0001, 0.75, 1 / 900)))
    origins_m, directions = LIDAR.beam_rays(beam, phase)
    real, returning = Scan(origins_m + 20 * directions, 0 * phase, beam, 0 * phase), LIDAR.column_phases < 0.75
    assert drop_scores(LIDAR, real, sweep(20 * returning))["drop_accuracy"] > 0.998
    dropped = 256 / (256 + 675)
    wanted = {"drop_accuracy": 1 - dropped, "dropped_share": dropped}
    assert drop_scores(LIDAR, real, sweep(20)) == pytest.approx(wanted, abs=0.002)


def test_a_scene_is_perfect_on_its_own_frames_and_says_which_it_scored(log):
    result = evaluate(SCENE, log)
    perfect = {"psnr_db": 100, "ssim": 1, "movers_psnr_db": 100, "flicker_levels": 0, "chamfer_m": 0}
    perfect |= {"range_median_m": 0, "fscore_10cm": 1, "intensity_rmse": 0, "returns_ratio": 1, "drop_accuracy": 1}
    assert {key: result[key] for key in perfect} == pytest.approx(perfect)
    assert (result["split"]["name"], result["split"]["frames"]) == ("held-out", [7])
    assert result["cameras"]["front"]["width_px"] == 48 and result["units"]["chamfer_m"] == "m"
    everything = evaluate(with_recording(SCENE, held_out=()), log, cameras=["front"])
    assert "None was held out" in everything["split"]["note"] and list(everything["cameras"]) == ["front"]
    flickers = {row["frame"]: row["flicker_levels"] for row in everything["cameras"]["front"]["frames"]}
    assert flickers == {5: None, 6: 0, 7: 0, 9: None}


def test_movers_are_the_actors_that_are_not_parked():
    def street(shade, parked=False):
        path = arc(1, 0.1, (9, 0, 1))
        car = actor("car", path, parked=parked, body=node([0, 0, 0], 0.4, shade=shade))
        return scene(arc(1, 0.1), actors=[car], rig=RIG.select(["front", "lidar"]))

    truth = recorded(street(0.9))
    result = evaluate(street(0.1), truth)
    # All of the error is in the box.
    assert result["psnr_db"] - result["movers_psnr_db"] == pytest.approx(
        -10 * np.log10(result["movers_share"]), abs=0.1
    )
    parked = evaluate(street(0.1, parked=True), truth)
    assert (parked["movers_psnr_db"], parked["movers_share"]) == (None, 0)
    empty = evaluate(replace(street(0.1), actors={}), truth)
    assert empty["range_median_m"] is None and json.dumps(empty, allow_nan=False)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "other"}, "that was named Straße"),
        ({"frames": {5: 0.0, 6: 0.1}}, "lacks 2 of the scene's 4 frames, first of all 7"),
        ({"frames": {5: 0.0, 6: 0.2, 7: 0.4, 9: 0.8}}, "times differ"),
        ({"rig": SCENE.rig.resized(96, 64)}, "front has 96 x 64 pixels, but in the scene front has 48 x 32"),
        ({"images": {"rear": ()}}, "no sensor named rear"),
        ({"ego": arc(15)}, "another path"),
    ],
)
def test_another_log_is_refused_with_the_cause(log, changes, cause):
    with pytest.raises(InputError, match=f"is not the log that the scene was made from: .*{cause}"):
        evaluate(SCENE, replace(log, **changes))


@pytest.fixture
def drive(tmp_path, monkeypatch):
    """A drive on disk that differs from a.scene, which is beside it."""
    monkeypatch.chdir(tmp_path)
    other = replace(SCENE, ground=scene_by_hand(seed=1).ground, responses={})
    path = write_kitti(tmp_path / "real", SCENE.rig, ((n, observe(other, other.logged_state(n))) for n in (5, 6, 7, 9)))
    path = path.rename(path.with_name("2000_01_01_drive_&lt;_sync"))
    with_recording(SCENE, name=open_log(path).name).save("a.scene")
    return str(path)


def test_the_command_and_its_page(drive, tmp_path, capsys):
    assert main(["evaluate", "a.scene", drive, "--json", "-o", "new/page.html"]) == 0
    result, html = json.loads(capsys.readouterr().out), (tmp_path / "new/page.html").read_text("utf-8")
    assert f"{result['psnr_db']:.2f}" in html and "Held out: 1 of 4 frames" in html and "48 x 32" in html
    assert html.count("<img") == 3 * 3 + 1 + 4 + 3 and not re.search(r'https?:|(src|href)="(?!data:)', html)
    assert "drive_&amp;lt;" in html

    assert main(["evaluate", "a.scene", drive, "--cameras", "front", "-o", "new/page.html"]) == 0
    out = capsys.readouterr().out
    assert f"{result['cameras']['front']['psnr_db']:.2f}" in out and "Chamfer distance (m)" in out
    assert "front_left" not in out + (tmp_path / "new/page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "cause"),
    [("-o a.scene", "so it is kept"), ("-o real", "is a folder"), ("--cameras rear", "no camera named rear")],
)
def test_the_command_refuses_and_loses_nothing(drive, tmp_path, capsys, options, cause):
    before = (tmp_path / "a.scene").read_bytes()
    assert main(["evaluate", "a.scene", drive, *options.split()]) == 1
    out, errors = capsys.readouterr()
    assert not out and cause in errors and (tmp_path / "a.scene").read_bytes() == before


def test_the_page_escapes_names():
    name = '"><i>$x'
    rig = replace(RIG, cameras=(replace(CAMERA, name=name),), lidars=(replace(LIDAR, name=f"{name}2"),))
    source = with_recording(scene(arc(1, 0.1), rig=rig), name=name)
    truth = recorded(source)
    html = import_module("drivesim.cli.evaluate_page").page(source, truth, evaluate(source, truth))
    assert "<i>" not in html and "&quot;&gt;&lt;i&gt;$x2" in html


def test_scores_equal_those_of_the_outside_scorer(shared, drive):
    assert main(["render", "a.scene", "-o", "simulated"]) == 0
    tool = [sys.executable, shared / "tools/score_kitti.py", drive, "simulated"]
    wanted = json.loads(subprocess.run(tool, capture_output=True, check=True).stdout)
    real = open_log(drive)
    result = evaluate(with_recording(SCENE, name=real.name), real, cameras=["front", "front_left"])
    assert {key: np.inf if result[key] is None else result[key] for key in wanted} == pytest.approx(wanted, abs=1e-4)


def test_depth_and_normals_of_a_wall():
    wall = node(lattice([11.7], np.arange(0, 12, 0.2), np.arange(-6, 9, 0.2)), (0.01, 0.2, 0.2))
    source = scene(static=wall, sky=node([500, 0, 0], 300))
    depth_m = render_depth(source, source.logged_state(0), CAMERA)
    np.testing.assert_allclose(depth_m[:, :22], 10, atol=1e-3)
    assert np.isinf(depth_m[:, 27:]).all()
    np.testing.assert_allclose(normals(CAMERA, depth_m)[:, :21] @ (0, 0, -1), 1, atol=1e-3)


def test_masked_scores_count_holes_against_coverage():
    real, true_m, visible = np.zeros((20, 20, 3), np.uint8), np.full((20, 20), 4.0), np.zeros((20, 20), bool)
    drawn, depth_m, visible[:16] = real + 51, true_m + 1, True
    drawn[12:], depth_m[12:16], depth_m[16:] = 255, np.inf, 99
    scores = masked_scores(visible, ErrorMaps.between(real, drawn), true_m, depth_m, true_m * 5)
    wanted = {"psnr_db": 20 * np.log10(5), "coverage": 0.75, "seen_share": 0.8, "depth_rmse_m": 1}
    wanted |= {"disparity_mae_per_m": 0.05, "normal_median_deg": 20, "normal_under_30_share": 1}
    assert {key: scores[key] for key in wanted} == pytest.approx(wanted)


def test_visibility_agrees_with_rays_cast_from_the_training_camera():
    street, camera = demo_street(frames=8), CAMERA.resized(320, 128)
    witness, world_from_ego = Witness.of(street, camera, 0.4), street.ego.at(0.4) @ pose(None, (-3, 4, 0))
    hits = street.view(camera, world_from_ego, 0.4)
    solid = np.isfinite(hits.depth_m)
    local_m = camera.unproject(camera.pixel_centres_px())[solid] * hits.depth_m[solid, None]
    points_m = transform(world_from_ego @ camera.ego_from_sensor, local_m)
    in_frustum, unoccluded = seen(street, [witness], points_m, hits.instances[solid], 0.4)
    x_m, y_m, z_m = transform(witness.camera_from_world, points_m).T
    np.testing.assert_array_equal(
        in_frustum, (abs(x_m) < z_m * 160 / camera.fx_px) & (abs(y_m) < z_m * 64 / camera.fy_px)
    )
    eye_m = invert(witness.camera_from_world)[:3, 3]
    clear = street.cast(eye_m, points_m - eye_m, 0.4).range_m > np.linalg.norm(points_m - eye_m, axis=1) * 0.99
    assert unoccluded[in_frustum & clear].mean() > 0.95 and unoccluded[in_frustum & ~clear].mean() < 0.2

    # What it saw of a moving actor stays seen once the actor has moved on.
    movers = [k for k, other in enumerate(street.actors) if not other.parked]
    instance = max(movers, key=lambda k: (unoccluded & (hits.instances[solid] == k)).sum())
    own, path = unoccluded & (hits.instances[solid] == instance), street.tracks[instance].path
    later_m = transform(path.at(1.4) @ invert(path.at(0.4)), points_m[own])
    assert own.any() and seen(street, [witness], later_m, hits.instances[solid][own], 1.4)[1].all()


@pytest.fixture(scope="module")
def demo():
    return demo_log(frames=8, resolution=(160, 64)), demo_street(frames=8)


def test_the_truth_loses_nothing_off_the_path_whatever_the_scenes_world(demo, monkeypatch):
    (log, street), module = demo, import_module("drivesim.evaluate.off_path")
    scene_from_street = pose(rotation_from_euler(0, 0, 0.7), (5, -3, 0))
    ego = Trajectory(street.ego.times_s, scene_from_street @ street.ego.world_from_body)
    source = with_recording(scene(ego, rig=log.rig), name=log.name, frames=log.frames, sensor_times_s={}, held_out=(3,))

    def true_pose(state):
        return invert(scene_from_street) @ state.ego.at(state.time_s), state.time_s

    def replay(_, name, frame, shift_m):
        state = source.logged_state(frame, shift_m)
        return Frame(state, {name: street.image(log.rig.sensors[name], *true_pose(state))}, {})

    monkeypatch.setattr(module, "replay", replay)
    monkeypatch.setattr(module, "render_depth", lambda _, state, camera: street.view(camera, *true_pose(state)).depth_m)
    result = evaluate_off_path(source, log.subset(cameras=["front"]), street, shifts_m=[2])
    for row in (row for mask in MASKS for row in result[mask]):
        assert row["psnr_db"] > 60 and row["coverage"] == 1 and row["depth_median_m"] < 1e-4
        assert row["normal_median_deg"] < 5
    assert result["unoccluded"][1]["seen_share"] < result["frustum"][1]["seen_share"] < 1


def test_a_reconstruction_off_its_path(small_scene, demo):
    source = with_recording(small_scene, held_out=(3,))
    result = evaluate_off_path(source, *demo, shifts_m=[4])
    near, far = result["frustum"]
    assert (near["shift_m"], far["shift_m"], near["lost_db"]) == (0, 4, 0) and json.dumps(result, allow_nan=False)
    assert near["coverage"] > 0.8 and near["depth_median_m"] < 1 and far["lost_db"] == near["psnr_db"] - far["psnr_db"]
    bare = evaluate_off_path(replace(source, static=node()), *demo, shifts_m=[])
    assert bare["frustum"][0]["coverage"] < near["coverage"] - 0.1
