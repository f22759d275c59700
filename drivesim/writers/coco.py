"""Write frames as a COCO data set, with boxes and instance masks."""

from pathlib import Path
from typing import Any

import numpy as np

from drivesim.errors import InputError
from drivesim.sensors.rig import Rig
from drivesim.state.labels import ACTOR_CLASSES, ImageBox, class_of
from drivesim.writers.drive import Frames, Truth, checked, file_names
from drivesim.writers.encoding import Files, as_json, png


def write_coco(folder: Path, rig: Rig, frames: Frames, truth: Truth) -> Path:
    """Returns the path of the annotations, in which file names start from `folder`."""
    if not rig.cameras:
        raise InputError("a COCO data set holds images, but the rig has no camera")
    names = file_names(camera.name for camera in rig.cameras)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    with Files() as files:
        for number, frame in checked(frames, folder):
            labels = truth(frame.state, dense=False)
            for index, camera in enumerate(rig.cameras):
                # The same whichever frames are written, and from 1, as COCO's evaluation takes 0 for no match.
                image_id, name = number * len(names) + index + 1, f"images/{names[camera.name]}/{number:010d}.png"
                files.write(folder / name, png, frame.images[camera.name])
                size_px = {"width": camera.width_px, "height": camera.height_px}
                images.append({"id": image_id, "file_name": name, **size_px, "frame": number, "sensor": camera.name})
                for shown in labels.images[camera.name].boxes:
                    annotation = _annotation(shown, labels.images[camera.name].instances)
                    annotations.append({"id": len(annotations) + 1, "image_id": image_id} | annotation)
        categories = [{"id": class_of(name), "name": name, "supercategory": "actor"} for name in ACTOR_CLASSES]
        head = {"info": {"description": "Rendered by drivesim"}, "licenses": [], "categories": categories}
        files.write(folder / "annotations.json", as_json, head | {"images": images, "annotations": annotations})
    return folder / "annotations.json"


def _annotation(shown: ImageBox, instances: np.ndarray) -> dict[str, Any]:
    def corner_and_size(left: float, top: float, right: float, bottom: float) -> list[float]:
        return [left, top, right - left, bottom - top]

    return {
        "category_id": class_of(shown.box.label),
        "bbox": corner_and_size(*shown.visible_px),
        "area": shown.pixels,
        "iscrowd": 0,
        "segmentation": {"size": instances.shape, "counts": _run_lengths(instances, shown)},
        "whole_bbox": corner_and_size(*shown.whole_px),
        "occlusion": shown.occlusion,
        "truncation": shown.truncation,
        "instance": shown.box.instance,
        "name": shown.box.name,
        "annotated": shown.box.annotated,
    }


def _run_lengths(instances: np.ndarray, shown: ImageBox) -> list[int]:
    """Down each column in turn, starting with a run of background, which may be empty."""
    left, _, right, _ = map(int, shown.visible_px)
    inside = (instances[:, left:right] == shown.box.instance).ravel("F")
    changes = np.flatnonzero(np.diff(inside, prepend=False, append=False)) + left * len(instances)
    return np.trim_zeros(np.diff(changes, prepend=0, append=instances.size), "b").tolist()
