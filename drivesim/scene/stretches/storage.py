"""A long scene in its file: an outline that is stored as any scene is, and then each stretch's own scene file."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Self

import numpy as np
from pydantic import Field, model_validator

from drivesim.geometry.ground import HeightField
from drivesim.scene.archive import STRETCHES, Reader, Writer
from drivesim.scene.gaussians import LIDAR_COLUMNS, VISUAL_COLUMNS, Gaussians
from drivesim.scene.graph import Node, Scene
from drivesim.scene.manifest import Record
from drivesim.scene.storage import read_record, read_terrain, write_scene
from drivesim.scene.stretches.held import HeldFile
from drivesim.scene.stretches.shelf import Shelf, StretchRecord
from drivesim.scene.stretches.terrain import Patchwork
from drivesim.scene.stretches.way import Way

NOTHING = Node(*(Gaussians.from_rows(np.empty((0, columns))) for columns in (VISUAL_COLUMNS, LIDAR_COLUMNS)))


class Index(Record):
    stretches: list[StretchRecord] = Field(min_length=1)
    looks: list[str]  # the actors whose Gaussians are in the stretches

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if (np.diff([stretch.start_s for stretch in self.stretches]) <= 0).any():
            raise ValueError("the stretches' starts do not rise")
        return self


def write_stretches(
    parts: Writer, outline: Scene, index: Index, terrains: Sequence[HeightField], files: Iterable[IO[bytes]]
) -> None:
    """The outline's terrain and world are left out, and so are the nodes of the index's `looks`."""
    actors = outline.actors | {name: replace(outline.actors[name], node=NOTHING) for name in index.looks}
    level = HeightField((0.0, 0.0), 1.0, np.zeros((2, 2)))
    write_scene(parts, replace(outline, terrain=level, ground=NOTHING, static=NOTHING, actors=actors))
    parts.write(STRETCHES, index.model_dump_json(indent=1).encode())
    for k, (terrain, file) in enumerate(zip(terrains, files, strict=True)):
        parts.array(f"stretches/{k}/heights_m", terrain.heights_m)
        with file, parts.stream(f"stretches/{k}.scene") as part:
            shutil.copyfileobj(file, part)


def write_long(parts: Writer, scene: Scene, shelf: Shelf) -> None:
    """The stretches are copied as they are, without being loaded."""
    looks = [name for name, actor in scene.actors.items() if shelf.gave(name, actor.node)]
    terrains = scene.terrain.patches if isinstance(scene.terrain, Patchwork) else [own.terrain for own in shelf]
    index = Index(stretches=list(shelf.records), looks=looks)
    write_stretches(parts, scene, index, terrains, map(shelf.window, range(len(shelf))))  # type: ignore[arg-type]


def read_long(parts: Reader, outline: Scene, path: Path) -> Scene:
    index, recording = read_record(parts, STRETCHES, Index), outline.recording
    if set(index.looks) - set(outline.actors):
        raise ValueError(f"{STRETCHES} names an actor that the scene does not have")
    way = Way(recording.ego, np.array(list(recording.frames.values())), [own.start_s for own in index.stretches])
    spans = [parts.span(f"stretches/{k}.scene") for k in range(len(index.stretches))]
    patches = [read_terrain(parts, f"stretches/{k}", own.terrain) for k, own in enumerate(index.stretches)]
    shelf = Shelf(HeldFile(path, parts.descriptor()), spans, index.stretches, way)
    ground, static = shelf.whole("ground"), shelf.whole("static")
    actors = outline.actors | {name: replace(outline.actors[name], node=shelf.look(name)) for name in index.looks}
    return replace(
        outline, terrain=Patchwork(patches, way), ground=ground, static=static, actors=actors, stretches=shelf
    )
