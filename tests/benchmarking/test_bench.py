import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from onnx import helper

import xdl
from tests.support.onnx_models import OnnxBuilder
from xdl.ir import Node, Value
from xdl.plugin import Request
from xdl_benchmarking import command
from xdl_benchmarking.profile import Run, summarise
from xdl_benchmarking.synthetic import quantize_request
from xdl_cpu import Span, record_spans

pytestmark = pytest.mark.usefixtures("cli")
BRIEFLY = "--runs 3 --warmup 0 --threads 1"


def write_network(name="net.onnx"):
    model = OnnxBuilder()
    x = model.input("x", (1, 8, 10, 10))
    x = model.add("Conv", x, model.weights(16, 8, 3, 3), model.weights(16), name="stem\x1b[2J")
    x = model.add("Relu", x, name="relu")
    x = model.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], name="pool")
    x = model.add("Gemm", model.add("Flatten", x), model.weights(32, 256), transB=1, name="dense")
    return model.save(Path(name), model.add("CumSum", x, 1, name="running", outputs=["y"]))


def test_the_warm_up_is_left_out(cli, monkeypatch):
    # The setup takes 2 s, the warm-up 9 s, and the runs 1 to 101 ms.
    durations = [2, 9, *(np.arange(1, 102) / 1000)]
    clock = itertools.chain.from_iterable((0, duration) for duration in durations)
    monkeypatch.setattr(command, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    timing = cli.json("bench model.onnx --warmup 1 --runs 101 --threads 1")["timing"]
    figures = [timing[key] for key in ("setup_ms", "min_ms", "p50_ms", "p99_ms", "threads")]
    assert figures == pytest.approx([2000, 1, 51, 100, 1])


def test_a_profile_and_a_trace_speak_in_the_models_names(cli):
    report = cli.json("bench", write_network(), BRIEFLY, "--profile --trace trace.json")
    layers = {layer["name"]: layer for layer in report["profile"]["layers"]}
    stem, dense = layers["stem\x1b[2J"], layers["dense"]
    assert stem["source_names"] == ["stem\x1b[2J", "relu"]
    assert (stem["macs"], dense["macs"]) == (8 * 8 * 16 * 8 * 9, 32 * 256)
    assert stem["gflops"] == pytest.approx(2 * stem["macs"] / stem["ms"] / 1e6)
    assert (layers["running"]["method"], layers["running"]["gflops"]) == ("NumPy", None)
    assert report["partitions"][0]["details"]["convolutions"].startswith("1 ")
    whole, *events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == list(layers)
    ends = [moment for event in events for moment in (event["ts"], event["ts"] + event["dur"])]
    assert [whole["ts"], *ends, whole["dur"]] == sorted([0, *ends, whole["dur"]])
    text = cli.text("bench net.onnx --profile", BRIEFLY)
    assert "GFLOP/s" in text
    assert "\x1b" not in text


def test_a_layer_is_not_charged_for_those_within_it():
    loop, body = (Node(op, [], [Value(op)]) for op in ("Loop", "MatMul"))
    spans = [Span(body, "gemm", 50, 20, 30), Span(body, "gemm", 50, 40, 55)]
    profile = summarise([Run(0, 100, [*spans, Span(loop, "control flow", 0, 10, 90)])])
    shares = {layer["op"]: (layer["share"], layer["gflops"]) for layer in profile["layers"]}
    assert shares == {"MatMul": (0.25, 8), "Loop": (0.55, None)}
    assert profile["outside_ms"] == 20e-6


def test_a_branch_is_recorded_within_its_node():
    branches = {}
    for name, op in (("then_branch", "Neg"), ("else_branch", "Abs")):
        result = helper.make_tensor_value_info(name, 1, [4])
        branches[name] = helper.make_graph(
            [helper.make_node(op, ["x"], [name], op)], name, [], [result]
        )
    model = OnnxBuilder()
    model.input("x", (4,))
    y = model.add("If", model.input("c", (), "bool"), name="choice", outputs=["y"], **branches)
    session = xdl.Session(model.save(Path("if.onnx"), y), threads=1)
    feed = {"x": np.ones(4, np.float32), "c": np.array(True)}
    with record_spans() as spans:
        assert session.run(feed)["y"].tolist() == [-1] * 4
    session.run(feed)
    inner, outer = spans
    assert (inner.node.name, outer.node.name, outer.method) == ("Neg", "choice", "control flow")
    assert outer.start_ns <= inner.start_ns <= inner.end_ns <= outer.end_ns


def test_recording_changes_no_result():
    session = xdl.Session(write_network(), threads=2)
    feed = {"x": np.random.default_rng(0).standard_normal((1, 8, 10, 10), np.float32)}
    with record_spans():
        recorded = session.run(feed)["y"]
    np.testing.assert_array_equal(recorded, session.run(feed)["y"])


def test_a_profile_of_nothing_says_so(cli):
    report = cli.json("bench model.onnx --profile -O cpu:kernels=reference", BRIEFLY)
    assert "No layer was timed" in report["warnings"][0]


def test_a_synthetic_model_is_the_same_model_in_integers():
    path = write_network()
    choices = {"backend": None, "device": None, "options": {}, "plugins": ()}
    request = Request(path=path, graph=xdl.load(path), **choices)
    feed = {"x": np.random.default_rng(0).standard_normal((1, 8, 10, 10), np.float32)}
    quantize_request(request, feed)
    real, synthetic = (
        xdl.Session(model, options={"cpu:kernels": "reference"}) for model in (path, request.graph)
    )
    nodes = {node.op: node for node in synthetic.plan.graph.nodes}
    assert {nodes[op].input(at).dtype.name for op in ("Conv", "Gemm") for at in (0, 1)} == {"int8"}
    assert nodes["MaxPool"].input(0).quantization == nodes["MaxPool"].outputs[0].quantization
    expected = real.run(feed)["y"]
    np.testing.assert_allclose(synthetic.run(feed)["y"], expected, atol=0.05 * np.ptp(expected))


def test_a_synthetic_time_is_called_that(cli):
    text = cli.text("bench model.onnx --synthetic int8", BRIEFLY)
    assert "3 of 3 convolutions and matrix products are int8" in text
    assert "as if quantized to int8" in text


def test_refusals(cli):
    model = OnnxBuilder()
    integers = model.add("QuantizeLinear", model.input("x", (4,)), 0.1)
    model.save(Path("qdq.onnx"), model.add("DequantizeLinear", integers, 0.1))
    assert "quantized already" in cli.error("bench qdq.onnx --synthetic int8")
    model = OnnxBuilder()
    model.save(Path("whole.onnx"), model.add("Neg", model.input("x", (4,), "int32")))
    assert "no float32 tensors" in cli.error("bench whole.onnx --synthetic int8")
    xdl.Session("whole.onnx").save("whole.xdl")
    assert "bundle" in cli.error("bench whole.xdl --synthetic int8")
    for trace in ("model.onnx", "missing/trace.json"):
        assert trace.partition("/")[0] in cli.error("bench model.onnx --trace", trace)
