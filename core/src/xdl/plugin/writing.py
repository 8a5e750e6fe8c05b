"""Writes files whole or not at all."""

from __future__ import annotations

import errno
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from xdl.errors import BackendError, UsageError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


def check_destination(path: Path, files_read: Iterable[Path] = ()) -> None:
    """Refuse, before the long work, a place where a result cannot or must not go."""
    try:
        if not path.resolve().parent.is_dir() or (path.exists() and not path.is_file()):
            raise UsageError(f"Cannot write '{path}'", "Name a file in a folder that exists.")
        if path.exists() and any(read.exists() and path.samefile(read) for read in files_read):
            raise UsageError(f"The output would overwrite '{path}', which is read", "Name another.")
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot write '{path}': {reason}", "Name another.") from error


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a new file to fill. It takes the place of `path` only if the block ends well."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"The path is a {type(path).__name__}", "Give the name of a file.")
    check_destination(Path(path))
    destination = Path(path).resolve()
    partial = destination.with_name(f".xdl-{uuid.uuid4().hex}.partial")
    try:
        partial.touch(exist_ok=False)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if destination.exists():
            shutil.copymode(destination, partial)
        partial.replace(destination)
    except OSError as error:
        cause = f"Cannot write '{path}': {error.strerror or error}"
        if error.errno in _NO_ROOM:
            raise BackendError(cause, "Free some space, or name another folder.") from error
        raise UsageError(cause, "Name a folder that you may write to.") from error
    finally:
        with suppress(OSError):
            partial.unlink()
