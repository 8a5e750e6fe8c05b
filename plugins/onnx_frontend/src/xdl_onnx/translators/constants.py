"""Operators that make a tensor from their attributes."""

from __future__ import annotations

import numpy as np

from xdl_onnx.onnx_node import OnnxNode, Translator, direct

_CONSTANT_FORMS = {
    "value": None,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


def _constant(node: OnnxNode) -> None:
    if len(node.attributes) != 1:
        raise node.invalid(f"has {len(node.attributes)} values")
    (output,) = node.outputs
    if output.dtype is not None:
        raise node.invalid(f"writes '{output.name}', which is defined already")
    for form, given in node.take(*_CONSTANT_FORMS).items():
        output.data = data = np.asarray(given, _CONSTANT_FORMS[form])
        output.dtype, output.shape = data.dtype, data.shape


STANDARD: dict[str, Translator] = {
    "Constant": _constant,
    "ConstantOfShape": direct("value"),
    "Range": direct(),
}
