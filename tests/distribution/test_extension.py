"""One environment grows from the smallest install, a plugin at a time, and then loses some."""

import shutil

import numpy as np
import pytest

from tests.distribution.environments import DIGITS, EXAMPLES
from tests.support.onnx_models import OnnxBuilder

pytestmark = pytest.mark.slow

SEVEN = DIGITS / "model.onnx"


def test_plugins_come_and_go(environment, wheels):
    shelf = ["--find-links", wheels]

    environment.install(*shelf, "xdl-core", "xdl-onnx-frontend", "xdl-cpu-fallback")
    assert backends(environment.report("run", SEVEN)) == ["cpu"]

    environment.install(*shelf, "xdl-scaffolding")
    (warning,) = environment.report("new-plugin", "device", "too-early")["warnings"]
    assert "needs xdl-tidl-backend" in warning

    environment.install(*shelf, "xdl-tidl-backend", "xdl-device-am68a")
    assert backends(environment.report("run", SEVEN, "--device", "AM68A")) == ["tidl", "cpu"]

    gated = add_an_operator(environment)
    add_a_device(environment)
    add_a_backend(environment)
    add_a_frontend(environment)

    environment.install(*shelf, "xdl-tflite-frontend")
    examples = {
        folder.name: shutil.copytree(folder, environment.folder / folder.name)
        for folder in EXAMPLES
    }
    add_an_operator_example(
        environment, examples.pop("mediapipe_transpose_conv"), "Convolution2DTransposeBias"
    )
    add_an_operator_example(environment, examples.pop("onnx_custom_operator"), "QuickGelu")
    add_the_soc_example(environment, examples.pop("soc_variant"), shelf)
    assert not examples
    assert not any(plugin["error"] for plugin in environment.report("plugins")["plugins"])

    environment.uninstall("xdl-my-gate", "xdl-device-am62a")
    assert "provides these operators: acme:MyGate (node 'gate')" in environment.error("run", gated)
    assert "Install xdl-device-am62a" in environment.error("run", SEVEN, "--device", "AM62A")
    # The example's SoC was derived from that one.
    assert "xdl_device_am62a" in environment.error("run", SEVEN, "--device", "ACME100")
    assert backends(environment.report("run", SEVEN, "--device", "my-soc")) == ["tidl", "cpu"]


def backends(report):
    return [partition["backend"] for partition in report["partitions"]]


def rules(report):
    return [refusal["rule"] for refusal in report["refusals"]]


def run_its_tests(environment, folder):
    result = environment.call("python", "-m", "pytest", cwd=folder)
    assert result.returncode == 0, result.stdout
    assert "skipped" not in result.stdout


def scaffold(environment, kind, name):
    return environment.report("new-plugin", kind, name)


def follow_the_next_steps(environment, package):
    environment.install("--no-deps", "-e", package["folder"])
    run_its_tests(environment, package["folder"])
    _, _, try_it = package["next_steps"][-1].rpartition("xdl ")
    result = environment.call("xdl", *try_it.split(), cwd=package["folder"])
    assert result.returncode == 0, result.stderr
    return result.stdout


def results(environment, *arguments):
    """Return the report of a run, and its one output."""
    path = environment.folder / "results.npz"
    report = environment.report("run", *arguments, "--output", path)
    with np.load(path) as archive:
        (output,) = archive.values()
    return report, output


def saved(environment, array):
    np.save(environment.folder / "input.npy", array)
    return environment.folder / "input.npy"


def add_an_operator(environment):
    x = np.linspace(-4, 4, 64, dtype=np.float32).reshape(1, 1, 8, 8)
    model, identity = OnnxBuilder(), np.ones((1, 1, 1, 1), np.float32)
    features = model.add("Conv", model.input("x", x.shape), identity)
    gate = model.add("MyGate", features, domain="acme", name="gate", beta=1.5)
    model.add("Conv", gate, identity, outputs=["y"])
    path = model.save(environment.folder / "gated.onnx")
    assert "acme:MyGate" in environment.error("run", path)

    assert "MyGate" in follow_the_next_steps(
        environment, scaffold(environment, "operator", "my-gate")
    )
    flags = ["--input", saved(environment, x)]
    expected = x / (1 + np.exp(-1.5 * x))
    np.testing.assert_allclose(results(environment, path, *flags)[1], expected, atol=1e-5)
    report, emulated = results(environment, path, *flags, "--device", "AM68A")
    assert backends(report) == ["tidl"]
    np.testing.assert_allclose(emulated, expected, atol=5 * np.ptp(x) / 255)
    return path


def add_a_device(environment):
    assert "Unknown device 'my-soc'" in environment.error("run", SEVEN, "--device", "my-soc")
    assert "my-soc" in follow_the_next_steps(environment, scaffold(environment, "device", "my-soc"))
    report = environment.report("run", SEVEN, "--device", "my-soc")
    assert (report["device"], backends(report)) == ("my-soc", ["tidl", "cpu"])


def add_a_backend(environment):
    assert "Unknown backend 'my_npu'" in environment.error("run", SEVEN, "--backend", "my_npu")
    assert "my_npu" in follow_the_next_steps(
        environment, scaffold(environment, "backend", "my_npu")
    )
    _, expected = results(environment, SEVEN, "--device", "AM68A")
    report, actual = results(environment, SEVEN, "--device", "AM68A", "--backend", "tidl,my_npu")
    assert backends(report) == ["tidl", "my_npu"]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def add_a_frontend(environment):
    package = scaffold(environment, "frontend", "MyFormat")
    model = f"{package['folder']}/xor.json"
    assert "No frontend recognises" in environment.error("run", model)
    follow_the_next_steps(environment, package)
    pairs = saved(environment, np.float32([[0, 0], [0, 1], [1, 0], [1, 1]]))
    _, output = results(environment, model, "--input", pairs)
    assert output.ravel().tolist() == [0, 1, 1, 0]


def install_an_example(environment, folder, *options):
    environment.install(*options, folder)
    # Its tests must now find the installed copy.
    shutil.rmtree(folder / "src")
    run_its_tests(environment, folder)


def add_an_operator_example(environment, folder, operator):
    (model,) = folder.glob("model.*")
    assert operator in environment.error("run", model)
    install_an_example(environment, folder)
    assert backends(environment.report("run", model, "--device", "AM68A")) == ["tidl"]


def add_the_soc_example(environment, folder, shelf):
    check = ["check", folder / "model.onnx", "--device"]
    assert "Unknown device 'ACME100'" in environment.error(*check, "ACME100")
    install_an_example(environment, folder, *shelf)
    assert rules(environment.report(*check, "AM62A")) == ["conv-stride-3"]
    assert rules(environment.report(*check, "ACME100")) == ["acme-dilation"]
