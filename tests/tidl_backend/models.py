"""Small ONNX models that plan and run themselves on the TIDL backend."""

import numpy as np

import xdl
from tests.support.onnx_models import OnnxBuilder
from tests.support.oracles import onnxruntime_runner

# Generating a kernel takes longer than NumPy takes to run these models.
ON_NUMPY = {"cpu:kernels": "reference"}
BOTH_MODES = ("TDA4VM", "AM68A")


class Model(OnnxBuilder):
    def __init__(self, path):
        super().__init__()
        self.path, self.results, self._shapes = path, (), {}

    def input(self, name, shape, dtype="float32"):
        self._shapes[name] = (shape, np.dtype(dtype))
        return super().input(name, shape, dtype)

    def conv(self, x, inputs, outputs, kernel=(3, 3), **attributes):
        weights = self.weights(outputs, inputs, *kernel)
        return self.add("Conv", x, weights, self.weights(outputs), **attributes)

    def quantized(self, x, scale, zero_point):
        """Add a QuantizeLinear and its DequantizeLinear."""
        return self.add(
            "DequantizeLinear", self.add("QuantizeLinear", x, scale, zero_point), scale, zero_point
        )

    def feeds(self, count=10):
        def sample(shape, dtype):
            if dtype.kind == "f":
                return self.generator.uniform(-1, 1, shape).astype(dtype)
            return self.generator.integers(0, 256, shape).astype(dtype)

        return [{name: sample(*spec) for name, spec in self._shapes.items()} for _ in range(count)]

    def plan(self, device="AM68A", options=None):
        return xdl.plan(self.save(self.path, *self.results), "tidl", device, options=options)

    def session(self, device="AM68A", calibration=None, options=None):
        path, options = self.save(self.path, *self.results), {**ON_NUMPY, **(options or {})}
        return xdl.Session(path, "tidl", device, calibration=calibration, options=options)

    def oracle(self):
        return onnxruntime_runner(self.save(self.path, *self.results))


def decibels(expected, actual):
    expected, actual = np.asarray(expected, np.float64), np.asarray(actual, np.float64)
    noise = np.square(actual - expected).sum()
    return 10 * np.log10(np.square(expected).sum() / noise) if noise else np.inf


def placement(plan):
    return [(partition.backend, partition.source_names) for partition in plan.partitions]


def broken_rules(plan):
    return {refusal.rule for refusal in plan.refusals}


def assert_emulates(model, device, feeds=None, least=30, options=None, calibrate=True):
    """All of it offloads, and gives ONNX Runtime's outputs but for the noise of 8 bits."""
    feeds = feeds or model.feeds()
    session = model.session(device, feeds if calibrate else None, options)
    assert [partition.backend for partition in session.plan.partitions] == ["tidl"]
    oracle = model.oracle()
    expected, actual = [oracle(feed) for feed in feeds], [session.run(feed) for feed in feeds]
    assert list(actual[0]) == list(expected[0])
    for name, due in expected[0].items():
        assert (actual[0][name].shape, actual[0][name].dtype) == (due.shape, due.dtype)
        pair = ([outputs[name] for outputs in side] for side in (expected, actual))
        assert decibels(*pair) >= least, name
    return session
