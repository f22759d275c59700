"""Blur and low resolution: the filters against plain ones, the detectors against known kernels, and whole fits."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from scipy import ndimage

from drivesim import InputError, Scene, Weather, observe, reconstruct
from drivesim.demo.log import demo_log, demo_rig, demo_street
from drivesim.fitting.evidence import Evidence, Photo, gather, in_memory
from drivesim.fitting.restore.enlargement import enlargement
from drivesim.fitting.restore.first_smear import first_smear
from drivesim.fitting.restore.paths import PathFit
from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import pose
from drivesim.geometry.trajectory import Trajectory
from drivesim.render.smear import blur, clouds_px, flows_px_s, tile_fields
from drivesim.render.spreading import spread, tile_counts
from drivesim.scene.graph import Recording
from drivesim.scene.smear import AXES, DEGREES, SWEEP, Smear

STILL = Trajectory(np.array([0.0, 1.0]), np.array([np.eye(4)] * 2))


def moved(image, offsets_px):
    """The mean of copies of an image [height, width, ...], each read so far to the right and down."""
    size, flags = image.shape[1::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warps = [np.array([[1, 0, x], [0, 1, y]], float) for x, y in offsets_px]
    return np.mean([cv2.warpAffine(image.astype("f4"), w, size, None, flags, cv2.BORDER_REFLECT) for w in warps], 0)


def streaked(image, streak_px):
    return np.rint(moved(image, np.outer((np.arange(20) + 0.5) / 20 - 0.5, streak_px))).astype(np.uint8)


@pytest.fixture(scope="module")
def shots():
    """The front camera, and three of its sharp images."""
    log = demo_log(frames=3, pose_noise=0)
    return log.rig.cameras[0], [capture.load() for capture in log.images["front"]]


def evidence_of(camera, images):
    street, times_s = demo_street(frames=3), [0.0, 0.2, 0.4]
    photos = tuple(
        Photo(camera, t, street.ego.at(t) @ camera.ego_from_sensor, image.transpose(2, 0, 1).copy())
        for t, image in zip(times_s, images, strict=True)
    )
    recording = Recording("demo", demo_rig(), street.ego, dict(enumerate(times_s)), {})
    return Evidence(recording, (), frozenset(), photos, (), {})


def start_of(camera, images):
    evidence = evidence_of(camera, images)
    return first_smear(evidence, evidence.photos, certain=False)


@pytest.mark.parametrize(("seed", "width", "height"), [(0, 16, 8), (1, 48, 24), (2, 37, 139)])
def test_each_tile_is_the_mean_of_its_own_offsets(seed, width, height):
    rng, (columns, rows) = np.random.default_rng(seed), tile_counts(width, height)
    planes, points_px = rng.random((2, height, width), np.float32), rng.uniform(-7, 7, (rows, columns, 5, 2))
    out, (y, x) = np.empty_like(planes), np.mgrid[:height, :width]
    spread(planes, points_px, out)
    row, column = np.where(y >= height - 8, rows - 1, y // 8), np.where(x >= width - 16, columns - 1, x // 16)
    places = [start[..., None] + points_px[row, column, :, k] for k, start in ((1, y), (0, x))]
    for plane, found in zip(planes, out, strict=True):
        np.testing.assert_allclose(found, ndimage.map_coordinates(plane, places, order=1, mode="reflect").mean(2), 1e-4)


def test_a_point_flows_with_the_ego_or_with_its_box():
    camera, times_s = demo_rig().cameras[0], np.array([0.0, 1.0])
    ego = Trajectory(times_s, pose(None, np.array([[-5.0, 0, 0], [5, 0, 0]])))
    car = Track("car", "car", (4.0, 2.0, 2.0), Trajectory(times_s, pose(None, np.array([[17.0, 1, 1], [27, -1, 1]]))))
    flows = flows_px_s(camera, np.array([[4.0, 1, 10], [0, 0.5, 20]]), ego, [car], 0.5)
    np.testing.assert_allclose(flows / camera.fx_px, [[0.4, 0.1], [0.1, 0]], atol=5e-3)


def test_sharp_photos_are_left_alone_even_when_noisy_or_compressed(shots):
    camera, images = shots
    rng = np.random.default_rng(0)
    noisy = [(0.4 * image + rng.normal(120, 4, image.shape)).astype(np.uint8) for image in images]
    packed = [cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 20])[1], 1) for image in images]
    for some in (images, noisy, packed):
        assert start_of(camera, some) is None and enlargement(evidence_of(camera, some).photos) is None


def test_soft_compressed_photos_do_not_pass_for_enlarged_ones(shots):
    camera, images = shots
    soft = [
        cv2.imencode(".jpg", cv2.GaussianBlur(image, (0, 0), 1), [cv2.IMWRITE_JPEG_QUALITY, 80]) for image in images
    ]
    assert enlargement(evidence_of(camera, [cv2.imdecode(file, 1) for _, file in soft]).photos) is None


@pytest.mark.parametrize(("contrast", "noise", "within_px"), [(1, 0, 0.5), (0.5, 2, 1.5)])
def test_each_photo_tells_its_own_streak(shots, contrast, noise, within_px):
    (camera, images), rng, streaks_px = shots, np.random.default_rng(0), np.array([[14.0, 6], [-3, 11], [13, -13]])
    images = [contrast * streaked(*pair) + 200 * (1 - contrast) for pair in zip(images, streaks_px, strict=True)]
    smear = start_of(camera, [rng.normal(image, noise).round().astype(np.uint8) for image in images]).smear
    found_px = 2 * camera.fx_px * smear.paths[:, SWEEP, :2]
    found_px *= np.sign(np.vecdot(found_px, streaks_px))[:, None]  # a streak has no sense
    np.testing.assert_allclose(found_px, streaks_px, atol=within_px)
    assert not (smear.exposure_s or smear.circle_rad or smear.turns)


def test_an_exposure_is_told_from_the_streaks_of_driving():
    street, camera = demo_street(frames=3), demo_rig().cameras[1]
    log = demo_log(frames=3, pose_noise=0)

    def exposed(time_s):
        times_s = time_s + 0.03 * ((np.arange(8) + 0.5) / 8 - 0.5)
        return np.mean([street.image(camera, street.ego.at(t), t) for t in times_s], 0).round().astype(np.uint8)

    evidence = evidence_of(camera, [exposed(time_s) for time_s in log.frames.values()])
    sweeps = gather(log.subset(cameras=[]), frozenset()).sweeps
    smear = first_smear(replace(evidence, sweeps=sweeps), evidence.photos, certain=False).smear
    assert smear.exposure_s == pytest.approx(0.03, rel=0.25) and not smear.circle_rad


@pytest.mark.parametrize("radius_px", [4, 6])
def test_the_circle_of_confusion_is_measured(shots, radius_px):
    (camera, images), disc = shots, np.hypot(*np.mgrid[-6:7, -6:7]) <= radius_px
    smear = start_of(camera, [cv2.filter2D(image, -1, disc / disc.sum()) for image in images]).smear
    assert smear.circle_rad * camera.fx_px == pytest.approx(2 * radius_px, rel=0.15) and not smear.paths.any()


@pytest.mark.parametrize(
    ("size_px", "way"), [((160, 64), cv2.INTER_LINEAR), ((213, 85), cv2.INTER_CUBIC), ((320, 128), cv2.INTER_LINEAR)]
)
def test_enlarged_photos_give_back_the_small_ones_and_do_not_pass_for_defocus(shots, size_px, way):
    camera, images = shots
    smalls = [cv2.resize(image, size_px, interpolation=cv2.INTER_AREA) for image in images]
    images = [cv2.resize(small, (640, 256), interpolation=way) for small in smalls]
    photos = evidence_of(camera, images).photos
    found = enlargement(photos)
    assert (found.size_px, found.interpolation) == (size_px, way) and start_of(camera, images) is None
    assert abs(found.undone([photos[0].planes])[0].transpose(1, 2, 0) - smalls[0].astype(int)).mean() < 0.3


def test_a_poor_first_path_is_refined_to_the_true_curve_whatever_the_gain(shots):
    (camera, images), when = shots, (np.arange(24) + 0.5) / 12 - 1
    true_px = np.outer(when, (6, 2)) + np.outer(1.5 * when**2 - 0.5, (-0.7, 2))
    photo = np.rint(0.6 * moved(images[0], true_px) + 50).astype(np.uint8).transpose(2, 0, 1)
    sharp, paths = images[0].transpose(2, 0, 1).astype(np.float32, order="C") / 255, np.zeros((1, DEGREES, AXES))
    paths[0, SWEEP, 0] = 3 / camera.fx_px
    fit, fields = PathFit(Smear(paths), camera.fx_px, np.zeros(1, bool)), tile_fields(camera, False, None, STILL, (), 0)
    for _ in range(20):
        blurred = sharp.copy()
        blur(blurred, clouds_px(camera, fields, fit.smear.paths[0], 0), linear=False)
        fit.step(0, sharp, blurred, photo, fields)
    np.testing.assert_allclose(fit.smear.paths[0, 1:3, :2] * camera.fx_px, [[6, 2], [-0.7, 2]], atol=0.4)


@pytest.fixture(scope="module")
def clean():
    return in_memory(demo_log(frames=7, resolution=(384, 128), pose_noise=0.3).subset(cameras=["front"]))


def spoiled(log, change):
    captures = tuple(replace(c, load=partial(change, c.load(), c.frame)) for c in log.images["front"])
    height, width, _ = captures[0].load().shape
    return replace(log, rig=log.rig.resized(width, height), images={"front": captures})


def score_db(scene, log, frame, weather=None):
    real, rig = log.images["front"][frame].load(), replace(scene.rig.select(["front"]), lidars=())
    rig = rig.scaled(real.shape[1] / rig.cameras[0].width_px)
    return cv2.PSNR(real, observe(scene, scene.logged_state(frame), rig, weather).images["front"])


def test_a_shaken_log_gives_a_sharp_scene_that_can_be_drawn_as_recorded(clean, tmp_path):
    log = spoiled(clean, lambda image, frame: streaked(image, 13 * np.array([np.cos(2 * frame), np.sin(2 * frame)])))
    plain, scene = (reconstruct(log, steps=120, holdout=4, restore=restore) for restore in ("off", "auto"))
    assert list(map(str, scene.recording.findings)) == ["blur: shake of 13 px"]
    assert score_db(scene, clean, 3, Weather()) > score_db(plain, clean, 3) + 2
    assert score_db(scene, log, 2) > score_db(scene, log, 2, Weather()) + 4
    scene.save(tmp_path / "a.scene")
    assert score_db(Scene.load(tmp_path / "a.scene"), log, 2) == score_db(scene, log, 2)


def test_small_photos_give_a_scene_that_holds_up_at_four_times_their_size(clean):
    log = spoiled(clean, lambda image, _: cv2.resize(image, (96, 32), interpolation=cv2.INTER_AREA))
    plain, scene = (reconstruct(log, steps=120, holdout=4, restore=restore) for restore in ("off", "auto"))
    assert [finding.name for finding in scene.recording.findings] == ["resolution"]
    assert scene.rig.cameras[0].width_px == 96 and scene.exposures["front"].pattern is None
    assert score_db(scene, clean, 3) > score_db(plain, clean, 3) + 0.7
    assert score_db(scene, log, 3) > score_db(plain, log, 3)


@pytest.mark.parametrize("factor", [0, -1, 1e-4, 13, np.nan])
def test_a_scale_that_no_camera_can_have_is_refused(factor):
    with pytest.raises(InputError, match="scale"):
        demo_rig().scaled(factor)
