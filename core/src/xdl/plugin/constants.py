"""Arrays that are derived from a model's constants, shared by the shapes that a session serves."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from xdl.plugin.operators import Array

# Up to here an array is known by its contents, since each shape makes its own small ones.
_SMALL_BYTES = 4096


class SharedConstants:
    """Remembers each derived array, and what it was made from, for as long as it is in use."""

    def __init__(self, is_on: bool = True) -> None:
        self._is_on = is_on
        self._entries: dict[Hashable, tuple[weakref.ref[Array], list[object]]] = {}

    def derive(self, compute: Callable[[], Array], *ingredients: object) -> Array:
        """Return `compute()`, or its earlier result for the same ingredients. Do not edit it.

        The ingredients are all that decides the result: arrays that never change, hashable
        objects, and lists, tuples and dicts of these.
        """
        held: list[object] = []
        key = _identify(ingredients, held) if self._is_on else None
        if not held:
            return compute()
        entries = self._entries
        if (entry := entries.get(key)) and (earlier := entry[0]()) is not None:
            return earlier
        result = compute()
        if not any(result is each for each in held):
            entries[key] = weakref.ref(result, lambda _: entries.pop(key, None)), held
        return result

    def close(self) -> None:
        """Forget it all, and share no more."""
        self._is_on = False
        self._entries.clear()


def _identify(item: Any, held: list[object]) -> Hashable:
    """Return a key. What it names by address is added to `held`, so that the address stays its."""
    if isinstance(item, Mapping):
        item = list(item.items())
    if isinstance(item, list | tuple):
        return tuple([_identify(each, held) for each in item])
    if isinstance(item, np.ndarray) and not item.dtype.hasobject:
        if item.nbytes <= _SMALL_BYTES:
            return item.dtype, item.shape, item.tobytes()
        held.append(item)
        return item.dtype, item.shape, item.strides, item.ctypes.data
    if isinstance(item, int | float | np.generic):
        # 1, 1.0 and True are equal, and so are the two zeros.
        return type(item).__name__, repr(item)
    if isinstance(item, Hashable):
        return item
    held.append(item)
    return id(item)


UNSHARED = SharedConstants(is_on=False)
