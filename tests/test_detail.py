"""Levels of detail and culling, against drawing every Gaussian."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scipy.special import expit
from worlds_by_hand import RIG, arc, lattice, node, scene

from drivesim import Weather, observe
from drivesim.geometry.poses import pose
from drivesim.render.camera import draw_camera, draw_world
from drivesim.render.detail import blobs
from drivesim.render.detail.choice import Sight, pieces
from drivesim.render.detail.merging import coarsen
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, OPACITY, QUATERNION, SEEN_FROM, Gaussians, spatial_order
from drivesim.scene.rows import visual_rows
from drivesim.sensors.fisheye import Fisheye
from drivesim.sensors.rig import Rig
from drivesim.state.world import WorldState

CAMERA = RIG.cameras[0].resized(640, 400)
STATE = WorldState(1.0, arc(0.0))


def covariances(rows):
    axes = Rotation.from_quat(rows[:, QUATERNION], scalar_first=True).as_matrix() * np.exp(rows[:, None, LOG_SCALE])
    return axes @ axes.mT


def cloud(seed, count, spread_m, size_m):
    rng = np.random.default_rng(seed)
    scales_m = size_m * np.exp(rng.normal(0, 0.5, (count, 3)))
    means_m = rng.uniform(-spread_m, spread_m, (count, 3))
    rows = visual_rows(means_m, scales_m, Rotation.random(count, rng).as_matrix(), 0.5, rng.random((count, 3)))
    return rows[spatial_order(rows[:, MEAN])]


@pytest.fixture(scope="module")
def wall():
    """Chequered, and made of discs that are about a pixel wide to CAMERA."""
    step_m = 20 / CAMERA.fx_px
    means_m = lattice([20.0], np.arange(-150, 150) * step_m, np.arange(-60, 140) * step_m)
    made = node(means_m, (0.002, 0.6 * step_m, 0.6 * step_m))
    rows = made.visual.rows()
    rows[:, COLOUR] = (0.2 + 0.6 * (np.floor(means_m[:, 1:] / (23 * step_m)).sum(1) % 2))[:, None] * (1, 0.8, 0.5)
    rows[:, SEEN_FROM], rows[:, OPACITY] = (1, 0, 0), 0.5
    world = scene(static=replace(made, visual=Gaussians.from_rows(rows[spatial_order(rows[:, MEAN])])))
    return replace(world, recording=replace(world.recording, rig=Rig((CAMERA,))))


def psnr_db(a, b):
    return -10 * np.log10(np.mean((a - b.astype(float)) ** 2) + 1e-12)


def test_a_blob_gives_back_its_gaussian():
    rows, view = cloud(0, 500, 5, 0.1).astype(float), (0.6, 0.0, 0.3)
    back = np.stack(blobs.shape(blobs.blob([*rows.T], view), view), 1)
    assert np.array_equal(back[:, MEAN], rows[:, MEAN])
    assert expit(back[:, OPACITY]) == pytest.approx(0.5)
    assert covariances(back) == pytest.approx(covariances(rows), abs=2e-5)


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 99), st.integers(1, 1500))
def test_each_level_is_smaller_and_keeps_a_uniform_payload(seed, count):
    rows = cloud(seed, count, 1, 0.02)
    rows[:, SEEN_FROM] = 1.0, 0.25 * (seed % 2), 0  # rounding lengthens some
    gaussians = Gaussians.from_rows(rows)
    levels = coarsen(gaussians, np.full((len(gaussians.groups), 2, 16), 0.25, np.float32), 0)
    sizes = np.diff(levels.starts)
    assert np.isfinite(levels.groups).all()
    assert levels.groups[:, OPACITY + 1 :] == pytest.approx(0.25)
    assert (abs(levels.groups[:, MEAN]) <= 1).all() and (levels.groups[:, LOG_SCALE] < 1).all()
    assert ((sizes > 0) == np.isfinite(levels.pixels_m)).all()
    assert (sizes[:, 1:] <= 0.6 * sizes[:, :-1]).all()
    assert (np.sort(levels.pixels_m) == levels.pixels_m).all()
    assert len(levels.groups) or count <= 16


def test_a_small_camera_draws_a_fraction_of_the_gaussians_and_sees_the_same(wall):
    small, world_from_camera = CAMERA.resized(128, 80), STATE.ego.at(1.0) @ CAMERA.ego_from_sensor
    from_world = np.linalg.inv(world_from_camera)[None]
    exact = draw_camera(CAMERA, [wall.static.visual], from_world).image[:3]
    shrunk = np.stack([cv2.resize(plane, (128, 80), interpolation=cv2.INTER_AREA) for plane in exact])
    found = pieces(wall.static.visual, None, Sight.of(small, [CAMERA]), from_world[0], np.zeros((4, 4)))
    assert sum(len(piece.chosen) for piece in found) < len(wall.static.visual.groups) / 5
    in_full = draw_camera(small, [wall.static.visual], from_world).image[:3]
    quick = draw_world(wall, STATE, small, 1.0, depth=True).image[:3]
    assert psnr_db(quick, shrunk) > max(psnr_db(in_full, shrunk) - 3, 27)
    assert psnr_db(draw_world(wall, STATE, CAMERA, 1.0, depth=True).image[:3], exact) > 50


@pytest.mark.parametrize("weather", ["overcast", "fog"])
def test_coarse_levels_take_the_weather_as_fine_ones_do(wall, weather):
    large, small = (
        observe(wall, STATE, Rig((CAMERA.resized(*size),)), Weather.parse(weather)).images[CAMERA.name] / 255
        for size in ((640, 400), (128, 80))
    )
    assert psnr_db(small, cv2.resize(large, (128, 80), interpolation=cv2.INTER_AREA)) > 28


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("lens", [{}, {"distortion": (-0.2, 0.03, 0, 0, 0)}, {"fisheye": Fisheye(3.0)}])
def test_culling_changes_no_pixel(seed, lens):
    gaussians, camera = Gaussians.from_rows(cloud(seed, 30_000, 30, 0.05)), replace(CAMERA.resized(96, 60), **lens)
    from_world = pose(Rotation.random(rng=seed).as_matrix(), (1, 2, -3))
    sight = Sight.of(camera, [camera])
    (piece,) = pieces(gaussians, None, sight, from_world, np.zeros((4, 4)))
    assert len(piece.chosen) < len(gaussians.groups)
    culled = draw_camera(camera, [gaussians], from_world[None], chosen=[piece.chosen])
    seen = True if camera.blind is None else ~camera.blind
    assert np.array_equal(culled.image * seen, draw_camera(camera, [gaussians], from_world[None]).image * seen)
