"""Forms that only early opsets have, and the outputs that few models ask for."""

import numpy as np
import pytest
from onnx import TensorProto

import xdl
import xdl_onnx
from tests.onnx_frontend.checks import assert_like_onnxruntime, normal, run
from tests.support.onnx_models import OnnxBuilder
from tests.support.oracles import onnxruntime_runner

X = normal(2, 3, 4, 3)
CHANNELS = np.float32([1, 2, 3])
PLANES = CHANNELS.reshape(3, 1, 1)
STATISTICS = [CHANNELS, -CHANNELS, CHANNELS / 4, CHANNELS]
BORDER = [0, 0, 1, 0, 0, 0, 0, 0]


def one_node(tmp_path, opset, op, operands, attributes):
    model = OnnxBuilder(opset)
    model.add(op, model.input("x", X.shape), *operands, **attributes)
    return model.save(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("opset", "op", "operands", "attributes", "expected"),
    [
        (1, "Add", [CHANNELS], {"broadcast": 1, "axis": 1, "consumed_inputs": [0]}, X + PLANES),
        (6, "Mul", [CHANNELS], {"broadcast": 1}, X * CHANNELS),
        (6, "PRelu", [CHANNELS], {}, np.where(X < 0, X * PLANES, X)),
        (1, "Reshape", [], {"shape": [0, -1]}, X.reshape(2, -1)),
        (1, "Concat", ["x"], {}, np.concatenate([X, X], 1)),
        (1, "Cast", [], {"to": "DOUBLE"}, X.astype(np.float64)),
        (1, "Pad", [], {"paddings": BORDER}, np.pad(X, [(0, 0), (0, 0), (1, 0), (0, 0)])),
        (1, "Upsample", [], {"height_scale": 2.0, "width_scale": 1.0}, X.repeat(2, 2)),
        (6, "Dropout", [], {"is_test": 1}, X),
        (
            7,
            "BatchNormalization",
            STATISTICS,
            {"spatial": 0, "epsilon": 0.0},
            (X - PLANES / 4) * np.sqrt(PLANES) - PLANES,
        ),
    ],
)
def test_forms_that_onnxruntime_no_longer_runs(tmp_path, opset, op, operands, attributes, expected):
    (actual,) = run(one_node(tmp_path, opset, op, operands, attributes), {"x": X}).values()
    np.testing.assert_allclose(actual, expected, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("opset", "op", "operands", "attributes"),
    [
        (8, "ImageScaler", [], {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        (8, "Affine", [], {"alpha": 2.0, "beta": 3.0}),
        (8, "ScaledTanh", [], {"alpha": 2.0, "beta": 3.0}),
        (8, "ParametricSoftplus", [], {"alpha": 2.0, "beta": 3.0}),
        (8, "Crop", [], {"border": [1, 2, 0, 1]}),
        (8, "Crop", [], {"border": [1, 2, 0, 0], "scale": [2, 1]}),
        (8, "ThresholdedRelu", [], {"alpha": 0.5}),
        (9, "TopK", [], {"k": 2, "outputs": 2}),
        (9, "Scatter", [np.ones((1, 1, 1, 1), np.int64), normal(1, 1, 1, 1)], {"axis": 2}),
        (9, "MeanVarianceNormalization", [], {"axes": [2, 3]}),
        (11, "Hardmax", [], {"axis": 2}),
        (10, "RoiAlign", [np.float32([[0, 1, 2, 3]]), [1]], {"output_height": 2}),
        (16, "GridSample", [normal(2, 2, 2, 2)], {"mode": "bicubic"}),
        (12, "LayerNormalization", [CHANNELS, CHANNELS], {}),
        (12, "SimplifiedLayerNormalization", [CHANNELS], {}),
        (17, "LayerNormalization", [CHANNELS], {"outputs": 3}),
        (12, "MaxPool", [], {"kernel_shape": [2, 2], "outputs": 2}),
        (13, "Dropout", [], {"outputs": 2}),
        (7, "BatchNormalization", [np.abs(X[0]) + 1] * 4, {"spatial": 0}),
        (15, "BatchNormalization", STATISTICS, {"training_mode": 1, "outputs": 3}),
        (18, "GroupNormalization", [CHANNELS, CHANNELS], {"num_groups": 3}),
        (18, "Resize", [None, None, [5, 7]], {"mode": "cubic", "axes": [2, 3], "antialias": 1}),
    ],
)
def test_forms_that_onnxruntime_runs(tmp_path, opset, op, operands, attributes):
    path = one_node(tmp_path, opset, op, operands, attributes)
    assert_like_onnxruntime(path, {"x": X}, opsets=(18, 21))


def test_the_first_fourier_transform_runs_along_axis_1(tmp_path):
    model = OnnxBuilder(17)
    model.add("DFT", model.input("x", (2, 4, 3, 1)))
    path = model.save(tmp_path / "model.onnx")
    assert_like_onnxruntime(path, {"x": normal(2, 4, 3, 1)}, opsets=(17, 21))


def test_the_first_hamming_window_has_other_coefficients(tmp_path):
    model = OnnxBuilder(17)
    model.add("HammingWindow", model.input("x", (), "int64"))
    model.declare(model.nodes[0].output[0], (None,))
    assert_like_onnxruntime(model.save(tmp_path / "model.onnx"), {"x": np.array(7)})


def test_a_real_signal_may_lack_its_last_axis(tmp_path):
    model = OnnxBuilder(17)
    model.add("STFT", model.input("x", (1, 16)), 4, np.hanning(8).astype(np.float32), 8)
    path = model.save(tmp_path / "model.onnx")
    (flat,) = run(path, {"x": normal(1, 16)}).values()
    xdl_onnx.save(xdl.load(path), path)
    (written,) = onnxruntime_runner(path)({"x": normal(1, 16)}).values()
    np.testing.assert_allclose(flat, written, atol=1e-5, strict=True)


def test_a_reduction_is_not_written_in_an_opset_that_lacks_it(tmp_path):
    operands = [np.zeros((1, 4), np.int64), normal(1)]
    graph = xdl.load(one_node(tmp_path, 18, "ScatterND", operands, {"reduction": "max"}))
    with pytest.raises(xdl.ModelError, match=r"reduction=max\. Choose opset 18"):
        xdl_onnx.save(graph, tmp_path / "written.onnx", opset=17)


def test_a_negative_index_selects_nothing_before_opset_11(tmp_path):
    model = OnnxBuilder(9)
    hot = model.add("OneHot", model.input("x", (2,), "int64"), 2, [0.0, 1.0])
    y = model.add("Cast", hot, to=TensorProto.INT32)
    result = run(model.save(tmp_path / "model.onnx"), {"x": np.array([-1, 1])})
    assert result[y].tolist() == [[0, 0], [0, 1]]
