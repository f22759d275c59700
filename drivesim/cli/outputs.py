"""Finding out that output cannot be written before the work, and not after it."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from drivesim.errors import InputError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Blame a full disk or a lack of rights on the path that the user gave, and not on a temporary one."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None


def require_writable(path: Path) -> None:
    """Try a write in `path`, or in the nearest folder above it that exists. Nothing is left behind."""
    with writing(path):
        target = Path(os.path.realpath(path))
        folder = target if target.is_dir() else next(parent for parent in target.parents if parent.exists())
        # The name is as long as the one that atomic_file will use.
        with tempfile.NamedTemporaryFile(dir=folder, prefix=f".{target.name}.", suffix=".partial") as trial:
            trial.write(b"\0")
            trial.flush()


def require_file_output(path: Path, kind: str, example: str, is_kind: Callable[[Path], bool]) -> None:
    """A file may take the place of nothing, an empty file or an earlier one of its kind."""
    with writing(path):
        if path.is_dir():
            raise InputError(f"{path}: is a folder, but {kind} is one file; try {path / example}")
        if path.exists():
            if not path.is_file() or (path.stat().st_size and not is_kind(path)):
                raise InputError(f"{path}: exists and is not {kind}, so it is kept; choose another output")
            if not os.access(path, os.W_OK):
                raise InputError(f"{path}: is read-only, so it is kept; choose another output")
    require_writable(path)
