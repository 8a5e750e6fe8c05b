"""The backend that the core sees. Each method hands over to the stage that does the work."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from xdl.ir import Graph, Node, Value
from xdl.plugin import Array, Backend, Context, Executable, Frames, Layer, Limits, Operator, Refusal
from xdl_tidl import options as keys


class TidlBackend(Backend):
    name = "tidl"
    description = "TI's C7x/MMA: offload predicted from TIDL's rules, run on an integer emulator"
    options = keys.OPTIONS
    default_device = "TDA4VM"

    def judge(self, graph: Graph, context: Context) -> Mapping[Node, Sequence[Refusal]]:
        from xdl_tidl.rules import judge

        keys.review(context)
        return judge(graph, context)

    def accelerates(self, operator: Operator, context: Context) -> bool:
        from xdl_tidl.rules import release_for

        is_listed = operator.kind in release_for(context).operators["onnx"]
        return is_listed and keys.device_of(context).tidl_offload

    def limits(self, context: Context) -> Limits:
        return Limits(context.options[keys.MAXIMUM_PARTITIONS], context.options[keys.MAXIMUM_NODES])

    def veto(self, nodes: Sequence[Node], context: Context) -> Sequence[Refusal]:
        from xdl_tidl.rules import veto

        return veto(nodes)

    def layers(self, graph: Graph, context: Context) -> Sequence[Layer]:
        from xdl_tidl.lowering import lower

        return [layer.describe() for layer in lower(graph, context).layers]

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
