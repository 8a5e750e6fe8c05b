"""Writes model.tflite: the operator with seeded weights, and the sigmoid that makes it a mask."""

import struct
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

SAME, VALID = 1, 2


def build(shape=(1, 8, 8, 4), channels=1, kernel=(2, 2), strides=(2, 2), padding=SAME):
    """Return the file's bytes. Its outputs are the operator's own `logits`, and the `mask`."""
    generator = np.random.default_rng(0)
    weights = generator.standard_normal((channels, *kernel, shape[3]), np.float32) / 4
    bias = generator.standard_normal(channels, np.float32)
    sizes = np.multiply(shape[1:3], strides)
    if padding == VALID:
        sizes += np.subtract(kernel, strides)
    result = (shape[0], *sizes.tolist(), channels)
    tensors = [
        schema.TensorT(name="x", shape=shape),
        schema.TensorT(name="weights", shape=weights.shape, buffer=1),
        schema.TensorT(name="bias", shape=bias.shape, buffer=2),
        schema.TensorT(name="logits", shape=result),
        schema.TensorT(name="mask", shape=result),
    ]
    options = list(struct.pack("<3i", padding, strides[1], strides[0]))
    operators = [
        schema.OperatorT(opcodeIndex=0, inputs=[0, 1, 2], outputs=[3], customOptions=options),
        schema.OperatorT(opcodeIndex=1, inputs=[3], outputs=[4]),
    ]
    custom, logistic = schema.BuiltinOperator.CUSTOM, schema.BuiltinOperator.LOGISTIC
    model = schema.ModelT(
        version=3,
        operatorCodes=[
            schema.OperatorCodeT(custom, "Convolution2DTransposeBias", builtinCode=custom),
            schema.OperatorCodeT(logistic, builtinCode=logistic),
        ],
        subgraphs=[schema.SubGraphT(tensors, inputs=[0], outputs=[3, 4], operators=operators)],
        buffers=[schema.BufferT(list(data)) for data in (b"", weights.tobytes(), bias.tobytes())],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


if __name__ == "__main__":
    Path(__file__).with_name("model.tflite").write_bytes(build())
