"""Turns images into model inputs, by one description that can be stored beside the model."""

from __future__ import annotations

from collections.abc import Iterable

from xdl.plugin import Reader, hookimpl
from xdl_imaging.preprocessing import Preprocessing
from xdl_imaging.reader import ImageReader, read_image

__all__ = ["Preprocessing", "read_image"]


@hookimpl
def xdl_readers() -> Iterable[Reader]:
    return [ImageReader()]
