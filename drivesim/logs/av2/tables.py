"""Feather tables, as arrays by column."""

from pathlib import Path

import numpy as np

from drivesim.logs.reading import MAX_POINTS, blame, limited, read_bytes
from drivesim.logs.records import columns, rigid

Table = dict[str, np.ndarray]


def read_table(path: Path) -> Table:
    import pyarrow
    from pyarrow import dataset

    with blame(path):
        if not (content := read_bytes(path)):
            raise ValueError("the file is empty")
        try:
            fragment = dataset.IpcFileFormat().make_fragment(pyarrow.py_buffer(content))
            limited(fragment.count_rows(), MAX_POINTS, "rows")  # from the headers: nothing is unpacked yet
            table = fragment.to_table(use_threads=False)
            table.validate(full=True)
        except (pyarrow.ArrowException, OSError) as error:
            raise ValueError(f"is cut off, or is not a Feather table: {str(error).splitlines()[0][:200]}") from None
        return {name: column.to_numpy() for name, column in zip(table.column_names, table.columns, strict=True)}


def numeric(table: Table, *names: str) -> np.ndarray:
    """[rows, names] as float64, or ValueError."""
    return np.column_stack(columns(table, *names)).astype(float)


def placements(table: Table) -> np.ndarray:
    return rigid(numeric(table, "qw", "qx", "qy", "qz"), numeric(table, "tx_m", "ty_m", "tz_m"))


def stamps_ns(table: Table) -> np.ndarray:
    (stamps,) = columns(table, "timestamp_ns")
    if len(stamps) and stamps.dtype.kind not in "iu":
        raise ValueError("timestamp_ns does not hold whole numbers; as floats they lose their last digits")
    return stamps.astype(np.int64)
