"""What edge models use has a kernel of xdl's own, and runs beside TIDL."""

import re

import numpy as np
import onnx
import pytest

import xdl
from tests.cpu_fallback.operators.cases import CASES
from tests.cpu_fallback.operators.test_random_cases import make
from tests.onnx_frontend import random_operators
from tests.support.onnx_models import OnnxBuilder
from tests.support.resources import CORPUS, missing
from xdl_cpu.operators import standard_operators
from xdl_tidl.rules.catalog import RELEASES

OWN = {operator.kind for operator in standard_operators()}
# The frontend writes these as other operators.
TRANSLATED = {
    "Constant": "Identity",
    "Dropout": "Identity",
    "Upsample": "Resize",
    "QLinearConv": "Conv",
    "QLinearMatMul": "MatMul",
}
# What TI's documents list beyond xdl's rules, and what exporters put around a network.
NEEDED = """
    DeformConv GridSample ScatterElements ScatterND TopK GatherElements GatherND Col2Im
    RMSNormalization LSTM GRU RNN NonMaxSuppression RoiAlign NonZero Einsum If Loop Scan
    DynamicQuantizeLinear MatMulInteger ConvInteger DFT STFT
"""
# By ONNX's node tests where ONNX Runtime lacks them, or by tests of their own.
TESTED_ELSEWHERE = re.compile(
    "BitCast|CumProd|Expm1|Log1p|Random.*|Bernoulli|Multinomial"
    "|If|Loop|Scan|xdl:.*|.*Sequence.*|Optional.*"
)


def lacking(ops):
    return {TRANSLATED.get(op, op) for op in ops} - OWN


def test_what_tidl_lists_and_exporters_write():
    listed = {op for release in RELEASES.values() for op in release.operators["onnx"]}
    assert not lacking([*listed, *NEEDED.split()])


def test_every_kernel_has_a_random_case():
    tables = (CASES, random_operators.CASES, random_operators.QUANTIZED_CASES)
    untested = OWN - {op for table in tables for op, _ in table}
    assert not [op for op in untested if not TESTED_ELSEWHERE.fullmatch(op)]


def test_what_the_corpus_uses():
    paths = list(CORPUS.glob("**/*.onnx"))
    if not paths:
        missing("the corpus")
    graphs = (onnx.load(path, load_external_data=False).graph for path in paths)
    assert not lacking(node.op_type for graph in graphs for node in graph.node if not node.domain)


@pytest.mark.parametrize("op", ["Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh"])
def test_tidl_emulates_the_trigonometry_that_it_lists(op, tmp_path):
    model = OnnxBuilder(opset=18)
    model.add(op, model.add("Conv", model.input("x", (1, 2, 8, 8)), model.weights(2, 2, 1, 1)))
    path = model.save(tmp_path / "model.onnx")
    feed = {"x": np.random.default_rng(0).uniform(-0.6, 0.6, (1, 2, 8, 8)).astype(np.float32)}
    session = xdl.Session(path, backend="tidl", device="AM68A", calibration=[feed], threads=1)
    assert [partition.backend for partition in session.plan.partitions] == ["tidl"]
    (emulated,), (exact,) = session.run(feed).values(), xdl.Session(path).run(feed).values()
    np.testing.assert_allclose(emulated, exact, atol=0.03 * np.abs(exact).max())


@pytest.mark.slow
@pytest.mark.parametrize(("op", "opset"), CASES)
def test_tidl_takes_or_refuses_each_operator(op, opset, tmp_path):
    case = make(op, opset, seed=0)
    path = case.save(tmp_path / "model.onnx")
    finite = {name: np.nan_to_num(x, posinf=1, neginf=-1) for name, x in case.feed.items()}
    session = xdl.Session(path, backend="tidl", calibration=[finite], threads=1)
    results, expected = session.run(case.feed), xdl.Session(path).run(case.feed)
    if all(partition.backend == "cpu" for partition in session.plan.partitions):
        np.testing.assert_equal(results, expected)
    assert [each.shape for each in results.values()] == [each.shape for each in expected.values()]
