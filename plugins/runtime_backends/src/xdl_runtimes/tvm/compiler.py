"""From an ONNX model to TVM's executable for this machine."""

from __future__ import annotations

import contextlib
import hashlib
import io
import threading
import warnings
import weakref
from dataclasses import dataclass
from typing import Any

import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx.onnx_frontend import ONNXGraphImporter

from xdl_runtimes.tvm.rewrites import rewrite
from xdl_runtimes.tvm.schedules import schedule
from xdl_runtimes.via_onnx.writing import OPSET

# The importer keeps state in a class, and silencing it changes the whole process's.
_importing = threading.Lock()
# A fused chain becomes one expression, which can double in size with each operator.
_MOST_FUSED = 8


@dataclass(eq=False)
class Compiled:
    executable: Any


_in_use: weakref.WeakValueDictionary[tuple[bytes, bool], Compiled] = weakref.WeakValueDictionary()


def _read(model: bytes) -> Any:
    importer = ONNXGraphImporter({}, "float32")
    # It prints what it fails on, which would end up in a --json document.
    silence = contextlib.redirect_stdout(io.StringIO())
    with _importing, silence, warnings.catch_warnings(action="ignore"):
        try:
            return importer.from_onnx(onnx.load_from_string(model).graph, OPSET)
        except Exception:
            # A builder that is dropped with an open block complains on standard error.
            with contextlib.suppress(Exception):
                importer.bb._end_block()
            raise


def lower(model: bytes) -> Any:
    """Return a module in which every operator is a loop nest."""
    module = _read(model)
    with _host():
        module = relax.transform.DecomposeOpsForInference()(module)
        module = rewrite(module)
        module = relax.backend.DispatchSortScan()(module)
        return relax.transform.LegalizeOps()(module)


def compile_model(model: bytes, is_parallel: bool) -> Compiled:
    """Sessions of one model share its code, as the one that checks a new bundle does."""
    key = hashlib.sha256(model).digest(), is_parallel
    compiled = _in_use.get(key)
    if compiled is None:
        compiled = _in_use[key] = Compiled(_compile(model, is_parallel))
    return compiled


def _compile(model: bytes, is_parallel: bool) -> Any:
    module = lower(model)
    module = relax.transform.AnnotateTIROpPattern()(module)
    with tvm.transform.PassContext(config={"relax.FuseOps.max_depth": _MOST_FUSED}):
        module = relax.transform.FuseOps()(module)
    module = relax.transform.FuseTIR()(module)
    for name, function in list(module.functions_items()):
        if isinstance(function, tvm.tirx.PrimFunc):
            module[name] = schedule(function, is_parallel)
    return tvm.compile(module, _host())


def _host() -> Any:
    return tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
