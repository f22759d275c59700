"""The rasteriser against the dense reference and closed forms.

Each channel count, degree and mode compiles its own kernels, so the tests keep to a few of them.
"""

import enum
import inspect
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import drivesim
from drivesim.raster import reference

GAUSSIANS = ("means", "quats", "scales", "opacities", "colors")
LEARNED = (*GAUSSIANS, "viewmats", "backgrounds")
HARMONIC = {"sh_degree": 3, "render_mode": "RGB+ED", "rasterize_mode": "antialiased"}


def cloud(count, width=45, height=37, cameras=1, colour_shape=(3,), seed=0):
    """Arguments for Gaussians in and around the view of cameras that stand near the origin and look along z."""
    rng = np.random.default_rng(seed)
    views = np.tile(np.eye(4), (cameras, 1, 1))
    views[:, :3, :3] = Rotation.from_rotvec(rng.normal(0, 0.1, (cameras, 3))).as_matrix()
    views[:, :3, 3] = rng.normal(0, 0.2, (cameras, 3))
    intrinsics = np.array([[40, 0, 0.45 * width], [0, 36, 0.6 * height], [0, 0, 1]])
    slopes = rng.uniform(-1, 1, (count, 2)) * [width / 60, height / 60]
    arrays = {
        "means": np.c_[slopes, np.ones(count)] * rng.uniform(2, 9, (count, 1)),
        "quats": rng.normal(size=(count, 4)),
        "scales": np.exp(rng.normal(-1.7, 0.7, (count, 3))),
        "opacities": rng.uniform(0, 1, count),
        "colors": rng.uniform(-1, 1, (count, *colour_shape)),
        "viewmats": views,
        "Ks": np.tile(intrinsics, (cameras, 1, 1)),
        "backgrounds": rng.uniform(0, 1, (cameras, colour_shape[-1])),
    }
    return {name: torch.tensor(array).float() for name, array in arrays.items()} | {"width": width, "height": height}


def on_axis(depths_m, opacities, scale_m=0.2):
    """Round white Gaussians on black, all centred on pixel (20, 10)."""
    count = len(depths_m)
    return cloud(count) | {
        "means": torch.tensor([[0.0, 0, depth_m] for depth_m in depths_m]),
        "scales": torch.full((count, 3), scale_m),
        "opacities": torch.tensor(opacities),
        "colors": torch.ones(count, 3),
        "viewmats": torch.eye(4)[None],
        "Ks": torch.tensor([[[50.0, 0, 20.5], [0, 50, 10.5], [0, 0, 1]]]),
        "backgrounds": None,
    }


def doubled(arguments):
    return {name: value.double() if torch.is_tensor(value) else value for name, value in arguments.items()}


def leaves(arguments):
    return {name: arguments[name].detach().requires_grad_() for name in LEARNED if arguments[name] is not None}


def draw(arguments, rasterize=drivesim.rasterize):
    return torch.cat(rasterize(**arguments)[:2], -1)


def differentiate(arguments, rasterize=drivesim.rasterize, mask=1):
    """The picture, alpha last, and the gradients of a random weighting of it."""
    inputs = leaves(arguments)
    picture = draw(arguments | inputs, rasterize)
    weights = torch.randn(picture.shape, generator=torch.Generator().manual_seed(0)) * mask
    gradients = torch.autograd.grad((picture * weights).sum(), inputs, materialize_grads=True)
    return {"picture": picture.detach() * mask, **gradients}


def assert_matches_reference(arguments, tolerance=2e-4):
    # Where a splat sits on one of gsplat's thresholds, rounding decides. A second difference finds those pixels.
    exact = doubled(arguments)
    low, middle, high = (
        draw(exact | {"opacities": exact["opacities"] * factor}, reference.rasterize) for factor in (0.9999, 1, 1.0001)
    )
    smooth = ((low + high - 2 * middle).abs() < 1e-5).all(-1, keepdim=True)
    assert smooth.float().mean() > 0.9
    ours, theirs = differentiate(arguments, mask=smooth), differentiate(exact, reference.rasterize, smooth)
    assert theirs["means"].any()
    for name, expected in theirs.items():
        scale = float(expected.abs().max())
        np.testing.assert_allclose(ours[name], expected, rtol=tolerance, atol=tolerance * scale + 1e-6, err_msg=name)


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, check_dtype=False)


def test_one_gaussian_has_the_closed_form():
    arguments = on_axis([4.0], [0.8])
    inputs = leaves(arguments)
    rows, columns = np.mgrid[:37, :45]
    expected = 0.8 * np.exp(-0.5 * ((columns - 20) ** 2 + (rows - 10) ** 2) / ((50 * 0.2 / 4) ** 2 + 0.3))
    expected[expected < 1 / 255] = 0
    for rasterize in (drivesim.rasterize, reference.rasterize):
        colours, alphas, meta = rasterize(**arguments | inputs)
        assert (colours.shape, alphas.shape) == ((1, 37, 45, 3), (1, 37, 45, 1))
        assert meta == {"width": 45, "height": 37, "n_cameras": 1}
        np.testing.assert_allclose(torch.cat([colours, alphas], -1)[0].detach(), np.dstack([expected] * 4), atol=1e-5)
        [by_opacity] = torch.autograd.grad(alphas.sum(), inputs["opacities"])
        assert by_opacity.item() == pytest.approx(expected.sum() / 0.8, rel=1e-4)


@pytest.mark.parametrize(
    ("count", "width", "height"), [(1, 5, 3), (15, 1, 1), (16, 32, 32), (17, 33, 65), (203, 71, 37), (700, 18, 13)]
)
def test_any_count_and_image_size(count, width, height):
    arguments = cloud(count, width, height)
    arguments["scales"] *= 3 if count < 16 else 1
    arguments["opacities"] *= 0.1 if count > 500 else 1  # so that a long list is blended to its end
    assert_matches_reference(arguments)


@pytest.mark.parametrize(
    "options",
    [{"near_plane": 4.0, "far_plane": 7.0}, {"near_plane": 0.0, "eps2d": 0.0}, {"eps2d": 2.0}, {"radius_clip": 5.5}],
    ids=str,
)
def test_clipping_and_blur(options):
    assert_matches_reference(cloud(90) | options)


@pytest.mark.parametrize("render_mode", ["D", "ED", "RGB+D", "RGB+ED"])
def test_harmonics_antialiasing_and_depth(render_mode):
    # There are more coefficients than the degree uses, as while training raises it.
    assert_matches_reference(cloud(75, cameras=2, colour_shape=(25, 3)) | HARMONIC | {"render_mode": render_mode})


@pytest.mark.parametrize(("shape", "options"), [((3,), {}), ((16, 3), HARMONIC)])
def test_each_camera_may_have_its_own_colours_and_intrinsics(shape, options):
    arguments = cloud(40, cameras=3, colour_shape=shape)
    arguments["colors"] = torch.stack([arguments["colors"].roll(k, 0) for k in range(3)])
    arguments["Ks"][1, :2] *= 1.3
    assert_matches_reference(arguments | options)


def test_more_channels_than_one_pass_takes():
    assert_matches_reference(cloud(40, colour_shape=(11,)))


def test_alpha_is_capped_and_the_splat_that_would_end_a_pixel_is_left_out():
    for opacities, alpha in (([1.0], 0.999), ([1.0, 0.95], 0.999), ([0.98, 0.98, 0.98, 0.5], 1 - 0.02**2)):
        centre = draw(on_axis(range(3, 3 + len(opacities)), opacities))[0, 10, 20]
        np.testing.assert_allclose(centre, alpha, atol=5e-6)


def test_opaque_stacks():
    arguments = cloud(150)
    arguments["scales"] *= 4
    arguments["opacities"] = torch.tensor([1.0, 0.97, 1.2]).repeat(50)
    assert_matches_reference(arguments)


def test_equal_depths_blend_in_the_order_given():
    assert_matches_reference(on_axis([4.0] * 20, [0.2] * 20) | {"colors": cloud(20)["colors"]})


def test_gaussians_all_around_the_camera():
    arguments = cloud(300)
    arguments["means"] = 3 * torch.randn(300, 3, generator=torch.Generator().manual_seed(1))
    arguments["scales"] *= 2
    arguments["opacities"] *= 0.3
    assert_matches_reference(arguments)


@pytest.mark.parametrize("scales_m", [(8, 1e-3, 1e-3), (0.5, 0.5, 0), (1e-6, 1e-6, 1e-6), (300, 100, 200)], ids=str)
def test_needles_discs_specks_and_huge_splats(scales_m):
    arguments = cloud(21, 101, 70)
    assert_matches_reference(arguments | {"scales": torch.tensor(scales_m).float().repeat(21, 1)}, 1e-3)


def many():
    """Enough for several jobs. Most are behind the camera, which keeps the reference quick."""
    arguments = cloud(40_003, 40, 35)
    arguments["means"][torch.arange(40_003) % 177 > 0, 2] = -20
    arguments["means"][-3:, 2] = torch.tensor([2.0, 3, 4])
    return arguments


def test_more_gaussians_than_one_job():
    assert_matches_reference(many())


def test_the_same_bytes_again_and_on_any_number_of_threads(tmp_path):
    arguments = cloud(40_003, 150, 70)
    arguments["opacities"] *= 0.05
    first = differentiate(arguments)
    differentiate(many())  # leaves other values in the scratch memory
    assert_same(differentiate(arguments), first)

    torch.save(arguments, tmp_path / "in.pt")
    script = "import torch, test_rasterize as t; torch.save(t.differentiate(torch.load('in.pt')), 'out.pt')"
    environment = os.environ | {"NUMBA_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert_same(torch.load(tmp_path / "out.pt"), first)


@pytest.mark.parametrize("count", [0, 20])
@pytest.mark.parametrize(("shape", "options"), [((3,), {}), ((16, 3), HARMONIC)])
def test_nothing_in_view_leaves_the_background(count, shape, options):
    arguments = cloud(count, colour_shape=shape) | options
    results = differentiate(arguments | {"means": -arguments["means"]})
    assert (results["picture"][..., :3] == arguments["backgrounds"]).all()
    assert not results["picture"][..., 3:].any()
    assert not any(results[name].any() for name in (*GAUSSIANS, "viewmats"))


@pytest.mark.parametrize(("shape", "options"), [((3,), {}), ((16, 3), HARMONIC)])
@pytest.mark.parametrize(
    ("name", "value"),
    [(name, value) for name in GAUSSIANS for value in (math.nan, math.inf, -math.inf)]
    + [("quats", 0.0), ("opacities", -1.0)],
)
def test_a_broken_gaussian_is_left_out(name, value, shape, options):
    arguments, broken = cloud(50, colour_shape=shape) | options, torch.arange(50) % 7 == 0
    expected = differentiate(arguments | {"opacities": arguments["opacities"] * ~broken})
    rows = arguments[name].view(50, -1)
    for row in broken.nonzero()[:, 0]:
        rows[row, slice(None) if value == 0 else row % rows.shape[1]] = value
    assert_same(differentiate(arguments), expected)


@pytest.mark.parametrize("name", ["means", "quats", "scales", "opacities"])
def test_geometry_of_any_magnitude_gives_finite_results(name):
    for seed in range(20):
        arguments, rng = cloud(60, seed=seed), np.random.default_rng(seed)
        rows = arguments[name].view(60, -1)[::2]
        rows *= torch.tensor(10 ** rng.uniform(-44, 38, (30, rows.shape[1] if seed % 2 else 1))).float()
        results = differentiate(arguments)
        assert results["picture"].isfinite().all()
        assert 0 <= results["picture"][..., -1].min() <= results["picture"][..., -1].max() <= 1
        assert all(results[other][1::2].isfinite().all() for other in GAUSSIANS)
        assert results["viewmats"].isfinite().all()


def test_strided_and_float64_input():
    arguments = cloud(37)
    expected = differentiate(arguments)
    strided = {name: torch.stack([arguments[name]] * 2, -1)[..., 1] for name in (*LEARNED, "Ks")}
    assert_same(differentiate(arguments | strided), expected)
    results = differentiate(doubled(arguments))
    assert results["means"].dtype == torch.float64
    assert_same(results, expected)


def test_passes_may_overlap_and_repeat():
    scenes = [cloud(60, seed=seed) for seed in range(3)]
    inputs = list(map(leaves, scenes))

    def loss(k):
        return draw(scenes[k] | inputs[k]).square().sum()

    expected = [torch.autograd.grad(loss(k), inputs[k]) for k in range(3)]
    losses = [loss(k) for k in range(3)]
    for k in (1, 0, 2, 0):
        assert_same(torch.autograd.grad(losses[k], inputs[k], retain_graph=True), expected[k])


def test_colours_may_be_masked_in_place():
    arguments = cloud(30) | {"backgrounds": None}
    inputs = leaves(arguments)
    expected = torch.autograd.grad(drivesim.rasterize(**arguments | inputs)[0][:, 20:].square().sum(), inputs)
    colours = drivesim.rasterize(**arguments | inputs)[0]
    colours[:, :20] = 0
    assert_same(torch.autograd.grad(colours.square().sum(), inputs), expected)


def test_changing_an_input_before_the_way_back_is_noticed():
    arguments = cloud(30)
    picture = draw(arguments | leaves(arguments))
    arguments["means"] += 1
    with pytest.raises(RuntimeError, match="inplace"):
        picture.sum().backward()


def test_arguments_come_in_gsplats_order():
    arguments = cloud(30)
    required = [arguments[name] for name in (*GAUSSIANS, "viewmats", "Ks", "width", "height")]
    by_position = drivesim.rasterize(*required, 3, 8, 4, 0.1, None, False, 16, arguments["backgrounds"], "RGB")
    assert_same(by_position, drivesim.rasterize(**arguments, near_plane=3, far_plane=8, radius_clip=4, eps2d=0.1))
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]
        for function in (drivesim.rasterize, reference.rasterize)
    )
    assert ours[:-1] == theirs


def test_gsplats_other_options_may_be_given_where_they_change_nothing():
    shutter = enum.Enum("RollingShutterType", ["GLOBAL"]).GLOBAL
    options = {"absgrad": False, "camera_model": "pinhole", "covars": None, "channel_chunk": 4}
    assert_same(draw(cloud(9) | options | {"rolling_shutter": shutter}), draw(cloud(9)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("means", torch.zeros(2, 9, 3)),
        ("means", np.zeros((9, 3))),
        ("means", torch.zeros(9, 3, device="meta")),
        ("quats", torch.zeros(8, 4)),
        ("scales", torch.zeros(9, 2)),
        ("opacities", torch.zeros(9, 1)),
        ("colors", torch.zeros(9, 16, 3)),
        ("viewmats", torch.eye(4)),
        ("viewmats", torch.full((1, 4, 4), math.nan)),
        ("Ks", torch.zeros(2, 3, 3)),
        ("backgrounds", torch.zeros(3)),
        ("width", 0),
        ("height", 10.5),
        ("near_plane", -1),
        ("eps2d", math.nan),
        ("render_mode", "rgb"),
        ("rasterize_mode", "smooth"),
        ("absgrad", True),
        ("camera_model", "fisheye"),
        ("covars", torch.zeros(9, 3, 3)),
        ("rolling_shutter", 0),
        ("background", None),
    ],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(drivesim.InputError, match=name):
        draw(cloud(9) | {name: value})


@pytest.mark.parametrize("change", [{"sh_degree": 4}, {"sh_degree": -1}, {"viewmats": torch.zeros(1, 4, 4)}])
def test_bad_arguments_for_harmonics_are_named(change):
    with pytest.raises(drivesim.InputError, match=next(iter(change))):
        draw(cloud(9, colour_shape=(16, 3)) | HARMONIC | change)
