"""Runs neighbouring layers over a few rows at a time, so that what lies between stays in cache.

Each thread runs all the layers of a chain on its own part of the image, and waits for no other. It
computes again the few rows that its neighbour needs too. This works on steps, and so knows no
pattern: an inverted residual is a chain because its wide tensors make the estimate say so.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from xdl_cpu.kernels.base import Kernel
from xdl_cpu.lowering.chains.estimate import Estimate, estimates
from xdl_cpu.lowering.chains.links import Link, link_of
from xdl_cpu.lowering.chains.script import MOVED_AT_ONCE, chain_step
from xdl_cpu.lowering.schedule import KernelStep, Schedule
from xdl_cpu.lowering.views import Buffer

_LONGEST = 8
_Users = Mapping[Buffer, Sequence[int]]


class _Cut(NamedTuple):
    """The best way found to run the steps up to some point, by its last chain."""

    gain: float
    start: int
    estimate: Estimate | None = None


def form_chains(schedule: Schedule) -> None:
    # Chains would have to be planned for each shape, and would need more kernels.
    if schedule.methods.chains == "never" or schedule.sizes_vary:
        return
    links = [link_of(step, schedule.target.lanes) for step in schedule.steps]
    users = _users(schedule)
    cuts = [_Cut(0, 0)]
    for stop in range(1, len(links) + 1):
        options = [_Cut(cuts[-1].gain, stop - 1)]
        longest = _longest_chain(links, stop)
        for estimate in estimates(schedule, longest, _private_from(longest, stop, users)):
            start = stop - len(estimate.links)
            options.append(_Cut(cuts[start].gain + estimate.gain, start, estimate))
        cuts.append(max(options, key=lambda cut: cut.gain))
    stop = len(links)
    while stop:
        _, start, chosen = cuts[stop]
        if chosen is not None:
            schedule.steps[start:stop] = _steps_for(schedule, chosen)
        stop = start


def _users(schedule: Schedule) -> _Users:
    """Return the steps that touch each buffer, in order. The caller comes after them all."""
    users = defaultdict(list)
    moments = [*(step.views for step in schedule.steps), schedule.results.values()]
    for index, views in enumerate(moments):
        for view in views:
            users[view.buffer].append(index)
    return users


def _longest_chain(links: Sequence[Link[Kernel] | None], stop: int) -> list[Link[Kernel]]:
    """Return the steps before `stop` whose results the later ones read from top to bottom."""
    chain: list[Link[Kernel]] = []
    disorderly: set[Buffer] = set()
    read: set[Buffer] = set()
    for link in reversed(links[max(stop - _LONGEST, 0) : stop]):
        if link is None:
            break
        output = link.output
        if output.buffer in disorderly or (output.buffer in read and not output.is_orderly):
            break
        chain.append(link)
        read.update(source.buffer for source in link.inputs)
        disorderly.update(source.buffer for source in link.inputs if not source.is_orderly)
        others = (view for at, view in enumerate(link.step.views) if at not in link.accesses)
        disorderly.update(view.buffer for view in others)
    return chain[::-1]


def _private_from(chain: Sequence[Link[Kernel]], stop: int, users: _Users) -> dict[Buffer, int]:
    """Return the tensors that can lie in a window, with the first link that uses each."""
    start = stop - len(chain)
    accesses = [access for link in chain for access in link.accesses.values()]
    unfit = {each.buffer for each in accesses if not each.is_orderly or each.pitch < MOVED_AT_ONCE}
    # Rows that differ in length could leave less than a vector to move.
    pitches = {link.output.buffer: link.output.pitch for link in chain}
    unfit.update(each.buffer for each in accesses if each.pitch % pitches.get(each.buffer, 1))
    return {
        link.output.buffer: index - start
        for index, link in enumerate(chain, start)
        if users[link.output.buffer][0] == index
        and index < users[link.output.buffer][-1] < stop
        and link.output.buffer not in unfit
    }


def _steps_for(schedule: Schedule, chosen: Estimate) -> list[KernelStep]:
    steps = [link.step for link in chosen.links]
    nodes = list(dict.fromkeys(step.node for step in steps if step.node))
    band = schedule.choose("chain", chosen.band, lambda: dict(_other_bands(chosen)), nodes)
    return [chain_step(chosen.links, chosen.private, chosen.parts, band)] if band else steps


def _other_bands(chosen: Estimate) -> Iterator[tuple[str, int]]:
    yield "unchained", 0
    bands = (1 << power for power in range((chosen.links[-1].rows // chosen.parts).bit_length()))
    for band in sorted(bands, key=lambda band: max(band / chosen.band, chosen.band / band)):
        yield f"{band} rows", band
