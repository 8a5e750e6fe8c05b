"""What xdl makes of TI's prints, files, outputs and counters, and of its installation."""

from types import SimpleNamespace

import numpy as np
import pytest

import xdl
from xdl.ir import Value
from xdl_ti_handoff.executor import artifacts, compiling, doctor, results, transcript
from xdl_ti_handoff.executor.installation import Installation


@pytest.mark.parametrize(
    ("line", "is_failure"),
    [
        ("0.2s:  VX_ZONE_ERROR:Enabled", False),
        ("**  1 WARNINGS  0 ERRORS  **", False),
        ("Offloaded Nodes - 10, Total Nodes - 10", False),
        ("Number of subgraphs:1 , 30 nodes delegated out of 30 nodes", False),
        ("[TIDL Import] UNSUPPORTED: layer error_head stays on Arm", False),
        ("0.2s:  VX_ZONE_ERROR:[vxVerifyGraph:2109] Graph verify failed", True),
        ("VX_ZONE_ERROR: [ TIDL subgraph y ] Graph verify failed", True),
        ("[TIDL Import] \x1b[31mERROR:\x1b[0m no memory", True),
        ("WARNING: [TIDL_E_DATAFLOW_INFO_NULL] only for PC emulation", True),
        ("**  0 WARNINGS  10 ERRORS  **", True),
        ("Offloaded Nodes - 0, Total Nodes - 10", True),
        ("Number of subgraphs:0 , 0 nodes delegated out of 30 nodes", True),
    ],
)
def test_lines_that_mean_failure(line, is_failure):
    assert bool(transcript.complaint(transcript.lines_of(line.encode()))) == is_failure


@pytest.mark.parametrize(
    ("due", "returned", "restored"),
    [
        ((2, 26), (1, 1, 2, 26), (2, 26)),
        ((1, 2, 1, 1), (2,), (1, 2, 1, 1)),
        ((1, None, 5), (1, 1, 1, 1, 7, 5), (1, 7, 5)),
        ((2, 26), (1, 1, 1, 26), None),
        ((2, 26), (26, 2), None),
        ((None, 5), (2, 7, 5), None),
    ],
)
def test_only_axes_of_one_come_and_go(due, returned, restored):
    value, array = Value("y", np.dtype("f4"), due), np.zeros(returned, "f4")
    if restored:
        assert results.restore(value, array).shape == restored
    else:
        with pytest.raises(xdl.BackendError, match="returned 'y' as"):
            results.restore(value, array)


def test_noise_is_a_warning_and_nan_or_zeros_an_error():
    warnings, due = [], np.arange(4.0)
    context, value = SimpleNamespace(warn=warnings.append), Value("y", due.dtype, (4,))
    results.check_against_cpu([value], [due + 0.1], [due], context)
    assert not warnings
    results.check_against_cpu([value], [due[::-1]], [due], context)
    assert "(-6.0 dB)" in warnings[0]
    with pytest.raises(xdl.BackendError, match="NaN"):
        results.check_against_cpu([value], [due * np.nan], [due], context)
    with pytest.raises(xdl.BackendError, match="only zeros"):
        results.check_against_cpu([value], [due * 0], [due], context)


def test_only_a_board_has_memory_counters():
    counters = {"ddr:read_start": 1, "ddr:read_end": 2_000_001}
    assert "2.00 MB read" in results.describe_counters(counters, is_board=True)
    assert "MB" not in results.describe_counters(counters, is_board=False)


def test_placement_without_names_and_cut_short(tmp_path):
    (tmp_path / "allowedNode.txt").write_text("2\n2\n0\n1\n1\n5\n")
    assert artifacts.read_placement(tmp_path) == ([["#0", "#1"], ["#5"]], {})
    (tmp_path / "allowedNode.txt").write_text("1\n2\n0\n")
    with pytest.raises(xdl.BackendError, match="without a readable"):
        artifacts.read_placement(tmp_path)


def test_artifacts_replace_only_artifacts(tmp_path):
    source, kept = tmp_path / "source", tmp_path / "kept"
    source.mkdir()
    (source / artifacts.MANIFEST).touch()
    compiling.publish(source, kept)
    compiling.publish(source, kept)
    (kept / artifacts.MANIFEST).rename(kept / "mine")
    with pytest.raises(xdl.UsageError, match="holds other files"):
        compiling.publish(source, kept)
    assert (kept / "mine").exists()


def test_another_socs_board_or_tools_are_refused(ti):
    installation = Installation.find({"ti:timeout": 1}, "am62a")
    with pytest.raises(xdl.BackendError, match="tidl_tools' is for AM68A"):
        installation.check_machine({"machine": "x86_64"})
    with pytest.raises(xdl.BackendError, match="this board is AM68PA"):
        installation.check_machine(
            {"machine": "aarch64", "compatible": ["ti,j721e-sk", "ti,j721e"]}
        )


def test_doctor(ti, monkeypatch):
    finding = doctor.check()
    assert finding.status == "failure"
    assert "lacks libvx_tidl_rt.so, tidl_model_import_onnx.so" in finding.message
    for name in {name for names in doctor._LIBRARIES.values() for name in names}:
        (ti.folder / "AM68A" / "tidl_tools" / name).touch()
    monkeypatch.setattr(doctor, "_SHARED_MEMORY", ti.folder / "absent")
    assert doctor.check().status == "warning"
    for name in ("XDL_TI_PYTHON", "TIDL_TOOLS_PATH"):
        monkeypatch.delenv(name)
    assert doctor.check().message.startswith("not set up")
