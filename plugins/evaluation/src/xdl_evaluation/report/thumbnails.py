"""Small pictures that travel inside the page."""

from __future__ import annotations

import base64
import io
from pathlib import Path

from PIL import Image

import xdl_imaging
from xdl import XdlError

_SIDE = 240


def thumbnail(path: str | None) -> str | None:
    """Return a picture as a data URL, or None if the sample is no picture, or is gone."""
    if path is None:
        return None
    try:
        picture = Image.fromarray(xdl_imaging.read_picture(Path(path)))
    except XdlError:
        return None
    picture.thumbnail((_SIDE, _SIDE))
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
