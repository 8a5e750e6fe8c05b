"""Chooses the replacements that make the whole model's plan better.

Some pay off only together, such as two nodes in one gap between partitions. So all are applied
first, and then groups of them are left out again wherever the plan is no worse for it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from xdl import Plan
from xdl.ir import Graph
from xdl_fixing import surgery
from xdl_fixing.candidates import Candidate
from xdl_fixing.scoring import Score
from xdl_fixing.target import Target

_MOST_PLANS = 24
_MOST_NODES_PLANNED = 20_000
"""A large model gets fewer plans, so that the time stays linear in its size."""
_FEWEST_PLANS = 8


def applied(graph: Graph, chosen: Sequence[Candidate]) -> Graph:
    return surgery.splice(graph, {candidate.node: candidate.body for candidate in chosen})


def select(
    graph: Graph, before: Plan, candidates: Sequence[Candidate], target: Target
) -> list[Candidate]:
    origins = {
        piece.source: candidate.node.name
        for candidate in candidates
        for piece in candidate.body.nodes
    }
    original = Score.of(before, origins)

    def score(chosen: Sequence[Candidate]) -> Score:
        return Score.of(target.plan(applied(graph, chosen)), origins) if chosen else original

    chosen, best = list(candidates), score(candidates)
    budget = min(max(_MOST_NODES_PLANNED // len(graph.nodes), _FEWEST_PLANS), _MOST_PLANS)
    tried: set[frozenset[Candidate]] = set()
    for group in _groups(candidates, before, best, budget // 3):
        left_out = group.intersection(chosen)
        if not left_out or left_out in tried:
            continue
        if len(tried) == budget:
            break
        tried.add(left_out)
        rest = [candidate for candidate in chosen if candidate not in left_out]
        if not best.beats(without := score(rest)):
            chosen, best = rest, without
    return chosen if best.beats(original) else []


def _groups(
    candidates: Sequence[Candidate], before: Plan, with_all: Score, most: int
) -> Iterator[frozenset[Candidate]]:
    """Yield what to try leaving out: the coarse groups first, as plans are limited."""
    yield frozenset(each for each in candidates if each.node.name in with_all.on_cpu)
    places = {
        name: number
        for number, partition in enumerate(before.partitions)
        for name in partition.source_names
    }
    yield from _by(candidates, [each.rewrites for each in candidates])
    gaps = _by(candidates, [places.get(each.node.name) for each in candidates])
    size = -(-len(gaps) // most)
    yield from (frozenset().union(*gaps[at : at + size]) for at in range(0, len(gaps), size))
    if len(candidates) <= 2 * most:
        yield from (frozenset([each]) for each in candidates)


def _by(candidates: Sequence[Candidate], keys: Sequence[Hashable]) -> list[frozenset[Candidate]]:
    groups = defaultdict(list)
    for candidate, key in zip(candidates, keys, strict=True):
        groups[key].append(candidate)
    return [frozenset(group) for group in groups.values()]
