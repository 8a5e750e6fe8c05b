"""The operators that planning only loads are held to their definitions here.

XDL_RUNTIME_SEEDS=N tries so many random graphs of each kind, on both runtimes.
"""

import itertools
import os

import numpy as np
import pytest

import xdl
from tests.support.oracles import assert_agrees, random_feed
from xdl.ir import Builder, Quantization, Value

SEEDS = int(os.environ.get("XDL_RUNTIME_SEEDS", 0))
REFERENCE = {"threads": 1, "options": {"cpu:kernels": "reference"}}


def weights(generator, *shape):
    return generator.standard_normal(shape, np.float32) / 3


def convolution(builder, generator):
    rank, group = generator.choice([1, 2, 2, 2, 3]), int(generator.choice([1, 1, 2, 6]))
    sizes, kernel = generator.integers(7, 15, rank), generator.integers(1, 4, rank)
    layout, batch = generator.choice(["NCHW", "NHWC"]), int(generator.integers(1, 3))
    shape = (batch, 6, *sizes) if layout == "NCHW" else (batch, *sizes, 6)
    filters = 6 * int(generator.integers(1, 7))
    attributes = {
        "layout": str(layout),
        "group": group,
        "strides": generator.integers(1, 3, rank).tolist(),
        "dilations": generator.integers(1, 3, rank).tolist(),
        "pads": generator.integers(0, 3, 2 * rank).tolist(),
    }
    operands = [
        builder.input("x", tuple(map(int, shape))),
        weights(generator, filters, 6 // group, *kernel),
        weights(generator, filters),
    ]
    return builder.add_node("Conv", operands, 1, attributes, clamp=(-1, 2)).outputs[0]


def gemm(builder, generator):
    flips = dict(zip(("transA", "transB"), generator.integers(0, 2, 2).tolist(), strict=True))
    x = builder.input("x", (9, 5) if flips["transA"] else (5, 9))
    matrix = weights(generator, *((20, 9) if flips["transB"] else (9, 20)))
    bias = weights(generator, *[(20,), (5, 1), (5, 20), (1,)][generator.integers(4)])
    alpha, beta = generator.choice([1.0, 0.5, 0.0], 2).tolist()
    return builder.add("Gemm", x, matrix, bias, alpha=alpha, beta=beta, **flips)


def matmul(builder, generator):
    left = [(9,), (5, 9), (2, 5, 9), (3, 1, 5, 9)][generator.integers(4)]
    right = [(9,), (9, 4), (2, 9, 4), (1, 9, 4)][generator.integers(4)]
    return builder.add("MatMul", builder.input("x", left), builder.input("w", right))


def chain(builder, generator):
    shape = (2, 3, *generator.integers(1, 6, generator.integers(1, 4)).tolist())
    x = builder.input("x", shape)
    x = builder.add("BatchNormalization", x, *(1 + np.abs(weights(generator, 4, 3))), epsilon=0.1)
    other = builder.input("other", shape[generator.integers(len(shape) + 1) :])
    x = builder.add("Mul", builder.add("Sigmoid", x), builder.add("Sub", other, x))
    pooled = builder.add("GlobalAveragePool", builder.add("Clip", x, None, 0.5))
    x = builder.add("Relu", builder.add("Add", pooled, x))
    x = builder.add("Concat", x, x, axis=int(generator.integers(-len(shape), len(shape))))
    x = builder.add("Transpose", x, perm=generator.permutation(len(shape)).tolist())
    x = builder.add("Flatten", x, axis=int(generator.integers(len(shape) + 1)))
    return builder.add("Reshape", x, [0, 1, -1])


def runtimes():
    """TVM compiles for half a second each time, so by default it gets one of each."""
    yield from (("onnxrt", seed) for seed in range(SEEDS or 3))
    yield from (pytest.param("tvm", seed, marks=pytest.mark.slow) for seed in range(SEEDS or 1))


@pytest.mark.parametrize(("backend", "seed"), list(runtimes()))
@pytest.mark.parametrize("make", [convolution, gemm, matmul, chain])
def test_float_operators(make, backend, seed):
    builder = Builder()
    graph = builder.graph(make(builder, np.random.default_rng(seed)))
    session, feed = xdl.Session(graph, backend, threads=1), random_feed(graph.inputs)
    assert [partition.backend for partition in session.plan.partitions] == [backend]
    actual, expected = session.run(feed), xdl.Session(graph, **REFERENCE).run(feed)
    assert_agrees(*({"y": np.append(*each.values(), [0, 1])} for each in (actual, expected)))


def extreme_product(kind, dtype, operand):
    """Two neighbouring products of these values overflow 16 bits."""
    builder, lowest = Builder(), int(np.iinfo(dtype).min)
    x_shape, w_shape = ((1, 32, 2, 2), (32, 32, 1, 1)) if kind == "Conv" else ((4, 32), (32, 32))
    x = builder.input("x", x_shape, dtype, Quantization(1 / 255, lowest))
    feed, stored = {"x": np.full(x_shape, lowest + 255, dtype)}, np.full(w_shape, 127, np.int8)
    if operand == "variable":
        w, feed["w"] = builder.input("w", w_shape, "int8", Quantization(1 / 127)), stored
    else:
        scales = np.full(32 if operand == "each channel" else 1, 1 / 127)
        w = builder.constant(stored, Quantization(scales, axis=int(kind != "Conv")))
    results = []
    for scale in (0.2, 0.4) if operand == "shared" else (0.2,):
        real = builder.add(kind, *(builder.add("DequantizeLinear", value) for value in (x, w)))
        results.append(Value(f"y{scale}", np.dtype(dtype), None, Quantization(scale, lowest)))
        builder.add_node("QuantizeLinear", [real], results[-1:])
    return builder.graph(*results), feed


@pytest.mark.parametrize(
    ("kind", "dtype", "operand"),
    list(
        itertools.product(
            ("Conv", "Gemm", "MatMul"),
            ("uint8", "int8"),
            ("one scale", "each channel", "shared", "variable"),
        )
    ),
)
def test_8_bit_products_do_not_saturate(kind, dtype, operand):
    graph, feed = extreme_product(kind, dtype, operand)
    session = xdl.Session(graph, "onnxrt", threads=1)
    assert not session.plan.refusals
    assert set(session.run(feed)["y0.2"].ravel()) == {np.iinfo(dtype).min + 160}


def test_an_int8_tensor_may_leave_through_a_reshape():
    builder = Builder()
    stored = Value("q", np.dtype("int8"), quantization=Quantization(0.5))
    builder.add_node("QuantizeLinear", [builder.input("x", (2,))], [stored])
    real = builder.add("DequantizeLinear", stored)
    graph = builder.graph(builder.add("Reshape", real, [2, 1], name="y"))
    session = xdl.Session(graph, "onnxrt", threads=1)
    assert not session.plan.refusals
    assert session.run({"x": [-1.1, 2.4]})["y"].tolist() == [[-1], [2.5]]
