"""The backend that the core sees. Each method hands over to the stage that does the work."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from xdl.ir import Graph, Node, Value
from xdl.plugin import (
    Array,
    Backend,
    Context,
    Estimate,
    Executable,
    Frames,
    Layer,
    Limits,
    Operator,
    Refusal,
)
from xdl_tidl import options as keys
from xdl_tidl.estimate import options as estimate_keys


class TidlBackend(Backend):
    name = "tidl"
    description = "TI's C7x/MMA: offload predicted from TIDL's rules, run on an integer emulator"
    options = (*keys.OPTIONS, *estimate_keys.OPTIONS)
    default_device = "TDA4VM"

    def judge(self, graph: Graph, context: Context) -> Mapping[Node, Sequence[Refusal]]:
        from xdl_tidl.rules import judge

        keys.review(context)
        estimate_keys.review(context)
        return judge(graph, context)

    def accelerates(self, operator: Operator, context: Context) -> bool:
        from xdl_tidl.rules import release_for

        is_listed = operator.kind in release_for(context).operators["onnx"]
        return is_listed and keys.device_of(context).tidl_offload

    def limits(self, context: Context) -> Limits:
        from xdl_tidl.rules import release_for

        nodes = context.options[keys.MAXIMUM_NODES] or release_for(context).most_nodes
        return Limits(context.options[keys.MAXIMUM_PARTITIONS], nodes)

    def veto(self, nodes: Sequence[Node], context: Context) -> Sequence[Refusal]:
        from xdl_tidl.lowering.capacity import veto_oversized
        from xdl_tidl.rules import veto

        return veto(nodes) or veto_oversized(nodes, context)

    def layers(self, graph: Graph, context: Context) -> Sequence[Layer]:
        from xdl_tidl.lowering import lower

        return [layer.describe() for layer in lower(graph, context).layers]

    def estimate(self, graph: Graph, context: Context) -> Estimate | None:
        from xdl_tidl.estimate.partition import estimate_partition

        return estimate_partition(graph, context)

    def estimate_fallback(self, graph: Graph, context: Context) -> Estimate | None:
        from xdl_tidl.estimate.arm import estimate_on_arm

        arm = keys.device_of(context).arm
        return estimate_on_arm(graph, arm, context.operators) if arm else None

    def needs_calibration(self, graph: Graph, context: Context) -> bool:
        from xdl_tidl.quantization import implied_ranges, is_complete

        return not is_complete(implied_ranges(graph, context.operators), graph)

    def compile(self, graph: Graph, context: Context, calibration: Frames | None) -> Executable:
        from xdl_tidl.emulator import emulate
        from xdl_tidl.lowering import lower

        return emulate(lower(graph, context), context, calibration)

    def verify(
        self,
        model: Graph,
        calibration: Frames,
        run: Callable[[Sequence[Array]], Mapping[Value, Array]],
        context: Context,
    ) -> None:
        from xdl_tidl.fidelity import compare_model

        compare_model(model, calibration, run, context)
