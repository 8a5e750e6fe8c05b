"""Whole networks against what MXNet 1.9.1 computed, and through the rest of xdl."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import xdl
import xdl_onnx
from tests.mxnet_frontend.recorded import FIXTURES, names_in, network, read_case
from tests.support.oracles import onnxruntime_runner
from tests.support.resources import corpus_file

ZOO = os.environ.get("XDL_MXNET_ZOO")
ARCHIVES = {
    name: path
    for path in (FIXTURES / "networks.npz", *(sorted(Path(ZOO).glob("*.npz")) if ZOO else ()))
    for name in names_in(path)
}


def signal_to_noise(actual, expected):
    return 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))


@pytest.mark.parametrize("name", ARCHIVES)
def test_a_network_gives_the_names_and_values_of_mxnet(name, tmp_path):
    case = read_case(ARCHIVES[name], name)
    outputs = xdl.Session(case.write(tmp_path), threads=1).run(case.feed)
    case.check(outputs, tolerance=1e-4)
    assert list(outputs) == case.names


@pytest.mark.parametrize("file", ["mobileface_v3-symbol.json", "mobileface_v3-0000.params"])
def test_the_published_face_model_agrees_with_mxnet(file):
    with np.load(corpus_file("reference/mobileface_v3.npz")) as reference:
        feed, expected = {"data": reference["input"].astype(np.float32)}, reference["output"]
    actual = xdl.Session(corpus_file(f"models/{file}"), threads=1).run(feed)["batchnorm0_output"]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("name", "shape", "layout"),
    [
        ("classifier", ("batch", 3, "height", "width"), "NCHW"),
        ("face", ("batch", 3, "height", "width"), "NCHW"),
        ("yolo", ("batch", "height", "width", 3), "NHWC"),
    ],
)
def test_the_first_convolution_tells_the_inputs_axes_and_a_label_is_no_input(
    name, shape, layout, tmp_path
):
    (value,) = xdl.load(network(name).write(tmp_path)).inputs
    assert (value.name, value.shape, value.layout) == ("data", shape, layout)


def test_one_session_serves_an_image_pyramid(tmp_path):
    case = network("mtcnn")
    session = xdl.Session(case.write(tmp_path), threads=1)
    _, scores = session.run({"data": case.feed["data"][:, :, :8, :6]}).values()
    np.testing.assert_allclose(scores, case.expected[1][:, :, :3, :2], atol=1e-6)
    case.check(session.run(case.feed))


def test_a_size_that_the_dense_layer_cannot_take_is_explained(tmp_path):
    with pytest.raises(xdl.ModelError, match=r"'pre_fc1'.* 128 features, not 200.*--shape"):
        xdl.Session(network("face").write(tmp_path), shapes={"data": (1, 3, 10, 10)})


@pytest.mark.parametrize("name", ["classifier", "face"])
def test_a_network_offloads_whole_and_survives_a_bundle(name, tmp_path):
    case = network(name)
    session = xdl.Session(case.write(tmp_path), "tidl", "AM68A", calibration=[case.feed], threads=1)
    assert [partition.backend for partition in session.plan.partitions] == ["tidl"]
    (actual,) = session.run(case.feed).values()
    assert signal_to_noise(actual, case.expected[0]) > 20
    session.save(tmp_path / "net.xdl")
    (again,) = xdl.Session(tmp_path / "net.xdl", threads=1).run(case.feed).values()
    np.testing.assert_array_equal(again, actual)


def test_only_the_detection_and_what_is_denied_by_mxnets_names_stay_on_the_cpu(tmp_path):
    case = network("ssd")
    path = case.write(tmp_path)
    assert [
        node.kind for node in xdl.load(path, shapes=case.shapes, simplify=True).nodes if node.domain
    ] == ["mxnet:MultiBoxDetection"]
    options = {"deny_list:layer_name": "level0"}
    first = xdl.plan(path, "tidl", "AM68A", shapes=case.shapes, options=options).partitions[0]
    assert first.backend == "cpu"
    assert "level0" in first.source_names


@pytest.mark.parametrize("name", ["classifier", "face", "retinaface", "mtcnn"])
def test_onnx_runtime_agrees_with_mxnet_on_the_export(name, tmp_path):
    case = network(name)
    graph = xdl.load(case.write(tmp_path), shapes=case.shapes, simplify=True)
    xdl_onnx.save(graph, tmp_path / "net.onnx")
    case.check(onnxruntime_runner(tmp_path / "net.onnx")(case.feed))


@pytest.mark.slow
def test_fix_writes_an_onnx_model_that_offloads_whole(tmp_path):
    path, fixed = network("classifier").write(tmp_path), tmp_path / "fixed.onnx"
    # A plane this large is too much for TIDL's global pool.
    feed = {"data": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}
    assert len(xdl.plan(path, "tidl", shapes={"data": (1, 3, 224, 224)}).partitions) > 1
    command = ["fix", path, "--shape", "data=1x3x224x224", "-o", fixed]
    subprocess.run([sys.executable, "-m", "xdl", *command], check=True, capture_output=True)
    assert [partition.backend for partition in xdl.plan(fixed, "tidl").partitions] == ["tidl"]
    expected = xdl.Session(path, threads=1).run(feed)["softmax_output"]
    np.testing.assert_allclose(onnxruntime_runner(fixed)(feed)["softmax_output"], expected, 1e-4)


def test_loading_imports_no_other_formats_library(tmp_path):
    path = network("mtcnn").write(tmp_path)
    script = "import sys, xdl; xdl.load(sys.argv[1]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    imported = set(done.stdout.split())
    assert "xdl_mxnet.loader" in imported
    assert not imported & {"mxnet", "onnx", "tflite"}
