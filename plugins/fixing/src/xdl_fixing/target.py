"""The user's choice of backend, device and options, and the core's calls that take it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xdl
from xdl.ir import Graph
from xdl.plugin import Array

TIDL = "tidl"
Feed = Mapping[str, Array]
_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
_RANDOM |= {"Bernoulli", "Multinomial", "Dropout"}


@dataclass(frozen=True)
class Target:
    backend: str | None
    device: str | None
    options: Mapping[str, Any] | None
    plugins: Sequence[object] | None

    def simplified(self, model: Graph | Path) -> Graph:
        return xdl.load(model, plugins=self.plugins, simplify=True)

    def plan(self, model: Graph | Path) -> xdl.Plan:
        return xdl.plan(
            model, self.backend, self.device, options=self.options, plugins=self.plugins
        )

    def run(self, graph: Graph, feeds: Sequence[Feed]) -> list[list[Array]]:
        """Return the outputs for each feed, on the kernels that define the operators."""
        options = {"cpu:kernels": "reference"}
        session = xdl.Session(_seeded(graph), options=options, plugins=self.plugins)
        results = map(session.run, feeds)
        return [[named[value.name] for value in graph.visible_outputs] for named in results]


def _seeded(graph: Graph) -> Graph:
    """Two forms of a model that draws noise can be compared only if both draw the same."""
    if not any(node.kind in _RANDOM for node in graph.all_nodes()):
        return graph
    seeded = graph.copy()
    for node in seeded.nodes:
        if node.kind in _RANDOM:
            node.attributes.setdefault("seed", 0)
        for name, item in node.attributes.items():
            if isinstance(item, Graph):
                node.attributes[name] = _seeded(item)
    return seeded
