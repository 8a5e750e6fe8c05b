"""A partition in a session of ONNX Runtime."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from xdl import InputError
from xdl.plugin import Array, Executable

_LEVELS = {
    "none": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL,
}
_ONLY_ERRORS, _ONLY_FATAL = 3, 4

# Some kernels warn through this logger, whatever their session's level is.
onnxruntime.set_default_logger_severity(_ONLY_ERRORS)


def open_session(model: bytes, optimization: str, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = _LEVELS[optimization]
    options.intra_op_num_threads = threads
    # Its errors arrive as exceptions too, and its warnings are about a file that no user wrote.
    options.log_severity_level = _ONLY_FATAL
    # Without this its 8-bit kernels saturate on AVX2.
    options.add_session_config_entry("session.x64quantprecision", "1")
    # Workers that spin after a run would take the cores from the next partition.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(
        model,
        options,
        providers=["CPUExecutionProvider"],
        enable_fallback=False,
        # From opset 21 this adds int8 quantizers that a later pass of its own makes invalid.
        disabled_optimizers=["QDQPropagationTransformer"],
    )


class OnnxRuntimeExecutable(Executable):
    executor = f"ONNX Runtime {onnxruntime.__version__}, on the host CPU"
    reentrant = True

    def __init__(self, model: bytes, optimization: str, threads: int) -> None:
        self._session = open_session(model, optimization, threads)
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._outputs = [each.name for each in self._session.get_outputs()]
        self.arrays = [np.frombuffer(model, np.uint8)]

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        feed = dict(zip(self._inputs, inputs, strict=True))
        try:
            return list(self._session.run(self._outputs, feed))
        except InvalidArgument as error:
            # Shapes and types have been checked, so the fault is in the values, such as an index.
            cause = f"ONNX Runtime cannot take these inputs: {' '.join(str(error).split())}"
            raise InputError(cause, "Check their values against the model's.") from error
