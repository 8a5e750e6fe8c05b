"""What a rewrite is: a function that expresses one operator in others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field

from xdl.ir import Value
from xdl.plugin.operators import Operator

RewriteFunction = Callable[..., Value | Sequence[Value] | None]


@dataclass(frozen=True, eq=False)
class Rewrite:
    """Replaces a node that would not offload. The core checks it against the operator's function.

    `function(builder, *inputs, **attributes)` gets an `xdl.ir.Builder` and the node's inputs as
    `Value`s, on real numbers. It returns the outputs, or None to leave this node as it is.
    """

    name: str
    kind: str
    """The operator that it rewrites, as in `Operator.kind`."""
    function: RewriteFunction
    _: KW_ONLY
    overrides: bool = False
    """Replaces another plugin's rewrite of the same name."""
    provider: str = field(default="", repr=False)
    """The plugin that it came from. The registry fills this in."""


def rewrite(
    operator: Operator | str, *, name: str | None = None, overrides: bool = False
) -> Callable[[RewriteFunction], Rewrite]:
    """Turn a function into a `Rewrite` of an operator. It takes the function's name by default."""
    if not isinstance(operator, Operator | str):
        raise TypeError("the decorator needs the operator to rewrite: write @rewrite(operator)")
    kind = operator if isinstance(operator, str) else operator.kind
    return lambda function: Rewrite(name or function.__name__, kind, function, overrides=overrides)
