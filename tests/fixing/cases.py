"""For each rewrite, a node of seeded random shapes and attributes that TIDL refuses or warns of."""

from dataclasses import dataclass

import numpy as np

from tests.support.onnx_models import OnnxBuilder

CASES = {}


@dataclass
class Case:
    build: object
    rewrite: str
    sdk: str
    device: str
    opset: int


class Draw(OnnxBuilder):
    """Builds the node between convolutions, where a gap in the offload costs time."""

    def number(self, low, high):
        return int(self.generator.integers(low, high + 1))

    def choice(self, *options):
        return options[self.number(0, len(options) - 1)]

    def tensor(self, *shape):
        x = self.input(f"x{len(self.inputs)}", (1, 2, 1, int(np.prod(shape))))
        return self.add("Reshape", self.add("Conv", x, self.weights(1, 2, 1, 1)), list(shape))

    def image(self, channels=None, low=6, high=12):
        self.channels = channels or self.number(2, 5)
        self.plane = self.number(low, high), self.number(low, high)
        return self.tensor(1, self.channels, *self.plane)

    def sizes(self, count):
        return [self.number(2, 5) for _ in range(count)]

    def pads(self, most):
        return [self.number(0, most) for _ in range(4)]

    def node(self, op, *inputs, **attributes):
        return self.add(op, *inputs, name="subject", **attributes)

    def conv(self, kernel, groups=1, op="Conv", x=None, **attributes):
        x = x or self.image(groups if groups > 1 else None, low=12, high=17)
        outputs = groups if groups > 1 else self.number(2, 4)
        ends = (
            (outputs, self.channels // groups)
            if op == "Conv"
            else (self.channels, outputs // groups)
        )
        operands = self.weights(*ends, *kernel), self.choice(None, self.weights(outputs))
        return self.node(op, x, *operands, group=groups, **attributes)

    def close(self, results):
        """Return the model's outputs: a convolution of each float result."""
        rows = (self.add("Reshape", y, [1, 1, 1, -1]) for y in results)
        return [self.add("Conv", row, self.weights(2, 1, 1, 1)) for row in rows]


def case(rewrite, sdk="11.2", device="AM68A", opset=None):
    def register(build):
        newest = {"11.2": 21, "11.0": 19, "9.0": 11}[sdk]
        CASES[build.__name__] = Case(build, rewrite, sdk, device, opset or newest)

    return register


@case("conv-kernel", "9.0")
def even_kernel(m):
    stride = m.number(1, 2)
    return m.conv([m.choice(2, 4, 6), m.number(1, 6)], strides=[stride] * 2, pads=m.pads(2))


@case("conv-kernel")
def depthwise_strip(m):
    kernel = m.choice([1, 5], [7, 1], [1, 1], [2, 2], [4, 3])
    return m.conv(kernel, groups=4, pads=m.pads(1), dilations=[m.choice(1, 1), m.number(1, 2)])


@case("conv-trim", device="AM62A")
def wide_pad(m):
    gap = m.number(4, 9)
    return m.conv([3, 3], x=m.image(low=2, high=3), dilations=[gap, gap], pads=[gap] * 4)


@case("conv-space-to-depth")
def large_kernel_at_a_stride(m):
    kernel, stride = m.choice(([10, 4], 2), ([9, 9], 2), ([4, 4], 4), ([7, 7], 4), ([3, 3], 4))
    return m.conv(kernel, strides=[stride] * 2, pads=m.pads(3))


@case("conv-stride", "9.0")
def stride_without_space_to_depth(m):
    return m.conv([7, 7], strides=[4, 4], pads=m.pads(3))


@case("conv-stride")
def unequal_strides(m):
    return m.conv([3, 3], strides=m.choice([2, 1], [1, 2], [3, 1], [2, 4]), pads=m.pads(1))


@case("conv-plane")
def depthwise_in_one_dimension(m):
    m.channels, side = 4, m.choice(5, 7)
    x = m.tensor(1, 4, m.number(9, 20))
    return m.conv([side], 4, x=x, pads=[m.number(0, 2)] * 2, strides=[m.number(1, 2)])


@case("conv-ungroup")
def large_depthwise(m):
    return m.conv([m.choice(9, 11)] * 2, groups=m.number(2, 6), pads=m.pads(4))


@case("conv-ungroup", "11.0")
def grouped_deconvolution(m):
    return m.conv([4, 4], m.number(2, 4), "ConvTranspose", strides=[2, 2], pads=m.pads(1))


@case("deconv-kernel", "11.0")
def odd_deconvolution(m):
    extra = [m.number(0, 1), m.number(0, 1)]
    kernel = m.choice([3, 3], [3, 2], [1, 1])
    pads = m.pads(min(kernel) - 1)
    return m.conv(kernel, op="ConvTranspose", strides=[2, 2], pads=pads, output_padding=extra)


@case("deconv-as-conv")
def deconvolution_at_another_stride(m):
    stride, kernel = m.choice(1, 3, 4), [m.number(3, 8), m.number(3, 8)]
    extra = [m.number(0, stride - 1), m.number(0, stride - 1)]
    window = {"strides": [stride] * 2, "pads": m.pads(2), "output_padding": extra}
    return m.conv(kernel, op="ConvTranspose", **window)


@case("depth-to-space-as-deconv", "9.0", "AM62A")
def depth_to_space(m):
    x = m.image(4 * m.number(1, 3))
    return m.node("DepthToSpace", x, blocksize=2, mode=m.choice("DCR", "CRD"))


@case("pool-cascade")
def large_max_pool(m):
    side, stride = m.choice((5, 1), (9, 1), (13, 1), (7, 2), (4, 2), (6, 4), (4, 4))
    window = {"kernel_shape": [side] * 2, "strides": [stride] * 2, "pads": m.pads(side // 2)}
    return m.node("MaxPool", m.image(low=14, high=20), ceil_mode=m.number(0, 1), **window)


@case("pool-cascade")
def tiled_average_pool(m):
    side = [m.choice(4, 8)] * 2
    return m.node("AveragePool", m.image(low=16, high=27), kernel_shape=side, strides=side)


@case("pool-as-conv")
def large_average_pool(m):
    window = {"kernel_shape": [m.choice(5, 7)] * 2, "strides": [m.number(1, 2)] * 2}
    return m.node("AveragePool", m.image(low=9), pads=m.pads(2), count_include_pad=1, **window)


@case("global-max-pool")
def global_max_pool(m):
    return m.node("GlobalMaxPool", m.image())


@case("global-pool-as-matmul")
def large_global_pool(m):
    return m.node("GlobalAveragePool", m.image(low=33, high=47))


@case("global-pool-in-steps", "9.0")
def large_global_pool_without_matmul(m):
    x = m.image(low=33, high=47)
    if m.number(0, 1):
        return m.node("MaxPool", x, kernel_shape=m.plane)
    return m.node("GlobalAveragePool", x)


@case("softmax-axis")
def softmax_over_channels(m):
    return m.node("Softmax", m.tensor(*m.sizes(4)), axis=m.number(0, 1))


@case("concat-axis")
def concat_along_the_batch(m):
    rank = m.number(4, 5)
    shape, axis = m.sizes(rank), m.number(0, rank - 4)
    other = [*shape[:axis], m.number(1, 3), *shape[axis + 1 :]]
    return m.node("Concat", m.tensor(*shape), m.tensor(*other), axis=axis)


@case("concat-axis", "9.0")
def concat_of_boxes(m):
    return m.node("Concat", *(m.tensor(1, m.number(3, 9), 4) for _ in range(3)), axis=1)


@case("split-axis")
def split_in_three_dimensions(m):
    shape, axis = m.sizes(m.choice(2, 3, 5)), m.number(0, 1)
    return m.node("Split", m.tensor(*shape), [1, shape[axis] - 1], axis=axis, outputs=2)


@case("argmax-axis")
def argmax(m):
    axis, keepdims = m.choice((1, 0), (2, 1), (3, 0), (3, 1))
    return m.node("ArgMax", m.image(16, low=40, high=50), axis=axis, keepdims=keepdims)


@case("argmin-as-argmax", "11.0")
def argmin(m):
    return m.node("ArgMin", m.image(16, low=40, high=50), axis=1)


@case("layernorm-axes")
def layer_normalization(m):
    shape, axis = m.sizes(4), m.number(1, 2)
    parameters = m.weights(*shape[axis:]), m.choice(None, m.weights(*shape[axis:]))
    return m.node("LayerNormalization", m.tensor(*shape), *parameters, axis=axis)


@case("reduce-as-pool", "11.0")
def reduction_of_the_plane(m):
    op, axes = m.choice("ReduceMean", "ReduceSum", "ReduceMax"), m.choice([2, 3], [-1], [1, 3])
    return m.node(op, m.image(), axes, keepdims=m.number(0, 1))


@case("reduce-as-product", "11.0")
def reduction_of_an_inner_axis(m):
    op = m.choice("ReduceMean", "ReduceSum")
    return m.node(op, m.image(), [m.number(1, 2)], keepdims=m.number(0, 1))


@case("reduce-axis")
def extreme_of_the_channels(m):
    op, axes = m.choice("ReduceMax", "ReduceMin"), m.choice([1], [1, 2])
    return m.node(op, m.image(), axes, keepdims=m.number(0, 1))


@case("norm-as-sum")
def norm(m):
    op = m.choice("ReduceL1", "ReduceL2", "ReduceSumSquare")
    return m.node(op, m.image(), [m.number(1, 3)], keepdims=m.number(0, 1))


@case("slice-axes")
def slice_of_several_axes(m):
    starts = [0, m.number(1, 2)]
    return m.node("Slice", m.image(), starts, [-1, 99], [m.number(1, 2), -1])


@case("slice-in-4d")
def slice_of_another_rank(m):
    shape = [m.number(5, 9) for _ in range(m.choice(2, 3))]
    axis, start = m.number(0, len(shape) - 1), m.number(1, 2)
    return m.node("Slice", m.tensor(*shape), [start], [m.choice(-1, 99)], [axis], [m.number(1, 3)])


@case("slice-as-split", "9.0")
def slice_of_the_channels(m):
    return m.node("Slice", m.image(6), [m.number(0, 2)], [m.number(3, 5)], [1])


@case("slice-as-pool", "9.0")
def subsampling(m):
    return m.node("Slice", m.image(), [0, 0], [99, 99], [2, 3], [2, 2])


@case("slice-as-pool")
def one_phase_of_a_focus_layer(m):
    return m.node("Slice", m.image(), m.pads(1)[:2], [99, m.choice(-1, 99)], [2, 3], [2, 2])


@case("gather-as-slice", "9.0")
def gather_of_one_channel(m):
    return m.node("Gather", m.image(6), m.choice(m.number(-6, 5), [2, 3]), axis=1)


@case("gather-axis")
def gather(m):
    indices = m.choice(1, [[0, 1], [1, 1]], [1, 0, 1])
    return m.node("Gather", m.tensor(*m.sizes(m.number(3, 4))), indices, axis=m.number(1, 2))


@case("pad-axis")
def pad_of_the_channels(m):
    before, after = ([0, m.number(low, 3), m.number(-1, 1), m.number(0, 1)] for low in (1, 0))
    return m.node("Pad", m.image(), before + after)


@case("pad-as-concat")
def reflection(m):
    top, left, bottom, right = m.pads(2)
    pads = [0, 0, top + 1, left, 0, 0, bottom, right]
    return m.node("Pad", m.image(), pads, mode=m.choice("reflect", "edge", "wrap"))


@case("no-op", "9.0")
def idle_node(m):
    op, inputs, attributes = m.choice(
        ("Identity", [], {}),
        ("Dropout", [], {}),
        ("Cast", [], {"to": 1}),
        ("Slice", [[0], [99], [2]], {}),
        ("Tile", [[1, 1, 1, 1]], {}),
    )
    return m.node(op, m.image(), *inputs, **attributes)


@case("as-reshape", "9.0")
def axes_of_size_one(m):
    op, attributes = m.choice(
        ("Squeeze", {"axes": [2]}),
        ("Unsqueeze", {"axes": [1]}),
        ("Transpose", {"perm": [2, 0, 1, 3]}),
    )
    return m.node(op, m.tensor(1, m.number(2, 5), 1, m.number(2, 5)), **attributes)


@case("transpose-rank")
def transpose_of_many_axes(m):
    order = m.choice([4, 0, 1, 2, 3], [4, 2, 3, 0, 1])
    return m.node("Transpose", m.tensor(*m.sizes(5)), perm=order)


@case("repeat-as-concat")
def tile(m):
    return m.node("Tile", m.image(), [1, m.number(1, 3), m.number(1, 2), 2])


@case("resize-scales")
def resize_by_sizes(m):
    x, scale = m.image(), m.choice(2, 4)
    sizes = [1, m.channels, *(scale * side for side in m.plane)]
    return m.node("Resize", x, None, None, sizes, mode=m.choice("nearest", "linear"))


@case("resize-as-matmul")
def resize_to_any_size(m):
    coordinates = m.choice("align_corners", "half_pixel", "asymmetric")
    x = m.image()
    sizes = [1, m.channels, m.choice(13, 17, 23), m.number(3, 30)]
    return m.node(
        "Resize", x, None, None, sizes, mode="linear", coordinate_transformation_mode=coordinates
    )


@case("sub-as-add", "11.0")
def difference(m):
    shape = m.sizes(3)
    return m.node("Sub", m.tensor(*shape), m.tensor(*shape[m.number(0, 1) :]))


@case("div-as-mul", "9.0")
def quotient(m):
    return m.node("Div", m.image(3), m.choice(6.0, m.weights(3, 1, 1)))


@case("power", "9.0")
def power(m):
    return m.node("Pow", m.image(), m.choice(2.0, 3.0))


@case("two-inputs")
def many_inputs(m):
    shape = m.sizes(3)
    return m.node(m.choice("Max", "Min", "Mean"), *(m.tensor(*shape) for _ in range(3)))


@case("extreme-as-clip", "9.0")
def bound(m):
    op, number = m.choice(("Max", 0.0), ("Max", -0.5), ("Min", 0.5))
    return m.node(op, m.image(), number)


@case("min-as-max", "11.0")
def minimum(m):
    shape = m.sizes(3)
    return m.node("Min", m.tensor(*shape), m.tensor(*shape))


@case("clip-bounds")
def clip(m):
    return m.node("Clip", m.image(), *m.choice((0.1, 0.9), (0.2, None), (-1.0, -0.1), (None, 0.0)))


@case("gelu-in-parts")
def gelu(m):
    return m.node("Gelu", m.image(), approximate=m.choice("none", "tanh"))


@case("gate-in-parts", "9.0", opset=14)
def hard_swish(m):
    return m.node("HardSwish", m.image())


@case("as-relu", "9.0")
def magnitude(m):
    x = m.image()
    return m.node("Abs", x) if m.number(0, 1) else m.node("PRelu", x, m.weights(*m.plane))


@case("gemm-form")
def gemm(m):
    rows, inner, columns = m.sizes(3)
    flips = {"transA": m.number(0, 1), "transB": m.number(0, 1)}
    x = m.tensor(*(rows, inner)[:: 1 - 2 * flips["transA"]])
    weights = m.weights(*(inner, columns)[:: 1 - 2 * flips["transB"]])
    bias = m.choice(None, m.weights(columns), m.weights(1), m.weights(rows, columns))
    return m.node("Gemm", x, weights, bias, alpha=0.5, beta=m.choice(1.0, 2.0), **flips)


@case("matmul-as-gemm", "9.0")
def matmul_of_a_row(m):
    inner = m.number(3, 9)
    return m.node("MatMul", m.tensor(*m.choice([1], [1, 1]), inner), m.weights(inner, 4))


@case("matmul-signs", device="TDA4VM")
def attention(m):
    tokens, width = m.sizes(2)
    weights = m.add("Softmax", m.tensor(1, 2, tokens, tokens))
    return m.node("MatMul", weights, m.tensor(1, 2, tokens, width))


@case("qlinear-as-qdq")
def qlinear_convolution(m):
    given, taken = (0.03, np.uint8(m.number(100, 150))), (0.05, np.uint8(m.number(100, 150)))
    x = m.add("QuantizeLinear", m.image(), *given)
    taps = m.generator.integers(-127, 128, (3, m.channels, 3, 3)).astype(np.int8)
    y = m.node("QLinearConv", x, *given, taps, 2.0**-9, np.int8(0), *taken, pads=m.pads(1))
    return m.add("DequantizeLinear", y, *taken)
