"""An MCAP file's messages, of ROS 1 or ROS 2. It is read from the front, so it needs no index and no end."""

import io
import struct
import zlib
from collections.abc import Container, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Chunk, Schema

from drivesim.logs.bags.containers import MAX_RECORD_BYTES, Entry, unpacked
from drivesim.logs.reading import limited

_MAGIC = b"\x89MCAP0\r\n"
_PREFIX = struct.Struct("<BQ")
_MESSAGE_START = 22  # after its channel, its number and two times
_READ = {Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.CHUNK}


def _records(file: BinaryIO, start: int) -> Iterator[tuple[int, int, bytes]]:
    """The place, opcode and content of each, up to the end of the data. EOFError if one is cut off."""
    end = file.seek(0, io.SEEK_END)
    while start < end:
        file.seek(start)
        opcode, size = _PREFIX.unpack(file.read(_PREFIX.size).ljust(_PREFIX.size, b"\0"))
        if not opcode or (following := start + _PREFIX.size + size) > end:
            raise EOFError
        yield start, opcode, file.read(limited(size, MAX_RECORD_BYTES, "bytes in a record")) if opcode in _READ else b""
        start = following


def _parsed(record: Any, content: bytes) -> Any:
    try:
        return record.read(ReadDataStream(io.BytesIO(content)))
    except McapError, struct.error:
        raise ValueError(f"a {record.__name__.lower()} record is damaged") from None


def _within(content: bytes, start: int = 0) -> Iterator[tuple[int, int, bytes]]:
    chunk = _parsed(Chunk, content)
    limited(chunk.uncompressed_size, MAX_RECORD_BYTES, "bytes in a chunk")
    data = unpacked(chunk.data) if chunk.compression else chunk.data
    try:
        if len(data) != chunk.uncompressed_size or (
            chunk.uncompressed_crc and chunk.uncompressed_crc != zlib.crc32(data)
        ):
            raise EOFError
        yield from _records(io.BytesIO(data), start)
    except EOFError:
        raise ValueError("a chunk is damaged") from None


def _fetch(path: Path, outer: int, inner: int) -> bytes:
    try:
        with path.open("rb") as file:
            _, opcode, content = next(_records(file, outer))
        return (next(_within(content, inner))[2] if opcode == Opcode.CHUNK else content)[_MESSAGE_START:]
    except EOFError, StopIteration:
        raise ValueError("has changed since it was opened") from None


def mcap_entries(path: Path, kinds: Container[str], warnings: list[str]) -> Iterator[Entry]:
    schemas: dict[int, str] = {}
    channels: dict[int, Entry] = {}
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise ValueError("is not an MCAP file")
        try:
            for outer, code, whole in _records(file, len(_MAGIC)):
                if code in (Opcode.DATA_END, Opcode.FOOTER):
                    return
                for inner, opcode, content in _within(whole) if code == Opcode.CHUNK else [(0, code, whole)]:
                    if opcode == Opcode.SCHEMA:
                        schema = _parsed(Schema, content)
                        schemas[schema.id] = schema.name.replace("/msg/", "/").replace("/", "/msg/", 1)
                    elif opcode == Opcode.CHANNEL:
                        one = _parsed(Channel, content)
                        channels[one.id] = Entry(one.topic, schemas.get(one.schema_id, ""), one.message_encoding)
                    elif opcode == Opcode.MESSAGE and (topic := channels.get(int.from_bytes(content[:2], "little"))):
                        yield topic._replace(data=content[_MESSAGE_START:], fetch=partial(_fetch, path, outer, inner))
        except EOFError:
            pass
    warnings.append(f"{path} is cut off, and is read as far as it goes")
