"""Reading a log's files, so that every fault names its file."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path, PureWindowsPath

import numpy as np

from drivesim.errors import InputError

MAX_FILE_BYTES = 256 * 2**20  # of a file that is read whole, before and after unpacking
MAX_POINTS = 4_000_000  # in one sweep


@contextmanager
def blame(path: Path, where: str = "") -> Iterator[None]:
    """Turn a failure to read or parse into an InputError that names `path`."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path}: the file is missing") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 text") from error
    except (ValueError, SyntaxError, OverflowError) as error:
        raise InputError(f"{path}: {where}{': ' if where else ''}{error}") from error


def inside(root: Path, name: str, named_in: Path) -> Path:
    """The file that a log's own text names, with either kind of slash. Links that the user laid out are followed."""
    relative = PureWindowsPath(name)  # on any system, as this knows both slashes and drive letters
    if relative.anchor or ".." in relative.parts or not relative.parts or "\0" in name:
        raise InputError(f"{named_in}: names the file {name[:200]!r}, which is not inside the log")
    return root.joinpath(*relative.parts)


def either_case(path: Path) -> Path:
    """The same file with its ending in capitals, if only that one is there."""
    stem, dot, ending = path.name.partition(".")
    options = (path, path.with_suffix(path.suffix.upper()), path.with_name(stem + dot + ending.upper()))
    return next(filter(os.path.exists, options), path)


def folders(path: Path, depth: int, wanted: Callable[[Path], bool]) -> list[Path]:
    """Those that are `wanted` among `path` and the folders up to `depth` below it, but for hidden ones."""
    with suppress(PermissionError):
        if path.is_dir() and wanted(path):
            return [path]
        if path.is_dir() and depth:
            with os.scandir(path) as listing:  # a folder with more entries holds sensor files, maybe a million
                first = list(islice(listing, 20_000))
            shown = (e for e in first if e.is_dir() and not e.name.startswith((".", "__MACOSX")))
            return [found for below in sorted(map(Path, shown)) for found in folders(below, depth - 1, wanted)]
    return []


def limited(count: int, most: int, what: str) -> int:
    """A size that a file declares, or ValueError. Ask before allocating."""
    if not 0 <= count <= most:
        raise ValueError(f"has {count:,} {what}, but the limit is {most:,}")
    return count


def file_size(path: Path, most_bytes: int = MAX_FILE_BYTES) -> int:
    with blame(path):
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise ValueError("is not a plain file")
        return limited(status.st_size, most_bytes, "bytes")


def read_bytes(path: Path, most_bytes: int = MAX_FILE_BYTES) -> bytes:
    file_size(path, most_bytes)
    with blame(path):
        return path.read_bytes()


def read_lines(path: Path) -> list[str]:
    """Stripped lines. Blank ones keep their places, except at the end."""
    with blame(path):
        return [line.strip() for line in read_bytes(path).decode("utf-8-sig").rstrip().splitlines()]


def numbers(words: Sequence[str], count: int) -> np.ndarray:
    """Exactly `count` finite numbers, or ValueError."""
    if len(words) != count:
        raise ValueError(f"expected {count} numbers but found {len(words)}; is the file cut off?")
    values = np.array(words, float)
    if not np.isfinite(values).all():
        raise ValueError("holds a value that is NaN or infinite")
    return values


def numbered_files(folder: Path, suffix: str) -> dict[int, Path]:
    """Files named by a number, in order, with the suffix in either case. Anything else there is passed over."""
    stems = {path: path.name[: -len(suffix)] for path in folder.glob("*") if path.name.lower().endswith(suffix)}
    return dict(sorted((int(stem), path) for path, stem in stems.items() if stem.isdecimal()))
