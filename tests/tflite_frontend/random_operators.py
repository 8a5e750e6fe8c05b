"""One-operator TFLite models with random shapes, options and scales."""

import math
import random

import numpy as np

from tests.support.tflite_models import SAME, VALID, TfliteBuilder, options

FLOAT, QUANTIZED = ("float32",), ("int8", "uint8")
CASES = {}


class Case(TfliteBuilder):
    """A builder that draws its tensors' quantization and its feed from one seed."""

    def __init__(self, dtype, seed):
        super().__init__()
        self.dtype, self.quantized = dtype, dtype in QUANTIZED
        self.random, self.generator = random.Random(seed), np.random.default_rng(seed)
        self.choice, self.between = self.random.choice, self.random.randint
        self.feed = {}

    def flag(self):
        return self.choice([False, True])

    def shape(self, rank=None, largest=6):
        return [self.between(1, largest) for _ in range(rank or self.between(1, 4))]

    def image(self, channels=None):
        plane = self.between(7, 13), self.between(7, 13)
        return [self.between(1, 2), *plane, channels or self.between(1, 9)]

    def activation(self):
        return {"fusedActivationFunction": self.between(0, 3)}

    def step(self, typical=0.03):
        """Roundings differ on ties, and float32 from float64 near them. Round scales give both."""
        exponent = math.log2(typical) + self.random.uniform(-1.5, 1.5)
        steps = [2**exponent, 2 ** round(exponent), float(f"{2**exponent:.0e}")]
        return float(np.float32(self.random.choices(steps, [1, 1, 2])[0]))

    def quantization(self, typical=0.03):
        if not self.quantized:
            return {}
        middle = 128 if self.dtype == "uint8" else 0
        return {"scale": self.step(typical), "zero_point": middle + self.between(-100, 100)}

    def data(self, shape, positive=False):
        if self.quantized:
            limits = np.iinfo(self.dtype)
            return self.generator.integers(limits.min, limits.max, shape, self.dtype, True)
        reals = 3 * self.generator.standard_normal(shape)
        return np.asarray(np.abs(reals) + 0.1 if positive else reals, self.dtype)

    def operand(self, shape, positive=False, **quantization):
        index = self.input(shape, self.dtype, **quantization or self.quantization())
        self.feed[self.subgraph.tensors[index].name] = self.data(shape, positive)
        return index

    def result(self, typical=0.03, **quantization):
        return self.tensor((), self.dtype, **quantization or self.quantization(typical))

    def weights_and_bias(self, x, shape, axis, depth):
        """Return them, and an output whose range suits their products."""
        count = shape[axis]
        if not self.quantized:
            return self.constant(self.data(shape)), self.constant(self.data([count])), self.result()
        scale, zero_point, data = self.step(0.01), self.between(100, 150), self.data(shape)
        if self.dtype == "int8":
            scale, zero_point = [self.step(0.01) for _ in range(self.choice([1, count]))], 0
            data = np.maximum(data, -127)
        weights = self.constant(data, scale=scale, zero_point=zero_point, axis=axis)
        units = self.subgraph.tensors[x].quantization.scale * np.float32(scale)
        bias = self.constant(self.generator.integers(-5000, 5000, count, np.int32), scale=units)
        return weights, bias, self.result(float(units.mean()) * 150 * math.sqrt(depth))

    def window(self, dilated=True):
        fields = {"strideH": self.between(1, 3), "strideW": self.between(1, 3)}
        if dilated:
            fields |= {"dilationHFactor": self.between(1, 2), "dilationWFactor": self.between(1, 2)}
        return {"padding": self.choice([SAME, VALID]), **fields, **self.activation()}

    def broadcastable(self):
        shape = self.shape(largest=9)
        other = [self.choice([size, size, 1]) for size in shape][self.between(0, len(shape) - 1) :]
        return self.random.sample([shape, other], 2)

    def axis(self, rank):
        return self.between(-rank, rank - 1)


def case(*ops, dtypes=FLOAT + QUANTIZED):
    def register(build):
        CASES.update({(op, dtype): build for op in ops for dtype in dtypes})
        return build

    return register


@case("CONV_2D")
def convolution(c, op):
    groups, depth = c.choice([1, 1, 2]), c.between(1, 6)
    x = c.operand(c.image(groups * depth))
    shape = [groups * c.between(1, 6), c.between(1, 4), c.between(1, 4), depth]
    weights, bias, y = c.weights_and_bias(x, shape, 0, math.prod(shape[1:]))
    c.add(op, [x, weights, bias], [y], options("Conv2D", **c.window()))


@case("DEPTHWISE_CONV_2D")
def depthwise_convolution(c, op):
    channels, multiplier = c.between(1, 9), c.choice([1, 1, 2, 3])
    x = c.operand(c.image(channels))
    shape = [1, c.between(1, 4), c.between(1, 4), channels * multiplier]
    weights, bias, y = c.weights_and_bias(x, shape, 3, shape[1] * shape[2])
    table = options("DepthwiseConv2D", depthMultiplier=multiplier, **c.window())
    c.add(op, [x, weights, bias], [y], table)


@case("CONV_3D", dtypes=FLOAT)
def convolution_3d(c, op):
    x = c.operand([1, 6, 7, 8, 2])
    weights, bias, y = c.weights_and_bias(x, [*c.shape(3, 3), 2, 3], 4, 1)
    table = options(
        "Conv3D", strideD=c.between(1, 2), dilationDFactor=c.between(1, 2), **c.window()
    )
    c.add(op, [x, weights, bias], [y], table)


@case("TRANSPOSE_CONV")
def transposed_convolution(c, op):
    batch, *plane, depth = shape = c.shape(4)
    x, kernel, strides, outputs = c.operand(shape), c.shape(2, 4), c.shape(2, 3), c.between(1, 5)
    weights, bias, y = c.weights_and_bias(x, [outputs, *kernel, depth], 0, depth)
    padding = c.choice([SAME, VALID])
    sizes = [
        (size - 1) * stride + (1 if padding == SAME else taps) + c.between(0, stride - 1)
        for size, taps, stride in zip(plane, kernel, strides, strict=True)
    ]
    c.subgraph.tensors[y].shape = result = [batch, *sizes, outputs]
    stated = c.constant(result)
    if c.flag():
        stated = c.add("RESHAPE", [stated, c.constant([4])], [c.tensor([4], "int32")])
    fields = {"strideH": strides[0], "strideW": strides[1], "padding": padding, **c.activation()}
    c.add(op, [stated, weights, x, bias], [y], options("TransposeConv", **fields))


@case("FULLY_CONNECTED")
def fully_connected(c, op):
    shape, keeps = c.shape(), c.flag()
    depth = shape[-1] if keeps else math.prod(shape[c.between(0, len(shape) - 1) :])
    x = c.operand(shape)
    weights, bias, y = c.weights_and_bias(x, [c.between(1, 40), depth], 0, depth)
    table = options("FullyConnected", keepNumDims=keeps, **c.activation())
    c.add(op, [x, weights, c.choice([bias, bias, -1])], [y], table)


@case("BATCH_MATMUL", dtypes=("float32", "int8"))
def batch_matmul(c, op):
    (rows, depth, columns), flips = c.shape(3, 12), (c.flag(), c.flag())
    batch = c.shape(2, 3)
    a = c.operand([*batch, *[rows, depth][:: -1 if flips[0] else 1]])
    b = c.operand([*batch[c.between(0, 2) :], *[depth, columns][:: -1 if flips[1] else 1]])
    c.add(op, [a, b], [c.result(0.5)], options("BatchMatMul", adjX=flips[0], adjY=flips[1]))


@case("AVERAGE_POOL_2D", "MAX_POOL_2D")
@case("L2_POOL_2D", dtypes=FLOAT)
def pool(c, op):
    same = c.quantization()
    kernel = {"filterHeight": c.between(1, 5), "filterWidth": c.between(1, 5)}
    table = options("Pool2D", **kernel, **c.window(dilated=False))
    c.add(op, [c.operand(c.image(), **same)], [c.result(**same)], table)


@case("ADD", "SUB", "MUL")
@case("DIV", dtypes=FLOAT)
def fused_arithmetic(c, op):
    operands = [c.operand(shape, positive=op == "DIV") for shape in c.broadcastable()]
    c.add(op, operands, [c.result(0.06)], options(op.title(), **c.activation()))


@case("SQUARED_DIFFERENCE", dtypes=("float32", "int8"))
@case("POW", dtypes=FLOAT)
def binary(c, op):
    operands = [c.operand(shape, positive=True) for shape in c.broadcastable()]
    c.add(op, operands, [c.result(0.2)])


@case("MAXIMUM", "MINIMUM")
def extremum(c, op):
    same = c.quantization() if c.flag() else {}
    c.add(op, [c.operand(shape, **same) for shape in c.broadcastable()], [c.result(**same)])


@case("ADD_N", dtypes=FLOAT)
def add_many(c, op):
    shape = c.shape()
    c.add(op, [c.operand(shape) for _ in range(c.between(2, 4))], [c.result()])


@case("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH")
@case("ABS", "ELU", "EXP", dtypes=("float32", "int8"))
@case("SIN", "COS", "ROUND", "SIGN", dtypes=FLOAT)
@case("NEG", "CEIL", "FLOOR", "SQUARE", "ZEROS_LIKE", "LOG_SOFTMAX", dtypes=FLOAT)
def unary(c, op):
    c.add(op, [c.operand([2, 20, 30])], [c.result()])


@case("LOG", "SQRT", "RSQRT", dtypes=FLOAT)
def unary_of_positives(c, op):
    c.add(op, [c.operand(c.shape(), positive=True)], [c.result()])


@case("L2_NORMALIZATION", dtypes=FLOAT)
def l2_normalization(c, op):
    c.add(op, [c.operand(c.shape())], [c.result()], options("L2Norm"))


def unit_range(c, low):
    if not c.quantized:
        return {}
    return {"scale": (1 - low) / 256, "zero_point": np.iinfo(c.dtype).min - 128 * low}


@case("LOGISTIC", "TANH")
def squashing(c, op):
    c.add(op, [c.operand([2, 20, 30])], [c.result(**unit_range(c, -1 if op == "TANH" else 0))])


@case("SOFTMAX")
def softmax(c, op):
    x = c.operand([*c.shape(c.between(1, 3)), c.between(1, 40)], **c.quantization(0.08))
    table = options("Softmax", beta=c.choice([1.0, 1.0, 0.5, 2.3]))
    c.add(op, [x], [c.result(**unit_range(c, 0))], table)


@case("LEAKY_RELU")
def leaky_relu(c, op):
    table = options("LeakyRelu", alpha=c.choice([0.1, 0.2, 0.01, 1.5, 0.0]))
    c.add(op, [c.operand([2, 20, 30])], [c.result()], table)


@case("PRELU")
def prelu(c, op):
    shape = c.image()
    slope = c.constant(c.data([1, 1, shape[-1]]), **c.quantization(0.004))
    c.add(op, [c.operand(shape), slope], [c.result()])


@case("QUANTIZE")
def quantize(c, op):
    dtype, scale = c.choice(QUANTIZED), c.step()
    x = c.operand([2, 20, 30])
    if not c.quantized:
        (data,) = c.feed.values()
        data[0] = np.rint(data[0] / scale * 2) * scale / 2
    c.add(op, [x], [c.tensor((), dtype, scale, c.between(0, 127))])


@case("DEQUANTIZE", dtypes=(*QUANTIZED, "float16"))
def dequantize(c, op):
    c.add(op, [c.operand(c.shape())], [c.tensor()])


@case("CAST")
def cast(c, op):
    targets = [("float32",), ("int32",), ("int64",), ("bool",), ("uint8",), ("uint8", 0.5, 3)]
    c.add(op, [c.operand(c.shape(), positive=True)], [c.tensor((), *c.choice(targets))])


@case("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
def reduction(c, op):
    shape, same = c.shape(c.choice([2, 3, 4, 4]), 9), c.quantization()
    axes = c.choice(
        [[c.axis(len(shape)) for _ in range(c.between(1, 3))], [1, 2][: len(shape) - 1]]
    )
    y = c.result(**same) if op.startswith("REDUCE") or c.flag() else c.result()
    operands = [c.operand(shape, **same), c.constant(axes)]
    # Whole numbers sum exactly in any order, and a single result has no range to be judged by.
    c.feed = {name: np.rint(data).astype(data.dtype) for name, data in c.feed.items()}
    c.add(op, operands, [y], options("Reducer", keepDims=c.flag()))


@case("REDUCE_PROD", dtypes=FLOAT)
def product(c, op):
    operands = [c.operand([3, 2, 4]), c.constant([c.axis(3)])]
    c.add(op, operands, [c.result()], options("Reducer", keepDims=c.flag()))


@case("ARG_MAX", "ARG_MIN")
def position(c, op):
    shape, (dtype, code) = c.shape(), c.choice([("int32", 2), ("int64", 4)])
    table = options(op.title().replace("_", ""), outputType=code)
    c.add(op, [c.operand(shape), c.constant([c.axis(len(shape))])], [c.tensor((), dtype)], table)


@case("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(c, op):
    same, mode = c.quantization(), c.choice([{}, {"alignCorners": 1}, {"halfPixelCenters": 1}])
    x = c.operand([c.between(1, 2), *c.shape(2, 30), c.between(1, 5)], **same)
    table = options(op.title().replace("_", ""), **mode)
    c.add(op, [x, c.constant(c.shape(2, 50))], [c.result(**same)], table)


@case("CONCATENATION")
def concatenation(c, op):
    shape = c.shape()
    axis, same = c.axis(len(shape)), c.quantization() if c.dtype == "int8" or c.flag() else {}
    parts = []
    for _ in range(c.between(1, 3)):
        shape[axis] = c.between(1, 9)
        parts.append(c.operand(list(shape), **same))
    c.add(op, parts, [c.result(**same)], options("Concatenation", axis=axis))


@case("PACK")
def pack(c, op):
    shape, same, count = c.shape(), c.quantization(), c.between(1, 3)
    table = options("Pack", valuesCount=count, axis=c.axis(len(shape) + 1))
    c.add(op, [c.operand(shape, **same) for _ in range(count)], [c.result(**same)], table)


def moved(c, op, shape, *operands, table=None, outputs=1, data_position=0):
    same = c.quantization()
    inputs = [c.constant(operand) for operand in operands]
    inputs.insert(data_position, c.operand(shape, **same))
    c.add(op, inputs, [c.result(**same) for _ in range(outputs)], table)


@case("PAD", "PADV2")
def pad(c, op):
    shape, same = c.shape(), c.quantization()
    pads = c.constant([[c.between(0, 3), c.between(0, 3)] for _ in shape])
    fill = [c.constant(c.data([1]), **same)] if op == "PADV2" else []
    c.add(op, [c.operand(shape, **same), pads, *fill], [c.result(**same)])


@case("MIRROR_PAD")
def mirror_pad(c, op):
    shape = c.shape()
    pads = [[c.between(0, size - 1), c.between(0, size - 1)] for size in shape]
    moved(c, op, shape, pads, table=options("MirrorPad", mode=c.between(0, 1)))


@case("RESHAPE")
def reshape(c, op):
    shape = c.shape()
    target = c.random.sample([-1, *shape[1:]], len(shape))
    if c.flag():
        moved(c, op, shape, target)
    else:
        moved(c, op, shape, table=options("Reshape", newShape=target))


@case("SQUEEZE")
def squeeze(c, op):
    table = options("Squeeze", squeezeDims=c.choice([[], [0], [-2], [0, 2]]))
    moved(c, op, [1, c.between(1, 4), 1, 3], table=table)


@case("EXPAND_DIMS")
def expand_dims(c, op):
    shape = c.shape()
    moved(c, op, shape, c.axis(len(shape) + 1))


@case("TRANSPOSE")
def transpose(c, op):
    shape = c.shape()
    moved(c, op, shape, c.random.sample(range(len(shape)), len(shape)))


@case("BROADCAST_TO")
def broadcast_to(c, op):
    shape = c.shape()
    moved(c, op, [c.choice([size, 1]) for size in shape], [2, *shape])
    c.model.operatorCodes[0].version = 2  # LiteRT has no first version.


@case("TILE")
def tile(c, op):
    shape = c.shape()
    moved(c, op, shape, c.shape(len(shape), 3))


@case("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def space_and_depth(c, op):
    block = c.between(1, 3)
    factors = [1, 1, 1, block**2] if op == "DEPTH_TO_SPACE" else [1, block, block, 1]
    table = options(op.title().replace("_", ""), blockSize=block)
    moved(c, op, np.multiply(c.shape(4, 3), factors), table=table)


@case("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND")
def space_and_batch(c, op):
    block, margins, shape = c.shape(2, 3), c.generator.integers(0, 3, (2, 2)), np.add(c.shape(4), 4)
    if op == "SPACE_TO_BATCH_ND":
        shape[1:3] = shape[1:3] * block - margins.sum(axis=1)
    else:
        shape[0] = c.between(1, 2) * math.prod(block)
    moved(c, op, shape, block, margins.tolist())


@case("FILL", dtypes=("float32", "int8"))
def fill(c, op):
    moved(c, op, [], c.shape(), data_position=1)


@case("REVERSE_V2")
def reverse(c, op):
    shape = c.shape()
    moved(c, op, shape, [c.axis(len(shape))])


@case("GATHER")
def gather(c, op):
    shape = c.shape()
    axis = c.axis(len(shape))
    indices = c.generator.integers(0, shape[axis], c.shape(2, 3)[c.between(0, 2) :], np.int32)
    moved(c, op, shape, indices, table=options("Gather", axis=axis))


@case("SPLIT")
def split(c, op):
    shape, parts = c.shape(), c.between(1, 3)
    axis = c.axis(len(shape))
    shape[axis] *= parts
    table = options("Split", numSplits=parts)
    moved(c, op, shape, axis, table=table, outputs=parts, data_position=1)


@case("SPLIT_V")
def split_by_sizes(c, op):
    shape, sizes = c.shape(), c.shape()
    axis = c.axis(len(shape))
    shape[axis] = sum(sizes)
    if c.flag():
        sizes[c.axis(len(sizes))] = -1
    table = options("SplitV", numSplits=len(sizes))
    moved(c, op, shape, sizes, axis, table=table, outputs=len(sizes))


@case("UNPACK")
def unpack(c, op):
    shape = c.shape()
    axis = c.axis(len(shape))
    moved(c, op, shape, table=options("Unpack", num=shape[axis], axis=axis), outputs=shape[axis])


@case("SLICE")
def take_slice(c, op):
    shape = c.shape()
    begin = [c.between(0, size - 1) for size in shape]
    sizes = [c.choice([-1, c.between(1, n - at)]) for n, at in zip(shape, begin, strict=True)]
    moved(c, op, shape, begin, sizes)


@case("STRIDED_SLICE")
def strided_slice(c, op):
    shape = c.shape(c.between(1, 4), 7)
    entries = [(c.choice(["slice", "slice", "shrinkAxis"]), size) for size in shape]
    if c.flag():
        start = c.between(0, len(entries) - 1)
        entries[start : start + c.between(1, 2)] = [("ellipsis", 1)]
    if c.flag():
        entries.insert(c.between(0, len(entries)), ("newAxis", 1))
    masks = dict.fromkeys(["begin", "end", "ellipsis", "newAxis", "shrinkAxis"], 0)
    bounds = []
    for entry, (kind, size) in enumerate(entries):
        if kind == "slice":
            bounds.append((c.axis(size), c.axis(size + 1), c.choice([1, 1, 2, -1, -2])))
            masks["begin"] |= c.flag() << entry
            masks["end"] |= c.flag() << entry
        else:
            index = c.axis(size)
            bounds.append((index, index + 1, 1))
            masks[kind] |= 1 << entry
    table = options("StridedSlice", **{f"{kind}Mask": mask for kind, mask in masks.items()})
    moved(c, op, shape, *map(list, zip(*bounds, strict=True)), table=table)


@case("SHAPE")
def shape_of(c, op):
    dtype, code = c.choice([("int32", 2), ("int64", 4)])
    c.add(op, [c.operand(c.shape())], [c.tensor((), dtype)], options("Shape", outType=code))


@case("RANK")
def rank(c, op):
    c.add(op, [c.operand(c.shape())], [c.tensor((), "int32")])
