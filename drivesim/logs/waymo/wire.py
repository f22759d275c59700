"""Just enough of protobuf's wire format to find fields, and where their bytes lie, without copying them."""

import numpy as np

from drivesim.logs.reading import limited

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_MOST_FIELDS = 2**20  # enough for an unpacked image of pixel poses
_DAMAGED = "is not a Waymo Perception frame, or is damaged"


def _varint(data: bytes, at: int, stop: int) -> tuple[int, int]:
    """The number, and where it ends."""
    value = 0
    for index in range(at, min(at + 10, stop)):
        value |= (data[index] & 0x7F) << 7 * (index - at)
        if data[index] < 0x80:
            return value, index + 1
    raise ValueError(_DAMAGED)


class Message:
    """Absent fields are empty or 0, and of one that is given twice the last counts. Faults raise ValueError."""

    def __init__(self, data: bytes, at: int = 0, stop: int | None = None) -> None:
        self._data = data
        self._fields: dict[int, list[tuple[int, int, int]]] = {}  # wire type, start and stop
        stop, count = len(data) if stop is None else stop, 0
        while at < stop:
            key, start = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at, stop)
            kind = key & 7
            if kind == _BYTES:
                size, start = _varint(data, start, stop)
                at = start + size
            elif kind == _VARINT:
                at = _varint(data, start, stop)[1]
            else:
                at = start + (8 if kind == _FIXED64 else 4)
            if at > stop or key < 8 or kind not in (_VARINT, _FIXED64, _BYTES, _FIXED32):
                raise ValueError(_DAMAGED)
            self._fields.setdefault(key >> 3, []).append((kind, start, at))
            count = limited(count + 1, _MOST_FIELDS, "fields in one message")

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def _spans(self, number: int, kind: int) -> list[tuple[int, int]]:
        """Numbers may come packed, as bytes."""
        fields = self._fields.get(number, ())
        if any(field[0] not in (kind, _BYTES) for field in fields):
            raise ValueError(_DAMAGED)
        return [field[1:] for field in fields]

    def span(self, number: int) -> tuple[int, int]:
        """Where a field of bytes starts and stops in the outermost message."""
        return (self._spans(number, _BYTES) or [(0, 0)])[-1]

    def text(self, number: int) -> str:
        return self._data[slice(*self.span(number))].decode(errors="replace")

    def child(self, number: int) -> Message:
        return Message(self._data, *self.span(number))

    def children(self, number: int, most: int, what: str) -> list[Message]:
        limited(len(self._fields.get(number, ())), most, what)
        return [Message(self._data, *span) for span in self._spans(number, _BYTES)]

    def integers(self, number: int) -> list[int]:
        found: list[int] = []
        for at, stop in self._spans(number, _VARINT):
            while at < stop:
                value, at = _varint(self._data, at, stop)
                found.append(value)
                limited(len(found), _MOST_FIELDS, "numbers in one field")
        return found

    def integer(self, number: int) -> int:
        return (self.integers(number) or [0])[-1]

    def floats(self, number: int, dtype: str = "<f8") -> np.ndarray:
        spans = self._spans(number, _FIXED64 if dtype == "<f8" else _FIXED32)
        return np.frombuffer(b"".join([self._data[start:stop] for start, stop in spans]), dtype)

    def doubles(self, *numbers: int) -> list[float]:
        """One for each of these fields."""
        spans = (self._spans(number, _FIXED64) for number in numbers)
        parts = (self._data[found[-1][1] - 8 : found[-1][1]] if found else bytes(8) for found in spans)
        return np.frombuffer(b"".join(parts), "<f8", len(numbers)).tolist()
