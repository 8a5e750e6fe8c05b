"""More one-operator models: other types, computed operands, and the operators that ONNX lacks.

The cases of `random_operators` can all be written as ONNX, which other tests rely on.
"""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.support.tflite_models import options
from tests.tflite_frontend.random_operators import CASES, Case, moved

FLOAT, BYTES, WHOLE, TRUTH = ("float32",), ("int8", "uint8"), ("int32", "int64"), ("bool",)
SIGNED, QUANTIZED = ("int8", "int16"), (*BYTES, "int16")
NUMBERS = FLOAT + QUANTIZED + WHOLE
COMPUTED = ("computed",)
"""float32, with every list of integers as an input of the model."""
PLAIN = ("plain int8", "plain uint8", "plain int16")
"""Without a scale."""

EXTENDED_CASES = {}


class ExtendedCase(Case):
    def __init__(self, variant, seed):
        """A variant is a type, after a word that sets it apart from another case, if need be."""
        self.computes = variant == "computed"
        super().__init__("float32" if self.computes else variant.split()[-1], seed)
        self.quantized = self.dtype in QUANTIZED and not variant.startswith("plain")

    def constant(self, data, **quantization):
        if self.computes and np.asarray(data).dtype.kind == "i":
            return self.given(np.int32(data))
        return super().constant(data, **quantization)

    def given(self, data, **quantization):
        index = self.input(data.shape, data.dtype, **quantization)
        self.feed[self.subgraph.tensors[index].name] = np.asarray(data)
        return index

    def quantization(self, typical=0.03):
        if self.quantized and self.dtype == "int16":
            return {"scale": self.step(typical / 256), "zero_point": 0}
        return super().quantization(typical)

    def data(self, shape, positive=False):
        kind = np.dtype(self.dtype).kind
        if kind == "b":
            return np.asarray(self.generator.random(shape) < self.choice([0.1, 0.5, 0.9]))
        if kind == "c":
            return self.generator.standard_normal([*shape, 2], np.float32).view(self.dtype)[..., 0]
        if kind in "iu" and not self.quantized:
            low = 1 if positive or kind == "u" else -50
            return self.generator.integers(low, 50, shape, self.dtype)
        return super().data(shape, positive)

    def indices(self, low, high, shape, dtype="int32"):
        return self.given(self.generator.integers(low, high, shape, dtype))

    def stored(self, index):
        return self.feed[self.subgraph.tensors[index].name]


def case(*ops, dtypes=FLOAT):
    def register(build):
        EXTENDED_CASES.update({(op, dtype): build for op in ops for dtype in dtypes})
        return build

    return register


def also(ops, dtypes):
    for op in ops.split():
        case(op, dtypes=dtypes)(CASES[op, "float32"])


MOVERS = "RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE TILE BROADCAST_TO GATHER SLICE STRIDED_SLICE "
also(MOVERS + "REVERSE_V2 CONCATENATION FILL CAST", ("int16", *WHOLE, *TRUTH))
also("PACK PAD PADV2 MIRROR_PAD SPLIT SPLIT_V SHAPE RANK", ("int16", *WHOLE))
also("UNPACK ARG_MAX ARG_MIN", ("int32", *TRUTH))
also("ADD SUB", WHOLE)
also("MUL MAXIMUM MINIMUM MEAN SUM REDUCE_MAX REDUCE_MIN", ("int16", *WHOLE))
also("UNPACK RELU RELU6 LEAKY_RELU ABS EXP SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", ("int16",))
also("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", ("int16", *PLAIN))
case("DEQUANTIZE", dtypes=("int16",))(CASES["DEQUANTIZE", "int8"])
also("ABS SIGN ADD_N DIV SQUARED_DIFFERENCE DEPTH_TO_SPACE SPACE_TO_DEPTH", ("int32",))
also("NEG ZEROS_LIKE REDUCE_PROD", WHOLE)
also("NEG", SIGNED)
also(
    MOVERS.replace("SQUEEZE", "").replace("STRIDED_SLICE", "")
    + "REVERSE_V2 FILL PAD MIRROR_PAD SPLIT SPLIT_V",
    COMPUTED,
)
also("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND ARG_MAX ARG_MIN MEAN SUM REDUCE_MAX", COMPUTED)
also("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", COMPUTED)


@case("ADD", "SUB", dtypes=("int16",))
def wide_sum(c, op):
    if c.between(0, 2):
        operands = [c.operand(shape) for shape in c.broadcastable()]
        table = options(op.title(), potScaleInt16=False, **c.activation())
        c.add(op, operands, [c.result(0.06)], table)
        return
    shape, scales = c.shape(), c.random.sample([2**-12, 2 ** -c.between(12, 16)], 2)
    operands = [c.operand(shape, scale=scale) for scale in scales]
    table = options(op.title(), potScaleInt16=True, **c.activation())
    c.add(op, operands, [c.result(scale=2**-12)], table)


@case("STRIDED_SLICE", dtypes=COMPUTED)
def computed_strides(c, op):
    shape, steps = np.add(c.shape(3), 3), [c.choice([1, 2, -1, -2]) for _ in range(3)]
    begin = [c.between(0, 1) if step > 0 else -c.between(1, 2) for step in steps]
    masks, end = {"offset": True}, [2 * np.sign(step) for step in steps]
    if c.flag():
        masks = {"beginMask": c.between(0, 7), "endMask": c.between(0, 7)}
        end = [-int(step > 0) for step in steps]
    moved(c, op, shape, begin, end, steps, table=options("StridedSlice", **masks))


@case("PRELU", dtypes=("int16",))
def wide_prelu(c, op):
    shape = c.image()
    slopes = c.generator.integers(-127, 128, [1, 1, shape[-1]], np.int8)
    c.add(op, [c.operand(shape), c.constant(slopes, scale=c.step(0.004))], [c.result()])


def nonzero(c, shape):
    """Neither the integer 0 nor the zero point."""
    quantization = c.quantization()
    index = c.operand(shape, **quantization)
    data, zero = c.stored(index), quantization.get("zero_point", 0)
    data[(data == 0) | (data == zero)] = 2 if zero == 1 else 1
    return index


@case("DIV", dtypes=QUANTIZED)
def quantized_division(c, op):
    """For quotients far below a step, LiteRT shifts by more bits than C defines."""
    first, second = c.broadcastable()
    x, y = c.operand(first), nonzero(c, second)
    zero = c.subgraph.tensors[x].quantization.zeroPoint[0]
    least = np.iinfo(c.dtype).max // 8
    c.stored(x)[abs(c.stored(x) - zero) < least] = zero + (least if zero < least else -least)
    c.add(op, [x, y], [c.result(0.02)], options("Div", **c.activation()))


@case("FLOOR_DIV", "FLOOR_MOD", dtypes=("float32", "int32", "plain int8", "plain int16"))
def division(c, op):
    first, second = c.broadcastable()
    x, y = c.operand(first), nonzero(c, second)
    if c.dtype == "float32" and c.flag():
        c.stored(x)[...], c.stored(y)[...] = np.rint(c.stored(x)), 0.1
    c.add(op, [x, y], [c.result()])


@case("ATAN2", dtypes=("float32", "float64"))
def arc_tangent(c, op):
    shape = c.shape()
    c.add(op, [c.operand(shape), c.operand(shape)], [c.result()])


@case("POW", dtypes=("int32",))
def whole_power(c, op):
    first, second = c.broadcastable()
    c.add(op, [c.operand(first), c.indices(0, 5, second)], [c.result()])


@case("BITWISE_XOR", "RIGHT_SHIFT", dtypes=(*PLAIN, "int32", "uint32"))
@case("LOGICAL_AND", "LOGICAL_OR", dtypes=TRUTH)
def bits(c, op):
    c.add(op, [c.operand(shape) for shape in c.broadcastable()], [c.result()])


@case("LOGICAL_NOT", dtypes=TRUTH)
@case("MATRIX_DIAG", dtypes=FLOAT + BYTES + WHOLE)
def unary(c, op):
    moved(c, op, c.shape())


@case("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", dtypes=NUMBERS)
@case("EQUAL", "NOT_EQUAL", dtypes=NUMBERS + TRUTH)
def comparison(c, op):
    operands = [c.operand(shape) for shape in ([40, 1], [60])]
    c.feed = {name: np.rint(data * 1.0).astype(data.dtype) for name, data in c.feed.items()}
    c.add(op, operands, [c.tensor((), "bool")])


@case("SELECT", "SELECT_V2", dtypes=NUMBERS + TRUTH)
def select(c, op):
    same, shape = c.quantization() if c.flag() else {}, c.shape()
    if op == "SELECT":
        shapes = c.choice([shape, shape[:1], []]), shape, shape
    else:
        shapes = [[c.choice([size, 1]) for size in shape[c.between(0, 2) :]] for _ in range(3)]
    condition = c.given(np.asarray(c.generator.random(shapes[0]) < 0.5))
    c.add(op, [condition, *(c.operand(each, **same) for each in shapes[1:])], [c.result(**same)])
    # LiteRT keeps the declared shape of a single element.
    c.subgraph.tensors[-1].shape = shape if op == "SELECT" else np.broadcast_shapes(*shapes)


@case("WHERE", dtypes=("bool", "float32", "int32", "int8"))
def where(c, op):
    x = c.operand(c.shape())
    c.stored(x)[c.generator.random(c.stored(x).shape) < 0.5] = 0
    c.stored(x).flat[-1] = 1  # LiteRT's Python cannot return an empty result of this.
    c.add(op, [x], [c.tensor((), "int64")])


@case("REDUCE_ANY", "REDUCE_ALL", dtypes=TRUTH)
def truth_reduction(c, op):
    shape = c.shape()
    axes = [c.axis(len(shape)) for _ in range(c.between(0, 2))]
    moved(c, op, shape, axes, table=options("Reducer", keepDims=c.flag()))


@case("REDUCE_PROD", dtypes=SIGNED)
def quantized_product(c, op):
    axes = [c.axis(3) for _ in range(c.between(1, 2))]
    operands = [c.operand([2, 3, 2], **c.quantization(0.01)), c.constant(axes)]
    c.add(op, operands, [c.result(0.02)], options("Reducer", keepDims=c.flag()))


@case("CUMSUM", dtypes=FLOAT + WHOLE + COMPUTED)
def running_sum(c, op):
    shape, table = c.shape(), options("Cumsum", exclusive=c.flag(), reverse=c.flag())
    moved(c, op, shape, c.axis(len(shape)), table=table)


@case("GELU", dtypes=FLOAT + QUANTIZED)
def gelu(c, op):
    c.add(op, [c.operand([40, 50])], [c.result()], options("Gelu", approximate=c.flag()))


@case("LOG", "SQRT", "RSQRT", dtypes=SIGNED)
def function_of_positives(c, op):
    quantization = c.quantization()
    x = c.operand([40, 50], **quantization)
    if op != "LOG":
        np.maximum(c.stored(x), quantization["zero_point"], out=c.stored(x))
    c.add(op, [x], [c.result(0.015)])


@case("LOGISTIC", "TANH", dtypes=("int16",))
def wide_squashing(c, op):
    x = c.operand([40, 50], **c.quantization(0.08))
    c.add(op, [x], [c.result(scale=2**-15)])


@case("SOFTMAX", dtypes=("int16", "widened int8", "widened uint8"))
def softmax_into_16_bits(c, op):
    x = c.operand([*c.shape(2), c.between(1, 40)], **c.quantization(0.08))
    y = c.tensor((), "int16", *((2**-15, 0) if c.dtype == "int16" else (2**-16, -32768)))
    c.add(op, [x], [y], options("Softmax", beta=c.choice([1.0, 0.5, 2.3])))


@case("LOG_SOFTMAX", dtypes=BYTES)
def quantized_log_softmax(c, op):
    x = c.operand([*c.shape(2), c.between(1, 40)], **c.quantization(0.08))
    c.add(op, [x], [c.result(scale=1 / 16, zero_point=np.iinfo(c.dtype).max)])


@case("L2_NORMALIZATION", dtypes=BYTES)
def quantized_l2_normalization(c, op):
    y = c.result(scale=1 / 128, zero_point=np.iinfo(c.dtype).max - 127)
    c.add(op, [c.operand([*c.shape(2), c.between(1, 40)])], [y], options("L2Norm"))


@case("QUANTIZE", dtypes=("int16",))
def quantize_with_16_bits(c, op):
    wide, narrow = ("int16", c.step(1e-4)), ("int8", c.step(), c.between(-50, 50))
    others = [("int16", c.step(1e-4)), ("int32", c.step(1e-5)), narrow]
    before, after = c.choice([(("float32",), wide), (narrow, wide), *((wide, y) for y in others)])
    c.dtype, c.quantized = before[0], len(before) > 1
    x = c.operand([40, 50], **dict(zip(("scale", "zero_point"), before[1:], strict=False)))
    c.add(op, [x], [c.tensor((), *after)])


@case("CAST", dtypes=("large float32",))
def saturating_cast(c, op):
    x = c.operand([40, 50])
    c.stored(x)[...] *= 10.0 ** c.generator.integers(0, 6, 50)
    c.add(op, [x], [c.tensor((), c.choice(["int8", "uint8", "int16", "uint16", "uint32"]))])


@case("FAKE_QUANT")
def fake_quantization(c, op):
    low = c.random.uniform(-4, 1)
    table = options("FakeQuant", min=low, max=low + c.between(1, 6), numBits=c.choice([4, 8, 16]))
    moved(c, op, [40, 50], table=table)


@case("BITCAST", dtypes=("float32", "int32", "plain uint8", "plain int16"))
def bitcast(c, op):
    target = np.dtype(c.choice(["uint8", "int16", "uint32", "int64"]))
    count = target.itemsize // np.dtype(c.dtype).itemsize
    c.add(op, [c.operand(c.shape() + [count] * (count > 1))], [c.tensor((), target)])


@case("RANGE", dtypes=FLOAT + WHOLE)
def number_range(c, op):
    start, delta = c.between(-5, 5), c.choice([0.1, -0.3, 0.7] if c.dtype == "float32" else [1, -3])
    numbers = np.array([start, start + delta * c.between(1, 30), delta], c.dtype)
    make = c.choice([c.given, c.constant])
    c.add(op, [make(np.asarray(number)) for number in numbers], [c.result()])


@case("GATHER", dtypes=("batched int8", "batched float32"))
def gather_by_batch(c, op):
    shape = c.shape(c.between(2, 4))
    axis = c.between(1, len(shape) - 1)
    shared, own = c.between(1, axis), c.shape(2)[c.between(0, 2) :]
    indices = c.indices(0, shape[axis], shape[:shared] + own, c.choice(WHOLE))
    table = options("Gather", axis=axis, batchDims=-len(own) if own and c.flag() else shared)
    same = c.quantization()
    c.add(op, [c.operand(shape, **same), indices], [c.result(**same)], table)


def points(c, shape, count):
    return np.stack([c.generator.integers(0, size, count, np.int32) for size in shape], axis=-1)


@case("GATHER_ND", dtypes=NUMBERS + TRUTH + COMPUTED)
def gather_points(c, op):
    shape = c.shape()
    moved(c, op, shape, points(c, shape[: c.between(1, len(shape))], c.shape(c.between(1, 2))))


@case("SCATTER_ND", dtypes=FLOAT + BYTES + WHOLE + TRUTH + COMPUTED)
def scatter_points(c, op):
    shape, same, count = c.shape(), c.quantization(), c.shape(c.between(1, 2))
    depth = c.between(1, len(shape))
    indices, updates = points(c, shape[:depth], count), c.operand(count + shape[depth:], **same)
    c.add(op, [c.given(indices), updates, c.constant(shape)], [c.result(**same)])


@case("SPARSE_TO_DENSE", dtypes=FLOAT + BYTES + WHOLE + COMPUTED)
def sparse_to_dense(c, op):
    shape, same, count = c.shape(), c.quantization(), c.between(1, 5)
    indices = points(c, shape, count)
    indices = c.given(indices[:, 0] if len(shape) == 1 else indices)
    values = [c.operand(each, **same) for each in (c.choice([[count], []]), [])]
    c.add(op, [indices, c.constant(shape), *values], [c.result(**same)], options("SparseToDense"))


@case("ONE_HOT", dtypes=FLOAT + BYTES + WHOLE + TRUTH + COMPUTED)
def one_hot(c, op):
    shape, same = c.shape(3)[c.between(0, 3) :], c.quantization()
    operands = [c.indices(-2, 7, shape, c.choice(WHOLE)), c.constant(c.between(1, 6))]
    operands += [c.operand([], **same), c.operand([], **same)]
    c.add(op, operands, [c.result(**same)], options("OneHot", axis=c.between(-1, len(shape))))


@case("TOPK_V2", dtypes=NUMBERS + COMPUTED)
def top_k(c, op):
    shape, same = [*c.shape(2), c.between(1, 40)][c.between(0, 2) :], c.quantization()
    operands = [c.operand(shape, **same), c.constant(c.between(1, shape[-1]))]
    c.add(op, operands, [c.result(**same), c.tensor((), c.choice(["int32", "int16"]))])


@case("UNIQUE", dtypes=NUMBERS)
def unique(c, op):
    same, (dtype, code) = c.quantization(), c.choice([("int32", 2), ("int64", 4)])
    x = c.given(c.generator.choice(c.data([9]), 20), **same)
    c.add(op, [x], [c.result(**same), c.tensor((), dtype)], options("Unique", idxOutType=code))


@case("SEGMENT_SUM", dtypes=("float32", "int32"))
def segment_sum(c, op):
    shape = c.shape()
    segments = np.cumsum([0, *c.generator.integers(0, 2, shape[0] - 1)], dtype=np.int32)
    c.add(op, [c.operand(shape), c.choice([c.given, c.constant])(segments)], [c.result()])


@case(
    *(f"UNSORTED_SEGMENT_{kind}" for kind in ("SUM", "PROD", "MAX", "MIN")),
    dtypes=("float32", "int32", "computed"),
)
def unsorted_segments(c, op):
    shape, count = c.shape(), c.between(1, 4)
    segments = c.indices(-1, count, shape[: c.between(1, min(len(shape), 2))])
    c.add(op, [c.operand(shape), segments, c.constant(count)], [c.result()])
    if c.dtype == "float32":
        # Empty segments hold the largest float, which would make the tolerance meaningless.
        limits = [c.constant(np.float32(limit)) for limit in (-1e3, 1e3)]
        lower = c.add("MAXIMUM", [c.subgraph.operators[0].outputs[0], limits[0]], [c.result()])
        c.add("MINIMUM", [lower, limits[1]], [c.result()])


@case("DYNAMIC_UPDATE_SLICE", dtypes=("float32", "int8", *WHOLE, *TRUTH))
def update_slice(c, op):
    shape, same = c.shape(), c.quantization()
    operands = [c.operand(each, **same) for each in (shape, [c.between(1, n) for n in shape])]
    c.add(op, [*operands, c.indices(-2, 6, [len(shape)])], [c.result(**same)])


@case("REVERSE_SEQUENCE", dtypes=("float32", "uint8", "int16", *WHOLE, *COMPUTED))
def reverse_sequence(c, op):
    shape = c.shape(c.between(2, 4))
    along, batch = c.random.sample(range(len(shape)), 2)
    lengths = [c.between(0, shape[along]) for _ in range(shape[batch])]
    moved(c, op, shape, lengths, table=options("ReverseSequence", seqDim=along, batchDim=batch))


@case("MATRIX_SET_DIAG", dtypes=FLOAT + BYTES + WHOLE)
def set_diagonal(c, op):
    shape, same = c.shape(c.between(2, 4)), c.quantization()
    operands = [c.operand(each, **same) for each in (shape, [*shape[:-2], min(shape[-2:])])]
    c.add(op, operands, [c.result(**same)])


@case("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", dtypes=("int32",))
def blocks_along_one_axis(c, op):
    block, margins, shape = c.between(1, 3), c.shape(2, 2), np.add(c.shape(3), 4)
    if op == "SPACE_TO_BATCH_ND":
        shape[1] = shape[1] * block - sum(margins)
    else:
        shape[0] *= block
    moved(c, op, shape, [block], [margins])


@case("BROADCAST_ARGS", dtypes=WHOLE)
def broadcast_shapes(c, op):
    shapes = [np.array(shape, c.dtype) for shape in c.broadcastable()]
    c.add(op, [c.choice([c.given, c.constant])(shape) for shape in shapes], [c.result()])


@case("BUCKETIZE", dtypes=FLOAT + WHOLE)
def bucketize(c, op):
    edges = sorted(float(c.between(-6, 6)) for _ in range(c.between(1, 6)))
    c.add(op, [c.operand([9, 9])], [c.tensor((), "int32")], options("Bucketize", boundaries=edges))


@case("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", dtypes=FLOAT + COMPUTED)
def suppression(c, op):
    count, is_soft = c.between(1, 80), op.endswith("5")
    boxes, scores = (c.generator.random(shape, np.float32) for shape in ((count, 4), count))
    if c.flag():
        scores = np.rint(scores * 8) / 8
    thresholds = [c.choice([0.2, 0.5, 1.0]), c.choice([0.0, 0.4]), c.choice([0.0, 0.5])]
    operands = [c.given(boxes), c.given(scores), c.constant(c.between(1, 30))]
    operands += [c.constant(number) for number in thresholds[: 2 + is_soft]]
    c.add(op, operands, [c.tensor((), "int32"), *[c.tensor()] * is_soft, c.tensor((), "int32")])


@case("RFFT2D", dtypes=FLOAT + COMPUTED)
def fourier_transform(c, op):
    """With the steps that converters put around it."""
    shape, lengths = [*c.shape(1), *c.shape(2, 20)], [2 ** c.between(0, 4), 2 ** c.between(1, 5)]
    spectrum = c.add(op, [c.operand(shape), c.constant(lengths)], [c.tensor((), "complex64")])
    flat = c.add("RESHAPE", [spectrum, c.constant([-1])], [c.tensor((), "complex64")])
    c.add(c.choice(["REAL", "IMAG", "COMPLEX_ABS"]), [flat], [c.tensor()])


@case("REAL", "IMAG", "COMPLEX_ABS", "CAST", "MUL", dtypes=("complex64",))
def complex_numbers(c, op):
    shape = c.shape()
    x = c.operand(shape)
    if op == "MUL":
        factor = c.add("CAST", [c.given(np.float32(c.data(shape).real))], [c.result()])
        x, op = c.add(op, [x, factor], [c.result()], options("Mul")), "IMAG"
    c.add(op, [x], [c.tensor()])


@case("AudioSpectrogram", "Mfcc")
def audio_features(c, op):
    window = {"window_size": c.between(200, 500), "stride": c.between(50, 200)}
    samples = c.operand([c.between(500, 1500), c.between(1, 2)])
    squared = op == "Mfcc" or c.flag()
    powers = c.add_custom(
        "AudioSpectrogram", [samples], [c.tensor()], magnitude_squared=squared, **window
    )
    if op == "Mfcc":
        bands = {"filterbank_channel_count": 40, "dct_coefficient_count": c.between(10, 40)}
        limits = {"lower_frequency_limit": 20.0, "upper_frequency_limit": c.choice([4000, 7600.0])}
        c.add_custom(op, [powers, c.constant([16000])], [c.tensor()], **bands, **limits)


@case("LSH_PROJECTION", dtypes=("int32", "plain uint8"))
def projection(c, op):
    rows, seeds = c.between(1, 5), c.generator.random(c.shape(2), np.float32)
    operands = [c.constant(seeds), c.operand([rows, c.choice([1, 3, 7, 15, 31, 50])])]
    if c.flag():
        operands.append(c.given(c.generator.random(rows, np.float32)))
    c.add(op, operands, [c.tensor((), "int32")], options("LSHProjection", type=c.between(1, 2)))


@case("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL", dtypes=FLOAT + COMPUTED)
def seeded_numbers(c, op):
    table = options("Random", seed=c.between(-99, 99), seed2=c.between(1, 2**31 - 1))
    if op == "MULTINOMIAL":
        operands = [c.operand(c.shape(2)), c.constant(c.between(1, 9))]
        c.add(op, operands, [c.tensor((), c.choice(WHOLE))], table)
    else:
        c.add(op, [c.constant([2, *c.shape(2)])], [c.tensor()], table)


@case("STABLEHLO_ADD", "STABLEHLO_MULTIPLY", dtypes=("float32", "int32", "bool"))
@case("STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM", dtypes=("float32", "int32", "bool"))
@case("STABLEHLO_AND", dtypes=("int32", "bool"))
@case("STABLEHLO_SHIFT_LEFT", dtypes=("int32",))
def stablehlo_arithmetic(c, op):
    shape = c.shape()
    second = c.indices(0, 20, shape) if op.endswith("LEFT") else c.operand(shape)
    c.add(op, [c.operand(shape), second], [c.result()])


@case("DILATE", dtypes=("float32", "int32", "computed"))
def dilate(c, op):
    shape = c.shape()
    c.add(op, [c.operand(shape), c.constant(c.shape(len(shape), 3)), c.operand([])], [c.result()])


@case("STABLEHLO_PAD", dtypes=("float32", "int32"))
def stablehlo_pad(c, op):
    shape = np.add(c.shape(), 2)
    low, high = ([c.between(-1, 2) for _ in shape] for _ in range(2))
    inner = [c.between(0, 2) for _ in shape]
    table = options("StablehloPad", edgePaddingLow=low, edgePaddingHigh=high, interiorPadding=inner)
    c.add(op, [c.operand(shape), c.operand([])], [c.result()], table)


def combining_body(c, op):
    """Add a subgraph of one operator on two numbers, or one that returns the second."""
    main, c.subgraph = c.subgraph, schema.SubGraphT()
    c.subgraph.tensors, c.subgraph.operators, c.subgraph.inputs = [], [], []
    operands = [c.input((), c.dtype), c.input((), c.dtype)]
    c.subgraph.outputs = [c.add(op, operands, [c.result()]) if op else operands[1]]
    c.model.subgraphs.append(c.subgraph)
    c.subgraph = main
    return 1


@case("REDUCE_WINDOW", "STABLEHLO_REDUCE_WINDOW", dtypes=("float32", "int32"))
def reduce_window(c, op):
    shape = np.add(c.shape(c.between(1, 3)), 4)
    window, strides, gaps, base = (c.shape(len(shape), 2) for _ in range(4))
    operands = [c.operand(shape), c.constant(c.data([]))]
    if op == "REDUCE_WINDOW":
        operands += [c.constant(np.int64(each)) for each in (window, strides, gaps)]
        table = options("ReduceWindow", reduceFunction=c.between(1, 4))
    else:
        body = c.choice(["STABLEHLO_ADD", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM"])
        table = options(
            "StablehloReduceWindow",
            windowDimensions=window,
            windowStrides=strides,
            windowDilations=gaps,
            baseDilations=base,
            padding=[c.between(-1, 2) for _ in range(2 * len(shape))],
            bodySubgraphIndex=combining_body(c, body),
        )
    c.add(op, operands, [c.result()], table)


@case("STABLEHLO_GATHER", dtypes=("float32", "int32"))
def stablehlo_gather(c, op):
    shape, count = np.add(c.shape(3), 1), c.shape(2, 3)
    table = options(
        "StablehloGather",
        offsetDims=sorted(c.random.sample(range(4), 2)),
        collapsedSliceDims=[0],
        startIndexMap=c.random.sample(range(3), 2),
        indexVectorDim=2,
        sliceSizes=[1, 2, 2],
    )
    c.add(op, [c.operand(shape), c.indices(0, 6, [*count, 2])], [c.tensor([1] * 4, c.dtype)], table)


@case("STABLEHLO_SCATTER", dtypes=("float32", "int32"))
def stablehlo_scatter(c, op):
    count, body = c.shape(2, 3), c.choice([None, "STABLEHLO_ADD", "STABLEHLO_MAXIMUM"])
    table = options(
        "StablehloScatter",
        updateWindowDims=[2, 3],
        insertedWindowDims=[0],
        scatterDimsToOperandDims=c.random.sample(range(3), 2),
        indexVectorDim=2,
        updateComputationSubgraphIndex=combining_body(c, body),
    )
    operands = [c.operand([4, 5, 5]), c.indices(0, 4, [*count, 2]), c.operand([*count, 2, 2])]
    c.add(op, operands, [c.result()], table)
