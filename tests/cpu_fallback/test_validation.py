"""Senseless numbers in a quantized graph are refused before any kernel sees them."""

import math

import numpy as np
import pytest

import xdl
from xdl.ir import Arithmetic, Graph, Method, Node, Quantization, Rescale, Rounding, Value

SHAPE = (1, 3, 4, 4)
ONE = Quantization(1)
BY_CHANNEL = Quantization([1, 2, 3], axis=1)


def tensor(name="x", dtype="int8", quantization=ONE, shape=SHAPE):
    return Value(name, np.dtype(dtype), shape, quantization)


def constant(data, dtype, quantization=ONE):
    return Value.constant("c", np.array(data, dtype), quantization)


def rescale(count=1, multiplier=1):
    return Rescale.exact([multiplier] * count, 2, Rounding.HALF_UP)


def node(op, *inputs, y=None, output=None, terms=(), method=Method.STANDARD, clamp=None, **rest):
    arithmetic = Arithmetic(output=output, inputs=terms, method=method)
    results = [y or tensor("y", shape=None)]
    return Node(op, inputs or [tensor()], results, rest, clamp=clamp, arithmetic=arithmetic)


def convolution(x=None, weights=None, bias=None, op="Conv", count=1, **rest):
    weights = weights or constant(np.ones((3, 3, 1, 1)), "int8")
    return node(op, x or tensor(), weights, bias, output=rescale(count), **rest)


def gemm(depth=4, dtype="int8", count=1, **rest):
    weights = constant(np.ones((depth, 3)), dtype)
    return node("Gemm", tensor("x", dtype, ONE, (2, depth)), weights, output=rescale(count), **rest)


def two(op, dtype="int8", **rest):
    return node(op, tensor("a", dtype), tensor("b", dtype), **rest)


def floats(name):
    return tensor(name, "float32", None)


FAULTS = [
    ("2 rescales for 3 channels", lambda: convolution(count=2)),
    ("4 rescales for 3 channels", lambda: convolution(count=4, op="ConvTranspose")),
    ("2 rescales for 3 channels", lambda: gemm(count=2)),
    ("3 rescales for 4 channels", lambda: two("Mul", output=rescale(3))),
    ("3 rescales for 4", lambda: two("Add", output=rescale(), terms=(rescale(), rescale(3)))),
    ("4 rescales for 3 channels", lambda: node("GlobalAveragePool", output=rescale(4))),
    ("256 rescales for 4 channels", lambda: node("Relu", output=rescale(256))),
    ("1 input rescales for 2", lambda: two("Add", output=rescale(), terms=(rescale(),))),
    ("3 input rescales for 2", lambda: two("Sub", output=rescale(), terms=(rescale(),) * 3)),
    ("no use for its input", lambda: two("Mul", output=rescale(), terms=(rescale(),) * 2)),
    ("no use for its input", lambda: two("Add", terms=(rescale(),) * 2)),
    ("no use for its rescale", lambda: node("Sigmoid", output=rescale())),
    ("its bias is float32", lambda: convolution(bias=constant([1, 2, 3], "float32", None))),
    ("its bias is int16", lambda: convolution(bias=constant([1, 2, 3], "int16"))),
    ("its bias does not fit", lambda: convolution(bias=constant([1, 2], "int32"))),
    ("has a zero point", lambda: convolution(bias=constant([1] * 3, "int32", Quantization(1, 1)))),
    ("exceed 53 bits", lambda: convolution(bias=constant([0, -(2**63), 0], "int64"))),
    ("exceed 53 bits", lambda: convolution(bias=constant([0, 2**53 - 9, 0], "int64"))),
    ("exceed 53 bits", lambda: gemm(2**21 + 65, "uint16")),
    (
        "'a' beyond 32",
        lambda: two("Add", "int16", output=rescale(), terms=(rescale(1, 2**18),) * 2),
    ),
    ("alpha and beta", lambda: gemm(alpha=0.5)),
    ("'x' has a scale for each", lambda: convolution(tensor(quantization=BY_CHANNEL))),
    ("'y' has a scale for each", lambda: convolution(y=tensor("y", quantization=BY_CHANNEL))),
    ("scale for each", lambda: node("Neg", y=tensor("y", "int8", BY_CHANNEL), clamp=(0, 1))),
    ("'x' is not quantized", lambda: convolution(floats("x"))),
    ("'y' is not quantized", lambda: convolution(y=floats("y"))),
    ("'c' is not quantized", lambda: convolution(None, constant(np.ones((3, 3, 1, 1)), "f", None))),
    ("cannot be quantized", lambda: convolution(tensor(dtype=np.dtype("int16").newbyteorder()))),
    ("not two numbers", lambda: convolution(clamp=(math.nan, 1))),
    ("not two numbers", lambda: node("Neg", floats("x"), y=floats("y"), clamp=(0, math.nan))),
    ("not two numbers", lambda: convolution(clamp=(0, 1, 2))),
    ("not two numbers", lambda: convolution(clamp=("0", 1))),
    (
        "different types",
        lambda: node("AveragePool", y=tensor("y", "uint8"), method=Method.RAW, kernel_shape=[2, 2]),
    ),
    (
        "ratio of its scales",
        lambda: node(
            "LeakyRelu", tensor("x", "int8", Quantization(1e30)), method=Method.FIXED_POINT
        ),
    ),
    (
        "ratio of its scales",
        lambda: node(
            "ReduceMean",
            tensor(quantization=Quantization(1e30)),
            constant([2, 3], "int64", None),
            method=Method.FIXED_POINT,
        ),
    ),
]


def run(made, kernels):
    inputs = [value for value in made.operands if value.data is None]
    graph = Graph(inputs, list(made.outputs), [made])
    session = xdl.Session(graph, threads=1, options={"cpu:kernels": kernels})
    return session.run({value.name: np.full(value.shape, 8, value.dtype) for value in inputs})["y"]


@pytest.mark.parametrize("kernels", ["generated", "reference"])
@pytest.mark.parametrize(("message", "make"), FAULTS)
def test_senseless_numbers_are_refused(message, make, kernels):
    with pytest.raises(xdl.ModelError, match=message):
        run(make(), kernels)


@pytest.mark.parametrize("kernels", ["generated", "reference"])
def test_their_sensible_neighbours_run(kernels):
    bias = constant([0, 2**53 - 2**16, -16], "int64")
    assert run(convolution(bias=bias, count=3), kernels)[0, :, 0, 0].tolist() == [6, 127, 2]
    assert run(convolution(clamp=(-1e300, 1e300)), kernels).max() == 6
    unbounded = node("Neg", floats("x"), y=floats("y"), clamp=(-1e300, 1e300))
    assert run(unbounded, kernels).max() == -8
    by_channel = Rescale.exact([1, 2, 3], 4, Rounding.HALF_UP)
    assert run(node("GlobalAveragePool", output=by_channel), kernels).ravel().tolist() == [
        8,
        16,
        24,
    ]
    assert run(node("Neg", tensor(quantization=BY_CHANNEL)), kernels).min() == -24
