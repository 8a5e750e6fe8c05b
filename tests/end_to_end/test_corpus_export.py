"""Corpus models as ONNX, in ONNX Runtime: whole, partition by partition and layer by layer.

XDL_EXPORT_ALL=1 takes every model, where CI has time for those that are least like ONNX.
"""

import os

import pytest

import xdl
from tests.support.corpus import MODELS, OTHER_MODELS
from tests.support.exported import alone, distance, run_written, written_runner
from tests.support.oracles import assert_agrees, oracle_runner
from xdl.cli import main
from xdl.plugin import evaluate

EVERY = MODELS | OTHER_MODELS
UNLIKE_ONNX = ("kws_hybrid", "int16x8", "lstm", "svdf")
CHOSEN = [
    model
    for name, model in EVERY.items()
    if os.environ.get("XDL_EXPORT_ALL") or any(word in name for word in UNLIKE_ONNX)
]
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("model", CHOSEN, ids=str)]


def test_the_whole_model(model, tmp_path):
    feeds = model.feeds(20 if model.quantized and model.dataset else 2)
    command = ["export", str(model.path), "--format", "onnx", "-o", str(tmp_path / "model.onnx")]
    if model.format == "json":  # MXNet's files state no sizes, and it has no runtime here.
        command += ["--shape", "data=" + "x".join(map(str, feeds[0]["data"].shape))]
    assert main(command) == 0
    run = written_runner(tmp_path / "model.onnx", literal=False)
    oracle = xdl.Session(model.path).run if model.format == "json" else oracle_runner(model.path)
    pairs = [(run(feed), oracle(feed)) for feed in feeds]
    for actual, expected in pairs:
        if not model.quantized:
            assert_agrees(actual, expected)
        assert {name: (x.shape, x.dtype) for name, x in actual.items()} == {
            name: (x.shape, x.dtype) for name, x in expected.items()
        }
    if model.dataset:
        same = sum(model.predict(actual) == model.predict(expected) for actual, expected in pairs)
        assert same >= 0.9 * len(pairs)


def test_each_partition_and_each_quantized_layer(model):
    (feed,), operators = model.feeds(1), xdl.load_operators()
    plan = xdl.plan(model.path, device="AM68A", shapes={name: x.shape for name, x in feed.items()})
    values = {value: feed[value.name] for value in plan.graph.visible_inputs}
    values |= zip(plan.graph.inputs[len(values) :], plan.graph.state.values(), strict=True)

    def distances(graph, inputs, outputs):
        actual = run_written(graph, [values[value] for value in inputs], operators=operators)
        return list(map(distance, actual, [values[value] for value in outputs]))

    for node in plan.graph.nodes:
        arrays = [value and values.get(value, value.data) for value in node.inputs]
        values |= zip(node.outputs, evaluate(node, operators[node.kind], arrays), strict=True)
        if node.is_quantized:
            inputs = [value for value in dict.fromkeys(node.operands) if value.data is None]
            allowed = 1 if node.outputs[0].quantization else 1e-4
            # TFLite's 16-bit softmax interpolates tables, and is itself 1e-3 off the real one.
            allowed = 2**15 * 1e-3 if node.op == "WideSoftmax" else allowed
            assert max(distances(alone(node), inputs, node.outputs)) <= allowed, node
    for partition in plan.partitions:
        found = distances(partition.graph(), partition.inputs, partition.outputs)
        assert any(node.is_quantized for node in partition.nodes) or max(found) <= 1e-4
