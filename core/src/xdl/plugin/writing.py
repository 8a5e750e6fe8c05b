"""Writes files and folders whole or not at all."""

from __future__ import annotations

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from xdl.errors import BackendError, UsageError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
_LISTING = ".xdl-files.json"
"""Names the files that xdl put in a folder, which are the only ones that it may replace."""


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
        raise _explained(path, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def write_folder_atomically(path: Path, files_read: Iterable[Path] = ()) -> Iterator[Path]:
    """Like `write_atomically`, for a folder. One that exists must hold only what xdl wrote."""
    destination = Path(os.path.realpath(path))
    partial = destination.parent / f".xdl-{uuid.uuid4().hex}.partial"
    former = partial.with_suffix(".former")
    try:
        for read in [*files_read, Path.cwd()]:
            if read.resolve().is_relative_to(destination):
                raise UsageError(f"The output '{path}' would replace '{read}'", "Name another.")
        _check_replaceable(path)
        partial.mkdir()
        yield partial
        (partial / _LISTING).write_text(json.dumps(_files_in(partial), indent=0), "utf-8")
        _check_replaceable(path)
        if destination.exists():
            shutil.copymode(destination, partial)
            destination.rename(former)
        partial.rename(destination)
    except OSError as error:
        raise _explained(path, error) from error
    finally:
        if former.exists() and not destination.exists():
            former.rename(destination)
        for leftover in (partial, former):
            shutil.rmtree(leftover, ignore_errors=True)


def _files_in(folder: Path) -> list[str]:
    files = (each for each in folder.rglob("*") if each.is_symlink() or not each.is_dir())
    return sorted({file.relative_to(folder).as_posix() for file in files} - {_LISTING})


def _check_replaceable(path: Path) -> None:
    if not Path(os.path.realpath(path)).parent.is_dir() or (path.exists() and not path.is_dir()):
        raise UsageError(f"Cannot write the folder '{path}'", "Name one in a folder that exists.")
    own: set[str] = set()
    with suppress(OSError, ValueError, TypeError):
        own = set(json.loads((path / _LISTING).read_text("utf-8")))
    if strangers := [name for name in _files_in(path) if name not in own]:
        cause = f"The folder '{path}' holds '{strangers[0]}', which xdl did not write"
        raise UsageError(cause, "Name a new or empty folder.")


def _explained(path: object, error: OSError) -> BackendError | UsageError:
    cause = f"Cannot write '{path}': {error.strerror or error}"
    if error.errno in _NO_ROOM:
        return BackendError(cause, "Free some space, or name another folder.")
    return UsageError(cause, "Name a folder that you may write to.")
