"""From a kernel to object code."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from llvmlite import binding

from xdl_cpu.codegen.function import Function
from xdl_cpu.codegen.sizes import bind
from xdl_cpu.codegen.targets import Target

if TYPE_CHECKING:
    from xdl_cpu.kernels.base import Kernel


@functools.cache
def _initialise() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()


def target_machine(target: Target) -> Any:
    """Return a new LLVM code generator. An execution engine takes its own over."""
    _initialise()
    return binding.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small"
    )


_shared_machine = functools.cache(target_machine)


def _module(kernel: Kernel, name: str, target: Target) -> Any:
    function = Function(name, target)
    bind(kernel, function).emit(function)
    # The kernels spell out their vectors and registers, so LLVM's optimiser has nothing to add.
    module = binding.parse_assembly(function.finish())
    module.verify()
    return module


def object_code(kernel: Kernel, name: str, target: Target) -> bytes:
    return bytes(_shared_machine(target).emit_object(_module(kernel, name, target)))


def assembly(kernel: Kernel, target: Target) -> str:
    return str(_shared_machine(target).emit_assembly(_module(kernel, "kernel", target)))
