"""Calls TI's ONNX Runtime or TFLite delegate. It needs Python 3.10, NumPy and that runtime.

xdl starts it with the number of a socket. A message is a line of JSON, and then its arrays' bytes.
Without an argument, it repeats the calls in `calls.json` beside it, on `frame.npz`.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import json
import os
import platform
import signal
import socket
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import numpy as np

Message = dict[str, Any]
Arrays = dict[str, Any]

GRACE_SECONDS = 2
"""For an orderly end, which frees the accelerator of a board."""
_UNBUFFERED = 2


def encode(message: Message, arrays: Arrays) -> bytes:
    tensors = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    header = json.dumps({**message, "tensors": tensors}).encode()
    return b"".join([header, b"\n", *(array.tobytes() for array in arrays.values())])


def decode(stream: Any) -> tuple[Message, Arrays]:
    """Read one message. Raise EOFError if the other side has gone."""
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    message, arrays = json.loads(line), {}
    for name, dtype, shape in message.pop("tensors"):
        buffer = np.empty(shape, dtype)
        if buffer.dtype.hasobject:
            raise ValueError(f"'{name}' is no tensor of numbers")
        data = stream.read(buffer.nbytes)
        if len(data) < buffer.nbytes:
            raise EOFError
        arrays[name] = np.frombuffer(data, dtype).reshape(shape).copy()
    return message, arrays


def _ask(owner: Any, method: str) -> Any:
    """Call a method that compiling and running do not depend on, if this build has it."""
    return getattr(owner, method)() if hasattr(owner, method) else None


def _has_tidl(providers: list[str] | None) -> bool:
    return providers is None or any(name.startswith("TIDL") for name in providers)


class OnnxRuntime:
    module = "onnxruntime"

    def __init__(self, model: str, options: dict[str, str], compiles: bool) -> None:
        runtime = importlib.import_module(self.module)
        provider = "TIDLCompilationProvider" if compiles else "TIDLExecutionProvider"
        settings = runtime.SessionOptions()
        # The artifacts list nodes by number, so compiling and running must see the same graph.
        if hasattr(runtime, "GraphOptimizationLevel"):
            settings.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.session = runtime.InferenceSession(
            model,
            providers=[provider, "CPUExecutionProvider"],
            provider_options=[options, {}],
            sess_options=settings,
        )
        # ONNX Runtime answers a provider's failure by starting again without it.
        if not _has_tidl(_ask(self.session, "get_providers")):
            raise RuntimeError(f"ONNX Runtime dropped {provider}, and fell back to the CPU")
        _ask(self.session, "disable_fallback")

    def run(self, feed: Arrays) -> Arrays:
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, feed), strict=True))


class TfliteRuntime:
    module = "tflite_runtime.interpreter"

    def __init__(self, model: str, options: dict[str, str], compiles: bool) -> None:
        runtime = importlib.import_module(self.module)
        library = "libtidl_tfl_delegate.so"
        if compiles:
            library = str(Path(options["tidl_tools_path"], "tidl_model_import_tflite.so"))
        delegate = runtime.load_delegate(library, options)
        self.session = runtime.Interpreter(model_path=model, experimental_delegates=[delegate])
        self.session.allocate_tensors()

    def run(self, feed: Arrays) -> Arrays:
        """Tensors go by position, since their names may be empty or repeated."""
        for details, array in zip(self.session.get_input_details(), feed.values(), strict=True):
            self.session.set_tensor(details["index"], array)
        self.session.invoke()
        outputs = enumerate(self.session.get_output_details())
        return {str(number): self.session.get_tensor(each["index"]) for number, each in outputs}


RUNTIMES: dict[str, Any] = {"onnxrt": OnnxRuntime, "tflitert": TfliteRuntime}


class Worker:
    """Each public method answers the call of its name."""

    def __init__(self) -> None:
        self._runtime: Any = None

    def describe(self, request: Message, _: Arrays) -> tuple[Message, Arrays]:
        name = RUNTIMES[request["runtime"]].module
        try:
            module = importlib.import_module(name)
        except ImportError as error:
            return {"missing": str(error)}, {}
        facts: Message = {"python": platform.python_version(), "machine": platform.machine()}
        with contextlib.suppress(OSError):
            facts["compatible"] = Path("/proc/device-tree/compatible").read_text().split("\0")
        facts["version"] = getattr(sys.modules[name.partition(".")[0]], "__version__", "")
        if request["runtime"] == "onnxrt":
            facts["is_ti"] = _has_tidl(_ask(module, "get_available_providers"))
        else:
            facts["is_ti"] = hasattr(module.Interpreter, "get_TI_benchmark_data")
        return facts, {}

    def open(self, request: Message, _: Arrays) -> tuple[Message, Arrays]:
        options = {key: str(value) for key, value in request["options"].items()}
        self._runtime = RUNTIMES[request["runtime"]](request["model"], options, request["compiles"])
        return {}, {}

    def run(self, request: Message, feed: Arrays) -> tuple[Message, Arrays]:
        outputs = {name: np.asarray(array) for name, array in self._runtime.run(feed).items()}
        counters = request["counts"] and _ask(self._runtime.session, "get_TI_benchmark_data")
        if not isinstance(counters, dict):
            return {"counters": None}, outputs
        return {"counters": {key: int(value) for key, value in counters.items()}}, outputs

    def close(self, _: Message, __: Arrays) -> tuple[Message, Arrays]:
        self._runtime = None
        gc.collect()
        return {}, {}


def _guard(channel: int) -> None:
    """Fork a process that ends this one, and all that it starts, when standard input closes.

    The kernel closes it however the parent dies. A thread would not do: a hang may hold the GIL.
    """
    worker = os.getpid()
    if os.fork() == 0:
        os.close(channel)
        os.read(0, 1)
        deadline = time.monotonic() + GRACE_SECONDS
        while os.getppid() == worker and time.monotonic() < deadline:
            time.sleep(0.01)
        os.killpg(0, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def serve(channel: int) -> None:
    import resource

    _guard(channel)
    os.set_inheritable(channel, False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # What TI's C code prints must be in the log before the reply is sent, or the process dies.
    with contextlib.suppress(ValueError):
        library = ctypes.CDLL(None)
        library.setvbuf(ctypes.c_void_p.in_dll(library, "stdout"), None, _UNBUFFERED, 0)
    connection, worker = socket.socket(fileno=channel), Worker()
    with connection.makefile("rb") as stream, contextlib.suppress(EOFError, ConnectionError):
        while True:
            request, arrays = decode(stream)
            try:
                reply = encode(*getattr(worker, request["call"])(request, arrays))
            except Exception as error:
                traceback.print_exc()
                reply = encode({"error": f"{type(error).__name__}: {error}"}, {})
            connection.sendall(reply)
    worker.close({}, {})


def reproduce(folder: Path) -> None:
    import tempfile

    request, worker = json.loads((folder / "calls.json").read_text()), Worker()
    request["model"] = str(folder / request["model"])
    with np.load(folder / "frame.npz") as stored, tempfile.TemporaryDirectory() as artifacts:
        feed = {name: stored[f"arr_{number}"] for number, name in enumerate(request["inputs"])}
        request["options"]["artifacts_folder"] = artifacts
        request["options"]["tidl_tools_path"] = os.environ["TIDL_TOOLS_PATH"]
        for compiles in (True, False):
            worker.open({**request, "compiles": compiles}, {})
            worker.run({"counts": False}, feed)
            worker.close({}, {})


if __name__ == "__main__":
    # The modules beside this one must not stand in for those that TI's packages import.
    sys.path[:] = [each for each in sys.path if Path(each) != Path(__file__).resolve().parent]
    if len(sys.argv) > 1:
        serve(int(sys.argv[1]))
    else:
        reproduce(Path(__file__).parent)
