"""Writes model.onnx: QuickGelu between two convolutions with seeded weights."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

MODEL = """
<ir_version: 8, opset_import: ["": 17, "{domain}": 1]>
example (float[1, 3, 16, 16] x) => (float[1, 2, 12, 12] y) {{
    features = Conv(x, first)
    {activation}
    y = Conv(activated, second)
}}
"""


def build(activation="activated = acme.QuickGelu(features)", domain="acme"):
    model = onnx.parser.parse_model(MODEL.format(activation=activation, domain=domain))
    generator = np.random.default_rng(0)
    for name, shape in (("first", (8, 3, 3, 3)), ("second", (2, 8, 3, 3))):
        weights = generator.standard_normal(shape, np.float32) / 4
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model.SerializeToString()


if __name__ == "__main__":
    Path(__file__).with_name("model.onnx").write_bytes(build())
