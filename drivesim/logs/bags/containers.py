"""What every kind of container gives, and unpacking within a limit."""

import bz2
import io
from collections.abc import Callable
from compression import zstd
from typing import Any, NamedTuple

import lz4.frame

from drivesim.logs.reading import MAX_FILE_BYTES

MAX_RECORD_BYTES = MAX_FILE_BYTES  # of a message or a chunk, before and after unpacking
_PIECE_BYTES = 2**22
_OPENERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"BZh": bz2.open,
    b"\x04\x22\x4d\x18": lz4.frame.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}


class Entry(NamedTuple):
    """A message. Of a type that is not wanted, a container may give just one, with no data."""

    topic: str
    kind: str  # such as sensor_msgs/msg/Image
    encoding: str  # ros1 or cdr
    data: bytes = b""
    fetch: Callable[[], bytes] = bytes  # reads `data` again, on any thread


def unpacked(data: bytes) -> bytes:
    """Told by its first bytes, with which no chunk or message starts as it is."""
    if not (opener := next((opener for magic, opener in _OPENERS.items() if data.startswith(magic)), None)):
        return data
    pieces, size = [], 0
    try:
        with opener(io.BytesIO(data)) as file:
            while piece := file.read(_PIECE_BYTES):
                if (size := size + len(piece)) > MAX_RECORD_BYTES:
                    raise ValueError(f"a chunk unpacks to more than the limit of {MAX_RECORD_BYTES:,} bytes")
                pieces.append(piece)
    except (zstd.ZstdError, RuntimeError, EOFError, OSError) as error:
        raise ValueError(f"a compressed chunk is damaged: {error}") from None
    return b"".join(pieces)
