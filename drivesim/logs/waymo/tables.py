"""A component's Parquet file. Its small columns are read whole, and its images one row at a time."""

import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from drivesim.errors import InputError
from drivesim.logs.reading import MAX_FILE_BYTES, blame, limited

_MOST_GROUP_BYTES = 4 * 2**30  # of one column in one row group, which is streamed
_KEPT_BYTES, _MOST_THREADS = 8 * 2**20, 8  # for each thread that reads a column


class Table:
    def __init__(self, path: Path, component: str, most_rows: int) -> None:
        import pyarrow.parquet

        self.path, self._prefix = path, f"[{component}Component]."
        self._arguments = path, component, most_rows
        with self.blamed():
            self.file = pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
            self.groups = [self.file.metadata.row_group(k) for k in range(self.file.num_row_groups)]
            self.count = limited(sum(group.num_rows for group in self.groups), most_rows, "rows")

    def __reduce__(self) -> tuple[Any, ...]:  # a worker opens it again
        return Table, self._arguments

    @contextmanager
    def blamed(self) -> Iterator[None]:
        import pyarrow

        with blame(self.path):
            try:
                yield
            except (pyarrow.ArrowException, TypeError) as error:
                raise ValueError(f"is cut off, damaged or not a Waymo v2 table: {str(error)[:200]}") from None

    def checked(self, field: str, values_per_row: int, streamed: bool = False) -> str:
        """A field's column name, once the sizes that the file declares for it are within bounds."""
        name = field if field.startswith("key.") else self._prefix + field
        if name not in self.file.schema_arrow.names:
            raise InputError(f"{self.path}: lacks the column {name}")
        paths = [self.file.schema.column(k).path for k in range(len(self.file.schema))]
        own = [k for k, path in enumerate(paths) if f"{path}.".startswith(f"{name}.")]
        chunks = [group.column(k) for group in self.groups for k in own]
        sizes = [chunk.total_uncompressed_size for chunk in chunks]
        with blame(self.path, name):
            limited(sum(chunk.num_values for chunk in chunks), self.count * values_per_row, "values")
            if streamed:
                limited(max(sizes, default=0), _MOST_GROUP_BYTES, "bytes in a row group")
            else:
                limited(sum(sizes), MAX_FILE_BYTES, "bytes")
        return name

    def rows(self, *fields: str, values_per_row: int = 16) -> list[tuple[Any, ...]]:
        names = [self.checked(field, values_per_row) for field in fields]
        with self.blamed():
            table = self.file.read(names, use_threads=False)
            return list(zip(*(table[name].to_pylist() for name in names), strict=True))


class Stream:
    """One large column. A row group can only be read from its start, so this keeps its place in one.

    Threads ask a little out of order, so for each of them it also keeps a few of the last `wanted` rows.
    """

    def __init__(self, table: Table, field: str, values_per_row: int, wanted: Container[int]) -> None:
        self._table, self._name, self._wanted = table, table.checked(field, values_per_row, streamed=True), wanted
        self._arguments = table, field, values_per_row, wanted
        self._starts = np.cumsum([0, *(group.num_rows for group in table.groups)])
        self._lock, self._kept, self._threads = threading.Lock(), dict[int, Any](), set[int]()
        self._rows: Iterator[tuple[int, Any]] = iter(())
        self._ahead = range(0)  # the rows that `_rows` has yet to give

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, self._arguments

    def _cell(self, row: int) -> Any:
        self._threads.add(threading.get_ident())
        room_bytes = _KEPT_BYTES * min(len(self._threads), _MOST_THREADS)
        if row in self._kept:
            return self._kept[row][0]
        if row not in self._ahead:
            group = int(np.searchsorted(self._starts, row, "right")) - 1
            self._ahead = range(self._starts[group], self._starts[group + 1])
            batches = self._table.file.iter_batches(1, [group], [self._name], use_threads=False)
            self._rows = zip(self._ahead, batches, strict=True)
        stop, self._ahead = self._ahead.stop, range(0)  # after a fault, the next call starts anew
        for passed, batch in self._rows:
            if passed in self._wanted:
                self._kept[passed] = batch.column(0)
                while len(self._kept) > 1 and len(self._kept) * batch.nbytes > room_bytes:
                    del self._kept[next(iter(self._kept))]
            if passed == row:
                break
        self._ahead = range(row + 1, stop)
        return batch.column(0)[0]

    def binary(self, row: int) -> bytes:
        with self._lock, self._table.blamed():
            return b"" + (self._cell(row).as_py() or b"")

    def floats(self, row: int) -> np.ndarray:
        with self._lock, self._table.blamed():
            values = getattr(self._cell(row), "values", None)
            return np.asarray([] if values is None else values.to_numpy(zero_copy_only=False), np.float32)
