"""A GPU on a reconstructed scene: agreement with the CPU, MP/s and rays/s, beside plain gsplat.rasterization.

python benchmarks/gpu.py [SCENE] [--resolution W H]

Without a SCENE it takes the demo's. It exits with 3 if a target for an H100 is missed.
"""

import argparse
import sys
from functools import partial

import numpy as np
import torch
from scipy.spatial.transform import Rotation

import drivesim
from drivesim.compute.gpu import choice
from drivesim.evaluate.gpu.agreement import Figure, frame_figures
from drivesim.evaluate.gpu.speed import millions_per_s, seconds_each
from drivesim.extras import require
from drivesim.raster.gaussian import SH_BAND_0
from drivesim.render.camera import part_poses
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, OPACITY, QUATERNION, SHEEN
from drivesim.sim.default_scene import default_scene

MEGAPIXELS_PER_S, MEGARAYS_PER_S = 270, 22


def gsplat_arguments(scene, frame, camera, device):
    """Every Gaussian that exists at a frame, in the camera's axes. Only the sheen is not turned with it."""
    state, whole = scene.logged_state(frame), scene
    if whole.stretches:
        scene, state = whole.near(state)[0].scene, whole.near(state)[0].state
    nodes = [scene.sky, scene.ground, scene.static, *(scene.actors[track.name].node for track in state.actors)]
    world_from_camera = state.ego.at(state.time_s) @ camera.ego_from_sensor
    poses = part_poses(world_from_camera, [track.path.at(state.time_s) for track in state.actors])
    parts = [(node.visual.at(state.time_s).rows(), pose) for node, pose in zip(nodes, poses, strict=True)]
    for rows, pose in parts:
        if len(rows):
            turned = Rotation.from_matrix(pose[:3, :3]) * Rotation.from_quat(rows[:, QUATERNION], scalar_first=True)
            rows[:, MEAN] = rows[:, MEAN] @ pose[:3, :3].T + pose[:3, 3]
            rows[:, QUATERNION] = turned.as_quat(scalar_first=True)
    rows = torch.from_numpy(np.concatenate([rows for rows, _ in parts]))
    colors = torch.cat([(rows[:, None, COLOUR] - 0.5) / SH_BAND_0, rows[:, SHEEN].reshape(-1, 3, 3).mT], 1)
    tensors = rows[:, MEAN], rows[:, QUATERNION], rows[:, LOG_SCALE].exp(), rows[:, OPACITY].sigmoid(), colors
    view = torch.eye(4)[None], torch.tensor(camera.intrinsics[None], dtype=torch.float32)
    return *(tensor.contiguous().to(device) for tensor in (*tensors, *view)), camera.width_px, camera.height_px


def plain_rates(scene, frames, camera, least_s):
    """MP/s by name."""
    given = [gsplat_arguments(scene, frame, camera, choice.torch_device("cuda")) for frame in frames]
    options = {"near_plane": 0.3, "eps2d": 0.15, "sh_degree": 1, "rasterize_mode": "antialiased"}
    theirs = require("gsplat", "cuda", "this benchmark").rasterization
    for name, function in (
        ("gsplat.rasterization", theirs),
        ("gsplat.rasterization, packed=False", partial(theirs, packed=False)),
        ("drivesim.rasterize", drivesim.rasterize),
    ):
        each_s = seconds_each([partial(function, *arguments, **options) for arguments in given], "cuda", least_s)
        yield name, camera.width_px * camera.height_px / each_s / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scene", nargs="?")
    parser.add_argument("--resolution", nargs=2, type=int, default=(1920, 1080), help="at which the target is judged")
    parser.add_argument("--frames", type=int, default=8, help="how many, spread over the scene")
    parser.add_argument("--weather", nargs="*", default=("fog", "rain", "night,rain"), help="to try besides clear")
    parser.add_argument("--seconds", type=float, default=2.0, help="for each timing")
    options = parser.parse_args()
    choice.choose("cuda")
    print(*choice.gpus(), choice.versions(), sep="\n")
    scene = drivesim.Scene.load(options.scene) if options.scene else default_scene()
    logged = list(scene.recording.frames)
    frames = [logged[k] for k in np.unique(np.linspace(0, len(logged) - 1, options.frames).astype(int))]
    own = scene.rig.select(sensor.name for sensor in (*scene.rig.cameras[:1], *scene.rig.lidars[:1]))
    large, figures = own.resized(*options.resolution), []

    for weather in ("clear", *options.weather):
        found = [[*frame_figures(scene, own, frame, weather, choice.torch_device("cuda"))] for frame in frames]
        worst = [min(alike, key=lambda figure: figure.value) for alike in zip(*found, strict=True)]
        print(*(f"Worst frame of {figure}" for figure in worst), sep="\n", flush=True)
        figures += worst
    for rig in (own, large):
        camera = rig.cameras[0]
        print(f"At {camera.width_px} x {camera.height_px}")
        for weather in (*options.weather, "clear"):
            rates = millions_per_s(scene, rig, frames, "cuda", drivesim.Weather.parse(weather), options.seconds)
            print(f"  observe in {weather}: {rates[0]:.0f} MP/s, {rates[1]:.1f} M rays/s", flush=True)
        for name, rate in plain_rates(scene, frames, camera, options.seconds):
            print(f"  {name}: {rate:.0f} MP/s", flush=True)
    figures.append(Figure("camera", rates[0], MEGAPIXELS_PER_S, " MP/s"))
    figures += [Figure("LiDAR", rates[1], MEGARAYS_PER_S, " M rays/s")] * bool(own.lidars)
    missed = [f"Missed: {figure}" for figure in figures if not figure.passed]
    print(*missed or ["Every target is met"], sep="\n")
    return 3 if missed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except drivesim.InputError as error:
        sys.exit(str(error))
