"""Settings files, output that appears whole or not at all, and the user's cache folder."""

import os
import secrets
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from drivesim.errors import InputError


def cache_dir() -> Path:
    """Where compiled kernels and the demo scene are kept. Deleting it is always safe."""
    return Path(os.environ.get("DRIVESIM_CACHE") or user_cache_path("drivesim"))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: cannot be read as TOML: {error}") from None


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield an empty file that replaces `path` only if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder, but a file is to be written there")
    partial = _beside(path)
    try:
        partial.touch()
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _taken(path: Path) -> bool:
    return path.exists() and (not path.is_dir() or any(path.iterdir()))


def require_unused(path: Path) -> None:
    if _taken(path):
        raise InputError(f"{path}: already exists and is not an empty folder; remove it or choose another output")


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder whose content appears at `path` only if the block succeeds. Nothing is overwritten."""
    require_unused(path)
    path = path.resolve()
    partial = _beside(path)
    partial.mkdir()
    try:
        yield partial
    except BaseException:
        shutil.rmtree(partial, ignore_errors=True)
        raise
    if _taken(path):
        raise InputError(f"{path}: something else wrote there meanwhile, so the output is left in {partial}")
    if path.exists():  # it may be someone's working directory, so it is filled and not replaced
        for entry in list(partial.iterdir()):
            entry.rename(path / entry.name)
        partial.rmdir()
    else:
        partial.rename(path)
