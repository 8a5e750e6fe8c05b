"""TFLite_Detection_PostProcess against LiteRT's own."""

import numpy as np
import pytest

import xdl
from tests.support.oracles import litert_runner
from tests.support.tflite_models import TfliteBuilder

ANCHORS, CLASSES = 300, 5
OPTIONS = {
    "max_detections": 10,
    "max_classes_per_detection": 1,
    "num_classes": CLASSES,
    "nms_score_threshold": 0.3,
    "nms_iou_threshold": 0.4,
    "y_scale": 10.0,
    "x_scale": 10.0,
    "h_scale": 5.0,
    "w_scale": 5.0,
}


def detector(path, dtype="float32", background=1, anchors=ANCHORS, seed=0, **changes):
    generator, model = np.random.default_rng(seed), TfliteBuilder()
    feed, operands = {}, []
    for name, shape, low, high in (
        ("encodings", (1, ANCHORS, 4), -2, 2),
        ("scores", (1, ANCHORS, CLASSES + background), 0, 1),
        (None, (anchors, 4), 0.3, 0.6),
    ):
        data, quantization = generator.uniform(low, high, shape), {}
        if dtype == "uint8":
            quantization = {"scale": max(high, 1) / 127, "zero_point": 128 * (low < 0)}
            data = data / quantization["scale"] + quantization["zero_point"]
        if name:
            feed[name] = data.astype(dtype)
            operands.append(model.input(shape, dtype, name=name, **quantization))
        else:
            operands.append(model.constant(data.astype(dtype), **quantization))
    stated = {name: value for name, value in (OPTIONS | changes).items() if value is not None}
    results = [model.tensor() for _ in range(4)]
    model.add_custom("TFLite_Detection_PostProcess", operands, results, **stated)
    return model.save(path / "detector.tflite"), feed


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"background": 0, "_output_quantized": True},
        {"max_detections": 100, "nms_iou_threshold": 0.6},
        {"max_detections": 40, "nms_iou_threshold": 0.1, "detections_per_class": 2},
        {"nms_score_threshold": 0.98},
        {"nms_score_threshold": 2.0},
    ],
)
def test_detections_equal_litert_bit_for_bit(dtype, regular, changes, tmp_path):
    for seed in range(3):
        path, feed = detector(tmp_path, dtype, seed=seed, use_regular_nms=regular, **changes)
        actual, expected = xdl.Session(path).run(feed), litert_runner(path)(feed)
        assert list(actual) == list(expected)
        *results, count = actual.values()
        *wanted, wanted_count = expected.values()
        assert count.tolist() == wanted_count.tolist()
        # LiteRT leaves the spare rows unwritten.
        used = int(count[0])
        for result, reference in zip(results, wanted, strict=True):
            assert result.shape == reference.shape
            np.testing.assert_array_equal(result[0, :used], reference[0, :used])
            assert not result[0, used:].any()


def test_a_detection_may_name_several_classes(tmp_path):
    path, feed = detector(tmp_path, max_classes_per_detection=3)
    actual, expected = xdl.Session(path).run(feed), litert_runner(path)(feed)
    for name, wanted in expected.items():
        np.testing.assert_array_equal(actual[name], wanted)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"anchors": ANCHORS - 1}, "299x4 do not fit"),
        ({"num_classes": CLASSES + 2}, "7 classes"),
        ({"num_classes": None}, "lacks the option num_classes"),
        ({"max_detections": 0}, "max_detections is 0"),
        ({"max_detections": 2**30}, "1073741824 detections"),
        ({"y_scale": "ten"}, "y_scale is 'ten'"),
    ],
)
def test_inconsistent_options_are_refused(changes, named, tmp_path):
    path, _ = detector(tmp_path, **changes)
    with pytest.raises(xdl.ModelError, match=named):
        xdl.Session(path)
