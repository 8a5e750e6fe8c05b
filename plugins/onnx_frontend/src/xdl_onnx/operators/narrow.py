"""The element types that no kernel computes on: small floats, and integers of 4 and 2 bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from xdl.plugin import Array, TensorType, operator


def is_foreign(dtype: np.dtype[Any]) -> bool:
    """Tell whether a type is one that NumPy itself lacks."""
    return dtype.type.__module__ == "ml_dtypes"


def is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype == np.float16 or is_foreign(dtype)


def wide_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the ordinary type that holds every value of a narrow one."""
    if not is_narrow(dtype):
        return dtype
    if "float" in dtype.name:
        return np.dtype(np.float32)
    return np.dtype(np.uint8 if dtype.name.startswith("u") else np.int8)


def integer_range(dtype: np.dtype[Any]) -> list[Array]:
    """Return the least and the greatest value of a narrow integer, in its wide type."""
    import ml_dtypes

    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return [np.array(bound, wide_type(dtype)) for bound in (limits.min, limits.max)]


def _named(name: str) -> np.dtype[Any]:
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name, name))


def _cast_type(x: TensorType, *, to: str, saturate: int = 1, round_mode: str = "up") -> TensorType:
    if round_mode not in ("up", "down", "nearest"):
        raise ValueError(f"it has no round_mode {round_mode}")
    return TensorType(x.shape, _named(to))


@operator("NarrowCast", domain="onnx", shape=_cast_type)
def narrow_cast(x: Array, *, to: str, saturate: int = 1, round_mode: str = "up") -> Array:
    """Cast, to or from a type that NumPy lacks."""
    import ml_dtypes

    dtype = _named(to)
    if x.dtype.hasobject:
        x = x.astype(np.float64)
    if to == "float8_e8m0fnu":
        from onnx.numpy_helper import to_float8e8m0

        return np.asarray(to_float8e8m0(x, bool(saturate), round_mode))
    if saturate and to.startswith("float8"):
        largest = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
        x = np.clip(x.astype(np.float64), -largest, largest)
    return np.asarray(x).astype(dtype)
