"""`xdl doctor`'s checks of TI's software. It is optional, so its absence alone is no failure."""

from __future__ import annotations

import os
import platform
import shutil
from pathlib import Path

from xdl import BackendError
from xdl.plugin import Finding
from xdl_ti_handoff.executor.installation import (
    NAME_PYTHON,
    NAME_TOOLS,
    PYTHON_VARIABLE,
    TOOLS_VARIABLE,
    Installation,
    is_board,
    soc_among,
)
from xdl_ti_handoff.executor.runtime import BOARD_SDK_VARIABLE
from xdl_ti_handoff.executor.worker import RUNTIMES, Message

_SECONDS = 60
_LIBRARIES = {
    "onnxrt": ("libvx_tidl_rt.so", "tidl_model_import_onnx.so", "libtidl_onnxrt_EP.so"),
    "tflitert": ("libvx_tidl_rt.so", "tidl_model_import_tflite.so", "libtidl_tfl_delegate.so"),
}
_SHARED_MEMORY_GIB = 4
_PROCESSOR, _SHARED_MEMORY = Path("/proc/cpuinfo"), Path("/dev/shm")


def check() -> Finding:
    if not any(map(os.environ.get, (PYTHON_VARIABLE, TOOLS_VARIABLE, BOARD_SDK_VARIABLE))):
        return Finding("ok", f"not set up: only --executor ti needs it, by {PYTHON_VARIABLE}")
    installation = Installation.find({"ti:timeout": _SECONDS}, soc_among([os.getenv("SOC", "")]))
    found, faults = _runtimes(installation)
    if not found:
        return Finding("failure", "; ".join(faults), NAME_PYTHON)
    facts = next(iter(found.values()))
    installation.check_machine(facts)
    names = ", ".join(f"{name} {each['version']}".strip() for name, each in found.items())
    summary = f"{names} in Python {facts['python']} ({installation.python})"
    if not any(each["is_ti"] for each in found.values()):
        return Finding("warning", f"{summary} lacks TI's counters: it may not be TI's", NAME_PYTHON)
    if is_board(facts) or installation.tools is None:
        return Finding("ok", f"{summary}, on a board with SDK {os.getenv(BOARD_SDK_VARIABLE, '?')}")
    needed = dict.fromkeys(library for name in found for library in _LIBRARIES[name])
    if missing := [name for name in needed if not (installation.tools / name).is_file()]:
        message = f"'{installation.tools}' lacks {', '.join(missing)}"
        # Another release may have other files, or one runtime may go unused.
        has_others = any(installation.tools.glob("*.so"))
        return Finding("warning" if has_others else "failure", message, NAME_TOOLS)
    return _check_host() or Finding("ok", f"{summary}, with the tools in '{installation.tools}'")


def _runtimes(installation: Installation) -> tuple[dict[str, Message], list[str]]:
    found, faults = {}, []
    for name in RUNTIMES:
        child = installation.start()
        try:
            found[name] = installation.examine(child, name)
        except BackendError as error:
            faults.append(error.cause)
        finally:
            child.end()
    return found, faults


def _check_host() -> Finding | None:
    if platform.machine() == "x86_64" and "avx2" not in _PROCESSOR.read_text().split():
        message = "This CPU shows no AVX2, so TI's emulation may stop at an illegal instruction"
        return Finding("warning", message, "Let the virtual machine pass AVX2 on.")
    size = shutil.disk_usage(_SHARED_MEMORY).total / 2**30 if _SHARED_MEMORY.is_dir() else 0
    if size < _SHARED_MEMORY_GIB:
        message = f"{_SHARED_MEMORY} has {size:.2f} GiB, where TI's compiler keeps its buffers"
        return Finding("warning", message, f"Start Docker with --shm-size={_SHARED_MEMORY_GIB}g.")
    return None
