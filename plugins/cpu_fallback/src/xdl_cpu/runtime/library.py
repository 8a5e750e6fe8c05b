"""Loads the object code of some kernels into this process."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path

import llvmlite
from llvmlite import binding

from xdl.plugin import Context
from xdl_cpu.codegen import machine
from xdl_cpu.codegen.targets import Target
from xdl_cpu.kernels.base import Kernel
from xdl_cpu.runtime.cache import KernelCache


@functools.cache
def _generator_digest() -> str:
    """Identify everything but the kernel and the target that decides what code comes out."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256(f"{llvmlite.__version__} {binding.llvm_version_info}".encode())
    for folder in ("codegen", "kernels"):
        for path in sorted((package / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def symbol(kernel: Kernel, target: Target) -> str:
    identity = f"{_generator_digest()} {target!r} {kernel!r}"
    return f"{type(kernel).__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


class Library:
    """Kernels in executable memory, which lasts as long as this object."""

    def __init__(self, kernels: Iterable[Kernel], target: Target, context: Context) -> None:
        self._target = target
        self._engine = binding.create_mcjit_compiler(
            binding.parse_assembly(""), machine.target_machine(target)
        )
        cache = KernelCache(context.note)
        distinct = {symbol(kernel, target): kernel for kernel in kernels}
        for name, kernel in context.progress(distinct.items(), "Preparing kernels", len(distinct)):
            code = cache.fetch(name, functools.partial(machine.object_code, kernel, name, target))
            self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        cache.trim()

    def address(self, kernel: Kernel) -> int:
        address = int(self._engine.get_function_address(symbol(kernel, self._target)))
        if not address:
            raise RuntimeError(f"a {type(kernel).__name__} kernel was not loaded")
        return address

    def keep_for_ever(self) -> None:
        """Never unload the code: threads may still be in it while the interpreter exits."""
        self._engine.detach()
