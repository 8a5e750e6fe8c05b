"""One-operator ONNX models with random shapes and attributes, in each opset's own form."""

import math
import random

import numpy as np
from onnx import TensorProto

from tests.support.onnx_models import OnnxBuilder

NEWEST = 24
CASES = {}
QUANTIZED_CASES = {}


class Case(OnnxBuilder):
    """A builder that draws its options and its feed from one seed."""

    def __init__(self, opset, seed):
        super().__init__(opset, seed)
        self.opset, self.random = opset, random.Random(seed)
        self.choice, self.between = self.random.choice, self.random.randint
        self.feed = {}

    def flag(self):
        return self.between(0, 1)

    def shape(self, rank=None, largest=6):
        return [self.between(1, largest) for _ in range(rank or self.between(1, 4))]

    def image(self, rank=None, channels=None):
        plane = [self.between(7, 12) for _ in range(rank or self.choice([1, 2, 2, 3]))]
        return [self.between(1, 2), channels or self.between(1, 5), *plane]

    def axis(self, rank):
        return self.between(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank):
        chosen = self.random.sample(range(rank), self.between(1, rank))
        return [axis - rank * self.flag() * (self.opset >= 11) for axis in chosen]

    def data(self, shape, dtype="float32", positive=False):
        if np.dtype(dtype).itemsize == 1:
            limits = np.iinfo(dtype)
            return self.generator.integers(limits.min, limits.max, shape, dtype, True)
        numbers = self.generator.standard_normal(shape) * (3 if "float" in dtype else 30)
        return np.asarray(np.abs(numbers) + 1 if positive else numbers, dtype)

    def operand(self, shape, dtype="float32", positive=False):
        name = self.input(f"x{len(self.feed)}", shape, dtype)
        self.feed[name] = self.data(shape, dtype, positive)
        return name

    def some(self, **attributes):
        """Leave attributes out at random, to try their defaults."""
        return {name: value for name, value in attributes.items() if self.random.random() < 0.7}

    def add_listed(self, op, x, since, attributes=(), outputs=1, **lists):
        """Add an operator whose lists were attributes before the opset `since`, then inputs."""
        inputs = []
        if self.opset >= since:
            inputs, lists = list(lists.values()), {}
        return self.add(op, x, *inputs, outputs=outputs, **lists, **dict(attributes))

    def window(self, kernel, dilated=True):
        attributes = self.some(strides=self.shape(len(kernel), 3))
        if self.flag():
            # ONNX Runtime crops where a stride makes the padding negative; the standard does not.
            strides = attributes.get("strides", kernel)
            attributes["strides"] = list(map(min, strides, kernel))
            return {**attributes, "auto_pad": self.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
        if dilated:
            attributes |= self.some(dilations=self.shape(len(kernel), 2))
        return attributes | self.some(pads=[self.between(0, taps - 1) for taps in kernel * 2])

    def broadcastable(self):
        shape = self.shape()
        other = [self.choice([size, 1]) for size in shape][self.between(0, len(shape)) :]
        return self.random.sample([shape, other], 2)

    def parameters(self, dtype, typical=0.03, count=()):
        """A scale and a zero point."""
        scale = np.float32(typical * self.generator.uniform(0.5, 2, count))
        middle = 128 if dtype == "uint8" else 0
        return scale, np.full(count, middle + (0 if count else self.between(-40, 40)), dtype)

    def quantized(self, shape, dtype):
        return self.operand(shape, dtype), *self.parameters(dtype)


def case(*ops, opsets=(7, NEWEST), table=CASES):
    def register(build):
        table.update({(op, opset): build for op in ops for opset in opsets})
        return build

    return register


@case("Conv", opsets=(7, 11, NEWEST))
def convolution(c, op):
    group, depth = c.between(1, 3), c.between(1, 3)
    shape = c.image(channels=group * depth)
    kernel, outputs = c.shape(len(shape) - 2, 4), group * c.between(1, 3)
    bias = c.choice([None, c.weights(outputs)])
    attributes = c.window(kernel) | c.some(kernel_shape=kernel)
    c.add(op, c.operand(shape), c.weights(outputs, depth, *kernel), bias, group=group, **attributes)


@case("ConvTranspose", opsets=(7, NEWEST))
def transposed_convolution(c, op):
    group, depth, outputs = c.shape(3, 3)
    shape = c.image(channels=group * depth)
    kernel = c.shape(len(shape) - 2, 4)
    attributes = c.window(kernel)
    strides = attributes.get("strides", [1] * len(kernel))
    if attributes.get("auto_pad") == "VALID":
        del attributes["auto_pad"]
        attributes["output_shape"] = np.multiply(shape[2:], strides).tolist()
    elif "auto_pad" not in attributes:
        attributes |= c.some(output_padding=[c.between(0, stride - 1) for stride in strides])
    weights, bias = c.weights(group * depth, outputs, *kernel), c.weights(group * outputs)
    c.add(op, c.operand(shape), weights, c.choice([None, bias]), group=group, **attributes)


@case("DepthToSpace", "SpaceToDepth", opsets=(7, 13))
def space_and_depth(c, op):
    block = c.between(1, 3)
    factors = [1, block**2, 1, 1] if op == "DepthToSpace" else [1, 1, block, block]
    mode = c.some(mode="CRD") if op == "DepthToSpace" and c.opset >= 11 else {}
    c.add(op, c.operand(np.multiply(c.shape(4, 3), factors).tolist()), blocksize=block, **mode)


@case("InstanceNormalization")
def instance_normalization(c, op):
    shape = c.image()
    c.add(op, c.operand(shape), c.data(shape[1]), c.data(shape[1]), **c.some(epsilon=0.1))


@case("LayerNormalization", opsets=(17,))
def layer_normalization(c, op):
    shape = c.image()
    axis = c.axis(len(shape))
    scale, bias = c.data(shape[axis:]), c.choice([None, c.data(shape[axis:])])
    c.add(op, c.operand(shape), scale, bias, axis=axis, **c.some(epsilon=0.1))


@case("MaxPool", "AveragePool", opsets=(7, 10, 19, NEWEST))
def pool(c, op):
    shape = c.image()
    kernel = c.shape(len(shape) - 2, 4)
    attributes = c.window(kernel, dilated=c.opset >= (10 if op == "MaxPool" else 19))
    if c.opset >= 10 and "auto_pad" not in attributes:
        attributes["ceil_mode"] = c.flag()
    if op == "AveragePool":
        attributes |= c.some(count_include_pad=c.flag())
    c.add(op, c.operand(shape), kernel_shape=kernel, **attributes)


@case("GlobalAveragePool", "GlobalMaxPool")
def global_pool(c, op):
    c.add(op, c.operand(c.image()))


@case("BatchNormalization", opsets=(7, 9, 15))
def batch_normalization(c, op):
    shape = c.shape(c.between(2, 5))
    parameters = [c.data(shape[1], positive=position == 3) for position in range(4)]
    c.add(op, c.operand(shape), *parameters, **c.some(epsilon=0.1, momentum=0.5))


@case("Gemm")
def gemm(c, op):
    (rows, depth, columns), flips = c.shape(3, 9), {"transA": c.flag(), "transB": c.flag()}
    a = c.operand([rows, depth][:: -1 if flips["transA"] else 1])
    b = c.weights(*[depth, columns][:: -1 if flips["transB"] else 1])
    bias = c.data(c.choice([[], [columns], [rows, 1], [rows, columns]]))
    bias = None if c.opset >= 11 and c.flag() else bias
    c.add(op, a, b, bias, **flips, **c.some(alpha=0.7, beta=-1.5))


@case("MatMul")
def matmul(c, op):
    (rows, depth, columns), (left, right) = c.shape(3), c.broadcastable()
    a = c.choice([[depth], [*left, rows, depth], [*left, rows, depth]])
    b = c.choice([[depth], [*right, depth, columns], [depth, columns]])
    c.add(op, c.operand(a), c.operand(b))


@case("Softmax", "LogSoftmax", opsets=(7, 11, 13))
def softmax(c, op):
    shape = c.shape(c.between(2, 4))
    x = c.operand(shape)
    c.add(op, c.add("Neg", x) if c.flag() else x, **c.some(axis=c.axis(len(shape))))


@case("Add", "Sub", "Mul", "Div")
def arithmetic(c, op):
    (a, b), dtype = c.broadcastable(), c.choice(["float32", "float32", "int32", "int64"])
    c.add(op, c.operand(a, dtype), c.operand(b, dtype, positive=op == "Div"))


@case("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Where", opsets=(12, NEWEST))
def selection(c, op):
    a, b = (c.add("Sign", c.operand(shape)) for shape in c.broadcastable())
    operands = (c.add("Equal", a, b), c.operand([1]), b) if op == "Where" else (a, b)
    c.add(op, *operands)


@case("Range", opsets=(11, NEWEST))
def number_range(c, op):
    dtype, direction = c.choice([np.float32, np.int32, np.int64]), c.choice([1, -1])
    numbers = np.multiply([c.between(-5, 5), c.between(6, 20), c.choice([1, 2.5, 3])], direction)
    steps = c.add(op, *(np.array(number, dtype) for number in numbers))
    c.add("Add", c.operand([1], np.dtype(dtype).name), steps)


@case("Pow")
def power(c, op):
    a, b = c.broadcastable()
    exponent = c.generator.integers(-2, 4, b) if c.opset >= 12 and c.flag() else c.data(b) / 4
    c.add(op, c.operand(a, positive=True), exponent)


@case("Sum", "Mean", "Max", "Min", opsets=(8, NEWEST))
def variadic(c, op):
    shapes = c.broadcastable() * 2
    c.add(op, *map(c.operand, shapes[: c.between(1, 4)]))


@case("Abs", "Neg", "Ceil", "Floor", "Exp", "Relu", "Sigmoid", "Tanh", "Identity", "Dropout")
@case("Sin", "Cos", "Softplus", "Softsign", "Size")
@case("Erf", opsets=(9, NEWEST))
@case("HardSwish", "Mish", "Round", "Sign", opsets=(18, NEWEST))
def unary(c, op):
    c.add(op, c.operand(c.shape()))


@case("Gelu", opsets=(20, NEWEST))
def gelu(c, op):
    c.add(op, c.operand(c.shape()), **c.some(approximate=c.choice(["none", "tanh"])))


@case("Log", "Sqrt", "Reciprocal")
def unary_of_positives(c, op):
    c.add(op, c.operand(c.shape(), positive=True))


@case("LeakyRelu", "Elu", "Selu", "HardSigmoid")
@case("Swish", opsets=(24,))
def parametric(c, op):
    others = {"HardSigmoid": {"beta": 0.4}, "Selu": {"gamma": 1.2}}.get(op, {})
    c.add(op, c.operand(c.shape()), **c.some(alpha=0.3, **others))


@case("PRelu")
def prelu(c, op):
    shape = c.image(2)
    c.add(op, c.operand(shape), c.data(c.choice([[1], [shape[1], 1, 1], shape[-1:]])))


@case("Clip", opsets=(7, 11, NEWEST))
def clip(c, op):
    low, high = c.choice([None, -1.5, 0.0]), c.choice([None, 2.0])
    c.add_listed(op, c.operand(c.shape()), since=11, min=low, max=high)


@case("Cast")
def cast(c, op):
    x = c.operand(c.shape(), c.choice(["float32", "int32", "uint8"]), positive=True)
    types = ["FLOAT", "FLOAT16", "DOUBLE", "INT32", "INT64", "UINT8", "BOOL"]
    c.add(op, x, to=getattr(TensorProto, c.choice(types)))


@case("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", opsets=(7, 11, 13, 18))
def reduction(c, op):
    shape, since = c.shape(), 13 if op == "ReduceSum" else 18
    attributes = c.some(keepdims=c.flag())
    if c.opset >= since:
        attributes |= c.some(noop_with_empty_axes=c.flag())
    axes = c.choice([None, c.axes(len(shape)), c.axes(len(shape))])
    # Whole numbers sum exactly in any order, and a single result has no range to be judged by.
    c.add_listed(op, c.add("Floor", c.operand(shape)), since, attributes, axes=axes)


@case("ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare", opsets=(13, 18))
@case("ReduceLogSum", "ReduceLogSumExp", opsets=(13, 18))
def inexact_reduction(c, op):
    x = c.operand([3, 2, 4, 5], positive=op == "ReduceLogSum")
    c.add_listed(op, x, 18, c.some(keepdims=c.flag()), axes=c.axes(4)[:2])


@case("ArgMax", "ArgMin")
def position(c, op):
    shape = c.shape()
    attributes = c.some(axis=c.axis(len(shape)), keepdims=c.flag())
    if c.opset >= 12:
        attributes |= c.some(select_last_index=c.flag())
    c.add(op, c.add("Floor", c.operand(shape)), **attributes)


@case("Reshape", opsets=(7, 14, NEWEST))
def reshape(c, op):
    shape = c.shape(3)
    target = c.choice([[0, -1], [-1], [shape[2], 0, shape[0]], [1, math.prod(shape), 1]])
    c.add(op, c.operand(shape), target)


@case("Flatten")
def flatten(c, op):
    shape = c.shape()
    c.add(op, c.operand(shape), **c.some(axis=c.choice([c.axis(len(shape)), len(shape)])))


@case("Squeeze", opsets=(7, 11, 13))
def squeeze(c, op):
    axes = c.choice([None, [0], [2, 0], [-2 if c.opset >= 11 else 2]])
    c.add_listed(op, c.operand([1, c.between(1, 3), 1, 4]), since=13, axes=axes)


@case("Unsqueeze", opsets=(7, 11, 13))
def unsqueeze(c, op):
    axes = c.axes(4)
    c.add_listed(op, c.operand([2, 3, 4][: 4 - len(axes)]), since=13, axes=axes)


@case("Transpose")
def transpose(c, op):
    shape = c.shape()
    c.add(op, c.operand(shape), **c.some(perm=c.random.sample(range(len(shape)), len(shape))))


@case("Expand", opsets=(8, NEWEST))
def expand(c, op):
    shape, target = c.broadcastable()
    c.add(op, c.operand(shape), np.array(target, np.int64))


@case("Tile")
def tile(c, op):
    shape = c.shape()
    c.add(op, c.operand(shape), c.shape(len(shape), 3))


@case("Shape", opsets=(7, 15))
def shape_of(c, op):
    bounds = c.some(start=c.between(-5, 5), end=c.between(-5, 5)) if c.opset >= 15 else {}
    c.add(op, c.operand(c.shape()), **bounds)


@case("ConstantOfShape", opsets=(9, NEWEST))
def constant_of_shape(c, op):
    value = c.data([1], c.choice(["float32", "int64"]))
    c.add(op, c.add("Shape", c.operand(c.shape())), **c.some(value=value))


@case("Constant", opsets=(13,))
def constant(c, op):
    forms = {"value": c.data([2]), "value_float": 1.5, "value_floats": [1.0, 2.0]}
    forms |= {"value_int": 3, "value_ints": [4, 5]}
    form = c.choice(list(forms))
    value = c.add(op, **{form: forms[form]})
    c.add("Add", c.operand([3, 2], "int64" if "int" in form else "float32"), value)


@case("Concat")
def concat(c, op):
    shape, parts = c.shape(), []
    axis = c.axis(len(shape))
    for _ in range(c.between(1, 4)):
        shape[axis] = c.between(0, 4)
        parts.append(c.operand(list(shape)))
    c.add(op, *parts, axis=axis)


@case("Gather")
def gather(c, op):
    shape = c.shape()
    axis = c.axis(len(shape))
    indices = c.generator.integers(-shape[axis], shape[axis], c.shape(2, 3)[c.between(0, 2) :])
    c.add(op, c.operand(shape), np.asarray(indices), axis=axis)


@case("Slice", opsets=(7, 10, NEWEST))
def take_slice(c, op):
    shape = c.shape()
    axes = c.axes(len(shape))
    starts, ends = ([c.choice([c.between(-8, 8), 2**62, -(2**62)]) for _ in axes] for _ in "se")
    lists = {"starts": starts, "ends": ends, "axes": c.choice([axes, axes, None])}
    if c.opset >= 10 and c.flag():
        lists["steps"] = [c.choice([1, 2, -1, -3]) for _ in axes]
    c.add_listed(op, c.operand(shape), since=10, **lists)


@case("Split", opsets=(7, 11, 13, 18))
def split(c, op):
    shape, sizes = c.shape(), c.shape()
    attributes, count = {"axis": c.axis(len(shape))}, len(sizes)
    shape[attributes["axis"]] = sum(sizes)
    if c.flag():
        shape[attributes["axis"]], sizes = 3 * count - c.flag() * (c.opset >= 18), None
        attributes |= {"num_outputs": count} if c.opset >= 18 else {}
    c.add_listed(op, c.operand(shape), 13, attributes, outputs=count, split=sizes)


@case("Pad", opsets=(7, 11, 19))
def pad(c, op):
    shape = [size + 2 for size in c.shape()]
    mode = c.choice(["constant", "reflect", "edge", "wrap"][: 4 if c.opset >= 19 else 3])
    axes = c.axes(len(shape)) if c.opset >= 18 and c.flag() else None
    pads = [c.between(-(mode == "constant"), 2) for _ in range(2 * len(axes or shape))]
    lists = {"pads": pads, "value": c.choice([None, 1.5])} | ({"axes": axes} if axes else {})
    c.add_listed(op, c.operand(shape), 11, {"mode": mode}, **lists)


@case("Upsample", opsets=(7, 9))
@case("Resize", opsets=(10,))
def early_resize(c, op):
    factors = [1.0, 1.5, 2.0, 3.0] + [0.5, 0.6] * (op == "Resize")
    scales = [1.0, 1.0, c.choice(factors), c.choice(factors)]
    mode = c.some(mode=c.choice(["nearest", "linear"]))
    c.add_listed(op, c.operand(c.image(2)), 9, mode, scales=scales)


@case("Resize", opsets=(11, 13, 19))
def resize(c, op):
    shape = c.image(2)
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    coordinates += {11: ["tf_half_pixel_for_nn"], 19: ["half_pixel_symmetric"]}.get(c.opset, [])
    attributes = c.some(
        mode=c.choice(["nearest", "linear"]),
        coordinate_transformation_mode=c.choice(coordinates),
        nearest_mode=c.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    )
    scales = [1.0, 1.0, *c.random.choices([0.5, 0.6, 1.0, 1.5, 2.0, 2.3, 4.0], k=2)]
    sizes = [*shape[:2], *c.shape(2, 24)]
    if c.opset >= 18 and c.flag():
        attributes["axes"], scales, sizes = [3, 2], scales[2:], sizes[2:]
    absent = np.zeros(0, np.float32) if c.opset < 13 else None
    target = [scales] if c.flag() else [absent, sizes]
    c.add(op, c.operand(shape), absent, *target, **attributes)


@case("QuantizeLinear", "DequantizeLinear", opsets=(10, 13, NEWEST))
def conversion(c, op):
    shape, dtype = c.shape(), c.choice(["int8", "uint8"])
    attributes = {"axis": c.axis(len(shape))} if c.opset >= 13 and c.flag() else {}
    count = (shape[attributes["axis"]],) if attributes else ()
    scale, zero_point = c.parameters(dtype, count=count)
    x = c.operand(shape, dtype if op == "DequantizeLinear" else "float32")
    c.add(op, x, scale, c.choice([zero_point, zero_point, None]), **attributes)


def quantized_case(*ops):
    return case(*ops, opsets=(13,), table=QUANTIZED_CASES)


def add_microsoft(c, op, *inputs, **attributes):
    return c.add(op, *inputs, domain="com.microsoft", **attributes)


def weights_and_parameters(c, shape, channels):
    """With 7 bits, no kernel of ONNX Runtime saturates."""
    return c.data(shape, "int8") // 2, *c.parameters("int8", 0.01, (c.choice([1, channels]),))


@quantized_case("QLinearConv")
def quantized_convolution(c, op):
    dtype, group, depth, kernel = c.choice(["int8", "uint8"]), *c.shape(2, 3), c.shape(2, 3)
    outputs = group * c.between(1, 4)
    x = c.quantized(c.image(2, group * depth), dtype)
    weights = weights_and_parameters(c, [outputs, depth, *kernel], outputs)
    bias = c.choice([None, c.data([outputs], "int32") * 50])
    c.add(op, *x, *weights, *c.parameters(dtype), bias, group=group, **c.window(kernel))


@quantized_case("QLinearMatMul")
def quantized_matmul(c, op):
    dtype, shape, columns = c.choice(["int8", "uint8"]), c.shape(c.between(2, 4)), c.between(1, 9)
    weights = weights_and_parameters(c, [shape[-1], columns], columns)
    c.add(op, *c.quantized(shape, dtype), *weights, *c.parameters(dtype))


@quantized_case("QGemm")
def quantized_gemm(c, op):
    (rows, depth, columns), flip = c.shape(3, 9), c.flag()
    weights = weights_and_parameters(c, [depth, columns][:: -1 if flip else 1], columns)
    bias = c.choice([None, c.data([columns], "int32") * 50])
    output = c.parameters("uint8") if c.flag() else ()
    x, alpha = c.quantized([rows, depth], "uint8"), c.choice([1.0, 1.0, 0.5])
    add_microsoft(c, op, *x, *weights, bias, *output, transB=flip, alpha=alpha)


@quantized_case("QLinearAdd", "QLinearMul")
def quantized_arithmetic(c, op):
    dtype, (a, b) = c.choice(["int8", "uint8"]), c.broadcastable()
    add_microsoft(c, op, *c.quantized(a, dtype), *c.quantized(b, dtype), *c.parameters(dtype, 0.06))


@quantized_case("QLinearSigmoid", "QLinearLeakyRelu")
def quantized_activation(c, op):
    dtype, attributes = c.choice(["int8", "uint8"]), {"alpha": 0.2} if "Leaky" in op else {}
    add_microsoft(c, op, *c.quantized(c.shape(), dtype), *c.parameters(dtype, 0.01), **attributes)


@quantized_case("QLinearSoftmax")
def quantized_softmax(c, op):
    shape, output = c.shape(3), (np.float32(1 / 256), np.uint8(0))
    attributes = {"axis": c.axis(3), "opset": c.choice([11, 13])}
    add_microsoft(c, op, *c.quantized(shape, "uint8"), *output, **attributes)


@quantized_case("QLinearGlobalAveragePool", "QLinearAveragePool")
def quantized_pool(c, op):
    dtype, attributes = c.choice(["int8", "uint8"]), {"channels_last": c.flag()}
    if "Global" not in op:
        kernel = c.shape(2, 3)
        attributes |= {"kernel_shape": kernel, "count_include_pad": c.flag()}
        attributes |= {"strides": c.shape(2, 2), "pads": [taps // 2 for taps in kernel] * 2}
    add_microsoft(c, op, *c.quantized([2, 7, 8, 9], dtype), *c.parameters(dtype), **attributes)


@quantized_case("QLinearConcat")
def quantized_concat(c, op):
    dtype, shape = c.choice(["int8", "uint8"]), c.shape()
    parts = [item for _ in range(c.between(1, 3)) for item in c.quantized(shape, dtype)]
    add_microsoft(c, op, *c.parameters(dtype), *parts, axis=c.axis(len(shape)))
