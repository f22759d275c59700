"""What a row is given, and what it gives."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from timing import measured


@dataclass
class Figure:
    work: str
    value: float | None
    unit: str  # "ms" is also shown in yardsticks
    most: float | None = None  # the target; in yardsticks for "ms"


@dataclass
class Inputs:
    given_scene: Path | None
    given_log: Path | None
    folder: Path  # that all rows share
    seed: int
    tiny: bool

    def as_json(self):
        return json.dumps(asdict(self), default=str)

    @classmethod
    def from_json(cls, text):
        return cls(*(Path(value) if isinstance(value, str) else value for value in json.loads(text).values()))

    def count(self, usual, tiny=2):
        return min(tiny, usual or tiny) if self.tiny else usual

    @property
    def scene(self):
        if self.given_scene:
            return self.given_scene
        from drivesim.sim.default_scene import default_scene, default_scene_path

        if not default_scene_path().exists():
            default_scene()
        return default_scene_path()

    @property
    def log(self):
        if self.given_log:
            return self.given_log
        if not (self.folder / "log").exists():
            self.command("render", self.scene, "-o", self.folder / "log", *["--frames", ":5"] * self.tiny)
        return next(self.folder.glob("log/*/*_sync"))

    def scratch(self):
        """An empty folder, which is gone after the `with` block."""
        return tempfile.TemporaryDirectory(dir=self.folder)

    def command(self, *arguments):
        """Its wall time in seconds."""
        return measured([sys.executable, "-m", "drivesim", *arguments], stdout=sys.stderr)[0]


@dataclass
class Row:
    summary: str
    measure: Callable[[Inputs], Iterable[Figure]]
    default: bool
    targeted: bool


ROWS: dict[str, Row] = {}


def row(name, summary, *arguments, default=True, targeted=False):
    """Enters `measure(inputs, *arguments)` in the table. One function may be entered several times."""

    def enter(measure):
        ROWS[name] = Row(summary, lambda inputs: measure(inputs, *arguments), default, targeted)
        return measure

    return enter
