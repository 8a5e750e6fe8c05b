"""The layers of each opset against ONNX Runtime, and the graphs that broke other runtimes."""

import numpy as np
import pytest

import xdl
from tests.onnx_frontend.random_operators import CASES, QUANTIZED_CASES, Case
from tests.support.onnx_models import OnnxBuilder
from tests.support.oracles import assert_agrees, onnxruntime_runner

REFERENCE = {"cpu:kernels": "reference"}
SEEDS = 6


def run_both(cases, op, opset, seed, folder, options):
    case = Case(opset, seed)
    cases[op, opset](case, op)
    path = case.save(folder / f"{seed}.onnx")
    return xdl.Session(path, options=options).run(case.feed), onnxruntime_runner(path)(case.feed)


@pytest.mark.parametrize(("op", "opset"), CASES)
def test_reference_kernels_agree_with_onnx_runtime(op, opset, tmp_path):
    for seed in range(SEEDS):
        assert_agrees(*run_both(CASES, op, opset, seed, tmp_path, REFERENCE))


@pytest.mark.slow
@pytest.mark.parametrize(("op", "opset"), CASES)
def test_default_kernels_agree_with_onnx_runtime(op, opset, tmp_path):
    assert_agrees(*run_both(CASES, op, opset, SEEDS + opset, tmp_path, {}))


@pytest.mark.parametrize(("op", "opset"), QUANTIZED_CASES)
def test_quantized_operators_agree_with_onnx_runtime(op, opset, tmp_path):
    """ONNX leaves the order of the float steps open, so a rare near-tie may round either way."""
    differences = []
    for seed in range(2 * SEEDS):
        actual, expected = run_both(QUANTIZED_CASES, op, opset, seed, tmp_path, REFERENCE)
        (result,), (wanted,) = actual.values(), expected.values()
        if wanted.dtype.kind == "f":
            assert_agrees(actual, expected)
            continue
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        differences += np.abs(result.astype(int) - wanted).ravel().tolist()
    assert max(differences) <= 1
    assert np.mean(differences) <= 0.002


@pytest.mark.parametrize("op", ["QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearConcat"])
def test_a_qlinear_operator_becomes_one_integer_node(op, tmp_path):
    case = Case(13, seed=1)
    QUANTIZED_CASES[op, 13](case, op)
    (node,) = xdl.plan(case.save(tmp_path / "model.onnx")).graph.nodes
    assert node.op == op.removeprefix("QLinear")
    assert all(value.quantization for value in (*node.operands, *node.outputs))
    assert [(source.format, source.op) for source in node.sources] == [("onnx", op)]


@pytest.fixture
def run(tmp_path):
    def run_one(op, x, *operands, opset=13, **attributes):
        model = OnnxBuilder(opset)
        model.add(op, model.input("x", x.shape, x.dtype), *operands, **attributes)
        (result,) = xdl.Session(model.save(tmp_path / "model.onnx")).run({"x": x}).values()
        return result

    return run_one


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(
    ("padding", "first_row"),
    [
        ({"auto_pad": "SAME_UPPER"}, [8, 12, 7]),
        ({"pads": [0, 0, 1, 1]}, [8, 12, 7]),
        ({"auto_pad": "SAME_LOWER"}, [0, 1, 3]),
    ],
)
def test_an_odd_same_padding_lies_on_the_named_side(run, padding, first_row):
    result = run("Conv", ramp(1, 1, 3, 3), np.ones((1, 1, 2, 2), np.float32), **padding)
    assert result.shape == (1, 1, 3, 3)
    assert result[0, 0, 0].tolist() == first_row


def test_ceil_mode_adds_a_partial_window(run):
    result = run("MaxPool", ramp(1, 1, 5, 5), kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
    assert result[0, 0].tolist() == [[6, 8, 9], [16, 18, 19], [21, 23, 24]]


@pytest.mark.parametrize("opset", [17, 22])
def test_ceil_mode_adds_no_window_that_starts_in_the_padding(run, opset):
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    assert run("AveragePool", ramp(1, 1, 17, 17), opset=opset, **window).shape == (1, 1, 9, 9)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("opset", [11, 19])
def test_a_plane_slightly_lower_than_its_window_is_pooled_once(op, opset, tmp_path):
    case = Case(opset, seed=0)
    case.add(op, case.operand([1, 2, 2, 8]), kernel_shape=[3, 2], strides=[3, 2])
    path = case.save(tmp_path / "model.onnx")
    assert_agrees(xdl.Session(path).run(case.feed), onnxruntime_runner(path)(case.feed))


def test_nearest_resize_floors_half_pixel_positions(run):
    modes = {"coordinate_transformation_mode": "half_pixel", "nearest_mode": "floor"}
    result = run("Resize", ramp(1, 1, 1, 4), None, [1.0, 1.0, 1.0, 2.0], **modes)
    assert result.ravel().tolist() == [0, 0, 0, 1, 1, 2, 2, 3]


@pytest.mark.parametrize(("opset", "share"), [(11, 1 / 12), (13, 1 / 4)])
def test_softmax_has_the_meaning_of_its_opset(run, opset, share):
    result = run("Softmax", np.zeros((2, 3, 4), np.float32), opset=opset)
    np.testing.assert_allclose(result, np.full((2, 3, 4), share), rtol=1e-6)


def test_an_old_softmax_over_the_last_axis_stays_one_node(tmp_path):
    model = OnnxBuilder(opset=11)
    model.add("Softmax", model.add("Gemm", model.input("x", (2, 3)), model.weights(3, 4)))
    nodes = xdl.plan(model.save(tmp_path / "model.onnx")).graph.nodes
    assert [node.op for node in nodes] == ["Gemm", "Softmax"]


def test_an_old_softmax_does_not_believe_a_wrong_declaration(tmp_path):
    model = OnnxBuilder(opset=11)
    model.declare(model.add("Softmax", model.add("Neg", model.input("x", (2, 3, 4)))), (2, 12))
    with pytest.raises(xdl.ModelError, match="3 dimensions, not the 2 declared"):
        xdl.plan(model.save(tmp_path / "model.onnx"))


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_float32_attributes_of_old_opsets_suit_other_floats(run, dtype):
    x = np.array([-2, 0.5, 3], dtype)
    clipped, padded = (
        run("Clip", x, opset=7, max=1.0),
        run("Pad", x, opset=7, pads=[1, 0], value=7.0),
    )
    assert (clipped.dtype, clipped.tolist()) == (dtype, [-2, 0.5, 1])
    assert (padded.dtype, padded.tolist()) == (dtype, [7, -2, 0.5, 3])
