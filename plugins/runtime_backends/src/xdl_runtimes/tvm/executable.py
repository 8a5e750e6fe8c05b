"""A partition in TVM's virtual machine."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np
import tvm
from tvm import relax

from xdl import InputError
from xdl.ir import Graph
from xdl.plugin import Array, Executable
from xdl_runtimes.tvm.compiler import compile_model

_ANY_OF_THESE_CORES = -3


class TvmExecutable(Executable):
    executor = f"TVM {tvm.__version__}, on the host CPU"

    def __init__(self, graph: Graph, model: bytes, threads: int) -> None:
        self._threads = threads
        self._compiled = compile_model(model, is_parallel=threads > 1)
        self.function = relax.VirtualMachine(self._compiled.executable, tvm.cpu())["main"]
        self._lookups = [
            (graph.inputs.index(node.input(1)), node)
            for node in graph.nodes
            if node.kind == "Gather" and node.input(1).data is None
        ]
        self.arrays = [np.frombuffer(model, np.uint8)]

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        self._check_indices(inputs)
        if self._threads > 1:
            _use_threads(self._threads)
        results = self.function(*map(tvm.runtime.tensor, inputs))
        tensors = [results] if isinstance(results, tvm.runtime.Tensor) else results
        return [tensor.numpy() for tensor in tensors]

    def _check_indices(self, inputs: Sequence[Array]) -> None:
        for position, node in self._lookups:
            indices = inputs[position]
            size = node.input(0).static_shape[node.attributes.get("axis", 0)]
            if indices.size and not -size <= indices.min() <= indices.max() < size:
                cause = f"An index of {node} is outside its {size} entries"
                raise InputError(cause, "Check the inputs' values against the model's.")


def _use_threads(threads: int) -> None:
    """Size the calling thread's pool, which by default takes half of the cores."""
    # Only the environment keeps TVM from pinning the caller to some cores for good, and its
    # workers from spinning through the next partition.
    os.environ.setdefault("TVM_BIND_THREADS", "0")
    os.environ.setdefault("TVM_THREAD_POOL_SPIN_COUNT", "2000")
    cores = os.cpu_count() or 1
    places = [str(worker % cores) for worker in range(max(threads, cores))]
    tvm.get_global_func("runtime.config_threadpool")(_ANY_OF_THESE_CORES, threads, places)
