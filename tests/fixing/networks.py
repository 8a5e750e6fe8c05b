"""Small networks with the operators that exporters write for well-known architectures."""

import numpy as np

from tests.support.onnx_models import OnnxBuilder


class Network(OnnxBuilder):
    def conv(self, x, channels, outputs, side=1, stride=1, pad=None, **attributes):
        weights = self.weights(outputs, channels // attributes.get("group", 1), side, side)
        window = {"strides": [stride] * 2, "pads": [side // 2 if pad is None else pad] * 4}
        return self.add("Conv", x, weights, self.weights(outputs), **window, **attributes)

    def silu(self, x):
        return self.add("Mul", x, self.add("Sigmoid", x))

    def linear(self, x, width, outputs):
        return self.add(
            "Add", self.add("MatMul", x, self.weights(outputs, width).T), self.weights(outputs)
        )

    def norm(self, x, width):
        return self.add("LayerNormalization", x, self.weights(width), self.weights(width))


def detector(path, side=256):
    """YOLO's Focus, SPP and upsampling, and a head that decodes boxes from distributions."""
    m = Network(opset=17)
    x = m.input("images", ("batch", 3, side, side))
    corners = [(0, 0), (1, 0), (0, 1), (1, 1)]
    rows = [m.add("Slice", x, [row], [2**31], [2], [2]) for row in (0, 1)]
    phases = [m.add("Slice", rows[row], [column], [2**31], [3], [2]) for row, column in corners]
    fine = m.silu(m.conv(m.add("Concat", *phases, axis=1), 12, 16, 3))
    y = m.silu(m.conv(fine, 16, 16, 3, 2))
    pools = [m.add("MaxPool", y, kernel_shape=[k, k], pads=[k // 2] * 4) for k in (5, 9, 13)]
    y = m.silu(m.conv(m.add("Concat", y, *pools, axis=1), 64, 16))
    y = m.add("Resize", y, None, None, [1, 16, side // 2, side // 2], mode="nearest")
    y = m.conv(m.add("Concat", y, fine, axis=1), 32, 4 * 8 + 3, 3)
    bins, scores = m.add("Split", m.add("Reshape", y, [1, 35, -1]), [32, 3], axis=1, outputs=2)
    bins = m.add("Transpose", m.add("Reshape", bins, [1, 4, 8, -1]), perm=[0, 2, 1, 3])
    steps = np.arange(8, dtype=np.float32).reshape(1, 8, 1, 1)
    sides = m.add("Reshape", m.add("Conv", m.add("Softmax", bins, axis=1), steps), [1, 4, -1])
    near, far = (m.add("Slice", sides, [start], [start + 2], [1]) for start in (0, 2))
    boxes = m.add("Concat", m.add("Sub", far, near), m.add("Add", near, far), axis=1)
    return m.save(path, boxes, m.add("Sigmoid", scores))


def transformer(path, blocks=2, width=32, heads=2):
    """A vision transformer: 4x4 patches, one matrix for q, k and v, and a class token."""
    m, tokens = Network(opset=20), 65
    y = m.conv(m.input("image", (1, 3, 32, 32)), 3, width, 4, 4, 0)
    y = m.add("Transpose", m.add("Reshape", y, [1, width, -1]), perm=[0, 2, 1])
    y = m.add(
        "Add", m.add("Concat", m.weights(1, 1, width), y, axis=1), m.weights(1, tokens, width)
    )
    for _ in range(blocks):
        joined = m.add(
            "Reshape", m.linear(m.norm(y, width), width, 3 * width), [1, tokens, 3, heads, -1]
        )
        joined = m.add("Transpose", joined, perm=[2, 0, 3, 1, 4])
        parts = m.add("Split", joined, [1, 1, 1], axis=0, outputs=3)
        q, k, v = (m.add("Squeeze", part, [0]) for part in parts)
        scores = m.add("MatMul", m.add("Mul", q, 0.25), m.add("Transpose", k, perm=[0, 1, 3, 2]))
        mixed = m.add("Transpose", m.add("MatMul", m.add("Softmax", scores), v), perm=[0, 2, 1, 3])
        y = m.add("Add", y, m.linear(m.add("Reshape", mixed, [1, tokens, width]), width, width))
        hidden = m.add("Gelu", m.linear(m.norm(y, width), width, 2 * width))
        y = m.add("Add", y, m.linear(hidden, 2 * width, width))
    first = m.add("Gather", m.norm(y, width), 0, axis=1)
    m.add("Gemm", first, m.weights(10, width), m.weights(10), transB=1)
    return m.save(path)


def segmenter(path):
    """DeepLab's image pooling, spatial attention, aligned corners, and a class for each pixel."""
    m = Network(opset=13)
    y = m.add("Relu", m.conv(m.input("image", (1, 3, 80, 80)), 3, 16, 3, 2))
    aligned = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    context = m.conv(m.add("GlobalAveragePool", y), 16, 16)
    y = m.add("Add", y, m.add("Resize", context, None, None, [1, 16, 40, 40], **aligned))
    summary = m.add(
        "Concat", *(m.add(op, y, axes=[1]) for op in ("ReduceMean", "ReduceMax")), axis=1
    )
    y = m.add("Mul", y, m.add("Sigmoid", m.conv(summary, 2, 1, 7)))
    y = m.add("Resize", m.conv(y, 16, 5), None, None, [1, 5, 80, 80], **aligned)
    m.add("ArgMax", y, axis=1)
    return m.save(path)
