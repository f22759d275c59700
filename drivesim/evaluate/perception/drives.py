"""A detector's runs over simulated and real drives. Each is kept as it ends, so that a stopped test resumes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from drivesim.errors import InputError
from drivesim.evaluate.perception.detections import Detections
from drivesim.evaluate.perception.detectors import Detector
from drivesim.evaluate.perception.sample import Sample
from drivesim.files import atomic_file
from drivesim.jobs.fingerprints import fingerprint
from drivesim.render.observe import observe
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.state.frame import Scan
from drivesim.state.weather import Weather
from drivesim.state.world import WorldState

_JSON = TypeAdapter(Detections)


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
    scene: Scene, rig: Rig, frames: Sequence[int], weather: Weather | None, shift_m: float, seed: int
) -> Iterator[Sample]:
    for number in frames:
        frame = observe(scene, scene.logged_state(number, shift_m), rig, weather, seed)
        scans = {lidar.name: frame.sweeps[lidar.name].scan(lidar) for lidar in rig.lidars}
        yield sample_of(number, number == frames[0], frame.state, rig, frame.images, scans)


class Runs:
    """`folder` keeps each drive's detections under a fingerprint of all that they depend on."""

    def __init__(self, detector: Detector, folder: Path | None, trial: Sample) -> None:
        self._detector, self._folder = detector, folder
        self._used: list[Path] = []
        # Nobody knows which weights the user's own code loads, but other weights give another answer.
        self._key = fingerprint(detector.name, detector.fingerprint, None if detector.kind else detector(trial))

    def over(self, samples: Iterable[Sample], inputs: object, step: Callable[[], None]) -> Detections:
        """`inputs` is all that decides the samples. `step` is called before each."""
        path = self._folder and self._folder / f"{fingerprint(self._key, inputs)}.json"
        if path:
            self._used.append(path)
            with suppress(FileNotFoundError, ValidationError):
                return _JSON.validate_json(path.read_bytes())
        found = {}
        for sample in samples:
            step()
            found[sample.frame] = self._detector(sample)
        if path:
            with atomic_file(path) as partial:
                partial.write_bytes(_JSON.dump_json(found))
        return found

    def finish(self) -> None:
        """The user's own code may change in ways that no fingerprint shows, so a later test runs it afresh."""
        if not self._detector.kind:
            for path in self._used:
                path.unlink(missing_ok=True)
