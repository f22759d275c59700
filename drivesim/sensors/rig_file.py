"""Rigs from TOML files. See docs/reference/rigs.md."""

import os
import re
import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from drivesim.errors import InputError
from drivesim.files import read_toml
from drivesim.sensors.rig import RESERVED_NAMES, Rig
from drivesim.sensors.rig_tables import RigTable

MAX_FILE_BYTES, MAX_SENSORS, MAX_RAYS = 2**20, 32, 2**27
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")
DEVICE_NAME = re.compile(r"con|prn|aux|nul|(com|lpt)\d")  # Windows lets no file have such a name


def read_rig(path: str | os.PathLike[str]) -> Rig:
    """The car and the sensors that a TOML file describes."""
    path = Path(path).expanduser()
    with faults_of(path):
        return build_rig(RigTable.model_validate(read_tables(path)))


def read_tables(path: Path, kind: str = "rig") -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: there is no such {kind} file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: is too large for a {kind} file, which may have {MAX_FILE_BYTES:,} bytes")
    return read_toml(path)


@contextmanager
def faults_of(path: Path, tables: str = "[vehicle], [cameras.front] or [lidars.top]") -> Iterator[None]:
    """Turn a fault in a file's tables into an InputError that names the file and the key."""
    try:
        yield
    except InputError:
        raise
    except ValidationError as error:
        raise InputError(f"{path}: {_cause(error, tables)}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _cause(error: ValidationError, tables: str) -> str:
    first = error.errors()[0]
    key = ".".join(part if _NAME.fullmatch(part) else reprlib.repr(part) for part in map(str, first["loc"]))
    if first["type"] == "value_error":
        return f"{key} {first['ctx']['error']}".lstrip()
    if first["type"] == "missing":
        return f"{key} is missing"
    return f"{key} must be a table, such as {tables}"


def build_rig(file: RigTable) -> Rig:
    _check_names([*file.cameras, *file.lidars])
    cameras = tuple(_built(f"cameras.{name}", table.sensor, name) for name, table in file.cameras.items())
    lidars = tuple(_built(f"lidars.{name}", table.sensor, name) for name, table in file.lidars.items())
    rays = sum(c.width_px * c.height_px for c in cameras) + sum(lidar.beams * lidar.columns for lidar in lidars)
    if rays > MAX_RAYS:
        raise ValueError(f"has {rays:,} pixels and LiDAR rays in all, but may have {MAX_RAYS:,}")
    return Rig(cameras, lidars, _built("vehicle", file.vehicle.vehicle))


def _built(key: str, build: Callable[..., Any], *arguments: str) -> Any:
    try:
        return build(*arguments)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def _check_names(names: list[str]) -> None:
    """They become the names of files and of an observation's entries."""
    if not 1 <= len(names) <= MAX_SENSORS:
        raise ValueError(f"has {len(names)} sensors, but needs 1 to {MAX_SENSORS}, as [cameras.NAME] or [lidars.NAME]")
    folded = [name.lower() for name in names]
    for name, lower in zip(names, folded, strict=True):
        if not _NAME.fullmatch(name):
            raise ValueError(f"the name {reprlib.repr(name)} must be a letter, then up to 39 of a-z, A-Z, 0-9, _ and -")
        if lower in RESERVED_NAMES or DEVICE_NAME.fullmatch(lower):
            raise ValueError(f"a sensor cannot be named {name}, which observations or file systems reserve")
        if folded.count(lower) > 1:
            raise ValueError(f"two sensors are named {name}; names must differ by more than case")
