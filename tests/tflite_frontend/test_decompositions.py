"""TFLite's own operators, written as ONNX and run by ONNX Runtime, against LiteRT."""

import os

import numpy as np
import pytest

import xdl
import xdl_onnx
from tests.support.exported import alone, distance, run_written, written_runner
from tests.support.oracles import assert_agrees, litert_runner
from tests.tflite_frontend.random_layers import LAYERS, Layer
from tests.tflite_frontend.random_operators_extended import EXTENDED_CASES, ExtendedCase
from tests.tflite_frontend.test_detection import detector
from xdl.ir import Arithmetic, Builder, Quantization, Rescale, Rounding, Value
from xdl.plugin import evaluate
from xdl_tflite.decompositions import FORMS

SEEDS = int(os.environ.get("XDL_EXPORT_SEEDS", "1"))
RECURRENT = sorted(key for key in LAYERS if any(word in key[0] for word in ("LSTM", "RNN", "SVDF")))
OTHERS = {
    **dict.fromkeys(("ATAN2", "BUCKETIZE", "FAKE_QUANT", "RANGE", "SCATTER_ND"), ("float32",)),
    **dict.fromkeys(("MATRIX_DIAG", "MATRIX_SET_DIAG", "SPARSE_TO_DENSE"), ("float32",)),
    **dict.fromkeys(("DYNAMIC_UPDATE_SLICE", "REVERSE_SEQUENCE"), ("float32",)),
    **dict.fromkeys(("FLOOR_DIV", "FLOOR_MOD"), ("float32", "int32")),
    **dict.fromkeys(("ADD_N", "RIGHT_SHIFT", "UNSORTED_SEGMENT_MAX"), ("int32",)),
    **dict.fromkeys(("DIV", "L2_NORMALIZATION", "LOG_SOFTMAX", "LESS", "RSQRT"), ("int8",)),
    **dict.fromkeys(("ARG_MAX", "SELECT_V2"), ("bool",)),
    "RESIZE_NEAREST_NEIGHBOR": ("computed",),
}


@pytest.fixture(scope="module")
def operators():
    return xdl.load_operators()


def written(path, operators):
    graph = xdl.load(path, simplify=True)
    assert xdl_onnx.unwritable(graph, operators=operators) == {}
    return written_runner(xdl_onnx.to_bytes(graph, operators=operators))


def check_integer_layer(graph, feeds, operators):
    """The steps are exact. The product before them is QDQ, which may round a tie otherwise."""
    values = dict(zip(graph.inputs[::-1], reversed(graph.state.values()), strict=False))
    for feed in feeds:
        values |= {value: feed[value.name] for value in graph.visible_inputs}
        for node in graph.nodes:
            arrays = [value and values.get(value, value.data) for value in node.inputs]
            results = evaluate(node, operators[node.kind], arrays)
            values |= zip(node.outputs, results, strict=True)
            given = [values[value] for value in dict.fromkeys(node.operands) if value.data is None]
            actual = run_written(alone(node), given, operators=operators)
            assert max(map(distance, actual, results)) <= (0 if node.domain else 1), node.kind
        ends = zip(graph.inputs[::-1], graph.outputs[::-1], graph.state, strict=False)
        values |= {before: values[after] for before, after, _ in ends}


@pytest.mark.slow
@pytest.mark.parametrize(("op", "form"), RECURRENT)
def test_recurrent_layers_carry_their_state(op, form, operators, tmp_path):
    for seed in range(SEEDS):
        layer = Layer(form, seed)
        LAYERS[op, form](layer, op)
        path, feeds = layer.save(tmp_path / f"{seed}.tflite"), [layer.feed() for _ in range(2)]
        graph = xdl.load(path, simplify=True)
        if refused := xdl_onnx.unwritable(graph, operators=operators):
            assert form == "int8"
            assert all("a narrower projection" in reason for reason in refused.values())
        elif any(node.is_quantized for node in graph.nodes):
            check_integer_layer(graph, feeds, operators)
        else:
            run, oracle = written(path, operators), litert_runner(path)
            for feed in feeds:
                assert_agrees(run(feed), oracle(feed))


@pytest.mark.parametrize(("op", "variant"), [(op, each) for op in OTHERS for each in OTHERS[op]])
def test_other_operators(op, variant, operators, tmp_path):
    for seed in range(SEEDS):
        case = ExtendedCase(variant, seed)
        EXTENDED_CASES[op, variant](case, op)
        path = case.save(tmp_path / f"{seed}.tflite")
        graph = xdl.load(path)
        actual = written_runner(xdl_onnx.to_bytes(graph, operators=operators))(case.feed)
        for value, expected in zip(
            graph.outputs, litert_runner(path)(case.feed).values(), strict=True
        ):
            allowed = 1 if value.quantization else 1e-4
            assert distance(actual[value.name], expected) <= allowed


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"dtype": "uint8", "background": 0, "max_detections": 100, "nms_iou_threshold": 0.6},
        {"max_detections": 40, "nms_iou_threshold": 0.1, "detections_per_class": 2},
        {"max_classes_per_detection": 3},
        {"max_classes_per_detection": 7},
        {"nms_score_threshold": 2.0},
    ],
)
def test_an_ssd_finds_the_same_boxes(regular, changes, operators, tmp_path):
    path, feed = detector(tmp_path, use_regular_nms=regular, **changes)
    # LiteRT leaves spare rows as it finds them. On the others, test_detection holds xdl to it.
    expected = xdl.Session(path, options={"cpu:kernels": "reference"}).run(feed)
    assert_agrees(written(path, operators)(feed), expected)


@pytest.mark.parametrize(("size", "same"), [(6, 0), (7, 0), (7, 1)])
def test_mediapipe_pools_and_unpools(size, same, operators):
    builder, window = Builder(), {"kernel_shape": (2, 3), "strides": (2, 3)}
    x = builder.input("x", (2, size, size, 3))
    pooled = builder.add_node("tflite:MaxPoolWithPositions", [x], 2, {**window, "same": same})
    restored = builder.add("tflite:MaxUnpoolByPositions", *pooled.outputs, **window)
    graph = builder.graph(*pooled.outputs, restored)
    feed = {"x": np.random.default_rng(0).integers(-3, 3, x.shape).astype(np.float32)}
    expected = xdl.Session(graph, options={"cpu:kernels": "reference"}).run(feed)
    assert_agrees(written(graph, operators)(feed), expected)


def test_a_computed_bias_is_in_each_channels_own_units(operators, tmp_path):
    layer = Layer("int8", seed=1)
    LAYERS["CONV_2D", "int8"](layer, "CONV_2D")
    path, feed = layer.save(tmp_path / "model.tflite"), layer.feed()
    assert len(feed) == 2
    actual, expected = written(path, operators)(feed), litert_runner(path)(feed)
    assert max(map(distance, actual.values(), expected.values())) <= 1


def test_a_product_follows_its_rescale_where_its_scales_say_otherwise(operators):
    layer = Builder()
    x = layer.input("x", (1, 2), "int8", Quantization(0.5))
    weights = layer.constant(np.int8([[1, 2], [3, 4]]), Quantization(0.5))
    bias = layer.constant(np.int32([10, 20]), Quantization(0.25))
    y = Value("y", np.dtype("int8"), (1, 2), Quantization(1.0))
    rescale = Arithmetic(output=Rescale.from_ratio([2.0, 0.5], Rounding.DOUBLE))
    layer.add_node("Gemm", [x, weights, bias], [y], {"transB": 1}, arithmetic=rescale)
    (actual,) = run_written(layer.graph(y), [np.int8([[2, 3]])], operators=operators)
    assert actual.tolist() == [[(8 + 10) * 2, (18 + 20) / 2]]


def test_what_has_no_form_is_refused_by_name_and_listed_in_the_manual(operators, pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "export.md").read_text()
    own = {each.name for each in operators.values() if each.domain == "tflite"}
    assert set(FORMS) <= own
    assert [name for name in own - set(FORMS) if f"`{name}`" not in manual] == []
    builder = Builder()
    bits = builder.add("tflite:ReinterpretBits", builder.input("x", [2]), to="int32", name="bits")
    with pytest.raises(xdl.ModelError, match=r"'bits' .* reads the bits of one type as another"):
        xdl_onnx.to_bytes(builder.graph(bits))
