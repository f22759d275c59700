"""Cutting a drive into stretches, joining their paths, and choosing among them, on drives made by hand."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivesim.demo.log import demo_rig
from drivesim.fitting.alignment import Alignment
from drivesim.fitting.alignment.actors import is_parked
from drivesim.fitting.long.paths import join_actor, join_ego
from drivesim.fitting.long.plan import MOST_PIXELS, image_scale, pixels_by_frame, plan
from drivesim.fitting.long.tracks import join_tracks
from drivesim.geometry.boxes import Track
from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import invert, pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.log import Capture, Log
from drivesim.scene.stretches.cache import Cache
from drivesim.scene.stretches.terrain import Patchwork
from drivesim.scene.stretches.way import Way
from drivesim.sim.kernels.shapes import CELL_M, Map
from drivesim.sim.mosaic import Mosaic


def path(times_s, x_m, y_m=0.0, z_m=0.0, yaw_rad=0.0):
    x_m, y_m, z_m, yaw_rad, _ = np.broadcast_arrays(x_m, y_m, z_m, yaw_rad, times_s)
    return Trajectory(times_s, pose(rotation_from_euler(0, 0, yaw_rad), np.column_stack([x_m, y_m, z_m])))


def laps(times_s, z_m=0.0):
    """Of 30 s each, at 10 m/s."""
    turn_rad, radius_m = 2 * np.pi * times_s / 30, 300 / (2 * np.pi)
    return path(times_s, radius_m * np.sin(turn_rad), radius_m * (1 - np.cos(turn_rad)), z_m, turn_rad)


def between(whole, first_s, last_s, world_from_own=None):
    kept = (whole.times_s >= first_s) & (whole.times_s <= last_s)
    moved = whole.world_from_body[kept] if world_from_own is None else world_from_own @ whole.world_from_body[kept]
    return Trajectory(whole.times_s[kept], moved)


def unread_log(steps_m, resolution):
    rig, times_s = demo_rig(resolution), np.arange(len(steps_m)) / 10
    frames = dict(enumerate(times_s.tolist(), 5))
    images = {camera.name: tuple(Capture(k, t, None) for k, t in frames.items()) for camera in rig.cameras}
    return Log("log", "hand", rig, frames, path(times_s, np.cumsum(steps_m)), images, {}, None)


@given(
    st.lists(st.tuples(st.integers(1, 150), st.sampled_from([0, 0.3, 1.5, 4, 500])), min_size=1, max_size=5),
    st.sampled_from([(64, 32), (1242, 375), (1920, 1280), (4000, 3000)]),
    st.sampled_from([0, 2, 4]),
)
def test_stretches_cover_the_log_overlap_and_fit_in_memory(legs, resolution, holdout):
    log = unread_log(np.concatenate([np.full(count, step_m) for count, step_m in legs]), resolution)
    log, held_out = log.scaled(image_scale(log, None)), frozenset(k for k in log.frames if holdout and not k % holdout)
    stretches = plan(log, held_out)
    assert (stretches[0].frames[0], stretches[-1].frames[-1]) == (min(log.frames), max(log.frames))
    for before, after in pairwise(stretches):
        assert before.first < after.first not in held_out
        assert after.first - 1 in after.frames and after.first + 1 in before.frames
    for stretch in stretches:
        assert len(stretch.frames) <= 120 and pixels_by_frame(log.subset(stretch.frames)).sum() < 1.3 * MOST_PIXELS


def test_a_short_log_is_one_stretch_and_ten_times_as_much_is_ten():
    counts = [len(plan(unread_log(np.full(frames, 1.6), (640, 256)), frozenset())) for frames in (1, 32, 60, 320)]
    assert counts == [1, 1, 1, 10]


def test_images_are_scaled_down_only_for_few_minutes():
    log = unread_log(np.ones(200), (1920, 1280))
    assert image_scale(log, None) == image_scale(log, 60) == 1
    assert pixels_by_frame(log.scaled(image_scale(log, 3))).sum() == pytest.approx(MOST_PIXELS, rel=0.01)


@given(st.integers(0, 1000))
def test_joined_pieces_have_no_step_and_do_not_drift(seed):
    rng, times_s = np.random.default_rng(seed), np.arange(2000) / 10
    true = path(times_s, 10 * times_s, 20 * np.sin(times_s / 9))
    pieces = []
    for first_s in np.arange(0, 200, 5):
        middle = true.at(first_s + 2.5)
        off = middle @ pose(rotation_from_euler(*rng.normal(0, 0.001, 3)), rng.normal(0, 0.05, 3)) @ invert(middle)
        pieces.append(between(true, first_s - 1, first_s + 6, off))
    joined = join_ego(pieces, np.arange(5, 200, 5), true)
    ours, theirs = (invert(p.world_from_body[:-1]) @ p.world_from_body[1:] for p in (joined, true))
    assert abs(ours - theirs)[:, :3, 3].max() < 0.002  # the pieces are up to 20 cm apart
    assert abs(joined.positions_m - true.positions_m).max() < 0.3


def test_a_box_that_two_stretches_turn_apart_keeps_to_its_way():
    times_s = np.arange(100) / 10
    pieces = between(path(times_s, 10 * times_s), 0, 6), between(path(times_s, 10 * times_s, yaw_rad=0.1), 4, 10)
    joined = join_actor(pieces, [5])
    assert abs(joined.positions_m[:, 1]).max() < 1e-9 and abs(np.diff(joined.world_from_body[:, 1, 0])).max() < 0.005


def test_a_second_lap_is_brought_to_the_height_of_the_first_but_a_bridge_is_not():
    times_s = np.arange(600) / 10
    for climb_m, left_m in ((0.6, 0.0), (6.0, 6.0)):
        logged = laps(times_s, climb_m * times_s / 30)
        joined = join_ego([between(logged, 0, 31), between(logged, 29, 60)], [30], logged)
        assert np.diff(joined.at(np.array([15.0, 45.0]))[:, 2, 3]) == pytest.approx(left_m, abs=0.03)


def test_tracks_are_joined_by_name_or_by_where_they_are():
    times_s = np.arange(101) / 10
    ego, size_m = path(times_s, 10 * times_s), (4.0, 2.0, 1.5)
    waiting = Track("waiting", "car", size_m, path(times_s, 50 + 2 * np.maximum(times_s - 6, 0) ** 2, 4))
    standing = Track("standing", "car", size_m, path(times_s, 60.0, -4))

    def aligned(first_s, last_s, tracks):
        return Alignment(between(ego, first_s, last_s), None, {}, {}, {}, tuple(tracks), frozenset(), None, None, {})

    def parked(track, x_m, y_m, *span_s):
        return replace(track, path=path(np.array(span_s), x_m, y_m))

    def found(number, y_m, *span_s, ahead_m=0.0):
        return Track(f"found_car_{number}", "car", size_m, between(path(times_s, 8 * times_s + ahead_m, y_m), *span_s))

    first = parked(waiting, 50, 4, 0.0, 6.0), parked(standing, 60.1, -4, 0.0, 6.0), found(0, 8, 0, 6)
    second = replace(waiting, path=between(waiting.path, 4, 10)), parked(standing, 60, -4, 4.0, 10.0)
    second += found(0, 20, 4, 10), found(1, 8, 4, 10, ahead_m=0.4)
    tracks = join_tracks([waiting, standing], [aligned(0, 6, first), aligned(4, 10, second)], [0, 5], ego)
    assert [track.name for track in tracks] == ["waiting", "standing", "found_car_0", "found_car_1"]
    assert [is_parked(track) for track in tracks] == [False, True, False, False]
    np.testing.assert_allclose(tracks[0].path.at(times_s), waiting.path.world_from_body, atol=1e-6)
    assert tracks[2].span_s == waiting.span_s and tracks[2].size_m[0] > 4.2
    np.testing.assert_allclose(np.diff(tracks[2].path.at(times_s)[:, 0, 3]), 0.8, atol=0.01)


def weights(way, world_from_ego, time_s):
    return {choice.stretch: choice.weight for choice in way.choose(world_from_ego, time_s) if choice.weight}


def test_each_pass_of_a_street_is_drawn_by_its_own_stretches():
    times_s = np.arange(600) / 10
    way = Way(ego := laps(times_s), times_s, np.arange(0, 60, 5))
    for time_s in np.arange(2.5, 60, 5):
        assert weights(way, ego.at(time_s), time_s) == weights(way, ego.at(time_s), time_s + 4) == {time_s // 5: 1}
    assert way.owners(ego.at(42.5)[:2, 3]) == 2

    back = times_s >= 30
    ego = path(times_s, 300 - abs(300 - 10 * times_s), 3.5 * back, 0, np.pi * back)
    overtaking = pose(None, (125, 3.5, 0))  # in the lane in which the log came back
    assert weights(Way(ego, times_s, np.arange(0, 60, 5)), overtaking, 47.5) == {2: 1}


def test_a_long_stop_goes_by_the_clock():
    times_s = np.arange(300) / 10
    way = Way(ego := path(times_s, 0.0), times_s, [0, 10, 20])
    assert [weights(way, ego.at(t), t) for t in (5, 15, 25)] == [{0: 1}, {1: 1}, {2: 1}]
    assert weights(way, ego.at(10), 9.95) == pytest.approx({0: 0.5, 1: 0.5})


@given(st.floats(-1e12, 1e12), st.floats(-60, 160), st.floats(-4, 4), st.floats(-100, 200))
def test_some_stretch_draws_any_pose(x_m, y_m, yaw_rad, time_s):
    times_s = np.arange(0, 60, 0.5)
    way = Way(laps(times_s), times_s, np.arange(0, 60, 5))
    found = weights(way, pose(rotation_from_euler(0, 0, yaw_rad), (x_m, y_m, 0)), time_s)
    assert 1 <= len(found) <= 2 and sum(found.values()) == pytest.approx(1) and min(found.values()) > 0


def test_the_ground_ramps_from_one_stretch_to_the_next():
    times_s = np.arange(101) / 10
    patches = [HeightField((x_m, -50.0), 0.5, np.full((300, 200), z_m)) for x_m, z_m in ((-50.0, 1.0), (0.0, 1.1))]
    terrain = Patchwork(patches, Way(path(times_s, 10 * times_s), times_s, [0, 5]))
    np.testing.assert_allclose(
        terrain.height_m([[10, 9], [49, 0], [50, -9], [90, 0]]), [1, 1.025, 1.05, 1.1], atol=0.01
    )
    assert terrain.height_m((10.0, 0.0)).shape == () and terrain.nodes_m().shape == (400, 200, 3)


def test_a_map_of_a_diagonal_drive_grows_with_its_length_alone():
    def mapped(count):
        mosaic, nodes_m = Mosaic(-1.0, np.maximum), np.add.outer(np.arange(200), 1j * np.arange(200)) * CELL_M
        for origin_m in (30.1 + 29.7j) * np.arange(count):
            values = (nodes_m + origin_m).real + 2 * (nodes_m + origin_m).imag
            mosaic.add(Map(origin_m, np.zeros((1, 1), np.int32), values.astype(np.float32)[None]))
        return mosaic.map()

    short, long, places_m = mapped(5), mapped(50), np.linspace(10 + 10j, 1400 + 1390j, 5000)
    np.testing.assert_allclose(long.at(places_m), places_m.real + 2 * places_m.imag, atol=0.01)
    assert long.at(np.array([1000 + 10j])) == -1 and long.values.nbytes < 11 * short.values.nbytes


def test_a_cache_keeps_the_latest_and_whatever_is_held():
    cache, made = Cache(2), []

    def ask(key):
        (future := cache.ask(key, lambda: made.append(key))).result()
        return future

    held = ask("a")
    for key in "bcdcda":
        ask(key)
    assert made == list("abcd") and ask("a") is held and len(cache.recent) == 2
