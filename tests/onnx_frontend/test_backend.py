"""ONNX's standard backend interface."""

import numpy as np
import pytest
from onnx import helper

import xdl
from tests.support.onnx_models import OnnxBuilder
from xdl_onnx import backend

A, B = np.float32([[5, 7]]), np.float32([[1, 2]])


def difference(op="Sub"):
    model = OnnxBuilder()
    model.add(op, model.input("a", (1, 2)), model.input("b", (1, 2)), outputs=["y:0"])
    return model.build()


def test_inputs_go_by_position_or_name_and_so_do_outputs():
    prepared = backend.prepare(difference(), threads=1)
    assert prepared.run([A, B])[0].tolist() == [[4, 5]]
    assert prepared.run({"b": A, "a": B})["y:0"].tolist() == [[-4, -5]]
    assert backend.run_model(difference(), (A, B), "CPU:0")[0].tolist() == [[4, 5]]


def test_a_node_runs_in_the_opset_that_is_asked_for():
    node, x = helper.make_node("Softmax", ["x"], ["y"]), np.zeros((2, 3, 4), np.float32)
    assert backend.run_node(node, [x])[0].flat[0] == pytest.approx(1 / 4)
    assert backend.run_node(node, [x], opset_version=11)[0].flat[0] == pytest.approx(1 / 12)
    scaler = helper.make_node("Scaler", ["x"], ["y"], domain="ai.onnx.ml", scale=[2.0])
    assert backend.run_node(scaler, A)[0].tolist() == [[10, 14]]


def test_devices_and_models_that_it_cannot_take():
    assert [*map(backend.supports_device, ["CPU", "AM68A", "CUDA:1"])] == [True, True, False]
    assert backend.is_compatible(difference())
    assert not backend.is_compatible(difference("Subtract"))
    with pytest.raises(xdl.UsageError, match="Unknown device 'CUDA'"):
        backend.prepare(difference(), "CUDA")
    with pytest.raises(xdl.UsageError, match="not a ModelProto"):
        backend.prepare("model.onnx")
    with pytest.raises(xdl.InputError, match="takes 2 inputs, not 1"):
        backend.run_model(difference(), [A])
