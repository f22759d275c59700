"""Output folders that a command comes back to."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from drivesim.errors import InputError

_UNFINISHED = re.compile(r"\..+\.[0-9a-f]{8}\.partial")  # as drivesim.files names them


@contextmanager
def own_folder(path: Path, command: str) -> Iterator[Path]:
    """Take a new or empty folder, or one that `command` has used before, and keep other runs out of it.

    It yields a hidden folder in it, which marks it. If the block fails with nothing written, nothing is left behind.
    """
    mark = mark_of(path, command)
    if path.exists() and not mark.is_dir() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(
            f"{path}: is neither an empty folder nor one that this command wrote; remove it or choose another output"
        )
    existed = path.exists()
    mark.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(mark / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{path}: another drivesim is writing there") from None
    try:
        with held:
            _sweep(path, mark)  # after a run that was killed
            try:
                yield mark
            finally:
                _sweep(mark)  # after workers that were
    finally:
        if {*path.iterdir(), *mark.iterdir()} <= {mark, mark / "lock"}:
            shutil.rmtree(mark if existed else path)


def mark_of(path: Path, command: str) -> Path:
    return path / f".drivesim-{command}"


def _sweep(*folders: Path) -> None:
    _remove(entry for folder in folders for entry in folder.iterdir() if _UNFINISHED.fullmatch(entry.name))


@contextmanager
def checkpoints(output: Path | None) -> Iterator[Path]:
    """A hidden folder beside `output` for the results of jobs. It is removed only once the block has succeeded.

    Without an output to come back to, it is a temporary one.
    """
    if output is None:
        with tempfile.TemporaryDirectory(prefix="drivesim-") as name:
            yield Path(name)
        return
    with own_folder(beside := output.with_name(f".{output.name}.work"), "jobs") as folder:
        yield folder
    shutil.rmtree(beside, ignore_errors=True)


def clear(mark: Path) -> None:
    """Empty the hidden folder that `own_folder` gave, but for its lock."""
    _remove(entry for entry in mark.iterdir() if entry.name != "lock")


def _remove(entries: Iterable[Path]) -> None:
    for entry in list(entries):
        shutil.rmtree(entry, ignore_errors=True) if entry.is_dir() else entry.unlink(missing_ok=True)
