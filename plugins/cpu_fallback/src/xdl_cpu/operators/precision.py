"""float16 is a way to store numbers: kernels compute in float32, and round once at the end."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def widening(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Let a kernel take float16. Its float32 results then have the type of its first input."""

    @functools.wraps(function)
    def widened(*inputs: Any, **attributes: Any) -> Any:
        compute: Callable[..., Any] = function
        results = compute(*(_convert(x, np.float16, np.float32) for x in inputs), **attributes)
        if inputs[0].dtype != np.float16:
            return results
        if isinstance(results, list | tuple):
            return [_convert(result, np.float32, np.float16) for result in results]
        return _convert(results, np.float32, np.float16)

    return cast("Callable[_Parameters, _Result]", widened)


def _convert(x: Any, source: type, result: type) -> Any:
    return x.astype(result) if x is not None and x.dtype == source else x
