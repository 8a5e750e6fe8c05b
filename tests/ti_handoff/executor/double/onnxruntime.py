"""TI's build of ONNX Runtime, as far as its documentation shows it."""

import importlib
import sys
from pathlib import Path
from types import SimpleNamespace

import tidl_double

__version__ = "1.15.0+double"
GraphOptimizationLevel = SimpleNamespace(ORT_DISABLE_ALL=0)
SessionOptions = SimpleNamespace


def get_available_providers():
    return ["TIDLExecutionProvider", "TIDLCompilationProvider", "CPUExecutionProvider"]


class InferenceSession:
    def __init__(self, path, *, providers, provider_options, sess_options):
        assert providers[0] in get_available_providers()[:2]
        assert (providers[1:], provider_options[1:]) == (["CPUExecutionProvider"], [{}])
        assert sess_options.graph_optimization_level == 0
        (graph,) = _fields(Path(path).read_bytes(), 7)
        nodes = [(_text(node, 3), _text(node, 4)) for node in _fields(graph, 1)]
        if tidl_double.FAULT != "bare":
            nodes.reverse()  # Its numbers are not the file's, and its listing tells.
        self._outputs = [SimpleNamespace(name=_text(each, 1)) for each in _fields(graph, 12)]
        self._providers = providers[tidl_double.FAULT == "dropped" :]
        self._tidl = tidl_double.Tidl(nodes, provider_options[0], "Compilation" in providers[0])
        self._stock = None if self._tidl.compiles else _stock_session(path)

    def get_providers(self):
        return self._providers

    def disable_fallback(self):
        pass

    def get_outputs(self):
        return self._outputs

    def run(self, names, feed):
        return self._tidl.ran(
            self._stock.run(names, feed) if self._stock else [0] * len(self._outputs)
        )

    def get_TI_benchmark_data(self):  # noqa: N802
        return self._tidl.counters()


if tidl_double.FAULT == "bare":
    del InferenceSession.get_providers, InferenceSession.disable_fallback
    del InferenceSession.get_TI_benchmark_data


def _stock_session(path):
    sys.path.remove(str(Path(__file__).parent))
    del sys.modules["onnxruntime"]
    stock = importlib.import_module("onnxruntime")
    settings = stock.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.add_session_config_entry("session.x64quantprecision", "1")
    return stock.InferenceSession(path, settings, providers=["CPUExecutionProvider"])


def _fields(message, number):
    """Read protobuf by hand: importing onnx would double the time of each child process."""
    found, position = [], 0
    while position < len(message):
        key, position = _varint(message, position)
        size, position = _varint(message, position)
        if key & 7 == 2:
            found += [message[position : position + size]] * (key >> 3 == number)
            position += size
    return found


def _varint(message, start):
    end = next(at for at in range(start, len(message)) if message[at] < 128) + 1
    return sum((byte & 127) << 7 * at for at, byte in enumerate(message[start:end])), end


def _text(message, number):
    return _fields(message, number)[0].decode()
