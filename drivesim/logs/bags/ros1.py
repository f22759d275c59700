"""A ROS 1 bag's messages."""

import struct
import threading
import weakref
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

from rosbags.rosbag1 import Reader, ReaderError

from drivesim.logs.bags.containers import MAX_RECORD_BYTES, Entry, unpacked
from drivesim.logs.reading import limited


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except (ReaderError, AssertionError, LookupError, struct.error) as error:
        cause = f" ({str(error).rstrip('.')[:200]})" if isinstance(error, ReaderError) else ""
        raise ValueError(f"is not a whole ROS 1 bag{cause}; `rosbag reindex` mends one that was cut off") from None


class _Bag:
    """It stays open for as long as a capture may be loaded, because its index is slow to read."""

    def __init__(self, path: Path) -> None:
        self.reader, self._lock = Reader(path), threading.Lock()
        self.reader.open()
        weakref.finalize(self, self.reader.close)
        self._connections = {connection.id: connection for connection in self.reader.connections}
        for place, chunk in self.reader.chunks.items():
            limited(chunk.datasize, MAX_RECORD_BYTES, "bytes in a chunk")
            self.reader.chunks[place] = chunk._replace(decompressor=unpacked)

    def __reduce__(self) -> tuple[type, tuple[object]]:  # a worker opens it again
        return _Bag, (self.reader.path,)

    def fetch(self, number: int, received_ns: int, earlier: int) -> bytes:
        with self._lock, _damage():
            found = self.reader.messages([self._connections[number]], received_ns, received_ns + 1)
            return next(islice(found, earlier, None))[2]


def ros1_entries(path: Path, kinds: Container[str], warnings: list[str]) -> Iterator[Entry]:
    with _damage():
        bag, wanted, seen = _Bag(path), [], Counter[tuple[int, int]]()
        for connection in bag.reader.connections:
            if connection.msgtype in kinds:
                wanted.append(connection)
            elif connection.msgcount:
                yield Entry(connection.topic, connection.msgtype, "ros1")
        for connection, received_ns, data in bag.reader.messages(wanted) if wanted else ():
            fetch = partial(bag.fetch, connection.id, received_ns, seen[connection.id, received_ns])
            seen[connection.id, received_ns] += 1
            yield Entry(connection.topic, connection.msgtype, "ros1", data, fetch)
