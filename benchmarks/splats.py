"""Export a scene in each splat format, and compare what comes back, and what a standard renderer draws, with it."""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

import drivesim
from drivesim.geometry.poses import invert
from drivesim.scene.gaussians import LOG_SCALE, MEAN, OPACITY, QUATERNION, SHEEN
from drivesim.scene.splats import SUFFIXES, read_splats
from drivesim.scene.splats.axes import upright_from_file
from drivesim.scene.splats.rows import base_harmonics


def drawn(scene, frame, shift_m=0.0):
    state, camera = replace(scene.logged_state(frame, shift_m), sensor_times_s={}), scene.rig.cameras[0]
    return drivesim.observe(scene, state, scene.rig.select([camera.name])).images[camera.name]


def standard(rows, camera, world_from_ego, mode):
    """With gsplat's defaults."""
    harmonics = np.concatenate([base_harmonics(rows)[:, None], rows[:, SHEEN].reshape(-1, 3, 3).mT], 1)
    view = invert(world_from_ego @ camera.ego_from_sensor) @ upright_from_file()
    shapes = rows[:, MEAN], rows[:, QUATERNION], np.exp(rows[:, LOG_SCALE]), 1 / (1 + np.exp(-rows[:, OPACITY]))
    tensors = (torch.tensor(a, dtype=torch.float32) for a in (*shapes, harmonics, view[None], camera.intrinsics[None]))
    image = drivesim.rasterize(*tensors, camera.width_px, camera.height_px, sh_degree=1, rasterize_mode=mode)[0][0]
    return np.rint(255 * image.numpy().clip(0, 1)).astype(np.uint8)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", help="whose first camera is a pinhole")
    scene = drivesim.Scene.load(parser.parse_args().scene)
    frame, time_s = list(scene.recording.frames.items())[len(scene.recording.frames) // 2]
    wanted = [drawn(scene, frame), drawn(scene, frame, 2.0), *[drawn(replace(scene, exposures={}), frame)] * 2]
    print("| File | MB | Export (s) | Imported (dB) | 2 m to the left | Standard, anti-aliased | Standard, classic |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder, f"scene{suffix}") for suffix in SUFFIXES):
            started_s = time.perf_counter()
            drivesim.export(scene, path, frame=frame)
            cells = [path.suffix, f"{path.stat().st_size / 1e6:.0f}", f"{time.perf_counter() - started_s:.1f}"]
            back, view = (
                drivesim.import_splats(path, like=scene),
                (scene.rig.cameras[0], scene.recording.ego.at(time_s)),
            )
            found = [drawn(back, frame), drawn(back, frame, 2.0)]
            found += [standard(read_splats(path)[0], *view, mode) for mode in ("antialiased", "classic")]
            print(
                "|", " | ".join([*cells, *(f"{cv2.PSNR(*pair):.1f}" for pair in zip(found, wanted, strict=True))]), "|"
            )
