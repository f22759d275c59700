"""Lens distortion and rolling shutters, against OpenCV and against rays cast one by one at their own times."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from worlds_by_hand import RIG, actor, arc, node, scene

from drivesim import InputError, Scene, observe
from drivesim.demo.log import demo_log, demo_rig, demo_street
from drivesim.fitting.alignment import align
from drivesim.fitting.evidence import gather, in_memory
from drivesim.fitting.seeding.depth import lidar_depth, parallax_depth, partners
from drivesim.geometry.poses import invert, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.raster.pinhole import Pinhole
from drivesim.render.formulas import optics
from drivesim.render.formulas.camera import _OPTICS, _PINHOLE, _POSE, settings
from drivesim.sensors.rig import Rig
from drivesim.state.world import WorldState
from drivesim.writers.kitti import write_kitti

BARREL = (-0.3, 0.1, 0.002, -0.001, -0.01)  # it folds back at 66 degrees from the axis
PINCUSHION = (0.15, -0.05, -0.004, 0.003, 0.0)
CAMERA = demo_rig((200, 100)).cameras[0]
EGO, MOVER = arc(15, turn_rad_s=0.5), arc(20, start_m=(20, -12, 0), yaw_rad=1.6, turn_rad_s=0.2)
TIME_S = 0.55


@pytest.mark.parametrize("distortion", [BARREL, PINCUSHION])
def test_projection_is_opencvs_and_unproject_undoes_it(distortion):
    camera = replace(CAMERA, distortion=distortion, cx_px=93.0, fy_px=120.0)
    pixels_px = camera.pixel_centres_px().reshape(-1, 2)
    points_m = 7 * camera.unproject(pixels_px)
    theirs_px = cv2.projectPoints(points_m, np.zeros(3), np.zeros(3), camera.intrinsics, np.array(distortion))[0]
    np.testing.assert_allclose(theirs_px[:, 0], pixels_px, atol=1e-5)
    np.testing.assert_allclose(camera.project(points_m)[0], pixels_px, atol=1e-5)
    assert camera.as_pinhole().is_pinhole and camera.as_pinhole().project(points_m)[1].all()


@pytest.mark.parametrize("distortion", [BARREL, PINCUSHION, (-0.6, 0, 0, 0, 0)])
def test_nothing_folds_back_into_the_image(distortion):
    across = np.tan(np.radians(np.linspace(0, 89, 500)))
    pixels_px, _ = replace(CAMERA, distortion=distortion).project(np.column_stack([across, 0 * across, 1 + 0 * across]))
    assert (np.diff(pixels_px[:, 0]) > 0).all()


@pytest.mark.parametrize(
    "fault", [{"distortion": (0.1, 0)}, {"distortion": (np.nan,) * 5}, {"readout_s": -1}, {"readout_direction": "in"}]
)
def test_a_bad_camera_is_refused(fault):
    with pytest.raises(InputError, match="front"):
        replace(CAMERA, **fault)


def line_times_s(camera):
    u, v = np.moveaxis(camera.pixel_centres_px() / (camera.width_px, camera.height_px), 2, 0)
    progress = {"down": v, "up": 1 - v, "right": u, "left": 1 - u}[camera.readout_direction]
    return TIME_S + (progress - 0.5) * camera.readout_s


def pixel_rays(camera, ego, path):
    """Origins and directions in the frame that moves along `path`."""
    times_s = line_times_s(camera)
    poses = invert(path.at(times_s)) @ ego.at(times_s) @ camera.ego_from_sensor
    return poses[..., :3, 3], transform(poses, camera.unproject(camera.pixel_centres_px())) - poses[..., :3, 3]


LENSES_AND_SHUTTERS = [
    {"distortion": BARREL},
    {"readout_s": 0.08},
    {"readout_s": 0.08, "readout_direction": "left", "distortion": PINCUSHION},
    {"readout_s": 0.08, "readout_direction": "right", "distortion": BARREL},
    {"readout_s": 0.08, "readout_direction": "up"},
]


@pytest.mark.parametrize("options", LENSES_AND_SHUTTERS)
def test_gaussians_look_as_each_pixels_own_ray_meets_them(options):
    camera, size_m, clear, means_m = replace(CAMERA, **options), 0.17, 1.0, []
    for path, first in ((Trajectory.still(np.eye(4)), 0), (MOVER, 22)):
        origins_m, rays = pixel_rays(camera, EGO, path)
        units = rays / np.linalg.norm(rays, axis=-1, keepdims=True)
        means_m.append((origins_m + 8 * units)[3::31, first::49].reshape(-1, 3))
        misses_m = np.linalg.norm(np.cross(means_m[-1][:, None, None] - origins_m, units), axis=-1)
        clear = clear * np.prod(1 - 0.5 * np.exp(-0.5 * (misses_m / size_m) ** 2), 0)
    beyond_fold_m = transform(
        EGO.at(TIME_S) @ camera.ego_from_sensor, np.outer(np.linspace(2, 4, 9), (8, 0, 0)) + np.array([0, 0, 8])
    )
    static, moving = (node(m, size_m, opacity=0, shade=1) for m in (np.vstack([means_m[0], beyond_fold_m]), means_m[1]))
    world = scene(EGO, static=static, actors=[actor("mover", MOVER, body=moving)])
    state = WorldState(TIME_S, EGO, world.tracks_at(TIME_S))

    def error(camera):
        return abs(observe(world, state, Rig((camera,))).images["front"][..., 0] / 255 - (1 - 0.7 * clear)).max()

    assert error(camera) < 0.035 and error(CAMERA) > 0.2


@pytest.mark.parametrize("options", LENSES_AND_SHUTTERS)
def test_the_cull_keeps_whatever_is_visible_and_not_at_the_lens(options):
    rng, camera = np.random.default_rng(0), replace(CAMERA, **options)
    rate = np.zeros((1, 4, 4))
    rate[0, :3, 3] = 25, -3, -15
    view = settings(camera, np.eye(4)[None], rate, [0.0])[0]
    seen_by = view[_POSE], Pinhole(*view[_PINHOLE]), optics.Optics.of(view[_OPTICS])
    means_m, sizes_m = (
        rng.uniform(-1, 1, (3, 100_000)) * rng.uniform(1, 40, 100_000),
        np.exp(rng.uniform(-5, 0, 100_000)),
    )
    with np.errstate(invalid="ignore"):
        visible = optics.ellipse(*seen_by, means_m, list(np.eye(3)[..., None] * sizes_m), 0.99).visible
    kept = optics.nearby(*seen_by, means_m, 3.4 * sizes_m)
    assert visible.any() and kept[visible & (means_m[2] > 3)].all() and kept.mean() < 0.4


@pytest.mark.parametrize("options", LENSES_AND_SHUTTERS[1:4])
def test_the_demo_casts_each_line_at_its_own_time(options):
    street, camera = demo_street(frames=8), replace(CAMERA.resized(50, 22), **options)
    times_s, rays = line_times_s(camera), pixel_rays(camera, street.ego, Trajectory.still(np.eye(4)))
    expected_m = np.empty(times_s.shape)
    for time_s in np.unique(times_s):
        expected_m[times_s == time_s] = street.cast(*(part[times_s == time_s] for part in rays), time_s).range_m
    found_m = street.view(camera, street.ego.at(TIME_S), TIME_S).range_m
    assert np.isclose(found_m, expected_m, rtol=1e-3).mean() > 0.995


def test_alignment_and_depth_allow_for_lens_and_shutter():
    log = demo_log(frames=8, resolution=(320, 128), distortion=BARREL, readout_s=0.06, readout_direction="right")
    log, street = in_memory(log), demo_street(frames=8)
    global_rig = replace(log.rig, cameras=tuple(replace(camera, readout_s=0.0) for camera in log.rig.cameras))
    evidence = gather(log, frozenset())

    def mount_error_rad(rig):
        pairs = zip(rig.cameras, log.rig.cameras, strict=True)
        return max(abs(a.ego_from_sensor - b.ego_from_sensor)[:3, :3].max() for a, b in pairs)

    assert mount_error_rad(evidence.recording.rig) < 0.5 * mount_error_rad(align(replace(log, rig=global_rig)).rig)

    photo = [photo for photo in evidence.photos if photo.camera.name == "front_left"][4]
    true_m = street.view(log.rig.sensors["front_left"], street.ego.at(log.frames[4]), log.frames[4]).depth_m
    inverse = lidar_depth(evidence, photo, photo.camera, sweeps=1)
    assert np.mean(abs(inverse[inverse > 0] * true_m[inverse > 0] - 1) < 0.03) > 0.85
    inverse, trusted = parallax_depth(photo, partners(evidence, photo), photo.camera)
    assert trusted.mean() > 0.3 and np.median(abs(inverse[trusted] * true_m[trusted] - 1)) < 0.06


@pytest.mark.parametrize("options", LENSES_AND_SHUTTERS[:3])
def test_a_scene_file_keeps_them_and_a_kitti_drive_refuses_them(options, tmp_path):
    rig = replace(RIG, cameras=(replace(CAMERA, **options),))
    scene(rig=rig).save(tmp_path / "a.scene")
    (loaded,) = Scene.load(tmp_path / "a.scene").rig.cameras
    assert {name: getattr(loaded, name) for name in options} == options
    with pytest.raises(InputError, match=r"rectified.*front"):
        write_kitti(tmp_path / "drive", rig, [])
    assert not (tmp_path / "drive").exists()
