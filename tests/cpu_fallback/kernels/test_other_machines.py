"""Code for machines other than this one: AArch64 runs under QEMU, and AVX-512 is compiled."""

import dataclasses
import subprocess

import numpy as np
import pytest

import xdl
from tests.support.kernel_cases import FAMILIES, assert_matches_reference, cases, make_case
from tests.support.resources import program
from xdl.plugin.registry import Registry
from xdl_cpu.codegen import machine, targets
from xdl_cpu.kernels.dense import Dense
from xdl_cpu.kernels.dispatch import LINE, Help, Lead, Team
from xdl_cpu.lowering import lower
from xdl_cpu.lowering.schedule import CheckStep
from xdl_cpu.runtime.arena import plan_arena

THREADS = 2

DRIVER = """
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
typedef void kernel(void *, long, void *);
kernel lead, help{declarations};
static char memory[{size}], scratch[{threads}][{scratch}];
static long counters[{steps} * ({threads} + 1) * {line}], team[2 * {line}], bookmark[{line}];
static void *words[] = {{
    (void *){steps}, (void *){threads}, scratch, (void *){scratch}, counters, {table}
}};
static void *serve(void *unused) {{ for (;;) help(team, 1, bookmark); }}
int main(void) {{
    pthread_t helper;
    team[{yield_word}] = (long)sched_yield;
    pthread_create(&helper, 0, serve, 0);
    if (fread(memory, 1, sizeof memory, stdin) != sizeof memory) return 1;
    lead(words, 0, team);
    fwrite(memory, 1, sizeof memory, stdout);
}}
"""


def schedule_for(case, target):
    schedule = lower(xdl.plan(case.graph()).graph, Registry.discover().operators, target, THREADS)
    schedule.steps = [step for step in schedule.steps if not isinstance(step, CheckStep)]
    return schedule


def run_under_qemu(schedule, feed, folder):
    """Run a schedule on one image of memory: the arena, then the constants."""
    compiler, emulator = program("aarch64-linux-gnu-gcc"), program("qemu-aarch64")
    offsets, size = plan_arena(schedule)
    for buffer in {view.buffer for step in schedule.steps for view in step.views} - set(offsets):
        offsets[buffer], size = size, size + buffer.size
    memory = np.zeros(size, np.uint8)
    for buffer, offset in offsets.items():
        if buffer.data is not None:
            memory[offset : offset + buffer.size] = buffer.data
    for value in schedule.graph.inputs:
        view = schedule.views[value]
        view.array(memory[offsets[view.buffer] :])[...] = feed[value.name]

    kernels, rows = {}, []
    for index, step in enumerate(schedule.steps):
        name = f"step{index}"
        callees = {f"{name}_{number}": each for number, each in enumerate(step.kernel.callees)}
        kernels |= {name: step.kernel, **callees}
        starts = [offsets[view.buffer] + view.offset * view.dtype.itemsize for view in step.views]
        addresses = ", ".join([*(f"memory + {start}" for start in starts), *callees])
        rows.append(f"{name}, (void *[]){{{addresses}}}, (void *){step.kernel.tasks}")
    source = DRIVER.format(
        declarations="".join(f", {name}" for name in kernels),
        size=size,
        threads=THREADS,
        scratch=max(step.kernel.scratch_bytes for step in schedule.steps) // 64 * 64 + 64,
        steps=len(rows),
        line=LINE,
        yield_word=int(Team.YIELD),
        table=", ".join(rows),
    )
    files = [folder / "driver.c"]
    files[0].write_text(source)
    for name, kernel in {**kernels, "lead": Lead(), "help": Help()}.items():
        files.append(folder / f"{name}.o")
        files[-1].write_bytes(machine.object_code(kernel, name, schedule.target))
    subprocess.run([compiler, "-static", "-pthread", "-o", folder / "driver", *files], check=True)
    command = [
        emulator,
        "-cpu",
        "cortex-a76" if schedule.target.dot else "cortex-a53",
        folder / "driver",
    ]
    result = subprocess.run(command, input=memory.tobytes(), stdout=subprocess.PIPE, check=True)
    memory = np.frombuffer(result.stdout, np.uint8)
    return {
        value.name: view.array(memory[offsets[view.buffer] :])
        for value, view in schedule.results.items()
    }


@pytest.mark.slow
@cases(range(5))
def test_neon_under_qemu(family, seed, tmp_path):
    case = make_case(family, seed)
    schedule = schedule_for(case, targets.cross_targets()["neon"])
    assert_matches_reference(case, run_under_qemu(schedule, case.feed, tmp_path))


@pytest.mark.parametrize(
    ("target", "seed", "instruction"),
    [
        ("neon", 0, "fmla"),
        ("neon", 1, "smlal"),
        ("neon", 3, "smlal"),
        ("avx2", 3, "vpmaddwd"),
        ("avx2", 0, "vfmadd"),
        ("avx2", 1, "vpmaddwd"),
        ("avx512", 0, "zmm"),
        ("avx512", 1, "vpmaddwd"),
        ("sse2", 1, "pmaddwd"),
    ],
)
def test_convolutions_use_the_vector_unit(target, seed, instruction):
    family = next(family for family in FAMILIES if family.__name__ == "network")
    schedule = schedule_for(make_case(family, seed), targets.cross_targets()[target])
    kernel = next(step.kernel for step in schedule.steps if isinstance(step.kernel, Dense))
    assert instruction in machine.assembly(kernel, schedule.target)


@pytest.mark.slow
@cases([0, 1, 3])
def test_sixteen_lanes(family, seed, monkeypatch):
    """AVX-512's code compiles, and its tiles are right when run without its instructions."""
    case, avx512 = make_case(family, seed), targets.cross_targets()["avx512"]
    for step in schedule_for(case, avx512).steps:
        assert machine.object_code(step.kernel, "kernel", avx512)
    wide = dataclasses.replace(targets.host_targets()["portable"], lanes=16, registers=32)
    monkeypatch.setattr(targets, "host_targets", lambda: {"portable": wide})
    assert_matches_reference(case, xdl.Session(case.graph(), threads=THREADS).run(case.feed))
