"""One-operator ONNX models with random shapes and attributes, for the kernels that run on NumPy."""

import functools
import math

import numpy as np
from onnx import TensorProto

from tests.onnx_frontend import random_operators

CASES = {}
case = functools.partial(random_operators.case, opsets=(21,), table=CASES)


def fed(c, array):
    """Make given data an input, so that the node does not fold."""
    array = np.asarray(array)
    name = c.input(f"x{len(c.feed)}", array.shape, array.dtype)
    c.feed[name] = array
    return name


def either(c, array):
    return fed(c, array) if c.flag() else np.asarray(array)


def whole(c, low, high, shape, dtype="int64"):
    return np.asarray(c.generator.integers(low, high, shape)).astype(dtype)


def uniform(c, low, high, shape):
    return np.asarray(c.generator.uniform(low, high, shape), np.float32)


@case("Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Atanh", "Acosh")
def trigonometry(c, op):
    c.add(op, fed(c, uniform(c, -0.9, 0.9, c.shape()) + 2 * (op == "Acosh")))


@case("Celu", "ThresholdedRelu", "Shrink")
def activation(c, op):
    c.add(op, c.operand(c.shape()), **c.some(**{"bias" if op == "Shrink" else "alpha": 1.7}))


@case("And", "Or", "Xor", "Not")
def logical(c, op):
    c.add(op, *(fed(c, whole(c, 0, 2, shape, bool)) for shape in c.broadcastable()[op == "Not" :]))


@case("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot")
def bitwise(c, op):
    dtype = c.choice(["int8", "uint8", "int32", "int64"])
    c.add(op, *(c.operand(shape, dtype) for shape in c.broadcastable()[op == "BitwiseNot" :]))


@case("BitShift")
def bit_shift(c, op):
    operands = [fed(c, whole(c, 0, 8, shape, "uint8")) for shape in c.broadcastable()]
    c.add(op, *operands, direction=c.choice(["LEFT", "RIGHT"]))


@case("Mod")
def remainder(c, op):
    (left, right), dtype = c.broadcastable(), c.choice(["float32", "int32", "int64"])
    divisor = np.asarray(c.data(right, dtype, positive=True) * c.choice([1, -1]), dtype)
    c.add(op, c.operand(left, dtype), divisor, fmod=1 if dtype == "float32" else c.flag())


@case("IsNaN", "IsInf")
def finiteness(c, op):
    x = c.generator.choice(np.float32([1, np.nan, np.inf, -np.inf]), c.shape())
    signs = c.some(detect_negative=c.flag(), detect_positive=c.flag()) if op == "IsInf" else {}
    c.add(op, fed(c, x), **signs)


@case("CastLike")
def cast_like(c, op):
    c.add(op, c.operand(c.shape()), c.operand([1], c.choice(["int32", "float64"])))


@case("GatherElements", "ScatterElements")
def elements(c, op):
    shape = c.shape()
    axis, smaller = c.axis(len(shape)), [c.between(1, size) for size in shape]
    indices = either(c, whole(c, -shape[axis], shape[axis], smaller, c.choice(["int32", "int64"])))
    if op == "GatherElements":
        c.add(op, c.operand(shape), indices, axis=axis)
    else:
        reduction = c.some(reduction=c.choice(["none", "add", "mul", "max", "min"]))
        c.add(op, c.operand(shape), indices, c.operand(smaller), axis=axis, **reduction)


@case("GatherND", "ScatterND")
def slices(c, op):
    shape = c.shape()
    batch = c.between(0, len(shape) - 1) * (op == "GatherND")
    depth, outer = c.between(batch + 1, len(shape)), shape[:batch] + c.shape(2)[c.between(0, 2) :]
    indices = np.stack([whole(c, -size, size, outer) for size in shape[batch:depth]], -1)
    if op == "GatherND":
        c.add(op, c.operand(shape), either(c, indices), batch_dims=batch)
    else:
        updates, reduction = c.operand(outer + shape[depth:]), c.choice(["add", "mul", "max"])
        c.add(op, c.operand(shape), either(c, indices), updates, **c.some(reduction=reduction))


@case("TopK")
def top(c, op):
    shape = c.shape(c.between(1, 3), 30)
    axis = c.axis(len(shape))
    x = whole(c, -9, 9, shape, c.choice(["float32", "int64"]))
    count = either(c, [c.between(1, c.choice([shape[axis], min(shape[axis], 3)]))])
    c.add(op, fed(c, x), count, axis=axis, outputs=2, **c.some(largest=c.flag()))


@case("Hardmax", "LpNormalization")
def along_an_axis(c, op):
    shape, order = c.shape(), c.some(p=c.between(1, 2)) if op == "LpNormalization" else {}
    c.add(op, fed(c, whole(c, -2, 3, shape, "float32")), **c.some(axis=c.axis(len(shape))), **order)


@case("NonZero")
def non_zero(c, op):
    c.add(op, fed(c, whole(c, 0, c.between(1, 3), c.shape(), c.choice([bool, "float32"]))))


@case("Compress")
def compress(c, op):
    shape = c.shape()
    axis = c.some(axis=c.axis(len(shape)))
    length = c.between(1, shape[axis["axis"]] if axis else math.prod(shape))
    c.add(op, c.operand(shape), either(c, whole(c, 0, 2, length, bool)), **axis)


@case("Unique")
def unique(c, op):
    shape = c.shape(largest=4)
    x = fed(c, whole(c, -1, 2, shape, c.choice(["float32", "int64"])))
    c.add(op, x, outputs=c.between(1, 4), **c.some(axis=c.axis(len(shape)), sorted=c.flag()))


@case("OneHot")
def one_hot(c, op):
    shape = c.shape()
    indices = fed(c, whole(c, -7, 7, shape))
    c.add(op, indices, either(c, 5), [-1.5, 2.0], **c.some(axis=c.axis(len(shape) + 1)))


@case("CumSum")
def running_sum(c, op):
    shape, flags = c.shape(), c.some(exclusive=c.flag(), reverse=c.flag())
    x = c.operand(shape, c.choice(["float32", "int32"]))
    c.add(op, x, either(c, c.axis(len(shape))), **flags)


@case("Trilu")
def triangle(c, op):
    edge = c.choice([None, c.between(-7, 7)])
    c.add(op, c.operand(c.shape(c.between(2, 4))), edge, **c.some(upper=c.flag()))


@case("EyeLike")
def eye(c, op):
    c.add(op, c.operand(c.shape(2)), **c.some(k=c.between(-3, 3), dtype=TensorProto.INT64))


@case("ReverseSequence")
def reverse(c, op):
    shape, time = c.shape(c.between(2, 4)), c.flag()
    lengths = either(c, whole(c, 1, shape[time] + 1, shape[1 - time]))
    c.add(op, c.operand(shape), lengths, time_axis=time, batch_axis=1 - time)


@case("Det")
def determinant(c, op):
    c.add(op, fed(c, uniform(c, -1, 1, [3, *[c.between(1, 4)] * 2])))


@case("Einsum")
def einsum(c, op):
    equation = c.choice(
        ["bhqd,bhkd->bhqk", "ij,jk", "...ij,...jk->...ik", "...ii->...i", "bkhw,bq,qk->hw", "kji"]
    )
    sizes = dict(zip("bhqdkijw.", c.shape(9), strict=True))
    terms = equation.split("->")[0].replace("...", "..").split(",")
    c.add(op, *(c.operand([sizes[label] for label in term]) for term in terms), equation=equation)


@case("LRN")
def local_response(c, op):
    parameters = c.some(alpha=0.3, beta=0.6, bias=2.0)
    c.add(op, c.operand(c.image(2)), size=c.choice([1, 3, 5, 9]), **parameters)


@case("GroupNormalization")
def group_normalization(c, op):
    groups = c.between(1, 3)
    channels = groups * c.between(1, 3)
    x = c.operand(c.image(channels=channels))
    c.add(op, x, c.weights(channels), c.weights(channels), num_groups=groups, **c.some(epsilon=0.1))


@case("RMSNormalization", opsets=(23,))
def root_mean_square(c, op):
    shape = c.shape()
    axis = c.axis(len(shape))
    c.add(op, c.operand(shape), c.weights(*shape[axis:]), axis=axis, **c.some(epsilon=0.1))


@case("MeanVarianceNormalization")
def mean_variance(c, op):
    c.add(op, c.operand(c.image(2)), **c.some(axes=c.choice([[2, 3], [1, 2, 3]])))


@case("LayerNormalization")
def layer_statistics(c, op):
    shape = c.image(2)
    axis = c.axis(len(shape))
    c.add(op, c.operand(shape), c.weights(*shape[axis:]), axis=axis, outputs=3)


@case("LpPool", "MaxPool")
def pool(c, op):
    shape = c.image()
    kernel = c.shape(len(shape) - 2, 3)
    own = c.some(p=c.between(1, 3)) if op == "LpPool" else c.some(storage_order=c.flag())
    x, outputs = fed(c, whole(c, -5, 5, shape, "float32")), 1 + (op == "MaxPool")
    c.add(op, x, kernel_shape=kernel, outputs=outputs, **c.window(kernel), **own)


@case("GlobalLpPool")
def global_pool(c, op):
    # A single result would have no range to be judged by.
    c.add(op, c.operand(c.image(channels=4)), **c.some(p=c.between(1, 3)))


@case("MaxUnpool")
def unpool(c, op):
    shape, window = c.image(2), {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled, indices = c.add("MaxPool", c.operand(shape), outputs=2, **window)
    is_even = shape[2] % 2 == shape[3] % 2 == 0
    c.add(op, pooled, indices, None if is_even else shape, **window)


@case("MatMulInteger")
def integer_product(c, op):
    (rows, columns), depth = c.shape(2), c.choice([3, 300, 1500])
    dtype = c.choice(["int8", "uint8"])
    # Large numbers of one sign make sums that float32 cannot hold.
    a, b = whole(c, 200, 256, [2, rows, depth], "uint8"), whole(c, 99, 128, [depth, columns], dtype)
    zero_points = [whole(c, 0, 9, (), "uint8"), whole(c, 0, 9, c.choice([(), columns]), dtype)]
    c.add(op, fed(c, a), b, *zero_points[: c.between(0, 2)])


@case("ConvInteger")
def integer_convolution(c, op):
    group, depth, kernel = c.between(1, 2), c.choice([2, 200]), c.shape(2, 3)
    x = fed(c, whole(c, 200, 256, c.image(2, group * depth), "uint8"))
    weights = whole(c, 100, 256, [2 * group, depth, *kernel], "uint8")
    zero_points = [np.uint8(7), np.uint8(3)][: c.between(0, 2)]
    c.add(op, x, weights, *zero_points, group=group, **c.window(kernel))


@case("DynamicQuantizeLinear")
def dynamic_quantization(c, op):
    c.add(
        op, fed(c, uniform(c, *c.choice([(-2, 3), (1, 2), (-2, -1), (0, 0)]), c.shape())), outputs=3
    )


@case("QuantizeLinear", "DequantizeLinear")
def blocks(c, op):
    shape, size = c.shape(c.between(2, 3), 9), c.between(2, 4)
    axis, counts = c.axis(len(shape)), list(shape)
    counts[axis] = -(-shape[axis] // size)
    x = c.operand(shape, "float32" if op == "QuantizeLinear" else "int8")
    parameters = uniform(c, 0.02, 0.1, counts), whole(c, -9, 9, counts, "int8")
    c.add(op, x, *parameters, axis=axis, block_size=size)


@case("LSTM", "GRU", "RNN", opsets=(7, 21))
def recurrent(c, op):
    gates, functions = {"LSTM": (4, 3), "GRU": (3, 2), "RNN": (1, 1)}[op]
    times, batch, depth, size = c.shape(4)
    direction = c.choice(["forward", "reverse", "bidirectional"])
    passes = 1 + (direction == "bidirectional")
    weights = [uniform(c, -0.7, 0.7, [passes, gates * size, each]) for each in (depth, size)]
    optional = [c.weights(passes, 2 * gates * size), whole(c, 0, times + 1, batch, "int32")]
    optional += [c.weights(passes, batch, size)] + [
        c.weights(passes, batch, size),
        c.weights(passes, 3 * size),
    ] * (op == "LSTM")
    attributes = c.some(clip=c.choice([0.6, 9.0]))
    if c.flag():
        names = ["Tanh", "Sigmoid", "Softsign", "Relu"] + ["HardSigmoid", "LeakyRelu", "Elu"] * (
            op != "RNN"
        )
        attributes["activations"] = c.random.choices(names, k=passes * functions)
        if op != "RNN":
            attributes |= c.some(activation_alpha=[0.3, 0.1], activation_beta=[0.4])
    if op != "RNN":
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = c.flag()
    operands = [fed(c, uniform(c, -1, 1, [times, batch, depth])), *weights]
    operands += [c.choice([None, each]) for each in optional]
    outputs = c.between(1, 2 + (op == "LSTM"))
    c.add(op, *operands, hidden_size=size, direction=direction, outputs=outputs, **attributes)


@case("NonMaxSuppression")
def suppression(c, op):
    batch, classes, count = c.between(1, 2), c.between(1, 3), c.choice([1, 20, 400])
    boxes = fed(c, uniform(c, 0, 9, [batch, count, 4]))
    scores = fed(c, whole(c, 0, 50, [batch, classes, count], "float32"))
    limits = [[c.choice([0, 3, 1000])], [c.choice([0.1, 0.5])], [20.0]][: c.between(1, 3)]
    c.add(op, boxes, scores, *limits, **c.some(center_point_box=c.flag()))


def boxes_around(c, count):
    corners = uniform(c, -3, 10, [count, 2])
    return np.hstack([corners, corners + uniform(c, 0, 9, [count, 2])])


@case("RoiAlign")
def align(c, op):
    shape, count = c.image(2), c.between(1, 5)
    attributes = c.some(
        coordinate_transformation_mode=c.choice(["half_pixel", "output_half_pixel"]),
        mode=c.choice(["avg", "max"]),
        output_height=c.between(1, 4),
        output_width=c.between(1, 4),
        sampling_ratio=c.between(0, 3),
        spatial_scale=0.7,
    )
    regions, images = fed(c, boxes_around(c, count)), whole(c, 0, shape[0], count)
    c.add(op, c.operand(shape), regions, images, **attributes)


@case("MaxRoiPool")
def max_pool_regions(c, op):
    shape = c.image(2)
    regions = fed(c, np.hstack([whole(c, 0, shape[0], [4, 1], "float32"), boxes_around(c, 4)]))
    c.add(op, c.operand(shape), regions, pooled_shape=c.shape(2, 3), **c.some(spatial_scale=0.7))


@case("GridSample")
def grid_sample(c, op):
    rank = c.between(2, 3)
    shape = c.image(rank)
    attributes = c.some(
        mode=c.choice(["linear", "nearest", "cubic"][: 5 - rank]),
        padding_mode=c.choice(["zeros", "border", "reflection"]),
        align_corners=c.flag(),
    )
    grid = fed(c, uniform(c, -2.5, 2.5, [shape[0], *c.shape(rank), rank]))
    c.add(op, c.operand(shape), grid, **attributes)


@case("AffineGrid")
def affine_grid(c, op):
    rank = c.between(2, 3)
    size = c.image(rank)
    c.add(op, c.operand([size[0], rank, rank + 1]), size, **c.some(align_corners=c.flag()))


def sliding(c, plane, kernel):
    """Return a window's attributes and its output plane."""
    strides, dilations, pads = c.shape(2, 2), c.shape(2, 2), whole(c, 0, 3, [2, 2])
    room = np.array(plane) + pads.sum(0) - (np.array(kernel) - 1) * dilations - 1
    attributes = {"strides": strides, "dilations": dilations, "pads": pads.ravel().tolist()}
    return attributes, (room // strides + 1).tolist()


@case("DeformConv")
def deformable(c, op):
    group, offset_group, kernel = c.between(1, 2), c.between(1, 3), c.shape(2, 3)
    shape, taps = c.image(2, 6), offset_group * math.prod(kernel)
    attributes, plane = sliding(c, shape[2:], kernel)
    x, offsets = c.operand(shape), c.operand([shape[0], 2 * taps, *plane])
    rest = [c.choice([None, c.weights(*each)]) for each in ([4], [shape[0], taps, *plane])]
    weights = c.weights(4, 6 // group, *kernel)
    c.add(op, x, weights, offsets, *rest, group=group, offset_group=offset_group, **attributes)


@case("Col2Im")
def columns(c, op):
    (batch, channels, *image), block = c.image(2), c.shape(2, 3)
    attributes, plane = sliding(c, image, block)
    x = c.operand([batch, channels * math.prod(block), math.prod(plane)])
    c.add(op, x, image, block, **attributes)


@case("Resize", opsets=(19,))
def resize(c, op):
    shape, mode = c.image(2), c.choice(["nearest", "linear", "cubic"])
    coordinates = c.choice(["half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"])
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode == "cubic":
        attributes |= c.some(cubic_coeff_a=-0.5, exclude_outside=c.flag())
    region = None
    if coordinates == "tf_crop_and_resize":
        (top, left), (bottom, right) = uniform(c, -0.2, 0.4, 2), uniform(c, 0.6, 1.2, 2)
        region = either(c, np.float32([0, 0, top, left, 1, 1, bottom, right]))
        attributes |= c.some(extrapolation_value=7.0)
    elif mode != "nearest" and coordinates == "half_pixel":
        attributes["antialias"] = 1
    sizes = [*shape[:2], *(c.choice([3, 5, 6, 13, 17]) for _ in range(2))]
    if region is None and c.flag():
        policy = c.choice(["not_larger", "not_smaller"])
        sizes, attributes = (
            sizes[2:],
            attributes | {"axes": [2, 3], "keep_aspect_ratio_policy": policy},
        )
    c.add(op, c.operand(shape), region, None, sizes, **attributes)


@case("DFT")
def fourier(c, op):
    shape, parts = c.shape(c.between(2, 3), 9), c.between(1, 2)
    flags = {"onesided": c.flag()} if parts == 1 else {"inverse": c.flag()}
    length = c.choice([None, c.between(2, 12)])
    c.add(op, c.operand([*shape, parts]), length, c.between(1, len(shape) - 1), **flags)


@case("STFT")
def short_time(c, op):
    length = c.between(2, 16)
    window = c.choice([None, c.weights(length)])
    c.add(op, c.operand([2, 40, 1]), c.between(1, 9), window, length, **c.some(onesided=c.flag()))


@case("HannWindow", "HammingWindow", "BlackmanWindow")
def window(c, op):
    c.add(op, fed(c, c.between(3, 30)), **c.some(periodic=c.flag()))


@case("MelWeightMatrix")
def mel(c, op):
    sizes = fed(c, c.between(4, 40)), c.choice([64, 400, 512]), 16000
    c.add(op, *sizes, c.choice([0.0, 125.0]), c.choice([3800.0, 7600.0]))


@case("Attention", opsets=(23,))
def attention(c, op):
    batch, groups, queries, size = c.shape(4, 4)
    heads, past = groups * c.between(1, 2), c.choice([0, 3])
    attributes = c.some(scale=0.3, softcap=2.0, is_causal=c.flag())
    counts = (heads, groups, groups)
    if c.flag():
        attributes |= {"q_num_heads": heads, "kv_num_heads": groups}
        operands = [c.operand([batch, queries, count * size]) for count in counts]
    else:
        operands = [c.operand([batch, count, queries, size]) for count in counts]
    operands.append(c.choice([None, c.weights(queries, past + queries)]))
    if past:
        operands += [c.operand([batch, groups, past, size]) for _ in range(2)]
    c.add(op, *operands, outputs=3 if past else 1, **attributes)


@case("RotaryEmbedding", opsets=(23,))
def rotary(c, op):
    (batch, heads, length), rotated = c.shape(3), c.choice([4, 8])
    x = c.operand(c.choice([[batch, heads, length, 8], [batch, length, heads * 8]]))
    positions = c.choice([None, whole(c, 0, 9, [batch, length])])
    rows = [batch, length] if positions is None else [9]
    caches = [c.weights(*rows, rotated // 2) for _ in range(2)]
    attributes = {"num_heads": heads, "rotary_embedding_dim": rotated % 8, "interleaved": c.flag()}
    c.add(op, x, *caches, positions, **attributes)
