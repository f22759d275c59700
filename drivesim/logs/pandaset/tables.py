"""Pickled pandas tables as arrays by column, without pandas and without unpickling."""

import gzip
import re
import zlib
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from drivesim.logs.pandaset.inert import Call, parse_pickle
from drivesim.logs.reading import MAX_FILE_BYTES, MAX_POINTS, blame, limited, read_bytes

_MAX_COLUMNS = 64


def read_table(path: Path) -> dict[str, np.ndarray]:
    """Gzipped or not. A missing text is None or NaN, as it was in the table."""
    with blame(path):
        if not (content := read_bytes(path)):
            raise ValueError("the file is empty")
        try:
            if content.startswith(b"\x1f\x8b"):
                content = gzip.GzipFile(fileobj=BytesIO(content)).read(MAX_FILE_BYTES + 1)
                limited(len(content), MAX_FILE_BYTES, "bytes or more when unpacked")
            return _table(parse_pickle(content))
        except (EOFError, zlib.error) as error:
            raise ValueError(f"is cut off or damaged: {error}") from None
        except LookupError, TypeError, AttributeError, RecursionError:
            raise ValueError("is not a pickled pandas table of numbers and text") from None


def _table(frame: Call) -> dict[str, np.ndarray]:
    manager = frame.state.get("_mgr") or frame.state["_data"]
    if manager.state:  # before pandas 1.3
        layout = manager.state[3]["0.14.1"]
        axes, blocks = layout["axes"], [(block["values"], block["mgr_locs"]) for block in layout["blocks"]]
    else:
        axes, blocks = manager.arguments[1], [block.arguments[:2] for block in manager.arguments[0]]
    names, table = _array(axes[0].arguments[1]["data"]), dict[str, np.ndarray]()
    limited(max(len(names), len(blocks)), _MAX_COLUMNS, "columns")
    for values, places in blocks:
        own = names[slice(*places.arguments) if places.name == "slice" else _array(places)[:_MAX_COLUMNS]]
        table.update(zip(map(str, own), np.atleast_2d(_array(values)), strict=True))
    if len(lengths := {column.shape for column in table.values()}) > 1 or any(len(shape) != 1 for shape in lengths):
        raise ValueError("its columns differ in length")
    limited(max(lengths, default=(0,))[0], MAX_POINTS, "rows")
    return table


def _array(call: Any) -> np.ndarray:
    if call.name == "_frombuffer":
        content, kind, shape, order = call.arguments[:4]
    elif call.name == "_reconstruct":
        _, shape, kind, by_column, content = call.state
        order = "F" if by_column else "C"
    elif call.name == "ArrowStringArray":
        return _arrow_texts(*call.state["_pa_array"].arguments[0][:5])
    else:  # pandas' own text column wraps an array
        return _array(call.state[1])
    if (code := kind.arguments[0]) in ("O4", "O8"):
        plain = [item if isinstance(item, str | float | int) else None for item in content]
        return np.array(plain, object).reshape(shape, order=order)
    if not re.fullmatch("[biuf][1248]", code):
        raise TypeError
    return np.frombuffer(content, (">" if kind.state[1] == ">" else "<") + code).reshape(shape, order=order)


def _content(buffer: Any) -> bytes:
    """From within whatever wraps it."""
    return (
        _content(buffer.arguments[0] if buffer.arguments else b"")
        if isinstance(buffer, Call)
        else bytes(memoryview(buffer or b""))
    )


def _arrow_texts(kind: Any, count: int, missing: int, first: int, buffers: list[Any]) -> np.ndarray:
    """Arrow's large strings: bits that say which are there, 64-bit bounds, and UTF-8. A missing one reads as empty."""
    bounds, text = map(_content, buffers[1:])
    ends = np.frombuffer(bounds, "<i8")[first : first + limited(count, MAX_POINTS, "rows") + 1]
    if (np.diff(ends) < 0).any():
        raise TypeError
    return np.array([text[start:end].decode() for start, end in pairwise(ends.tolist())], object)
