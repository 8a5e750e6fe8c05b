"""Layers with weights or state, in each of their forms, with random shapes, options and scales."""

import math
import random

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.support.tflite_models import SAME, VALID, TfliteBuilder, options

# The types of the activations, the weights and the bias.
FORMS = {
    "float32": ("float32", "float32", "float32"),
    "hybrid": ("float32", "int8", "float32"),
    "hybrid4": ("float32", "INT4", "float32"),
    "uint8": ("uint8", "uint8", "int32"),
    "int8": ("int8", "int8", "int32"),
    "int8x4": ("int8", "INT4", "int32"),
    "int16x8": ("int16", "int8", "int64"),
    "int16x8-bias32": ("int16", "int8", "int32"),
}
FLOATS = ("float32", "hybrid")
TANH = schema.ActivationFunctionType.TANH
LAYERS = {}


class Layer(TfliteBuilder):
    """A builder that draws everything from one seed."""

    def __init__(self, form, seed):
        super().__init__()
        self.form = form
        self.dtype, self.weight_type, self.bias_type = FORMS[form]
        self.random, self.generator = random.Random(seed), np.random.default_rng(seed)
        self.choice, self.between = self.random.choice, self.random.randint
        self.fixed_feed, self.varying = {}, {}

    def feed(self):
        """Each call gives other activations."""
        return self.fixed_feed | {name: self.data(*kind) for name, kind in self.varying.items()}

    def flag(self):
        return self.choice([False, True])

    def sizes(self, count, largest=6):
        return [self.between(1, largest) for _ in range(count)]

    def step(self, typical):
        """Round scales give ties."""
        exponent = math.log2(typical) + self.random.uniform(-1, 1)
        return float(np.float32(2 ** self.choice([exponent, exponent, round(exponent)])))

    def scale_of(self, index):
        record = self.subgraph.tensors[index].quantization
        return np.float32([1]) if record is None else record.scale

    def data(self, shape, dtype):
        if dtype == "float32":
            return self.generator.standard_normal(shape, np.float32)
        limits = np.iinfo(dtype)
        return self.generator.integers(limits.min, limits.max, shape, dtype, True)

    def quantization(self, reach):
        if self.dtype == "float32":
            return {}
        if self.dtype == "int16":
            return {"scale": self.step(reach / 2**15)}
        middle = 128 if self.dtype == "uint8" else 0
        return {"scale": self.step(reach / 128), "zero_point": middle + self.between(-60, 60)}

    def operand(self, shape, dtype=None, **quantization):
        index = self.input(shape, dtype or self.dtype, **quantization or self.quantization(2))
        self.varying[self.subgraph.tensors[index].name] = shape, dtype or self.dtype
        return index

    def result(self, reach=4):
        return self.tensor((), self.dtype, **self.quantization(reach))

    def fed(self, data, **quantization):
        index = self.input(data.shape, data.dtype, **quantization)
        self.fixed_feed[self.subgraph.tensors[index].name] = data
        return index

    def weights(self, shape, depth, axis=None, may_vary=False):
        """They keep the activations' size. With an `axis`, each channel may have a scale."""
        make = self.fed if may_vary and self.between(0, 3) == 0 else self.constant
        if self.weight_type == "float32":
            return make(self.data(shape, "float32") / np.float32(math.sqrt(depth)))
        largest = 7 if self.weight_type == "INT4" else 127
        typical = 2 / largest / math.sqrt(depth)
        if self.weight_type == "uint8":
            zero_point = self.between(110, 140)
            return make(self.data(shape, "uint8"), scale=self.step(typical), zero_point=zero_point)
        count = 1 if axis is None else self.choice([1, shape[axis]])
        record = {"scale": [self.step(typical) for _ in range(count)], "axis": axis or 0}
        data = self.generator.integers(-largest, largest, shape, np.int8, True)
        if self.weight_type == "int8":
            is_for_constants = count > 1 and self.dtype != "float32"
            return (self.constant if is_for_constants else make)(data, **record)
        nibbles = np.resize(data.view(np.uint8) & 15, data.size + data.size % 2)
        index = self.constant(nibbles[::2] | nibbles[1::2] << 4, **record)
        self.subgraph.tensors[index].shape = list(shape)
        self.subgraph.tensors[index].type = schema.TensorType.INT4
        return index

    def bias(self, count, x=None, weights=None, may_vary=False):
        may_vary = may_vary and self.bias_type != "int64"
        make = self.fed if may_vary and self.between(0, 3) == 0 else self.constant
        reals = self.data([count], "float32") / 2
        if self.bias_type == "float32":
            return make(reals)
        units = self.scale_of(x) * self.scale_of(weights)
        return make((reals / units).astype(self.bias_type), scale=units)

    def window(self, axes="HW", dilated=True):
        fields = {f"stride{axis}": self.between(1, 3) for axis in axes}
        if dilated:
            fields |= {f"dilation{axis}Factor": self.between(1, 2) for axis in axes}
        return {"padding": self.choice([SAME, VALID]), **fields}

    def activation(self, last=3):
        return {"fusedActivationFunction": self.between(0, last)}

    def image(self, channels):
        return self.operand([self.between(1, 2), self.between(5, 8), self.between(5, 8), channels])


def layer(*ops, forms):
    def register(build):
        LAYERS.update({(op, form): build for op in ops for form in forms})
        return build

    return register


@layer("CONV_2D", forms=FORMS)
def convolution(c, op):
    groups, depth = c.choice([1, 1, 2]), c.between(1, 6)
    x = c.image(groups * depth)
    shape = [groups * c.between(1, 6), *c.sizes(2, 3), depth]
    weights = c.weights(shape, math.prod(shape[1:]), 0, may_vary=True)
    if c.dtype == "float32" and groups > 1 and len(c.scale_of(weights)) == 1 < shape[0]:
        spread_scale(c, weights, shape[0])
    table = options("Conv2D", **c.window(), **c.activation())
    c.add(op, [x, weights, c.bias(shape[0], x, weights, may_vary=True)], [c.result()], table)


def spread_scale(c, weights, count):
    """Some of LiteRT's hybrid kernels read a scale for each channel, however many there are."""
    if record := c.subgraph.tensors[weights].quantization:
        record.scale, record.zeroPoint = np.resize(record.scale, count), np.zeros(count, np.int64)


@layer("DEPTHWISE_CONV_2D", forms=set(FORMS) - {"hybrid4", "int16x8-bias32"})
def depthwise_convolution(c, op):
    channels, multiplier = c.between(1, 6), c.choice([1, 1, 2])
    x, shape = c.image(channels), [1, *c.sizes(2, 3), channels * multiplier]
    weights = c.weights(shape, shape[1] * shape[2], 3, may_vary=True)
    if c.dtype == "float32":
        spread_scale(c, weights, shape[3])
    table = options("DepthwiseConv2D", depthMultiplier=multiplier, **c.window(), **c.activation())
    c.add(op, [x, weights, c.bias(shape[3], x, weights)], [c.result()], table)


def transposed_plane(c, plane, kernel, window, axes):
    for size, taps, axis in zip(plane, kernel, axes, strict=True):
        stride, gap = window[f"stride{axis}"], window.get(f"dilation{axis}Factor", 1)
        least = 1 if window["padding"] == SAME else (taps - 1) * gap + 1
        yield (size - 1) * stride + least + c.between(0, stride - 1)


@layer("TRANSPOSE_CONV", forms=set(FORMS) - {"hybrid4", "int8x4"})
def transposed_convolution(c, op):
    batch, *plane, depth = shape = c.sizes(4, 4)
    x, kernel, outputs = c.operand(shape), c.sizes(2, 4), c.between(1, 5)
    weights = c.weights([outputs, *kernel, depth], 4 * depth, 0, may_vary=True)
    if c.form == "hybrid":
        spread_scale(c, weights, outputs)
    window, y = c.window(dilated=False), c.result()
    result = [batch, *transposed_plane(c, plane, kernel, window, "HW"), outputs]
    c.subgraph.tensors[y].shape = result
    stated = c.fed(np.int32(result)) if c.flag() else c.constant(result)
    bias = [c.bias(outputs, x, weights)] if c.flag() else []
    c.add(
        op, [stated, weights, x, *bias], [y], options("TransposeConv", **window, **c.activation())
    )


@layer("CONV_3D_TRANSPOSE", forms=["float32"])
def transposed_convolution_3d(c, op):
    batch, *plane, depth = shape = c.sizes(5, 3)
    kernel, outputs, window = c.sizes(3, 3), c.between(1, 4), c.window("DHW")
    stated = c.constant([batch, *transposed_plane(c, plane, kernel, window, "DHW"), outputs])
    operands = [stated, c.weights([*kernel, outputs, depth], depth), c.operand(shape)]
    bias = [c.bias(outputs)] if c.flag() else []
    c.add(op, operands + bias, [c.result()], options("Conv3D", **window, **c.activation()))


@layer("FULLY_CONNECTED", forms=FORMS)
def fully_connected(c, op):
    depth, units = 2 * c.between(1, 20), c.between(1, 40)
    x = c.operand([*c.sizes(c.between(1, 3)), depth])
    weights = c.weights([units, depth], depth, 0, may_vary=True)
    bias = c.bias(units, x, weights, may_vary=True) if c.between(0, 3) else -1
    fields = {"keepNumDims": c.flag(), "asymmetricQuantizeInputs": c.flag(), **c.activation()}
    c.add(op, [x, weights, bias], [c.result()], options("FullyConnected", **fields))


@layer("BATCH_MATMUL", forms=["hybrid", "int8", "int16x8"])
def batch_matmul(c, op):
    (rows, depth, columns), flips, batch = c.sizes(3, 12), (c.flag(), c.flag()), c.sizes(2, 3)
    if c.form == "hybrid":
        # With two batch axes, LiteRT takes the scales of the wrong rows.
        batch[0] = 1
    a = c.operand([*batch, *[rows, depth][:: -1 if flips[0] else 1]])
    shape = [*batch[c.between(0, 2) :], *[depth, columns][:: -1 if flips[1] else 1]]
    b = c.operand(shape) if c.dtype == "int16" else c.weights(shape, depth)
    table = options("BatchMatMul", adjX=flips[0], adjY=flips[1], asymmetricQuantizeInputs=c.flag())
    c.add(op, [a, b], [c.result(8)], table)


@layer("AVERAGE_POOL_2D", "MAX_POOL_2D", forms=["int16x8"])
def pool(c, op):
    x, (height, width) = c.image(c.between(1, 9)), c.sizes(2, 4)
    fields = {"filterHeight": height, "filterWidth": width, **c.window(dilated=False)}
    y = c.tensor((), c.dtype, c.scale_of(x))
    c.add(op, [x], [y], options("Pool2D", **fields, **c.activation()))


@layer("EMBEDDING_LOOKUP", forms=["float32", "hybrid", "hybrid4", "int8"])
def embedding_lookup(c, op):
    shape = [c.between(1, 9), *c.sizes(c.between(0, 1)), 2 * c.between(1, 4)]
    table = c.weights(shape, 1, 0 if c.dtype == "float32" else None)
    ids = c.fed(c.generator.integers(0, shape[0], c.between(1, 7), np.int32))
    c.add(op, [ids, table], [c.result()])


@layer("EMBEDDING_LOOKUP_SPARSE", forms=["float32"])
def embedding_lookup_sparse(c, op):
    dense_shape = c.sizes(c.between(2, 3), 4)
    is_taken = c.generator.random(dense_shape) < 0.5
    is_taken.flat[-1] = True
    indices = np.argwhere(is_taken).astype(np.int32)
    ids = c.fed(c.generator.integers(0, 5, len(indices), np.int32))
    weights = c.fed(c.generator.uniform(0.5, 2, len(indices)).astype(np.float32))
    stated = c.choice([c.fed, c.constant])(np.int32(dense_shape))
    operands = [ids, c.fed(indices), stated, weights, c.weights([5, *c.sizes(c.between(1, 2))], 1)]
    c.add(op, operands, [c.result()], options("EmbeddingLookupSparse", combiner=c.between(0, 2)))


@layer("HASHTABLE_LOOKUP", forms=["float32"])
def hashtable_lookup(c, op):
    keys = np.unique(c.generator.integers(-9, 9, 8, np.int32))
    wanted = c.fed(c.generator.integers(-10, 10, 12, np.int32))
    rows = c.weights([len(keys), *c.sizes(c.between(0, 2))], 1)
    c.add(op, [wanted, c.constant(keys), rows], [c.result(), c.tensor((), "uint8")])


def sequence_shape(c, op, batch):
    """Return the axes before the last, and the options that say so."""
    if "SEQUENCE" not in op:
        return [batch], {}
    steps, is_time_major = c.between(1, 4), c.flag()
    if (op, c.form) == ("BIDIRECTIONAL_SEQUENCE_RNN", "hybrid"):
        # With time first, LiteRT runs through the whole sequence once for each step.
        is_time_major = False
    return [steps, batch][:: 1 if is_time_major else -1], {"timeMajor": is_time_major}


def recurrent_options(c):
    return {"asymmetricQuantizeInputs": c.flag(), **c.activation(last=TANH)}


def rnn_operands(c, batch, depth, units):
    matrices = c.weights([units, depth], depth), c.weights([units, units], 2 * units)
    return [*matrices, c.bias(units), c.variable([batch, units])]


@layer("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", forms=FLOATS)
def rnn(c, op):
    batch, depth, units = c.sizes(3)
    leading, order = sequence_shape(c, op, batch)
    operands = [c.operand([*leading, depth]), *rnn_operands(c, batch, depth, units)]
    table = options("SequenceRNN" if order else "RNN", **order, **recurrent_options(c))
    c.add(op, operands, [c.result()], table)


def both_directions(c, op, batch, depth):
    """Return the input, the auxiliary input, whether that has weights, the outputs and options."""
    leading, order = sequence_shape(c, op, batch)
    x, mode = c.operand([*leading, depth]), c.choice(["alone", "weighted", "backward"])
    if op.endswith("RNN") and not order["timeMajor"] and mode == "backward":
        # With the batch first, LiteRT forgets the backward pass's own input.
        mode = "alone"
    auxiliary = -1 if mode == "alone" else c.operand([*leading, depth])
    # With the batch first, LiteRT's LSTM finds its state by the width of the merged output.
    may_merge = op.endswith("RNN") or order["timeMajor"] or batch == 1
    outputs = [c.result() for _ in range(c.between(1, 2) if may_merge else 2)]
    return x, auxiliary, mode == "weighted", outputs, {"mergeOutputs": len(outputs) == 1, **order}


@layer("BIDIRECTIONAL_SEQUENCE_RNN", forms=FLOATS)
def bidirectional_rnn(c, op):
    batch, depth, *units = c.sizes(4)
    x, auxiliary, is_weighted, outputs, fields = both_directions(c, op, batch, depth)
    passes = [index for count in units for index in rnn_operands(c, batch, depth, count)]
    more = [c.weights([count, depth], depth) if is_weighted else -1 for count in units]
    table = options("BidirectionalSequenceRNN", **fields, **recurrent_options(c))
    c.add(op, [x, *passes, auxiliary, *more], outputs, table)


@layer("SVDF", forms=[*FLOATS, "int8"])
def svdf(c, op):
    batch, depth, units, memory = c.sizes(4)
    rank = c.between(1, 3)
    x, filters = c.operand([batch, depth]), units * rank
    features = c.weights([filters, depth], depth)
    if c.form == "int8":
        times = c.data([filters, memory], "int16") // 8
        times = c.constant(times, scale=c.step(2**-12 / math.sqrt(memory * rank)))
        state = c.variable([batch, filters * memory], "int16", c.step(2**-13))
        activation = {"fusedActivationFunction": 1}
    else:
        times = c.weights([filters, memory], memory)
        state, activation = c.variable([batch, filters * memory]), recurrent_options(c)
    bias = c.bias(units, state, times) if c.flag() else -1
    c.add(
        op,
        [x, features, times, bias, state],
        [c.result()],
        options("SVDF", rank=rank, **activation),
    )


class Gates:
    """The operands of one direction of an LSTM."""

    def __init__(self, c, batch, depth, is_coupled, cells, width):
        self.c, self.is_coupled, self.cells = c, is_coupled, cells
        has_projection, is_integer = width < cells or c.flag(), c.form == "int8"
        cell_record = {"scale": 2.0 ** c.between(-13, -9)} if is_integer else {}
        self.hidden = c.variable([batch, width], c.dtype, **c.quantization(1))
        self.cell = c.variable(
            [batch, self.cells], "int16" if is_integer else c.dtype, **cell_record
        )
        self.weights = self.each(lambda: c.weights([self.cells, depth], depth))
        self.recurrent = self.each(lambda: c.weights([self.cells, width], width))
        self.peepholes = self.each(self.vector, 3) if c.flag() else [-1] * 3
        self.biases = self.each(lambda: self.offsets(self.cells))
        self.projection = [-1, -1]
        if has_projection:
            bias = self.offsets(width) if c.flag() else -1
            self.projection = [c.weights([width, self.cells], self.cells), bias]

    def each(self, make, count=4):
        return [-1 if self.is_coupled and gate == 0 else make() for gate in range(count)]

    def vector(self, is_norm=False):
        c = self.c
        if c.form == "int8":
            return c.constant(c.data([self.cells], "int16"), scale=c.step(2**-15))
        return c.bias(self.cells) if is_norm else c.weights([self.cells], 1)

    def offsets(self, count):
        c = self.c
        return (
            c.constant(c.data([count], "int16") // np.int32(8))
            if c.form == "int8"
            else c.bias(count)
        )

    def operands(self):
        return [*self.weights, *self.recurrent, *self.peepholes, *self.biases, *self.projection]


def cells_and_width(c):
    """LiteRT needs these, and the coupling of the gates, to be the same in both directions."""
    cells = c.between(2, 8)
    return c.flag(), cells, c.choice([cells, c.between(1, cells)])


def lstm_options(c):
    clips = {"cellClip": c.choice([0.0, 10.0, 0.6]), "projClip": c.choice([0.0, 0.3])}
    fields = {**clips, **recurrent_options(c)}
    # Without an activation, LiteRT reads memory that it has not written.
    return fields | {"fusedActivationFunction": c.choice([1, 2, 3, TANH, TANH, TANH])}


@layer("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", forms=[*FLOATS, "int8"])
def lstm(c, op):
    batch, depth = c.between(1, 3), c.between(1, 9)
    leading, order = sequence_shape(c, op, batch)
    x, gates = c.operand([*leading, depth]), Gates(c, batch, depth, *cells_and_width(c))
    norms = gates.each(lambda: gates.vector(is_norm=True)) if c.flag() else c.choice([[], [-1] * 4])
    y = c.result()
    c.subgraph.tensors[y].quantization = c.subgraph.tensors[gates.hidden].quantization
    table = options("UnidirectionalSequenceLSTM" if order else op, **order, **lstm_options(c))
    c.add(op, [x, *gates.operands(), gates.hidden, gates.cell, *norms], [y], table)
    if c.form == "int8":
        inner = [c.tensor([0], "int16", c.step(2**-12)) for _ in range(4)]
        c.subgraph.operators[-1].intermediates = [
            *inner,
            c.tensor([0], "int8", **c.quantization(1)),
        ]


@layer("BIDIRECTIONAL_SEQUENCE_LSTM", forms=FLOATS)
def bidirectional_lstm(c, op):
    batch, depth = c.between(1, 3), c.between(1, 9)
    x, auxiliary, is_weighted, outputs, fields = both_directions(c, op, batch, depth)
    sizes = cells_and_width(c)
    passes = [Gates(c, batch, depth, *sizes) for _ in range(2)]
    operands = [x, *passes[0].operands(), *passes[1].operands()]
    operands += [*(state for each in passes for state in (each.hidden, each.cell)), auxiliary]
    for each in passes:
        shape = [each.cells, depth]
        operands += each.each(lambda shape=shape: c.weights(shape, depth) if is_weighted else -1)
    c.add(op, operands, outputs, options("BidirectionalSequenceLSTM", **fields, **lstm_options(c)))


def basic_lstm(c, op):
    batch, depth, cells = c.sizes(3)
    is_integer = c.form == "uint8"
    byte = {"scale": 1 / 128, "zero_point": 128} if is_integer else {}
    short = ("int16", 2**-11) if is_integer else ("float32",)
    x, weights = c.operand([batch, depth], **byte), c.weights([4 * cells, depth + cells], depth)
    hidden, cell = c.variable([batch, cells], c.dtype, **byte), c.variable([batch, cells], *short)
    outputs = [c.tensor((), c.dtype, **byte), c.tensor((), *short)]
    outputs += [c.tensor((), c.dtype, **byte), c.tensor((), *short)]
    table = options("LSTM", kernelType=schema.LSTMKernelType.BASIC, fusedActivationFunction=TANH)
    c.add("LSTM", [x, hidden, weights, c.bias(4 * cells, x, weights), cell], outputs, table)


LAYERS["basic LSTM", "float32"] = LAYERS["basic LSTM", "uint8"] = basic_lstm


def shuffled_fully_connected(c, op):
    units, depth = 4 * c.between(1, 5), 16 * c.between(1, 3)
    x = c.operand([c.choice([1, 4]), depth], scale=c.step(1 / 64), zero_point=128)
    weights = c.constant(c.data([units, depth], "uint8"), scale=c.step(0.002), zero_point=128)
    outputs = [c.tensor((), "int16", c.step(2**-12)), c.tensor([4, depth], "uint8")]
    table = options("FullyConnected", weightsFormat=1)
    c.add("FULLY_CONNECTED", [x, weights, c.bias(units, x, weights)], outputs, table)
    c.add("DEQUANTIZE", outputs[:1], [c.tensor()])


LAYERS["shuffled FULLY_CONNECTED", "uint8"] = shuffled_fully_connected
