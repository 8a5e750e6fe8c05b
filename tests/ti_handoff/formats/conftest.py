import numpy as np
import pytest

from tests.core.cli.conftest import cli
from tests.support.onnx_models import OnnxBuilder

__all__ = ["cli"]


@pytest.fixture
def network(cli):
    """Writes net.onnx, with an open batch, and frames.npy. Returns a feed.

    Its Softplus stays on the CPU, and its BatchNormalization and last Relu fuse with nothing.
    """
    model = OnnxBuilder(opset=17)
    x = model.input("x", ["batch", 3, 16, 16])
    first = model.add("Conv", x, model.weights(8, 3, 3, 3), model.weights(8), name="first")
    first = model.add("Relu", first, name="first_relu", outputs=["first_out"])
    second = model.add("Conv", first, model.weights(8, 8, 1, 1), model.weights(8), name="second")
    joined = model.add("Concat", first, second, axis=1, name="join")
    parameters = [model.weights(16) + offset for offset in (2, 0, 0, 3)]
    normal = model.add("BatchNormalization", joined, *parameters, name="normalise")
    pooled = model.add("MaxPool", normal, kernel_shape=[2, 2], strides=[2, 2], name="pool")
    active = model.add("Relu", pooled, name="lone_relu")
    soft = model.add("Softplus", active, name="soft", outputs=["soft_out"])
    head = model.add("Conv", soft, model.weights(4, 16, 3, 3), name="head", outputs=["head_out"])
    model.add("Sigmoid", head, name="scores", outputs=["y"])
    model.declare("y", ["batch", 4, 5, 5])
    model.save("net.onnx", "y", model.declare("first_out", ["batch", 8, 14, 14]))
    frames = np.random.default_rng(0).standard_normal((4, 3, 16, 16), np.float32)
    np.save("frames.npy", frames)
    return {"x": frames[:1]}
