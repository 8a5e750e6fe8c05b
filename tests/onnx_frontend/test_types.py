"""Float16 and the other narrow types, sparse weights, and values that are not tensors."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import xdl
from tests.onnx_frontend.checks import assert_like_onnxruntime, kinds, normal, refusal, run
from tests.support.onnx_models import OnnxBuilder
from tests.support.oracles import onnxruntime_runner


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def half_network(path, interface):
    """Converters keep some nodes in float32, between casts, and may keep the interface so too."""
    model = OnnxBuilder(opset=17)
    x = model.input("x", (1, 3, 16, 16), interface)
    if interface == "float32":
        x = model.add("Cast", x, to=TensorProto.FLOAT16)
    for channels in (3, 8):
        weights = (model.weights(*shape).astype("float16") for shape in ((8, channels, 3, 3), (8,)))
        x = model.add("Relu", model.add("Conv", x, *weights, pads=[1, 1, 1, 1]))
        if channels == 3:
            x = model.add("Sigmoid", model.add("Cast", x, to=TensorProto.FLOAT))
            x = model.add("Cast", x, to=TensorProto.FLOAT16)
    if interface == "float32":
        model.add("Cast", x, to=TensorProto.FLOAT)
    return model.save(path)


@pytest.mark.parametrize("interface", ["float16", "float32"])
def test_a_float16_model_computes_in_float32_and_offloads_whole(path, interface):
    feed = {"x": normal(1, 3, 16, 16).astype(interface)}
    session = xdl.Session(half_network(path, interface))
    ((actual,), (expected,)) = session.run(feed).values(), onnxruntime_runner(path)(feed).values()
    assert actual.dtype == expected.dtype == interface
    np.testing.assert_allclose(actual, expected, rtol=2**-10, atol=1e-5)
    layers = [node for node in session.plan.graph.nodes if node.kind == "Conv"]
    assert {value.dtype.name for node in layers for value in node.operands} == {"float32"}
    offloaded = xdl.Session(
        path, "tidl", "AM68A", calibration=[feed], options={"partition_by_cost": 0}
    )
    (partition,) = (each for each in offloaded.plan.partitions if each.backend == "tidl")
    assert sum(node.kind == "Conv" for node in partition.nodes) == 2
    (emulated,) = offloaded.run(feed).values()
    assert emulated.dtype == interface
    np.testing.assert_allclose(emulated, expected, atol=0.05 * expected.max())


def test_a_cast_to_float16_rounds_where_that_shows(path):
    model = OnnxBuilder()
    half = model.add("Cast", model.input("x", (3,)), to=TensorProto.FLOAT16)
    back = model.add("Cast", half, to=TensorProto.FLOAT)
    model.save(path, back, model.add("Equal", half, np.float16(0.1)), model.add("IsInf", half))
    rounded, is_equal, is_infinite = run(path, {"x": np.float32([0.1, 2049, 1e6])}).values()
    assert rounded.tolist() == [float(np.float16(0.1)), 2048, np.inf]
    assert (is_equal.tolist(), is_infinite.tolist()) == ([True, False, False], [False, False, True])


def test_float16_passes_through_a_branch(path):
    model, bodies = OnnxBuilder(), {}
    hidden = model.add("Abs", model.input("x", (2,), "float16"))
    for name, op in (("then_branch", "Mul"), ("else_branch", "Add")):
        inner = OnnxBuilder(prefix=name)
        bodies[name] = inner.graph(inner.add(op, hidden, np.float16(3)))
    chosen = model.add("If", model.input("c", (), bool), **bodies)
    y = model.add("Sub", chosen, np.float16(1))
    result = run(model.save(path), {"x": np.float16([-1, 2]), "c": np.array(True)})[y]
    assert (result.dtype, result.tolist()) == (np.float16, [2, 5])


def test_bfloat16_at_the_interface(path):
    model = OnnxBuilder()
    y = model.add("Mul", model.input("x", (2,), ml_dtypes.bfloat16), ml_dtypes.bfloat16(3))
    result = run(model.save(path), {"x": np.array([1.5, 129], ml_dtypes.bfloat16)})[y]
    assert (result.dtype, result.tolist()) == (ml_dtypes.bfloat16, [4.5, 388])


@pytest.mark.parametrize("dtype", ["int4", "uint4", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_quantization_for_each_channel(path, dtype):
    model = OnnxBuilder()
    zero_point = np.array([0, 0, 0] if "float" in dtype else [1, 5, 3]).astype(dtype)
    parameters = model.constant([0.2, 0.01, 0.003]), model.constant(zero_point)
    stored = model.add("QuantizeLinear", model.input("x", (5, 3)), *parameters)
    model.add("DequantizeLinear", stored, *parameters)
    assert_like_onnxruntime(model.save(path), {"x": normal(5, 3)}, opsets=())


@pytest.mark.parametrize(
    ("indices", "fits"), [([1, 5], True), ([[0, 1], [1, 2]], True), ([1, 6], False), ([1], False)]
)
def test_sparse_weights(path, indices, fits):
    model = OnnxBuilder()
    y = model.add("Add", model.input("x", ()), "w")
    values = numpy_helper.from_array(np.float32([7, 9]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), (2, 3))
    proto = model.build()
    proto.graph.sparse_initializer.append(sparse)
    path.write_bytes(proto.SerializeToString())
    if fits:
        assert run(path, {"x": np.float32(0)})[y].tolist() == [[0, 7, 0], [0, 0, 9]]
    else:
        assert "'w' has indices that do not fit" in refusal(path)


def test_strings_and_sequences_at_the_interface(path):
    model = OnnxBuilder()
    model.inputs.append(helper.make_tensor_sequence_value_info("list", TensorProto.FLOAT16, None))
    doubled = model.add("Mul", model.add("SequenceAt", "list", 1), np.float16(2))
    words = model.add("Concat", model.input("word", (1,), object), np.array(["b"], object), axis=0)
    feed = {"list": [np.float16([1]), np.float16([2, 3])], "word": np.array(["a"], object)}
    results = run(model.save(path, doubled, words), feed)
    assert (results[doubled].dtype, results[doubled].tolist()) == (np.float16, [4, 6])
    assert results[words].tolist() == ["a", "b"]


def test_float32_models_gain_no_casts(path):
    model = OnnxBuilder()
    model.add("CastLike", model.add("Exp", model.input("x", (2,))), np.int32(0))
    assert kinds(model.save(path)) == ["Exp", "Cast"]


def test_the_mean_of_no_integers_is_zero(tmp_path):
    model = OnnxBuilder(18)
    y = model.add("ReduceMean", model.input("x", (2, 0), "int32"), [1], keepdims=0)
    feed = {"x": np.zeros((2, 0), np.int32)}
    assert xdl.Session(model.save(tmp_path / "model.onnx")).run(feed)[y].tolist() == [0, 0]
