"""Generated kernels give the reference kernels' results, and stay inside their buffers."""

import ctypes
import mmap
import os

import numpy as np
import pytest

import xdl
from tests.support.kernel_cases import assert_matches_reference, cases, make_case
from xdl_cpu.codegen.targets import host_targets
from xdl_cpu.runtime import executable

SEEDS = int(os.environ.get("XDL_KERNEL_SEEDS", 10))
QUICK_SEEDS = 5
BEST, *OTHER_TARGETS = host_targets()


def fenced(size, at_end):
    """Return bytes beside a page that faults when touched, filled with what would spoil a sum."""
    page = mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    memory[:] = 0xFF
    for fence in (memory, memory[page + inner :]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), page, 0) == 0
    start = page + inner - size if at_end else page
    return memory[start : start + size]


def fence_buffers(monkeypatch, at_end):
    blocks = {}

    def memory(_, view):
        if view.buffer not in blocks:
            blocks[view.buffer] = fenced(view.buffer.size, at_end)
            if view.buffer.data is not None:
                blocks[view.buffer][:] = view.buffer.data
        return blocks[view.buffer]

    monkeypatch.setattr(executable.NativeExecutable, "_memory", memory)
    monkeypatch.setattr(executable, "aligned_zeros", lambda size: fenced(size, at_end))
    monkeypatch.setattr(executable, "_PAGE", 4)


def check(case, instructions, threads, sizes_vary=False):
    graph = case.graph()
    for value in graph.inputs if sizes_vary else ():
        value.shape = None
    session = xdl.Session(graph, threads=threads, options={"cpu:instructions": instructions})
    assert_matches_reference(case, session.run(case.feed))
    assert "NumPy" not in session.plan.partitions[0].details["kernels"]


@cases(range(QUICK_SEEDS))
def test_results_and_bounds(family, seed, monkeypatch):
    case, threads = make_case(family, seed), 1 + seed // 3 % 3
    check(case, BEST, threads)
    for at_end in (True, False):
        fence_buffers(monkeypatch, at_end)
        check(case, BEST, threads)


@pytest.mark.slow
@cases(range(QUICK_SEEDS, SEEDS))
def test_more_results_and_bounds(family, seed, monkeypatch):
    test_results_and_bounds(family, seed, monkeypatch)


@cases(range(2000, 2000 + SEEDS // 4))
def test_kernels_that_read_their_sizes(family, seed, monkeypatch):
    case, threads = make_case(family, seed), 1 + seed % 3
    for at_end in (True, False):
        fence_buffers(monkeypatch, at_end)
        check(case, BEST, threads, sizes_vary=True)


@cases(range(1000, 1000 + SEEDS // 2, 2))
@pytest.mark.parametrize("instructions", OTHER_TARGETS)
def test_other_instruction_sets(family, instructions, seed):
    check(make_case(family, seed), instructions, threads=2)
