"""MediaPipe's TFLite custom operator: a transposed convolution, NHWC, with OHWI weights."""

import struct

import numpy as np

import xdl

XDL_INTERFACE = 1

# The options are the bytes of C's TfLiteTransposeConvParams, of which these fields come first.
PARAMETERS = struct.Struct("<3i")
SAME, VALID = 1, 2


def geometry(weights, custom_options):
    """Return the strides, and what to crop from the top, left, bottom and right."""
    if len(custom_options) < PARAMETERS.size:
        raise ValueError("its options are too short for a padding and two strides")
    padding, stride_width, stride_height = PARAMETERS.unpack_from(custom_options)
    strides = [stride_height, stride_width]
    if padding not in (SAME, VALID) or min(strides) < 1:
        raise ValueError(f"it has padding {padding} and strides {strides}")
    excess = np.subtract(weights.shape[1:3], strides) if padding == SAME else np.zeros(2, int)
    if excess.min() < 0:
        raise ValueError("SAME padding needs a kernel at least as large as the strides")
    return strides, [*(excess // 2).tolist(), *(excess - excess // 2).tolist()]


def output_shape(x, weights, bias, *, custom_options):
    if x.ndim != 4 or weights.shape[3:] != x.shape[3:] or bias.shape != weights.shape[:1]:
        raise ValueError("it takes an NHWC input, OHWI weights and a bias of O")
    strides, (top, left, bottom, right) = geometry(weights, custom_options)
    height = (x.shape[1] - 1) * strides[0] + weights.shape[1] - top - bottom
    width = (x.shape[2] - 1) * strides[1] + weights.shape[2] - left - right
    return x.shape[0], height, width, weights.shape[0]


def count_macs(node):
    x, weights, _ = node.inputs
    return x.size * weights.size // weights.shape[3]


@xdl.operator("Convolution2DTransposeBias", shape=output_shape, macs=count_macs)
def transpose_conv_bias(x, weights, bias, *, custom_options):
    (down, across), (top, left, bottom, right) = geometry(weights, custom_options)
    batch, height, width, channels = output_shape(x, weights, bias, custom_options=custom_options)
    uncropped = np.zeros((batch, top + height + bottom, left + width + right, channels), x.dtype)
    for row, column in np.ndindex(weights.shape[1:3]):
        reached = uncropped[:, row::down, column::across][:, : x.shape[1], : x.shape[2]]
        reached += x @ weights[:, row, column].T
    return uncropped[:, top : top + height, left : left + width] + bias


@xdl.rewrite(transpose_conv_bias)
def as_conv_transpose(builder, x, weights, bias, *, custom_options):
    strides, pads = geometry(weights, custom_options)
    weights = builder.add("Transpose", weights, perm=[3, 0, 1, 2])  # From OHWI to ONNX's IOHW.
    return builder.add("ConvTranspose", x, weights, bias, strides=strides, pads=pads, layout="NHWC")
