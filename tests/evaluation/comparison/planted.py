"""A small residual network, and backends that spoil one of its layers."""

import numpy as np

from tests.support.onnx_models import OnnxBuilder
from xdl.plugin import Backend, Executable, evaluate

DEPTHS = ["stem", "branch_1", "branch_2", "sum", "head"]
NUMPY = {"cpu:kernels": "reference"}
"""Spares the tests the generation of kernels."""


def residual_network(path, prefix=""):
    builder = OnnxBuilder()

    def convolve(x, name, inputs=8):
        weights, bias = builder.weights(8, inputs, 3, 3), builder.weights(8) / 4
        return builder.add("Conv", x, weights, bias, name=prefix + name, pads=[1] * 4)

    stem = builder.add("Relu", convolve(builder.input("x", (1, 3, 8, 8)), "stem", 3))
    branch = builder.add("Relu", convolve(stem, "branch_1"))
    total = builder.add("Add", stem, convolve(branch, "branch_2"), name=prefix + "sum")
    convolve(builder.add("Relu", total), "head")
    return builder.save(path)


def feeds(count=4, seed=0, shape=(1, 3, 8, 8)):
    generator = np.random.default_rng(seed)
    return [{"x": generator.standard_normal(shape, np.float32)} for _ in range(count)]


def bad_layers(document):
    return [layer["name"] for layer in document["layers"] if layer["bad"]]


def by_name(document):
    return {layer["name"]: layer for layer in document["layers"]}


class Stranger(Backend):
    """A third party's backend, which knows nothing of comparisons."""

    name = "stranger"

    def __init__(self, spoiled=None, spoil=lambda data: data * np.float32(1.01)):
        self.spoiled, self.spoil = spoiled, spoil

    def finish(self, node, data, graph, calibration):
        return self.spoil(data) if node.name == self.spoiled else data

    def compile(self, graph, context, calibration):
        backend, frames = self, list(calibration or ())

        class Program(Executable):
            def run(self, inputs):
                values = dict(zip(graph.inputs, inputs, strict=True))
                for node in graph.nodes:
                    operands = [value and values.get(value, value.data) for value in node.inputs]
                    (data,) = evaluate(node, context.operators[node.kind], operands)
                    values[node.outputs[0]] = backend.finish(node, data, graph, frames)
                return [values[value] for value in graph.outputs]

        return Program()
