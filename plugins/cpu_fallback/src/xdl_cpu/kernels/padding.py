"""Padding without branches: a pixel outside the image is read from somewhere else."""

from __future__ import annotations

from xdl_cpu.codegen.values import Index, Pointer, Vector


def is_within(position: Vector, size: Index) -> Vector:
    return (position >= 0) & (position < size)


def either(condition: Vector, chosen: Pointer, other: Pointer) -> Pointer:
    address = chosen.builder.select(condition.value, chosen.value, other.value)
    return Pointer(chosen.builder, address, chosen.dtype)
