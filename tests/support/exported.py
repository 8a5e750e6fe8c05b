"""Runs what xdl writes as ONNX in ONNX Runtime, and says how far it is from a reference."""

import dataclasses
import json

import numpy as np
import onnx
import onnxruntime

import xdl_onnx
from xdl.ir import Graph


def written_runner(model, literal=True):
    """Run a file or its bytes, carrying state as the file describes it.

    If `literal`, ONNX Runtime computes each QDQ unit as written, and fuses none into integers.
    """
    model = model if isinstance(model, bytes) else str(model)
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.x64quantprecision", "1")
    if literal:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    pairs = json.loads(session.get_modelmeta().custom_metadata_map.get("xdl.state", "[]"))
    declared, state = {each.name: each for each in session.get_inputs()}, {}
    for pair in pairs:
        tensor = declared[pair["input"]]
        dtype = tensor.type[len("tensor(") : -1].replace("float", "float32")
        state[tensor.name] = np.full(tensor.shape, pair["initial"], dtype)

    def run(feed):
        names = [output.name for output in session.get_outputs()]
        outputs = dict(zip(names, session.run(None, feed | state), strict=True))
        state.update({pair["input"]: outputs.pop(pair["output"]) for pair in pairs})
        return outputs

    return run


def run_written(graph, arrays, **settings):
    """Write any graph, and run it on a list of arrays, with its state among them."""
    graph = dataclasses.replace(graph.copy(), state={})
    for number, value in enumerate(dict.fromkeys([*graph.inputs, *graph.outputs])):
        value.name = f"end_{number}"
    feed = {value.name: np.asarray(x) for value, x in zip(graph.inputs, arrays, strict=True)}
    outputs = written_runner(xdl_onnx.to_bytes(graph, **settings))(feed)
    return [outputs[value.name] for value in graph.outputs]


def alone(node):
    """Return one node of a plan as a graph."""
    inputs = [value for value in dict.fromkeys(node.operands) if value.data is None]
    return Graph(inputs, list(node.outputs), [node]).copy()


def distance(actual, expected):
    """For integers, the most steps between two elements. For floats, a share of the range."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind != "f":
        return int(np.abs(actual.astype(np.int64) - expected.astype(np.int64)).max(initial=0))
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite])
    finite = expected[is_finite].astype(np.float64)
    error = np.abs(actual[is_finite] - finite).max(initial=0)
    return float(max(error - 1e-6, 0) / (np.ptp(finite) or abs(finite[0]) or 1)) if error else 0.0
