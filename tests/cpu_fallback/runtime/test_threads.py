import os
import queue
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
from xdl_cpu.runtime import executable, threads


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


@pytest.mark.parametrize("count", [2, 3, 16])
def test_results_do_not_depend_on_the_threads(count, expected, monkeypatch):
    # Threads that lack a core are stopped anywhere, and helpers leave a program and come back.
    monkeypatch.setattr(executable, "usable_cores", lambda: count)
    session = xdl.Session(convolutions(), threads=count)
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


@pytest.mark.skipif(
    not hasattr(os, "sched_setaffinity") or threads.usable_cores() < 2, reason="needs two cores"
)
@pytest.mark.parametrize("is_allowed", [True, False])
def test_a_helper_wakes_away_from_its_leader_and_is_then_free(is_allowed, monkeypatch):
    cores, asked, reports = os.sched_getaffinity(0), [], queue.Queue()
    set_affinity = os.sched_setaffinity

    def record(thread, wanted):
        asked.append(wanted)
        if not is_allowed:
            raise PermissionError
        set_affinity(thread, wanted)

    def serve():
        reports.put(sleeper := threads._Sleeper())
        sleeper.sleep()
        reports.put(os.sched_getaffinity(0))

    monkeypatch.setattr(os, "sched_setaffinity", record)
    monkeypatch.setattr(threads, "_core_finder", lambda: lambda: min(cores))
    threading.Thread(target=serve, daemon=True).start()
    reports.get(timeout=60).wake()
    assert reports.get(timeout=60) == cores
    assert asked[0] == cores - {min(cores)}
