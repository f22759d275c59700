"""TFRecord's framing: a length, its checksum, the payload and its checksum."""

import struct
from collections.abc import Iterator
from pathlib import Path

from drivesim.logs.reading import blame, limited

_HEADER = struct.Struct("<8sI")
MOST_BYTES = 64 * 2**20  # of a record; real ones have about 5 MB


def _checksum(data: bytes) -> int:
    import google_crc32c

    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def _length(header: bytes) -> int | None:
    """None if this is no record's header."""
    if len(header) < _HEADER.size:
        return None
    length, checksum = _HEADER.unpack(header)
    return int.from_bytes(length, "little") if _checksum(length) == checksum else None


def is_tfrecord(path: Path) -> bool:
    with blame(path), path.open("rb") as file:
        return _length(file.read(_HEADER.size)) is not None


def records(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each payload, after its place in the file. Faults raise ValueError."""
    with path.open("rb") as file:
        while header := file.read(_HEADER.size):
            start = file.tell()
            if (length := _length(header)) is None and len(header) == _HEADER.size:
                hint = "; unpack it first" if header.startswith(b"\x1f\x8b") else ""
                raise ValueError("is damaged" if start > _HEADER.size else f"is not in TFRecord format{hint}")
            payload, checksum = file.read(limited(length or 0, MOST_BYTES, "bytes")), file.read(4)
            if len(checksum) < 4:
                raise ValueError("is cut off; did the download finish?")
            if _checksum(payload) != int.from_bytes(checksum, "little"):
                raise ValueError("is damaged: its checksum is wrong")
            yield start, payload


def read_span(path: Path, start: int, stop: int) -> bytes:
    with blame(path), path.open("rb") as file:
        file.seek(start)
        return file.read(stop - start)
