"""From a log to a scene."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from drivesim.compute import buffers
from drivesim.errors import InputError
from drivesim.fitting.assembly import assemble, cost_in_steps
from drivesim.fitting.budget import Budget, Progress
from drivesim.fitting.evidence import Evidence, image_scale, in_memory
from drivesim.fitting.free_space import FreeSpace
from drivesim.fitting.gardener import Gardener
from drivesim.fitting.kernels.photometric import MIN_WIDTH_PX
from drivesim.fitting.lidar import LidarFit
from drivesim.fitting.restore.diagnosis import diagnose
from drivesim.fitting.seeding.lidar import seed_lidar
from drivesim.fitting.seeding.visual import seed_visual
from drivesim.fitting.terrain import fit_terrain
from drivesim.fitting.visual import VisualFit
from drivesim.logs.log import Log
from drivesim.scene.graph import Scene
from drivesim.state.findings import chosen_degradations

DEFAULT_MINUTES = 5.0
_ENOUGH_PASSES = 400  # over the photos: by default, a short log stops here and does not use up its minutes
_PHOTO_STEPS_PER_SCAN_STEP = 4
_RESERVE_S = 3.0  # to finish, save and exit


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
    progress: Progress | None = None,
    started_s: float | None = None,
) -> Scene:
    """Fit a scene to a log, within `minutes` of `started_s` (monotonic; by default now), or for `steps` photos.

    `holdout=4` leaves out frames 3, 7, 11, ... Only `cameras` are read, though the scene keeps the whole rig. Without
    `boxes`, the log's tracks are ignored and all movers are found in its scans. `restore` is auto, off or the names of
    degradations to take out. `progress` is called with a stage's name and the share of the job done.
    """
    _check(minutes, steps, holdout, seed)
    degradations = chosen_degradations(restore)
    started_s = time.monotonic() if started_s is None else started_s
    budget = Budget(
        None if steps is not None else started_s + 60 * (minutes or DEFAULT_MINUTES), progress or (lambda *_: None)
    )
    log = log.subset(frames, cameras)
    held_out = frozenset(frame for frame in log.frames if holdout and frame % holdout == holdout - 1)
    _check_data(log, held_out)
    with threadpool_limits(1):  # BLAS threads would spin on the cores that the kernels need
        logged, scale = log.rig, image_scale(log)
        budget.stage("Reading the log" + (f", with images at {scale:.0%} of their size" if scale < 1 else ""), 0.01)
        log = in_memory(log if boxes else replace(log, tracks=None), scale)
        budget.stage("Refining poses", 0.02)
        evidence = diagnose(log, held_out, degradations)
        del log
        if minutes is None and steps is None:
            steps = _ENOUGH_PASSES * len(evidence.photos)
        scene = _fit(evidence, budget, steps, np.random.default_rng(seed))
    buffers.release()
    if scale < 1:
        restored = (
            c.resized(own.width_px, own.height_px) for c, own in zip(scene.rig.cameras, logged.cameras, strict=True)
        )
        scene = replace(scene, recording=replace(scene.recording, rig=replace(scene.rig, cameras=tuple(restored))))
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


def _fit(evidence: Evidence, budget: Budget, steps: int | None, rng: np.random.Generator) -> Scene:
    budget.stage("Seeding", 0.03)
    terrain, space = fit_terrain(evidence), FreeSpace(evidence)
    lidar = LidarFit(evidence, seed_lidar(evidence, terrain, space))
    visual = VisualFit(evidence, seed_visual(evidence, terrain), Gardener(evidence, space))
    if lidar.targets:
        lidar.run(budget.steps("Fitting scans", 0.07, steps and steps // _PHOTO_STEPS_PER_SCAN_STEP, _RESERVE_S), rng)
    visual.run(budget.steps("Fitting images", 1 - budget.done, steps, _RESERVE_S, cost_in_steps(evidence)), rng)
    return assemble(evidence, terrain, visual, lidar)
