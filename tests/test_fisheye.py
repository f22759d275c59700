"""Fisheyes, against OpenCV, against each pixel's own ray, and against pinhole pictures that OpenCV warps."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from worlds_by_hand import RIG, arc, lattice, node, scene

from drivesim import InputError, Scene, observe
from drivesim.demo.log import demo_street
from drivesim.geometry.poses import invert, pose, rotation_from_euler, transform
from drivesim.raster.pinhole import Pinhole
from drivesim.render.camera import draw_camera, part_rates, render_depth
from drivesim.render.formulas import optics
from drivesim.sensors.camera import Camera
from drivesim.sensors.fisheye import Fisheye
from drivesim.sensors.rig import Rig

COEFFICIENTS = (0.04, -0.012, 0.003, -0.0004)
MOUNT = RIG.cameras[0].ego_from_sensor
CAMERA = Camera("fish", MOUNT, 220, 200, 54.0, 52.0, 108.0, 101.0, fisheye=Fisheye(np.radians(200), COEFFICIENTS))
PIXELS_PX, SEEN = CAMERA.pixel_centres_px(), ~CAMERA.blind
RAYS = CAMERA.directions(PIXELS_PX)


def test_projection_is_opencvs_wherever_that_reaches():
    ahead = RAYS[..., 2] > 0.02
    lens = CAMERA.intrinsics, np.array(COEFFICIENTS)
    theirs_px = cv2.fisheye.projectPoints(7 * RAYS[ahead][None], np.zeros(3), np.zeros(3), *lens)[0][0]
    np.testing.assert_allclose(theirs_px, PIXELS_PX[ahead], atol=1e-5)
    np.testing.assert_allclose(CAMERA.project(7 * RAYS[ahead])[0], theirs_px, atol=1e-5)


@given(st.floats(20, 270), st.floats(-0.03, 0.1), st.floats(0, 0.01))
def test_rays_land_on_their_pixels_and_only_those_in_the_field_are_seen(field_deg, k1, k2):
    camera = replace(CAMERA, fisheye=Fisheye(np.radians(field_deg), (k1, k2, 0, 0))).resized(33, 30)
    rays = camera.directions(camera.pixel_centres_px())
    pixels_px, inside = camera.project(3 * rays)
    np.testing.assert_allclose(pixels_px[inside], camera.pixel_centres_px()[inside], atol=1e-5)
    assert (inside == (np.degrees(np.arccos(rays[..., 2])) < field_deg / 2)).all()
    assert inside.all() if camera.blind is None else (inside != camera.blind).all()


def test_an_equidistant_lens_sees_behind_itself():
    camera, angle_rad = replace(CAMERA, fisheye=Fisheye(np.radians(200))), np.radians(98)
    pixels_px, inside = camera.project(np.array([[np.sin(angle_rad), 0, np.cos(angle_rad)], [0, 0, -1], [0, 0, 0]]))
    assert pixels_px[0] == pytest.approx((108 + 54 * angle_rad, 101)) and inside.tolist() == [True, False, False]


@pytest.mark.parametrize("camera", [CAMERA, RIG.cameras[0], replace(RIG.cameras[0], distortion=(-0.2, 0.1, 0, 0, 0))])
def test_every_lens_gives_unit_rays_and_points_at_its_own_depth(camera):
    pixels_px = np.array([[20.0, 20.0], [30.5, 9.0]]) * camera.width_px / 48
    assert np.linalg.norm(camera.directions(pixels_px), axis=1) == pytest.approx(1)
    assert camera.project(camera.directions(pixels_px))[0] == pytest.approx(pixels_px, abs=1e-4)
    assert camera.depth_m(camera.unproject(pixels_px)) == pytest.approx(1)


@pytest.mark.parametrize("fault", [(0.0,), (5.0,), (np.nan,), (3.0, (0.1,) * 5), (3.0, (-0.3, 0, 0, 0))])
def test_an_impossible_fisheye_is_refused(fault):
    with pytest.raises(InputError, match="fisheye"):
        Fisheye(*fault)


@pytest.mark.parametrize("readout_s", [0.0, 0.05])
def test_gaussians_look_as_each_pixels_own_ray_meets_them(readout_s):
    camera, ego, size_m = replace(CAMERA, readout_s=readout_s), arc(15, turn_rad_s=0.5), 0.3
    poses = ego.at(1 + camera.offsets_s(PIXELS_PX)) @ MOUNT
    origins_m, units = poses[..., :3, 3], transform(poses, RAYS) - poses[..., :3, 3]
    chosen = np.zeros_like(SEEN)
    chosen[11::18, 12::24] = True
    assert (RAYS[chosen & SEEN, 2] < -0.05).any()
    means_m = (origins_m + 8 * units)[chosen & SEEN]
    offsets_m = means_m[:, None] - origins_m[SEEN]
    misses_m = np.linalg.norm(np.cross(offsets_m, units[SEEN]), axis=-1)
    alphas = 0.5 * np.exp(-0.5 * (misses_m / size_m) ** 2) * ((offsets_m * units[SEEN]).sum(-1) > 0)
    rates = part_rates(camera, ego, [], 1.0)
    parts, camera_from_world = [node(means_m, size_m, opacity=0).visual], invert(ego.at(1.0) @ MOUNT)
    drawing = draw_camera(camera, parts, camera_from_world[None], rates=None if rates is None else rates[2:])
    assert abs(drawing.alpha[SEEN] - (1 - np.prod(1 - alphas, 0))).max() < 0.035


def test_behind_the_lens_the_nearer_thing_hides_the_farther_and_depth_is_range():
    row, column = 101, 11
    assert RAYS[row, column, 2] < -0.1 and SEEN[row, column]
    means_m = transform(MOUNT, np.outer((4, 9), RAYS[row, column]))
    world = scene(static=node(means_m, [[0.3], [0.6]], shade=[[1.0], [0.0]]))
    assert observe(world, world.logged_state(0), Rig((CAMERA,))).images["fish"][row, column].min() > 240
    assert render_depth(world, world.logged_state(0), CAMERA)[row, column] == pytest.approx(4, abs=0.1)


@pytest.mark.parametrize("pitch_deg", [0, 45])
@pytest.mark.parametrize("height_m", [0.5, 1.0])
def test_coarse_ground_under_the_camera_is_closed_and_stays_below_the_horizon(height_m, pitch_deg):
    ground = node(lattice(*[np.arange(-20, 20, 0.5)] * 2, [0]), (0.35, 0.35, 0.01), opacity=4)
    mount = pose(rotation_from_euler(0, np.radians(pitch_deg), 0) @ MOUNT[:3, :3], (0.13, 0.21, height_m))
    alpha, rise = draw_camera(CAMERA, [ground.visual], invert(mount)[None]).alpha, RAYS @ mount[2, :3]
    assert alpha[SEEN & (rise > 0.05)].max() < 0.03 and alpha[SEEN & (rise < -0.1)].min() > 0.9


def test_the_cull_keeps_whatever_shows_in_the_image_circle():
    rng = np.random.default_rng(0)
    means_m, sizes_m = rng.normal(0, 10, (3, 20_000)), np.exp(rng.uniform(-5, 0, 20_000))
    pinhole = Pinhole(54, 52, 108, 101, 220, 200, 0.3, np.inf, 0.15)
    seen_by = (
        np.eye(4)[:3].ravel(),
        pinhole,
        optics.Optics.of(optics.settings(CAMERA, np.zeros((1, 4, 4)), optics.Blur())[0]),
    )
    kept, ranges_m = optics.nearby(*seen_by, means_m, 3.4 * sizes_m), np.linalg.norm(means_m, axis=0)
    nearest_rad = np.arccos(means_m[2] / ranges_m) - np.arcsin(np.minimum(3.4 * sizes_m / ranges_m, 1))
    assert kept[nearest_rad < np.radians(100)].all() and kept.mean() < 0.75


def test_a_scene_looks_as_its_pinhole_picture_warped_by_opencv(small_scene):
    flat, state = Camera("flat", MOUNT, 600, 300, 300.0, 300.0, 300.0, 150.0), small_scene.logged_state(3)
    images = observe(small_scene, state, Rig((CAMERA, flat))).images
    ours, theirs = (camera.intrinsics - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]] for camera in (CAMERA, flat))
    middle = flat.project(RAYS)[1]
    sources_px = cv2.fisheye.undistortPoints(PIXELS_PX[middle][None] - 0.5, ours, np.array(COEFFICIENTS), P=theirs)
    warped = cv2.remap(cv2.GaussianBlur(images["flat"], (0, 0), 2), sources_px.astype("f4"), None, cv2.INTER_NEAREST)
    assert cv2.PSNR(warped, images["fish"][middle][None]) > 28


def test_its_plain_stand_in_sees_the_middle_120_degrees():
    assert CAMERA.as_pinhole().is_pinhole and CAMERA.as_pinhole().fx_px == pytest.approx(110 / np.tan(np.pi / 3))


def test_the_demo_casts_a_fisheyes_rays():
    street = demo_street(frames=8)
    hits, world_from_camera = street.view(CAMERA, street.ego.at(0.0), 0.0), street.ego.at(0.0) @ MOUNT
    expected_m = street.cast(world_from_camera[:3, 3], RAYS[SEEN] @ world_from_camera[:3, :3].T, 0.0).range_m
    assert np.isclose(hits.depth_m[SEEN], expected_m, rtol=1e-3).mean() > 0.995


def test_a_scene_file_keeps_a_fisheye(tmp_path):
    scene(rig=Rig((CAMERA,))).save(tmp_path / "a.scene")
    assert Scene.load(tmp_path / "a.scene").rig.cameras[0].grid == CAMERA.grid
