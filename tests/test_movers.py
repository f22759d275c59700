"""Movers found without boxes, against ray-cast truth and against annotations."""

from dataclasses import replace

import numpy as np
import pytest

from drivesim.demo.log import demo_log, demo_rig, demo_street
from drivesim.fitting.evidence import STATIC, gather, in_memory
from drivesim.fitting.movers import find_movers
from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import euler_from_rotation, invert, pose, rotation_from_euler, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.log import Capture, Log
from drivesim.logs.open import open_log
from drivesim.sensors.rig import Rig
from drivesim.state.frame import RangeImage

LIDAR = replace(demo_rig().lidars[0], columns=720)
TIMES_S = np.linspace(-1, 13, 281)
CAR_M, WALKER_M = (4.4, 1.8, 1.5), (0.4, 0.5, 1.75)


def block(size_m, x_m, y_m, yaw_rad=0.0):
    """A solid box on the ground. Its place is a number, or one for each of TIMES_S."""
    x_m, y_m, yaw_rad, z_m, _ = np.broadcast_arrays(x_m, y_m, yaw_rad, size_m[2] / 2, TIMES_S)
    poses = pose(rotation_from_euler(0, 0, yaw_rad), np.stack([x_m, y_m, z_m], 1))
    return Track("", "", size_m, Trajectory(TIMES_S, poses))


WALLS = [block((200, 1, 8), 0, 14), block((200, 1, 8), 0, -14), block((1, 28, 8), 70, 0), block((1, 28, 8), -40, 0)]


def drive(blocks, frames=20, speed_m_s=5.0, rate_hz=10, returns=lambda *_: 1.0, lidars=(LIDAR,), grade=0.0):
    """Scans of boxes between walls. Rays go through box k with a chance of 1 - returns(k, cosine of incidence)."""
    tilt = pose(rotation_from_euler(0, -np.arctan(grade), 0))
    ego, rng = Trajectory(TIMES_S, pose(None, np.outer(TIMES_S, (speed_m_s, 0, 0)))), np.random.default_rng(0)

    def capture(lidar, frame):
        times_s = frame / rate_hz + lidar.column_offsets_s
        world_from_sensor = ego.at(times_s) @ lidar.ego_from_sensor

        def rays(target_from_sensor):
            starts_m = transform(target_from_sensor, lidar.rays[0])
            return starts_m, transform(target_from_sensor, lidar.rays[0] + lidar.rays[1]) - starts_m + 1e-12

        starts_m, directions = rays(world_from_sensor)
        ranges_m = np.where(directions[..., 2] < 0, -starts_m[..., 2] / directions[..., 2], np.inf)
        for k, box in enumerate([*blocks, *WALLS]):
            starts_m, directions = rays(invert(box.path.at(times_s)) @ world_from_sensor)
            half_m = np.sign(directions) * box.size_m / 2
            enters_m, leaves_m = (-half_m - starts_m) / directions, ((half_m - starts_m) / directions).min(-1)
            cosines = abs(np.take_along_axis(directions, enters_m.argmax(-1)[..., None], -1)[..., 0])
            enters_m = enters_m.max(-1)
            hit = (enters_m > 0) & (enters_m < np.minimum(leaves_m, ranges_m))
            hit &= rng.random(hit.shape) < (returns(k, cosines) if k < len(blocks) else 1)
            ranges_m[hit] = enters_m[hit]
        ranges_m = np.where(ranges_m < 120, ranges_m + rng.normal(0, 0.015, ranges_m.shape), 0).astype(np.float32)
        scan = RangeImage(ranges_m, np.zeros_like(ranges_m)).scan(lidar)
        return Capture(frame, frame / rate_hz, lambda: scan)

    scans = {lidar.name: tuple(capture(lidar, frame) for frame in range(frames)) for lidar in lidars}
    stamps_s = {frame: frame / rate_hz for frame in range(frames)}
    return Log("boxes", "", Rig((), lidars), stamps_s, Trajectory(TIMES_S, tilt @ ego.world_from_body), {}, scans, None)


def match(tracks, truth, times_s, within_m=0.4, turn_deg=5):
    """The one track that stays on the truth at all these times."""
    times_s = np.array([time_s for time_s in times_s if truth.present(time_s)])
    there = [track for track in tracks if all(map(track.present, times_s))]
    errors = [invert(truth.path.at(times_s)) @ track.path.at(times_s) for track in there]
    apart_m = [np.linalg.norm(error[:, :3, 3], axis=1).max() for error in errors]
    best = np.argmin(apart_m)
    assert apart_m[best] < within_m
    assert np.degrees(abs(euler_from_rotation(errors[best])[2])).max() < turn_deg
    return there[best]


def test_a_standing_ego_sees_a_turning_car_a_cyclist_and_a_slow_walker():
    turn_rad = 0.4 * TIMES_S
    car = block(CAR_M, 4 + 12 * np.sin(turn_rad), 7 - 12 * np.cos(turn_rad), turn_rad)
    cyclist, walker = block((1.8, 0.5, 1.7), 3 - 4 * TIMES_S, 5, np.pi), block(WALKER_M, -6 + 0.5 * TIMES_S, -6)
    log = drive([car, cyclist, walker, block(CAR_M, -9, 9)], frames=30, speed_m_s=0)
    tracks = find_movers(log)
    assert len({track.name for track in tracks}) == len(tracks) == 3
    for truth, label in ((car, "car"), (cyclist, "cyclist"), (walker, "pedestrian")):
        track = match(tracks, truth, log.frames.values(), turn_deg=8)
        assert track.label == label
        assert track.size_m == pytest.approx(truth.size_m, abs=0.5)


def test_a_car_keeps_its_track_through_a_long_stop():
    speeds_m_s = np.clip(3 * (abs(TIMES_S - 5.5) - 3), 0, 6)
    car = block(CAR_M, np.cumsum(speeds_m_s) * 0.05 - 6, 4)
    log = drive([car], frames=55, speed_m_s=1, rate_hz=5)
    (track,) = find_movers(log)
    match([track], car, log.frames.values())
    assert np.ptp(track.path.at(np.linspace(3.2, 7.8, 20))[:, :3, 3], axis=0).max() < 0.2


def test_a_dark_car_alongside_at_our_speed_is_one_mover():
    car = block(CAR_M, 4 + 12.3 * TIMES_S, -3.5)
    log = drive([car], speed_m_s=12, returns=lambda *_: 0.2)
    (track,) = find_movers(log)
    assert match([track], car, log.frames.values()).label == "car"


def test_a_walker_who_brushes_past_a_parked_car_leaves_it_alone():
    walker = block(WALKER_M, 3 + 1.4 * TIMES_S, 3.6)
    log = drive([walker, block(CAR_M, 7, 4.9)], frames=25, speed_m_s=2, rate_hz=5)
    (track,) = find_movers(log)
    assert max(match([track], walker, log.frames.values(), turn_deg=10).size_m[:2]) < 1


@pytest.mark.parametrize("speed_m_s", [0, 3, 12])
def test_fences_glass_bushes_and_poles_do_not_move(speed_m_s):
    fence, glass, bush = block((60, 0.02, 2), 10, 4), block((60, 0.02, 2.5), 10, -4), block((2, 2, 2), 14, -2.5)
    poles = [block((0.06, 0.06, 3), x_m, 2.5) for x_m in (4, 9, 14)]

    def returns(k, cosines):
        return (0.1, 1.0 * (cosines > 0.96), 0.15, 1, 1, 1)[k]  # glass shows a patch that keeps pace with the ego

    assert find_movers(drive([fence, glass, bush, *poles], frames=14, speed_m_s=speed_m_s, returns=returns)) == ()


def test_two_lidars_on_a_hill_give_one_box_that_stands_on_the_slope():
    other = replace(LIDAR, name="other", ego_from_sensor=pose(rotation_from_euler(0, 0.1, 2), (2, 0.5, 1.7)))
    van = block((5, 2, 2.2), 14 - 6 * TIMES_S, 4, np.pi)
    log = drive([van], lidars=(LIDAR, replace(other, clockwise=False)), grade=0.08)
    (track,) = find_movers(log)
    on_hill = Trajectory(TIMES_S, log.ego.at(0.0) @ van.path.world_from_body)
    assert match([track], replace(van, path=on_hill), log.frames.values(), 0.25).label == "van"
    assert track.size_m == pytest.approx(van.size_m, abs=0.25)
    assert euler_from_rotation(track.path.at(1.0))[1] == pytest.approx(0.08, abs=0.02)


def test_too_little_to_go_on_gives_no_movers():
    log = drive([block(CAR_M, 8 * TIMES_S, 4)], frames=6)
    nothing = RangeImage(*np.zeros((2, LIDAR.beams, LIDAR.columns), np.float32)).scan(LIDAR)
    blind = tuple(replace(capture, load=lambda: nothing) for capture in log.scans["lidar"])
    for scans in ({}, {"lidar": log.scans["lidar"][:1]}, {"lidar": blind}):
        assert find_movers(replace(log, scans=scans)) == ()
    assert len(find_movers(replace(log, scans={"lidar": (*log.scans["lidar"][:5], blind[5])}))) == 1


@pytest.fixture(scope="module")
def demo():
    return in_memory(replace(demo_log(frames=16, resolution=(320, 128)).subset(cameras=["front"]), tracks=None))


HELD_OUT = frozenset({0, 3, 7, 11, 15})


@pytest.fixture(scope="module")
def evidence(demo):
    return gather(demo, HELD_OUT)


def test_the_demo_movers_become_actors_in_held_out_frames_too(demo, evidence):
    truth = {track.name: track for track in demo_street(frames=16).tracks}
    for name, times_s in (("lead", demo.frames.values()), ("oncoming_0", demo.frames.values()), ("walker_left_0", [2])):
        track = match(evidence.tracks, truth[name], times_s, 0.5)
        assert track.label == truth[name].label
        assert any((sweep.owners == evidence.tracks.index(track)).any() for sweep in evidence.sweeps)
    movers = [track for name, track in truth.items() if not name.startswith("parked")]
    for track in evidence.tracks:
        match(movers, track, demo.frames.values(), 0.6)
    assert not evidence.parked


def test_held_out_scans_do_not_touch_the_tracks(demo, evidence):
    def spoiled(capture):
        scan = capture.load()
        return replace(capture, load=lambda: replace(scan, points_m=scan.points_m + np.float32(0.05)))

    scans = tuple(spoiled(c) if c.frame in HELD_OUT else c for c in demo.scans["lidar"])
    for a, b in zip(gather(replace(demo, scans={"lidar": scans}), HELD_OUT).tracks, evidence.tracks, strict=True):
        assert (a.name, a.size_m) == (b.name, b.size_m)
        np.testing.assert_allclose(a.path.world_from_body, b.path.world_from_body, atol=1e-3)


def test_movers_that_the_annotations_leave_out_are_found(demo):
    evidence = gather(replace(demo.subset(range(6)), tracks=()), frozenset())
    assert evidence.tracks and all(track.name.startswith("found_") for track in evidence.tracks)
    assert all((sweep.owners > STATIC).any() for sweep in evidence.sweeps)


@pytest.mark.parametrize(
    ("clip", "movers"), [("town_path", ["van_0", "cyclist_1", "pedestrian_2"]), ("road_path", ["car_0"])]
)
def test_every_annotated_mover_of_a_real_clip_is_found(clip, movers, request):
    log = in_memory(open_log(request.getfixturevalue(clip)))
    evidence = gather(replace(log, tracks=None), frozenset(frame for frame in log.frames if frame % 4 == 3))
    for truth in map({track.name: track for track in log.tracks}.get, movers):
        times_s = truth.path.times_s
        corrections = evidence.recording.ego.at(times_s) @ invert(log.ego.at(times_s))
        truth = replace(truth, path=Trajectory(times_s, corrections @ truth.path.world_from_body))
        track = match(evidence.tracks, truth, log.frames.values(), turn_deg=25 if truth.label == "pedestrian" else 10)
        assert track.label == truth.label
        assert track.size_m == pytest.approx(truth.size_m, abs=0.35)
