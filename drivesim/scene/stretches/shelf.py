"""A long scene's stretches in their file, and what is loaded of them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat

from drivesim.scene.archive import Reader, read_zip
from drivesim.scene.gaussians import COLOUR, SHEEN, Gaussians
from drivesim.scene.graph import Node, Scene, Sky
from drivesim.scene.manifest import Record, TerrainRecord
from drivesim.scene.node_storage import read_node
from drivesim.scene.storage import read_scene
from drivesim.scene.stretches.cache import Cache
from drivesim.scene.stretches.held import HeldFile, Window
from drivesim.scene.stretches.way import Way

Kind = Literal["visual", "lidar"]
Source = Gaussians | Callable[[], Gaussians]
KINDS: tuple[Kind, ...] = "visual", "lidar"
WHOLE = "whole"  # the origin of a node that is made of all stretches
_KEPT_STRETCHES, _KEPT_LOOKS, _KEPT_WHOLES = 2, 32, 4


class Detail(Record):
    """How many Gaussians of an actor each kind of sensor gave."""

    visual: NonNegativeInt
    lidar: NonNegativeInt


class StretchRecord(Record):
    start_s: float  # from when it is in charge
    gains: tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # that bring its colours in line with its neighbours'
    terrain: TerrainRecord
    actors: dict[str, Detail]  # in the order of its own file


class LazyNode(Node):
    """Either set of Gaussians may be given as a function that fetches it."""

    def __init__(self, visual: Source, lidar: Source, origin: object = None) -> None:
        self.sources, self.origin = {"visual": visual, "lidar": lidar}, origin

    def __getattr__(self, name: str) -> Gaussians:
        if name not in KINDS:
            raise AttributeError(name)
        return source if isinstance(source := self.sources[name], Gaussians) else source()

    def __repr__(self) -> str:
        return "LazyNode()"

    def fingerprinted(self) -> object:
        return WHOLE if self.origin == WHOLE else (self.visual, self.lidar)


class Shelf:
    def __init__(
        self, file: HeldFile, spans: Sequence[tuple[int, int]], records: Sequence[StretchRecord], way: Way
    ) -> None:
        """`spans` are the first byte and the size of each stretch in the file."""
        self.file, self._spans, self.records, self.way = file, spans, records, way
        self.loaded: Cache[Scene] = Cache(_KEPT_STRETCHES)
        self._looks: Cache[Node] = Cache(_KEPT_LOOKS)
        self._wholes: Cache[Gaussians] = Cache(_KEPT_WHOLES)
        self._change: Callable[[Scene], Scene] | None = None
        self._best: dict[tuple[str, Kind], int] = {}
        for k, record in enumerate(records):
            for key in ((name, kind) for name in record.actors for kind in KINDS):
                self._best[key] = max(self._best.get(key, k), k, key=partial(self._detail, *key))

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Scene]:
        """Each stretch as a plain scene, with the overlap at its ends."""
        return (self.ask(k).result() for k in range(len(self)))

    def fingerprinted(self) -> object:
        return [(record.model_dump(), self.window(k).read) for k, record in enumerate(self.records)]

    def ask(self, stretch: int) -> Future[Scene]:
        return self.loaded.ask(stretch, partial(self._load, stretch))

    def shown_as(self, change: Callable[[Scene], Scene]) -> Shelf:
        """A shelf that draws each stretch changed. It still saves them as they are."""
        other = copy(self)
        other.loaded, other._wholes, other._change = Cache(_KEPT_STRETCHES), Cache(_KEPT_WHOLES), change
        return other

    def window(self, stretch: int) -> Window:
        return Window(self.file, *self._spans[stretch])

    def owner(self, xy_m: np.ndarray) -> np.ndarray:
        """The stretch that each place [..., 2] belongs to."""
        return np.rint(self.way.owners(xy_m)).astype(int)

    def whole(self, node: str) -> LazyNode:
        """The `ground` or the `static` world of the whole drive at once, with each place from its own stretch."""
        return LazyNode(partial(self._whole, node, "visual"), partial(self._whole, node, "lidar"), WHOLE)

    def _whole(self, node: str, kind: Kind) -> Gaussians:
        def gather() -> Gaussians:
            rows = []
            for k, stretch in enumerate(self):
                gaussians: Gaussians = getattr(getattr(stretch, node), kind)
                rows.append((own := gaussians.rows())[self.owner(own[:, :2]) == k])
            return gaussians.with_rows(np.concatenate(rows))

        return self._wholes.ask((node, kind), gather).result()

    def _best_look(self, name: str, kind: Kind) -> Gaussians:
        """An actor, from the stretch that saw the most of it."""
        stretch = self._best[name, kind]

        def load() -> Node:
            record = self.records[stretch]
            with self._opened(stretch) as parts:
                node = read_node(parts, f"actors/{list(record.actors).index(name)}")
            _brighten(node.visual, record.gains)
            return node

        gaussians: Gaussians = getattr(self._looks.ask((name, stretch), load).result(), kind)
        return gaussians

    def look(self, name: str) -> LazyNode:
        """An actor's node as reconstruction left it. In its place, a stretch may draw what it saw itself."""
        if (name, "visual") not in self._best:
            raise ValueError(f"no stretch has the actor {name}")
        return LazyNode(
            partial(self._best_look, name, "visual"), partial(self._best_look, name, "lidar"), (self.file, name)
        )

    def gave(self, name: str, node: Node) -> bool:
        return isinstance(node, LazyNode) and node.origin == (self.file, name)

    def share_seen(self, name: str, kind: Kind, stretch: int) -> float:
        """How much of an actor a stretch saw, against the one that saw the most."""
        return (self._detail(name, kind, stretch) + 1) / (self._detail(name, kind, self._best[name, kind]) + 1)

    def _detail(self, name: str, kind: Kind, stretch: int) -> int:
        return int(getattr(self.records[stretch].actors[name], kind))

    def _opened(self, stretch: int) -> AbstractContextManager[Reader]:
        window = self.window(stretch)
        return read_zip(window, window.size, f"{self.file.path} (stretch {stretch})")

    def _load(self, stretch: int) -> Scene:
        with self._opened(stretch) as parts:
            scene, gains = read_scene(parts, self.file.path), self.records[stretch].gains
            if list(scene.actors) != list(self.records[stretch].actors):
                raise ValueError("it has other actors than its record gives")
        nodes = scene.ground, scene.static, *(actor.node for actor in scene.actors.values())
        for visual in (scene.sky.visual, *(node.visual for node in nodes)):
            _brighten(visual, gains)
        red, green, blue = np.multiply(scene.sky.colour, gains).tolist()
        exposures = {name: exposure.against(gains) for name, exposure in scene.exposures.items()}
        scene = replace(scene, sky=Sky(scene.sky.visual, (red, green, blue)), exposures=exposures)
        return self._change(scene) if self._change else scene


def _brighten(visual: Gaussians, gains: Sequence[float]) -> None:
    """In place."""
    visual.groups[:, COLOUR] *= np.array(gains, np.float32)[:, None]
    visual.groups[:, SHEEN] *= np.array(gains, np.float32).repeat(3)[:, None]
