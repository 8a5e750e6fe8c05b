"""The standard operators, and the CPU backend that runs them on generated kernels."""

from __future__ import annotations

from collections.abc import Iterable

from xdl.plugin import Backend, Diagnostic, Operator, hookimpl

__all__: list[str] = []


@hookimpl
def xdl_operators() -> Iterable[Operator]:
    from xdl_cpu.operators import standard_operators

    return standard_operators()


@hookimpl
def xdl_backends() -> Iterable[Backend]:
    from xdl_cpu.backend import CpuBackend

    return [CpuBackend()]


@hookimpl
def xdl_diagnostics() -> Iterable[Diagnostic]:
    from xdl_cpu.diagnostics import DIAGNOSTICS

    return DIAGNOSTICS
