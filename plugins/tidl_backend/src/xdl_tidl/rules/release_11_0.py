"""TIDL 11.00, as its differences from 11.02.

After docs/supported_ops_rts_versions.md of TI's edgeai-tidl-tools.
"""

from __future__ import annotations

from dataclasses import replace

from xdl_tidl.rules import arithmetic, fused, indexing, release_11_2, windows
from xdl_tidl.rules.rule import Support

_NEWER = release_11_2.RELEASE
_ONNX = _NEWER.operators["onnx"]

_CONVOLUTION = _ONNX["Conv"].with_rules(windows.depthwise_square)
_SUBTRACTION = _ONNX["Sub"].with_rules(arithmetic.one_variable)

_LACKING = {"Min", "ArgMin", "Expand", "ReduceSum", "TRANSPOSE_CONV"}
_CHANGED = {
    **dict.fromkeys(("Conv", "CONV_2D", "DEPTHWISE_CONV_2D"), _CONVOLUTION),
    **dict.fromkeys(("Sub", "SUB"), _SUBTRACTION),
    "ConvTranspose": _ONNX["ConvTranspose"].with_rules(windows.transposed_2_4, windows.no_groups),
    "TopK": _ONNX["TopK"].with_rules(indexing.top_height),
    "ReduceMean": Support("LayerNorm", (fused.lone_mean,)),
}

RELEASE = replace(
    _NEWER,
    name="11.0",
    operators={
        source_format: {op: _CHANGED.get(op, table[op]) for op in table if op not in _LACKING}
        for source_format, table in _NEWER.operators.items()
    },
    most_nodes=864,
    onnx_opsets=range(7, 20),
    newest_onnx_ir=9,
)
