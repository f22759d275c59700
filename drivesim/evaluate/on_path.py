"""A scene against its own log."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.errors import InputError
from drivesim.evaluate.images import ErrorMaps, flicker, in_boxes
from drivesim.evaluate.lpips import Lpips
from drivesim.evaluate.scans import drop_scores, scan_scores
from drivesim.evaluate.scores import Scores, mean, require_same_drive, split, units
from drivesim.logs.log import Capture, Log
from drivesim.render.observe import observe
from drivesim.scene.graph import Scene
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import Frame, Scan

IMAGE_SCORES = ("psnr_db", "ssim", "movers_psnr_db", "movers_ssim", "movers_share", "flicker_levels")
LPIPS_SCORES = ("lpips", "movers_lpips")
SCAN_SCORES = (
    *("range_median_m", "chamfer_m", "fscore_10cm", "intensity_rmse", "returns_ratio"),
    *("drop_accuracy", "dropped_share"),
)


def evaluate(
    scene: Scene,
    log: Log,
    *,
    cameras: Sequence[str] | None = None,
    lpips: bool = False,
    progress: Callable[[str, float], None] | None = None,
) -> dict[str, Any]:
    """Scores on the held-out frames, or else on all, in plain JSON types. See docs/reference/evaluation.md."""
    require_same_drive(scene.recording, log)
    log, chosen = log.subset(cameras=cameras), split(scene.recording)
    network, image_keys = (Lpips(), IMAGE_SCORES + LPIPS_SCORES) if lpips else (None, IMAGE_SCORES)
    jobs: list[tuple[str, int, Callable[[], Scores]]] = []
    for camera in scene.rig.cameras:
        images = {c.frame: c for c in log.images.get(camera.name, ()) if c.frame in scene.recording.frames}
        frames = [frame for frame in chosen["frames"] if frame in images]
        jobs += [(camera.name, n, partial(_score_image, scene, camera, images, n, network)) for n in frames]
    for lidar in scene.rig.lidars:
        scans = [capture for capture in log.scans.get(lidar.name, ()) if capture.frame in chosen["frames"]]
        jobs += [(lidar.name, capture.frame, partial(_score_scan, scene, lidar, capture)) for capture in scans]
    if not jobs:
        raise InputError(f"{log.name}: has no sensor data in the scene's {chosen['name']} frames")
    jobs.sort(key=lambda job: job[1])  # so that a long scene's stretches are loaded once

    def work(index: int) -> Scores:
        if progress:
            progress("Scoring", index / len(jobs))
        return jobs[index][2]()

    rows: dict[str, dict[int, Scores]] = {}
    for (name, frame, _), scores in zip(jobs, parallel_map(work, range(len(jobs))), strict=True):
        rows.setdefault(name, {})[frame] = scores

    def summary(name: str, keys: Sequence[str]) -> dict[str, Any]:
        frames = [{"frame": frame, **mean([scores], keys)} for frame, scores in rows[name].items()]
        return {**mean(list(rows[name].values()), keys), "frames": frames}

    return {
        "log": log.name,
        "split": chosen,
        **mean([scores for found in rows.values() for scores in found.values()], image_keys + SCAN_SCORES),
        "cameras": {
            c.name: {"width_px": c.width_px, "height_px": c.height_px, **summary(c.name, image_keys)}
            for c in scene.rig.cameras
            if c.name in rows
        },
        "lidars": {
            lidar.name: {"beams": lidar.beams, "columns": lidar.columns, **summary(lidar.name, SCAN_SCORES)}
            for lidar in scene.rig.lidars
            if lidar.name in rows
        },
        "units": units(image_keys + SCAN_SCORES),
    }


def replay(scene: Scene, sensor: str, frame: int, shift_m: float = 0.0) -> Frame:
    """What `drivesim render` writes for one sensor."""
    return observe(scene, scene.logged_state(frame, shift_m), scene.rig.select([sensor]))


def _score_image(
    scene: Scene, camera: Camera, images: Mapping[int, Capture[np.ndarray]], frame: int, network: Lpips | None
) -> Scores:
    real, rendered = images[frame].load(), replay(scene, camera.name, frame)
    drawn, state = rendered.images[camera.name], rendered.state
    errors, time_s = ErrorMaps.between(real, drawn), state.time_of(camera.name)
    moving = [track for track in state.actors if not scene.actors[track.name].parked]
    movers = in_boxes(camera, state.ego.at(time_s) @ camera.ego_from_sensor, moving, time_s)
    scores = errors.scores() | {f"movers_{key}": value for key, value in errors.scores(movers).items()}
    scores["movers_share"] = movers.mean()
    if network:
        scores |= network.scores(real, drawn, movers)
    if (before := images.get(frame - 1)) is not None:
        scores |= flicker(real, drawn, before.load(), replay(scene, camera.name, before.frame).images[camera.name])
    return scores


def _score_scan(scene: Scene, lidar: Lidar, capture: Capture[Scan]) -> Scores:
    real, drawn = capture.load(), replay(scene, lidar.name, capture.frame).sweeps[lidar.name]
    return scan_scores(real, drawn.scan(lidar)) | drop_scores(lidar, real, drawn)
