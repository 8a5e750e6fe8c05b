"""Images as the command line's inputs, and the flags that describe their preprocessing."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from xdl.ir import Value
from xdl.plugin import Array, Reader
from xdl_imaging.axes import CHANNEL_COUNTS, readings
from xdl_imaging.preprocessing import Preprocessing
from xdl_imaging.recipe import Recipe

if TYPE_CHECKING:
    import click

_SIGNATURES = re.compile(
    rb"\x89PNG | \xff\xd8\xff | GIF8[79]a | RIFF....WEBP | II\*\0 | MM\0\* | BM....\0\0\0\0"
    rb" | P[1-6]\s+[\#\d]",
    re.VERBOSE | re.DOTALL,
)


def read_image(
    path: str | os.PathLike[str], wanted: Value, preprocessing: Preprocessing | None = None
) -> Array:
    """Return an image file in the size, layout and type of `wanted`, one of `Session.inputs`."""
    from xdl_imaging import pixels

    recipe = Recipe(preprocessing or Preprocessing(), wanted)
    return recipe.to_tensor(pixels.from_file(Path(path), recipe))


class ImageReader(Reader):
    name = "image"
    description = "PNG, JPEG, BMP, GIF, WebP, TIFF and PNM images"

    def flags(self) -> Sequence[click.Option]:
        from xdl_imaging.flags import make_flags

        return make_flags()

    def recognises(self, path: Path, head: bytes) -> bool:
        return _SIGNATURES.match(head) is not None

    def read(self, path: Path, wanted: Value, settings: Mapping[str, Any]) -> Array:
        return read_image(path, wanted, Preprocessing(**settings))

    def adapt(self, array: Array, wanted: Value, settings: Mapping[str, Any]) -> Array | None:
        is_picture = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in CHANNEL_COUNTS)
        if array.dtype != np.uint8 or not is_picture or not array.size or not readings(wanted):
            return None
        from xdl_imaging import pixels

        recipe = Recipe(Preprocessing(**settings), wanted)
        return recipe.to_tensor(pixels.from_array(array, recipe))

    def describe(self, wanted: Value, settings: Mapping[str, Any]) -> str:
        return str(Recipe(Preprocessing(**settings), wanted))

    def store(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return Preprocessing(**settings).to_dict()

    def restore(self, stored: Mapping[str, Any]) -> Mapping[str, Any]:
        return vars(Preprocessing.from_dict(stored))
