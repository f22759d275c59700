"""The Point Cloud Library's files: ascii, binary and binary_compressed."""

import re
from typing import Any

import numpy as np

from drivesim.logs.ply import text_records
from drivesim.logs.reading import MAX_FILE_BYTES, MAX_POINTS, limited

_MAX_HEADER, _MAX_COUNT = 2**16, 1024
_TYPES = {(kind, str(size)): f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)}
_TYPES |= {("F", "4"): "<f4", ("F", "8"): "<f8"}


def _record(header: dict[str, list[str]]) -> np.dtype:
    if missing := [key for key in ("FIELDS", "SIZE", "TYPE", "POINTS") if not header.get(key)]:
        raise ValueError(f"its header has no {missing[0]}")
    names = header["FIELDS"]
    counts = header.get("COUNT") or ["1"] * len(names)
    if not len(names) == len(header["SIZE"]) == len(header["TYPE"]) == len(counts):
        raise ValueError("its FIELDS, SIZE, TYPE and COUNT differ in length")
    fields: list[Any] = []
    for place, (name, kind, size, count) in enumerate(zip(names, header["TYPE"], header["SIZE"], counts, strict=True)):
        if (kind, size) not in _TYPES:
            raise ValueError(f"its field {name} has the unknown type {kind} of size {size}")
        values = limited(int(count), _MAX_COUNT, f"values in {name}")
        fields.append((f"_{place}" if name == "_" else name, _TYPES[kind, size], () if values == 1 else (values,)))
    return np.dtype(fields)


def _unpacked(body: memoryview, record: np.dtype, count: int) -> np.ndarray:
    """Two sizes, and then LZF of one field after another. Padding is not stored."""
    import lzf

    record = np.dtype([(name, record[name]) for name in record.names or () if not re.fullmatch(r"_\d+", name)])
    packed, size = (int.from_bytes(body[start : start + 4], "little") for start in (0, 4))
    if size != count * record.itemsize or len(body) < 8 + packed:
        raise ValueError("its compressed points are cut off, or do not match its header")
    try:
        data = lzf.decompress(bytes(body[8 : 8 + packed]), size) or b""
    except ValueError:
        data = b""
    if len(data) != size:
        raise ValueError("its compressed points are damaged")
    records, start = np.empty(count, record), 0
    for name in record.names or ():
        records[name] = np.frombuffer(data, record[name], count, start)
        start += count * record[name].itemsize
    return records


def pcd_records(data: bytes) -> np.ndarray:
    if not (end := re.search(rb"^DATA[ \t]+(\w+)[ \t]*\r?\n", data[:_MAX_HEADER], re.MULTILINE)):
        raise ValueError("has no PCD header")
    lines = (line.split() for line in data[: end.start()].decode("utf-8-sig", "replace").splitlines())
    header = {words[0]: words[1:] for words in lines if words}
    record, body = _record(header), memoryview(data)[end.end() :]
    count = limited(int(header["POINTS"][0]), MAX_POINTS, "points")
    limited(count * record.itemsize, MAX_FILE_BYTES, "bytes of points")
    if not count:
        return np.empty(0, record)
    if end[1] == b"binary_compressed":
        return _unpacked(body, record, count)
    if end[1] == b"binary":
        records = np.frombuffer(body, record, min(count, len(body) // max(record.itemsize, 1)))
    elif end[1] == b"ascii":
        records = text_records(body, record, count)
    else:
        raise ValueError(f"its DATA is {end[1].decode()}, but must be ascii, binary or binary_compressed")
    if len(records) < count:
        raise ValueError(f"is cut off after {len(records):,} of its {count:,} points")
    return records
