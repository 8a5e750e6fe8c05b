"""What random cases do not reach: empty and 0-d tensors, strings, randomness, refusals, costs."""

import math

import numpy as np
import pytest

import xdl
from tests.support.onnx_models import OnnxBuilder
from xdl.ir import Builder
from xdl_cpu.operators import standard_operators

OPERATORS = {operator.kind: operator for operator in standard_operators()}
WORDS = np.array([["a", "bb"], ["c", "a"]], object)


def graph_of(op, x, *operands, outputs=1, **attributes):
    builder = Builder()
    first = builder.input("x", x.shape, x.dtype)
    return builder.graph(*builder.add_node(op, [first, *operands], outputs, attributes).outputs)


def run_all(op, x, *operands, **attributes):
    session = xdl.Session(graph_of(op, x, *operands, **attributes), threads=1)
    return list(session.run({"x": x}).values())


def run(op, x, *operands, **attributes):
    return run_all(op, x, *operands, **attributes)[0]


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


def indices(*shape):
    return zeros(*shape, dtype="int64")


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "shape"),
    [
        ("NonMaxSuppression", [zeros(1, 0, 4), zeros(1, 3, 0), [5]], {}, (0, 3)),
        ("RoiAlign", [zeros(1, 2, 4, 4), zeros(0, 4), indices(0)], {}, (0, 2, 1, 1)),
        ("Conv", [zeros(0, 2, 4, 4), zeros(3, 2, 3, 3)], {}, (0, 3, 2, 2)),
        ("ConvTranspose", [zeros(0, 2, 4, 4), zeros(2, 3, 2, 2)], {}, (0, 3, 5, 5)),
        ("MaxPool", [zeros(0, 2, 4, 4)], {"kernel_shape": (2, 2)}, (0, 2, 3, 3)),
        ("Resize", [zeros(0, 2, 4, 4), None, [1.0, 1.0, 2.0, 2.0]], {}, (0, 2, 8, 8)),
        ("Resize", [zeros(0, 4), None, None, [0, 8]], {"mode": "cubic"}, (0, 8)),
        ("GridSample", [zeros(0, 2, 4, 4), zeros(0, 3, 3, 2)], {}, (0, 2, 3, 3)),
        ("Reshape", [zeros(0, 3, 4), [0, -1]], {}, (0, 12)),
        ("Reshape", [zeros(0, 3, 4), [-1, 4]], {}, (0, 4)),
        ("MatMul", [zeros(2, 0, 3), zeros(3, 4)], {}, (2, 0, 4)),
        ("Gather", [zeros(0, 4), indices(0)], {}, (0, 4)),
        ("GatherND", [zeros(0, 4), indices(0, 1)], {}, (0, 4)),
        ("GatherElements", [zeros(0, 4), indices(0, 2)], {"axis": 1}, (0, 2)),
        ("ScatterND", [zeros(3, 4), indices(0, 1), zeros(0, 4)], {}, (3, 4)),
        ("ScatterElements", [zeros(3), indices(0), zeros(0)], {}, (3,)),
        ("TopK", [zeros(2, 0), [0]], {"outputs": 2}, (2, 0)),
        ("TopK", [zeros(0, 30), [2]], {"outputs": 2}, (0, 2)),
        ("NonZero", [zeros(0, 2)], {}, (2, 0)),
        ("Unique", [zeros(0)], {"outputs": 4, "sorted": 0}, (0,)),
        ("CumSum", [zeros(0, 2), 0], {"exclusive": 1}, (0, 2)),
        ("Hardmax", [zeros(2, 0)], {}, (2, 0)),
        ("LogSoftmax", [zeros(0, 2)], {}, (0, 2)),
        ("ReduceMean", [zeros(0, 2), [0]], {}, (1, 2)),
        ("LayerNormalization", [zeros(0, 2), zeros(2)], {}, (0, 2)),
        ("DynamicQuantizeLinear", [zeros(0, 2)], {"outputs": 3}, (0, 2)),
        ("GRU", [zeros(0, 2, 3), zeros(1, 6, 3), zeros(1, 6, 2)], {"outputs": 2}, (0, 1, 2, 2)),
        ("Gather", [zeros(3), 1], {}, ()),
        ("GatherND", [zeros(3, 2), [1, 1]], {}, ()),
        ("OneHot", [indices(), 3, [0, 1]], {}, (3,)),
        ("Not", [zeros(dtype=bool)], {}, ()),
        ("Mod", [indices(), 3], {}, ()),
        ("Sigmoid", [zeros(dtype="float16")], {}, ()),
        ("Einsum", [zeros(), zeros()], {"equation": ",->"}, ()),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_empty_and_scalar_tensors(op, operands, attributes, shape):
    assert run(op, *operands, **attributes).shape == shape


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "expected"),
    [
        ("Transpose", [], {}, [["a", "c"], ["bb", "a"]]),
        ("Reshape", [[-1]], {}, ["a", "bb", "c", "a"]),
        ("Slice", [[1], [2]], {}, [["c", "a"]]),
        ("Tile", [[1, 2]], {}, [["a", "bb"] * 2, ["c", "a"] * 2]),
        ("Concat", [WORDS[:1]], {}, [["a", "bb"], ["c", "a"], ["a", "bb"]]),
        ("Pad", [[0, 1, -1, 0]], {}, [["", "a", "bb"]]),
        ("Gather", [1], {}, ["c", "a"]),
        ("GatherND", [[0, 1]], {}, "bb"),
        ("ScatterND", [[[0, 0]], WORDS[1, :1]], {}, [["c", "bb"], ["c", "a"]]),
        ("Compress", [np.array([False, True])], {}, ["bb"]),
        ("Trilu", [], {}, [["a", "bb"], ["", "a"]]),
        ("Unique", [], {"outputs": 4}, ["a", "bb", "c"]),
        ("Equal", [np.array("a", object)], {}, [[True, False], [False, True]]),
    ],
)
def test_strings_pass_through(op, operands, attributes, expected):
    assert run(op, WORDS, *operands, **attributes).tolist() == expected


def test_casts_between_strings_and_numbers():
    texts = run("Cast", np.float32([0.1, -np.inf, np.nan]), to="object")
    assert texts.tolist() == ["0.1", "-INF", "NaN"]
    assert run("Cast", texts[:2], to="float64").tolist() == [0.1, -np.inf]
    assert run("Cast", np.array([str(2**62 + 1)], object), to="int64").tolist() == [2**62 + 1]
    with pytest.raises(xdl.ModelError, match="Cast"):
        run("Cast", WORDS, to="float32")


@pytest.mark.parametrize(("op", "gates", "states"), [("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)])
def test_a_batch_first_layer_is_the_transposed_one(op, gates, states):
    """ONNX Runtime has no layout 1."""
    draw = np.random.default_rng(0).standard_normal
    x, initial = draw((5, 3, 4)), draw((2, 3, 6))
    parameters = [draw((2, gates * 6, 4)), draw((2, gates * 6, 6)), None, [5, 2, 4]]
    attributes = {"direction": "bidirectional", "outputs": 1 + states}
    sequence, *lasts = run_all(op, x, *parameters, initial, **attributes)
    results = run_all(
        op, x.swapaxes(0, 1), *parameters, initial.swapaxes(0, 1), layout=1, **attributes
    )
    expected = [sequence.transpose(2, 0, 1, 3), *(last.swapaxes(0, 1) for last in lasts)]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_top_k_orders_the_extremes_of_an_integer_type(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert run_all("TopK", np.array([low, high, 1, high], dtype), [4], outputs=2)[1].tolist() == [
        1,
        3,
        2,
        0,
    ]


def test_a_grid_that_is_not_finite_reads_zeros():
    grid = np.float32([[[[np.nan, 0], [np.inf, 0], [0, -1e30]]]])
    assert run("GridSample", zeros(1, 1, 2, 2) + 1, grid).ravel().tolist() == [0, 0, 0]


def test_a_pruned_channel_may_have_a_scale_of_zero():
    assert run("DequantizeLinear", np.int8([[3, 4]]), [0.0, 0.5]).tolist() == [[0, 2]]


def test_gemm_takes_a_stack_of_matrices():
    a, b = np.arange(24.0).reshape(2, 3, 4), np.arange(15.0).reshape(5, 3)
    result = run("Gemm", a, b, np.ones(5), alpha=2.0, beta=3.0, transA=1, transB=1)
    np.testing.assert_array_equal(result, 2 * np.einsum("bkm,nk->bmn", a, b) + 3)


@pytest.mark.parametrize(
    ("op", "attributes", "mean", "deviation"),
    [
        ("RandomNormalLike", {"mean": 2.0, "scale": 3.0}, 2, 3),
        ("RandomUniformLike", {"low": 1.0, "high": 3.0}, 2, 2 / math.sqrt(12)),
        ("Bernoulli", {}, 0.2, 0.4),
    ],
)
def test_random_numbers_follow_their_distribution(op, attributes, mean, deviation):
    drawn = run(op, zeros(40000) + 0.2, seed=1.0, **attributes)
    np.testing.assert_allclose([drawn.mean(), drawn.std()], [mean, deviation], rtol=0.04)
    np.testing.assert_array_equal(drawn, run(op, zeros(40000) + 0.2, seed=1.0, **attributes))


def test_multinomial_follows_its_logits():
    drawn = run("Multinomial", np.log(np.float32([[1, 3, 6]])), sample_size=40000, seed=1.0)
    np.testing.assert_allclose(np.bincount(drawn[0]) / 40000, [0.1, 0.3, 0.6], atol=0.01)


@pytest.mark.parametrize("op", ["RandomNormal", "RandomUniform"])
def test_a_random_node_is_not_folded(op, tmp_path):
    model = OnnxBuilder()
    model.add("Add", model.input("x", (8,)), model.add(op, shape=[8]))
    session = xdl.Session(model.save(tmp_path / "model.onnx"))
    first, second = (next(iter(session.run({"x": zeros(8)}).values())) for _ in range(2))
    assert (first != second).any()


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "macs"),
    [
        ("LSTM", [zeros(5, 2, 3), zeros(1, 16, 3), zeros(1, 16, 4)], {"outputs": 3}, 10 * 16 * 7),
        ("Einsum", [zeros(2, 3), zeros(3, 4), zeros(4, 5)], {"equation": "ij,jk,kl"}, 24 + 40),
        (
            "Attention",
            [zeros(1, 2, 3, 4), zeros(1, 1, 5, 4), zeros(1, 1, 5, 6)],
            {"outputs": 4},
            300,
        ),
        ("MatMulInteger", [zeros(2, 3, dtype="u1"), zeros(3, 4, dtype="i1")], {}, 24),
        ("DeformConv", [zeros(1, 2, 3, 3), zeros(4, 2, 2, 2), zeros(1, 8, 2, 2)], {}, 16 * 8),
    ],
)
def test_products_are_counted(op, operands, attributes, macs):
    (node,) = xdl.plan(graph_of(op, *operands, **attributes)).graph.nodes
    assert OPERATORS[op].macs(node) == macs


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "named"),
    [
        ("GatherND", [zeros(3, 2), [[0, 2]]], {}, "out of range for 2"),
        ("ScatterND", [zeros(3, 2), [[0]], zeros(1, 3)], {}, "updates is 1x3, where 1x2"),
        ("TopK", [zeros(3), [4]], {"outputs": 2}, "4 of 3"),
        ("Einsum", [zeros(2, 3), zeros(4, 5)], {"equation": "ij,jk"}, "sizes of 'j' differ"),
        ("Einsum", [zeros(2)], {"equation": "i->j"}, "invents an axis"),
        ("RNN", [zeros(2, 1, 3), zeros(1, 4, 2), zeros(1, 4, 4)], {"outputs": 2}, "its weights"),
        ("RNN", [zeros(2, 1, 1), *[zeros(1, 1, 1)] * 2, None, [3]], {"outputs": 2}, "0 to 2"),
        ("RoiAlign", [zeros(1, 1, 2, 2), zeros(1, 4), [1]], {}, "batch index"),
        ("RoiAlign", [zeros(1, 1, 2, 2), [[0, 0, 1e30, 1.0]], [0]], {}, "absurdly large"),
        ("Mod", [indices(2), 0], {}, "by zero"),
        ("STFT", [zeros(1, 4, 1), 1, None, 8], {}, "does not fit 4 samples"),
    ],
)
def test_a_refusal_names_its_cause(op, operands, attributes, named):
    with pytest.raises(xdl.ModelError, match=named):
        run(op, *operands, **attributes)
