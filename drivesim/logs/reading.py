"""Reading a log's files, so that every fault names its file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from drivesim.errors import InputError

_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_END = b"IEND\xaeB`\x82"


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


def read_lines(path: Path) -> list[str]:
    """Stripped lines. Blank ones keep their places, except at the end."""
    with blame(path):
        return [line.strip() for line in path.read_text("utf-8-sig").rstrip().splitlines()]


def numbers(words: Sequence[str], count: int) -> np.ndarray:
    """Exactly `count` finite numbers, or ValueError."""
    if len(words) != count:
        raise ValueError(f"expected {count} numbers but found {len(words)}; is the file cut off?")
    values = np.array(words, float)
    if not np.isfinite(values).all():
        raise ValueError("holds a value that is NaN or infinite")
    return values


def numbered_files(folder: Path, suffix: str) -> dict[int, Path]:
    """Files named by frame number, in order. Anything else that an operating system left there is passed over."""
    paths = folder.glob(f"*{suffix}")
    return dict(sorted((int(path.stem), path) for path in paths if path.stem.isdecimal()))


def png_size_px(path: Path) -> tuple[int, int]:
    """Width and height, after a look at both ends of the file. No pixel is read."""
    with blame(path), path.open("rb") as file:
        head = file.read(24)
        if not head.startswith(_PNG_START):
            raise ValueError("is not a PNG image" if head else "the file is empty")
        file.seek(max(file.seek(0, os.SEEK_END) - 64, 0))
        if _PNG_END not in file.read():
            raise ValueError("the image is cut off")
    return int.from_bytes(head[16:20]), int.from_bytes(head[20:24])


def read_png(path: Path) -> np.ndarray:
    """uint8 [height, width, 3], grey images included. Decoding releases the GIL."""
    import cv2

    png_size_px(path)
    with blame(path):
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
        if image is None:
            raise ValueError("the image is damaged")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
