"""The networks that TI has published times for, rebuilt from their papers and configurations.

Only shapes matter, so the weights are zeros, and activations, which fuse, are left out. A detector
ends at its heads. `fit_estimates.py` checks each network against its published MACs.
"""

from functools import partial

import numpy as np

from xdl.ir import Builder


class Network:
    """A builder that follows the channels and the side of square feature maps."""

    def __init__(self, side):
        self.builder = Builder()
        self.image = self.builder.input("image", (1, 3, side, side))
        self.channels, self.side = {self.image: 3}, {self.image: side}

    def add(self, kind, inputs, channels=None, side=None, **attributes):
        result = self.builder.add(kind, *inputs, **attributes)
        self.channels[result] = channels or self.channels[inputs[0]]
        self.side[result] = side or self.side[inputs[0]]
        return result

    def _window(self, x, kernel, stride, valid):
        pads = [0 if valid else size // 2 for size in kernel]
        side = (self.side[x] + 2 * pads[0] - kernel[0]) // stride + 1
        return {"side": side, "pads": pads * 2, "strides": [stride] * 2}

    def conv(self, x, channels, kernel=1, stride=1, group=1, valid=False):
        kernel = (kernel, kernel) if isinstance(kernel, int) else kernel
        weights = np.zeros((channels, self.channels[x] // group, *kernel), np.float32)
        inputs = [x, weights, np.zeros(channels, np.float32)]
        window = self._window(x, kernel, stride, valid)
        return self.add("Conv", inputs, channels, group=group, **window)

    def depthwise(self, x, kernel=3, stride=1):
        return self.conv(x, self.channels[x], kernel, stride, group=self.channels[x])

    def separable(self, x, channels, stride=1):
        return self.conv(self.depthwise(x, 3, stride), channels)

    def pool(self, x, stride=1, kind="MaxPool", valid=False):
        return self.add(kind, [x], kernel_shape=[3, 3], **self._window(x, (3, 3), stride, valid))

    def sum(self, left, right):
        return self.add("Add", [left, right])

    def concat(self, *parts):
        return self.add("Concat", parts, sum(self.channels[part] for part in parts), axis=1)

    def upsample(self, x, scale=2):
        scales = np.float32([1, 1, scale, scale])
        return self.add("Resize", [x, None, scales], side=self.side[x] * scale, mode="linear")

    def classify(self, x, *widths):
        x = self.add("Flatten", [self.add("GlobalAveragePool", [x])])
        for width in (*widths, 1000):
            x = self.add("Gemm", [x, np.zeros((self.channels[x], width), np.float32)], width)
        return self.builder.graph(x)

    def label(self, x):
        return self.builder.graph(self.add("ArgMax", [x], axis=1))


def _multiple_of_8(channels):
    rounded = max(8, int(channels + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * channels else rounded


def mobilenet_v1():
    net = Network(224)
    x = net.separable(net.conv(net.image, 32, 3, 2), 64)
    for channels, repeats in ((128, 2), (256, 2), (512, 6), (1024, 2)):
        for index in range(repeats):
            x = net.separable(x, channels, 1 if index else 2)
    return net.classify(x)


def _inverted_residual(net, x, expanded, channels, stride, kernel=3):
    wide = x if expanded == net.channels[x] else net.conv(x, expanded)
    y = net.conv(net.depthwise(wide, kernel, stride), channels)
    return net.sum(x, y) if stride == 1 and channels == net.channels[x] else y


def _mobilenet_v2_stages(net, width=1.0, last_stride=2):
    x = net.separable(
        net.conv(net.image, _multiple_of_8(32 * width), 3, 2), _multiple_of_8(16 * width)
    )
    stages = []
    table = ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, last_stride), (320, 1, 1))
    for channels, repeats, stride in table:
        for index in range(repeats):
            outputs = _multiple_of_8(channels * width)
            x = _inverted_residual(net, x, 6 * net.channels[x], outputs, 1 if index else stride)
        stages.append(x)
    return stages


def mobilenet_v2(width=1.0):
    net = Network(224)
    return net.classify(net.conv(_mobilenet_v2_stages(net, width)[-1], int(1280 * width)))


def mobilenet_v3_small_lite():
    """TI's "lite" form has no squeeze-and-excitation."""
    net = Network(224)
    x = net.conv(net.image, 16, 3, 2)
    blocks = [(16, 16, 2, 3), (72, 24, 2, 3), (88, 24, 1, 3), (96, 40, 2, 5), (240, 40, 1, 5)]
    blocks += [(240, 40, 1, 5), (120, 48, 1, 5), (144, 48, 1, 5), (288, 96, 2, 5)]
    for block in [*blocks, (576, 96, 1, 5), (576, 96, 1, 5)]:
        x = _inverted_residual(net, x, *block)
    return net.classify(net.conv(x, 576), 1024)


def resnet18():
    net = Network(224)
    x = net.pool(net.conv(net.image, 64, 7, 2), 2)
    for channels in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = channels // net.channels[x]
        y = net.conv(net.conv(x, channels, 3, stride), channels, 3)
        x = net.sum(y, x if stride == 1 else net.conv(x, channels, 1, stride))
    return net.classify(x)


# The channels of a group, and each stage's channels and blocks.
_REGNETS = {
    200: (8, ((24, 1), (56, 1), (152, 4), (368, 7))),
    400: (16, ((32, 1), (64, 2), (160, 7), (400, 12))),
    800: (16, ((64, 1), (128, 3), (288, 7), (672, 5))),
}


def _regnet_stages(net, megaflops):
    group_width, table = _REGNETS[megaflops]
    x, stages = net.conv(net.image, 32, 3, 2), []
    for channels, repeats in table:
        for index in range(repeats):
            y = net.conv(x, channels)
            y = net.conv(y, channels, 3, 1 if index else 2, channels // group_width)
            x = net.sum(net.conv(y, channels), x if index else net.conv(x, channels, 1, 2))
        stages.append(x)
    return stages


def regnet_x(megaflops):
    net = Network(224)
    return net.classify(_regnet_stages(net, megaflops)[-1])


def inception_v3():
    net, row, column = Network(299), (1, 7), (7, 1)

    def chain(x, *steps):
        for step in steps:
            x = net.conv(x, *step)
        return x

    def pooled(x, channels):
        return net.conv(net.pool(x, kind="AveragePool"), channels)

    def reduced(x, channels):
        return net.conv(x, channels, 3, 2, valid=True)

    def forked(x):
        return net.conv(x, 384, (1, 3)), net.conv(x, 384, (3, 1))

    x = net.conv(net.conv(reduced(net.image, 32), 32, 3, valid=True), 64, 3)
    x = net.conv(net.conv(net.pool(x, 2, valid=True), 80), 192, 3, valid=True)
    x = net.pool(x, 2, valid=True)
    for width in (32, 64, 64):
        wide, deep = chain(x, (48,), (64, 5)), chain(x, (64,), (96, 3), (96, 3))
        x = net.concat(net.conv(x, 64), wide, deep, pooled(x, width))
    deep = reduced(chain(x, (64,), (96, 3)), 96)
    x = net.concat(reduced(x, 384), deep, net.pool(x, 2, valid=True))
    for width in (128, 160, 160, 192):
        wide = chain(x, (width,), (width, row), (192, column))
        deep = chain(x, (width,), (width, column), (width, row), (width, column), (192, row))
        x = net.concat(net.conv(x, 192), wide, deep, pooled(x, 192))
    deep = reduced(chain(x, (192,), (192, row), (192, column)), 192)
    x = net.concat(reduced(net.conv(x, 192), 320), deep, net.pool(x, 2, valid=True))
    for _ in range(2):
        wide, deep = forked(net.conv(x, 384)), forked(chain(x, (448,), (384, 3)))
        x = net.concat(net.conv(x, 320), *wide, *deep, pooled(x, 192))
    return net.classify(x)


def _cross_stage(net, x, channels, repeats, shortcut=False):
    y = net.conv(x, channels // 2)
    for _ in range(repeats):
        z = net.conv(net.conv(y, channels // 2), channels // 2, 3)
        y = net.sum(y, z) if shortcut else z
    return net.conv(net.concat(y, net.conv(x, channels // 2)), channels)


def _pyramid_pooling(net, x):
    """Pools of 5, 9 and 13, as TI's cascades of 3x3."""
    parts = [net.conv(x, net.channels[x] // 2)]
    for _ in range(3):
        parts.append(net.pool(net.pool(parts[-1])))
    return net.conv(net.concat(*parts), net.channels[x])


def _yolo_features(net, x, base, repeats):
    """CSPDarknet after its stem, and the path-aggregation neck."""
    stages = []
    for scale, count in zip((2, 4, 8), repeats, strict=True):
        x = _cross_stage(net, net.conv(x, base * scale, 3, 2), base * scale, count, True)
        stages.append(x)
    x = _cross_stage(net, _pyramid_pooling(net, net.conv(x, base * 16, 3, 2)), base * 16, 1)
    top = net.conv(x, base * 8)
    x = _cross_stage(net, net.concat(net.upsample(top), stages[2]), base * 8, 1)
    middle = net.conv(x, base * 4)
    levels = [_cross_stage(net, net.concat(net.upsample(middle), stages[1]), base * 4, 1)]
    for lateral in (middle, top):
        joined = net.concat(net.conv(levels[-1], net.channels[lateral], 3, 2), lateral)
        levels.append(_cross_stage(net, joined, net.channels[joined], 1))
    return levels


def yolox_lite(base, side):
    """TI's form has a strided convolution in place of the slicing stem."""
    net, outputs = Network(side), []
    stem = net.conv(net.conv(net.image, 12, 3, 2), base, 3)
    for level in _yolo_features(net, stem, base, (1, 3, 3)):
        x = net.conv(level, base * 4)
        classes, boxes = (net.conv(net.conv(x, base * 4, 3), base * 4, 3) for _ in range(2))
        outputs.append(net.concat(net.conv(boxes, 4), net.conv(boxes, 1), net.conv(classes, 80)))
    return net.builder.graph(*outputs)


def yolov5_small():
    net = Network(640)
    levels = _yolo_features(net, net.conv(net.image, 32, 5, 2), 32, (1, 2, 3))
    return net.builder.graph(*(net.conv(level, 255) for level in levels))


def ssd_mobilenet_v2():
    net = Network(300)
    stages = _mobilenet_v2_stages(net)
    expansion = next(iter(stages[3].consumers)).outputs[0]
    levels = [expansion, net.conv(stages[-1], 1280)]
    for channels in (512, 256, 256, 128):
        levels.append(net.conv(net.conv(levels[-1], channels // 2), channels, 3, 2))
    anchors = zip(levels, (3, 6, 6, 6, 6, 6), strict=True)
    heads = [net.conv(level, count * each, 3) for level, count in anchors for each in (4, 91)]
    return net.builder.graph(*heads)


def deeplab_v3_plus_lite(full_size=True):
    """TI's "outby4" form labels at a quarter of the image's size."""
    net = Network(512)
    stages = _mobilenet_v2_stages(net, last_stride=1)
    branches = [net.conv(stages[-1], 256), *(net.separable(stages[-1], 256) for _ in range(3))]
    context = net.upsample(net.conv(net.concat(*branches), 256), 4)
    x = net.separable(net.concat(context, net.conv(stages[0], 48)), 32)
    return net.label(net.upsample(x, 4) if full_size else x)


def fpn_regnet_800():
    net = Network(512)
    *shortcuts, x = _regnet_stages(net, 800)

    def grouped(x, channels):
        return net.conv(net.conv(x, net.channels[x], 3, group=net.channels[x] // 16), channels)

    x = net.conv(net.concat(net.conv(x, 256), *(grouped(x, 256) for _ in range(3))), 256)
    for shortcut in reversed(shortcuts):
        x = grouped(net.sum(net.upsample(x), net.conv(shortcut, 256)), 256)
    return net.label(net.upsample(grouped(x, 21), 4))


# By TI's name for the model: the architecture, which a fit leaves out as a whole, and the graph.
NETWORKS = {
    "mobilenet_v1_1.0_224.tflite": ("MobileNetV1", mobilenet_v1),
    "mobilenet_v2_tv.onnx": ("MobileNetV2", mobilenet_v2),
    "mobilenet_v2_tv_opset9.onnx": ("MobileNetV2", mobilenet_v2),
    "mobilenet_v2_1.0_224.tflite": ("MobileNetV2", mobilenet_v2),
    "mobilenet_v2_1p4_qat-p2_20210112.onnx": ("MobileNetV2", partial(mobilenet_v2, 1.4)),
    "mobilenet_v2_float_1.4_224.tflite": ("MobileNetV2", partial(mobilenet_v2, 1.4)),
    "mobilenet_v3_lite_small_20210429.onnx": ("MobileNetV3", mobilenet_v3_small_lite),
    "resnet18_opset9.onnx": ("ResNet", resnet18),
    "regnetx-200mf.onnx": ("RegNetX", partial(regnet_x, 200)),
    "regnet_x_400mf_tv.onnx": ("RegNetX", partial(regnet_x, 400)),
    "fpn_aspp_regnetx800mf_edgeailite_512x512_20210405.onnx": ("RegNetX", fpn_regnet_800),
    "inception_v3.tflite": ("InceptionV3", inception_v3),
    "yolox_nano_lite_416x416_20220214_model.onnx": ("YOLO", partial(yolox_lite, 16, 416)),
    "yolox_tiny_lite_416x416_20220217_model.onnx": ("YOLO", partial(yolox_lite, 24, 416)),
    "yolox_s_lite_640x640_20220221_model.onnx": ("YOLO", partial(yolox_lite, 32, 640)),
    "yolov5_small (lite)": ("YOLO", yolov5_small),
    "ssd_mobilenet_v2_300_float.tflite": ("SSD", ssd_mobilenet_v2),
    "deeplabv3lite_mobilenetv2_512x512_ade20k32_20210308.onnx": ("DeepLab", deeplab_v3_plus_lite),
    "deeplabv3plus_mobilenetv2_edgeailite_512x512_20210308_outby4.onnx": (
        "DeepLab",
        partial(deeplab_v3_plus_lite, full_size=False),
    ),
}
