"""A real Dask scheduler and its workers, all on loopback."""

import contextlib
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from xdl import BackendError, UsageError
from xdl_evaluation import run_sweep
from xdl_evaluation.sweep import cluster

SWEEP = """
devices: AM68A
timeout: 2m
models: [hang.onnx, crash.onnx, {model: a.onnx, data: data.npz, limit: 40}]
"""


@pytest.fixture
def dask_cluster(tmp_path_factory):
    """Yield the file in which a scheduler gives its address, and its two workers."""
    pytest.importorskip("distributed")
    folder = tmp_path_factory.mktemp("dask")
    contact = folder / "scheduler.json"
    private = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    with contextlib.ExitStack() as stack:

        def start(role, *flags):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *private, *flags]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port=0", f"--scheduler-file={contact}")
        flags = ["--no-nanny", "--nthreads=1", f"--local-directory={folder}"]
        yield contact, [start("worker", f"--scheduler-file={contact}", *flags) for _ in range(2)]


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_rows_of_local_processes(zoo, dask_cluster):
    from distributed import Client

    contact, workers = dask_cluster
    zoo.add("hang", "crash")
    zoo.write(SWEEP)
    zoo.wait_until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
    address = json.loads(contact.read_text())["address"]
    with Client(address) as client:
        client.wait_for_workers(2, timeout=120)
    with ThreadPoolExecutor(1) as pool:
        output = zoo.folder / "cluster.csv"
        sweep = pool.submit(
            run_sweep, zoo.file, output=output, scheduler=address, plugins=[zoo.plugin]
        )
        parents = {parent.pid for parent in psutil.Process(zoo.hung_processes()[0]).parents()}
        (busy,) = (worker for worker in workers if worker.pid in parents)
        busy.kill()
        rows = sweep.result()["rows"]
    zoo.assert_no_orphans()
    assert zoo.started().count("hang") == 2
    assert [row["status"] for row in rows] == ["ok", "crashed", "ok"]
    assert rows[2]["num_frames"] == 40
    assert run_sweep(zoo.file, plugins=[zoo.plugin])["rows"] == rows
    assert zoo.table.read_bytes() == output.read_bytes()


def test_no_scheduler_answers(zoo, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.1)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(BackendError, match="No Dask scheduler answers"):
            run_sweep(zoo.write("models: a.onnx"), scheduler=address)


def test_the_extra_is_named_if_it_is_missing(zoo, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(UsageError, match=r"xdl-evaluation\[dask\]"):
        run_sweep(zoo.write("models: a.onnx"), scheduler="never used")


@pytest.mark.parametrize("address", ["", "foo://", "127.0.0.1", "tcp://127.0.0.1:port"])
def test_a_malformed_address_is_refused(zoo, address):
    pytest.importorskip("distributed")
    with pytest.raises(UsageError, match="tcp://HOST:8786"):
        run_sweep(zoo.write("models: a.onnx"), scheduler=address)
