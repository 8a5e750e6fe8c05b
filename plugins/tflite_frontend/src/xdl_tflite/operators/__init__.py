"""The operators of the `tflite` domain: what no standard operator computes with the same bits.

These modules load whenever operators are listed, so they import NumPy and the core, and no parser.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import pkgutil
from typing import Any

from xdl.ir import Value
from xdl.plugin import Operator


@functools.cache
def tflite_operators() -> tuple[Operator, ...]:
    """Return every operator that the modules here define."""
    found: dict[Operator, None] = {}
    for module in pkgutil.iter_modules(__path__):
        members = vars(importlib.import_module(f"{__name__}.{module.name}")).values()
        found.update((member, None) for member in members if isinstance(member, Operator))
    return tuple(
        dataclasses.replace(each, decompose=functools.partial(_decompose, each.name))
        for each in found
    )


def _decompose(*arguments: Any, **attributes: Any) -> list[Value]:
    from xdl_tflite.decompositions import decompose

    return decompose(*arguments, **attributes)
