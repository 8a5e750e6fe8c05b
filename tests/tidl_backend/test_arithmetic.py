"""The emulator, bit for bit against a plain implementation, on both kinds of CPU kernel."""

import numpy as np
import pytest

from tests.tidl_backend import plain_integers as plain
from xdl_tidl.quantization.scheme import nearest_rescale

SHAPE = (1, 3, 4, 4)
on_both_kernels = pytest.mark.parametrize("kernels", ["reference", "generated"])


def sixteenths(generator, *shape):
    """Floats sum these exactly in any order, so that calibration has one right answer."""
    return (generator.integers(-16, 17, shape) / 16).astype(np.float32)


@on_both_kernels
@pytest.mark.parametrize(("device", "asymmetric"), [("TDA4VM", False), ("AM68A", True)])
def test_a_float_model(model, device, asymmetric, kernels):
    generator = model.generator
    first = sixteenths(generator, 5, 3, 3, 3) * np.float32([1, 2, 0.25, 4, 1]).reshape(5, 1, 1, 1)
    second = sixteenths(generator, 3, 5, 1, 1)
    biases = sixteenths(generator, 5), sixteenths(generator, 3)
    x = model.input("x", SHAPE)
    hidden = model.add("Relu", model.add("Conv", x, first, biases[0], pads=[1] * 4))
    mixed = model.add("Conv", hidden, second, biases[1])
    total = model.add("Add", mixed, x)
    model.results = names = hidden, mixed, total, model.add("GlobalAveragePool", total)
    feeds = [{"x": sixteenths(generator, *SHAPE)} for _ in range(10)]
    floats = [{**feed, **model.oracle()(feed)} for feed in feeds]
    source, *wanted = (
        plain.format_of([frame[name] for frame in floats], asymmetric) for name in (x, *names)
    )
    session = model.session(device, feeds, {"cpu:kernels": kernels})
    convolve = plain.convolve_by_channel if asymmetric else plain.convolve_by_shift
    # The last input goes beyond the calibration, and saturates.
    for image in (feeds[0]["x"], feeds[1]["x"], 3 * feeds[2]["x"]):
        a = plain.quantize(image[0], source), source
        b = convolve(*a, first, biases[0], wanted[0], relu=True)
        c = convolve(*b, second, biases[1], wanted[1], relu=False)
        d = plain.add([c, a], wanted[2]), wanted[2]
        e = plain.average(*d, wanted[3]), wanted[3]
        outputs = session.run({"x": image})
        for name, expected in zip(names, (b, c, d, e), strict=True):
            np.testing.assert_array_equal(outputs[name][0], plain.dequantize(*expected), name)


@on_both_kernels
def test_a_quantized_model_keeps_its_integers_and_gets_8_bit_multipliers(model, kernels):
    generator = model.generator
    source, result = plain.Format(0.02, 119, 0, 255), plain.Format(0.09, 131, 0, 255)
    weights = generator.integers(-127, 128, (6, 3, 3, 3)).astype(np.int8)
    scales = generator.uniform(0.002, 0.02, 6).astype(np.float32)
    bias = generator.integers(-5000, 5000, 6).astype(np.int32)
    y = model.add(
        "Conv",
        model.add("DequantizeLinear", model.input("x", SHAPE, "uint8"), 0.02, np.uint8(119)),
        model.add("DequantizeLinear", weights, scales, axis=0),
        model.add("DequantizeLinear", bias, scales * np.float32(0.02), axis=0),
        pads=[1] * 4,
    )
    y = model.add("QuantizeLinear", y, 0.09, np.uint8(131))
    session = model.session("AM68A", options={"cpu:kernels": kernels})
    ratios = source.scale * np.float64(scales) / result.scale
    rescales = [plain.nearest_multiplier(ratio) for ratio in ratios]
    differs = False
    for feed in model.feeds(3):
        expected = plain.convolve(feed["x"][0], source, weights, bias, rescales, result, False)
        np.testing.assert_array_equal(session.run(feed)[y][0], expected)
        differs |= (model.oracle()(feed)[y][0] != expected).any()
    assert differs, "this cannot tell TIDL's arithmetic from ONNX's"


@on_both_kernels
def test_ties_go_up(model, kernels):
    x = model.add("DequantizeLinear", model.input("x", (6, 1), "int8"), 1.0, np.int8(0))
    weights = model.add("DequantizeLinear", np.int8([[1]]), 1.0, np.int8(0))
    y = model.add("QuantizeLinear", model.add("MatMul", x, weights), 2.0, np.int8(0))
    session = model.session("AM68A", options={"cpu:kernels": kernels})
    halves = session.run({"x": np.int8([[-5], [-3], [-1], [1], [3], [5]])})[y]
    assert halves.ravel().tolist() == [-2, -1, 0, 1, 2, 3]


def test_the_multiplier_is_the_nearest_of_all():
    edges = [1e-20, 2.0**-40, 255.4 / 256, 255.6 / 256, 1, 255.4, 255.9, 1e9]
    for ratio in [*edges, *np.exp2(np.random.default_rng(0).uniform(-42, 8, 40))]:
        found = nearest_rescale(ratio)
        multiplier, shift = plain.nearest_multiplier(ratio)
        assert found.ratio[0] == multiplier / 2**shift
        assert 1 <= found.multiplier[0] <= 255
        assert 0 <= found.shift[0] <= 40
