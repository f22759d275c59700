"""Rendering a suite: a folder for each condition, which appears once it is whole."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from drivesim.compute.gpu.choice import choose
from drivesim.errors import InputError
from drivesim.evaluate.perception.detections import first_fault
from drivesim.evaluate.perception.drives import frames_among
from drivesim.evaluate.perception.stamps import differences, identity, read_json, write_json
from drivesim.evaluate.perception.suite import Condition, Suite
from drivesim.jobs import Job, Needs, Pool, Report
from drivesim.jobs.folders import clear, own_folder
from drivesim.render.labels import label
from drivesim.render.observe import observe
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.state.frame import Frame
from drivesim.state.weather import Weather
from drivesim.writers import WRITERS

_STAMP = "condition.json"


@dataclass(frozen=True)
class Rendering:
    """What the drives of a suite share."""

    scene: Scene
    rig: Rig
    frames: Sequence[int]
    format: str
    labels: bool
    seed: int
    device: str = "cpu"

    def write(self, output: Path, weather: Weather | None, shift_m: float, report: Callable[[float], None]) -> Path:
        """One drive, into an empty folder. It returns the path that the format's tools open, from that folder."""
        rig = self.rig
        if self.format == "coco" and not self.labels:  # it holds nothing of a LiDAR
            rig = replace(rig, lidars=())

        def frames() -> Iterator[tuple[int, Frame]]:
            for done, number in enumerate(self.frames):
                report(done / len(self.frames))
                state = self.scene.logged_state(number, shift_m)
                yield number, observe(self.scene, state, rig, weather, self.seed, device=self.device)

        truth = partial(label, self.scene, rig=rig)
        return WRITERS[self.format](output, rig, frames(), truth, self.labels).relative_to(output)


class Stamp(BaseModel):
    """What a condition's folder was rendered from, and what it holds."""

    setup: dict[str, Any]
    condition: dict[str, Any]
    path: str  # that the format's tools open
    sizes: dict[str, int]  # of each file, in bytes

    @classmethod
    def read(cls, folder: Path) -> Stamp:
        try:
            return cls.model_validate(read_json(folder / _STAMP))
        except ValidationError as error:
            raise InputError(f"{folder / _STAMP}: is damaged: {first_fault(error)}") from None

    def differences(self, setup: dict[str, Any], condition: Condition | None) -> list[str]:
        air = {key: condition.record()[key] for key in ("weather", "shift_m")} if condition else {}
        return differences(setup | air, self.setup | self.condition)


def render_suite(
    scene: Scene,
    suite: str | Path | Suite,
    output: str | Path,
    *,
    format: str = "kitti",
    rig: Rig | None = None,
    frames: Iterable[int] | None = None,
    labels: bool = False,
    seed: int = 0,
    progress: Report | None = None,
    pool: Pool | None = None,
    device: str = "cpu",
) -> dict[str, Path]:
    """Render the conditions that `output` lacks, and return for each the path that the format's tools open."""
    if format not in WRITERS:
        raise InputError(f"format is {format!r}, but must be one of {', '.join(WRITERS)}")
    output, conditions = Path(output).expanduser(), {c.name: c for c in Suite.load(suite).conditions}
    device = choose(device, elsewhere=bool(pool and pool.cluster))
    rendering = Rendering(scene, rig or scene.rig, frames_among(scene, frames), format, labels, seed, device)
    setup = {**identity(scene, rendering.rig, seed), "frames": rendering.frames, "format": format, "labels": labels}
    setup["device"] = device
    with own_folder(output, "suite") as private:
        stamps = dict(_finished(output, setup, conditions))
        jobs = [Job(name, c, (setup, c.record())) for name, c in conditions.items() if name not in stamps]
        needs = Needs.to_draw(rendering.rig, len(rendering.frames), device)
        with closing((pool or Pool()).map(partial(_render, rendering, setup), jobs, private, needs, progress)) as done:
            for job, result in zip(jobs, done, strict=True):
                stamps[job.name] = Stamp.read(result.rename(output / job.name))
        clear(private)
    return {name: output / name / stamps[name].path for name in conditions}


def _render(rendering: Rendering, setup: dict[str, Any], condition: Condition, folder: Path, report: Report) -> None:
    step = partial(report, f"Rendering {condition.name}")
    path = rendering.write(folder, condition.weather, condition.shift_m, step)
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    sizes = {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}
    stamp = Stamp(setup=setup, condition=condition.record(), path=path.as_posix(), sizes=sizes)
    write_json(folder / _STAMP, stamp.model_dump())


def _finished(output: Path, setup: dict[str, Any], conditions: dict[str, Condition]) -> Iterator[tuple[str, Stamp]]:
    """Nothing is ever replaced, and no two setups mix in one output, even if their conditions differ."""
    for folder in sorted(output.iterdir()):
        condition, advice = conditions.get(folder.name), "; remove it or choose another output"
        if not (folder / _STAMP).is_file():
            if condition:
                raise InputError(f"{folder}: is in the way, and drivesim did not write it{advice}")
            continue
        stamp = Stamp.read(folder)
        if other := stamp.differences(setup, condition):
            whole = output if stamp.differences(setup, None) else folder
            raise InputError(f"{whole}: was rendered with other settings ({', '.join(other)}){advice}")
        for name, size in stamp.sizes.items() if condition else ():
            if not (folder / name).is_file() or (folder / name).stat().st_size != size:
                raise InputError(f"{folder}: its {name} is missing or has changed{advice}")
        yield folder.name, stamp
