"""The order of work: refine each stretch's poses, join those, fit each stretch to them, and join the scenes."""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from drivesim.compute.threads import parallel_map
from drivesim.errors import InputError
from drivesim.fitting.alignment import Alignment
from drivesim.fitting.budget import Budget
from drivesim.fitting.evidence import in_memory
from drivesim.fitting.long.joining import join_scenes
from drivesim.fitting.long.plan import Stretch, pixels_by_frame
from drivesim.fitting.long.poses import join_alignments, load_alignment, parts_of, save_alignment
from drivesim.fitting.restore.diagnosis import align_screened, screen
from drivesim.fitting.stretch import Settings, fit_stretch
from drivesim.jobs import Job, Needs, Pool, Report, checkpoints, fingerprint
from drivesim.jobs.needs import UNKNOWN
from drivesim.logs.log import Log
from drivesim.scene.graph import Scene

_POSES, _SCENE = "poses.npz", "stretch.scene"
_ALIGNING, _FITTING = 0.05, 0.94  # of the progress
_JOINING_S = 1.0  # for each stretch: to read it, and to copy it twice
_BASE_BYTES, _BYTES_PER_PIXEL, _BYTES_PER_RAY = 1e9, 10, 80
_ALIGNING_MEMORY, _ALIGNING_S_PER_FRAME = 0.7, 0.2  # the first as a share of fitting's


@dataclass(frozen=True, eq=False)
class _Task:
    name: str
    log: Log
    settings: Settings
    aligned: Alignment | None = None
    most_s: float | None = None
    ends_s: float = math.inf  # since the epoch, as workers share no other clock


def fit_long(
    log: Log,
    stretches: Sequence[Stretch],
    settings: Settings,
    budget: Budget,
    pool: Pool,
    kept: Path | None,
    minutes: float | None,
) -> Scene:
    """Each stretch's results are kept in the folder `kept`, and taken from there if they already are."""
    logs, starts_s = [log.subset(own.frames) for own in stretches], [log.frames[own.first] for own in stretches]
    tasks = [
        _Task(f"Stretch {k + 1} of {len(logs)}", own, replace(settings, held_out=settings.held_out & set(own.frames)))
        for k, own in enumerate(logs)
    ]
    for own in logs:
        if all(capture.frame in settings.held_out for captures in own.images.values() for capture in captures):
            frames = f"{min(own.frames)}:{max(own.frames) + 1}"
            raise InputError(f"{log.name}: has no image to train on in frames {frames}; reconstruct each side of them")
    budget.report("Reading the log", 0.0)
    # Only a folder that outlasts this call can hold the work on another log.
    contents = parallel_map(fingerprint, logs) if kept else [""] * len(logs)
    memory_bytes = max(_memory_bytes(settings.scaled(own)) for own in logs)
    needs = Needs(memory_bytes if settings.device == "cpu" else UNKNOWN, seconds=60.0)
    # Much of that is Python, so a process for each core is quicker than threads.
    aligning = Needs(_ALIGNING_MEMORY * memory_bytes, _ALIGNING_S_PER_FRAME * len(logs[0].frames), cores=1)

    def reporter(before: float, share: float) -> Report:
        return lambda stage, done: budget.report(stage, before + share * done)

    with nullcontext(kept) if kept else checkpoints(None) as folder:
        keys = [(own, replace(task.settings, steps=0, seed=0)) for own, task in zip(contents, tasks, strict=True)]
        jobs = [Job(f"{task.name}, poses", task, key) for task, key in zip(tasks, keys, strict=True)]
        results = pool.map(_align, jobs, folder, aligning, reporter(0, _ALIGNING))
        scaled = settings.scaled(log)
        joined = join_alignments(scaled, [load_alignment(own / _POSES, scaled.rig) for own in results], starts_s)

        parts = parts_of(joined, log, [(min(own.frames.values()), max(own.frames.values())) for own in logs])
        tasks = _shared_out(tasks, parts, settings.steps, budget, pool.width(len(tasks), needs))
        whole = fingerprint(contents, settings, minutes)  # every stretch has had a say in the poses
        jobs = [Job(task.name, task, whole) for task in tasks]
        files = [own / _SCENE for own in pool.map(_fit, jobs, folder, needs, reporter(_ALIGNING, _FITTING))]
        budget.report("Joining the stretches", _ALIGNING + _FITTING)
        return join_scenes(files, starts_s, joined)


def _memory_bytes(log: Log) -> float:
    rays = sum(lidar.beams * lidar.columns * len(log.scans.get(lidar.name, ())) for lidar in log.rig.lidars)
    return _BASE_BYTES + _BYTES_PER_PIXEL * float(pixels_by_frame(log).sum()) + _BYTES_PER_RAY * rays


def _shared_out(
    tasks: Sequence[_Task], parts: Sequence[Alignment], steps: int | None, budget: Budget, width: int
) -> list[_Task]:
    """Steps go by the number of photos. Time goes in equal turns, and one that overruns takes from the next."""
    photos = np.cumsum([0, *(sum(map(len, task.log.images.values())) for task in tasks)])
    shares = [None] * len(tasks) if steps is None else np.diff(steps * photos // photos[-1]).tolist()
    tasks = [
        replace(task, aligned=part, settings=replace(task.settings, steps=share))
        for task, part, share in zip(tasks, parts, shares, strict=True)
    ]
    if budget.deadline_s is None:
        return tasks
    turn_s = (budget.deadline_s - time.monotonic() - _JOINING_S * len(tasks)) / math.ceil(len(tasks) / width)
    # After a kill the finished ones take no time, and what they leave is not all for the first that follows.
    return [
        replace(task, most_s=1.2 * turn_s, ends_s=time.time() + turn_s * (k // width + 1))
        for k, task in enumerate(tasks)
    ]


def _align(task: _Task, folder: Path, report: Report) -> None:
    report(f"{task.name}: Refining poses", 0.0)
    settings = task.settings
    with threadpool_limits(1):
        log, remedies = screen(in_memory(settings.scaled(task.log)), settings.held_out, settings.degradations)
        save_alignment(align_screened(log, settings.held_out, remedies), folder / _POSES)


def _fit(task: _Task, folder: Path, report: Report) -> None:
    deadline_s = None if task.most_s is None else time.monotonic() + min(task.most_s, task.ends_s - time.time())
    budget = Budget(deadline_s, lambda stage, done: report(f"{task.name}: {stage}", done))
    fit_stretch(task.log, task.settings, budget, task.aligned).save(folder / _SCENE)
