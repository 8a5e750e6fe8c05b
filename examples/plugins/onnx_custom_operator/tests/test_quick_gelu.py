from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import xdl_quick_gelu as plugin
from make_model import build

import xdl
from xdl.testing import OperatorConformance

MODEL = Path(__file__).parents[1] / "model.onnx"
FEED = {"x": np.random.default_rng(0).standard_normal((1, 3, 16, 16), np.float32)}


class TestConformance(OperatorConformance):
    operator = plugin.quick_gelu
    plugins = [plugin]
    examples = [
        OperatorConformance.example((1, 4, 6, 6)),
        OperatorConformance.example(
            np.float32([-200, 0, 1, 200]), alpha=1.0, expected=np.float32([0, 0, 0.7310586, 200])
        ),
    ]


def in_standard_operators(alpha):
    """ONNX Runtime's result. Its optimizer is off, or it would put QuickGelu back."""
    model = build(f"""
        alpha = Constant<value_float = {alpha}>()
        scaled = Mul(features, alpha)
        gate = Sigmoid(scaled)
        activated = Mul(features, gate)
    """)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, FEED)[0]


@pytest.mark.parametrize(
    ("attributes", "alpha"), [("", 1.702), ("<alpha = 1.0>", 1.0), ("<alpha = -0.5>", -0.5)]
)
def test_it_agrees_with_onnx_runtime(tmp_path, attributes, alpha):
    path = tmp_path / "model.onnx"
    path.write_bytes(build(f"activated = acme.QuickGelu{attributes}(features)"))
    theirs = build(f"activated = com.microsoft.QuickGelu{attributes}(features)", "com.microsoft")
    actual = xdl.Session(path, plugins=[plugin]).run(FEED)["y"]
    (native,) = onnxruntime.InferenceSession(theirs).run(None, FEED)
    np.testing.assert_allclose(actual, in_standard_operators(alpha), rtol=0, atol=1e-5)
    np.testing.assert_allclose(actual, native, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("rewrites", "layout"), [(0, ["tidl", "cpu", "tidl"]), (1, ["tidl"])])
def test_the_rewrite_joins_the_partitions(rewrites, layout):
    pytest.importorskip("xdl_device_am68a")
    session = xdl.Session(
        MODEL, device="AM68A", calibration=[FEED], options={"rewrites": rewrites}, plugins=[plugin]
    )
    assert [partition.backend for partition in session.plan.partitions] == layout
    expected = in_standard_operators(1.702)
    tolerance = 0.02 * np.ptp(expected)  # Five steps of 8 bits.
    np.testing.assert_allclose(session.run(FEED)["y"], expected, rtol=0, atol=tolerance)
