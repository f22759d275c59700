"""Rendered drives in other tools' formats. Every writer is called the same way:

    path = WRITERS[name](folder, rig, frames, truth, labels=False)

- `folder` is empty or missing; see `files.atomic_folder`. The path returned is the one that the format's tools open.
- `frames` yields (number, Frame) with rising numbers. It is read once, lazily, and only after the rig is found to fit
  the format. Files are encoded on threads while the next frame is made, so a frame's arrays must not be reused.
- `truth(frame.state, dense=...)` gives Labels: `partial(drivesim.label, scene, rig=rig)`, or a cache in front of that.
  It is called at most once for a frame, and only if the format needs it.
- `labels=True` also writes every dense label under `folder / "labels"`.

What a format cannot hold raises InputError. So that results can be traced back, nuScenes samples and COCO images have
a `frame` key, and nuScenes sensors and COCO images a `sensor` key. The global frame of nuScenes is the scene's world.
"""

from contextlib import closing
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from drivesim.sensors.rig import Rig
from drivesim.writers.dense import with_dense_labels
from drivesim.writers.drive import Frames, Truth, last_remembered


@dataclass(frozen=True)
class Writer:
    """A format's module is imported on first use."""

    name: str

    def __call__(self, folder: Path, rig: Rig, frames: Frames, truth: Truth, labels: bool = False) -> Path:
        write = getattr(import_module(f"drivesim.writers.{self.name}"), f"write_{self.name}")
        if not labels:
            return write(Path(folder), rig, frames, truth)
        truth = last_remembered(truth)
        with closing(with_dense_labels(Path(folder) / "labels", rig, frames, truth)) as passing:
            return write(Path(folder), rig, passing, truth)


WRITERS = {name: Writer(name) for name in ("kitti", "nuscenes", "coco", "mcap", "video")}
