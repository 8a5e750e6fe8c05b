"""One MXNet node as a translator sees it: typed attributes, operands, and a place for new nodes."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xdl.ir import Builder, Value

Translator = Callable[["MxnetNode"], Value | Sequence[Value]]

_WORDS = {"true": True, "false": False, "inf": np.inf, "-inf": -np.inf}
_REQUIRED: Any = object()


class NotInferredError(Exception):
    """A translator asked for a shape or a type that depends on the model's inputs."""


def parse(text: str) -> Any:
    """Return what an attribute's text stands for: a number, a tuple, None, or else the text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        # Python 2 wrote long integers as 3L.
        parsed = ast.literal_eval(re.sub(r"(?<=\d)L\b", "", text.strip()))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
    return tuple(parsed) if isinstance(parsed, list) else parsed


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


class MxnetNode:
    """Every method raises ValueError for what the file should not hold."""

    def __init__(
        self, op: str, name: str, attributes: Mapping[str, str], inputs: Sequence[Value]
    ) -> None:
        self.op = op
        self.inputs = list(inputs)
        self.builder = Builder(f"{name}/")
        self._attributes = attributes

    def has(self, name: str) -> bool:
        return parse(self._attributes.get(name, "None")) not in (None, ())

    def is_none(self, name: str) -> bool:
        """Tell an attribute that is written as None from one that is left out."""
        return self._attributes.get(name) == "None"

    def _get(self, name: str, default: Any, kinds: tuple[type, ...]) -> Any:
        if not self.has(name):
            require(default is not _REQUIRED, f"it lacks the attribute {name}")
            return default
        parsed = parse(self._attributes[name])
        require(isinstance(parsed, kinds), f"its {name} is {self._attributes[name]!r}")
        return parsed

    def integer(self, name: str, default: int = _REQUIRED) -> int:
        return int(self._get(name, default, (int,)))

    def number(self, name: str, default: float = _REQUIRED) -> float:
        return float(self._get(name, default, (int, float)))

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self._get(name, default, (int,)))

    def _tuple(self, name: str, default: Any, kinds: tuple[type, ...]) -> tuple[Any, ...]:
        parsed = self._get(name, default, (tuple, *kinds))
        items = parsed if isinstance(parsed, tuple) else (parsed,)
        require(all(isinstance(item, kinds) for item in items), f"its {name} is {items}")
        return items

    def integers(self, name: str, default: tuple[int, ...] = _REQUIRED) -> tuple[int, ...]:
        return self._tuple(name, default, (int,))

    def bounds(self, name: str) -> tuple[int | None, ...]:
        """Return integers of which any may be None."""
        return self._tuple(name, (), (int, type(None)))

    def numbers(self, name: str, default: tuple[float, ...] = _REQUIRED) -> tuple[float, ...]:
        return tuple(map(float, self._tuple(name, default, (int, float))))

    def choice(self, name: str, *allowed: str) -> str:
        """Return one of some words, by default the first."""
        word = self._attributes[name] if self.has(name) else allowed[0]
        require(word in allowed, f"its {name} is {word!r}, and xdl reads {', '.join(allowed)}")
        return word

    def stated_dtype(self) -> np.dtype[Any]:
        """Return the type that the attribute `dtype` names. 16-bit floats become float32."""
        floats = ("float32", "float16", "bfloat16")
        name = self.choice("dtype", *floats, "float64", "uint8", "int8", "int32", "int64", "bool")
        return np.dtype("float32" if name in floats else name)

    def input(self, position: int = 0) -> Value:
        require(position < len(self.inputs), f"it has only {len(self.inputs)} inputs")
        return self.inputs[position]

    def shape(self, position: int = 0) -> tuple[int, ...]:
        """Return an input's shape. Where that is not known yet, the translation is put off."""
        if not self.input(position).is_static:
            raise NotInferredError
        return self.input(position).static_shape

    def rank(self, position: int = 0) -> int:
        return len(self.shape(position))

    def dtype(self, position: int = 0) -> np.dtype[Any]:
        """Return an input's type, or put the translation off."""
        if self.input(position).dtype is None:
            raise NotInferredError
        return self.input(position).static_dtype

    def axis(self, axis: int) -> int:
        """Count an axis of the first input from the front."""
        require(-self.rank() <= axis < self.rank(), f"its input has no axis {axis}")
        return axis % self.rank()

    def add(self, kind: str, /, *inputs: Value | ArrayLike | None, **attributes: Any) -> Value:
        return self.builder.add(kind, *inputs, **attributes)

    def constant(self, data: ArrayLike) -> Value:
        """Make a constant of the first input's type."""
        return self.builder.constant(np.asarray(data).astype(self.dtype()))

    def cast(self, value: Value, dtype: np.dtype[Any] | str) -> Value:
        result = self.add("Cast", value, to=np.dtype(dtype).name)
        result.dtype = np.dtype(dtype)
        return result

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        return self.add("Reshape", value, np.array(shape, np.int64))
