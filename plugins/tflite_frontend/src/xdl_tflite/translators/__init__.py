"""The tables of translators. Each module here may hold its own `BUILTINS` and `CUSTOMS`."""

from __future__ import annotations

import importlib
import pkgutil

from xdl_tflite.tflite_node import Translator

__all__ = ["BUILTINS", "CUSTOMS"]

_FAMILIES = [
    importlib.import_module(f"{__name__}.{module.name}")
    for module in pkgutil.iter_modules(__path__)
]


def _collect(table: str) -> dict[str, Translator]:
    return {
        name: translator
        for family in _FAMILIES
        for name, translator in getattr(family, table, {}).items()
    }


BUILTINS = _collect("BUILTINS")
"""By the operator's name in the schema."""
CUSTOMS = _collect("CUSTOMS")
"""By the operator's custom code."""
