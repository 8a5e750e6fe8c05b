"""StringNormalizer. The one in `onnx.reference` sets the locale of the whole process."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from xdl.plugin import Array, Operator
from xdl_onnx.tail.nodes import require

_CASES: dict[str, Callable[[str], str]] = {"NONE": str, "LOWER": str.lower, "UPPER": str.upper}


def _normalize(
    x: Array,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "en_US",
    stopwords: Sequence[str] = (),
) -> Array:
    require(x.dtype.hasobject and x.shape[:-1] in ((), (1,)), "it takes one row of strings")
    require(case_change_action in _CASES, f"its case '{case_change_action}' is unknown")
    require(not locale.startswith(("tr", "az")), f"xdl has no rules of case for '{locale}'")
    fold = _CASES["NONE" if is_case_sensitive else "LOWER"]
    dropped = set(map(fold, stopwords))
    kept = [_CASES[case_change_action](word) for word in x.flat if fold(word) not in dropped]
    return np.array(kept or [""], object).reshape(*x.shape[:-1], -1)


OPERATORS = (Operator("StringNormalizer", _normalize, domain="", objects=True),)
