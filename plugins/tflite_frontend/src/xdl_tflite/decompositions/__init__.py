"""The operators of the `tflite` domain in standard ones, for formats and runtimes that lack them.

Each function mirrors its namesake in `operators`, on `Term`s in the place of arrays.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xdl.ir import Builder, Value
from xdl_tflite.decompositions import (
    detection,
    elementwise,
    indexing,
    mediapipe,
    recurrent,
    recurrent_integer,
)
from xdl_tflite.decompositions.terms import Scope, Term

_FAMILIES = (detection, elementwise, indexing, mediapipe, recurrent, recurrent_integer)
FORMS: dict[str, Callable[..., Term | list[Term]]] = {
    name: form for family in _FAMILIES for name, form in family.FORMS.items()
}

_OBSTACLES = {
    "computes on complex numbers": ("ComplexPart", "ComplexProduct", "RealFourier2D", "ToComplex"),
    "draws from TensorFlow's random generator": ("DrawClasses", "DrawNumbers"),
    "hashes or joins strings": ("HashProjection", "SkipGrams"),
    "reads the bits of one type as another": ("ReinterpretBits",),
}


def decompose(
    name: str, builder: Builder, /, *inputs: Value | None, **attributes: Any
) -> list[Value]:
    if name not in FORMS:
        reasons = (reason for reason, names in _OBSTACLES.items() if name in names)
        raise ValueError(next(reasons, "has no form in standard operators in xdl"))
    scope = Scope(builder)
    terms = [value and Term(scope, value, value.static_dtype) for value in inputs]
    results = FORMS[name](*terms, **attributes)
    return [term.value for term in (results if isinstance(results, list) else [results])]
