"""Output folders that a command comes back to."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from drivesim.errors import InputError
from drivesim.files import atomic_file

_UNFINISHED = re.compile(r"\..+\.[0-9a-f]{8}\.partial")  # as drivesim.files names them


@contextmanager
def own_folder(path: Path, command: str) -> Iterator[Path]:
    """Take a new or empty folder, or one that `command` has used before, and keep other runs out of it.

    It yields a hidden folder in it, which marks it. If the block fails with nothing written, nothing is left behind.
    """
    mark = path / f".drivesim-{command}"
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
            for left in [*path.iterdir(), *mark.iterdir()]:  # by a run that was killed
                if _UNFINISHED.fullmatch(left.name):
                    shutil.rmtree(left) if left.is_dir() else left.unlink()
            yield mark
    finally:
        if {*path.iterdir(), *mark.iterdir()} <= {mark, mark / "lock"}:
            shutil.rmtree(mark if existed else path)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: cannot be read as JSON: {error}") from None


def write_json(path: Path, value: object) -> None:
    with atomic_file(path) as partial:
        partial.write_text(json.dumps(value, indent=1, allow_nan=False) + "\n", "utf-8", newline="\n")
