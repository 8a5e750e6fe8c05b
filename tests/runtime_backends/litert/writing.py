"""Writes the conformance suite's graphs as TFLite files, the way that a converter would."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

import xdl
from tests.support.tflite_models import VALID, TfliteBuilder, options

PLAIN = {
    **{kind: kind.upper() for kind in ("Relu", "Neg", "Abs", "Tanh", "Exp", "Elu")},
    **{kind: kind.upper() for kind in ("Add", "Sub", "Mul", "Div")},
    "Sigmoid": "LOGISTIC",
    "HardSwish": "HARD_SWISH",
    "Max": "MAXIMUM",
    "Min": "MINIMUM",
}


class InexpressibleError(Exception):
    pass


def write_tflite(graph, path):
    graph = xdl.plan(graph).graph
    writer = Writer()
    writer.subgraph.inputs = [writer.of(value) for value in graph.inputs]
    for node in graph.nodes:
        writer.node(node)
    return writer.save(path, *map(writer.of, graph.outputs))


def stated(value):
    if value.quantization is None:
        return {}
    return {"scale": value.quantization.scale, "zero_point": value.quantization.zero_point}


class Writer(TfliteBuilder):
    def __init__(self):
        super().__init__()
        self.numbers = {}

    def of(self, value):
        if value.data is not None:
            return self.constant(value.data, **stated(value))
        if value not in self.numbers:
            self.numbers[value] = self.tensor(
                value.shape, value.dtype, name=value.name, **stated(value)
            )
        return self.numbers[value]

    def step(self, op, like, inputs, table=None):
        return self.add(op, inputs, [self.tensor((), like.dtype, **stated(like))], table)

    def node(self, node):
        y = node.outputs[0]
        write = self.plain if node.kind in PLAIN else getattr(self, node.kind.lower(), None)
        if write is None:
            raise InexpressibleError(node.kind)
        result = self.clipped(y, write(node, node.input(0), y, **node.attributes), node.clamp)
        self.subgraph.tensors[result].name, self.numbers[y] = y.name, result
        self.subgraph.tensors[result].shape = list(y.shape)

    def clipped(self, y, result, bounds):
        for op, bound in zip(("MAXIMUM", "MINIMUM"), bounds or (), strict=False):
            result = self.step(op, y, [result, self.constant(float(bound))])
        return result

    def plain(self, node, x, y, **_):
        # TFLite fixes the scale of a quantized LOGISTIC and TANH, and has no quantized NEG.
        if node.is_quantized and node.kind in ("Sigmoid", "Tanh", "Neg", "Abs"):
            real = self.add("DEQUANTIZE", [self.of(x)], [self.tensor()])
            return self.step("QUANTIZE", y, [self.add(PLAIN[node.kind], [real], [self.tensor()])])
        return self.step(PLAIN[node.kind], y, [self.of(value) for value in node.operands])

    def leakyrelu(self, node, x, y, alpha=0.01):
        return self.step("LEAKY_RELU", y, [self.of(x)], options("LeakyRelu", alpha=alpha))

    def clip(self, node, x, y):
        low, high = (value.data if value else -np.inf for value in node.inputs[1:])
        return self.clipped(y, self.of(x), (low, high))

    def softmax(self, node, x, y, **_):
        return self.step("SOFTMAX", y, [self.of(x)], options("Softmax", beta=1.0))

    def logsoftmax(self, node, x, y, **_):
        """The suite puts this between two partitions, so it is one that LiteRT lacks."""
        return self.add_custom("CustomLogSoftmax", [self.of(x)], [self.tensor()])

    def reshape(self, node, x, y, **_):
        return self.step("RESHAPE", y, [self.of(x), self.constant(y.shape)])

    flatten = reshape

    def transpose(self, node, x, y, perm):
        return self.step("TRANSPOSE", y, [self.of(x), self.constant(perm)])

    def concat(self, node, x, y, axis):
        operands = [self.of(value) for value in node.operands]
        return self.step("CONCATENATION", y, operands, options("Concatenation", axis=axis))

    def split(self, node, x, y, axis, **_):
        results = [self.tensor(), *map(self.of, node.outputs[1:])]
        sizes = self.constant([value.shape[axis] for value in node.outputs])
        table = options("SplitV", numSplits=len(results))
        return self.add("SPLIT_V", [self.of(x), sizes, self.constant(axis)], results, table)

    def pad(self, node, x, y, **_):
        pads = self.constant(node.input(1).data.reshape(2, -1).T.tolist())
        return self.step("PAD", y, [self.of(x), pads])

    def reducemean(self, node, x, y, keepdims=1, **_):
        axes = self.constant(node.input(1).data.tolist() if node.inputs[1:] else [2, 3])
        return self.step("MEAN", y, [self.of(x), axes], options("Reducer", keepDims=bool(keepdims)))

    globalaveragepool = reducemean

    def matmul(self, node, x, y):
        operands = [self.of(value) for value in node.operands]
        return self.step("BATCH_MATMUL", y, operands, options("BatchMatMul"))

    def gemm(self, node, x, y, **_):
        operands = [self.of(value) for value in node.operands]
        return self.step("FULLY_CONNECTED", y, operands, options("FullyConnected"))

    def spatial(self, op, x, y, operands, table, layout, pads, strides, fill=None, **_):
        """Pad explicitly, between transposes if the channels come first."""
        image, (top, left, bottom, right) = self.of(x), pads
        if layout == "NCHW":
            image = self.step("TRANSPOSE", x, [image, self.constant([0, 2, 3, 1])])
        padding = [image, self.constant([[0, 0], [top, bottom], [left, right], [0, 0]])]
        padding += [] if fill is None else [self.constant([fill])]
        image = self.step("PAD" if fill is None else "PADV2", x, padding)
        # The number of groups follows from the channels that the file declares.
        self.subgraph.tensors[image].shape = [1, 1, 1, x.shape[1 if layout == "NCHW" else 3]]
        table.padding, (table.strideH, table.strideW) = VALID, strides
        result = self.step(op, y, [image, *operands], table)
        if layout == "NCHW":
            return self.step("TRANSPOSE", y, [result, self.constant([0, 3, 1, 2])])
        return result

    def conv(self, node, x, y, dilations, **window):
        weights, bias = node.input(1), node.optional_input(2)
        data, record = weights.data.transpose(0, 2, 3, 1), stated(weights)
        if x.dtype == np.uint8:
            data, record["zero_point"] = data.view(np.uint8) ^ np.uint8(128), 128
        zeros = np.zeros(len(data), np.int32 if record else np.float32)
        scale = {"scale": record["scale"] * x.quantization.scale} if record else {}
        operands = [
            self.constant(data, **record),
            self.constant(bias.data if bias else zeros, **scale),
        ]
        table = options("Conv2D", dilationHFactor=dilations[0], dilationWFactor=dilations[1])
        return self.spatial("CONV_2D", x, y, operands, table, **window)

    def maxpool(self, node, x, y, kernel_shape, ceil_mode=0, **window):
        if ceil_mode:
            raise InexpressibleError("ceil_mode")
        table = schema.Pool2DOptionsT(filterHeight=kernel_shape[0], filterWidth=kernel_shape[1])
        return self.spatial("MAX_POOL_2D", x, y, [], table, fill=-1e30, **window)
