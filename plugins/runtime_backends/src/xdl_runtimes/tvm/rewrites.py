"""Changes to the Relax operators that TVM's importer chooses."""

from __future__ import annotations

from typing import Any

import numpy as np
from tvm import ir, relax


def rewrite(module: Any) -> Any:
    module["main"] = relax.analysis.remove_all_unused(_Rewriter(module).visit_expr(module["main"]))
    return module


def _transpose(tensor: Any, axes: list[int] | None) -> Any:
    """TVM's own FoldConstant would compile a kernel for each weight."""
    if isinstance(tensor, ir.GenericConst):
        return relax.const(np.transpose(tensor.value.numpy(), axes).copy())
    return relax.op.permute_dims(tensor, axes)


def _fold_transpose(call: Any) -> Any:
    axes = call.attrs.axes
    return _transpose(call.args[0], None if axes is None else [int(axis) for axis in axes])


def _put_channels_last(call: Any) -> Any:
    """The schedule makes vectors of the last axis. Between layers, the transposes fuse away."""
    given = call.attrs
    if (given.data_layout, given.kernel_layout) != ("NCHW", "OIHW"):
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


def _bound_lookup(call: Any) -> Any:
    """The indices have been checked, but the unbounded mode warns on standard error."""
    if call.attrs.mode != "fast":
        return call
    return relax.op.take(*call.args, axis=call.attrs.axis, mode="clip")


def _multiply_cube(call: Any) -> Any:
    """GELU has one, and TVM warns of it on standard error."""
    base, exponent = call.args
    if not isinstance(exponent, ir.GenericConst) or exponent.value.numpy().tolist() != 3:
        return call
    return relax.op.multiply(relax.op.multiply(base, base), base)


_REWRITES = {
    "relax.nn.conv2d": _put_channels_last,
    "relax.permute_dims": _fold_transpose,
    "relax.power": _multiply_cube,
    "relax.take": _bound_lookup,
}


@relax.expr_functor.mutator
class _Rewriter(relax.PyExprMutator):  # type: ignore[misc]
    def visit_call_(self, call: Any) -> Any:
        call = self.visit_expr_post_order(call)
        change = _REWRITES.get(getattr(call.op, "name", ""))
        return change(call) if change else call
