"""TI's fusions, as `Partition.layers` shows them."""

import numpy as np
import pytest

import xdl
from tests.support.tflite_models import TfliteBuilder, options
from tests.tidl_backend.models import assert_emulates


def layers(plan):
    (partition,) = plan.partitions
    return [(layer.type, set(layer.source_names)) for layer in partition.layers]


def normalize(model, x, channels, name):
    scale, variance = (model.generator.uniform(0.5, 2, channels).astype("f") for _ in range(2))
    shifts = model.weights(channels), model.weights(channels)
    return model.add("BatchNormalization", x, scale, *shifts, variance, name=name)


def test_a_residual_classifier(model):
    x = model.input("x", (1, 4, 6, 6))
    y = normalize(model, model.conv(x, 4, 4, pads=[1] * 4, name="conv"), 4, "norm")
    y = model.add("Add", model.add("Clip", y, 0.0, 6.0, name="relu6"), x, name="add")
    y = model.add("GlobalAveragePool", model.add("Relu", y, name="relu"), name="pool")
    y = model.add("Reshape", model.add("Flatten", y, name="flatten"), [1, 4], name="reshape")
    y = model.add("Gemm", y, model.weights(5, 4), transB=1, name="dense")
    model.add("Softmax", y, name="softmax")
    assert layers(model.plan()) == [
        ("TIDL_ConvolutionLayer", {"conv", "norm", "relu6"}),
        ("TIDL_EltWiseLayer", {"add", "relu"}),
        ("TIDL_PoolingLayer", {"pool"}),
        ("TIDL_InnerProductLayer", {"flatten", "reshape", "dense"}),
        ("TIDL_SoftMaxLayer", {"softmax"}),
    ]
    assert model.plan().partitions[0].layers[3].name == "dense"


def test_a_reshape_that_is_needed_elsewhere_stays_a_layer(model):
    rows = model.add("Flatten", model.input("x", (1, 4, 2, 2)), name="flatten")
    model.results = rows, model.add("MatMul", rows, model.weights(16, 3), name="dense")
    assert layers(model.plan()) == [
        ("TIDL_FlattenLayer", {"flatten"}),
        ("TIDL_InnerProductLayer", {"dense"}),
    ]
    assert_emulates(model, "AM68A")


@pytest.mark.parametrize("group", [1, 2, 4])
def test_normalization_before_a_convolution_folds_into_it(model, group):
    x = model.add("Sub", model.input("x", (1, 4, 6, 6)), model.weights(4, 1, 1), name="mean")
    x = normalize(model, model.add("Div", x, 0.25, name="scale"), 4, "norm")
    model.conv(x, 4 // group, 8, group=group, name="conv")
    assert layers(model.plan()) == [("TIDL_ConvolutionLayer", {"mean", "scale", "norm", "conv"})]
    assert_emulates(model, "AM68A", least=35)
    assert len(layers(model.plan(options={"advanced_options:pre_batchnorm_fold": 0}))) == 4


def test_an_offset_does_not_fold_through_padding(model):
    x = model.add("Add", model.input("x", (1, 4, 6, 6)), 2.0, name="offset")
    model.conv(model.add("Mul", 3.0, x, name="scale"), 4, 4, pads=[1] * 4, name="conv")
    assert layers(model.plan()) == [
        ("TIDL_EltWiseLayer", {"offset"}),
        ("TIDL_ConvolutionLayer", {"scale", "conv"}),
    ]
    assert_emulates(model, "AM68A")


@pytest.mark.parametrize(("order", "count"), [((0, 2, 1, 3, 4), 1), ((0, 1, 2, 4, 3), 3)])
def test_channel_shuffle(model, order, count):
    x = model.add("Reshape", model.input("x", (1, 6, 4, 4)), [1, 2, 3, 4, 4])
    model.add("Reshape", model.add("Transpose", x, perm=order), [1, 6, 4, 4])
    types = [kind for kind, _ in layers(model.plan())]
    assert len(types) == count
    assert ("TIDL_ShuffleChannelLayer" in types) == (count == 1)
    assert_emulates(model, "AM68A", least=45)


def test_a_source_node_of_several_operators_is_one_layer(tmp_path):
    model = TfliteBuilder()
    parts = [model.input((1, 4)), model.input((1, 4))]
    x = model.add(
        "PACK", parts, [model.tensor(name="pack")], options("Pack", valuesCount=2, axis=1)
    )
    operands = [x, model.constant(np.ones((3, 4), np.float32)), -1]
    table = options("FullyConnected", keepNumDims=True)
    model.add("FULLY_CONNECTED", operands, [model.tensor(name="dense")], table)
    plan = xdl.plan(model.save(tmp_path / "model.tflite"), "tidl")
    assert layers(plan) == [("TIDL_PackLayer", {"pack"}), ("TIDL_InnerProductLayer", {"dense"})]
