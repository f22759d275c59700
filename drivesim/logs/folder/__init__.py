"""A plain folder for one's own car. See docs/reference/own-logs.md."""

from functools import partial
from pathlib import Path
from unicodedata import normalize

from drivesim.logs.log import Log, Source

CALIBRATION = "calibration.toml"


def entries(folder: Path | None) -> dict[str, Path]:
    """By name in lower case and with whole accents, without the hidden files that operating systems leave."""
    paths = sorted(folder.iterdir()) if folder and folder.is_dir() else []
    return {normalize("NFC", path.name).lower(): path for path in paths if not path.name.startswith(".")}


def _is_log(folder: Path) -> bool:
    try:
        names = entries(folder).keys()
    except PermissionError:  # such as lost+found
        return False
    return bool(names & {"cameras", "lidars"} and names & {CALIBRATION, "poses.csv"}) or names >= {"cameras", "lidars"}


def _read(folder: Path) -> Log:
    from drivesim.logs.folder.reader import read_folder  # which needs pydantic and SciPy

    return read_folder(folder)


def find(path: Path) -> list[Source]:
    folders = [path] if _is_log(path) else filter(_is_log, entries(path).values())
    return [Source(folder.name, folder.name, partial(_read, folder)) for folder in folders]
