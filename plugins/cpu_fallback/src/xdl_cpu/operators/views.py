"""Declares operators whose result is a NumPy view of their first input."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xdl.plugin import Array, Operator, TensorType
from xdl_cpu.operators.checks import contents, depends_on_data, stand_in


def view_operator(name: str, **traits: Any) -> Callable[[Callable[..., Array]], Operator]:
    """Like `operator`. The shape rule is the function itself, called on a stand-in."""

    def decorate(function: Callable[..., Array]) -> Operator:
        def rule(
            x: TensorType, *operands: TensorType | None, **attributes: Any
        ) -> TensorType | None:
            if depends_on_data(*operands):
                return None
            view = function(stand_in(x), *map(contents, operands), **attributes)
            return TensorType(view.shape, x.dtype)

        return Operator(name, function, shape=rule, moves_data=True, **traits)

    return decorate
