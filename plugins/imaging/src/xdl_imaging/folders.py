"""Tells the images in a folder from its stray files."""

from __future__ import annotations

import os
import re
from pathlib import Path

from xdl import InputError
from xdl.plugin import list_files

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
_SIGNATURES = re.compile(
    rb"\x89PNG | \xff\xd8\xff | GIF8[79]a | RIFF....WEBP | II\*\0 | MM\0\* | BM....\0\0\0\0"
    rb" | P[1-6]\s+[\#\d]",
    re.VERBOSE | re.DOTALL,
)


def has_signature(head: bytes) -> bool:
    """Tell from a file's first bytes whether it is an image."""
    return _SIGNATURES.match(head) is not None


def find_images(folder: str | os.PathLike[str]) -> tuple[list[Path], list[Path]]:
    """Return the images at any depth, in the order of their names, and the other visible files.

    A file that is named as an image counts as one, so that reading it reports its damage.
    """
    if not Path(folder).is_dir():
        raise InputError(f"'{folder}' is not a folder", "Check the path.")
    images: list[Path] = []
    strays: list[Path] = []
    for path in list_files(Path(folder)):
        (images if _is_image(path) else strays).append(path)
    return images, strays


def _is_image(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES:
        return True
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return has_signature(file.read(32))
    except OSError:
        return False
