"""Finds out whether a SoC or an option from a file would stop a model from being planned."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import xdl
from xdl.ir import Graph, Value


def why_refused(model: Graph | Path | None, **choices: Any) -> str | None:
    """Return a sentence on what is wrong with these keywords of `xdl.plan`, if anything is."""
    value = Value("x", np.dtype(np.float32), (1,))
    # An empty graph answers at once. Only the model can tell whether a layer's name is its own.
    error = _error_of(Graph([value], [value], []), choices)
    if error is not None and error.cause.startswith("Unknown option"):
        return "xdl has no such option."
    if error is not None and model is not None:
        error = _error_of(model, choices)
    if error is None:
        return None
    # The remedy of an option that can only be off ends with the reason: "Give 0 here: why".
    _, found, why = error.remedy.partition(" here: ")
    return why if found else f"{error.cause}."


def _error_of(model: Graph | Path, choices: dict[str, Any]) -> xdl.UsageError | None:
    try:
        xdl.plan(model, **choices)
    except xdl.UsageError as error:
        return error
    return None
