"""From a file to upright 8-bit pixels of the model's size. Only this module needs Pillow."""

from __future__ import annotations

import logging
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from xdl import InputError
from xdl.plugin import Array
from xdl_imaging.preprocessing import LARGEST_SIDE, Size
from xdl_imaging.recipe import Recipe

_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}

# Pillow logs some errors before it raises them, and with no handler Python prints those.
logging.getLogger("PIL").addHandler(logging.NullHandler())


def from_file(path: Path, recipe: Recipe) -> Array:
    """Return the file as rows, columns and channels."""
    try:
        # Pillow warns of damaged metadata, and of large images, that it reads all the same.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as stored:
            image = _to_eight_bits(ImageOps.exif_transpose(stored), recipe.axes.channels)
    except Exception as error:
        # Decoders meet damaged files with every kind of exception.
        cause = f"Cannot read the image '{path}': {error}"
        raise InputError(cause, "Copy it again, or save it as PNG.") from error
    return _fit(image, recipe, f"The image '{path}'")


def from_array(pixels: Array, recipe: Recipe) -> Array:
    """Like `from_file`, for uint8 rows and columns, with or without channels."""
    is_grey = pixels.shape[2:] == (1,)
    image = Image.fromarray(pixels[:, :, 0] if is_grey else pixels)
    return _fit(_to_eight_bits(image, recipe.axes.channels), recipe, "The image")


def _to_eight_bits(image: Image.Image, channels: int) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips at 255, which would turn a 16-bit image white.
        samples = np.asarray(image)
        if image.mode == "F" or samples.min() < 0 or samples.max() > 65535:
            raise ValueError("its samples are neither 8 nor 16 bits")
        image = Image.fromarray(np.rint(samples / 257).astype(np.uint8))
    return image.convert(_MODES[channels])


def _fit(image: Image.Image, recipe: Recipe, subject: str) -> Array:
    if recipe.resize is not None:
        image = _resize(image, recipe.resize, recipe.preprocessing.resize_with_pad, subject)
    height, width = recipe.crop
    height, width = height or image.height, width or image.width
    if height > image.height or width > image.width:
        raise InputError(
            f"{subject} is {image.height}x{image.width} before a crop to {height}x{width}",
            "Make it large enough with --resize.",
        )
    top, left = (image.height - height) // 2, (image.width - width) // 2
    return np.atleast_3d(np.asarray(image.crop((left, top, left + width, top + height))))


def _resize(
    image: Image.Image, target: int | tuple[int | None, int | None], pad: bool, subject: str
) -> Image.Image:
    if isinstance(target, int):
        height, width = _scaled(image, target / min(image.size))
    else:
        height, width = target[0] or image.height, target[1] or image.width
    if height * width > LARGEST_SIDE**2:
        raise InputError(f"{subject} would become {height}x{width}", "Give a smaller --resize.")
    if not pad:
        return image.resize((width, height), Image.Resampling.BILINEAR)
    rows, columns = _scaled(image, min(height / image.height, width / image.width))
    padded = Image.new(image.mode, (width, height))
    inner = image.resize((columns, rows), Image.Resampling.BILINEAR)
    padded.paste(inner, ((width - columns) // 2, (height - rows) // 2))
    return padded


def _scaled(image: Image.Image, factor: float) -> Size:
    return max(1, round(image.height * factor)), max(1, round(image.width * factor))
