"""Graphs that broke other runtimes' partitioners, each reduced from a public bug report."""

import numpy as np
import onnx
import pytest

import xdl
from tests.core.toys import Toy, layout_of, listed_names, normal, on, refusing
from tests.support.onnx_models import OnnxBuilder
from tests.support.oracles import assert_agrees, onnxruntime_runner, random_feed
from xdl.plugin import Limits

PARAMETERS = (np.float32(1 / 16), np.int8(0))


@pytest.fixture
def model():
    return OnnxBuilder(opset=17)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def checked_session(path, backend, like=None, **arguments):
    session = xdl.Session(path, **on(backend), **arguments)
    feed = random_feed(session.inputs)
    assert_agrees(session.run(feed), onnxruntime_runner(like or path)(feed))
    return session


def round_trip(model, value, name):
    integers = model.add("QuantizeLinear", value, *PARAMETERS, name=f"{name}_q")
    return model.add("DequantizeLinear", integers, *PARAMETERS, name=f"{name}_dq")


def integer_weights(model, name, *shape):
    data = model.generator.integers(-9, 9, shape, np.int8)
    return model.add("DequantizeLinear", data, *PARAMETERS, name=f"{name}_weights")


def test_a_refused_node_on_one_side_of_a_diamond(model, path):
    a = model.add("Relu", model.input("x", (1, 4)), name="a")
    model.add("Add", a, model.add("Tanh", a, name="b"), name="y")
    plan = checked_session(model.save(path), refusing("Tanh")).plan
    assert layout_of(plan) == [("toy", ["a"]), ("cpu", ["b"]), ("toy", ["y"])]


def test_two_groups_that_feed_each_other_through_the_cpu(model, path):
    x = model.input("x", (1, 4))
    a1, b1 = model.add("Relu", x, name="a1"), model.add("Neg", x, name="b1")
    a2 = model.add("Add", a1, model.add("Tanh", b1, name="ub"), name="a2")
    b2 = model.add("Add", b1, model.add("Tanh", a1, name="ua"), name="b2")
    plan = checked_session(model.save(path, a2, b2), refusing("Tanh")).plan
    assert layout_of(plan) == [("toy", ["a1", "b1"]), ("cpu", ["ub", "ua"]), ("toy", ["a2", "b2"])]


@pytest.mark.parametrize("refused", ["left", "right", "meet", "left_dq", "x_q"])
@pytest.mark.parametrize("allowed", [None, 1])
def test_quantized_branches_that_meet_in_a_product(model, path, refused, allowed):
    x = round_trip(model, model.input("x", (4, 4)), "x")
    left, right = (
        round_trip(model, model.add("Gemm", x, integer_weights(model, name, 4, 4), name=name), name)
        for name in ("left", "right")
    )
    round_trip(model, model.add("MatMul", left, right, name="meet"), "meet")
    toy = Toy(
        lambda node: all(source.name != refused for source in node.sources),
        limits=Limits(partitions=allowed),
    )
    plan = checked_session(model.save(path), toy).plan
    assert sorted(listed_names(plan)) == sorted(node.name for node in model.nodes)
    where = {name: part for part in plan.partitions for name in part.source_names}
    assert where[refused].backend == "cpu"
    assert all(where[name] is where[f"{name}_q"] for name in ("left", "right", "meet"))


def test_an_output_that_its_own_partition_reads_too(model, path):
    t = model.add("Conv", model.input("x", (1, 2, 4, 4)), model.weights(2, 2, 1, 1))
    outputs = [model.add("Relu", t), t, model.add("Neg", t)]
    session = checked_session(model.save(path, *outputs), Toy())
    (partition,) = session.plan.partitions
    assert sorted(value.name for value in partition.outputs) == sorted(outputs)
    assert [value.name for value in session.outputs] == outputs


@pytest.mark.parametrize("name", ["twin", ""])
def test_nodes_with_one_name(path, tmp_path, name):
    def save(path, name):
        model = OnnxBuilder()
        value = model.input("x", (1, 4))
        for op in ("Neg", "Tanh", "Relu"):
            value = model.add(op, value, name=name)
        return model.save(path)

    # ONNX Runtime refuses repeated names, so it runs a copy with names of its own.
    session = checked_session(save(path, name), refusing("Tanh"), save(tmp_path / "b.onnx", None))
    assert [backend for backend, _ in layout_of(session.plan)] == ["toy", "cpu", "toy"]
    assert len(set(listed_names(session.plan)) - {""}) == 3
    assert [refusal.node for refusal in session.plan.refusals] == listed_names(session.plan)[1:2]


@pytest.mark.parametrize(("batch", "shapes"), [(2, None), ("N", {"x": (2, 3, 64, 64)})])
def test_every_row_of_a_batch_returns(model, path, batch, shapes):
    value = model.add("Conv", model.input("x", (batch, 3, 64, 64)), model.weights(4, 3, 3, 3))
    value = model.add("Flatten", model.add("GlobalAveragePool", value))
    model.declare(model.add("Gemm", value, model.weights(4, 26), outputs=["y"]), (batch, 26))
    session = checked_session(model.save(path), Toy(), shapes=shapes)
    assert session.outputs[0].shape == (2, 26)


def test_one_calibration_frame_and_the_declared_rank(model, path):
    model.add("Conv", model.input("x", (1, 1, 7, 7)), model.weights(2, 1, 3, 3), outputs=["y"])
    frames = [{"x": normal(1, 1, 7, 7)}]
    session = checked_session(model.save(path), Toy(), calibration=frames)
    assert session.run(frames[0])["y"].shape == (1, 2, 5, 5)
    assert session.calibration_frames == 1


def test_indices_cross_a_boundary_exactly(model, path):
    value = model.add("Conv", model.input("x", (1, 2, 3, 3)), model.weights(300, 2, 1, 1))
    indices = model.add("ArgMax", value, axis=1)
    looked_up = model.add("Gather", 2**60 + np.arange(300), indices)
    session = checked_session(model.save(path, indices, looked_up), refusing("Gather"))
    assert [value.dtype for value in session.plan.partitions[1].inputs] == [np.int64]


def test_a_dequantizer_that_a_unit_shares_with_a_refused_node(model, path):
    x = round_trip(model, model.input("x", (1, 2, 4, 4)), "x")
    result = model.add("Conv", x, integer_weights(model, "conv", 2, 2, 1, 1), name="conv")
    outputs = round_trip(model, result, "conv"), model.add("Tanh", x, name="refused")
    plan = checked_session(model.save(path, *outputs), refusing("Tanh", "DequantizeLinear")).plan
    assert layout_of(plan) == [
        ("toy", ["x_q", "conv", "conv_weights", "conv_q"]),
        ("cpu", ["x_dq", "conv_dq", "refused"]),
    ]
    assert {value.dtype for value in plan.partitions[0].outputs} == {np.dtype("int8")}


def test_a_file_version_newer_than_any_runtime(model, path, tmp_path):
    model.add("Relu", model.input("x", (1, 4)))
    newer = model.build()
    newer.ir_version = onnx.IR_VERSION + 1
    onnx.save(newer, path)
    assert checked_session(path, Toy(), model.save(tmp_path / "older.onnx")).plan.offloads
