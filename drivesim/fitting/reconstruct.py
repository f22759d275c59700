"""From a log to a scene."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from drivesim.compute.gpu.choice import choose
from drivesim.errors import InputError
from drivesim.fitting.budget import Budget
from drivesim.fitting.kernels.photometric import MIN_WIDTH_PX
from drivesim.fitting.long.plan import image_scale, plan
from drivesim.fitting.stretch import Settings, fit_stretch
from drivesim.jobs import Pool, Report
from drivesim.logs.log import Log
from drivesim.scene.graph import Scene
from drivesim.state.findings import chosen_degradations

DEFAULT_MINUTES = 5.0  # for each stretch


def reconstruct(
    log: Log,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    holdout: int = 0,
    cameras: Sequence[str] | None = None,
    frames: range | None = None,
    boxes: bool = True,
    restore: str | Sequence[str] = "auto",
    seed: int = 0,
    device: str = "cpu",
    progress: Report | None = None,
    started_s: float | None = None,
    pool: Pool | None = None,
    checkpoints: Path | None = None,
) -> Scene:
    """Fit a scene to a log, within `minutes` of `started_s` (monotonic; by default now), or for `steps` photos.

    `holdout=4` leaves out frames 3, 7, 11, ... Only `cameras` are read, though the scene keeps the whole rig. Without
    `boxes`, the log's tracks are ignored and all movers are found in its scans. `restore` is auto, off or the names of
    degradations to take out. `progress` is called with a stage's name and the share of the job done. `device` is
    cpu, cuda or auto.

    A long log is fitted in stretches, on the `pool`. Those that are finished are kept in the folder `checkpoints`, from
    which the same call carries on after a kill.
    """
    _check(minutes, steps, holdout, seed)
    degradations = chosen_degradations(restore)
    started_s, asked_s = time.monotonic() if started_s is None else started_s, time.monotonic()
    device = choose(device, hurried=minutes is not None, elsewhere=bool(pool and pool.cluster))
    started_s += time.monotonic() - asked_s  # a GPU's first use may take longer than the whole job
    log, pool = (log if boxes else replace(log, tracks=None)).subset(frames, cameras), pool or Pool()
    held_out = frozenset(frame for frame in log.frames if holdout and frame % holdout == holdout - 1)
    _check_data(log, held_out)
    scale = image_scale(log, minutes and minutes * (pool.workers or 1))
    settings = Settings(held_out, degradations, seed, steps, minutes is None and steps is None, scale, device)
    stretches = plan(settings.scaled(log), held_out)
    deadline_s = started_s + 60 * (minutes or DEFAULT_MINUTES * len(stretches))
    budget = Budget(deadline_s if steps is None else None, progress or (lambda *_: None))
    if len(stretches) == 1:
        scene = fit_stretch(log, settings, budget)
    else:
        from drivesim.fitting.long.run import fit_long

        scene = fit_long(log, stretches, settings, budget, pool, checkpoints, minutes)
    budget.report("Done", 1.0)
    return scene


def _check(minutes: float | None, steps: int | None, holdout: int, seed: int) -> None:
    if minutes is not None and steps is not None:
        raise InputError("give minutes or steps, not both")
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"minutes is {minutes}, but must be a number above 0")
    for name, value in (("steps", steps or 0), ("holdout", holdout), ("seed", seed)):
        if value < 0:
            raise InputError(f"{name} is {value}, but cannot be negative")


def _check_data(log: Log, held_out: frozenset[int]) -> None:
    if not any(capture.frame not in held_out for captures in log.images.values() for capture in captures):
        cause = "holdout leaves no image to train on" if log.images else "has no camera images to reconstruct from"
        raise InputError(f"{log.name}: {cause}")
    for camera in log.rig.cameras:
        if camera.name in log.images and camera.fisheye:
            raise InputError(f"{log.name}: {camera.name} is a fisheye, which can be rendered but not trained on")
        if camera.name in log.images and min(camera.width_px, camera.height_px) < MIN_WIDTH_PX:
            raise InputError(f"{log.name}: the images of {camera.name} must be at least {MIN_WIDTH_PX} pixels each way")
