"""XDL_TVM_CASES=all gives TVM the whole suite, which compiles for a minute."""

import os

import pytest

from xdl.testing import BackendConformance

TVM_SHARE = ("Conv with uneven pads", "Conv depthwise", "Conv on int8", "Split")


class TestOnnxRuntime(BackendConformance):
    backend = "onnxrt"


@pytest.mark.slow
class TestTvm(BackendConformance):
    backend = "tvmdlr"

    def pytest_generate_tests(self, metafunc):
        if os.environ.get("XDL_TVM_CASES") == "all":
            super().pytest_generate_tests(metafunc)
        elif "case" in metafunc.fixturenames:
            metafunc.parametrize("case", TVM_SHARE)
        elif "wiring" in metafunc.fixturenames:
            metafunc.parametrize("wiring", ["a result that feeds on"])
