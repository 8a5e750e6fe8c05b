"""Puts the output channels of convolutions last, where the schedule makes vectors of them.

Each convolution gets transposes of its own, which cancel once TVM has fused them with the
operators between. Its ConvertLayout and FoldConstant would compile a kernel for each weight.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from tvm import ir, relax


def put_channels_last(module: Any) -> Any:
    rewriter = _ChannelsLast(module)
    module["main"] = relax.analysis.remove_all_unused(rewriter.visit_expr(module["main"]))
    return module


def _transpose(tensor: Any, axes: list[int] | None) -> Any:
    if isinstance(tensor, ir.GenericConst):
        return relax.const(np.transpose(tensor.value.numpy(), axes).copy())
    return relax.op.permute_dims(tensor, axes)


@relax.expr_functor.mutator
class _ChannelsLast(relax.PyExprMutator):  # type: ignore[misc]
    def visit_call_(self, call: Any) -> Any:
        call = self.visit_expr_post_order(call)
        name, given = getattr(call.op, "name", ""), call.attrs
        if name == "relax.permute_dims":
            return _transpose(call.args[0], given.axes and [int(axis) for axis in given.axes])
        if name != "relax.nn.conv2d" or (given.data_layout, given.kernel_layout) != (
            "NCHW",
            "OIHW",
        ):
            return call
        result = relax.op.nn.conv2d(
            _transpose(call.args[0], [0, 2, 3, 1]),
            _transpose(call.args[1], [2, 3, 1, 0]),
            list(given.strides),
            list(given.padding),
            list(given.dilation),
            given.groups,
            data_layout="NHWC",
            kernel_layout="HWIO",
        )
        return _transpose(result, [0, 3, 1, 2])
