"""Estimates the cycles that a chain saves, and chooses how many rows it takes at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdl_cpu.kernels.base import Kernel, pieces
from xdl_cpu.lowering.chains.links import Link
from xdl_cpu.lowering.chains.script import demands
from xdl_cpu.lowering.schedule import Schedule
from xdl_cpu.lowering.views import Buffer

# Of a core's cache. The rest is for the kernels' scratch, and the chain's input and output.
_CACHE_SHARE = 0.5
_CYCLES_PER_CALL = 400
_CYCLES_PER_BARRIER = 6000
# For each byte of a tensor: to leave the cache and return; to take its memory from another core.
_CYCLES_TO_SPILL = 1 / 8
_CYCLES_TO_CROSS = 1 / 8
_CYCLES_TO_COPY = 1 / 32
# Where chains are asked for, each link is worth more than any estimate.
_INSISTENCE = 1e12


class Estimate(NamedTuple):
    links: Sequence[Link[Kernel]]
    private: set[Buffer]
    parts: int
    band: int
    gain: float


@dataclass
class _Load:
    """What a chain asks of a core in each round."""

    least: float = 0
    """The bytes of the windows, for one row of the result."""
    growth: float = 0
    """Their bytes for each further row."""
    weights: int = 0
    calls: float = 0
    """The cycles that a round takes, however few its rows."""

    def bands(self, share: int, cache: int) -> set[int]:
        """Return the most rows that fit with the weights, and without them."""
        if not self.growth:
            return {share}
        rooms = cache - self.least - self.weights, cache - self.least
        return {min(1 + int(max(room, 0) // self.growth), share) for room in rooms}

    def overhead(self, band: int, share: int, cache: int) -> float:
        rounds = pieces(share, band)
        windows = self.least + self.growth * (band - 1)
        again = (windows - self.growth * band + self.weights) * _CYCLES_TO_COPY
        spilled = max(windows + self.weights * (rounds > 1) - cache / _CACHE_SHARE, 0)
        return rounds * (self.calls + spilled * _CYCLES_TO_SPILL) + (rounds - 1) * again


def estimates(
    schedule: Schedule, longest: Sequence[Link[Kernel]], private_from: Mapping[Buffer, int]
) -> Iterator[Estimate]:
    """Estimate each chain that ends as the longest does."""
    threads, cache = schedule.threads, int(schedule.target.cache_bytes * _CACHE_SHARE)
    insists = schedule.methods.chains == "always"
    could_gain = insists or threads > 1 or any(buffer.size > cache for buffer in private_from)
    if len(longest) < 2 or not could_gain:
        return
    whole = longest[-1].rows
    parts = min(threads, whole)
    share = pieces(whole, parts)
    # Of two parts, each has one neighbour. Of more, the slowest has two.
    first = whole - share if parts < 3 else (whole - share) // 2
    in_part = [end - start for start, end in demands(longest, private_from, first, first + share)]
    middle = whole // 2
    in_round = [end - start for start, end in demands(longest, private_from, middle, middle + 1)]
    private: set[Buffer] = set()
    gain, load = 0.0, _Load()
    for start in reversed(range(len(longest))):
        link, links = longest[start], longest[start:]
        gain += _alone(link, threads) - link.cycles * in_part[start] / link.rows
        load.weights += link.weight_bytes
        load.calls += _CYCLES_PER_CALL + link.idle_cycles
        if private_from.get(buffer := link.output.buffer) == start:
            private.add(buffer)
            gain += buffer.size / threads * _cycles_for_byte(buffer, threads, cache)
            load.least += in_round[start] * link.output.pitch
            load.growth += buffer.size / whole
        if len(links) > 1:
            overhead, band = min(
                (load.overhead(band, share, cache), band) for band in load.bands(share, cache)
            )
            overhead += (parts > 1) * _CYCLES_PER_BARRIER
            bonus = insists * (len(links) - 1) * _INSISTENCE
            yield Estimate(links, set(private), parts, band, gain - overhead + bonus)


def _alone(link: Link[Kernel], threads: int) -> float:
    """Return a layer's cycles as a step of its own."""
    if threads == 1 or link.step.kernel.tasks == 1:
        return link.cycles
    return link.cycles / min(threads, link.step.kernel.tasks) + _CYCLES_PER_BARRIER


def _cycles_for_byte(buffer: Buffer, threads: int, cache: int) -> float:
    spills = buffer.size > threads * cache
    return spills * _CYCLES_TO_SPILL + (threads > 1) * _CYCLES_TO_CROSS
