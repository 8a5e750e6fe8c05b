"""Seeded ONNX graphs of mixed nodes, whose shapes may hold the symbols "a", "b" and "c"."""

import random
from dataclasses import dataclass, replace

import numpy as np
from onnx import helper

from tests.support.onnx_models import OnnxBuilder

SIZES = (1, 1, 2, 3, 4, 5, 8, 9, 16, 17, 33)
TYPES = (
    "float32",
    "float32",
    "bool",
    "int8",
    "uint8",
    "int16",
    "int32",
    "uint32",
    "int64",
    "uint64",
)
SPECIAL = np.float32([np.nan, np.inf, -np.inf, -0.0])


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple
    dtype: str
    # Only what every kernel rounds alike may be compared, floored or cast.
    is_exact: bool = True


class MixedGraph:
    """Each `add_` method adds nodes that read `x`, or nothing if they do not apply to it."""

    def __init__(self, seed, symbols=""):
        self.random = random.Random(seed)
        self.builder = OnnxBuilder(seed=seed)
        self.has_special_numbers = self.random.random() < 0.25
        self.inputs, self.tensors = [], []
        shape = [
            self.random.choice(SIZES) for _ in range(self.random.choice((1, 2, 3, 3, 4, 4, 4)))
        ]
        open_axes = [axis for axis in (2, 0, 3) if axis < len(shape)]
        for axis, symbol in zip(open_axes, symbols, strict=False):
            shape[axis] = symbol
        self.input(tuple(shape), "float32")
        makers = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        makers += [self.add_arithmetic] * 4 + [self.add_activation, self.add_convolution] * 2
        count = self.random.randint(5, 25)
        while len(self.builder.nodes) < count:
            among = self.tensors[-2:] if self.chance(0.75) else self.tensors
            self.random.choice(makers)(self.random.choice(among))
        read = {name for node in self.builder.nodes for name in node.input}
        results = [tensor for tensor in self.tensors if tensor not in self.inputs]
        self.outputs = [each for each in results if each.name not in read or self.chance(0.1)]

    def save(self, path):
        return self.builder.save(path, *(tensor.name for tensor in self.outputs))

    def feed(self, sizes):
        feed, generator = {}, self.builder.generator
        for tensor in self.inputs:
            shape = [sizes.get(size, size) for size in tensor.shape]
            feed[tensor.name] = data = self.numbers(shape, tensor.dtype)
            if self.has_special_numbers and tensor.dtype == "float32" and data.size:
                data.flat[generator.integers(data.size, size=3)] = generator.choice(SPECIAL, 3)
        return feed

    def numbers(self, shape, dtype):
        whole = self.builder.generator.integers(-8, 9, shape)
        return np.asarray({"float32": whole / 4, "bool": whole > 0}.get(dtype, whole)).astype(dtype)

    def chance(self, probability):
        return self.random.random() < probability

    def input(self, shape, dtype):
        tensor = Tensor(self.builder.input(f"x{len(self.inputs)}", shape, dtype), shape, dtype)
        self.inputs.append(tensor)
        self.tensors.append(tensor)
        return tensor

    def node(self, op, *operands, shape=None, dtype=None, rounds=False, **attributes):
        tensors = [each for each in operands if isinstance(each, Tensor)]
        names = [each.name if isinstance(each, Tensor) else each for each in operands]
        tensor = Tensor(
            self.builder.add(op, *names, **attributes),
            tuple(tensors[0].shape if shape is None else shape),
            dtype or tensors[0].dtype,
            not rounds and all(each.is_exact for each in tensors),
        )
        self.tensors.append(tensor)
        return tensor

    def partner(self, x, dtype=None, exact=False):
        """An old tensor, a new input or a constant that broadcasts to `x`."""
        dtype = dtype or x.dtype
        old = [
            each
            for each in self.tensors
            if each.dtype == dtype
            and (each.is_exact or not exact)
            and len(each.shape) <= len(x.shape)
            and all(a in (1, b) for a, b in zip(each.shape[::-1], x.shape[::-1], strict=False))
        ]
        if old and self.chance(0.65):
            return self.random.choice(old)
        shape = [size if self.chance(0.6) else 1 for size in x.shape[self.random.randint(0, 1) :]]
        if self.chance(0.5):
            return self.input(tuple(shape), dtype)
        return self.numbers([1 if isinstance(size, str) else size for size in shape], dtype)

    def fixed_axis(self, x):
        axes = [axis for axis, size in enumerate(x.shape) if isinstance(size, int)]
        return self.random.choice(axes) if axes else None

    def add_arithmetic(self, x):
        ops = (
            ("And", "Or", "Xor")
            if x.dtype == "bool"
            else ("Add", "Add", "Sub", "Mul", "Max", "Min")
        )
        operands = self.random.sample([x, self.partner(x)], 2)
        self.node(self.random.choice(ops), *operands, shape=x.shape)

    def add_activation(self, x):
        if x.dtype != "float32":
            return
        exact = ("Relu", "Neg", "Abs", *(("Floor", "Round", "Sign") if x.is_exact else ()))
        op = self.random.choice((*exact, "Sigmoid", "Tanh", "Erf", "HardSwish", "LeakyRelu"))
        self.node(op, x, rounds=op not in exact)

    def add_selection(self, x):
        if x.is_exact and x.dtype != "bool" and self.chance(0.6):
            op = self.random.choice(("Less", "Equal", "GreaterOrEqual"))
            condition = self.node(op, x, self.partner(x, exact=True), dtype="bool")
        else:
            condition = self.partner(x, "bool")
        self.node("Where", condition, x, self.partner(x), shape=x.shape, dtype=x.dtype)

    def add_cast(self, x):
        # What an integer makes of a float that it cannot hold is not defined.
        whole = ("bool",) if self.has_special_numbers else ("bool", "int64")
        if x.is_exact:
            dtype = self.random.choice(whole if x.dtype == "float32" else TYPES)
            self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), dtype=dtype)

    def add_quantization(self, x):
        if x.dtype == "float32" and x.is_exact and not self.has_special_numbers:
            dtype = self.random.choice(("int8", "uint8", "int16"))
            grid = np.float32(self.random.choice((0.125, 0.5))), np.array(3, dtype)
            stored = self.builder.add("QuantizeLinear", x.name, *grid)
            self.tensors.append(
                replace(x, name=self.builder.add("DequantizeLinear", stored, *grid))
            )

    def add_reduction(self, x):
        if x.dtype not in ("float32", "int32", "int64") or not x.shape:
            return
        rank, keeps = len(x.shape), self.chance(0.7)
        axes = {rank - 1} if self.chance(0.5) else set(self.random.choices(range(rank), k=2))
        op = self.random.choice(("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"))
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        shape = [size for axis, size in enumerate(shape) if keeps or axis not in axes]
        rounds = x.dtype == "float32" and op in ("ReduceSum", "ReduceMean")
        y = self.node(op, x, sorted(axes), keepdims=int(keeps), shape=shape, rounds=rounds)
        if keeps and self.chance(0.6):
            self.node("Sub", x, y)

    def add_softmax(self, x):
        if x.dtype == "float32" and x.shape:
            axis = self.random.choice((-1, self.random.randrange(len(x.shape))))
            self.node(self.random.choice(("Softmax", "LogSoftmax")), x, axis=axis, rounds=True)

    def add_normalization(self, x):
        if x.dtype == "float32" and x.shape and isinstance(x.shape[-1], int):
            scale, bias = self.builder.weights(2, x.shape[-1])
            self.node("LayerNormalization", x, scale, bias, epsilon=0.5, rounds=True)

    def add_transpose(self, x):
        if len(x.shape) > 1:
            order = self.random.sample(range(len(x.shape)), len(x.shape))
            self.node("Transpose", x, perm=order, shape=[x.shape[axis] for axis in order])

    def add_reshape(self, x):
        if all(isinstance(size, int) for size in x.shape[-2:]) and len(x.shape) > 1:
            size = x.shape[-2] * x.shape[-1]
            tail = self.random.choice(([size], [size, 1], [x.shape[-1], x.shape[-2]]))
            self.node("Reshape", x, [0] * (len(x.shape) - 2) + tail, shape=[*x.shape[:-2], *tail])
        elif len(x.shape) < 4:
            axis = self.random.randint(0, len(x.shape))
            self.node("Unsqueeze", x, [axis], shape=[*x.shape[:axis], 1, *x.shape[axis:]])

    def add_slice(self, x):
        if (axis := self.fixed_axis(x)) is None:
            return
        size, step = x.shape[axis], self.random.choice((1, 1, 2, -1))
        start, end = self.random.randrange(size), size if step > 0 else -size - 1
        shape = _with(x.shape, axis, len(range(size)[start:end:step]))
        self.node("Slice", x, [start], [end], [axis], [step], shape=shape)

    def add_gather(self, x):
        if (axis := self.fixed_axis(x)) is not None:
            size = x.shape[axis]
            indices = self.random.choices(range(-size, size), k=self.random.choice((1, 2, size)))
            self.node("Gather", x, indices, axis=axis, shape=_with(x.shape, axis, len(indices)))

    def add_gather_by_data(self, x):
        if (axis := self.fixed_axis(x)) is not None:
            indices = self.node("Min", self.input(x.shape, "int64"), x.shape[axis] - 1)
            indices = self.node("Max", indices, -x.shape[axis])
            self.node("GatherElements", x, indices, axis=axis)

    def add_expand(self, x):
        if 1 in x.shape:
            axis, size = x.shape.index(1), self.random.choice(SIZES)
            factors = _with([1] * len(x.shape), axis, size)
            self.node("Expand", x, list(factors), shape=_with(x.shape, axis, size))

    def add_concat(self, x):
        if (axis := self.fixed_axis(x)) is None or x.shape[axis] > 40:
            return
        fitting = [
            each
            for each in self.tensors
            if (each.dtype, len(each.shape)) == (x.dtype, len(x.shape))
            and _with(each.shape, axis, 0) == _with(x.shape, axis, 0)
            and isinstance(each.shape[axis], int)
        ]
        parts = [x, *self.random.choices(fitting, k=self.random.randint(1, 2))]
        self.random.shuffle(parts)
        size = sum(part.shape[axis] for part in parts)
        self.node("Concat", *parts, axis=axis, shape=_with(x.shape, axis, size))

    def add_pad(self, x):
        if (axis := self.fixed_axis(x)) is not None:
            pads = [self.random.randint(0, 2), self.random.randint(0, 2)]
            mode = self.random.choice(("constant", "constant", "edge"))
            shape = _with(x.shape, axis, x.shape[axis] + sum(pads))
            self.node("Pad", x, pads, self.numbers((), x.dtype), [axis], mode=mode, shape=shape)

    def add_product(self, x):
        if x.dtype != "float32" or len(x.shape) < 2:
            return
        if isinstance(x.shape[-1], int) and self.chance(0.5):
            size = self.random.choice(SIZES)
            weights = self.builder.weights(size, x.shape[-1]).T
            y = self.node("MatMul", x, weights, shape=[*x.shape[:-1], size], rounds=True)
            if self.chance(0.5):
                self.node("Add", y, self.builder.weights(size))
            return
        order = [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2]
        other = self.random.choice(
            [y for y in self.tensors if (y.shape, y.dtype) == (x.shape, x.dtype)]
        )
        other = self.node("Transpose", other, perm=order, shape=[x.shape[axis] for axis in order])
        self.node("MatMul", x, other, shape=[*x.shape[:-1], x.shape[-2]], rounds=True)

    def add_convolution(self, x):
        if x.dtype != "float32" or len(x.shape) not in (3, 4) or isinstance(x.shape[1], str):
            return
        channels, planes = x.shape[1], len(x.shape) - 2
        groups = channels if self.chance(0.25) else 1
        # Winograd's tiles spread a NaN further than its window.
        side = 1 if self.has_special_numbers and groups == 1 else self.random.choice((1, 3, 3))
        filters = channels if groups > 1 or self.chance(0.5) else self.random.choice(SIZES)
        weights = self.builder.weights(filters, channels // groups, *[side] * planes)
        attributes = {"group": groups, "pads": [side // 2] * 2 * planes}
        shape, bias = _with(x.shape, 1, filters), self.builder.weights(filters)
        y = self.node("Conv", x, weights, bias, shape=shape, rounds=True, **attributes)
        if self.chance(0.4):
            self.node("Add", y, self.partner(y))

    def add_pool(self, x):
        if x.dtype == "float32" and len(x.shape) == 4:
            op = self.random.choice(("MaxPool", "AveragePool"))
            self.node(op, x, kernel_shape=[3, 3], pads=[1] * 4, rounds=op == "AveragePool")


def _with(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])
