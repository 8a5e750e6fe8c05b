"""Writes the calls of a chain: which rows each layer computes when, and where they lie.

A tensor that only the chain uses lies in a window in the thread's scratch. After each round the
rows that are still needed move to the window's start, so nothing is computed twice within a part.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from xdl_cpu.kernels.base import Kernel, pieces
from xdl_cpu.kernels.chain import CLOCKS, NOTHING, SCRATCH, Call, Chain, clocks_of_task
from xdl_cpu.lowering.chains.links import Link, Rows, mover
from xdl_cpu.lowering.schedule import KernelStep
from xdl_cpu.lowering.views import ALIGNMENT, Buffer, View

MOVED_AT_ONCE = 32
"""Bytes. No row of a window is shorter."""
_WORD = 8
_Word = tuple[int, int]
"""A base and an offset."""
_Stretch = tuple[int, int]


def demands(
    links: Sequence[Link[Kernel]], private: Collection[Buffer], first: int, stop: int
) -> list[Rows]:
    """Return the rows that each layer must compute, for these of the last one.

    A result that is read outside the chain is computed in step with the last.
    """
    needed: dict[Buffer, _Stretch] = {}
    found, whole = [], links[-1].rows
    for link in reversed(links):
        output, wanted = link.output, []
        if output.buffer in needed:
            start, end = needed[output.buffer]
            wanted.append((start // output.pitch, pieces(end, output.pitch)))
        if output.buffer not in private or not wanted:
            wanted.append((first * link.rows // whole, pieces(stop * link.rows, whole)))
        rows = _hull(wanted)
        for source in link.inputs:
            stretch = source.bytes_for(*rows)
            needed[source.buffer] = _hull([stretch, needed.get(source.buffer, stretch)])
        found.append(rows)
    return found[::-1]


def _hull(stretches: Sequence[_Stretch]) -> _Stretch:
    if len(stretches) == 1:
        return stretches[0]
    starts, ends = zip(*stretches, strict=True)
    return min(starts), max(ends)


@dataclass(frozen=True)
class _Round:
    rows: list[Rows]
    """What each layer computes, which may be nothing."""
    held: dict[Buffer, _Stretch]
    """The part of each private tensor that its window holds meanwhile."""


def _round(links: Sequence[Link[Kernel]], private: Collection[Buffer], rows: list[Rows]) -> _Round:
    held: dict[Buffer, _Stretch] = {}
    for link, own in zip(links, rows, strict=True):
        for access in link.accesses.values():
            if access.buffer in private:
                stretch = access.bytes_for(*own)
                held[access.buffer] = _hull([stretch, held.get(access.buffer, stretch)])
    return _Round(rows, held)


def _rounds(
    links: Sequence[Link[Kernel]], private: Collection[Buffer], parts: int, band: int
) -> Iterator[tuple[_Round, _Round]]:
    """Yield each round as it is from nothing, and as it is after the round before."""
    whole = links[-1].rows
    each = min(pieces(pieces(whole, parts), band), whole // parts)
    count, done = parts * each, [0] * len(links)
    for number in range(count):
        rows = demands(links, private, whole * number // count, whole * (number + 1) // count)
        ends = [end for _, end in rows]
        onward = _round(
            links, private, list(zip(done, ends, strict=True)) if number % each else rows
        )
        # Only another thread could take a round over.
        yield _round(links, private, rows) if number % each and parts > 1 else onward, onward
        done = ends


def chain_step(
    links: Sequence[Link[Kernel]], private: Collection[Buffer], parts: int, band: int
) -> KernelStep:
    """Return one step for all the layers, in which a task computes about `band` rows of the last.

    Each thread has a part of the tasks. One that is done early takes over rounds of a slower one.
    """
    rounds = list(_rounds(links, private, parts, band))
    writer = _Writer(links, [turn for pair in rounds for turn in pair])
    bounds: list[int] = []
    words: list[int] = []
    for task, (fresh, onward) in enumerate(rounds):
        is_last = (task + 1) % (len(rounds) // parts) == 0
        following = None if is_last else rounds[task + 1][1]
        for turn in [fresh] if fresh is onward else [fresh, onward]:
            start = 4 * len(rounds) + len(words)
            for call in writer.calls(task, turn, following):
                words += [len(call), *itertools.chain.from_iterable(call)]
            bounds += [start, 4 * len(rounds) + len(words)] * (1 + (fresh is onward))
    clocks = np.zeros((len(rounds) + 1, clocks_of_task(len(links))), np.int64)
    views = [View.constant(np.array(bounds + words, np.int64)), View.constant(clocks)]
    kernel = Chain(len(rounds), writer.room, writer.kernels)
    steps = tuple(link.step for link in links)
    return KernelStep(steps[-1].node, kernel, [*views, *writer.views], links=steps)


class _Writer:
    """Lays out scratch: the words of a call, the windows, and then the kernels' own."""

    def __init__(self, links: Sequence[Link[Kernel]], rounds: Sequence[_Round]) -> None:
        self._links = links
        self._windows: dict[Buffer, int] = {}
        end = (len(Call) + max(len(link.step.views) for link in links)) * _WORD
        for buffer in rounds[0].held:
            self._windows[buffer] = _next_line(end)
            size = max(turn.held[buffer][1] - turn.held[buffer][0] for turn in rounds)
            end = self._windows[buffer] + size
        self._scratch = _next_line(end)
        strips = [
            link.strip(max(turn.rows[number][1] - turn.rows[number][0] for turn in rounds))
            for number, link in enumerate(links)
        ]
        self.room = self._scratch + max(scratch for _, scratch in strips)
        self.kernels = (*(kernel for kernel, _ in strips), mover(MOVED_AT_ONCE))
        views = (view for link in links for view in link.step.views)
        self.views = list(dict.fromkeys(view for view in views if view.buffer not in self._windows))
        self._entries = {view: entry for entry, view in enumerate(self.views, CLOCKS + 1)}
        self._writers = {link.output.buffer: number for number, link in enumerate(links)}

    def calls(self, task: int, turn: _Round, following: _Round | None) -> Iterator[list[_Word]]:
        for number, (link, rows) in enumerate(zip(self._links, turn.rows, strict=True)):
            if rows[0] < rows[1]:
                head = self._head(number, task, number, link.sizes(*rows))
                yield [*head, *self._buffers(link, rows[0], turn)]
        for buffer, (start, _) in following.held.items() if following else ():
            yield from self._moves(task, buffer, turn.held[buffer], start)

    def _head(self, kernel: int, task: int, clock: int, sizes: dict[Call, int]) -> list[_Word]:
        words = {word: (NOTHING, size) for word, size in sizes.items()}
        words[Call.KERNEL] = CLOCKS + 1 + len(self.views) + kernel, 0
        words[Call.SCRATCH] = SCRATCH, self._scratch
        words[Call.CLOCK] = CLOCKS, ((task + 1) * clocks_of_task(len(self._links)) + clock) * _WORD
        return [words.get(word, (NOTHING, 0)) for word in _CALL]

    def _buffers(self, link: Link[Kernel], first: int, turn: _Round) -> Iterator[_Word]:
        for position, view in enumerate(link.step.views):
            access = link.accesses.get(position)
            offset = access.first_row(first) * access.pitch if access else 0
            if view.buffer in self._windows:
                origin = self._windows[view.buffer] - turn.held[view.buffer][0]
                yield SCRATCH, origin + view.offset * view.dtype.itemsize + offset
            else:
                yield self._entries[view], offset

    def _moves(
        self, task: int, buffer: Buffer, held: _Stretch, start: int
    ) -> Iterator[list[_Word]]:
        """Slide a window on to `start`. Each copy is so short that it does not overlap itself."""
        distance, kept = start - held[0], held[1] - start
        for offset in range(0, kept, distance) if distance else ():
            sizes = {Call.OUTPUT_ROWS: min(distance, kept - offset)}
            target = self._windows[buffer] + offset
            head = self._head(len(self._links), task, self._writers[buffer], sizes)
            yield [*head, (SCRATCH, target), (SCRATCH, target + distance)]


_CALL = tuple(Call)


def _next_line(end: int) -> int:
    return pieces(end, ALIGNMENT) * ALIGNMENT
