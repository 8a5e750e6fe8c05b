"""The node tests that the ONNX project ships: each passes, or is refused with a reason."""

import unittest
import warnings
from pathlib import Path

import onnx
import pytest
from onnx.backend.test import BackendTest

from tests.onnx_frontend import conformance
from tests.onnx_frontend.conformance import BORROWED, OWN, PLAIN, WRONG
from xdl_onnx import backend

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
COUNTED_RELEASE = "1.24."
needs_the_counted_release = pytest.mark.skipif(
    not onnx.__version__.startswith(COUNTED_RELEASE), reason="other releases have other tests"
)


@pytest.fixture(scope="module")
def outcomes():
    return conformance.run(conformance.collect_cases(), "reference")


def test_none_is_wrong(outcomes):
    assert [each for each in outcomes if each.verdict == WRONG] == []


@needs_the_counted_release
def test_the_manual_has_the_counts(outcomes):
    plain = [each.verdict for each in outcomes if each.group == PLAIN]
    assert len(plain) == 1970
    assert plain.count(OWN) + plain.count(BORROWED) >= 1750
    assert conformance.table(outcomes) in PAGE.read_text()


def test_onnxs_own_runner_drives_it():
    with warnings.catch_warnings(action="ignore"):
        runner = BackendTest(backend, __name__)
    result = unittest.TestResult()
    runner.include(r"^test_(relu|sequence_insert_at_back|string_concat)_cpu$").test_suite.run(
        result
    )
    assert (result.errors, result.failures) == ([], [])
    assert result.testsRun - len(result.skipped) == 3
