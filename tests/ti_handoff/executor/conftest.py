import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import xdl
from tests.support.onnx_models import OnnxBuilder
from xdl.cli import main

DOUBLE = Path(__file__).parent / "double"


class Bench:
    """A machine with the double installed, and a model: conv, relu, wave (Celu), last (Conv)."""

    def __init__(self, folder, monkeypatch, capsys):
        self.folder, self._monkeypatch, self._capsys = folder, monkeypatch, capsys
        model = OnnxBuilder(opset=17)
        x = model.add(
            "Conv", model.input("x", [1, 2, 4, 4]), model.weights(2, 2, 1, 1), name="conv"
        )
        x = model.add("Celu", model.add("Relu", x, name="relu"), name="wave")
        model.add("Conv", x, model.weights(3, 2, 1, 1), name="last", outputs=["y"])
        self.model = model.save(folder / "model.onnx")
        stack = model.generator.standard_normal((3, 1, 2, 4, 4)).astype(np.float32)
        np.save(folder / "frames.npy", stack)
        self.frames = [{"x": frame} for frame in stack]
        self.behave()

    def behave(self, **script):
        script["journal"] = str(self.folder / "journal")
        self._monkeypatch.setenv("TI_DOUBLE", json.dumps(script))

    def journal(self):
        return list(map(json.loads, (self.folder / "journal").read_text().splitlines()))

    def session(self, model=None, calibration=None, **options):
        options = {"executor": "ti", "partition_by_cost": False, **options}
        frames = self.frames if calibration is None else calibration or None
        model = model or self.model
        return xdl.Session(model, device="AM68A", calibration=frames, options=options, threads=1)

    def command(self, line):
        """Return the exit status, and the JSON document or else the error."""
        status = main([*line.split(), "--json"])
        out, err = self._capsys.readouterr()
        return status, json.loads(out) if out else err


@pytest.fixture
def ti(tmp_path, monkeypatch, capsys):
    """XDL_TEST_TI_PYTHON names another interpreter for the worker, such as a Python 3.10."""
    tools = tmp_path / "AM68A" / "tidl_tools"
    tools.mkdir(parents=True)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(DOUBLE))
    monkeypatch.setenv("TIDL_TOOLS_PATH", str(tools))
    monkeypatch.setenv("XDL_TI_PYTHON", os.environ.get("XDL_TEST_TI_PYTHON", sys.executable))
    for name in ("SOC", "EDGEAI_SDK_VERSION"):
        monkeypatch.delenv(name, raising=False)
    return Bench(tmp_path, monkeypatch, capsys)
