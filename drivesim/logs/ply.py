"""The vertices of a PLY file, be they points or Gaussians."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from drivesim.logs.reading import limited

_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_TYPES |= {"double": "f8"} | {np.dtype(code).name: code for code in (*_TYPES.values(), "f8")}
_MAX_HEADER = 2**16


def text_records(body: memoryview, record: np.dtype, count: int) -> np.ndarray:
    """Up to `count` lines of numbers. Some tools write whole numbers with a decimal point, so all become floats."""
    floats = np.dtype([(name, "f8", record[name].shape) for name in record.names or ()])
    lines = [line for line in bytes(body).splitlines() if line.strip()][:count]
    if lines and len(lines) * floats.itemsize // 8 > len(body):
        raise ValueError("its lines have fewer values than its header names")
    return np.loadtxt(lines, floats, ndmin=1, comments=None) if lines else np.empty(0, floats)


def ply_vertices(data: bytes, most: int) -> np.ndarray:
    header = re.match(rb"(?:\xef\xbb\xbf)?ply *\r?\n(.*?\n)end_header *\r?\n", data[:_MAX_HEADER], re.DOTALL)
    if not header:
        raise ValueError("it has no PLY header")
    lines = [line.split() for line in header[1].decode("latin-1").split("\n")]
    lines = [words for words in lines if words and words[0] not in ("comment", "obj_info")]
    if len(lines) < 3 or len(lines[0]) != 3 or lines[0][1] not in _ORDERS:
        raise ValueError("its header names no known format")
    if lines[1][:2] != ["element", "vertex"] or not lines[1][-1].isdecimal():
        raise ValueError("its first element is not `vertex`; a compressed PLY must be converted first")
    fields = []
    for words in lines[2:]:
        if words[0] == "element":
            break
        if len(words) != 3 or words[1] not in _TYPES:
            raise ValueError(f"its vertices have the unknown line `{' '.join(words)}`")
        fields.append((words[2], _ORDERS[lines[0][1]] + _TYPES[words[1]]))
    count, record = limited(int(lines[1][-1]), most, "vertices"), np.dtype(fields)
    body = memoryview(data)[header.end() :]
    if lines[0][1] == "ascii":
        table = text_records(body, record, count)
    else:
        table = np.frombuffer(body, record, min(count, len(body) // max(record.itemsize, 1)))
    if len(table) < count:
        raise ValueError(f"it ends after {len(table):,} of its {count:,} vertices")
    return table


def ply_bytes(fields: Mapping[str, np.ndarray], comments: Sequence[str] = ()) -> bytes:
    """Vertices alone, from columns of bytes or of floats."""
    kinds = {name: "uchar" if column.dtype == np.uint8 else "float" for name, column in fields.items()}
    table = np.rec.fromarrays(list(fields.values()), dtype=[(name, "<" + _TYPES[kind]) for name, kind in kinds.items()])
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(table)}"]
    lines += [f"property {kind} {name}" for name, kind in kinds.items()]
    lines += [f"comment {comment}" for comment in comments]  # last, as some readers take the count from the third line
    return "\n".join([*lines, "end_header", ""]).encode() + table.tobytes()
