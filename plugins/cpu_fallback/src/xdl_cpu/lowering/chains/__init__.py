"""Runs neighbouring layers over a few rows at a time, so that what lies between stays in cache.

Each thread runs all the layers of a chain on its own part of the image, and waits for no other. It
computes again the few rows that its neighbour needs too. This works on steps, and so knows no
pattern: an inverted residual is a chain because its wide tensors make the estimate say so.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from xdl_cpu.kernels.base import Kernel, pieces
from xdl_cpu.lowering.chains.estimate import Estimate, cycles_apart, estimate_chains, outgrows_cache
from xdl_cpu.lowering.chains.links import Link, link_of
from xdl_cpu.lowering.chains.script import MOVED_AT_ONCE, chain_step
from xdl_cpu.lowering.schedule import KernelStep, Schedule
from xdl_cpu.lowering.views import Buffer

_LONGEST = 8
# Where chains are asked for, each link is worth more than any estimate.
_INSISTENCE = 1e12
# The tuner also tries the chains that would win, if they took this much of their estimate.
_HOPEFUL = 0.9
_Users = Mapping[Buffer, Sequence[int]]


class _Route(NamedTuple):
    """The best way found to run the steps up to some point, by its last stretch."""

    cycles: float
    start: int = 0
    chain: Estimate | None = None
    earlier: _Route | None = None


def form_chains(schedule: Schedule) -> None:
    # Chains would have to be planned for each shape, and would need more kernels.
    if schedule.methods.chains == "never" or schedule.sizes_vary:
        return
    _follow(schedule, _best_route(schedule, 1), is_default=True)
    if schedule.methods.chooser is not None:
        _follow(schedule, _best_route(schedule, _HOPEFUL), is_default=False)


def _follow(schedule: Schedule, route: _Route, is_default: bool) -> None:
    stop = len(schedule.steps)
    while route.earlier is not None:
        if route.chain is not None:
            schedule.steps[route.start : stop] = _steps_for(schedule, route.chain, is_default)
        route, stop = route.earlier, route.start


def _best_route(schedule: Schedule, factor: float) -> _Route:
    """Find the fewest cycles, if chains take `factor` times their estimate."""
    links = [link_of(step, schedule.target.lanes) for step in schedule.steps]
    users = _users(schedule)
    insistence = _INSISTENCE * (schedule.methods.chains == "always")
    routes = [_Route(0)]
    for stop, link in enumerate(links, 1):
        cycles = cycles_apart(link, schedule.threads, schedule.target) if link else 0
        options = [_Route(routes[-1].cycles + cycles, stop - 1, None, routes[-1])]
        for chain in _chains(schedule, _longest_chain(links, stop), stop, users):
            start = stop - len(chain.links)
            cycles = chain.cycles * factor - insistence * (len(chain.links) - 1)
            options.append(_Route(routes[start].cycles + cycles, start, chain, routes[start]))
        routes.append(min(options, key=lambda route: route.cycles))
    return routes[-1]


def _chains(
    schedule: Schedule, longest: Sequence[Link[Kernel]], stop: int, users: _Users
) -> Iterator[Estimate]:
    """Estimate the chains that could end before `stop`, unless they have nothing to gain."""
    private_from = _private_from(longest, stop, users)
    spills = any(outgrows_cache(buffer.size, schedule.target) for buffer in private_from)
    if len(longest) > 1 and (spills or schedule.threads > 1 or schedule.methods.chains == "always"):
        parts = min(schedule.threads, longest[-1].rows)
        yield from estimate_chains(longest, private_from, parts, schedule.target)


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


def _steps_for(schedule: Schedule, chain: Estimate, is_default: bool) -> list[KernelStep]:
    steps = [link.step for link in chain.links]
    nodes = list(dict.fromkeys(step.node for step in steps if step.node))
    setting, default = ("chain", chain.band) if is_default else ("further chain", 0)
    band = schedule.choose(setting, default, lambda: dict(_bands(chain)), nodes)
    return [chain_step(chain.links, chain.private, chain.parts, band)] if band else steps


def _bands(chain: Estimate) -> Iterator[tuple[str, int]]:
    """Name the rows at a time that the tuner may try, the nearest to the estimate's first."""
    yield "unchained", 0
    share = pieces(chain.links[-1].rows, chain.parts)
    bands = {chain.band, share, *(1 << power for power in range(share.bit_length()))}
    for band in sorted(bands, key=lambda band: (max(band / chain.band, chain.band / band), band)):
        yield f"{band} rows", band
