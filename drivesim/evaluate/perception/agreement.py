"""Whether a detector finds the same things in the simulation as in the log."""

from collections.abc import Container, Iterator, Mapping
from functools import partial
from typing import Any

from drivesim.errors import InputError
from drivesim.evaluate.perception.detections import Box2D, Detections, Kind, class_of
from drivesim.evaluate.perception.detectors import Detector
from drivesim.evaluate.perception.drives import Drive, Runs, sample_of, simulated
from drivesim.evaluate.perception.matching import Item, Items
from drivesim.evaluate.perception.sample import Sample
from drivesim.evaluate.perception.stamps import identity
from drivesim.evaluate.perception.tally import Tally, Thresholds
from drivesim.evaluate.scores import require_same_drive, split
from drivesim.jobs import Pool, Report, fingerprint
from drivesim.logs.log import Capture, Log
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig


class Agreement:
    """With the logged sensors and conditions, on the held-out frames if there are any."""

    def __init__(self, scene: Scene, log: Log, detector: Detector, rig: Rig, frames: Container[int]) -> None:
        require_same_drive(scene.recording, log)
        captures: Mapping[str, tuple[Capture[Any], ...]] = {**log.images, **log.scans}
        if not all(map(scene.rig.carries, rig.sensors.values())):
            raise InputError(f"{log.name}: was recorded with another rig, so the simulation cannot be compared with it")
        self._scene, self._rig = scene, detector.sensors(scene.rig.select(set(captures) & set(rig.sensors)))
        self._captures = {name: {c.frame: c for c in captures[name]} for name in self._rig.sensors}
        self._split = split(scene.recording)
        self.frames = [n for n in self._split["frames"] if n in frames and all(n in c for c in self._captures.values())]
        if not self.frames:
            raise InputError(f"{log.name}: has no {self._split['name']} frame among those asked for, to compare on")

    def _real(self) -> Iterator[Sample]:
        """With the scene's poses and calibration, so that only the measurements differ."""
        for number in self.frames:
            images, scans = (
                {sensor.name: self._captures[sensor.name][number].load() for sensor in sensors}
                for sensors in (self._rig.cameras, self._rig.lidars)
            )
            yield sample_of(
                number, number == self.frames[0], self._scene.logged_state(number), self._rig, images, scans
            )

    def detect(self, runs: Runs, seed: int, report: Report) -> None:
        """In this process, which has the log open."""
        inputs = identity(self._scene, self._rig, seed), self.frames
        measured = [fingerprint(sample.images, sample.scans) for sample in self._real()]
        drawn, stage = partial(simulated, self._scene, self._rig, self.frames, None, 0, seed), "Comparing with the log"
        drives = Drive(stage, self._real, (inputs, measured)), Drive(stage, drawn, inputs)
        self._on_real, self._on_simulated = runs.over(drives, len(self.frames), Pool(1), report)

    def report(self, kind: Kind, thresholds: Thresholds) -> dict[str, Any]:
        real, drawn = (self._items(kind, found) for found in (self._on_real, self._on_simulated))
        there = Tally(kind, drawn, thresholds.as_targets(real), thresholds)
        back = Tally(kind, real, thresholds.as_targets(drawn), thresholds)
        by_class: dict[str, dict[str, int]] = {}
        for _, item in there.due:
            counts = by_class.setdefault(item.category, {"real": 0, "found": 0})
            counts["real"] += 1
            counts["found"] += item in there.hit
        return {
            "split": self._split["name"],
            "frames": self.frames,
            "real_found_in_simulated": there.recall(),
            "confident_in_real": len(there.due),
            "simulated_found_in_real": back.recall(),
            "confident_in_simulated": len(back.due),
            "by_class": by_class,
        }

    def _items(self, kind: Kind, detections: Detections) -> Items:
        cameras = [camera.name for camera in self._rig.cameras] if kind == "2d" else [""]
        items: Items = {(frame, camera): [] for frame in self.frames for camera in cameras}
        for frame, boxes in detections.items():
            for box in boxes:
                if (view := (frame, box.camera if isinstance(box, Box2D) else "")) in items:
                    items[view].append(Item(box, class_of(box)))
        return items
