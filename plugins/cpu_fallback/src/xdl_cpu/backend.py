"""The CPU backend, which takes every node."""

from __future__ import annotations

from xdl.ir import Graph
from xdl.plugin import Backend, Context, Executable, Frames, Option


class CpuBackend(Backend):
    name = "cpu"
    description = "generated kernels on this machine's cores, with NumPy for the rest"
    options = (
        Option.choice(
            "cpu:kernels",
            "generated",
            "'reference' runs every node on its plain NumPy kernel, for debugging.",
            ("generated", "reference"),
        ),
    )

    def compile(self, graph: Graph, context: Context, calibration: Frames | None) -> Executable:
        from xdl_cpu.interpreter import Interpreter

        return Interpreter(graph, context.operators)
