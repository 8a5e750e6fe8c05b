import json

import numpy as np
import pytest

import xdl
from xdl.ir import Builder, Quantization
from xdl_verification.agreement import Tolerance, compare

DRIFT = """
import os, xdl

@xdl.operator("Drift", domain="test", shape=lambda x: x.shape)
def drift(x):
    return x + float(os.environ.get("DRIFT", 0))
"""


@pytest.fixture
def verify(cli, tmp_path, monkeypatch):
    """A bundle with the golden outputs [3, 4], one of which moves by the variable DRIFT."""
    (tmp_path / "drift.py").write_text(DRIFT)
    builder = Builder()
    x = builder.input("x", (2,))
    graph = builder.graph(builder.add("test:Drift", x, name="y"), builder.add("Abs", x, name="z"))
    xdl.Session(graph, plugins=["drift.py"]).save("model.xdl", golden={"x": [3, 4]})

    def run(drift, flags=""):
        monkeypatch.setenv("DRIFT", str(drift))
        return cli.call("verify model.xdl --plugin drift.py", flags)[:2]

    return run


def test_a_mismatch_is_shown_and_exits_with_1(verify):
    status, text = verify(0.5, "--json")
    y, z = json.loads(text)["outputs"]
    assert (status, y["agrees"], z["exact"]) == (1, False, True)
    assert (y["differing"], y["largest_error"], y["allowed_error"]) == (2, 0.5, 4e-4)
    assert y["snr_db"] == pytest.approx(10 * np.log10(25 / 0.5))
    status, text = verify(0.5)
    assert status == 1
    assert all(words in text for words in ("MISMATCH", "17.0 dB", "1 of 2 output", "(measured)"))


def test_the_tolerance_decides(verify):
    flags = ["--tolerance 0.125", "--tolerance 0.12", "--min-snr 16.9", "--min-snr 17.1"]
    assert [verify(0.5, each)[0] for each in flags] == [0, 1, 0, 1]
    assert [verify(drift)[0] for drift in (0, 3e-4, 5e-4, "nan")] == [0, 0, 1, 1]
    assert verify(3e-4, "--tolerance 0")[0] == 1


def test_it_says_that_the_emulator_ran(cli, tmp_path):
    model = next(tmp_path.glob("*.onnx"))
    cli.text("compile", model, "--device AM68A --random-calibration -o model.xdl")
    document = cli.json("verify model.xdl")
    assert {"backend": "tidl", "is_emulated": True}.items() <= document["executors"][0].items()
    assert document["agrees"]
    assert any("random data" in warning for warning in document["warnings"])
    assert "no bundle" in cli.error("verify", model)
    assert "takes the place" in cli.error("verify model.xdl --min-snr 30 --steps 1")
    assert "finite" in cli.error("verify model.xdl --tolerance nan")


@pytest.mark.parametrize(
    ("result", "golden", "agrees"),
    [
        (np.int64([2**60 + 1]), np.int64([2**60]), False),
        (np.float32([np.nan, np.inf, 1]), np.float32([np.nan, np.inf, 1]), True),
        (np.float32([np.inf, 1]), np.float32([-np.inf, 1]), False),
        (np.float32([[1]]), np.float32([1]), False),
        (np.float64([1]), np.float32([1]), False),
        (np.float32([]), np.float32([]), True),
        (np.float32([1]), np.float32([0]), False),
        (np.array(["a"], object), np.array(["b"], object), False),
        ([{"cat": 0.5}], [{"cat": 0.5001}], True),
        ([{"cat": 0.5}], [{"dog": 0.5}], False),
        (None, None, True),
    ],
)
@pytest.mark.parametrize("tolerance", [Tolerance(1e-2, 5), Tolerance(min_snr_db=20)], ids=repr)
def test_every_kind_of_output(result, golden, agrees, tolerance):
    assert compare(result, golden, None, tolerance).agrees == agrees


def test_a_quantized_output_is_judged_in_steps_around_its_zero_point():
    arguments = np.uint8([128, 137]), np.uint8([128, 138]), Quantization(0.1, 128)
    assert not compare(*arguments, Tolerance()).agrees
    near = compare(*arguments, Tolerance(steps=1))
    assert (near.agrees, near.largest_error, near.snr_db) == (True, 1, pytest.approx(20))
