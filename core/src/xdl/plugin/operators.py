"""What an operator is: a NumPy function, and what the core may know about it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from xdl.ir import Graph, Node, Value

Array = NDArray[Any]


@dataclass(frozen=True, slots=True)
class TensorType:
    """What a shape rule sees and returns. A quantized tensor appears as float32."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    data: Array | None = None
    """The contents, where they are known before the model runs and are not quantized."""

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    def with_shape(self, shape: Iterable[int]) -> TensorType:
        """Return the type of a tensor of the same elements and another shape."""
        return TensorType(tuple(shape), self.dtype)


_Sizes = Sequence[int | None]
ShapeRule = Callable[..., TensorType | _Sizes | Sequence[TensorType | _Sizes | None] | None]
IntegerFunction = Callable[[Node, Sequence[Array | None]], Array | None]


@dataclass(frozen=True, eq=False)
class Operator:
    """An operator's definition. Inputs arrive by position and attributes by keyword.

    Every function here raises ValueError for operands that it cannot take.
    """

    name: str
    function: Callable[..., Array | Sequence[Array]]
    """The meaning, on real numbers. It must not write to its inputs."""
    _: KW_ONLY
    domain: str | None = None
    """The ONNX domain that it serves, where "" is the standard one. None serves its name in any."""
    shape: ShapeRule | None = None
    """Validates, and returns the outputs' types, or None if they depend on the inputs' contents.

    A bare shape has the first input's type. One output of several may be None, and so may a size.
    Without a rule, the core calls `function` on samples.
    """
    resolve: Callable[..., Mapping[str, Any]] | None = None
    """Called like `shape`, and before it: returns the attributes with defaults written out."""
    integer: IntegerFunction | None = None
    """The result on quantized tensors, or None to dequantize, call `function` and quantize."""
    expand: Callable[[Node], Graph | None] | None = None
    """Returns a graph to take a node's place, once its inputs are inferred, or None to keep it.

    The graph's inputs stand for the node's last ones.
    """
    decompose: Callable[..., Value | Sequence[Value]] | None = None
    """Called like a rewrite: builds it of standard operators, for formats that have no others."""
    macs: Callable[[Node], int] | None = None
    """Counts the multiply-accumulates of a static node."""
    moves_data: bool = False
    """Every output element is an element of the first input, so quantization passes through."""
    raw: bool = False
    """Quantized tensors come and go as their stored integers, in the shape rule too."""
    objects: bool = False
    """It may return strings or sequences from numbers. Any operator may pass them on."""
    pure: bool = True
    """The result depends on the inputs alone. Other operators are never folded or dropped."""
    borrowed: str = ""
    """The library whose code computes it, where that is not the plugin's own."""
    fallback: bool = False
    """Yields to any other operator of the same name."""
    overrides: bool = False
    """Replaces another plugin's operator of the same name."""
    provider: str = field(default="", repr=False)
    """The plugin that it came from. The registry fills this in."""

    @property
    def kind(self) -> str:
        """The name with its domain, as in `Node.kind`."""
        return f"{self.domain}:{self.name}" if self.domain else self.name

    @cached_property
    def signature(self) -> inspect.Signature:
        """The inputs and attributes that `function` takes."""
        return inspect.signature(self.function)

    def __call__(self, *inputs: Any, **attributes: Any) -> Any:
        """Call the NumPy function, so that a decorated function stays usable."""
        return self.function(*inputs, **attributes)


Operators = Mapping[str, Operator]
"""Operators by `Node.kind`."""


class _Traits(TypedDict, total=False):
    domain: str | None
    shape: ShapeRule | None
    resolve: Callable[..., Mapping[str, Any]] | None
    integer: IntegerFunction | None
    macs: Callable[[Node], int] | None
    expand: Callable[[Node], Graph | None] | None
    decompose: Callable[..., Value | Sequence[Value]] | None
    moves_data: bool
    raw: bool
    objects: bool
    pure: bool
    borrowed: str
    fallback: bool
    overrides: bool


def operator(name: str, **traits: Unpack[_Traits]) -> Callable[[Callable[..., Any]], Operator]:
    """Turn a NumPy function into an `Operator`. The keywords are that class's fields."""
    if not isinstance(name, str):
        raise TypeError("the decorator needs the operator's name: write @operator('Name')")

    def decorate(function: Callable[..., Any]) -> Operator:
        return Operator(name, function, **traits)

    return decorate
