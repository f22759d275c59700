"""A detector's runs over simulated and real drives. Each is kept as it ends, so that a stopped test resumes."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from drivesim.errors import InputError
from drivesim.evaluate.perception.detections import Detection, Detections
from drivesim.evaluate.perception.detectors import Detector
from drivesim.evaluate.perception.lidar import detect_in_scans
from drivesim.evaluate.perception.sample import Sample
from drivesim.files import atomic_file
from drivesim.jobs import Job, Needs, Pool, Report, fingerprint
from drivesim.jobs.needs import UNKNOWN
from drivesim.render.observe import observe
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.state.frame import Scan
from drivesim.state.weather import Weather
from drivesim.state.world import WorldState

_JSON = TypeAdapter(Detections)
_FILE = "detections.json"


def frames_among(scene: Scene, wanted: Iterable[int] | None) -> list[int]:
    logged = list(scene.recording.frames)
    wanted = wanted if isinstance(wanted, range) else set(logged if wanted is None else wanted)
    if not (numbers := [number for number in logged if number in wanted]):
        raise InputError(f"the scene has none of those frames; its frames are {logged[0]} to {logged[-1]}")
    return numbers


def sample_of(
    frame: int, first: bool, state: WorldState, rig: Rig, images: dict[str, np.ndarray], scans: dict[str, Scan]
) -> Sample:
    times_s = {name: state.time_of(name) for name in rig.sensors}
    return Sample(frame, first, state.time_s, rig, images, scans, times_s, state.ego)


def simulated(
    scene: Scene,
    rig: Rig,
    frames: Sequence[int],
    weather: Weather | None,
    shift_m: float,
    seed: int,
    device: str = "cpu",
) -> Iterator[Sample]:
    for number in frames:
        frame = observe(scene, scene.logged_state(number, shift_m), rig, weather, seed, device=device)
        scans = {lidar.name: frame.sweeps[lidar.name].scan(lidar) for lidar in rig.lidars}
        yield sample_of(number, number == frames[0], frame.state, rig, frame.images, scans)


@dataclass(frozen=True)
class Drive:
    stage: str  # as progress calls it
    samples: Callable[[], Iterable[Sample]]
    inputs: object  # all that decides them


class Runs:
    """`folder` keeps each drive's detections under a fingerprint of all that they depend on."""

    def __init__(self, detector: Detector, folder: Path, trial: Sample, device: str) -> None:
        self._detector, self._folder, self._rig, self._device = detector, folder, trial.rig, device
        self._used: list[Path] = []
        # Nobody knows which weights the user's own code loads, but other weights give another answer.
        self._key = fingerprint(detector.name, detector.fingerprint, None if detector.kind else detector(trial))

    def over(self, drives: Sequence[Drive], frames: int, pool: Pool, report: Report) -> list[Detections]:
        jobs = [Job(drive.stage, index, (self._key, self._device, drive.inputs)) for index, drive in enumerate(drives)]
        needs = Needs.to_draw(self._rig, frames, self._device)
        needs = needs if self._detector.function is detect_in_scans else replace(needs, memory_bytes=UNKNOWN)
        results = list(pool.map(partial(_detect, self._detector, drives, frames), jobs, self._folder, needs, report))
        self._used += results
        return [_read(result) for result in results]

    def finish(self) -> None:
        """The user's own code may change in ways that no fingerprint shows, so a later test runs it afresh."""
        if not self._detector.kind:
            for result in self._used:
                shutil.rmtree(result, ignore_errors=True)


def _detect(detector: Detector, drives: Sequence[Drive], frames: int, index: int, folder: Path, report: Report) -> None:
    found: dict[int, list[Detection]] = {}
    for sample in drives[index].samples():
        report(drives[index].stage, len(found) / frames)
        found[sample.frame] = detector(sample)
    with atomic_file(folder / _FILE) as draft:
        draft.write_bytes(_JSON.dump_json(found))


def _read(result: Path) -> Detections:
    try:
        return _JSON.validate_json((result / _FILE).read_bytes())
    except FileNotFoundError, ValidationError:
        shutil.rmtree(result)
        raise InputError(f"{result}: held damaged detections, and is now removed; run the test again") from None
