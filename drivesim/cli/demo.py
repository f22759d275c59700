"""`drivesim demo`"""

import itertools
import json
import os
import shlex
from argparse import Namespace
from pathlib import Path

from drivesim.cli.console import progress
from drivesim.cli.demo_page import page
from drivesim.cli.demo_panels import held_out_psnr_db, panels
from drivesim.cli.outputs import require_writable, writing
from drivesim.demo.layout import LANE_M
from drivesim.demo.log import demo_log, demo_street
from drivesim.files import atomic_file
from drivesim.fitting.reconstruct import reconstruct
from drivesim.logs.log import describe

MINUTES = 1.75  # until the scene is saved; the page comes on top
HOLDOUT = 8
_FITTING = 0.9  # of the progress bar


def run(options: Namespace) -> None:
    folder: Path = options.output
    require_writable(folder / "index.html")
    with progress() as report:
        report("Generating the street", 0)
        log = demo_log()
        scene = reconstruct(
            log,
            minutes=MINUTES,
            holdout=HOLDOUT,
            progress=lambda stage, fraction: report(stage if fraction < 1 else "Saving", _FITTING * fraction),
            started_s=options.started_s,
        )
        scene_path, page_path = _free_names(folder)
        with writing(scene_path):
            scene.save(scene_path)
        street = demo_street(frames=len(log.frames))
        shown = panels(scene, log, street, lambda done: report("Drawing the page", _FITTING + (1 - _FITTING) * done))
        psnr_db = held_out_psnr_db(scene, log)
    nodes = [scene.ground, scene.static, *(actor.node for actor in scene.actors.values())]
    facts = {
        f"PSNR on {len(scene.recording.held_out)} held-out frames": f"{psnr_db:.1f} dB",
        "Gaussians": f"{scene.sky.visual.count + sum(node.visual.count + node.lidar.count for node in nodes):,}",
        "Actors": str(len(scene.actors)),
        f"Drive of {len(log.frames)} frames": f"{describe(log)['distance_m']:.0f} m",
    }
    with writing(page_path), atomic_file(page_path) as partial:
        partial.write_text(page(shown, list(log.frames.values()), facts, _next_steps(scene_path)), "utf-8")
    print(page_path.resolve())


def _free_names(folder: Path) -> tuple[Path, Path]:
    """Nothing is replaced: a second run leaves demo-2.scene and index-2.html."""
    for number in itertools.count(1):
        tag = f"-{number}" if number > 1 else ""
        paths = folder / f"demo{tag}.scene", folder / f"index{tag}.html"
        if not any(map(os.path.lexists, paths)):
            break
    return paths


def _next_steps(scene_path: Path) -> dict[str, str]:
    scene = scene_path.resolve().as_posix()
    return {
        "Drive in this scene": (
            "import drivesim, gymnasium as gym\n\n"
            f'env = gym.make("R3EDrive-v0", scene={json.dumps(scene, ensure_ascii=False)}, weather="fog")\n'
            "obs, info = env.reset(seed=0)\n"
            "obs, reward, terminated, truncated, info = env.step([0.0, 0.3])"
        ),
        "Write the next lane in fog as a KITTI drive, then reconstruct a drive of your own": (
            f"drivesim render {shlex.quote(scene)} -o foggy --shift {LANE_M:g} --weather fog\n\n"
            "drivesim inspect 2011_09_26/2011_09_26_drive_0005_sync\n"
            "drivesim reconstruct 2011_09_26/2011_09_26_drive_0005_sync -o town.scene --minutes 3"
        ),
    }
