"""The folder that `drivesim drive` fills episode by episode, and that the same command carries on in."""

import json
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from drivesim.cli.console import warn
from drivesim.cli.outputs import writing
from drivesim.errors import InputError
from drivesim.evaluate.perception.stamps import differences, read_json, write_json
from drivesim.files import atomic_file, require_unused
from drivesim.jobs.fingerprints import source_fingerprint
from drivesim.jobs.folders import clear, mark_of, own_folder
from drivesim.sim.driving.batch import Batch, record_path
from drivesim.sim.driving.record import Record
from drivesim.sim.driving.runs import difference
from drivesim.sim.env import DriveEnv
from drivesim.sim.scenario import Result
from drivesim.sim.scores import summary

_REWRITE_S = 2.0  # results.json holds all episodes so far, and so is not written after each of many short ones
_ADVICE = "remove it or choose another output"


def require_resumable(output: Path) -> None:
    if not mark_of(output, "drive").is_dir():
        require_unused(output)


@contextmanager
def carried_on(output: Path, batch: Batch, trial: DriveEnv, seeds: range) -> Iterator[Path]:
    """The folder for checkpoints. What it holds already is of this very run."""
    run = batch.identity(trial) | {"seed": seeds.start, "episodes": len(seeds), "version": source_fingerprint()}
    with own_folder(output, "drive") as kept:
        if any(output.glob("episode-*.json")):
            if other := differences(run, read_json(kept / "run.json")):
                raise InputError(f"{output}: was begun with other settings ({', '.join(other)}); {_ADVICE}")
            # No fingerprint shows an agent's weights, but other weights drive otherwise.
            if difference(Record.read(record_path(output, seeds[0])), batch.drive(seeds[0])):
                raise InputError(f"{output}: {batch.agent} now drives episode {seeds[0]} otherwise; {_ADVICE}")
        else:
            clear(kept)
            write_json(kept / "run.json", run)
        try:
            yield kept
        finally:
            if not any(output.glob("episode-*.json")):
                clear(kept)
    shutil.rmtree(kept, ignore_errors=True)


class Episodes:
    """Those that are finished. Their files reach `output` at once, so that nothing later can lose them."""

    def __init__(self, wanted: int, output: Path | None) -> None:
        self._wanted, self._output, self._written_s = wanted, output, -_REWRITE_S
        self.results: list[Result] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._write_totals()

    def add(self, record: Record, files: Iterable[Path]) -> None:
        self._last = record
        self.results.append(record.result)
        if record.result.error:
            warn([f"{record.agent} failed in episode {record.seed}: {record.result.error}"])
        if self._output:
            for file in files:
                with writing(self._output), atomic_file(self._output / file.name) as partial:
                    shutil.copyfile(file, partial)
        if time.monotonic() - self._written_s >= _REWRITE_S:
            self._write_totals()

    def totals(self) -> dict[str, Any]:
        totals = {"agent": self._last.agent, "finished": len(self.results) == self._wanted, **summary(self.results)}
        return totals | {"settings": self._last.settings.model_dump(), "episodes": list(map(asdict, self.results))}

    def _write_totals(self) -> None:
        if self._output and self.results:
            with writing(self._output), atomic_file(self._output / "results.json") as partial:
                partial.write_text(json.dumps(self.totals(), indent=1), "ascii")
        self._written_s = time.monotonic()
