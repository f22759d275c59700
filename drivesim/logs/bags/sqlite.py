"""A ROS 2 bag's messages, from its database. rosbags' own reader neither limits their size nor finds one again."""

import sqlite3
from collections.abc import Container, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from drivesim.logs.bags.containers import MAX_RECORD_BYTES, Entry, unpacked

_TABLES = """SELECT count(*) FROM sqlite_master
    WHERE type = 'table' AND name IN ('topics', 'messages') AND sql LIKE 'CREATE TABLE%'"""
_TOPICS = "SELECT id, CAST(name AS TEXT), CAST(type AS TEXT), CAST(serialization_format AS TEXT) FROM topics"


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """As immutable, so that nothing is written beside it."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_RECORD_BYTES)
            database.execute("PRAGMA trusted_schema = OFF")
            if database.execute(_TABLES).fetchone()[0] != 2:  # a view in their place could compute for ever
                raise ValueError("is not a ROS 2 bag: it has no tables named topics and messages")
            yield database
    except sqlite3.DataError:
        raise ValueError(f"has a message over the limit of {MAX_RECORD_BYTES:,} bytes") from None
    except sqlite3.Error as error:
        raise ValueError(f"is not a whole ROS 2 bag: {error}") from None


def _data(database: sqlite3.Connection, row: int) -> bytes:
    found = database.execute("SELECT CAST(data AS BLOB) FROM messages WHERE rowid = ?", (row,)).fetchone()
    return unpacked((found and found[0]) or b"")


def _fetch(path: Path, row: int) -> bytes:
    with _opened(path) as database:
        return _data(database, row)


def sqlite_entries(path: Path, kinds: Container[str], warnings: list[str]) -> Iterator[Entry]:
    if (journal := Path(f"{path}-wal")).is_file() and journal.stat().st_size:
        warnings.append(f"{journal} is not read, so the last messages may be missing; was the recorder stopped hard?")
    with _opened(path) as database:
        topics = {key: Entry(str(name), str(kind), str(form)) for key, name, kind, form in database.execute(_TOPICS)}
        for row, key in database.execute("SELECT rowid, topic_id FROM messages ORDER BY rowid"):
            if topic := topics.get(key):
                if topic.kind in kinds:
                    yield topic._replace(data=_data(database, row), fetch=partial(_fetch, path, row))
                else:
                    yield topics.pop(key)
