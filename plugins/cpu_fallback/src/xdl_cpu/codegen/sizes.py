"""Sizes that a kernel reads as it runs, so that one piece of code serves many shapes.

A general kernel has a `Late` in place of each such field, so it cannot build the number into its
code. While it is generated, those fields hold values in registers, which compute like integers.
"""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar, cast

from xdl_cpu.codegen.function import Function

_Item = TypeVar("_Item")


@dataclasses.dataclass(frozen=True)
class Late:
    slot: int
    """Counts the words before the kernel's table of buffers, backwards."""


class Sizes(list[int]):
    """The numbers of one call of a general kernel, by slot."""

    def late(self, number: int) -> int:
        """Return what stands for a number in the general kernel."""
        self.append(number)
        return cast("int", Late(len(self) - 1))


def bind(item: _Item, function: Function) -> _Item:
    """Return a kernel, or a part of one, in which each `Late` is loaded."""
    bound: Any = item
    if isinstance(item, Late):
        bound = function.table.load(-1 - item.slot)
    elif isinstance(item, tuple):
        parts = [bind(part, function) for part in item]
        if any(new is not old for new, old in zip(parts, item, strict=True)):
            bound = getattr(item, "_make", tuple)(parts)
    elif dataclasses.is_dataclass(item) and not isinstance(item, type):
        fields = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
        loaded = {name: bind(part, function) for name, part in fields.items()}
        if any(loaded[name] is not fields[name] for name in fields):
            bound = dataclasses.replace(item, **loaded)
    return cast("_Item", bound)
