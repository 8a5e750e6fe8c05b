"""NHWC and 8-bit graphs, fixed in memory, against LiteRT's reference kernels: bit for bit."""

import numpy as np
import pytest

import xdl
import xdl_fixing
from tests.support.oracles import assert_agrees, litert_runner, onnxruntime_runner, random_feed
from tests.support.tflite_models import SAME, VALID, TfliteBuilder, options

RELU6 = 3


class Model(TfliteBuilder):
    def __init__(self, dtype):
        super().__init__()
        self.dtype, self.generator = dtype, np.random.default_rng(0)
        self.stored = {"dtype": dtype}
        if dtype != "float32":
            self.stored |= {"scale": 0.05, "zero_point": {"int8": -128, "uint8": 0}[dtype]}

    def image(self, *shape):
        return self.conv(self.input(shape, **self.stored), shape[-1], (1, 1))

    def result(self):
        return self.tensor(**self.stored)

    def conv(self, x, channels, kernel, stride=1):
        taps, bias = self.generator.integers(-100, 100, (4, *kernel, channels)), np.arange(4) * 50
        if self.dtype == "float32":
            constants = self.constant(np.float32(taps / 100)), self.constant(np.float32(bias / 100))
        else:
            is_signed = self.dtype == "int8"
            scale = np.linspace(0.002, 0.004, 4) if is_signed else np.array([0.003])
            taps = (taps + 120 * (not is_signed)).astype(self.dtype)
            constants = (
                self.constant(taps, scale=scale, zero_point=120 * (not is_signed)),
                self.constant(np.int32(bias), scale=np.float32(scale) * np.float32(0.05)),
            )
        table = options("Conv2D", padding=SAME, strideH=stride, strideW=stride)
        table.fusedActivationFunction = RELU6
        return self.add("CONV_2D", [x, *constants], [self.result()], table)

    def pool(self, op, x, height, width, padding):
        table = options("Pool2D", padding=padding, strideH=1, strideW=1)
        table.filterHeight, table.filterWidth = height, width
        return self.add(op, [x], [self.result()], table)


CASES = {
    "conv-space-to-depth": lambda m: m.conv(m.image(1, 17, 12, 3), 4, (10, 4), 2),
    "pool-cascade": lambda m: m.pool("MAX_POOL_2D", m.image(1, 9, 11, 3), 7, 7, SAME),
    "global-pool-as-matmul": lambda m: m.pool(
        "AVERAGE_POOL_2D", m.image(1, 33, 35, 3), 33, 35, VALID
    ),
    "global-pool-in-steps": lambda m: m.pool("MAX_POOL_2D", m.image(1, 33, 35, 3), 33, 35, VALID),
    "pad-axis": lambda m: m.add(
        "PAD", [m.image(1, 5, 6, 3), m.constant([[0, 0], [1, 0], [0, 0], [0, 3]])], [m.result()]
    ),
    "split-as-slices": lambda m: m.add(
        "SPLIT",
        [m.constant(3), m.image(1, 5, 6, 3)],
        [m.result(), m.result()],
        options("Split", numSplits=2),
    ),
}


@pytest.mark.parametrize(
    "dtype", ["float32", "int8", pytest.param("uint8", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("rewrite", CASES)
def test_in_memory(rewrite, dtype, tmp_path):
    model = Model(dtype)
    CASES[rewrite](model)
    path = model.save(tmp_path / "model.tflite")
    outcome = xdl_fixing.fix(path, device="AM68A")
    assert [change.rewrite for change in outcome.applied] == [rewrite]
    assert [partition.backend for partition in outcome.after.partitions] == ["tidl"]
    feed = random_feed(outcome.graph.inputs, seed=1)
    assert_agrees(xdl.Session(outcome.graph).run(feed), litert_runner(path)(feed))
    emulated = xdl.Session(outcome.graph, device="AM68A", calibration=[feed]).run(feed)
    for name, wanted in litert_runner(path)(feed).items():
        assert np.abs(np.float64(emulated[name]) - wanted).max() <= (
            0.3 if dtype == "float32" else 2
        )


def test_a_file_of_another_format_is_converted_only_if_that_gains(tmp_path):
    model = Model("float32")
    model.image(1, 8, 8, 3)
    outcome = xdl_fixing.fix(model.save(tmp_path / "plain.tflite"), output=tmp_path / "plain.onnx")
    assert (outcome.applied, outcome.written) == ([], None)
    assert not (tmp_path / "plain.onnx").exists()
    CASES["conv-space-to-depth"](model := Model("float32"))
    path = model.save(tmp_path / "model.tflite")
    outcome = xdl_fixing.fix(path, output=tmp_path / "fixed.onnx")
    assert [change.rewrite for change in outcome.applied] == ["to-onnx", "conv-space-to-depth"]
    feed = random_feed(outcome.graph.inputs)
    assert_agrees(onnxruntime_runner(outcome.written)(feed), litert_runner(path)(feed))
