"""The GPU's path: on a GPU if there is one, and else in Triton's interpreter with a stand-in for gsplat's kernels."""

import gc
import json
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from importlib import import_module
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("gsplat", reason="needs the cuda extra")
pytest.importorskip("triton", reason="needs the cuda extra")

import gpu_compile
import gpu_stand_in
from scene_by_hand import scene_by_hand
from worlds_by_hand import lattice, node

import drivesim
from drivesim.compute import gpu, instructions
from drivesim.compute.gpu import array, choice, launch, source
from drivesim.compute.gpu.parts import Parts, partwise
from drivesim.compute.planewise import planewise
from drivesim.demo.log import demo_log
from drivesim.evaluate.gpu import agreement, check
from drivesim.evaluate.gpu.sample import sample_scene
from drivesim.fitting.exposure import ExposureFit
from drivesim.fitting.gait import GaitFit
from drivesim.fitting.kernels.photometric import Pulls
from drivesim.fitting.lidar import LidarFit
from drivesim.fitting.optimiser import fetch, stepping
from drivesim.fitting.visual import VisualFit
from drivesim.raster import reference
from drivesim.render import camera as camera_drawing
from drivesim.render.lidar import WORLD, draw_sector, sectors
from drivesim.scene.body import Body
from drivesim.scene.deformation import Deformation
from drivesim.scene.gaussians import Gaussians
from drivesim.sim.env import DriveEnv
from drivesim.state.weather import PRESETS
from drivesim.weather import planes

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LAUNCHES = {}
RECORDING = gpu_compile.recording(launch.jitted, LAUNCHES)
SCENE = sample_scene(400, (45, 37))
BODY = Body(np.random.default_rng(0).integers(256, size=(37, 45, 4), dtype=np.uint8))
SCENE = replace(SCENE, exposures={name: replace(own, body=BODY) for name, own in SCENE.exposures.items()})


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    if DEVICE == "cpu":
        monkeypatch.setitem(sys.modules, "gsplat.cuda._backend", gpu_stand_in.BACKEND)
    monkeypatch.setattr(launch, "jitted", RECORDING)
    monkeypatch.setattr(choice, "_chosen", lambda *_: "cuda")
    monkeypatch.setattr(choice, "torch_device", lambda device: None if device == "cpu" else DEVICE)


@pytest.fixture
def copies(monkeypatch):
    """Moves the work to torch's meta device, which refuses to mix with the host's tensors or to be read.

    Gives the shapes of the copies to the host that were asked for.
    """
    shapes = []

    def download(tensor):
        shapes.append(tuple(tensor.shape))
        return torch.zeros_like(tensor, device="cpu").numpy()

    def run(*arguments, num_warps):
        assert all(isinstance(given, int | float) or given.is_meta for given in arguments)

    monkeypatch.setitem(sys.modules, "gsplat.cuda._backend", gpu_stand_in.BLANK_BACKEND)
    monkeypatch.setattr(launch.Kernel, "_jitted", lambda *_: defaultdict(lambda: run))
    monkeypatch.setattr(array, "download", download)
    monkeypatch.setattr(choice, "torch_device", lambda device: None if device == "cpu" else "meta")
    return shapes


def on_both(function, *arguments):
    with gpu.using(DEVICE):
        found = function(gpu.placed(arguments[0]), *arguments[1:])
    assert gpu.on_device(found)
    return function(*arguments), np.asarray(found)


@planewise
def _every_operation(a, b, setting):
    x, y = a[0], b[0]
    tests = ((x < y) & (x <= 0.5)) | ((x > y) & (y >= setting))
    smooth = np.sqrt(abs(x)) - np.exp(-y) / 3 + np.log2(y**2 + 1) * np.arctan2(x, y) + np.floor(x)
    return smooth, np.where(tests, x, 2.0), np.minimum(x, y), np.maximum(x, y)


def test_both_lowerings_know_the_same_operations_and_treat_nan_alike():
    assert set(instructions.EMITTERS) <= set(source.EXPRESSIONS)
    a, b = np.random.default_rng(0).normal(size=(2, 1, 3, 7)).astype(np.float32)
    a[0, 0, 0] = np.nan
    host, device = on_both(_every_operation, a, b, [0.1, -0.3])
    np.testing.assert_allclose(device, host, rtol=1e-4, atol=1e-4)
    assert np.isfinite(device[1:]).all()


@given(st.integers(0, 999))
def test_a_device_array_does_what_numpy_does(seed):
    rng = np.random.default_rng(seed)
    first, other, mask = *rng.normal(size=(2, 3, 4, 5)).astype(np.float32), rng.random((4, 5)) < 0.5

    def work(values):
        values = np.where(values > other, np.clip(values, -0.5, other[0]), 2 - other / np.maximum(values, 0.1))
        values[1][mask] = 7
        values[2] *= ~mask
        bins = np.clip(abs(values), 0, 3).astype(np.int32)
        sums = np.bincount(bins.ravel(), values.ravel(), 4).take(bins) + values[:, mask].sum()
        return np.concatenate([np.moveaxis(np.stack([sums[0], other[1]], -1), 2, 0), [np.linalg.norm(values, axis=0)]])

    np.testing.assert_allclose(*on_both(work, first), rtol=1e-4, atol=1e-3)


def test_what_a_device_array_cannot_do_is_done_on_a_copy_or_refused():
    with gpu.using(DEVICE):
        values = gpu.placed(np.array([3.0, 1.0, 2.0]))
    assert np.median(values) == 2
    with pytest.raises(TypeError):
        np.copyto(values, 0)


def test_a_resident_array_is_sent_once_and_freed_with_its_original():
    original = np.ones(4)
    with gpu.using(DEVICE):
        assert gpu.resident(original) is gpu.resident(original)
    key = id(original)
    del original
    gc.collect()
    assert key not in gpu._mirrors


@partwise
def _numbered(place, own, items):
    (offset,), (given, found) = own.numbers, own.arrays
    found[place.group, place.lane] = given[place.group, place.lane] + offset
    items[place.item] = place.part


@pytest.mark.parametrize("groups", [[1], [0, 3, 0, 0, 17, 8, 1, 0], [9, 1, 1, 1, 2]])
def test_one_launch_gives_each_part_its_own_arrays(monkeypatch, groups):
    monkeypatch.setattr(launch, "_INTERPRETED_BLOCK", 128)  # as on a GPU, where a part takes several programs
    rng = np.random.default_rng(0)
    given, offsets = [rng.random((count, 16), np.float32) for count in groups], rng.integers(99, size=len(groups))
    with gpu.using(DEVICE):
        found, items = [gpu.zeros((count, 16)) for count in groups], gpu.zeros((16 * sum(groups),))
        _numbered(Parts(groups, [offsets], ([*map(gpu.placed, given)], found)), items)
    for before, offset, after in zip(given, offsets, found, strict=True):
        np.testing.assert_allclose(np.asarray(after), before + offset, rtol=1e-6)
    assert np.array_equal(np.asarray(items), np.repeat(np.arange(len(groups)), 16 * np.array(groups)))


@pytest.mark.parametrize("size", [(9, 14), (8, 15)])
def test_filters_are_opencvs(size):
    rng = np.random.default_rng(0)
    stack = rng.random((3, *size), np.float32)
    image, (x_px, y_px) = stack.transpose(1, 2, 0).copy(), rng.integers(-200, 600, (2, 4, 5)).astype("f4") / 32
    for function, *arguments in (
        (planes.quartered, stack),
        (planes.resized, stack, 31, 20),
        (planes.filtered, stack, rng.random((3, 5))),
        (planes.smeared, stack, (3, 5)),
        (planes.blurred, image, 2.7),
        (planes.halved, image),
        (planes.doubled, image, 2 * size[1] - 1, 2 * size[0]),
        (planes.sampled, image, x_px, y_px),
    ):
        np.testing.assert_allclose(*on_both(function, *arguments), rtol=2e-3, atol=1e-4, err_msg=function.__name__)


def test_rasterize_and_its_gradients_are_the_references():
    generator = torch.Generator().manual_seed(0)
    means, quats, scales, opacities, colors, pulls = (
        torch.rand(shape, generator=generator) for shape in ((41, 3), (41, 4), (41, 3), 41, (41, 5, 3), (21, 35, 5))
    )
    inputs = [4 * means - torch.tensor([2, 2, -1]), quats, 0.3 * scales, opacities, colors - 0.5, torch.eye(4)[None]]
    rest = torch.tensor([[[20.0, 0, 17], [0, 22, 10], [0, 0, 1]]]), 35, 21

    def results(rasterize, device):
        given = [tensor.to(device, copy=True).requires_grad_() for tensor in inputs]
        found = torch.cat(rasterize(*given, *rest, sh_degree=1, render_mode="RGB+D")[:2], -1)
        *gradients, by_view = torch.autograd.grad((found * pulls.to(device)).sum(), given)
        return [tensor.detach().cpu() for tensor in (found, *gradients, by_view[0, :3])]

    with gpu.using(DEVICE):
        found = results(drivesim.rasterize, DEVICE)
    for ours, theirs in zip(found, results(reference.rasterize, "cpu"), strict=True):
        assert (ours - theirs).abs().max() < 1e-3 * theirs.abs().max()


def test_nothing_to_draw_is_an_empty_picture():
    tensors = [torch.zeros(0, *shape, device=DEVICE, requires_grad=True) for shape in ((3,), (4,), (3,), (), (3,))]
    with gpu.using(DEVICE):
        image, alpha, _ = drivesim.rasterize(*tensors, torch.eye(4, device=DEVICE)[None], torch.eye(3)[None], 5, 4)
        sector, nothing = sectors(SCENE.rig.lidars[0])[0], SCENE.static.lidar.take(np.arange(0))
        sweep = draw_sector(sector, WORLD, 0.0, [nothing], [WORLD], sector.unmeasured)
    image.sum().backward()
    assert not (image.any() or alpha.any() or sweep.alpha.any())
    assert tensors[0].grad.shape == (0, 3)


def test_a_policy_may_step_in_inference_mode(copies):
    with torch.inference_mode():
        frame = drivesim.observe(SCENE, SCENE.logged_state(0), device="cuda", tensors=True)
    assert frame.images["front"].shape == (37, 45, 3)


@pytest.mark.parametrize("weather", ["clear", "night,rain,lens_drops=0.1,dirt=0.3,focus_m=0.2,dropped_beams=0.2"])
def test_frames_agree_with_the_cpus(weather):
    verdict = check.judged(agreement.frame_figures(SCENE, SCENE.rig, 1, weather, DEVICE))
    assert not verdict.fault
    assert len(verdict.lines) == 2


@pytest.mark.parametrize("weather", ["clear", "night"])
def test_coarse_levels_and_the_chosen_groups_of_a_deforming_actor_agree_with_the_cpus(monkeypatch, weather):
    """Of the actor's three runs, one is behind the camera, one is finer than its pixels, and one is drawn as it is."""
    car, sides_m = SCENE.actors["car"], (np.arange(32) * 0.06, np.arange(16) * 0.06 + 0.5)
    runs = [node(lattice([x_m], *sides_m), (0.002, 0.04, 0.04), shade=0.9).visual.rows() for x_m in (-60, -4)]
    knots = np.random.default_rng(0).normal(0, 0.3, (4, 2, 2, 2, 4)).astype(np.float32)
    visual = Gaussians.from_rows(np.concatenate([*runs, car.node.visual.rows()]))
    visual = replace(visual, deformation=Deformation(0.0, 0.2, 0.2, 2.0, knots))
    scene = replace(SCENE, actors={"car": replace(car, node=replace(car.node, visual=visual))})
    monkeypatch.setattr(camera_drawing, "draw_camera", spy := Mock(wraps=camera_drawing.draw_camera))
    rig, finer = replace(scene.rig, lidars=()), replace(scene.rig, cameras=scene.rig.scaled(1.25).cameras)
    scene = replace(scene, recording=replace(scene.recording, rig=finer))  # only a coarser camera merges
    assert not check.judged(agreement.frame_figures(scene, rig, 1, weather, DEVICE)).fault
    (*_, fine, coarse), (*_, fine_groups, coarse_groups) = spy.call_args.args[1], spy.call_args.args[-1]
    assert (fine.count, fine_groups.tolist()) == (visual.count, [64, 65])
    assert coarse.count != visual.count and coarse_groups.min() > 0  # the first run has levels too


def stepped(fit, step, device):
    rng = np.random.default_rng(0)
    for count in range(12):
        with stepping([fit], device):
            step(fit, count, lambda *shape: gpu.placed(rng.normal(0, 0.1, shape).astype(np.float32)))
    fetch([fit])
    return fit


@pytest.mark.parametrize("width_px", [45, 131])
def test_exposures_are_fitted_as_on_the_cpu(width_px):
    photos = [Mock(camera=camera, time_s=0.0, gain=1.0) for camera in scene_by_hand().rig.cameras * 2]

    def step(fit, count, noise):
        photo = count % len(photos)
        tone = fit.tone(photo, width_px)
        by_tone, errors = tone[0, 3:] - 0.5 + noise(6, width_px), tone[:, 6:] + noise(8, 3, width_px)
        fit.step(photo, Pulls(None, None, by_tone, errors), 1.0)

    host, device = (stepped(ExposureFit(photos, np.ones(3)), step, place).exposures() for place in (None, DEVICE))
    for name, own in host.items():
        for part in ("settings", "shading", "veils"):
            np.testing.assert_allclose(getattr(device[name], part), getattr(own, part), atol=2e-5)


def test_a_gait_is_fitted_as_on_the_cpu_and_rests_while_its_walker_is_out_of_sight():
    track, rest = (
        replace(SCENE.actors["car"].track, size_m=(0.6, 0.4, 1.0)),
        scene_by_hand().actors["car/1"].node.visual,
    )

    def step(fit, count, noise):
        time_s, seen = 0.07 * (count % 5), count % 3 < 2
        walker = replace(rest, groups=gpu.placed(rest.groups), deformation=fit.deformation)
        gradients = walker.at(time_s).groups - rest.groups + noise(*rest.groups.shape)
        if seen or gpu.current():  # the CPU skips it
            fit.step(time_s, walker, gpu.placed(np.uint16([0xF0F7, 0b1101]) * seen), gradients, 1.0)

    host, device = (stepped(GaitFit(track, np.arange(4) / 10), step, place).deformation for place in (None, DEVICE))
    assert abs(host.knots[..., :3]).max() > 1e-3
    np.testing.assert_allclose(device.knots, host.knots, rtol=1e-3, atol=1e-5)


def test_a_wrong_compositor_fails_the_check(monkeypatch):
    backend = import_module("gsplat.cuda._backend")._C
    right = backend.rasterize_to_pixels_3dgs_fwd
    monkeypatch.setattr(backend, "rasterize_to_pixels_3dgs_fwd", lambda at, *rest: right(at + 0.5, *rest))
    verdict = check.judged(agreement.frame_figures(SCENE, replace(SCENE.rig, lidars=()), 1, "clear", DEVICE))
    assert "disagrees with the CPU on front in clear" in verdict.fault


def test_training_steps_agree_with_the_cpus_and_compile_for_an_h100(tmp_path):
    assert not check.judged(agreement.step_figures(SCENE, DEVICE)).fault
    # The two loops and one kernel of the other kind: all of them would take minutes.
    chosen = {found[0]: found for found in LAUNCHES.values() if found[0] in ("blend", "unblend", "_brightness")}
    (tmp_path / "launches.json").write_text(json.dumps([*chosen.values()]))
    command = sys.executable, gpu_compile.__file__, tmp_path / "launches.json"
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    assert sorted(lines) == ["_brightness sm_90", "blend sm_90", "unblend sm_90"]


@pytest.mark.parametrize("weather", [*PRESETS, "night,snow,lens_drops=0.1,dirt=1,focus_m=0.2,dropped_frames=0.5"])
def test_a_step_of_the_environment_copies_nothing_to_the_host(copies, weather):
    env = DriveEnv(scene_by_hand(), weather=weather, device="cuda", tensors=True)
    env.reset(seed=0)
    observation, *_, info = env.step([0, 0.5])
    assert not copies
    assert info["observed"].is_meta
    for name, space in env.observation_space.items():
        assert observation[name].is_meta
        assert (observation[name].shape, str(observation[name].dtype)) == (space.shape, f"torch.{space.dtype}")


def test_a_jpeg_is_the_one_copy_of_a_frame_and_arrays_are_fetched_unless_tensors_are_asked_for(copies):
    state, camera = SCENE.logged_state(0), replace(SCENE.rig, lidars=())
    drivesim.observe(SCENE, state, camera, drivesim.Weather(jpeg_quality=50), device="cuda", tensors=True)
    assert copies == [(37, 45, 3)]
    frame = drivesim.observe(SCENE, state, device="cuda")
    assert isinstance(frame.images["front"], np.ndarray)
    assert isinstance(frame.sweeps["lidar"].range_m, np.ndarray)


def test_a_training_step_copies_nothing_to_the_host_even_with_a_walker(copies, monkeypatch):
    steps, walkers, gait_step = defaultdict(list), [], GaitFit.step
    monkeypatch.setattr(GaitFit, "step", lambda *given: (walkers.append(given[2].count), gait_step(*given)))
    for fit in (LidarFit, VisualFit):

        def counted(self, *arguments, step=fit._step):
            copies[:] = walkers[:] = []
            step(self, *arguments)
            steps[type(self)].append(([*copies], any(walkers)))

        monkeypatch.setattr(fit, "_step", counted)
    monkeypatch.setattr("drivesim.fitting.stretch.assemble", Mock(side_effect=EOFError))  # no values to go on with
    log = demo_log(frames=4, resolution=(96, 48))
    with pytest.raises(EOFError):
        drivesim.reconstruct(log, steps=4, restore="off", device="cuda")
    assert steps[LidarFit] == [([], True)]
    copied, walked = zip(*steps[VisualFit], strict=True)
    assert copied == ([],) * 4 and any(walked)  # not every photo shows a walker
