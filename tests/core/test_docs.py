"""The code in the manual runs, and its assertions hold."""

import re

import pytest

from tests.support.onnx_models import OnnxBuilder
from tests.support.resources import ROOT


@pytest.mark.parametrize("page", ["python.md", "plugins.md"])
def test_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    model = OnnxBuilder(opset=17)
    value = model.add("Conv", model.input("image", ("N", 1, 8, 8)), model.weights(4, 1, 3, 3))
    value = model.add("Flatten", model.add("Relu", value))
    value = model.add("Gemm", value, model.weights(10, 144), model.weights(10), transB=1)
    model.add("LogSoftmax", value, outputs=["scores"])
    model.save(tmp_path / "model.onnx")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert any("assert" in block for block in blocks)
    exec(compile("\n".join(blocks), page, "exec"), {"__name__": "__main__"})
