"""What makes cutting a file hard, one case each."""

import sys

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import xdl
import xdl_fixing
from tests.runtime_backends.litert.placing import (
    assert_identical,
    backends,
    cut_at_random,
    rules,
    session_for,
)
from tests.support.oracles import assert_agrees, litert_interpreter, litert_runner, random_feed
from tests.support.resources import ROOT
from tests.support.tflite_models import TfliteBuilder, options
from tests.tflite_frontend.test_constants import save_circle, sparse_model
from tests.tflite_frontend.test_detection import detector
from tests.tflite_frontend.test_models import accumulator, combine, counted_loop, upsampler
from xdl.ir import Node, Value

IMAGE = (1, 8, 8, 4)


@xdl.operator("Double", shape=lambda x: x.shape)
def double(x):
    return x * 2


@xdl.rewrite(double)
def as_sum(builder, x):
    return builder.add("Add", x, x)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def convolve(model, x, name=None):
    generator = np.random.default_rng(x)
    half = model.constant(generator.standard_normal((4, 3, 3, 4)).astype("float16") / 6)
    weights = model.add("DEQUANTIZE", [half], [model.tensor((4, 3, 3, 4))])
    operands = [x, weights, model.constant([0.1, 0.2, 0.3, 0.4])]
    table = options("Conv2D", strideH=1, strideW=1)
    return model.add("CONV_2D", operands, [model.tensor(IMAGE, name=name)], table)


def sandwich(path, middle=lambda model, x: model.add("SIN", [x], [model.tensor(IMAGE)])):
    """The core folds the float16 weights, and fuses the first three layers."""
    model = TfliteBuilder()
    x = convolve(model, model.input(IMAGE, name="x"))
    x = model.add("MUL", [x, model.constant([0.3, 1.1, 2.7, 0.9])], [model.tensor(IMAGE)])
    convolve(model, middle(model, model.add("RELU", [x], [model.tensor(IMAGE)])), "y")
    return model.save(path)


def custom(model, x):
    return model.add_custom("Double", [x], [model.tensor(IMAGE)])


def check(session, path, agree=assert_identical):
    oracle = litert_runner(path)
    for seed in range(3):
        feed = random_feed(session.inputs, seed)
        agree(session.run(feed), oracle(feed))


def test_fused_and_folded_operators_run_as_the_file_has_them(path):
    session = session_for(sandwich(path))
    assert [node.op for node in session.plan.graph.nodes] == ["Conv", "Sin", "Conv"]
    assert backends(session) == ["tflitert"]
    check(session, path)
    for seed in range(3):
        check(cut_at_random(path, seed), path)


def test_the_default_kernels_are_litert_s_default(path):
    session = session_for(sandwich(path), options={})
    feed, oracle = random_feed(session.inputs), Interpreter(str(path))
    oracle.allocate_tensors()
    oracle.set_tensor(0, feed["x"])
    oracle.invoke()
    expected = oracle.get_tensor(oracle.get_output_details()[0]["index"])
    assert_identical(session.run(feed), {"y": expected})
    assert not np.array_equal(session_for(path).run(feed)["y"], expected)
    assert "XNNPACK" in session.plan.partitions[0].executor


@pytest.mark.parametrize("plugins", [[double], [double, as_sum]])
def test_a_custom_operator_sits_between_two_partitions(path, tmp_path, plugins):
    session = session_for(sandwich(path, custom), plugins=plugins)
    assert backends(session) == ["tflitert", "cpu", "tflitert"]
    assert rules(session) == {"plugin-operator"}
    plain = sandwich(tmp_path / "plain.tflite", lambda model, x: combine(model, "ADD", x, x))
    check(session, plain)


def test_it_takes_what_tidl_leaves(path):
    sandwich(path, lambda model, x: model.add("ROUND", [x], [model.tensor(IMAGE)]))
    feeds = [random_feed(xdl.load(path).inputs, seed) for seed in range(2)]
    settings = {"partition_by_cost": 0, "tensor_bits": 32}
    session = session_for(path, "tidl,tflitert", settings, calibration=feeds)
    assert backends(session) == ["tidl", "tflitert", "tidl"]
    check(session, path, assert_agrees)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_sparse_weights(path, dtype):
    session = session_for(sparse_model(dtype).save(path))
    assert backends(session) == ["tflitert"]
    check(session, path)


def test_sizes_that_follow_from_a_resized_input_of_another_partition(path):
    model = upsampler([-1, -1, -1, 2])
    transposed = model.subgraph.operators.pop()
    transposed.inputs[2] = model.add_custom("Double", [0], [model.tensor((1, 1, 1, 2))])
    model.subgraph.operators.append(transposed)
    session = session_for(model.save(path), plugins=[double])
    oracle = litert_runner(upsampler([-1, -1, -1, 2]).save(path.with_name("plain.tflite")))
    for shape in [(1, 3, 5, 2), (2, 4, 2, 2), (1, 3, 5, 2)]:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        assert_identical(session.run({"x": x}), oracle({"x": 2 * x}))
        assert backends(session) == ["cpu", "tflitert"]


def test_a_signature_runs_its_own_subgraph_under_its_own_names(path):
    model = TfliteBuilder()
    model.add("NEG", [model.input((3,))], [model.tensor((3,))])
    other = TfliteBuilder(model)
    a, b = other.input((3,)), other.input((3,))
    other.returns(result := combine(other, "SUB", a, b))
    other.sign("less", {"t0": b, "t1": a}, {"y": result})
    session = session_for(model.save(path), signature="less")
    assert backends(session) == ["tflitert"]
    feed = random_feed(session.inputs)
    expected = litert_interpreter(path).get_signature_runner("less")(**feed)
    assert_identical(session.run(feed), expected)


def recurrent(path, layers):
    model, generator = TfliteBuilder(), np.random.default_rng(0)
    x, state = model.input((1, 3)), model.variable((1, 3))
    for _ in range(layers):
        weights = [generator.standard_normal(shape, np.float32) for shape in [(3, 3), (3, 3), 3]]
        operands = [x, *map(model.constant, weights), state]
        x = model.add("RNN", operands, [model.tensor((1, 3))], options("RNN"))
    return model.save(path)


def test_the_session_carries_and_resets_a_variable_tensor(path):
    session = session_for(recurrent(path, 1))
    assert backends(session) == ["tflitert"]
    check(session, path)
    session.reset()
    check(session, path)


def test_a_variable_tensor_of_two_operators_stays_on_the_cpu(path):
    session = session_for(recurrent(path, 2))
    assert (backends(session), rules(session)) == (["cpu"], {"subgraph-or-resource"})


def test_resource_variables_stay_on_the_cpu(path):
    model, total = accumulator()
    session = session_for(model.save(path, total))
    assert "tflitert" in backends(session)
    assert rules(session) == {"subgraph-or-resource"}
    check(session, path)


def test_it_runs_what_follows_a_loop(path):
    model = TfliteBuilder()
    feeds = counted_loop(model, lambda body, x, weight: combine(body, "MUL", x, weight))
    result = next(
        index
        for index in model.subgraph.operators[-1].outputs
        if list(model.subgraph.tensors[index].shape) == [3]
    )
    model.add("SIN", [result], [model.tensor((3,))])
    session = session_for(model.save(path))
    assert backends(session) == ["cpu", "tflitert"]
    for feed in feeds:
        assert_identical(session.run(feed), litert_runner(path)(feed))


def test_litert_s_own_custom_operator_leaves_no_stale_detections(tmp_path):
    path, feed = detector(tmp_path, use_regular_nms=False)
    session, nothing = session_for(path), {**feed, "scores": 0 * feed["scores"] - 1}
    assert backends(session) == ["tflitert"]
    assert_agrees(session.run(feed), xdl.Session(path).run(feed))
    assert not any(array.any() for array in session.run(nothing).values())


def test_no_detection_is_lost_on_several_threads(tmp_path):
    path, feed = detector(tmp_path, use_regular_nms=True)
    assert_agrees(xdl.Session(path, "tflitert", threads=2).run(feed), litert_runner(path)(feed))


def test_shapes_that_do_not_broadcast_do_not_end_the_process(path):
    model = TfliteBuilder()
    shapes = [model.input((1,), "int32", name=name) for name in "ab"]
    model.add("BROADCAST_ARGS", shapes, [model.tensor((1,), "int32")])
    session = session_for(model.save(path))
    assert rules(session) == {"litert-fault"}
    with pytest.raises(xdl.ModelError, match="do not broadcast"):
        session.run({"a": [2], "b": [3]})


def test_what_litert_cannot_prepare_is_refused_in_its_words(path):
    model = TfliteBuilder()
    x = model.input((3,))
    for op in ("NEG", "SIN", "COS", "ABS"):
        x = model.add(op, [x], [model.tensor((3,))])
    model.model.operatorCodes[2].version = 99
    session = session_for(model.save(path))
    assert backends(session) == ["tflitert", "cpu", "tflitert"]
    (refusal,) = session.plan.refusals
    assert (refusal.rule, refusal.op) == ("litert-rejects", "COS")
    assert "version '99'" in refusal.observed


def other_weights(graph):
    bias = graph.nodes[-1].input(2)
    bias.data = bias.data + 1


def other_operator(graph):
    next(node for node in graph.nodes if node.op == "Sin").op = "Cos"


def inserted_node(graph):
    last = graph.nodes[-1]
    namesake = Value(last.input(0).name)
    graph.nodes.insert(-1, Node("Neg", [last.input(0)], [namesake]))
    last.inputs = (namesake, *last.inputs[1:])


@pytest.mark.parametrize("edit", [other_weights, other_operator, inserted_node])
def test_an_edited_graph_gives_its_own_results_and_not_the_file_s(path, edit):
    graph = xdl.load(sandwich(path))
    edit(graph)
    session, feed = session_for(graph), random_feed(graph.inputs)
    assert set(backends(session)) == {"tflitert", "cpu"}
    assert_agrees(session.run(feed), xdl.Session(graph).run(feed))


def test_what_fix_rewrote_is_not_taken_for_the_file_s_operator(path):
    model = TfliteBuilder()
    x = convolve(model, model.input(IMAGE))
    pads = model.constant([[0, 0], [0, 0], [0, 0], [0, 4]])
    padded = model.add("PAD", [x, pads], [model.tensor((1, 8, 8, 8))])
    model.add("RELU", [padded], [model.tensor((1, 8, 8, 8))])
    fixed = xdl_fixing.fix(model.save(path), device="AM62A", options={"partition_by_cost": 0})
    session = session_for(fixed.graph)
    assert backends(session) == ["tflitert", "cpu", "tflitert"]
    assert rules(session) == {"changed-operator"}
    check(session, path)


def test_without_litert_it_names_the_extra(path, monkeypatch):
    sandwich(path)
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(xdl.BackendError, match="extra 'tflitert'"):
        session_for(path)


def test_other_formats_are_refused_with_the_remedy(path):
    model = TfliteBuilder()
    model.add("NEG", [model.input((3,))], [model.tensor((3,))])
    for file in (next((ROOT / "examples" / "digits").glob("*.onnx")), save_circle(model, path)):
        plan = xdl.plan(file, "tflitert")
        assert not plan.delegates
        assert {refusal.rule for refusal in plan.refusals} == {"tflite-source"}


def test_a_file_that_changed_or_went_is_an_error(path):
    graph = xdl.load(sandwich(path))
    sandwich(path, lambda model, x: x)
    with pytest.raises(xdl.ModelError, match="has changed since it was read"):
        session_for(graph)
    path.unlink()
    with pytest.raises(xdl.ModelError, match="cannot be read again"):
        session_for(graph)


def test_a_bundle_needs_no_file_and_names_none(path, tmp_path):
    session, bundle = session_for(sandwich(path, custom), plugins=[double]), tmp_path / "model.xdl"
    session.save(bundle)
    path.unlink()
    again, feed = xdl.Session(bundle, plugins=[double]), random_feed(session.inputs, 5)
    assert backends(again) == ["tflitert", "cpu", "tflitert"]
    assert "reference" in again.plan.partitions[0].executor
    assert_identical(again.run(feed), session.run(feed))
    assert path.name.encode() not in bundle.read_bytes()


def test_a_bundle_of_an_open_batch_stays_on_litert(path, tmp_path):
    model = TfliteBuilder()
    model.add("NEG", [model.input((1, 2), name="x")], [model.tensor((1, 2), name="y")])
    for tensor in model.model.subgraphs[0].tensors:
        tensor.shapeSignature = [-1, 2]
    session, feed = session_for(model.save(path)), {"x": np.ones((3, 2), np.float32)}
    session.save(tmp_path / "model.xdl", golden=feed)
    again = xdl.Session(tmp_path / "model.xdl")
    assert_identical(again.run(feed), session.run(feed))
    assert backends(again) == ["tflitert"]
    assert session.run({"x": [[1, 2]]})["y"].tolist() == [[-1, -2]]
    with pytest.raises(xdl.InputError):
        again.run({"x": [[1, 2]]})


def test_a_failure_while_it_runs_is_an_error(path):
    model = TfliteBuilder()
    operands = [model.constant([1.0, 2.0]), model.input((1,), "int32", name="index")]
    model.add("GATHER", operands, [model.tensor((1,))], options("Gather"))
    with pytest.raises(xdl.BackendError, match="LiteRT failed to run"):
        session_for(model.save(path)).run({"index": np.int32([7])})
