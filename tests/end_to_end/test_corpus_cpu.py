"""Published models on the CPU backend, against the runtimes that they were made for."""

import numpy as np
import pytest

import xdl
from tests.support.corpus import MODELS
from tests.support.oracles import assert_agrees, oracle_runner

QUANTIZED_ONNX = [model for model in MODELS.values() if model.quantized and model.format == "onnx"]
DEFINED_EXACTLY = [model for model in MODELS.values() if model not in QUANTIZED_ONNX]


def quick_if_tiny(model):
    marks = [] if model.name.startswith("tiny_") else [pytest.mark.slow]
    return pytest.param(model, marks=marks, id=model.name)


@pytest.mark.parametrize("model", [quick_if_tiny(model) for model in DEFINED_EXACTLY])
def test_floats_agree_within_tolerance_and_8_bit_tflite_bit_for_bit(model):
    session = xdl.Session(model.path, backend="cpu", shapes=model.shapes)
    oracle = oracle_runner(model.path)
    for feed in model.feeds(4):
        actual, expected = session.run(feed), oracle(feed)
        assert_agrees(actual, expected)
        if model.quantized:
            # The detector's float outputs are exact too.
            np.testing.assert_equal(actual, expected)


@pytest.mark.slow
@pytest.mark.parametrize("model", QUANTIZED_ONNX, ids=str)
def test_quantized_onnx_models_give_onnx_runtimes_top_1(model):
    session, oracle = xdl.Session(model.path, backend="cpu"), oracle_runner(model.path)
    same = [
        model.predict(session.run(feed)) == model.predict(oracle(feed)) for feed in model.feeds()
    ]
    assert len(same) == len(model.labels())
    assert np.mean(same) >= 0.97


@pytest.mark.slow
def test_one_session_serves_several_shapes_of_an_open_model():
    model = MODELS["yunet_n_dynamic.onnx"]
    session, oracle = xdl.Session(model.path), oracle_runner(model.path)
    assert session.inputs[0].shape == ("batch", 3, "height", "width")
    for shape in [(1, 3, 64, 96), (2, 3, 128, 32)]:
        feed = {"input": np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)}
        assert_agrees(session.run(feed), oracle(feed))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "correct"), [("tiny_resnet8_f32.onnx", 376), ("mobilenet_v1_025_224_f32.tflite", 94)]
)
def test_the_prepared_feeds_give_the_corpus_its_recorded_accuracy(name, correct):
    model = MODELS[name]
    oracle = oracle_runner(model.path)
    predictions = [model.predict(oracle(feed)) for feed in model.feeds()]
    assert np.sum(predictions == model.labels()) == correct
