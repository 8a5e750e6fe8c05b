"""Runs programs, with teams of helper threads that all sessions share.

A helper is a Python thread that spends its time in native code, without the GIL. When no
program comes for a moment it returns to Python and sleeps on a lock.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable
from typing import Any

from xdl.plugin import Context
from xdl_cpu.codegen.targets import host_targets
from xdl_cpu.kernels.dispatch import LINE, Help, Lead, RunAlone, Team
from xdl_cpu.lowering.views import aligned_zeros
from xdl_cpu.runtime.library import load

_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)


def usable_cores() -> int:
    """Return how many threads of this process can run at once."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _yield_address() -> int:
    """Return the system's function that gives the core to another thread."""
    loader: Any = getattr(ctypes, "windll", None)
    function = loader.kernel32.SwitchToThread if loader else ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class _Team:
    def __init__(self, threads: int, help_out: Callable[..., None]) -> None:
        self._memory = aligned_zeros(2 * LINE * 8)
        self._memory.view("int64")[Team.YIELD] = _yield_address()
        self.address = self._memory.ctypes.data
        self._sleepers: list[threading.Lock] = []
        for number in range(1, threads):
            thread = threading.Thread(
                target=self._serve, args=(help_out, number), name="xdl-helper", daemon=True
            )
            # Where the system allows no more threads, the others do this one's share.
            with contextlib.suppress(RuntimeError):
                thread.start()

    def wake(self) -> None:
        while self._sleepers:
            self._sleepers.pop().release()

    def _serve(self, help_out: Callable[..., None], number: int) -> None:
        alarm = threading.Lock()
        alarm.acquire()
        bookmark = aligned_zeros(LINE * 8)
        while True:
            help_out(self.address, number, bookmark.ctypes.data)
            self._sleepers.append(alarm)
            alarm.acquire()


class Dispatcher:
    """One for the process."""

    _instance: Dispatcher | None = None

    @classmethod
    def shared(cls, context: Context) -> Dispatcher:
        if cls._instance is None:
            cls._instance = cls(context)
        return cls._instance

    def __init__(self, context: Context) -> None:
        kernels = (RunAlone(), Lead(), Help())
        loaded = load(kernels, next(iter(host_targets().values())), context)
        self._alone, self._lead, self._help = (_FUNCTION(code.address) for code in loaded)
        for engine in [code.engine for code in loaded]:
            engine.detach()  # Threads may still be in this code while the interpreter exits.
        self._idle_teams: dict[int, list[_Team]] = {}
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._idle_teams.clear)

    def run(self, program: int, threads: int) -> None:
        """Run the program at an address, in one native call."""
        if threads == 1:
            self._alone(program, 0, None)
            return
        idle = self._idle_teams.setdefault(threads, [])
        try:
            team = idle.pop()
        except IndexError:
            team = _Team(threads, self._help)
        try:
            team.wake()
            self._lead(program, 0, team.address)
        finally:
            idle.append(team)
