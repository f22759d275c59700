"""What all scores share: their units, their mean, and the frames that they are taken on."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from drivesim.errors import InputError
from drivesim.logs.log import Log
from drivesim.scene.graph import Recording

Scores = dict[str, float]  # a score that is not defined for a frame is left out
Means = dict[str, float | None]

# Each score's title and unit.
METRICS = {
    "psnr_db": ("PSNR", "dB"),
    "ssim": ("SSIM", "1"),
    "movers_psnr_db": ("PSNR on movers", "dB"),
    "movers_ssim": ("SSIM on movers", "1"),
    "movers_share": ("Pixels on movers", "share"),
    "flicker_levels": ("Flicker", "levels of 255"),
    "lpips": ("LPIPS (VGG)", "1"),
    "movers_lpips": ("LPIPS (VGG) on movers", "1"),
    "range_median_m": ("Median range error", "m"),
    "chamfer_m": ("Chamfer distance", "m"),
    "fscore_10cm": ("F-score at 10 cm", "1"),
    "intensity_rmse": ("Intensity RMSE", "full scale"),
    "returns_ratio": ("Returns", "rendered / real"),
    "drop_accuracy": ("Ray-drop accuracy", "share"),
    "dropped_share": ("Rays dropped in the log", "share"),
    "coverage": ("Coverage", "share"),
    "seen_share": ("Pixels seen", "share"),
    "depth_median_m": ("Median depth error", "m"),
    "depth_rmse_m": ("Depth RMSE", "m"),
    "disparity_mae_per_m": ("Disparity MAE", "1/m"),
    "normal_mean_deg": ("Mean normal error", "degrees"),
    "normal_median_deg": ("Median normal error", "degrees"),
    "normal_under_30_share": ("Normals within 30 degrees", "share"),
}

_SAME_TIME_S = 0.002
_POSE_ERROR_M, _POSE_DRIFT = 1.0, 0.1  # far more than refining the poses ever moves them


def units(keys: Iterable[str]) -> dict[str, str]:
    return {key: METRICS[key][1] for key in keys}


def mean(rows: Sequence[Mapping[str, float]], keys: Iterable[str]) -> Means:
    """Each score's mean over the rows that have it. None, which JSON can hold, if none does or it is not finite."""
    means = {key: np.mean([row[key] for row in rows if key in row] or np.nan) for key in keys}
    return {key: float(value) if np.isfinite(value) else None for key, value in means.items()}


def split(recording: Recording) -> dict[str, Any]:
    frames, total = list(recording.held_out or recording.frames), len(recording.frames)
    if recording.held_out:
        return {"name": "held-out", "frames": frames, "note": f"Held out: {len(frames)} of {total} frames."}
    note = f"All {total} frames. None was held out, so these scores show the fit and overstate how new views look."
    return {"name": "training", "frames": frames, "note": note}


def require_same_drive(recording: Recording, log: Log) -> None:
    if cause := _difference(recording, log):
        raise InputError(f"{log.name}: is not the log that the scene was made from: {cause}")


def _difference(recording: Recording, log: Log) -> str | None:
    if log.name != recording.name:
        return f"that was named {recording.name}"
    if missing := [frame for frame in recording.frames if frame not in log.frames]:
        return f"it lacks {len(missing)} of the scene's {len(recording.frames)} frames, first of all {missing[0]}"
    if unknown := [name for name in (*log.images, *log.scans) if name not in recording.rig.sensors]:
        return f"the scene has no sensor named {', '.join(unknown)}"
    for theirs, ours in zip(_sizes(log, log), _sizes(recording, log), strict=True):
        if theirs != ours:
            return f"{theirs}, but in the scene {ours}"
    # Clocks and worlds are compared from the scene's first frame, since a log may have been cut.
    times_s = np.array([(time_s, log.frames[frame]) for frame, time_s in recording.frames.items()]).T
    if (late_s := np.ptp(times_s[0] - times_s[1])) > _SAME_TIME_S:
        return f"its frames' times differ by up to {late_s:.3f} s"
    poses = recording.ego.at(times_s[0]), log.ego.at(times_s[1])
    ours_m, theirs_m = ((p[:, :3, 3] - p[0, :3, 3]) @ p[0, :3, :3] for p in poses)
    apart_m, driven_m = np.linalg.norm(ours_m - theirs_m, axis=1).max(), np.linalg.norm(np.diff(ours_m, axis=0), axis=1)
    if apart_m > _POSE_ERROR_M + _POSE_DRIFT * driven_m.sum():
        return f"its car takes another path, up to {apart_m:.1f} m away"
    return None


def _sizes(source: Log | Recording, log: Log) -> list[str]:
    """Of the sensors that have data in `log`."""
    cameras = {c.name: f"{c.name} has {c.width_px} x {c.height_px} pixels" for c in source.rig.cameras}
    sizes = cameras | {lidar.name: f"{lidar.name} has {lidar.beams} beams" for lidar in source.rig.lidars}
    return [sizes[name] for name in (*log.images, *log.scans)]
