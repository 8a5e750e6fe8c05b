"""The node tests that the ONNX project ships: each passes, or is refused with a reason."""

import warnings

import numpy as np
import onnx
import pytest

import xdl
from xdl_onnx.translators import TRANSLATORS

DISPUTED = (
    # It counts what ceil mode adds beyond the pads. ONNX Runtime does not, and nor does xdl.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    # Spelt out in float16 nodes, their sums round to 1 before the logarithm is taken.
    *(f"test_logsoftmax_small_log_probability_float16_axis_{axis}_expanded" for axis in (0, 1, -1)),
)


def as_array(item):
    return (
        onnx.numpy_helper.to_array(item) if isinstance(item, onnx.TensorProto) else np.array(item)
    )


@pytest.mark.slow
def test_onnxs_own_cases_pass_or_are_refused(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    passed, refused = [], []
    for case in cases:
        kinds = {(node.domain, node.op_type) for node in case.model.graph.node}
        if not kinds <= TRANSLATORS.keys() or case.name.startswith(DISPUTED):
            continue
        onnx.save(case.model, tmp_path / "model.onnx")
        inputs, expected = case.data_sets[0]
        try:
            session = xdl.Session(tmp_path / "model.onnx", options={"cpu:kernels": "reference"})
            names = [value.name for value in session.inputs]
            results = session.run(dict(zip(names, map(as_array, inputs), strict=True)))
        except xdl.ModelError:
            refused.append(case.name)
            continue
        for result, wanted in zip(results.values(), map(as_array, expected), strict=True):
            tolerances = {"rtol": case.rtol, "atol": max(case.atol, 1e-6)}
            np.testing.assert_allclose(result, wanted, **tolerances, err_msg=case.name, strict=True)
        passed.append(case.name)
    print(f"{len(passed)} pass and {len(refused)} are refused")
    assert len(passed) > 3 * len(refused), refused
