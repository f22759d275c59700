"""A detector under every condition of a suite."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, get_args

from drivesim.compute.gpu.choice import choose
from drivesim.errors import InputError
from drivesim.evaluate.perception.agreement import Agreement
from drivesim.evaluate.perception.baseline import Baseline
from drivesim.evaluate.perception.detections import SCORED, Box2D, Detections, Kind, class_of
from drivesim.evaluate.perception.detectors import Detector, Function, load_detector
from drivesim.evaluate.perception.drives import Drive, Runs, frames_among, simulated
from drivesim.evaluate.perception.results import Results
from drivesim.evaluate.perception.scores import score
from drivesim.evaluate.perception.stamps import identity
from drivesim.evaluate.perception.suite import Suite
from drivesim.evaluate.perception.tally import Thresholds
from drivesim.evaluate.perception.truth import Truth
from drivesim.jobs import Pool, Report, checkpoints
from drivesim.logs.log import Log
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig

GENERATOR = "drivesim perception"
_SUSPECT_RATE = 1.02
_AGAINST = ("auto", "labels", "clear")


def perceive(
    scene: Scene,
    model: str | Function | Results = "lidar",
    *,
    suite: str | Path | Suite = "default",
    rig: Rig | None = None,
    frames: Iterable[int] | None = None,
    every: int = 1,
    seed: int = 0,
    thresholds: Thresholds | None = None,
    against: str = "auto",
    log: Log | None = None,
    baseline: Baseline | None = None,
    cache: str | Path | None = None,
    progress: Report | None = None,
    pool: Pool | None = None,
    device: str = "cpu",
) -> dict[str, Any]:
    """Scores in plain JSON types. Detections are kept in the folder `cache`, from which a stopped test resumes."""
    if against not in _AGAINST:
        raise InputError(f"against is {against!r}, but must be one of {', '.join(_AGAINST)}")
    if every < 1:
        raise InputError(f"every is {every}, but must be 1 or more")
    suite, rig, thresholds = Suite.load(suite), rig or scene.rig, thresholds or Thresholds()
    among = frames_among(scene, frames)
    numbers, report = among[::every], progress or (lambda *_: None)
    source = model if isinstance(model, Results) else load_detector(model)
    agreement = None
    if isinstance(source, Results):
        if log:
            raise InputError("result files hold nothing on the real frames, so they cannot be compared with a log")
        numbers, detections, warnings = source.read(scene, suite, rig, numbers, seed)
    else:
        agreement, rig, warnings = log and Agreement(scene, log, source, rig, among), source.sensors(rig), []
    setup = {**identity(scene, rig, seed), "frames": numbers, **asdict(thresholds), "against": against}
    conditions = {condition.name: condition.record() for condition in suite.conditions}
    if baseline:
        baseline.require_same_test(setup, conditions)
    if isinstance(source, Detector):
        trial = next(simulated(scene, rig, numbers[:1], None, 0, seed))
        inputs = [setup[key] for key in ("scene", "rig", "seed", "version", "frames")]
        drives, device = [], choose(device, elsewhere=bool(pool and pool.cluster))
        for condition in suite.conditions:
            air = condition.weather, condition.shift_m
            samples = partial(simulated, scene, rig, numbers, *air, seed, device)
            drives.append(Drive(f"Detecting in {condition.name}", samples, (inputs, air)))
        share = 1 / (1 + 2 * len(agreement.frames if agreement else ()) / (len(numbers) * len(drives)))
        with nullcontext(Path(cache)) if cache else checkpoints(None) as folder:
            runs = Runs(source, folder, trial, device)
            found = runs.over(drives, len(numbers), pool or Pool(), _part(report, 0, share))
            detections = dict(zip(conditions, found, strict=True))
            if agreement:
                agreement.detect(runs, seed, _part(report, share, 1))

    report("Scoring", 1)
    truths = {shift_m: Truth(scene, rig, shift_m, numbers) for shift_m in {c.shift_m for c in suite.conditions}}
    boxes = {}
    for kind in _kinds(source.kind, rig, detections):
        boxes[kind] = score(kind, suite, detections, truths, thresholds, against)
        boxes[kind]["agreement"] = agreement and agreement.report(kind, thresholds)
    if isinstance(source, Detector):
        runs.finish()
    return {
        "generator": GENERATOR,
        "log": scene.recording.name,
        "detector": source.name,
        "sensors": list(rig.sensors),
        "setup": setup,
        "conditions": conditions,
        "boxes": boxes,
        "baseline": baseline and baseline.compare(boxes),
        "warnings": [*warnings, *_warnings(boxes, detections)],
    }


def _part(report: Report, start: float, end: float) -> Report:
    return lambda stage, share: report(stage, start + (end - start) * share)


def _kinds(known: Kind | None, rig: Rig, detections: Mapping[str, Detections]) -> Sequence[Kind]:
    given = {isinstance(box, Box2D) for found in detections.values() for boxes in found.values() for box in boxes}
    if known or not given:
        return [known or ("2d" if rig.cameras else "3d")]
    return [kind for kind in get_args(Kind) if (kind == "2d") in given]


def _warnings(boxes: Mapping[Kind, Any], detections: Mapping[str, Detections]) -> Iterator[str]:
    classes = {class_of(box) for found in detections.values() for listed in found.values() for box in listed}
    if classes and classes.isdisjoint(SCORED):
        yield f"no detection has a label that AP and recall know, such as car, only {', '.join(sorted(classes)[:5])}"
    for kind, scores in boxes.items():
        if scores["measure"] == "ap" and scores["labels_incomplete"]:
            yield f"{kind}: AP may count true detections as false, since {scores['labels_incomplete']}"
        rising = [family for family, rate in scores["resilience_rates"].items() if (rate or 0) > _SUSPECT_RATE]
        if scores["measure"] == "ap" and rising:
            yield f"{kind}: AP rises in {', '.join(rising)}, which may hide unlabelled objects; see consistency"
        if not any(row["confident_in_clear"] for row in scores["conditions"].values()):
            yield f"{kind}: no detection in clear weather is confident, so there is no consistency; lower --confident"
