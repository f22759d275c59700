"""Fitting as much of a log as is held in memory at once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from drivesim.compute import buffers
from drivesim.compute.gpu import choice
from drivesim.fitting.alignment import Alignment
from drivesim.fitting.assembly import assemble, cost_in_steps
from drivesim.fitting.budget import Budget
from drivesim.fitting.evidence import Evidence, in_memory
from drivesim.fitting.free_space import FreeSpace
from drivesim.fitting.gardener import Gardener
from drivesim.fitting.glimpses import watched
from drivesim.fitting.kernels.photometric import MIN_WIDTH_PX
from drivesim.fitting.lidar import LidarFit
from drivesim.fitting.restore.diagnosis import diagnose
from drivesim.fitting.seeding.lidar import seed_lidar
from drivesim.fitting.seeding.visual import seed_visual
from drivesim.fitting.terrain import fit_terrain
from drivesim.fitting.visual import VisualFit
from drivesim.logs.log import Log
from drivesim.scene.graph import Scene
from drivesim.scene.snapping import snap

_ENOUGH_PASSES = 400  # over the photos: by default, a short log stops here and does not use up its minutes
_PHOTO_STEPS_PER_SCAN_STEP = 4
_RESERVE_S = 3.0  # to finish, save and exit


@dataclass(frozen=True)
class Settings:
    """All that decides a fit, other than its log and its deadline."""

    held_out: frozenset[int]
    degradations: Mapping[str, bool]
    seed: int
    steps: int | None  # None runs until the deadline
    stops_early: bool  # once more steps would gain nothing
    image_scale: float
    device: str = "cpu"

    def scaled(self, log: Log) -> Log:
        return log.scaled(self.image_scale, MIN_WIDTH_PX)


def fit_stretch(log: Log, settings: Settings, budget: Budget, aligned: Alignment | None = None) -> Scene:
    """Poses, calibration and tracks are refined first, unless they are given as `aligned`."""
    logged, scale = log.rig, settings.image_scale
    with threadpool_limits(1):  # BLAS threads would spin on the cores that the kernels need
        budget.stage("Reading the log" + (f", with images at {scale:.0%} of their size" if scale < 1 else ""), 0.01)
        log = in_memory(settings.scaled(log))
        budget.stage("Placing the measurements" if aligned else "Refining poses", 0.02)
        evidence = diagnose(log, settings.held_out, settings.degradations, aligned)
        del log
        steps = _ENOUGH_PASSES * len(evidence.photos) if settings.stops_early else settings.steps
        scene = _fit(
            evidence, budget, steps, np.random.default_rng(settings.seed), choice.torch_device(settings.device)
        )
    buffers.release()
    if scale < 1:
        restored = (
            c.resized(own.width_px, own.height_px) for c, own in zip(scene.rig.cameras, logged.cameras, strict=True)
        )
        scene = replace(scene, recording=replace(scene.recording, rig=replace(scene.rig, cameras=tuple(restored))))
    return scene


def _fit(evidence: Evidence, budget: Budget, steps: int | None, rng: np.random.Generator, device: str | None) -> Scene:
    budget.stage("Seeding", 0.03)
    terrain, space = fit_terrain(evidence), FreeSpace(evidence)
    lidar = LidarFit(evidence, seed_lidar(evidence, terrain, space))
    visual = VisualFit(evidence, seed_visual(evidence, terrain), Gardener(evidence, space))
    if lidar.targets:
        scan_steps = steps and steps // _PHOTO_STEPS_PER_SCAN_STEP
        lidar.run(budget.steps("Fitting scans", 0.07, scan_steps, _RESERVE_S), rng, device)
    fractions = budget.steps("Fitting images", 1 - budget.done, steps, _RESERVE_S, cost_in_steps(evidence))
    visual.run(watched(visual, fractions), rng, device)
    return snap(assemble(evidence, terrain, visual, lidar))
