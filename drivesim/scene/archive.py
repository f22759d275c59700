"""The container under a scene file: an uncompressed zip of JSON, .npy and coded parts, checked as it is read."""

import io
import math
import os
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from drivesim.errors import InputError
from drivesim.scene.coding.arrays import decode_array, encode_array

# What a part may hold. Values of another type are written as the last.
SINGLE, REAL, BOOL, BYTE, LEVEL = ("<f4",), ("<f4", "<f8"), ("|b1",), ("|i1",), ("|u1",)
SHORT = ("<i2",)
Types = tuple[str, ...]
Shape = tuple[int, ...]

MANIFEST = "scene.json"  # always the first part, so that even a cut-off file is recognised
STRETCHES = "stretches.json"  # only a long scene has it
MOST_EXPANSION = 128  # no part decodes to more than this many times its own size
_WORTH_CODING_BYTES = 16384
_CODED = b"coded\n"  # before the header, or NumPy would take the part for one of its own


def looks_like_scene(path: Path) -> bool:
    """Whether the file begins as a scene file of any version does. It may still be damaged."""
    with path.open("rb") as file:
        start = file.read(30 + len(MANIFEST))  # a zip's first header, and the name after it
    return start.startswith(b"PK\x03\x04") and start[30:] == MANIFEST.encode()


def _entry(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # dated 1980, so that equal scenes give equal bytes
    entry.create_system, entry.external_attr = 3, 0o644 << 16
    return entry


class Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def write(self, name: str, content: bytes | memoryview) -> None:
        self._archive.writestr(_entry(name), content)

    def stream(self, name: str) -> IO[bytes]:
        return self._archive.open(_entry(name), "w", force_zip64=True)

    def array(self, name: str, values: np.ndarray, types: Types = REAL) -> None:
        values = np.asarray(values)
        values = np.ascontiguousarray(values, values.dtype if values.dtype.str in types else types[-1])
        _require_finite(name, values)
        if values.nbytes >= _WORTH_CODING_BYTES and (blocks := encode_array(values)):
            return self.coded(name, values.shape, values.dtype, blocks)
        content = io.BytesIO()
        np.lib.format.write_array(content, values, (1, 0), allow_pickle=False)
        self.write(f"{name}.npy", content.getbuffer())

    def coded(self, name: str, shape: Shape, dtype: np.dtype, blocks: list[bytes]) -> None:
        content = io.BytesIO()
        content.write(_CODED)
        np.lib.format.write_array_header_1_0(content, {"descr": dtype.str, "fortran_order": False, "shape": shape})
        content.write(np.array([len(blocks), *map(len, blocks)], "<u4").tobytes())
        content.writelines(blocks)
        least = -(-math.prod(shape) * dtype.itemsize // MOST_EXPANSION)
        self.write(f"{name}.coded", content.getvalue().ljust(least, b"\0"))


class Reader:
    """Raises ValueError for whatever is wrong with a part."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def read(self, name: str) -> bytes:
        """The part's bytes, once they have matched their checksum."""
        try:
            return self._archive.read(name)
        except KeyError:
            raise ValueError(f"{name} is missing") from None

    def has(self, name: str) -> bool:
        return name in self._archive.NameToInfo

    def span(self, name: str) -> tuple[int, int]:
        """Where in the file a part's bytes start, and how many they are."""
        if not self.has(name) or not (file := self._archive.fp):
            raise ValueError(f"{name} is missing")
        entry = self._archive.getinfo(name)
        file.seek(entry.header_offset + 26)  # the lengths of its name and of its extra field end its header
        return entry.header_offset + 30 + sum(struct.unpack("<HH", file.read(4))), entry.file_size

    def descriptor(self) -> int:
        """Of the very file that is being read, for the caller to close."""
        assert self._archive.fp
        return os.dup(self._archive.fp.fileno())

    def has_array(self, name: str) -> bool:
        return f"{name}.npy" in self._archive.NameToInfo or self.has_coded(name)

    def has_coded(self, name: str) -> bool:
        return f"{name}.coded" in self._archive.NameToInfo

    def array(self, name: str, *shape: int | None, types: Types = REAL) -> np.ndarray:
        """An array that may be read-only. None in `shape` stands for any length."""
        if self.has_coded(name):
            return self.coded(name, decode_array, *shape, types=types)
        found, by_column, dtype, body = _opened(name, self.read(f"{name}.npy"), shape, types)
        if math.prod(found) * dtype.itemsize != len(body):
            raise ValueError(f"{name} does not have the size that its header gives")
        values = np.frombuffer(body, dtype).reshape(found, order="F" if by_column else "C")
        _require_finite(name, values)
        return values

    def coded[Decoded](
        self,
        name: str,
        decode: Callable[[list[memoryview], Shape, np.dtype], Decoded],
        *shape: int | None,
        types: Types,
    ) -> Decoded:
        content = self.read(f"{name}.coded")
        found, _, dtype, body = _opened(name, content.removeprefix(_CODED), shape, types)
        if not 0 < math.prod(found) * dtype.itemsize <= MOST_EXPANSION * len(content):
            raise ValueError(f"{name} claims to be empty, or over {MOST_EXPANSION} times as large as it is stored")
        try:
            count = int.from_bytes(body[:4], "little")
            if count > 1 + math.prod(found) // 4096:
                raise ValueError("it has too many blocks")
            ends = np.append(4 + 4 * count, np.frombuffer(body, "<u4", count, 4)).cumsum().tolist()
            return decode([body[start:end] for start, end in pairwise(ends)], found, dtype)
        except ValueError as error:
            raise ValueError(f"{name} cannot be decoded: {error}") from None


def _opened(
    name: str, content: bytes, shape: tuple[int | None, ...], types: Types
) -> tuple[Shape, bool, np.dtype, memoryview]:
    """What a .npy header says, and what follows it."""
    stream = io.BytesIO(content)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError(f"{name} is not in version 1.0 of the .npy format")
    found, by_column, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.str not in types:
        raise ValueError(f"{name} has type {dtype.str}, not {' or '.join(types)}")
    if len(found) != len(shape) or any(want not in (None, got) for want, got in zip(shape, found, strict=True)):
        raise ValueError(f"{name} has shape {found}, not {str(shape).replace('None', 'N')}")
    return found, by_column, dtype, memoryview(content)[stream.tell() :]


def _require_finite(name: str, values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise ValueError(f"{name} holds values that are not finite")


@contextmanager
def read_archive(path: Path) -> Iterator[Reader]:
    """Every fault of the file, here or in the block, comes out as one line that names it."""
    try:
        if path.is_dir():
            raise InputError(f"{path}: is a folder, but a scene is one file, which `drivesim reconstruct` makes")
        size = path.stat().st_size
        recognised = looks_like_scene(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if not size:
        raise InputError(f"{path}: is empty")
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path}: {'is cut off, or damaged at its end' if recognised else 'is not a scene file'}")
    with read_zip(path, size, str(path), recognised) as parts:
        yield parts


@contextmanager
def read_zip(file: Path | io.RawIOBase, size: int, name: str, recognised: bool = True) -> Iterator[Reader]:
    try:
        with zipfile.ZipFile(file) as archive:
            if not recognised and MANIFEST not in archive.namelist():
                raise InputError(f"{name}: is not a scene file")
            # With these two, the parts hold no more bytes than the file.
            if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
                raise ValueError("it has compressed parts")
            if sum(max(entry.file_size, entry.compress_size) for entry in archive.infolist()) > size:
                raise ValueError("its parts claim to be larger than the file")
            for entry in archive.infolist():  # compares both copies of its name, or an optional part could go missing
                archive.open(entry).close()
            yield Reader(archive)
    except InputError:
        raise
    except (zipfile.BadZipFile, ValueError, EOFError, OSError, RuntimeError, TokenError) as error:
        cause = str(error).partition("\n")[0][:200] or "a part ends early"
        raise InputError(f"{name}: is damaged: {cause}") from None
