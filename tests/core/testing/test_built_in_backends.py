"""The built-in backends, and a few operators, under the suites that third parties use."""

import numpy as np

from xdl.testing import BackendConformance, OperatorConformance

example = OperatorConformance.example


class TestGeneratedKernels(BackendConformance):
    backend = "cpu"


class TestReferenceKernels(BackendConformance):
    backend = "cpu"
    options = {"cpu:kernels": "reference"}


class TestTidlAsymmetric(BackendConformance):
    backend, device, decibels = "tidl", "AM68A", 25


class TestTidlSymmetric(BackendConformance):
    backend, device, decibels = "tidl", "TDA4VM", 20


class TestConvolution(OperatorConformance):
    operator = "Conv"
    examples = [
        example(
            np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3),
            np.ones((1, 1, 2, 2), np.float32),
            expected=[[[[8, 12], [20, 24]]]],
        ),
        example((1, 4, 5, 5), (6, 2, 3, 3), (6,), group=2, auto_pad="SAME_UPPER"),
    ]


class TestSplit(OperatorConformance):
    operator = "Split"
    examples = [example([1.0, 2.0, 3.0], [1, 2], expected=[[1], [2, 3]])]
