"""Keeps what must be read again in a temporary file, so that memory stays flat."""

from __future__ import annotations

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from xdl import BackendError

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """A list that can only grow and be iterated. The file has no name, so nobody else writes it."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by the finalizer)
        weakref.finalize(self, self._file.close)
        self._count = 0
        for item in items:
            self.append(item)

    def append(self, item: Item) -> None:
        try:
            self._file.seek(0, 2)
            pickle.dump(item, self._file)
            self._file.flush()
        except OSError as error:
            remedy = "Point TMPDIR at a folder with room, or give fewer frames."
            raise BackendError(f"Cannot store the frames: {error}", remedy) from error
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Item]:
        offset = 0
        for _ in range(self._count):
            self._file.seek(offset)
            item = pickle.load(self._file)
            offset = self._file.tell()
            yield item
