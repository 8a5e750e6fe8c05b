"""Records when each layer runs on the CPU backend."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from xdl.ir import Node


class Span(NamedTuple):
    """One execution of one node. The spans of a branch or a loop lie within their node's."""

    node: Node
    method: str
    """Its generated kernels, "NumPy" or "control flow"."""
    macs: int
    """As the operator defines them, however few the method needs. 0 if data decides its shapes."""
    start_ns: int
    end_ns: int
    """On the clock of `time.perf_counter_ns`."""


RECORDING: ContextVar[list[Span] | None] = ContextVar("xdl_cpu.recording", default=None)


@contextmanager
def record_spans() -> Iterator[list[Span]]:
    """Give a list that gains a span for each layer that this thread runs, as it ends."""
    spans: list[Span] = []
    token = RECORDING.set(spans)
    try:
        yield spans
    finally:
        RECORDING.reset(token)
