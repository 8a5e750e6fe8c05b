"""Writes model.onnx: a convolution that AM62A refuses, then one that ACME100 refuses."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

MODEL = """
<ir_version: 8, opset_import: ["": 17]>
example (float[1, 4, 24, 24] x) => (float[1, 4, 4, 4] dilated) {
    strided = Conv<strides = [3, 3]>(x, weights)
    dilated = Conv<dilations = [2, 2]>(strided, weights)
}
"""

if __name__ == "__main__":
    model = onnx.parser.parse_model(MODEL)
    weights = np.random.default_rng(0).standard_normal((4, 4, 3, 3), np.float32) / 6
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, Path(__file__).with_name("model.onnx"))
