"""The operators of the `tflite` domain: what no standard operator computes with the same bits.

These modules load whenever operators are listed, so they import NumPy and the core, and no parser.
"""

from __future__ import annotations

import importlib
import pkgutil

from xdl.plugin import Operator


def tflite_operators() -> list[Operator]:
    """Return every operator that the modules here define."""
    found: dict[Operator, None] = {}
    for module in pkgutil.iter_modules(__path__):
        members = vars(importlib.import_module(f"{__name__}.{module.name}")).values()
        found.update((member, None) for member in members if isinstance(member, Operator))
    return list(found)
