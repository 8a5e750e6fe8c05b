"""A backend whose runtime is handed each partition as an ONNX model."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from xdl import ModelError
from xdl.ir import Graph, Node
from xdl.plugin import Backend, Context, Executable, Frames, Refusal
from xdl_runtimes.packages import Package


class Objection(NamedTuple):
    """A refusal without its node, which holds for all nodes that are alike."""

    rule: str
    observed: str
    allowed: str
    fix: str = "Leave it on the CPU, or express it in other operators."


class ViaOnnx(Backend):
    """No list of a runtime's operators stays true, so each kind of node is tried on it."""

    package: Package
    runtime: str
    """The runtime's name for people."""
    takes_other_shapes = True
    is_accelerator = False

    def judge(self, graph: Graph, context: Context) -> Mapping[Node, Sequence[Refusal]]:
        from xdl_runtimes.via_onnx.trials import Trials

        self.package.load()
        trials = Trials(self, context)
        static = [node for node in graph.nodes if node.is_static and not node.subgraphs]
        verdicts = {}
        for node in static:
            objection = next(self.objections(node, context), None) or trials.objection(node)
            verdicts[node] = [Refusal.of(node, *objection)] if objection else []
        return verdicts

    def objections(self, node: Node, context: Context) -> Iterator[Objection]:
        """Yield what no trial would show."""
        if not context.operators[node.kind].pure:
            allowed = "operators whose results follow from their inputs"
            yield Objection("impure-operator", node.kind, allowed, "Leave it on the CPU.")
        for value in (*node.operands, *node.outputs):
            # Both runtimes take most of these alone, and fail once they have optimized a graph.
            if value.data is None and value.size == 0:
                yield Objection("empty-tensor", f"'{value.name}' is empty", "tensors with elements")
        if node.kind in ("Div", "Mod") and _may_trap(node):
            observed = "an integer divisor that may be 0 or -1, which can end the process"
            yield Objection("integer-divisor", observed, "a float, or other constants")

    def needs_calibration(self, graph: Graph, context: Context) -> bool:
        return False

    def compile(self, graph: Graph, context: Context, calibration: Frames | None) -> Executable:
        self.package.load()
        # A bundle's plan is not judged again, and native code must not get what is unsafe.
        for node in graph.nodes:
            for objection in self.objections(node, context):
                cause = f"Backend '{self.name}' cannot take {node}: {objection.observed}"
                raise ModelError(cause, "Compile the bundle again.")
        if any(node.is_quantized and node.source.format != "onnx" for node in graph.nodes):
            context.note(
                f"{self.runtime} rounds quantized results as ONNX does, so they may be some steps "
                "from those of the model's own runtime."
            )
        return self.load(graph, self.write(graph, context), context)

    @abstractmethod
    def write(self, graph: Graph, context: Context) -> bytes:
        """Return the ONNX model of a graph, which may be edited."""

    @abstractmethod
    def accept(self, model: bytes, context: Context) -> None:
        """Raise unless the runtime reads a model. This is quicker than `load`."""

    @abstractmethod
    def load(self, graph: Graph, model: bytes, context: Context) -> Executable:
        """Make the model of a graph ready to run."""


def _may_trap(node: Node) -> bool:
    divisor = node.input(1)
    if divisor.quantization is not None or divisor.static_dtype.kind not in "iu":
        return False
    return divisor.data is None or bool(((divisor.data == 0) | (divisor.data == -1)).any())
