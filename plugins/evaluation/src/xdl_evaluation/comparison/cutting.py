"""Runs every layer of a graph on inputs of its own, in one call."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from xdl.ir import Graph, Value
from xdl.plugin import Array, Context


class CutGraph:
    """A graph in which the readers of some tensors get them from outside, not from their writers.

    A layer is then whatever lies between such cuts, and no error passes from one to the next.
    """

    def __init__(
        self, graph: Graph, cuts: Collection[Value], results: Sequence[Value], context: Context
    ) -> None:
        written = {value: value.copy() for value in graph.values()}
        read = written | {value: value.copy() for value in cuts if value.is_static}
        nodes = [
            node.copy(
                [value and read[value] for value in node.inputs],
                [written[value] for value in node.outputs],
            )
            for node in graph.nodes
        ]
        self._results = list(dict.fromkeys(results))
        self._inputs = [
            value
            for value, own in read.items()
            if own.consumers and own.producer is None and own.data is None
        ]
        inputs = [read[value] for value in self._inputs]
        outputs = [written[value] for value in self._results]
        self._executable = context.compile_on_cpu(Graph(inputs, outputs, nodes))

    def run(self, contents_of: Callable[[Value], Array]) -> dict[Value, Array]:
        """Return the results, given a way to get the contents of each cut and each input."""
        results = self._executable.run([contents_of(value) for value in self._inputs])
        return dict(zip(self._results, results, strict=True))
