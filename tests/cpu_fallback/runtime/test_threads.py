import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import xdl
from tests.support.resources import ROOT
from xdl.ir import Graph, Node, Value
from xdl_cpu.runtime import executable


def convolutions():
    """Enough work that every step is cut into tasks."""
    generator = np.random.default_rng(0)
    values, nodes = [Value("x", np.dtype("float32"), (1, 16, 40, 40))], []
    for index in range(6):
        weights = Value.constant("w", generator.standard_normal((16, 16, 3, 3), np.float32) / 12)
        values.append(Value(f"y{index}"))
        nodes.append(Node("Conv", [values[-2], weights], values[-1:], {"pads": [1] * 4}))
    return Graph(values[:1], values[-1:], nodes)


def feed(seed):
    return {"x": np.random.default_rng(seed).standard_normal((1, 16, 40, 40), np.float32)}


@pytest.fixture(scope="module")
def expected():
    session = xdl.Session(convolutions(), threads=1)
    return [session.run(feed(seed))["y5"] for seed in range(4)]


@pytest.mark.parametrize("threads", [2, 3, 16])
def test_results_do_not_depend_on_the_threads(threads, expected, monkeypatch):
    # Threads that lack a core are stopped anywhere, and helpers leave a program and come back.
    monkeypatch.setattr(executable, "usable_cores", lambda: threads)
    session = xdl.Session(convolutions(), threads=threads)
    for turn in range(40):
        np.testing.assert_array_equal(session.run(feed(turn % 4))["y5"], expected[turn % 4])


def test_a_team_is_no_larger_than_the_machine(expected, monkeypatch):
    monkeypatch.setattr(executable, "usable_cores", lambda: 2)
    session, before = xdl.Session(convolutions(), threads=50), threading.active_count()
    np.testing.assert_array_equal(session.run(feed(0))["y5"], expected[0])
    assert threading.active_count() <= before + 1
    assert "on 2 threads of the 50 asked for" in session.plan.partitions[0].details["kernels"]


def test_sessions_run_side_by_side(expected):
    sessions = [xdl.Session(convolutions(), threads=2) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda turn: sessions[turn % 2].run(feed(turn % 4)), range(80)))
    for turn, result in enumerate(results):
        np.testing.assert_array_equal(result["y5"], expected[turn % 4])


def test_helpers_sleep_survive_a_fork_and_let_the_process_exit():
    script = """
        import os, time, numpy as np, xdl
        from tests.cpu_fallback.runtime.test_threads import convolutions, feed
        from xdl_cpu.runtime.threads import Dispatcher
        from xdl_cpu.runtime import executable

        executable.usable_cores = lambda: 3
        session = xdl.Session(convolutions(), threads=3)
        first = session.run(feed(0))["y5"]
        (team,) = Dispatcher._instance._idle_teams[3]
        while len(team._sleepers) < 2:
            time.sleep(0.01)
        session.run(feed(1))
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        assert np.array_equal(session.run(feed(0))["y5"], first)
    """
    subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], cwd=ROOT, check=True, timeout=120
    )
