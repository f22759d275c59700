"""Detections that were made elsewhere, on a rendered suite: COCO results, or a nuScenes submission."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, TypeAdapter, ValidationError
from scipy.spatial.transform import Rotation

from drivesim.errors import InputError
from drivesim.evaluate.perception.detections import Box2D, Box3D, Detections, first_fault
from drivesim.evaluate.perception.grid import Stamp
from drivesim.evaluate.perception.stamps import identity, read_json
from drivesim.evaluate.perception.suite import Suite
from drivesim.geometry.poses import euler_from_rotation, invert, pose
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.writers.nuscenes import VERSION


class _Finite(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _CocoBox(_Finite):
    image_id: int
    category_id: int
    bbox: tuple[float, float, NonNegativeFloat, NonNegativeFloat]  # left, top, width, height
    score: float


class _NuScenesBox(_Finite):
    translation: tuple[float, float, float]  # in the world
    size: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]  # width, length, height
    rotation: tuple[float, float, float, float]  # wxyz
    detection_name: str
    detection_score: float


class _Submission(BaseModel):
    results: dict[str, list[_NuScenesBox]]  # by sample


class Results:
    """A folder from `render --suite`, to which `results/CONDITION.json` has been added for each condition."""

    kind = None

    def __init__(self, folder: str | Path) -> None:
        self._folder = Path(folder).expanduser()
        self.name = f"result files in {self._folder.resolve().name}"

    def read(
        self, scene: Scene, suite: Suite, rig: Rig, frames: Sequence[int], seed: int
    ) -> tuple[list[int], dict[str, Detections], list[str]]:
        """Those of `frames` that the data has labels for, each condition's detections in them, and warnings."""
        setup, detections, warnings = identity(scene, rig, seed), {}, set()
        for condition in suite.conditions:
            folder, path = self._folder / condition.name, self._folder / "results" / f"{condition.name}.json"
            if not folder.is_dir():
                raise InputError(f"{self._folder}: lacks {condition.name}; give the --suite that it was rendered with")
            stamp = Stamp.read(folder)
            if other := [key for key in stamp.differences(setup, condition) if key != "version"]:
                raise InputError(f"{folder}: was rendered with other settings ({', '.join(other)}); give the same ones")
            if stamp.setup.get("version") != setup["version"]:
                warnings.add(f"{self._folder} is from another version of drivesim, whose labels may differ a little")
            try:
                if stamp.setup["format"] == "coco":
                    found = _coco(path, read_json(folder / "annotations.json"))
                elif stamp.setup["format"] == "nuscenes":
                    found = _nuscenes(path, read_json(folder / VERSION / "sample.json"), scene, condition.shift_m)
                else:
                    raise InputError(
                        f"{folder}: is {stamp.setup['format']}, but results need --format coco or nuscenes"
                    )
            except KeyError, TypeError:
                raise InputError(f"{folder}: its tables are not as drivesim wrote them") from None
            detections[condition.name] = found
        if not (shared := [frame for frame in frames if all(frame in found for found in detections.values())]):
            raise InputError(f"{self._folder}: has labels for none of those frames")
        return shared, {name: {n: found[n] for n in shared} for name, found in detections.items()}, sorted(warnings)


def _parsed[Value](path: Path, shape: type[Value], kind: str) -> Value:
    try:
        return TypeAdapter(shape).validate_python(read_json(path))
    except ValidationError as error:
        raise InputError(f"{path}: is not {kind}: {first_fault(error)}") from None


def _coco(path: Path, annotations: dict[str, Any]) -> Detections:
    images = {image["id"]: image for image in annotations["images"]}
    labels = {category["id"]: category["name"] for category in annotations["categories"]}
    found: Detections = {image["frame"]: [] for image in images.values()}
    for box in _parsed(path, list[_CocoBox], "a list of COCO results"):
        if box.image_id not in images:
            raise InputError(f"{path}: has image_id {box.image_id}, which the rendered annotations.json lacks")
        if box.category_id not in labels:
            known = ", ".join(f"{number} {name}" for number, name in labels.items())
            raise InputError(f"{path}: has category_id {box.category_id}, but the categories are {known}")
        image, (left, top, width, height) = images[box.image_id], box.bbox
        corners_px = left, top, left + width, top + height
        found[image["frame"]].append(Box2D(image["sensor"], labels[box.category_id], box.score, corners_px))
    return found


def _nuscenes(path: Path, samples: list[dict[str, Any]], scene: Scene, shift_m: float) -> Detections:
    results = _parsed(path, _Submission, "a nuScenes detection submission").results
    frames = {sample["token"]: sample["frame"] for sample in samples}
    if odd := sorted(set(results) ^ set(frames)):
        raise InputError(f"{path}: must list the rendered samples, all and no others, but differs in {odd[0]}")
    found: Detections = {}
    for token, frame in frames.items():
        state, found[frame] = scene.logged_state(frame, shift_m), []
        ego_from_world = invert(state.ego.at(state.time_s))
        for box in results[token]:
            if not np.linalg.norm(box.rotation):
                raise InputError(f"{path}: sample {token} has a box whose rotation is no quaternion")
            placed = ego_from_world @ pose(Rotation.from_quat(np.roll(box.rotation, -1)).as_matrix(), box.translation)
            (width_m, length_m, height_m), yaw_rad = box.size, float(euler_from_rotation(placed)[2])
            size_m = length_m, width_m, height_m
            found[frame].append(Box3D(box.detection_name, box.detection_score, placed[:3, 3], size_m, yaw_rad))
    return found
