"""Alignment against the ray-cast street's true poses, and on real drives."""

from dataclasses import replace

import numpy as np
import pytest

from drivesim.demo.log import demo_log, demo_street
from drivesim.fitting.alignment import align, unbiased
from drivesim.geometry.poses import invert, nudge, pose, transform, vector_from_rotation
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.log import Capture
from drivesim.logs.open import open_log
from drivesim.state.frame import RangeImage, Scan

FRAMES = 12
HELD_OUT = frozenset({3, 7, 11})


def capture(frame, time_s, data):
    return Capture(frame, time_s, lambda: data)


def edited(sensors, edit=lambda _, data: data):
    """Captures in memory, each passed through `edit(frame, data)`."""
    return {
        name: tuple(capture(c.frame, c.time_s, edit(c.frame, c.load())) for c in captures)
        for name, captures in sensors.items()
    }


def errors(path, truth, times_s, gap=1):
    """The RMS error of the motion over `gap` frames, in metres and degrees."""
    a, b = path.at(times_s), truth.at(times_s)
    error = invert(invert(b[:-gap]) @ b[gap:]) @ invert(a[:-gap]) @ a[gap:]
    turns_deg = np.degrees(vector_from_rotation(error[:, :3, :3]))
    return np.array([np.sqrt((part**2).sum(1).mean()) for part in (error[:, :3, 3], turns_deg)])


@pytest.fixture(scope="module")
def street():
    return demo_street(frames=FRAMES)


@pytest.fixture(scope="module")
def log():
    log = demo_log(frames=FRAMES, pose_noise=2)
    images = {name: log.images[name] for name in ("front", "front_left")}
    return replace(log, rig=log.rig.select([*images, "lidar"]), images=edited(images), scans=edited(log.scans))


@pytest.fixture(scope="module")
def times_s(log):
    return np.array(list(log.frames.values()))


@pytest.fixture(scope="module")
def aligned(log):
    return align(log, HELD_OUT)


def test_poses_reach_the_truth_held_out_ones_too(log, street, aligned, times_s):
    assert (errors(log.ego, street.ego, times_s) > [0.02, 0.1]).all()
    assert (errors(aligned.ego, street.ego, times_s) < [0.003, 0.012]).all()
    assert (errors(aligned.ego, street.ego, times_s, gap=8) < [0.006, 0.04]).all()
    assert all(after < before / 2 for before, after in aligned.residuals.values())


def test_true_poses_and_calibration_stay(log, street, times_s):
    result = align(replace(log, ego=street.ego, tracks=demo_log(frames=FRAMES, pose_noise=0).tracks))
    assert np.abs(result.ego.at(times_s) - street.ego.at(times_s)).max() < 0.005
    for name, sensor in log.rig.sensors.items():
        assert np.abs(result.rig.sensors[name].ego_from_sensor - sensor.ego_from_sensor).max() < 0.004
        assert abs(result.time_offsets_s[name]) < 0.003
    assert np.abs(result.range_biases_m["lidar"]).max() < 0.01


def test_held_out_measurements_shape_only_their_own_pose(log, aligned, times_s):
    spoiled = replace(
        log,
        images=edited(log.images, lambda k, image: np.roll(image, 2, 1) if k in HELD_OUT else image),
        scans=edited(
            log.scans, lambda k, scan: replace(scan, points_m=scan.points_m + 0.05) if k in HELD_OUT else scan
        ),
    )
    result, held = align(spoiled, HELD_OUT), np.isin(list(log.frames), list(HELD_OUT))
    during_training_s = np.add.outer(times_s[~held], [-0.05, 0, 0.05])
    np.testing.assert_allclose(result.ego.at(during_training_s), aligned.ego.at(during_training_s), atol=1e-12)
    assert np.abs(result.ego.at(times_s[held]) - aligned.ego.at(times_s[held])).max() > 0.01
    assert result.time_offsets_s == aligned.time_offsets_s
    assert np.array_equal(result.range_biases_m["lidar"], aligned.range_biases_m["lidar"])
    assert np.array_equal(result.points_m, aligned.points_m)
    for a, b in zip(result.rig.cameras, aligned.rig.cameras, strict=True):
        assert np.array_equal(a.ego_from_sensor, b.ego_from_sensor)


def test_a_second_run_gives_the_same_bytes(log, aligned):
    again = align(log, HELD_OUT)
    assert np.array_equal(again.ego.world_from_body, aligned.ego.world_from_body)
    for a, b in zip(again.tracks, aligned.tracks, strict=True):
        assert np.array_equal(a.path.world_from_body, b.path.world_from_body)


def test_a_turned_and_late_camera_is_found_and_its_unused_twin_follows(log, street, times_s):
    front, left = log.rig.cameras
    turned = replace(front, ego_from_sensor=nudge(front.ego_from_sensor, np.radians([0.3, -0.4, 0.2, 0, 0, 0])))
    twin = replace(turned, name="twin", ego_from_sensor=turned.ego_from_sensor @ pose(None, (0.5, 0, 0)))
    late = tuple(replace(c, time_s=c.time_s + 0.012) for c in log.images["front"])
    result = align(
        replace(log, rig=replace(log.rig, cameras=(turned, left, twin)), images={**log.images, "front": late})
    )
    found, _, followed = (camera.ego_from_sensor for camera in result.rig.cameras)
    assert np.degrees(np.linalg.norm(vector_from_rotation((invert(found) @ front.ego_from_sensor)[:3, :3]))) < 0.08
    assert result.time_offsets_s["front"] == result.time_offsets_s["twin"] == pytest.approx(-0.012, abs=0.003)
    np.testing.assert_allclose(invert(found) @ followed, pose(None, (0.5, 0, 0)), atol=1e-9)


def test_beam_biases_are_found(log):
    true_m = np.random.default_rng(0).normal(0, 0.025, 32)
    result = align(replace(log, images={}, scans=edited(log.scans, lambda _, scan: unbiased(scan, -true_m))))
    assert np.std(result.range_biases_m["lidar"] - true_m) < 0.5 * np.std(true_m)


def test_feature_points_lie_on_the_scanned_surfaces(log, street, aligned):
    assert len(aligned.points_m) > 500
    assert not HELD_OUT & set(aligned.point_frames)
    camera, ratios = log.rig.cameras[0], []
    for frame in (4, 5, 6):
        time_s = log.frames[frame]
        local_m = transform(invert(aligned.ego.at(time_s) @ camera.ego_from_sensor), aligned.points_m)
        pixels_px, visible = camera.project(local_m)
        visible &= aligned.point_frames == frame
        columns, rows = pixels_px[visible].astype(int).T
        ratios.extend(local_m[visible, 2] / street.view(camera, street.ego.at(time_s), time_s).depth_m[rows, columns])
    assert np.median(np.abs(np.subtract(ratios, 1))) < 0.03


def test_parked_actors_get_one_pose_for_the_whole_log(street, aligned, times_s):
    truth = {track.name: track for track in street.tracks}
    assert 0 < len(aligned.parked) < len(aligned.tracks)
    for track in aligned.tracks:
        still = np.ptp(truth[track.name].path.at(times_s), axis=0).max() < 1e-6
        assert (track.name in aligned.parked) == still, track.name
        if still:
            assert track.present(times_s[0]) and track.present(times_s[-1])
            assert not np.ptp(track.path.at(times_s), axis=0).any()


def test_rough_boxes_of_a_mover_and_drifting_ones_of_a_parked_car_are_mended(log, street, times_s):
    def nearest(tracks):
        return min(tracks, key=lambda t: np.linalg.norm(t.path.at(1.0)[:3, 3] - log.ego.at(1.0)[:3, 3]))

    def moved(track, shifts_m):
        return replace(track, path=Trajectory(times_s, pose(None, shifts_m) @ track.path.at(times_s)))

    rough = moved(next(t for t in log.tracks if t.name == "lead"), np.random.default_rng(1).normal(0, 0.1, (FRAMES, 3)))
    drifting = moved(nearest(t for t in log.tracks if t.name.startswith("parked")), np.outer(times_s - 1, [0.5, 0, 0]))
    result = align(replace(log, tracks=(rough, drifting)))
    truth = next(track for track in street.tracks if track.name == "lead")
    assert errors(rough.path, truth.path, times_s)[0] > 0.15
    assert errors(result.tracks[0].path, truth.path, times_s)[0] < 0.04
    assert result.parked == {drifting.name}


@pytest.mark.parametrize("cameras, lidars", [(("front",), ()), ((), ("lidar",)), (("front",), ("lidar",))])
def test_smaller_rigs_without_boxes(log, street, times_s, cameras, lidars):
    images, scans = {k: log.images[k] for k in cameras}, {k: log.scans[k][:4] + log.scans[k][5:] for k in lidars}
    result = align(replace(log, rig=log.rig.select(cameras + lidars), images=images, scans=scans, tracks=None))
    assert result.tracks is None
    assert (errors(result.ego, street.ego, times_s) < errors(log.ego, street.ego, times_s) * [0.8, 0.4]).all()


def test_a_second_lidar_is_calibrated_against_the_first(log):
    (lidar,) = log.rig.lidars
    mount = nudge(lidar.ego_from_sensor, np.radians([0.2, 0.3, -0.5, 0, 0, 0]))
    rig = replace(log.rig, cameras=(), lidars=(lidar, replace(lidar, name="other", ego_from_sensor=mount)))
    result = align(replace(log, rig=rig, images={}, scans={**log.scans, "other": log.scans["lidar"]}, tracks=None))
    for found in result.rig.lidars:
        np.testing.assert_allclose(found.ego_from_sensor, lidar.ego_from_sensor, atol=0.002)


def test_a_car_that_stands_still_stays_put(log, street, times_s):
    def frozen(sensors):
        return {k: tuple(replace(c, load=captures[0].load) for c in captures) for k, captures in sensors.items()}

    (lidar,), rng, parked = log.rig.lidars, np.random.default_rng(2), Trajectory.still(street.ego.at(0.0))
    sweep = street.sweep(lidar, parked, 0.0)
    noisy = [sweep.range_m + (sweep.range_m > 0) * rng.normal(0, 0.01, sweep.range_m.shape) for _ in times_s]
    scans = tuple(capture(k, t, RangeImage(noisy[k], sweep.intensity).scan(lidar)) for k, t in log.frames.items())
    wandering = Trajectory(times_s, nudge(parked.at(times_s), rng.normal(0, [0.001] * 3 + [0.02] * 3, (FRAMES, 6))))
    result = align(
        replace(log, ego=wandering, images=frozen(log.images), scans={"lidar": scans}, tracks=None), HELD_OUT
    )
    assert (errors(result.ego, parked, times_s, gap=3) < [0.002, 0.01]).all()


def test_on_an_endless_plain_the_logged_speed_and_heading_stand(log, times_s):
    (lidar,), rng = log.rig.lidars, np.random.default_rng(3)
    origins_m, directions = lidar.rays
    ranges_m = (origins_m[..., 2] + lidar.ego_from_sensor[2, 3]) / np.maximum(-directions[..., 2], 1e-6)
    sweeps = [RangeImage((ranges_m + rng.normal(0, 0.02, ranges_m.shape)) * (ranges_m < 80), ranges_m) for _ in times_s]
    scans = tuple(capture(k, t, sweeps[k].scan(lidar)) for k, t in log.frames.items())
    ego = Trajectory(times_s, pose(None, np.outer(times_s, [13, 0, 0])))
    blank = edited(log.images, lambda _, image: np.full_like(image, 90))
    result = align(replace(log, ego=ego, images=blank, scans={"lidar": scans}, tracks=()))
    assert (errors(result.ego, ego, times_s) < [0.005, 0.02]).all()


@pytest.mark.parametrize("frames, held_out", [(1, ()), (2, (1,)), (2, (0, 1))])
def test_too_few_frames_leave_the_poses_alone(log, frames, held_out):
    short = replace(
        log,
        frames=dict(list(log.frames.items())[:frames]),
        images={name: captures[:frames] for name, captures in log.images.items()},
        scans={name: captures[:frames] for name, captures in log.scans.items()},
    )
    result = align(short, frozenset(held_out))
    np.testing.assert_allclose(result.ego.at(0.0), log.ego.at(0.0), atol=0.01)


def test_empty_scans_are_passed_over(log, street, times_s):
    empty = Scan(np.zeros((0, 3), np.float32), np.zeros(0, np.float32), np.zeros(0, int), np.zeros(0, np.float32))
    result = align(replace(log, scans=edited(log.scans, lambda k, scan: empty if k in (0, 3, 6) else scan)), HELD_OUT)
    assert (errors(result.ego, street.ego, times_s) < [0.006, 0.02]).all()


@pytest.mark.parametrize("clip, movers", [("town_path", 3), ("road_path", 1)])
def test_real_drives(request, clip, movers):
    log = open_log(request.getfixturevalue(clip))
    log = replace(log, images=edited(log.images), scans=edited(log.scans))
    result = align(log, frozenset(frame for frame in log.frames if frame % 4 == 3))
    assert result.residuals["scan_m"][1] < 0.008
    assert result.residuals["image_px"][1] < 0.25
    assert len(result.tracks) - len(result.parked) == movers
    for found, logged in zip(result.rig.cameras, log.rig.cameras, strict=True):
        assert np.abs(found.ego_from_sensor - logged.ego_from_sensor).max() < 0.03
