"""Digests that tell whether earlier work was done on the very same inputs."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("numba", "numpy", "opencv-python-headless", "pillow", "scipy")  # those that have a hand in a frame


def fingerprint(*values: object) -> str:
    """Of records, containers, arrays and plain values. A loader counts as what it loads, so a log is read through."""
    digest = hashlib.sha256()
    for piece in _pieces(values):
        digest.update(piece)
    return digest.hexdigest()[:24]


def _pieces(value: object) -> Iterator[bytes]:
    if isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode()
        # A rig file's poses come from sines, whose last bit depends on the computer.
        yield (value.round(9) + 0.0 if value.dtype == np.float64 else value).tobytes()
    elif hasattr(value, "fingerprinted"):  # what stands for it, where its fields would be slow or too few
        yield from _pieces(value.fingerprinted())
    elif is_dataclass(value):
        yield from _pieces({field.name: getattr(value, field.name) for field in fields(value)})
    elif isinstance(value, Mapping):
        yield from _pieces(list(value.items()))
    elif isinstance(value, set | frozenset):
        yield from _pieces(sorted(value))
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from _pieces(item)
    elif isinstance(value, np.generic):
        yield from _pieces(value.item())
    elif isinstance(value, bytes):
        yield from (f"b{len(value)}:".encode(), value)
    elif isinstance(value, str | int | float | None):
        yield f"{value!r},".encode()
    elif callable(value):
        yield from _pieces(value())
    else:
        raise TypeError(f"a {type(value).__name__} has no fingerprint")


@cache
def source_fingerprint() -> str:
    """The version number stays as it is while the code changes, so the code itself is read."""
    sources = {path.relative_to(_PACKAGE).as_posix(): path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py"))}
    return fingerprint(sources, [version(name) for name in _LIBRARIES])
