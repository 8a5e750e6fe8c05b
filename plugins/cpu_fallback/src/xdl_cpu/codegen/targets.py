"""What the kernels need to know about a CPU."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Literal

from llvmlite import binding

Family = Literal["x86", "aarch64", "portable"]


@dataclass(frozen=True)
class Target:
    """A CPU to generate code for. A "portable" one uses no instruction by name."""

    name: str
    family: Family
    triple: str
    cpu: str
    features: str
    lanes: int
    """The 32-bit lanes of a vector register."""
    registers: int

    @property
    def products_per_lane(self) -> int:
        """How many 16-bit products one instruction adds into each 32-bit lane."""
        return 2 if self.family == "x86" else 1


# Best first: the name, the features that it needs, the least CPU that has them, lanes, registers.
_X86_LEVELS = (
    ("avx512", {"avx512f", "avx512bw", "avx512vl", "avx512dq"}, "x86-64-v4", 16, 32),
    ("avx2", {"avx2", "fma"}, "x86-64-v3", 8, 16),
    ("sse2", {"sse2"}, "x86-64", 4, 16),
)


def cross_targets() -> dict[str, Target]:
    """Return a target for each instruction set, on Linux, whatever this machine is."""
    targets = [
        Target(name, "x86", "x86_64-unknown-linux-gnu", cpu, "", lanes, registers)
        for name, _, cpu, lanes, registers in _X86_LEVELS
    ]
    targets.append(Target("neon", "aarch64", "aarch64-unknown-linux-gnu", "cortex-a53", "", 4, 32))
    return {target.name: target for target in targets}


@functools.cache
def host_targets() -> dict[str, Target]:
    """Return the targets whose code this machine can run, the fastest first."""
    triple, host_cpu = binding.get_process_triple(), binding.get_host_cpu_name()
    try:
        flags = binding.get_host_cpu_features()
    except RuntimeError:
        flags = binding.FeatureMap()
    features = flags.flatten()
    present = {feature for feature, is_present in flags.items() if is_present}
    targets: list[Target] = []
    if triple.startswith("x86_64"):
        for name, needed, least_cpu, lanes, registers in _X86_LEVELS:
            if needed <= present:
                cpu, extras = (least_cpu, "") if targets else (host_cpu, features)
                targets.append(Target(name, "x86", triple, cpu, extras, lanes, registers))
    elif triple.startswith(("aarch64", "arm64")):
        targets.append(Target("neon", "aarch64", triple, host_cpu, features, 4, 32))
    targets.append(Target("portable", "portable", triple, host_cpu, features, 4, 16))
    return {target.name: target for target in targets}
