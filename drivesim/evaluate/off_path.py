"""The Nerfbusters protocol: train on one path, and test against the truth on another."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.demo.street import Street
from drivesim.errors import InputError
from drivesim.evaluate.images import ErrorMaps
from drivesim.evaluate.on_path import replay
from drivesim.evaluate.scores import Scores, mean, require_same_drive, split, units
from drivesim.evaluate.visibility import Witness, seen
from drivesim.geometry.poses import invert, transform
from drivesim.logs.log import Log
from drivesim.render.camera import render_depth
from drivesim.scene.graph import Scene
from drivesim.sensors.camera import Camera

MASKS = ("frustum", "unoccluded")
SCORES = (
    *("psnr_db", "ssim", "coverage", "seen_share", "depth_median_m", "depth_rmse_m", "disparity_mae_per_m"),
    *("normal_mean_deg", "normal_median_deg", "normal_under_30_share"),
)


def evaluate_off_path(
    scene: Scene, log: Log, street: Street, *, shifts_m: Sequence[float] = (2.0, 4.0)
) -> dict[str, Any]:
    """A demo scene against its street, on its path and at each shift to the left. See docs/reference/evaluation.md.

    `log` gives the true rig and times. Its cameras are taken to be those that the scene was trained on.
    """
    require_same_drive(scene.recording, log)
    if not np.isfinite(shifts_m).all():
        raise InputError(f"shifts must be finite, not {list(shifts_m)}")
    chosen, cameras = split(scene.recording), [camera for camera in log.rig.cameras if camera.name in log.images]
    training_s = [log.frames[frame] for frame in scene.recording.frames if frame not in scene.recording.held_out]
    witnesses = parallel_map(lambda pair: Witness.of(street, *pair), [(c, t) for t in training_s for c in cameras])
    views = [(camera, frame, log.frames[frame]) for frame in chosen["frames"] for camera in cameras]
    results: dict[str, list[dict[str, Any]]] = {mask: [] for mask in MASKS}
    for shift_m in dict.fromkeys([0.0, *map(float, shifts_m)]):
        rows = parallel_map(partial(_score_view, scene, street, witnesses, shift_m), views)
        for mask, found in results.items():
            found.append({"shift_m": shift_m, **mean([row[mask] for row in rows], SCORES)})
            on_path_db, here_db = found[0]["psnr_db"], found[-1]["psnr_db"]
            found[-1]["lost_db"] = None if on_path_db is None or here_db is None else on_path_db - here_db
    return {
        "log": log.name,
        "split": chosen,
        "cameras": {camera.name: {"width_px": camera.width_px, "height_px": camera.height_px} for camera in cameras},
        **results,
        "units": units(SCORES) | {"shift_m": "m", "lost_db": "dB"},
    }


def _score_view(
    scene: Scene, street: Street, witnesses: Sequence[Witness], shift_m: float, view: tuple[Camera, int, float]
) -> dict[str, Scores]:
    camera, frame, time_s = view
    rendered = replay(scene, camera.name, frame, shift_m)
    state, (refined,) = rendered.state, scene.rig.select([camera.name]).cameras
    # The scene's world is off from the street's by the log's pose errors, so each side moves from its own ego.
    logged_from_shifted = invert(scene.recording.ego.at(state.time_s)) @ state.ego.at(state.time_s)
    world_from_ego = street.ego.at(time_s) @ logged_from_shifted
    world_from_camera, hits = world_from_ego @ camera.ego_from_sensor, street.view(camera, world_from_ego, time_s)
    rays, solid = camera.unproject(camera.pixel_centres_px()), np.isfinite(hits.depth_m)
    points_m = transform(world_from_camera, rays[solid] * hits.depth_m[solid, None])
    masks = np.zeros((len(MASKS), *solid.shape), bool)
    masks[:, solid] = seen(street, witnesses, points_m, hits.instances[solid], time_s)

    errors = ErrorMaps.between(street.image(camera, world_from_ego, time_s), rendered.images[camera.name])
    depth_m = render_depth(scene, state, refined)
    cosines = (normals(refined, depth_m) * (hits.normals @ world_from_camera[:3, :3])).sum(-1)
    angles_deg = np.degrees(np.arccos(cosines.clip(-1, 1)))
    return {
        name: masked_scores(visible, errors, hits.depth_m, depth_m, angles_deg)
        for name, visible in zip(MASKS, masks, strict=True)
    }


def normals(camera: Camera, depth_m: np.ndarray) -> np.ndarray:
    """Unit normals that face the camera, in its axes, by central differences. NaN beside the sky."""
    points_m = camera.unproject(camera.pixel_centres_px()) * np.where(np.isfinite(depth_m), depth_m, np.nan)[..., None]
    across = np.cross(*np.gradient(points_m, axis=(0, 1)))
    return across / np.maximum(np.linalg.norm(across, axis=-1, keepdims=True), 1e-30)


def masked_scores(
    visible: np.ndarray, errors: ErrorMaps, true_m: np.ndarray, depth_m: np.ndarray, angles_deg: np.ndarray
) -> Scores:
    """On the visible pixels where the scene has a surface. Deleting geometry shrinks that mask; coverage shows it."""
    mask = visible & np.isfinite(depth_m)
    scores = {"seen_share": visible.mean(), **errors.scores(mask)}
    if visible.any():
        scores["coverage"] = mask.sum() / visible.sum()
    if mask.any():
        true_m, depth_m = true_m[mask], depth_m[mask]
        scores["depth_median_m"] = np.median(abs(depth_m - true_m))
        scores["depth_rmse_m"] = np.sqrt(np.mean((depth_m - true_m) ** 2))
        scores["disparity_mae_per_m"] = np.mean(abs(1 / depth_m - 1 / true_m))
    if len(angles_deg := angles_deg[mask & ~np.isnan(angles_deg)]):
        scores["normal_mean_deg"], scores["normal_median_deg"] = angles_deg.mean(), np.median(angles_deg)
        scores["normal_under_30_share"] = np.mean(angles_deg < 30)
    return scores
