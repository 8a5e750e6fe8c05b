"""The conformance suite, on its cases written as TFLite files."""

import itertools

import numpy as np
import pytest

import xdl
from tests.runtime_backends.litert.writing import InexpressibleError, write_tflite
from xdl.testing import BackendConformance, cases

# These reach the backend as they are, which must refuse them with its reasons.
UNWRITTEN = {
    *("HardSigmoid", "AveragePool", "AveragePool counting pads", "MaxPool in ceil mode"),
    *("Slice", "Resize", "ArgMax"),
}


@xdl.operator("CustomLogSoftmax", shape=lambda x: x.shape)
def log_softmax(x):
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


@pytest.mark.slow
class TestLiteRt(BackendConformance):
    backend = "tflitert"
    plugins = (log_softmax,)

    @pytest.fixture(autouse=True)
    def _files(self, tmp_path):
        self.paths = (tmp_path / f"{number}.tflite" for number in itertools.count())
        self.written = {}

    def model_of(self, graph):
        if graph not in self.written:
            try:
                self.written[graph] = write_tflite(graph, next(self.paths))
            except InexpressibleError:
                self.written[graph] = graph
        return self.written[graph]

    def test_case(self, case):
        """Refusing is allowed by the suite, but here it would hide a fault."""
        graph = cases.operator_cases()[case]()
        self._check(graph)
        taken = {partition.backend for partition in self._plan(graph).partitions}
        assert taken == {"cpu" if case in UNWRITTEN else "tflitert"}
