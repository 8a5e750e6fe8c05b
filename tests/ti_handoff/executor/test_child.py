"""The worker's life, and its protocol."""

import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import xdl
from xdl_ti_handoff.executor import worker


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


@pytest.mark.slow
def test_a_hang_ends_at_the_limit_with_all_that_it_started(ti):
    ti.behave(hangs_on=["Celu"])
    with pytest.raises(xdl.BackendError, match=r"no answer in 2 s while importing.*ti:timeout"):
        ti.session(**{"ti:timeout": 2, "ti:bisect": False})
    started, helper = ti.journal()
    wait_until(lambda: is_gone(started["pid"]) and is_gone(helper["helper"]))


@pytest.mark.slow
def test_a_hung_worker_does_not_outlive_a_killed_parent(ti):
    ti.behave(hangs_on=["Celu"])
    line = "-m xdl run model.onnx --device AM68A --executor ti"
    journal = ti.folder / "journal"
    environment = os.environ | {"TMPDIR": str(ti.folder / "scratch")}
    with subprocess.Popen([sys.executable, *line.split()], env=environment) as parent:
        try:
            wait_until(lambda: journal.exists() and journal.read_text().count("\n") == 2)
        finally:
            parent.kill()
    started, helper = ti.journal()
    wait_until(lambda: is_gone(started["pid"]) and is_gone(helper["helper"]))


def test_arrays_cross_as_plain_bytes():
    arrays = {"a\n": np.arange(6).reshape(2, 3).T, "": np.array(True), "b": np.zeros((0, 2), "f2")}
    data = worker.encode({"call": "run"}, arrays)
    message, again = worker.decode(io.BytesIO(data))
    assert (message, list(again)) == ({"call": "run"}, list(arrays))
    for name, array in arrays.items():
        np.testing.assert_array_equal(again[name], array, strict=True)
    with pytest.raises(EOFError):
        worker.decode(io.BytesIO(data[:-1]))
    objects = json.dumps({"tensors": [["x", "O", [1]]]}).encode() + b"\n12345678"
    with pytest.raises(ValueError, match="no tensor of numbers"):
        worker.decode(io.BytesIO(objects))
