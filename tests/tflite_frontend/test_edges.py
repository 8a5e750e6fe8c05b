"""Corners that random cases do not reach, against LiteRT's reference kernels."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import xdl
from tests.support.oracles import assert_agrees, litert_runner
from tests.support.tflite_models import TfliteBuilder, options

ROW = np.float32([[1, -2, 3, 4, 0.5, -6, 0, 2]])
TANH, SIGN_BIT = schema.ActivationFunctionType.TANH, schema.ActivationFunctionType.SIGN_BIT


def start(model, folder):
    path = model.save(folder / "model.tflite")
    return xdl.Session(path, threads=1, options={"cpu:kernels": "reference"}), path


def check(model, folder, *arrays):
    session, path = start(model, folder)
    feed = {value.name: array for value, array in zip(session.inputs, arrays, strict=True)}
    assert_agrees(session.run(feed), litert_runner(path)(feed))


def packed(model, kind, bits, zero_point=0):
    stored = np.random.default_rng(0).integers(0, 256, 4 * bits, np.uint8)
    weights = model.constant(stored, scale=0.5, zero_point=zero_point)
    tensor = model.subgraph.tensors[weights]
    tensor.shape, tensor.type = [4, 8], getattr(schema.TensorType, kind)
    return weights


def add_dense(model, x, weights, result, bias=-1, **fields):
    model.add("FULLY_CONNECTED", [x, weights, bias], [result], options("FullyConnected", **fields))


@pytest.mark.parametrize("begin", [-20, -9, -8, 20])
@pytest.mark.parametrize(("stride", "end"), [(-1, -20), (2, 20)])
def test_a_slice_may_start_outside_its_axis(begin, stride, end, tmp_path):
    model = TfliteBuilder()
    bounds = [model.constant(each) for each in ([0, begin], [1, end], [1, stride])]
    table = options("StridedSlice")
    model.add("STRIDED_SLICE", [model.input(ROW.shape), *bounds], [model.tensor()], table)
    check(model, tmp_path, ROW)


@pytest.mark.parametrize("op", ["MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"])
@pytest.mark.parametrize("shape", [(), (2, 0)])
def test_reductions_take_a_scalar_or_nothing(op, shape, tmp_path):
    model = TfliteBuilder()
    model.add(op, [model.input(shape), model.constant([-1])], [model.tensor()], options("Reducer"))
    check(model, tmp_path, np.full(shape, 3, np.float32))


@pytest.mark.parametrize("scale", [3, 30, 1e9 / 32767, 1e34])
def test_a_16_bit_softmax_takes_the_scale_of_an_attention_mask(scale, tmp_path):
    model = TfliteBuilder()
    x, y = model.input((1, 6), "int16", scale), model.tensor((), "int16", 2**-15)
    model.add("SOFTMAX", [x], [y], options("Softmax", beta=1.0))
    check(model, tmp_path, np.int16([[0, -1, -32767, 0, -20, -32768]]))


@pytest.mark.parametrize("activation", [TANH, SIGN_BIT])
def test_a_hybrid_dense_layer_applies_any_activation(activation, tmp_path):
    model = TfliteBuilder()
    operands = model.input(ROW.shape), model.constant(np.eye(8, dtype=np.int8), scale=0.3)
    add_dense(model, *operands, model.tensor(), fusedActivationFunction=activation)
    check(model, tmp_path, ROW)


@pytest.mark.parametrize("activation", [TANH, SIGN_BIT])
def test_other_layers_ignore_an_activation_that_is_no_clamp_and_say_so(activation, tmp_path):
    model, table = TfliteBuilder(), options("Add", fusedActivationFunction=activation)
    model.add("ADD", [model.input(ROW.shape), model.constant(ROW)], [model.tensor()], table)
    with pytest.warns(xdl.XdlWarning, match="of ADD is ignored"):
        check(model, tmp_path, ROW)


@pytest.mark.parametrize(("kind", "bits", "zero_point"), [("INT2", 2, 0), ("UINT4", 4, 8)])
def test_packed_weights_are_dequantized(kind, bits, zero_point, tmp_path):
    model = TfliteBuilder()
    reals = model.add("DEQUANTIZE", [packed(model, kind, bits, zero_point)], [model.tensor((4, 8))])
    model.add("ADD", [reals, model.input(ROW.shape)], [model.tensor()], options("Add"))
    check(model, tmp_path, ROW)


@pytest.mark.parametrize(("dtype", "scale"), [("float32", None), ("int8", 0.7)])
def test_a_dense_layer_takes_weights_of_2_bits(dtype, scale, tmp_path):
    model = TfliteBuilder()
    x, y = model.input(ROW.shape, dtype, scale), model.tensor((), dtype, scale)
    add_dense(model, x, packed(model, "INT2", 2), y)
    check(model, tmp_path, ROW.astype(dtype))


@pytest.mark.parametrize("bias_type", ["int32", "int64"])
def test_a_dense_layer_takes_weights_of_16_bits(bias_type, tmp_path):
    model, generator = TfliteBuilder(), np.random.default_rng(0)
    weights = model.constant(generator.integers(-9999, 9999, (50, 8), np.int16), scale=1e-4)
    bias = model.constant(generator.integers(-9999, 9999, 50, bias_type), scale=1e-6)
    x, y = model.input((20, 8), "int16", 0.01), model.tensor((), "int16", 0.013)
    add_dense(model, x, weights, y, bias)
    check(model, tmp_path, generator.integers(-9999, 9999, (20, 8), np.int16))


def test_an_input_whose_default_size_cannot_run_stays_open(tmp_path):
    model = TfliteBuilder()
    x = model.input((1, 1), name="x")
    model.subgraph.tensors[x].shapeSignature = [1, -1]
    y = model.add("RESHAPE", [x, model.constant([-1, 4])], [model.tensor((1, 4), name="y")])
    model.subgraph.tensors[y].shapeSignature = [-1, 4]
    session, _ = start(model, tmp_path)
    assert (session.inputs[0].shape, session.outputs[0].shape) == ((1, None), (None, 4))
    session.save(tmp_path / "model.xdl", golden={"x": ROW})
    for each in (session, xdl.Session(tmp_path / "model.xdl")):
        assert_agrees(each.run({"x": ROW}), {"y": ROW.reshape(2, 4)})
    with pytest.raises(xdl.ModelError, match="RESHAPE"):
        session.run({"x": ROW[:, :1]})


def of_unknown_sizes(model, image):
    """This is how the converter declares a tensor after a RESHAPE that it cannot follow."""
    hidden = model.tensor((1, 1, 1, 1))
    model.subgraph.tensors[hidden].shapeSignature = [-1] * 4
    return model.add("RESHAPE", [model.input(ROW.shape), model.constant(image)], [hidden])


def test_a_depthwise_convolution_does_not_trust_a_stand_in_for_its_channels(tmp_path):
    model = TfliteBuilder()
    x, weights = of_unknown_sizes(model, [1, 1, 2, 4]), model.constant(ROW.reshape(1, 1, 1, 8))
    table = options("DepthwiseConv2D", strideH=1, strideW=1, depthMultiplier=2)
    model.add("DEPTHWISE_CONV_2D", [x, weights, model.constant(ROW[0])], [model.tensor()], table)
    check(model, tmp_path, ROW)


def test_a_transposed_convolution_does_not_trust_a_stand_in_for_its_plane(tmp_path):
    model = TfliteBuilder()
    x, weights = of_unknown_sizes(model, [1, 2, 2, 2]), model.constant(ROW.reshape(1, 2, 2, 2))
    table = options("TransposeConv", strideH=2, strideW=2)
    model.add("TRANSPOSE_CONV", [model.constant([1, 4, 4, 1]), weights, x], [model.tensor()], table)
    check(model, tmp_path, ROW)


def test_a_wrong_type_that_shows_only_in_a_run_is_the_models_fault(tmp_path):
    model = TfliteBuilder()
    operands = [model.constant([[1]]), model.constant([7.0]), model.input((1,), "int32", name="x")]
    model.add("SCATTER_ND", operands, [model.tensor((), "int64")])
    with pytest.raises(xdl.ModelError, match="declares a wrong type"):
        start(model, tmp_path)[0].run({"x": [3]})


def test_hybrid_weights_with_a_zero_point_are_refused(tmp_path):
    model = TfliteBuilder()
    add_dense(model, model.input(ROW.shape), packed(model, "UINT4", 4, 8), model.tensor())
    with pytest.raises(xdl.ModelError, match="unsigned weights with a zero point"):
        start(model, tmp_path)


def test_a_computed_bias_of_64_bits_is_refused(tmp_path):
    model = TfliteBuilder()
    x, y = model.input(ROW.shape, "int16", 1), model.tensor((), "int16", 1)
    add_dense(model, x, packed(model, "INT4", 4), y, model.input((4,), "int64"))
    with pytest.raises(xdl.ModelError, match="int64 bias that is not a constant"):
        start(model, tmp_path)
