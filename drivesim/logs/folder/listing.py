"""A sensor's files and their times: from its `times.csv`, or else from their names."""

import re
from decimal import Decimal
from pathlib import Path

from drivesim.errors import InputError
from drivesim.logs.folder import entries
from drivesim.logs.reading import inside
from drivesim.logs.table import MAX_STAMP_NS, read_table

_TIMES = "times.csv"
_SECONDS = re.compile(r"[0-9]{1,10}\.[0-9]+")
_SINCE_1970 = re.compile(r"[1-4][0-9]{12}([0-9]{3}){0,2}")  # in ms, µs or ns


def _stamp_ns(name: str) -> int | None:
    if _SECONDS.fullmatch(name):
        stamp_ns = round(Decimal(name) * 10**9)
    elif _SINCE_1970.fullmatch(name):
        stamp_ns = int(name.ljust(19, "0"))
    else:
        return None
    return stamp_ns if stamp_ns <= MAX_STAMP_NS else None


def _listed(times: Path, files: dict[str, Path], warnings: list[str]) -> list[tuple[int, Path]]:
    table = read_table(times, "file", "filename", "file_name")
    names = [inside(Path(), name, times).name.lower() for name in table.text("file", "filename", "file_name")]
    if missing := [name for name in names if name not in files]:
        warnings.append(f"{times}: {len(missing)} of its files are missing, such as {missing[0][:80]}")
    return [
        (stamp, files[name]) for stamp, name in zip(table.stamps_ns().tolist(), names, strict=True) if name in files
    ]


def timed_files(folder: Path, suffixes: tuple[str, ...], warnings: list[str]) -> dict[int, Path]:
    held = entries(folder)
    files = {name: path for name, path in held.items() if name.endswith(suffixes)}
    if _TIMES in held:
        timed = _listed(held[_TIMES], files, warnings)
    else:
        timed = [(stamp_ns, path) for path in files.values() if (stamp_ns := _stamp_ns(path.stem)) is not None]
        if len(timed) < len(files) / 2:
            raise InputError(
                f"{folder}: has no {_TIMES}, and its files are not named by their times, as 1700000000.25{suffixes[0]}"
            )
    found: dict[int, Path] = {}
    for stamp_ns, path in timed:
        if found.setdefault(stamp_ns, path) != path:
            raise InputError(f"{path}: has the same time as {found[stamp_ns].name}")
    if untimed := sorted(set(files.values()) - set(found.values())):
        warnings.append(
            f"{folder}: {len(untimed)} of its files have no time and are left out, such as {untimed[0].name}"
        )
    return found
