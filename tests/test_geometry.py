"""Poses, trajectories, the ground and the sensor models, against SciPy and closed forms."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator, make_interp_spline
from scipy.spatial.transform import Rotation, Slerp

from drivesim.geometry import poses
from drivesim.geometry.boxes import Track, inside_box
from drivesim.geometry.ground import HeightField
from drivesim.geometry.trajectory import Trajectory
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar


def vectors(limit, size=3):
    return st.tuples(*[st.floats(-limit, limit)] * size).map(np.array)


rotations = vectors(4).map(Rotation.from_rotvec)
rigid = st.builds(lambda rotation, shift_m: poses.pose(rotation.as_matrix(), shift_m), rotations, vectors(100))
generators = st.integers(0, 2**32).map(np.random.default_rng)


def assert_close(actual, expected, tolerance=1e-9):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@given(vectors(7))
def test_rotation_from_vector(vector_rad):
    assert_close(poses.rotation_from_vector(vector_rad), Rotation.from_rotvec(vector_rad).as_matrix())


@given(rotations)
@example(Rotation.from_quat([1, 0, 0, 0]))
@example(Rotation.from_quat([1, -2, 3, 0]))
@example(Rotation.from_rotvec([0, 1e-8, 0]))
def test_vectors_and_quaternions_from_rotations(rotation):
    vector_rad = poses.vector_from_rotation(rotation.as_matrix())
    assert_close(Rotation.from_rotvec(vector_rad).as_matrix(), rotation.as_matrix(), 1e-12)
    assert_close(np.linalg.norm(vector_rad), rotation.magnitude())
    quaternion = poses.quaternion_from_rotation(rotation.as_matrix())
    assert quaternion[0] >= 0
    assert_close(abs(quaternion @ np.roll(rotation.as_quat(), 1)), 1)


@given(st.floats(-3.1, 3.1), st.floats(-1.5, 1.5), st.floats(-3.1, 3.1))
def test_euler_angles(roll_rad, pitch_rad, yaw_rad):
    rotation = Rotation.from_euler("ZYX", [yaw_rad, pitch_rad, roll_rad]).as_matrix()
    assert_close(poses.rotation_from_euler(roll_rad, pitch_rad, yaw_rad), rotation)
    assert_close(poses.euler_from_rotation(poses.pose(rotation)), (roll_rad, pitch_rad, yaw_rad))


@given(rigid, vectors(100), vectors(2, 6))
def test_poses_act_as_matrices(a_from_b, point_m, twist):
    assert_close(poses.invert(a_from_b), np.linalg.inv(a_from_b))
    assert_close(poses.transform(a_from_b, point_m), (a_from_b @ [*point_m, 1])[:3])
    assert_close(poses.skew(twist[:3]) @ point_m, np.cross(twist[:3], point_m))
    moved_m = Rotation.from_rotvec(twist[:3]).apply(point_m) + twist[3:]
    assert_close(poses.transform(poses.nudge(a_from_b, twist), point_m), poses.transform(a_from_b, moved_m))


@given(generators)
def test_pose_functions_broadcast(rng):
    a, b = rng.normal(size=(2, 2, 3, 3))
    turns = poses.rotation_from_vector(a)
    many = poses.pose(turns, b)
    for function, arguments in (
        (poses.rotation_from_vector, [a]),
        (poses.rotation_from_euler, [a[..., 0], a[..., 1], a[..., 2]]),
        (poses.vector_from_rotation, [turns]),
        (poses.quaternion_from_rotation, [turns]),
        (poses.pose, [turns, b]),
        (poses.invert, [many]),
        (poses.transform, [many, a]),
        (poses.nudge, [many, np.concatenate([a, b], -1)]),
    ):
        assert_close(function(*arguments)[1, 2], function(*(argument[1, 2] for argument in arguments)))


@given(generators, st.integers(2, 8))
def test_a_trajectory_interpolates_as_scipy_does(rng, count):
    times_s, positions_m = np.cumsum(rng.uniform(0.05, 1, count)), rng.normal(0, 10, (count, 3))
    turns = Rotation.from_quat(rng.normal(size=(count, 4)))
    path, line = (
        Trajectory(times_s, poses.pose(turns.as_matrix(), positions_m)),
        make_interp_spline(times_s, positions_m, 1),
    )
    asked_s = np.r_[times_s, rng.uniform(times_s[0], times_s[-1], 9)]
    assert_close(path.at(asked_s), poses.pose(Slerp(times_s, turns)(asked_s).as_matrix(), line(asked_s)))
    assert_close(path.velocity_m_s(asked_s), line(asked_s, 1))
    assert_close(path.at(float(asked_s[-1])), path.at(asked_s)[-1])


@given(rigid, vectors(1.5), vectors(30), st.floats(-10, 10))
def test_steady_motion_holds_on_beyond_both_ends(start, turn_rad_s, velocity_m_s, time_s):
    def truth(time_s):
        rotation = start[:3, :3] @ Rotation.from_rotvec(turn_rad_s * time_s).as_matrix()
        return poses.pose(rotation, start[:3, 3] + velocity_m_s * time_s)

    times_s = np.array([0, 0.3, 1])
    assert_close(Trajectory(times_s, np.array([truth(t) for t in times_s])).at(time_s), truth(time_s))


@given(rigid, rigid, st.floats(-100, 100))
def test_a_still_body_and_what_it_carries_stay_put(world_from_body, body_from_part, time_s):
    path = Trajectory.still(world_from_body).attached(body_from_part)
    assert_close(path.at(time_s), world_from_body @ body_from_part)
    assert not path.velocity_m_s(time_s).any()


@pytest.mark.parametrize(("times_s", "count"), [([], 0), ([0, 1], 3), ([0, 0], 2), ([1, 0], 2), ([0, np.nan], 2)])
def test_a_trajectory_needs_a_pose_for_each_of_its_increasing_times(times_s, count):
    with pytest.raises(ValueError, match="trajectory"):
        Trajectory(np.array(times_s), np.tile(np.eye(4), (count, 1, 1)))


@given(rigid, generators)
def test_points_inside_a_box(world_from_box, rng):
    size_m, fractions = rng.uniform(0.5, 5, 3), rng.uniform(-0.7, 0.7, (50, 3))
    inside = inside_box(world_from_box, size_m, poses.transform(world_from_box, fractions * size_m))
    assert (inside == (abs(fractions).max(1) < 0.5)).all()


def test_a_track_is_present_for_the_whole_of_its_first_and_last_sweep():
    track = Track("1", "car", (4, 2, 1.5), Trajectory(np.array([1.0, 2]), np.tile(np.eye(4), (2, 1, 1))))
    assert [track.present(time_s) for time_s in (0.9, 0.95, 2.05, 2.1)] == [False, True, True, False]


@given(generators, vectors(100, 2), st.floats(0.1, 5))
def test_heights_are_bilinear_and_level_beyond_the_edges(rng, origin_m, spacing_m):
    heights_m = rng.normal(size=rng.integers(2, 7, 2))
    nodes_m = [start + spacing_m * np.arange(count) for start, count in zip(origin_m, heights_m.shape, strict=True)]
    xy_m = origin_m + spacing_m * rng.uniform(-2, 8, (4, 10, 2))
    nearest_m = np.clip(xy_m, origin_m, [nodes[-1] for nodes in nodes_m])
    ground = HeightField(tuple(origin_m), spacing_m, heights_m)
    assert_close(ground.height_m(xy_m), RegularGridInterpolator(nodes_m, heights_m)(nearest_m))


@given(vectors(1, 2), vectors(7, 2))
def test_the_normal_of_a_slope(slope, xy_m):
    ground = HeightField((-8.0, -8.0), 2.0, np.mgrid[-8:9:2, -8:9:2].transpose(1, 2, 0) @ slope)
    assert_close(ground.normal(xy_m), np.r_[-slope, 1] / np.sqrt(1 + slope @ slope))


CAMERA = Camera("front", np.eye(4), 64, 48, 50.0, 55.0, 30.0, 26.0)


@given(generators, st.integers(1, 300), st.integers(1, 300))
def test_a_camera_projects_by_its_matrix_at_any_size(rng, width_px, height_px):
    points_m = rng.normal(0, 10, (100, 3))
    ahead = points_m[:, 2] > 0.01
    points_m[~ahead, 2] -= 0.01
    homogeneous = points_m @ CAMERA.intrinsics.T
    fractions = homogeneous[:, :2] / homogeneous[:, 2:] / [64, 48]
    pixels_px, inside = CAMERA.resized(width_px, height_px).project(points_m)
    assert_close(pixels_px[ahead], fractions[ahead] * [width_px, height_px], 1e-6)
    assert (inside == (ahead & ((fractions >= 0) & (fractions < 1)).all(1))).all()


@given(st.floats(0.01, 1000))
def test_pixel_centres_come_back_from_any_depth(depth_m):
    centres_px = CAMERA.pixel_centres_px()
    assert centres_px.shape == (48, 64, 2) and centres_px[2, 5].tolist() == [5.5, 2.5]
    points_m = CAMERA.unproject(centres_px) * depth_m
    pixels_px, inside = CAMERA.project(points_m)
    assert_close(pixels_px, centres_px)
    assert inside.all() and (points_m[..., 2] == depth_m).all()


@given(generators, st.floats(-4, 4), st.booleans())
def test_lidar_rays_are_a_turned_head_and_can_be_located(rng, start_rad, clockwise):
    elevations_rad, offsets_m = np.sort(rng.uniform(-0.5, 0.3, 5))[::-1], rng.uniform(-0.2, 0.2, (5, 2))
    lidar = Lidar("top", np.eye(4), elevations_rad, offsets_m, 12, start_azimuth_rad=start_rad, clockwise=clockwise)
    beams, phases, ranges_m = rng.integers(0, 5, 30), rng.uniform(0.001, 0.999, 30), rng.uniform(1, 120, 30)
    azimuths_rad = start_rad + (-1 if clockwise else 1) * 2 * np.pi * phases
    origins_m, directions = lidar.beam_rays(beams, phases)
    assert_close(directions, Rotation.from_euler("ZY", np.c_[azimuths_rad, -elevations_rad[beams]]).apply([1, 0, 0]))
    assert_close(origins_m, Rotation.from_euler("z", azimuths_rad[:, None]).apply(np.c_[0 * phases, offsets_m[beams]]))
    assert_close(lidar.locate(beams, origins_m + directions * ranges_m[:, None]), (phases, ranges_m))


def test_a_sweep_passes_left_then_ahead_at_its_stamp_then_right():
    lidar = Lidar("top", np.eye(4), np.zeros(1), np.zeros((1, 2)), 3)
    assert_close(lidar.column_offsets_s, [-0.1 / 3, 0, 0.1 / 3])
    assert_close(lidar.rays[1], [[[-0.5, 0.75**0.5, 0], [1, 0, 0], [-0.5, -(0.75**0.5), 0]]], 1e-6)
