"""The worker's process: calls with a time limit, and every way in which they fail."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Literal

from xdl import BackendError
from xdl_ti_handoff.executor import transcript, worker
from xdl_ti_handoff.executor.worker import Arrays, Message

Kind = Literal["crash", "hang", "error"]

_REMEDIES: dict[Kind, str] = {
    "crash": "'xdl doctor' checks the installation.",
    "hang": "If it is only slow, raise -O ti:timeout.",
    "error": "Check that TI's tools, the SoC and the board's SDK match: 'xdl doctor'.",
}
_KEPT_LINES = 20_000


class TiError(BackendError):
    """TI's software failed."""

    kind: Kind = "error"
    log: tuple[str, ...] = ()

    def save_log(self) -> None:
        """Leave what TI printed in a file, and say where."""
        if not self.log:
            return
        with suppress(OSError):
            with tempfile.NamedTemporaryFile(
                "w", prefix="xdl-ti-", suffix=".log", delete=False
            ) as file:
                file.writelines(f"{line}\n" for line in self.log)
            self.remedy += f" TI's output is in '{file.name}'."


class Child:
    """One worker. After a failure it is gone."""

    def __init__(self, python: str, environment: Mapping[str, str], seconds: float) -> None:
        self.lines: deque[str] = deque(maxlen=_KEPT_LINES)
        """The last that it printed."""
        self.versions: dict[str, str] = {}
        self._seconds = seconds
        self._socket, theirs = socket.socketpair()
        self._stream = self._socket.makefile("rb")
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 (see `_end`)
        self._is_late = False
        owned = (self._stream, self._socket, self._log)
        try:
            with theirs:
                self._process = subprocess.Popen(
                    [python, "-u", worker.__file__, str(theirs.fileno())],
                    stdin=subprocess.PIPE,
                    stdout=self._log,
                    stderr=subprocess.STDOUT,
                    pass_fds=[theirs.fileno()],
                    env=environment,
                    start_new_session=True,
                )
        except OSError as error:
            for each in owned:
                each.close()
            cause = f"Cannot start '{python}': {error.strerror}"
            raise BackendError(cause, "Name the Python that has TI's runtime.") from error
        self._read_to = 0
        self.end = weakref.finalize(self, _end, os.getpid(), self._process, *owned)

    def call(
        self, doing: str, request: Message, arrays: Arrays | None = None
    ) -> tuple[Message, Arrays]:
        """Return the reply. `doing` completes "while ...", for an error."""
        timer = threading.Timer(self._seconds, self._give_up)
        try:
            timer.start()
            return self._exchange(doing, request, arrays or {})
        except BaseException:
            # After an interruption too: the next reply would be taken for another call's.
            _kill(self._process)
            self.end()
            raise
        finally:
            timer.cancel()

    def _exchange(self, doing: str, request: Message, arrays: Arrays) -> tuple[Message, Arrays]:
        try:
            self._socket.sendall(worker.encode(request, arrays))
            reply, results = worker.decode(self._stream)
        except (EOFError, OSError, ValueError):
            raise self._lost(doing) from None
        if complaint := transcript.complaint(self._new_lines()):
            raise self._failure("error", f"{complaint} while {doing}")
        if "error" in reply:
            raise self._failure(
                "error", f"failed while {doing}: {transcript.shortened(reply['error'])}"
            )
        return reply, results

    def _give_up(self) -> None:
        self._is_late = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _lost(self, doing: str) -> TiError:
        if not self._is_late:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(worker.GRACE_SECONDS)
        printed = self._new_lines()
        last = f', after "{transcript.shortened(printed[-1])}"' if printed else ""
        if self._is_late:
            return self._failure(
                "hang", f"gave no answer in {self._seconds:g} s while {doing}{last}"
            )
        status = self._process.returncode or 0
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return self._failure("crash", f"crashed ({how}) while {doing}{last}")

    def _failure(self, kind: Kind, what: str) -> TiError:
        failure = TiError(f"TI's runtime {what}", _REMEDIES[kind])
        failure.kind, failure.log = kind, tuple(self.lines)
        return failure

    def _new_lines(self) -> list[str]:
        self._log.seek(self._read_to)
        printed = self._log.read()
        self._read_to += len(printed)
        lines = transcript.lines_of(printed)
        if lines:
            self.versions |= transcript.versions(lines)
            self.lines += lines
        return lines


def _kill(process: subprocess.Popen[bytes]) -> None:
    """TI's compiler starts programs of its own, which are in the worker's group."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _end(owner: int, process: subprocess.Popen[bytes], *files: IO[bytes] | socket.socket) -> None:
    if os.getpid() != owner:
        return
    for file in files:
        file.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(worker.GRACE_SECONDS)
    _kill(process)
    if process.stdin:
        process.stdin.close()
    # A process that waits in a driver does not even die at once.
    with suppress(subprocess.TimeoutExpired):
        process.wait(worker.GRACE_SECONDS)
