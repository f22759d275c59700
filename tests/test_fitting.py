"""The parts of reconstruction, each against something that shares no code with it."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.interpolate import BSpline, RegularGridInterpolator

from drivesim.fitting import budget as budgets
from drivesim.fitting.growth import STRAIN, grow
from drivesim.fitting.kernels.adam import adam_step
from drivesim.fitting.kernels.lattice import pull_lattice
from drivesim.fitting.kernels.photometric import Weights, depth_codes, image_pulls
from drivesim.fitting.optimiser import Trainee
from drivesim.fitting.pattern import fit_pattern
from drivesim.fitting.terrain import fill_gaps
from drivesim.render.image import record
from drivesim.scene.deformation import Deformation
from drivesim.scene.gaussians import DEFORMED, LOG_SCALE, MEAN, OPACITY, QUATERNION, Gaussians, spatial_order
from drivesim.scene.response import NEUTRAL_EXPOSURE, tone_table
from drivesim.sensors.camera import Camera


def torch_loss(image, alpha, photo, inverse_depth, sky, tone, weights):
    colour = (image[:3] + (1 - alpha) * tone[:3, None]) * tone[3:6, None] + tone[6:, None]
    colour, truth = torch.where(photo == 255, colour.clamp(max=1), colour), photo.double() / 255
    taps = torch.exp(-0.5 * (torch.arange(-3.0, 4, dtype=torch.float64) / 1.5) ** 2)

    def blur(plane):
        return torch.nn.functional.conv2d(plane[None], (taps[:, None] * taps / taps.sum() ** 2)[None, None], padding=3)

    x, y = colour.mean(0), truth.mean(0)
    mx, my = blur(x), blur(y)
    variances, covariance = blur(x * x) - mx**2 + blur(y * y) - my**2, blur(x * y) - mx * my
    ssim = (2 * mx * my + 0.01**2) * (2 * covariance + 0.03**2) / ((mx**2 + my**2 + 0.01**2) * (variances + 0.03**2))
    squared = ((colour - truth) ** 2).mean(0)
    depth = (torch.log2((image[3] + 0.01) / (inverse_depth + 0.01)) ** 2 + 1e-3).sqrt()
    loss = weights.colour * (squared + weights.knee**2).sqrt() - weights.structure * ssim
    return (loss + depth * (weights.depth * (inverse_depth > 0) + weights.sky * sky)).sum()


@pytest.mark.parametrize("shape", [(16, 16), (190, 37)])
def test_the_image_loss_has_the_gradient_that_torch_finds(shape):
    rng = np.random.default_rng(0)
    image, alpha = rng.uniform(0.05, 1.1, (4, *shape)).astype(np.float32), rng.random(shape, np.float32)
    photo = rng.integers(0, 300, (3, *shape)).clip(0, 255).astype(np.uint8)
    inverse_depth = rng.integers(300, 9000, shape) / 30_000 * (rng.random(shape) < 0.3)
    sky = (rng.random(shape) < 0.3) & (inverse_depth == 0)
    tone = rng.normal([[0.7]] * 3 + [[1]] * 3 + [[0]] * 3, 0.05, (9, shape[1])).astype(np.float32)
    weights = Weights(1.0, 0.1, 0.4, 0.3, 0.05)
    found = image_pulls(image, alpha, photo, depth_codes(inverse_depth, sky), tone[None], weights)
    leaves = [torch.tensor(part, dtype=torch.float64, requires_grad=True) for part in (image, alpha, tone)]
    torch_loss(*leaves[:2], *map(torch.tensor, (photo, inverse_depth, sky)), leaves[2], weights).backward()
    for ours, theirs in zip(found, (leaves[0].grad, leaves[1].grad, leaves[2].grad[3:]), strict=False):
        assert np.linalg.norm(ours - theirs.numpy()) < 2e-3 * theirs.norm()


def test_adam_moves_only_what_was_touched_and_as_the_textbook_says():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(3, 9, 16)).astype(np.float32)
    rules = np.tile(np.float32([0.01, -np.inf, np.inf, 0]), (8, 1))
    moments, tallies = np.zeros((3, 16, 16), np.float32), np.zeros((3, 2, 16), np.float32)
    expected, (mean, square), visits, sums = values.astype(float), np.zeros((2, 3, 8, 16)), 0, 0
    for _ in range(5):
        touched = rng.integers(0, 2**16, 3).astype(np.uint16) * np.uint16([1, 0, 1])
        active = (touched[:, None, None] >> np.arange(16)) & 1
        gradients = (rng.normal(size=(3, 9, 16)) * active).astype(np.float32)
        adam_step(0, 3, touched, values, gradients, moments, tallies, rules, np.inf)
        visits, sums = visits + active, sums + gradients[:, 8]
        mean += active * 0.1 * (gradients[:, :8] - mean)
        square += active * 0.005 * (gradients[:, :8] ** 2 - square)
        step = active * 0.01 * mean * np.sqrt(1 - 0.995**visits) / (np.sqrt(square) + 1e-30)
        step[:, :3] *= np.exp(np.sort(expected[:, 3:6], 1)[:, 1:].mean(1, keepdims=True))
        expected[:, :8] -= step
    np.testing.assert_allclose(values, expected, atol=2e-5)
    np.testing.assert_allclose(tallies, np.stack([visits[:, 0], sums], 1), atol=1e-5)


def test_splitting_keeps_a_gaussians_centre_and_spread_and_drops_the_faint():
    rows = np.zeros((4, 11), np.float32)
    rows[:, 0], rows[:, LOG_SCALE], rows[:, OPACITY] = [0, 10, 20, 30], np.log([0.5, 0.1, 0.1]), [2, 2, 2, -9]
    rows[:, QUATERNION] = 1, 0, 0, 1  # the long axis lies along y
    trainee = Trainee(rows, np.zeros((11, 4)), 2, None)
    trainee.tallies[0, STRAIN, :4] = [1, 5, 2, 9]
    grow([trainee], [np.ones(4, bool)], 4)
    after = trainee.gaussians.rows()
    np.testing.assert_allclose(after[:, 0], [0, 10, 10, 20], atol=1e-5)
    assert after[1:3, 1].mean() == pytest.approx(0, abs=1e-6)
    assert after[1:3, 1].var() + np.exp(2 * after[1, 3]) == pytest.approx(0.5**2, rel=1e-4)


def test_a_deformation_is_the_spline_that_scipy_gives_and_repeats_its_stride():
    rng = np.random.default_rng(2)
    field = Deformation(2.0, 0.25, 0.6, 0.5, rng.normal(size=(7, 4, 3, 5, 4)).astype(np.float32))
    rows = rng.uniform(-0.49, 0.49, (37, 11))
    gaussians = Gaussians(Gaussians.from_rows(rows).groups, len(rows), field)
    lattice = BSpline(2.0 + 0.25 * np.arange(-3, 8), field.knots, 3)(2.6)
    axes_m = [(np.arange(size) - (size - 1) / 2) * 0.5 for size in (4, 3, 5)]
    changes = RegularGridInterpolator(axes_m, lattice)(rows[:, MEAN])
    np.testing.assert_allclose((gaussians.at(2.6).rows() - rows)[:, DEFORMED], changes, atol=1e-5)
    np.testing.assert_allclose(field.lattice(2.6 + 5 * 0.6), lattice, atol=1e-4)
    np.testing.assert_allclose(field.lattice(2.2 - 3 * 0.6), field.lattice(2.2), atol=1e-4)

    pulls, by_lattice = rng.normal(size=rows.shape), np.zeros(lattice.shape, np.float32)
    touched = np.uint16([0xFFFF, 0xFFFF, 0b11111])
    pull_lattice(gaussians.groups, touched, Gaussians.from_rows(pulls).groups, 0.5, DEFORMED, by_lattice)
    assert np.vdot(by_lattice, lattice) == pytest.approx(np.vdot(pulls[:, DEFORMED], changes), rel=1e-3)


@pytest.mark.parametrize("mosaic", [True, False])
def test_a_mosaic_is_found_and_predicts_new_photos_but_noise_is_not(mosaic):
    rng, camera = np.random.default_rng(3), Camera("c", np.eye(4), 90, 70, 1, 1, 0, 0)
    images = ndimage.gaussian_filter(rng.normal(128, 130, (13, 3, 70, 90)), (0, 0, 1, 1)).clip(0, 255).astype(np.uint8)
    photos = images + rng.normal(0, 3, images.shape)
    if mosaic:  # red is sampled in every other column only
        photos[:, 0, :, 1::2] = photos[:, 0, :, ::2]
    pattern = fit_pattern(camera, zip(images[1:], photos[1:].clip(0, 255).astype(np.uint8), strict=True))
    assert (pattern is not None) == mosaic
    drawing = SimpleNamespace(image=images[0] / np.float32(255), alpha=np.ones((70, 90), np.float32))
    recorded = record(
        drawing.image, drawing.alpha, tone_table(np.zeros(3), NEUTRAL_EXPOSURE, np.ones((3, 1)), 90), pattern
    )
    before, after = (np.square(ours - photos[0]).mean() for ours in (images[0], recorded.transpose(2, 0, 1)))
    assert after < 0.4 * before if mosaic else after == pytest.approx(before)


def test_filling_gaps_keeps_what_is_known_and_stays_within_it():
    rng = np.random.default_rng(4)
    values, known = rng.uniform(2, 3, (45, 70)), rng.random((45, 70)) < 0.02
    filled = fill_gaps(np.where(known, values, np.nan), known)
    np.testing.assert_allclose(filled[known], values[known], rtol=1e-5)
    assert filled.min() > 2 - 1e-4 and filled.max() < 3 + 1e-4


def test_the_spatial_order_visits_each_octant_whole():
    points_m = np.random.default_rng(5).uniform(0, 8, (2000, 3))
    octants = (points_m[spatial_order(points_m)] // 4) @ [1, 2, 4]
    assert (np.diff(octants) >= 0).all()


def test_a_timed_stage_leaves_the_time_that_it_was_asked_to(monkeypatch):
    clock = SimpleNamespace(now_s=0.0)
    monkeypatch.setattr(budgets, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    fractions = []
    for fraction in budgets.Budget(100.0, lambda *_: None).steps("", 1.0, None, 3.0, 20):
        clock.now_s += 0.1 if fractions else 30  # the first step compiles
        fractions.append(fraction)
    assert clock.now_s == pytest.approx(100 - 3 - 20 * 0.1, abs=0.11)
    assert fractions == sorted(fractions) and fractions[2] < 0.01 and fractions[-1] > 0.99
    assert not list(budgets.Budget(clock.now_s + 1, lambda *_: None).steps("", 1.0, None, 3.0))


def test_first_gains_follow_the_exposure_of_a_moving_camera():
    from drivesim.demo.log import demo_log
    from drivesim.fitting.gains import first_gains

    gains = np.array([1.0, 1.1, 1.4, 1.3, 0.9, 0.6])
    greys = [capture.load()[..., 1] for capture in demo_log(frames=6, resolution=(240, 96)).images["front"]]
    exposed = [(grey * gain).clip(0, 255).astype(np.uint8) for grey, gain in zip(greys, gains, strict=True)]
    found = first_gains(["front"] * len(exposed), exposed)
    np.testing.assert_allclose(found, gains / gains.mean(), rtol=0.03)
    np.testing.assert_allclose(first_gains(["front"] * 3, [np.zeros((20, 20), np.uint8)] * 3), 1)
