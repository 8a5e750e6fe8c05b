"""Object code on disk, so that a kernel is generated once for each user."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

_DIGEST_SIZE = hashlib.sha256().digest_size
_SUFFIX = ".kernel"
# A kernel is a few kilobytes, and a model has some dozens.
MAXIMUM_KERNELS = 20_000


def cache_folder() -> Path:
    root = os.environ.get("XDL_CACHE_DIR")
    return (Path(root) if root else platformdirs.user_cache_path("xdl")) / "kernels"


class KernelCache:
    """The files are code that will run, so they must be the user's own, and whole."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self.folder = cache_folder()
        self._note = note
        self._is_usable = True
        self._has_grown = False
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = self.folder.stat()
        except OSError as error:
            self._give_up(error.strerror or str(error))
            return
        if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & stat.S_IWOTH):
            self._give_up("other users can write to it")

    def probe(self) -> None:
        """Write and remove a file, so that a read-only or full disk is noted."""
        if self._is_usable:
            path = self.folder / f"probe-{os.getpid()}"
            self._store(path, b"probe")
            path.unlink(missing_ok=True)

    def has(self, key: str) -> bool:
        return self._is_usable and os.access(self.folder / f"{key}{_SUFFIX}", os.R_OK)

    def fetch(self, key: str, generate: Callable[[], bytes]) -> bytes:
        """Return the code for a key, from disk if it is there and undamaged."""
        path = self.folder / f"{key}{_SUFFIX}"
        if self._is_usable:
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                if stored[:_DIGEST_SIZE] == _digest(key, stored[_DIGEST_SIZE:]):
                    return stored[_DIGEST_SIZE:]
        code = generate()
        if self._is_usable:
            self._store(path, _digest(key, code) + code)
        return code

    def entries(self) -> list[os.DirEntry[str]]:
        return [entry for entry in os.scandir(self.folder) if entry.name.endswith(_SUFFIX)]

    def trim(self) -> None:
        """Drop the older half once there are too many kernels."""
        if not self._has_grown:
            return
        with contextlib.suppress(OSError):
            entries = self.entries()
            if len(entries) > MAXIMUM_KERNELS:
                entries.sort(key=lambda entry: entry.stat().st_mtime)
                for entry in entries[: len(entries) // 2]:
                    Path(entry).unlink(missing_ok=True)

    def _store(self, path: Path, contents: bytes) -> None:
        temporary = None
        try:
            with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
                temporary = Path(file.name)
                file.write(contents)
            temporary.replace(path)
            self._has_grown = True
        except OSError as error:
            self._note(self._advice(error.strerror or str(error)))
            if temporary is not None:
                temporary.unlink(missing_ok=True)

    def _give_up(self, reason: str) -> None:
        self._is_usable = False
        self._note(self._advice(reason))

    def _advice(self, reason: str) -> str:
        return (
            f"Kernels are not cached in '{self.folder}' ({reason}), so each start generates them. "
            "Set XDL_CACHE_DIR to a folder of your own."
        )


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
