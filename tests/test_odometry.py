import numpy as np
import pytest

from drivesim import open_log
from drivesim.demo.log import demo_rig, demo_street
from drivesim.geometry.poses import invert, pose, rotation_from_euler, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.odometry import Sweep, lidar_odometry
from drivesim.logs.streams.stream import Frames


def errors(lidar, scans, times_s, true):
    """In the position and the rotation of each pose, from the first."""
    sweeps = [Sweep(transform(lidar.ego_from_sensor, scan.points_m), scan.offsets_s) for scan in scans]
    found, loose = lidar_odometry(times_s, sweeps.__getitem__)
    assert not loose
    apart = invert(invert(true.at(times_s[0])) @ true.at(times_s)) @ found.world_from_body
    return np.linalg.norm(apart[:, :3, 3], axis=1), np.degrees(np.abs(apart[:, :3, :3] - np.eye(3)).max((1, 2)))


@pytest.mark.parametrize(("speed_m_s", "turn_rad_s"), [(0, 0), (-4, 0.2), (30, 0), (8, -0.3)])
def test_it_follows_the_truth_from_any_start_and_over_a_gap(speed_m_s, turn_rad_s):
    street, lidar, knots_s = demo_street(frames=8), demo_rig().lidars[0], np.linspace(-0.1, 0.7, 17)
    yaw_rad = turn_rad_s * knots_s
    steps_m = speed_m_s * 0.05 * np.column_stack([np.cos(yaw_rad), np.sin(yaw_rad), 0 * yaw_rad])
    true = Trajectory(knots_s, street.ego.at(0.5) @ pose(rotation_from_euler(0, 0, yaw_rad), steps_m.cumsum(0)))
    times_s = np.array([0, 0.1, 0.2, 0.5, 0.6])
    off_m, off_deg = errors(lidar, [street.sweep(lidar, true, t).scan(lidar) for t in times_s], times_s, true)
    assert off_m.max() < 0.06 and off_deg.max() < 0.15


def test_it_says_where_a_plain_leaves_the_path_open():
    ground_m = np.random.default_rng(0).uniform((-30, -30, 0), (30, 30, 0.01), (20_000, 3))
    path, loose = lidar_odometry(np.arange(3) / 10, lambda _: Sweep(ground_m, np.zeros(len(ground_m))))
    assert loose == [1, 2] and np.abs(path.positions_m).max() < 0.05


def test_an_empty_sweep_is_passed_over():
    path, loose = lidar_odometry(np.arange(3) / 10, lambda _: Sweep(np.zeros((0, 3)), np.zeros(0)))
    assert loose == [1, 2] and np.allclose(path.world_from_body, np.eye(4))


@pytest.mark.parametrize("clip", ["town_path", "road_path"])
def test_it_agrees_with_a_real_cars_own_poses(request, clip):
    """These drift themselves, by 0.6 m over the town clip."""
    log = open_log(request.getfixturevalue(clip))
    captures = log.scans["velodyne"][::2]
    times_s = np.array([capture.time_s for capture in captures])
    off_m, off_deg = errors(log.rig.lidars[0], [capture.load() for capture in captures], times_s, log.ego)
    assert off_m.max() < 0.7 and np.diff(off_m).max() < 0.15 and off_deg.max() < 0.7


@pytest.mark.parametrize(("rate", "lag_s"), [(1, -0.05), (1, 0.02), (3, 0.01), (0.5, 0.0)])
def test_a_camera_of_any_rate_and_lag_gives_one_image_to_a_frame(rate, lag_s):
    jitter_s = np.random.default_rng(0).normal(0, 0.002, round(40 * rate))
    times_s = np.arange(40 * rate) / 10 / rate + lag_s + jitter_s
    found = Frames(np.arange(40) / 10).nearest(times_s)
    assert list(found) == list(range(0, 40, 2 if rate < 1 else 1))
    assert all(abs(times_s[index] - frame / 10) < 0.06 for frame, index in found.items())
