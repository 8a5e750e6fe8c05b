"""LiteRT's interpreter on one cut file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import ai_edge_litert
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from xdl import BackendError
from xdl.ir import Graph, Value, format_shape
from xdl.plugin import Array, Executable, Stored
from xdl_runtimes.litert.cutting import Cut

_RESOLVERS = {
    "xnnpack": (OpResolverType.AUTO, "XNNPACK"),
    "builtin": (OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, "its builtin kernels"),
    "reference": (OpResolverType.BUILTIN_REF, "its reference kernels"),
}


class RejectedError(Exception):
    """LiteRT cannot prepare a file, or finds other shapes in it than xdl does."""


def prepare(cut: Cut, ends: Sequence[Value], kernels: str, threads: int) -> Any:
    """Return an interpreter that is ready to run. `ends` are the inputs, and then the outputs."""
    try:
        interpreter = Interpreter(
            model_content=cut.contents,
            num_threads=threads,
            experimental_op_resolver_type=_RESOLVERS[kernels][0],
        )
        interpreter.allocate_tensors()
        tensors = {each["index"]: each for each in interpreter.get_tensor_details()}
    except (RuntimeError, ValueError) as error:
        raise RejectedError(_in_one_line(error)) from error
    for number, value in zip((*cut.inputs, *cut.outputs), ends, strict=True):
        if number not in tensors:
            raise RejectedError(f"it has no tensor for '{value.name}'")
        shape, dtype = tuple(tensors[number]["shape"].tolist()), tensors[number]["dtype"]
        if shape != value.shape or dtype != value.dtype:
            due = f"{value.dtype} {format_shape(value.shape)}"
            raise RejectedError(f"'{value.name}' is {format_shape(shape)} there, and not {due}")
    return interpreter


class Program(Executable):
    """The session carries the state, so each run writes the variable tensors and reads them."""

    def __init__(self, cut: Cut, graph: Graph, kernels: str, threads: int) -> None:
        self._cut = cut
        self.arrays = [np.frombuffer(cut.contents, np.uint8)]
        _, described = _RESOLVERS[kernels]
        self.executor = f"LiteRT {ai_edge_litert.__version__} with {described}, on the host CPU"
        try:
            self._interpreter = prepare(cut, [*graph.inputs, *graph.outputs], kernels, threads)
        except RejectedError as error:
            cause = f"LiteRT rejects the partition at {graph.nodes[0]}: {error}"
            raise BackendError(cause, "Try another -O tflitert:kernels, or backend.") from error

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        interpreter = self._interpreter
        try:
            interpreter.reset_all_variables()
            for number, array in zip(self._cut.inputs, inputs, strict=True):
                interpreter.set_tensor(number, array)
            interpreter.invoke()
            return [interpreter.get_tensor(number) for number in self._cut.outputs]
        except (RuntimeError, ValueError) as error:
            cause = f"LiteRT failed to run a partition: {_in_one_line(error)}"
            raise BackendError(cause, "Check the inputs, or try --backend cpu.") from error

    def store(self) -> Stored:
        return self._cut.store()


def _in_one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".")
