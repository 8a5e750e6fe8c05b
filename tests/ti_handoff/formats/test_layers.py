"""Each kind of layer in QDQ stays near to float: in ONNX Runtime, and read back uncalibrated."""

import os

import numpy as np
import onnx
import pytest

import xdl
from benchmarks.handoff import decibels
from tests.support.onnx_models import OnnxBuilder
from tests.support.oracles import onnxruntime_runner

SHAPE = [1, 8, 8, 8]


def _gelu(m, x):
    gate = m.add("Add", m.add("Erf", m.add("Div", x, 2**0.5)), 1.0)
    return m.add("Mul", m.add("Mul", x, gate), 0.5)


def _attention(m, x):
    scores = m.add("MatMul", x, m.add("Transpose", x, perm=[0, 1, 3, 2]))
    return m.add("MatMul", m.add("Softmax", m.add("Mul", scores, 0.2)), x)


LAYERS = {
    "gelu": _gelu,
    "attention": _attention,
    "deconvolution": lambda m, x: m.add(
        "ConvTranspose", x, m.weights(8, 4, 2, 2), m.weights(8), strides=[2, 2], group=2
    ),
    "split": lambda m, x: m.add("Mul", *m.add("Split", x, [4, 4], axis=1, outputs=2)),
    "dense": lambda m, x: m.add("Gemm", m.add("Flatten", x), m.weights(512, 9), m.weights(9)),
    "linear": lambda m, x: m.add("Add", m.add("MatMul", x, m.weights(8, 6)), m.weights(6)),
    "layer-norm": lambda m, x: m.add("LayerNormalization", x, m.weights(8) + 2, m.weights(8)),
    "instance-norm": lambda m, x: m.add("InstanceNormalization", x, m.weights(8) + 2, m.weights(8)),
    "resize": lambda m, x: m.add("Resize", x, None, [1.0, 1.0, 2.0, 2.0], mode="linear"),
    "pad": lambda m, x: m.add("Pad", x, [0, 0, 1, 1, 0, 0, 1, 1]),
    "average": lambda m, x: m.add("AveragePool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
    "gate": lambda m, x: m.add("Mul", x, m.add("HardSigmoid", m.add("GlobalAveragePool", x))),
    "prelu": lambda m, x: m.add("PRelu", x, m.weights(8).reshape(8, 1, 1)),
    "clip": lambda m, x: m.add("Clip", m.add("Tanh", x), -0.5, 0.7),
    "constants": lambda m, x: m.add("Sub", m.weights(1, 8, 8, 8), m.add("HardSwish", x)),
    "depth-to-space": lambda m, x: m.add("DepthToSpace", x, blocksize=2),
    "reduce": lambda m, x: m.add("ReduceMean", x, axes=[3]),
    "top-k": lambda m, x: m.add("TopK", x, [3], outputs=2)[0],
    "shared": lambda m, x: m.add("Concat", x, m.add("Sigmoid", x), m.weights(*SHAPE), axis=1),
}
TARGETS = [("AM68A", 8), ("TDA4VM", 8), ("AM68A", 16)]
IS_WIDE_SWEEP = bool(os.environ.get("XDL_HANDOFF_CORPUS"))


@pytest.mark.parametrize("kind", list(LAYERS)[: None if IS_WIDE_SWEEP else 4])
@pytest.mark.parametrize(("device", "bits"), TARGETS[: None if IS_WIDE_SWEEP else 1])
def test_a_layer_survives(cli, kind, device, bits):
    model = OnnxBuilder(opset=17)
    x = model.add("Conv", model.input("x", SHAPE), model.weights(8, 8, 1, 1), model.weights(8))
    model.save("net.onnx", LAYERS[kind](model, x))
    frames = np.random.default_rng(0).standard_normal((4, *SHAPE[1:]), np.float32)
    np.save("frames.npy", frames)
    flags = f"--device {device} -O tensor_bits={bits} -O partition_by_cost=0"
    report = cli.json("export net.onnx --format qdq -o q.onnx --calibration frames.npy", flags)
    onnx.checker.check_model("q.onnx", full_check=True)
    assert not [text for text in report["warnings"] if "written model" in text]
    runners = [onnxruntime_runner(path) for path in ("net.onnx", "q.onnx")]
    options = {"partition_by_cost": 0, "tensor_bits": bits}
    runners.append(xdl.Session("q.onnx", device=device, options=options, threads=1).run)
    expected, *results = (next(iter(run({"x": frames[:1]}).values())) for run in runners)
    assert min(decibels(expected, each) for each in results) > (20 if bits == 8 else 50)
