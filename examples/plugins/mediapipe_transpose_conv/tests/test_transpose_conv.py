import struct

import numpy as np
import pytest
import xdl_mediapipe_transpose_conv as plugin
from ai_edge_litert.interpreter import Interpreter
from make_model import SAME, VALID, build

import xdl
from xdl.testing import Builder, OperatorConformance

OPERANDS = [(1, 5, 6, 3), np.linspace(-1, 1, 72, dtype="f").reshape(2, 3, 4, 3), np.float32([1, 2])]


class TestConformance(OperatorConformance):
    operator = plugin.transpose_conv_bias
    plugins = [plugin]
    examples = [
        OperatorConformance.example(*OPERANDS, custom_options=struct.pack("<3i", SAME, 2, 2)),
        OperatorConformance.example(*OPERANDS, custom_options=struct.pack("<3i", VALID, 3, 1)),
        OperatorConformance.example(
            np.float32([1, 10]).reshape(1, 1, 2, 1),
            np.float32([1, 2, 3]).reshape(1, 1, 3, 1),
            [0.5],
            custom_options=struct.pack("<3i", VALID, 2, 1),
            expected=np.float32([1.5, 2.5, 13.5, 20.5, 30.5]).reshape(1, 1, 5, 1),
        ),
    ]


def litert_logits(path, x):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


@pytest.mark.parametrize("padding", [SAME, VALID])
@pytest.mark.parametrize("seed", range(25))
def test_it_agrees_with_litert(tmp_path, seed, padding):
    generator = np.random.default_rng(seed)
    shape = generator.integers(1, [3, 9, 9, 6]).tolist()
    strides = generator.integers(1, 4, 2)
    kernel = generator.integers(strides if padding == SAME else 1, 6, 2)
    path = tmp_path / "model.tflite"
    path.write_bytes(build(shape, seed % 4 + 1, kernel.tolist(), strides.tolist(), padding))
    x = generator.standard_normal(shape, np.float32)
    actual = xdl.Session(path, plugins=[plugin]).run({"x": x})["logits"]
    np.testing.assert_allclose(actual, litert_logits(path, x), rtol=0, atol=1e-5, strict=True)


@pytest.mark.parametrize("padding", [SAME, VALID])
@pytest.mark.parametrize("size", [2, 3, 4])
def test_the_rewrite_offloads(tmp_path, size, padding):
    pytest.importorskip("xdl_device_am68a")
    path = tmp_path / "model.tflite"
    path.write_bytes(build((1, 7, 8, 4), 3, (size, size), (2, 2), padding))
    feed = {"x": np.random.default_rng(0).standard_normal((1, 7, 8, 4), np.float32)}
    session = xdl.Session(path, device="AM68A", calibration=[feed], plugins=[plugin])
    assert [partition.backend for partition in session.plan.partitions] == ["tidl"]
    assert session.plan.total_macs == xdl.plan(path, plugins=[plugin]).total_macs
    expected = litert_logits(path, feed["x"])
    tolerance = 0.02 * np.ptp(expected)  # Five steps of 8 bits.
    np.testing.assert_allclose(session.run(feed)["logits"], expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [((1, 2), "too short"), ((0, 2, 2), "padding 0"), ((1, 0, 2), "strides"), ((1, 5, 5), "SAME")],
)
def test_bad_options_are_refused(fields, problem):
    builder = Builder()
    operands = builder.input("x", OPERANDS[0]), *OPERANDS[1:]
    options = struct.pack(f"<{len(fields)}i", *fields)
    y = builder.add("Convolution2DTransposeBias", *operands, custom_options=options)
    with pytest.raises(xdl.ModelError, match=problem):
        xdl.plan(builder.graph(y), plugins=[plugin])
