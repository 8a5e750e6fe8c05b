"""The figures, against NumPy on whole arrays, and the inputs that the function takes."""

import tracemalloc

import numpy as np
import pytest

import xdl
from tests.evaluation.comparison.planted import NUMPY, Stranger, by_name, feeds
from tests.support.onnx_models import OnnxBuilder
from tests.support.resources import corpus_file, model_file
from xdl_evaluation import Reference, compare

PLAIN = Reference(options=NUMPY)


@pytest.fixture
def negation(tmp_path):
    builder = OnnxBuilder()
    builder.add("Neg", builder.input("x", (1, 3, "height", "width")), name="negate")
    return builder.save(tmp_path / "negation.onnx")


def rounded(model, frames):
    backend = Stranger("negate", np.round)
    return compare(model, frames, "stranger", plugins=[backend], options=NUMPY, reference=PLAIN)


def test_streamed_figures_are_those_of_all_frames_at_once(negation):
    gains = [1, 0.5, 40, 3, 9, 2, 700]
    frames = [{"x": feed["x"] * gain} for feed, gain in zip(feeds(7), gains, strict=True)]
    document = rounded(negation, iter(frames))
    (layer,) = document["layers"]
    due = -np.float64([feed["x"] for feed in frames])
    got = np.round(due)
    signal, noise = (np.square(each).sum(axis=(1, 2, 3, 4)) for each in (due, got - due))
    assert layer["snr_db"] == pytest.approx(10 * np.log10(signal.sum() / noise.sum()))
    assert layer["cosine"] == pytest.approx(
        np.vdot(due, got) / np.linalg.norm(due) / np.linalg.norm(got), abs=1e-12
    )
    assert layer["max_error"] == np.abs(got - due).max()
    assert layer["range"]["reference"] == [due.min(), due.max()]
    histogram = layer["histogram"]
    assert 16 < len(histogram["reference"]) <= 64
    assert histogram["reference"] == np.histogram(due, histogram["edges"])[0].tolist()
    assert histogram["compared"] == np.histogram(got, histogram["edges"])[0].tolist()
    worst = [frame["index"] for frame in document["worst_frames"]]
    assert worst == np.argsort(signal / noise)[:5].tolist()


def test_memory_does_not_grow_with_the_frames(negation):
    def peak(count):
        frames = (feeds(1, seed, (1, 3, 64, 64))[0] for seed in range(count))
        tracemalloc.start()
        try:
            assert rounded(negation, frames)["frames"] == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(40) < peak(4) + 4 * 3 * 64 * 64 * 4


def test_infinities_on_both_sides_are_no_error(negation):
    frames = [{"x": np.float32([np.inf, -np.inf, np.nan, 3e38, 1, 2]).reshape(1, 3, 1, 2)}]
    assert by_name(rounded(negation, frames))["negate"]["snr_db"] == 200


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([], "no frames"),
        (feeds(1)[0], "Give a list of feeds"),
        ([{"y": np.zeros(3)}], "no input 'y'"),
        (feeds(1) + feeds(1, shape=(1, 3, 4, 4)), "In frame 2"),
    ],
)
def test_bad_frames(negation, frames, message):
    with pytest.raises(xdl.InputError, match=message):
        rounded(negation, frames)


def test_a_reference_with_other_inputs_is_refused(negation, tmp_path):
    builder = OnnxBuilder()
    builder.add("Neg", builder.input("x", (1, 5)))
    other = Reference(model=builder.save(tmp_path / "other.onnx"))
    with pytest.raises(xdl.ModelError, match="the reference takes 'x' 1x5"):
        compare(negation, feeds(1), options=NUMPY, reference=other)


def test_sizes_that_depend_on_the_data_and_truth_values(tmp_path):
    builder = OnnxBuilder()
    negated = builder.add("Neg", builder.input("x", (1, 3, 8, 8)), name="negate")
    found = builder.add("NonZero", builder.add("Greater", negated, 0.7), name="find")
    total = builder.add("ReduceSum", negated, keepdims=0)
    document = rounded(builder.save(tmp_path / "dynamic.onnx", found, total), feeds(2))
    assert [layer["name"] for layer in document["layers"] if layer["bad"]] == ["negate"]
    assert (by_name(document)["find"]["snr_db"], by_name(document)["find"]["own_snr_db"]) == (
        -200,
        200,
    )
    assert document["snr_db"] > 0


def test_a_model_that_takes_strings(tmp_path):
    builder = OnnxBuilder()
    builder.add("Cast", builder.input("x", (2,), "object"), to=1)
    frames = [{"x": np.array(["1", "2.5"], object)}]
    document = compare(builder.save(tmp_path / "text.onnx"), frames, options=NUMPY, reference=PLAIN)
    assert document["layers"][0]["range"]["compared"] == [1, 2.5]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plain", "quantized", "order"),
    [
        ("tiny_resnet8_f32.onnx", "tiny_resnet8_qdq.onnx", (0, 3, 1, 2)),
        ("tiny_resnet8_f32.tflite", "tiny_resnet8_int8.tflite", (0, 1, 2, 3)),
    ],
)
def test_a_quantized_twin_matches_layer_for_layer(plain, quantized, order):
    with np.load(corpus_file("data/cifar10/calibration_100.npz")) as archive:
        images = next(array for array in archive.values() if array.ndim == 4)
    frames = [{"input_1": np.float32(image[None]).transpose(order)} for image in images[:2]]
    twin = Reference(model=model_file(quantized), options=NUMPY)
    document = compare(model_file(plain), frames, options=NUMPY, reference=twin)
    assert len(document["layers"]) == len(xdl.plan(model_file(plain)).graph.nodes)
    assert document["first_bad_layer"] is None
    assert all(15 < layer["snr_db"] < 60 for layer in document["layers"])


@pytest.mark.slow
def test_state_is_carried_on_both_sides():
    model = model_file("keyword_svdf_int8.tflite")
    session = xdl.Session(model, options=NUMPY)
    (value,) = session.inputs
    generator = np.random.default_rng(0)
    frames = [
        {value.name: generator.integers(-100, 100, value.shape).astype(value.dtype)}
        for _ in range(6)
    ]
    outputs = np.array([list(session.run(feed).values()) for feed in frames])
    document = compare(model, frames, options=NUMPY, reference=PLAIN)
    last = next(each for each in document["layers"] if each["tensor"] == session.outputs[0].name)
    quantization = session.outputs[0].quantization
    real = quantization.dequantize(outputs) if quantization else outputs
    assert last["range"]["compared"] == [real.min(), real.max()]
    assert document["snr_db"] == 200
