"""A function for each MXNet operator that xdl reads, by the name that the files give it."""

from __future__ import annotations

from xdl_mxnet.mxnet_node import Translator
from xdl_mxnet.translators import (
    activations,
    constants,
    detection,
    elementwise,
    indexing,
    layers,
    normalization,
    pooling,
    recurrent,
    reductions,
    resizing,
    shapes,
    slicing,
)

_MODULES = (
    *(activations, constants, detection, elementwise, indexing, layers, normalization),
    *(pooling, recurrent, reductions, resizing, shapes, slicing),
)

TRANSLATORS: dict[str, Translator] = {
    name: translator
    for module in _MODULES
    for names, translator in module.TABLE.items()
    for name in names.split()
}
"""A module's `TABLE` lists an operator's names in one key: old files have other spellings."""
