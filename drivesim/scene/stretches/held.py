"""A file that stays open, so that its scene outlives the file's being replaced, moved or deleted."""

import io
import os
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from drivesim.errors import InputError


class HeldFile:
    """It is pickled as its path, which must then still lead to the same file."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path, self._descriptor, self._seeking = path.absolute(), descriptor, threading.Lock()
        self._stamp = self._stamp_now()
        self._closing = weakref.finalize(self, os.close, descriptor)

    def _stamp_now(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self.path, self._stamp)

    def delete_when_unused(self) -> None:
        self._closing.detach()
        weakref.finalize(self, _delete, self._descriptor, self.path, os.getpid())

    def read(self, offset: int, size: int) -> bytes:
        if self._stamp_now() != self._stamp:
            raise InputError(f"{self.path}: was written over while its scene was in use; load it again")
        if hasattr(os, "pread"):  # forked processes share one position in the file
            return os.pread(self._descriptor, size, offset)
        with self._seeking:
            os.lseek(self._descriptor, offset, os.SEEK_SET)
            return os.read(self._descriptor, size)


def _reopened(path: Path, stamp: tuple[int, int]) -> HeldFile:
    try:
        held = HeldFile(path, os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)))
    except OSError as error:
        raise InputError(f"{path}: another process needs this long scene's file: {error.strerror}") from None
    if held._stamp != stamp:
        raise InputError(f"{path}: has been replaced since its scene was loaded; load it again")
    return held


def _delete(descriptor: int, path: Path, owner: int) -> None:
    os.close(descriptor)
    if os.getpid() == owner:
        with suppress(OSError):  # on Windows, while another process has it open
            path.unlink()


class Window(io.RawIOBase):
    """Some of a held file's bytes, as a file of their own."""

    def __init__(self, file: HeldFile, start: int, size: int) -> None:
        self._file, self._start, self.size, self._position = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self.size)[whence], 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(self.size - self._position, 0)
        content = self._file.read(self._start + self._position, left if size < 0 else min(size, left))
        self._position += len(content)
        return content
