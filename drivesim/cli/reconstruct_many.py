"""`drivesim reconstruct` for several logs: a scene file for each, in one folder."""

import hashlib
import re
import secrets
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from drivesim.cli.chosen import chosen_log
from drivesim.cli.console import progress
from drivesim.cli.outputs import require_file_output, require_writable
from drivesim.cli.pool import chosen_pool
from drivesim.errors import InputError
from drivesim.jobs import Job, Needs, Report, checkpoints, fingerprint
from drivesim.jobs.fingerprints import source_fingerprint
from drivesim.jobs.folders import own_folder
from drivesim.jobs.needs import UNKNOWN
from drivesim.logs.log import Log, Source
from drivesim.logs.open import find_logs, mapped, one_of
from drivesim.scene.archive import looks_like_scene

Make = Callable[[Log, range | None, Namespace, Report, Callable[[str], object]], None]

_MEMORY_BYTES = 4.5e9  # images are scaled down so that no log takes much more
_NOT_SETTINGS = {"logs", "all", "sequence", "box_file", "mapping", "output", "workers", "cluster", "started_s"}
_NOTES = "notes.txt"


def reconstruct_many(options: Namespace, make: Make) -> int:
    """A log that fails is reported, and the others go on."""
    if options.box_file:
        raise InputError("--boxes holds one log's boxes, so it cannot be given with several logs")
    pool, (found, failures) = chosen_pool(options), _found(options)
    # No key is known before a log has been read, which its own job does.
    jobs = [Job(name, (name, *where), secrets.token_hex(8)) for name, where in _named(found).items()]
    memory_bytes = _MEMORY_BYTES if options.device == "cpu" else UNKNOWN
    needs, count = Needs(memory_bytes, 60 * (options.minutes or 5)), len(jobs) + failures
    require_writable(options.output)
    with own_folder(options.output, "reconstruct") as stamps, checkpoints(stamps / "run") as kept, progress() as report:
        work = _Work(options, make, stamps, alone=not pool.cluster and pool.width(len(jobs), needs) == 1)
        with closing(pool.attempt(work, jobs, kept, needs, report)) as results:
            for job, result in zip(jobs, results, strict=True):
                if isinstance(result, InputError):
                    failures += 1
                    print(f"drivesim: {result}", file=sys.stderr)
                else:
                    print((result / _NOTES).read_text("utf-8"), end="", file=sys.stderr)
                    print(options.output / f"{job.name}.scene", flush=True)
    if failures:
        print(f"drivesim: {failures} of {count} logs failed; the same command tries those again", file=sys.stderr)
    return 1 if failures else 0


def _found(options: Namespace) -> tuple[list[tuple[Path, Source]], int]:
    """The logs, and how many could not be found."""
    found, failures = [], 0
    for path in dict.fromkeys(options.logs):
        try:
            sources = find_logs(path)
            wanted = [None] if options.sequence is None else dict.fromkeys(options.sequence.split(","))
            chosen = sources if options.all else [one_of(path, sources, sequence) for sequence in wanted]
            found += [(path, source) for source in chosen]
        except InputError as error:
            failures += 1
            print(f"drivesim: {error}", file=sys.stderr)
    return found, failures


def _named(found: list[tuple[Path, Source]]) -> dict[str, tuple[Path, str]]:
    """Each scene takes its log's name, and before that as much of its path as tells it from another of that name."""

    def name(path: Path, source: Source, depth: int) -> str:
        folders = [part for part in path.resolve().parts[1:] if source.name not in (part, Path(part).stem)]
        return re.sub(r"[^\w.-]+", "_", "-".join([*folders[max(len(folders) - depth, 0) :], source.name])).lstrip(".")

    depths = [0] * len(found)
    while True:
        names = [name(*log, depth) for log, depth in zip(found, depths, strict=True)]
        counts = Counter(map(str.casefold, names))
        if not (same := [k for k, own in enumerate(names) if counts[own.casefold()] > 1]):
            return {own: (path, source.name) for own, (path, source) in zip(names, found, strict=True)}
        for k in same:
            depths[k] += 1
            if depths[k] > len(found[k][0].resolve().parts):
                raise InputError(f"{found[k][0]}: its log {found[k][1].name} is given twice")


@dataclass
class _Work:
    options: Namespace
    make: Make
    stamps: Path  # for each scene, what it was made from
    alone: bool  # whether a log may have workers of its own
    _listed: tuple[Path | None, list[Source]] = (None, [])

    def __call__(self, job: tuple[str, Path, str], folder: Path, report: Report) -> None:
        name, path, sequence = job
        notes: list[str] = []
        try:
            self._scene(name, path, sequence, lambda stage, share: report(f"{name}: {stage}", share), notes.append)
        except InputError as error:
            raise InputError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
        except Exception as error:  # whatever it is, the other logs are not to be lost for it
            raise InputError(f"{name}: failed with {error!r:.300}; reconstruct it alone to see more") from None
        (folder / _NOTES).write_text("".join(f"{name}: {note}\n" for note in notes), "utf-8", "replace")

    def _scene(self, name: str, path: Path, sequence: str, report: Report, note: Callable[[str], object]) -> None:
        report("Reading the log", 0)
        options, stamp = Namespace(**vars(self.options)), self.stamps / f"{name}.txt"
        options.output, options.started_s = options.output / f"{name}.scene", time.monotonic()
        options.workers, options.cluster = options.workers if self.alone else 1, None
        require_file_output(options.output, "a scene", "log.scene", looks_like_scene)
        if self._listed[0] != path:  # the logs of one data set share its tables
            self._listed = path, find_logs(path)
        log, frames = chosen_log(options, mapped(path, one_of(path, self._listed[1], sequence), options.mapping))
        settings = {key: repr(value) for key, value in vars(options).items() if key not in _NOT_SETTINGS}
        inputs = fingerprint(source_fingerprint(), settings, log.subset(frames, options.cameras))
        with suppress(FileNotFoundError):
            if stamp.read_bytes() == _stamp(inputs, options.output):
                note("is up to date")
                return
        self.make(log, frames, options, report, note)
        stamp.write_bytes(_stamp(inputs, options.output))


def _stamp(inputs: str, scene: Path) -> bytes:
    with scene.open("rb") as file:
        return f"{inputs} {hashlib.file_digest(file, 'sha256').hexdigest()}".encode()
